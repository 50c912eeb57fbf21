"""Giving back a node that holds a local volume. Such a node is not chosen, but it may get one until it is cordoned."""

from poolkeeper.domain.rollout.keepers import LocalVolumes
from poolkeeper.services.rollout.step import Leaving, Step

NAME = "keep_data"
SHOWN_AS = "deregistering"


def advance(step: Step, nodes: list[Leaving]) -> list[Leaving]:
    registered = [(one.node.id, one.node.kube) for one in nodes if one.node.kube]
    if not registered:
        return nodes
    reading = step.read_cluster()
    local = LocalVolumes(reading)
    for instance, node in registered:
        if "DataLoss" in step.operation.options.accept:
            for lost in local.losses(node, "data-loss"):
                step.operation.record_move(lost.workload, lost)
        elif blocker := local.blocker(node):
            step.journal.blocked[instance] = [blocker]
            step.journal.keep(instance)
    return [one for one in nodes if one.retirement.under_way]


def undo(step: Step, nodes: list[Leaving]) -> None:
    """This stage only looks."""
