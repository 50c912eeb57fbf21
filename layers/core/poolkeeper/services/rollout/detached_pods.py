"""Giving pods back to their ReplicaSets when their move does not go on."""

import logging
from collections.abc import Callable

from poolkeeper.aws.errors import AWS_FAILURES
from poolkeeper.domain.cluster.records import Cluster
from poolkeeper.domain.errors import Unreachable
from poolkeeper.domain.inventory.workloads import Pod
from poolkeeper.kube.cluster import Kube, in_parallel
from poolkeeper.services.context import Context
from poolkeeper.services.execution.run import PoolRun

log = logging.getLogger(__name__)


def restore_pods(kube: Kube, chosen: Callable[[Pod], bool]) -> None:
    pods = list(filter(chosen, kube.detached_pods()))
    for pod, refusal in zip(pods, in_parallel(kube.restore, pods), strict=True):
        if refusal:
            raise Unreachable(f"pod {pod} could not be given back to its ReplicaSet: {refusal}")


def restore_own_pods(run: PoolRun) -> None:
    """For an operation that stops moving pods. What cannot be done now is left to the sweeper."""
    operation = run.operation
    if not operation.journal.has_detached:
        return
    try:
        restore_pods(run.context.kube(run.cluster), lambda pod: _detached_by(pod) == operation.id)
        operation.journal.has_detached = False
    except Unreachable as error:
        log.warning("Pods may still be detached: %s", error)


def restore_forgotten_pods(context: Context, cluster: Cluster) -> None:
    """Those whose operation is paused, or has ended without getting to them."""

    def is_forgotten(pod: Pod) -> bool:
        operation = context.store.operation(cluster.name, _detached_by(pod))
        return not operation or operation.finished or operation.paused

    try:
        restore_pods(context.kube(cluster), is_forgotten)
    except (Unreachable, *AWS_FAILURES) as error:
        log.warning("Pods of %s stay detached until the next sweep: %s", cluster.name, error)


def _detached_by(pod: Pod) -> str:
    return pod.detachment.operation if pod.detachment else ""
