"""The lifecycle hook that holds an instance while its node drains, when someone else ends it."""

from poolkeeper.domain.errors import Unreachable
from poolkeeper.domain.inventory.nodes import Node, PoolInventory
from poolkeeper.domain.names import CLUSTER_TAG
from poolkeeper.kube.cluster import Kube
from poolkeeper.kube.marks import ENDING
from poolkeeper.services.execution.run import Run
from poolkeeper.services.kinds.inventory import read_groups
from poolkeeper.services.rollout.idle_taints import lift_taints


def _has_had_hook(run: Run) -> bool:
    work = run.operation.work
    return any(spec and spec.hooked for spec in (work.before, work.after))


def place_hook(run: Run, inventory: PoolInventory) -> None:
    """By the API and not the template, because a managed pool's group is in no template of ours."""
    work, groups = run.operation.work, run.aws.groups
    if run.operation.type == "release":
        _leave_nothing(run)
    elif work.goal and work.goal_stack and _has_had_hook(run) and (group := inventory.groups.get(work.goal_stack.name)):
        if work.goal.hooked:
            groups.put_hook(group.name, f"{run.cluster.name}/{work.goal.name}")
        else:
            groups.delete_hook(group.name)


def tend_hook(run: Run, inventory: PoolInventory, kube: Kube | None) -> None:
    """At each step. A sibling group runs pods long before its rollout ends, so it gets the hook early."""
    operation, stack = run.operation, run.operation.work.goal_stack
    due = operation.work.moves_group and _has_had_hook(run) and not (operation.given_up or operation.memo.get("hooked"))
    # Our rights go by this tag, which a managed group gets only from the driver's first step.
    if due and stack and (group := inventory.groups.get(stack.name)) and CLUSTER_TAG in group.tags:
        place_hook(run, inventory)
        operation.memo["hooked"] = True
    # The hook's event may be lost, so whatever has nothing left to drain is let go here.
    for node in inventory.nodes.values() if _has_had_hook(run) else ():
        if node.member.lifecycle == "Terminating:Wait" and _is_clear(run, node, kube):
            run.aws.groups.let_end(inventory.groups[node.group].name, node.id)


def _is_clear(run: Run, node: Node, kube: Kube | None) -> bool:
    """A held instance still boots and joins, so one that someone else ends must not get the pods that we move."""
    move = run.operation.journal.moves.get(node.id)
    if (move and move.stage == "terminating") or not (kube and node.kube):
        return True
    if not node.kube.cordoned:
        kube.taint(node.name, ENDING, "termination", cordon=True)
    return not node.kube.has_volumes and not any(pod.is_workload for pod in kube.pods_on([node.name])[node.name])


def _leave_nothing(run: Run) -> None:
    """Once a pool is released, no one would answer its hook or lift its autoscaler's taints."""
    if not (pool := run.context.store.pool(run.cluster.name, run.operation.node_pool or "")):
        return
    if pool.spec.hooked:
        for group in read_groups(run.context, run.cluster, pool.stacks).values():
            run.aws.groups.delete_hook(group.name)
    if pool.spec.autoscaling.built_in:
        try:
            lift_taints(run.context, run.cluster, pool)
        except Unreachable as error:
            run.note("TaintsLeft", f"Idle nodes keep the autoscaler's taint: {error}")
