"""Making each node's marks and labels what the operation wants them to be now."""

from collections.abc import Callable
from dataclasses import replace

from poolkeeper.domain.inventory.nodes import Node
from poolkeeper.domain.inventory.workloads import KubeNode
from poolkeeper.domain.names import POOL_LABEL
from poolkeeper.domain.operation.pool import Evacuation
from poolkeeper.domain.operation.survey import wanted_marks
from poolkeeper.kube.cluster import Kube, in_parallel
from poolkeeper.services.rollout.step import Step

_PER_STEP = 300


def mark_nodes(step: Step, finishing: bool = False) -> bool:
    """Returns True once every node is right. Nodes that are leaving come first, so their cordon never waits."""
    operation, inventory, kube = step.operation, step.inventory, step.kube
    if not kube:
        return True
    if operation.unlocked:
        return _mark_as_ending(step, kube)
    replacing = not finishing and any(map(operation.work.must_go, inventory.live))
    nodes = sorted(inventory.live, key=lambda node: node.id not in step.journal.retirements)
    wanted = ((node, wanted_marks(operation, node, replacing, finishing)) for node in nodes)
    wrong = [
        (node, replace(node.kube, marks=marks)) for node, marks in wanted if node.kube and node.kube.marks != marks
    ]
    _change(step, wrong[:_PER_STEP], lambda node: kube.mark(node.name, node.marks))
    return len(wrong) <= _PER_STEP


def relabel_nodes(step: Step) -> bool:
    work, kube = step.operation.work, step.kube
    # EKS labels a managed node only some time after it has joined, and pods may be about to need that.
    if not (kube and work.goal and (work.relabels or work.traits.in_node_group or work.intent == "repair")):
        return True
    wanted = {key: work.goal.labels.get(key) for spec in (work.before, work.after) if spec for key in spec.labels}
    if work.intent == "repair":
        wanted[POOL_LABEL] = work.goal.name
    nodes = (node.kube for node in step.inventory.live if node.kube)
    wrong = [node.name for node in nodes if any(node.labels.get(key) != value for key, value in wanted.items())]
    if wrong:
        step.run.recheck()
        in_parallel(lambda name: kube.label(name, wanted), wrong[:_PER_STEP])
    return len(wrong) <= _PER_STEP


def _mark_as_ending(step: Step, kube: Kube) -> bool:
    """The operation that holds the pool would undo the usual marks. This taint tells it that the node is lost.

    Only an evacuation also cordons, because it is never undone and so cannot lift someone else's cordon.
    """
    evacuation = unlocked if isinstance(unlocked := step.operation.unlocked, Evacuation) else None
    cause, cordon = evacuation.notice if evacuation else step.operation.cause, evacuation is not None
    wrong = [
        (node, replace(node.kube, ending=not retirement.returning, cordoned=node.kube.cordoned or cordon))
        for node, retirement in step.leaving()
        if node.kube and (node.kube.ending == retirement.returning or (cordon and not node.kube.cordoned))
    ]
    _change(step, wrong, lambda node: kube.mark_ending(node.name, cause if node.ending else None, cordon))
    return True


def _change(step: Step, changes: list[tuple[Node, KubeNode]], write: Callable[[KubeNode], None]) -> None:
    if changes:
        step.run.save()
        step.run.recheck()
        in_parallel(write, (changed for _, changed in changes))
        step.inventory.nodes.update({node.id: replace(node, kube=changed) for node, changed in changes})
