"""Waiting for the node's volumes to detach. One that ends with its instance keeps its pod from starting for minutes."""

from poolkeeper.domain.errors import MissingRight
from poolkeeper.domain.inventory.workloads import Pod
from poolkeeper.domain.rollout.drain import PodAction, action_for
from poolkeeper.services.rollout.move_terms import drain_state
from poolkeeper.services.rollout.step import Leaving, Step

NAME = "detach_volumes"
SHOWN_AS = "detaching"

_LEAST_PATIENCE = 120


def advance(step: Step, nodes: list[Leaving]) -> list[Leaving]:
    if not step.kube:
        return nodes
    now, patience = step.run.now, max(step.operation.options.drain.timeout, _LEAST_PATIENCE)
    attached, pods = step.kube.attachments(), step.pods_on(one.node for one in nodes)
    through = []
    for one in nodes:
        node, retirement = one
        # Nothing would ever unmount the volumes of a node that does not answer.
        detaching = attached.get(node.name, set()) if node.ready else set()
        if any(has_arrived(step, one, pod) for pod in pods[node.id]):
            retirement.start_over(now)
        elif not detaching or detaching <= _still_in_use(step, pods[node.id]) or now > retirement.since + patience:
            through.append(one)
    return through


def undo(step: Step, nodes: list[Leaving]) -> None:
    """This stage only waits."""


def _still_in_use(step: Step, pods: list[Pod]) -> set[str]:
    """The volumes of the pods that stay to the end, such as a DaemonSet's."""
    claims = [claim for pod in pods if not pod.finished for claim in (*pod.claims, *pod.scratch_claims)]
    try:
        return {volume.name for claim in claims if (volume := step.reading.volumes.get(claim))}
    except MissingRight:
        return set()  # Only an evacuation gets this far without the right, and it waits for all of them.


def has_arrived(step: Step, one: Leaving, pod: Pod) -> bool:
    """Whether the pod has come since the node was drained, and has to be moved too."""
    if not pod.active:
        return False
    action = action_for(pod, drain_state(step, one))
    return pod.created_at > one.retirement.since if action is PodAction.RETURNED else action is not PodAction.STAYS
