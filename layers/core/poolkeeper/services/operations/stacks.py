"""The step of the stacks' state machine."""

from typing import Literal

from poolkeeper.domain.operation.cluster import Registration
from poolkeeper.domain.operation.operation import Operation
from poolkeeper.domain.operation.pool import PoolOperation
from poolkeeper.services.clusters.access import deploy_cluster
from poolkeeper.services.execution.converge import release_slot
from poolkeeper.services.execution.run import DONE, Outcome, Run
from poolkeeper.services.pools.stacks import deploy_pool, settle_pool

Purpose = Literal["deploy", "settle", "cluster"]


def advance_stack(run: Run[Operation], purpose: Purpose) -> Outcome:
    if run.operation.gave_up:
        outcome = None
    elif purpose == "cluster":
        outcome = deploy_cluster(run.on(Registration))
    else:
        outcome = (deploy_pool if purpose == "deploy" else settle_pool)(run.on(PoolOperation))
    if outcome is None:
        release_slot(run)
    run.save()
    return outcome or DONE
