"""The Auto Scaling lifecycle hook that holds an instance while its node drains, when someone else ends it."""

from collections.abc import Callable

from poolkeeper.domain.inventory.nodes import Node
from poolkeeper.domain.names import CLUSTER_TAG
from poolkeeper.domain.rollout.work import Work
from poolkeeper.services.rollout.step import Step


def place_hook(step: Step) -> None:
    """It is set through the API, because a managed pool's group is in no template of ours."""
    run, work = step.run, step.operation.work
    group = step.inventory.groups.get(work.goal_stack.name) if work.goal_stack else None
    if work.goal and group and _has_had_hook(work):
        if work.goal.has_termination_hook:
            run.aws.groups.put_hook(group.name, f"{run.cluster.name}/{work.goal.name}")
        else:
            run.aws.groups.delete_hook(group.name)


def keep_hook(step: Step) -> None:
    """A sibling group runs pods long before its rollout ends, so it gets the hook early."""
    work, journal = step.operation.work, step.journal
    if not _has_had_hook(work):
        return
    group = step.inventory.groups.get(work.goal_stack.name) if work.goal_stack else None
    # Our rights go by the cluster's tag, which a managed group gets only from the first step.
    if work.moves_group and group and CLUSTER_TAG in group.tags and not (step.operation.gave_up or journal.hook_placed):
        place_hook(step)
        journal.hook_placed = True
    let_go(step, lambda node: journal.is_ending(node.id) or _is_empty(step, node))


def let_go(step: Step, may_end: Callable[[Node], bool]) -> None:
    """The hook holds our own terminations too, and its event may be lost."""
    for node in step.inventory.nodes.values():
        if node.member.lifecycle == "Terminating:Wait" and may_end(node):
            step.run.aws.groups.let_end(step.inventory.groups[node.group].name, node.id)


def _has_had_hook(work: Work) -> bool:
    return any(spec and spec.has_termination_hook for spec in (work.before, work.after))


def _is_empty(step: Step, node: Node) -> bool:
    """A held instance still boots and joins, so one that someone else ends must not get the pods that we move."""
    if not (step.kube and node.kube):
        return True
    if not node.kube.cordoned:
        step.kube.mark_ending(node.name, "termination", cordon=True)
    has_pods = any(pod.is_workload for pod in step.pods_on([node])[node.id])
    return not (has_pods or step.kube.attachments().get(node.name))
