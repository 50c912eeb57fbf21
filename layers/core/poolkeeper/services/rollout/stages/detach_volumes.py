"""Waiting for the node's volumes to detach. One that ends with its instance keeps its pod from starting for minutes."""

from poolkeeper.domain.inventory.workloads import Pod
from poolkeeper.domain.rollout.drain import PodAction, action_for
from poolkeeper.services.rollout.stages.move_pods import drain_state
from poolkeeper.services.rollout.step import Leaving, Step

NAME = "detach_volumes"
SHOWN_AS = "detaching"

_LEAST_PATIENCE = 120


def advance(step: Step, nodes: list[Leaving]) -> list[Leaving]:
    if not step.kube:
        return nodes
    now, patience = step.run.now, max(step.operation.options.drain.timeout, _LEAST_PATIENCE)
    attached, pods = step.kube.nodes_with_volumes(), step.pods_on(one.node for one in nodes)
    through = []
    for one in nodes:
        node, retirement = one
        # Nothing would ever unmount the volumes of a node that does not answer, or of a pod that stays.
        hopeless = not node.ready or any(pod.has_claims and not pod.finished for pod in pods[node.id])
        if any(_has_arrived(step, one, pod) for pod in pods[node.id]):
            retirement.start_over(now)
        elif node.name not in attached or hopeless or now > retirement.since + patience:
            through.append(one)
    return through


def undo(step: Step, nodes: list[Leaving]) -> None:
    """This stage only waits."""


def _has_arrived(step: Step, one: Leaving, pod: Pod) -> bool:
    action = action_for(pod, drain_state(step, one))
    return pod.created_at > one.retirement.since if action is PodAction.RETURNED else action is not PodAction.STAYS
