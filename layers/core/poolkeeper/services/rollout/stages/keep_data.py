"""Giving back a node that holds a local volume. Such a node is not chosen, but it may get one until it is cordoned."""

from poolkeeper.domain.rollout.keepers import LocalVolumes
from poolkeeper.services.rollout.step import Leaving, Step

NAME = "keep_data"
SHOWN_AS = "deregistering"


def advance(step: Step, nodes: list[Leaving]) -> list[Leaving]:
    registered = [(one, one.node.kube) for one in nodes if one.node.kube]
    if not registered:
        return nodes
    local = LocalVolumes(step.read_cluster())
    for (node, retirement), found in registered:
        if "DataLoss" in step.operation.options.accept:
            for lost in local.losses(found, "data-loss", but=retirement.known_volumes):
                step.operation.record_move(lost.workload, lost)
        elif blocker := local.blocker(found, but=retirement.known_volumes):
            step.journal.blocked[node.id] = [blocker]
            step.journal.keep(node.id)
        # An ephemeral volume stays bound for a moment after its pod has gone, and can then no longer be told for one.
        retirement.known_volumes = [volume.name for volume in local.with_scratch(found)]
    return [one for one in nodes if one.retirement.under_way]


def undo(step: Step, nodes: list[Leaving]) -> None:
    """This stage only looks."""
