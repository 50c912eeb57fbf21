"""Bringing a pool's stacks to the goal before its nodes move, and settling them afterwards."""

from poolkeeper.domain.cluster.records import StackRef
from poolkeeper.services.execution.run import Outcome, PoolRun
from poolkeeper.services.kinds.driver import Driver
from poolkeeper.services.kinds.drivers import driver_for
from poolkeeper.services.pools.identity import deploy_identity, settle_identity
from poolkeeper.services.pools.release import hand_back


def deploy_pool(run: PoolRun) -> Outcome | None:
    """Widen first: the goal's configuration, in bounds that let nodes come and go."""
    work = run.operation.work
    goal, ref = work.goal, work.goal_stack
    if work.committed or run.operation.paused:
        return None
    deploying = run.operation.began or work.direction == "forward"
    if goal and ref and deploying and (outcome := deploy_identity(run, goal) or _driver(run, ref).widen(run, goal)):
        return outcome
    work.deployed_epoch = run.operation.epoch
    return None


def settle_pool(run: PoolRun) -> Outcome | None:
    """Narrow last, and remove the stacks whose nodes have gone."""
    work = run.operation.work
    if work.intent == "release":
        hand_back(run)
        return None
    goal, goal_ref = work.goal, work.goal_stack
    deploying = run.operation.began or work.direction == "forward"
    if goal and goal_ref and deploying and (outcome := _driver(run, goal_ref).narrow(run, goal)):
        return outcome
    for ref in [ref for ref in work.stacks if ref is not goal_ref]:
        if outcome := _driver(run, ref).remove(run):
            return outcome
        work.stacks.remove(ref)
        work.removed = ref
        if ref.adopted:
            run.note("GroupEmptied", f"Group {ref.name} is empty and can launch nothing. It is yours to delete")
        else:
            run.note("StackDeleted", f"{'Stack' if ref.traits.has_stack else 'NodePool'} {ref.name} is gone")
        run.save(also=(run.context.store.disown_stack(run.cluster, ref.name),))
    return settle_identity(run) if deploying or not goal else None


def _driver(run: PoolRun, ref: StackRef) -> Driver:
    return driver_for(run.context, run.cluster, ref)
