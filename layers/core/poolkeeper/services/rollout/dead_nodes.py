"""Freeing the pods that are stuck on a node which does not answer, and only once its instance has really ended.

Kubernetes would wait six minutes for such a node to unmount their volumes, unless it is tainted as out of service. The
cloud controller deletes a Node seconds after its instance has ended, so a finalizer keeps it until the taint has acted.
"""

import logging

from poolkeeper.domain.errors import Unreachable
from poolkeeper.domain.inventory.nodes import Node
from poolkeeper.domain.inventory.workloads import KubeNode
from poolkeeper.domain.names import POOL_LABEL
from poolkeeper.domain.operation.pool import PoolOperation
from poolkeeper.domain.rollout.journal import DeadNode
from poolkeeper.kube.cluster import Kube
from poolkeeper.kube.marks import FINALIZER
from poolkeeper.services.execution.run import PoolRun
from poolkeeper.services.rollout.step import Step

# By then Kubernetes has stopped waiting by itself.
_PATIENCE = 600

log = logging.getLogger(__name__)


def note_dead_nodes(step: Step, ending: list[Node]) -> None:
    """For the journal's write that decides their termination."""
    dead = [node for node in ending if node.kube and not node.ready]
    attached = step.kube.attachments() if step.kube and dead else {}
    for node in dead:
        if attached.get(node.name):
            step.journal.dead_nodes[node.id] = DeadNode(name=node.name, since=step.run.now)


def free_stuck_pods(step: Step) -> None:
    """Every step does this before it ends any instance."""
    dead, kube = step.journal.dead_nodes, step.kube
    if not (dead and kube):
        dead.clear()
        return
    states, attached = step.run.aws.instances.ended(list(dead)), kube.attachments()
    for instance, node in list(dead.items()):
        has_ended = states.get(instance) == "terminated"
        stays = not (instance in states or step.journal.is_ending(instance))
        if (
            stays
            or step.operation.gave_up
            or step.run.now > node.since + _PATIENCE
            or (has_ended and not attached.get(node.name))
        ):
            kube.keep_node(node.name, instance, False)
            del dead[instance]
        elif has_ended:
            kube.put_out_of_service(node.name, instance)
        elif instance not in states:
            kube.keep_node(node.name, instance, True)


def let_dead_nodes_go(run: PoolRun) -> None:
    """An operation that stops would never set the taint, and its finalizer would keep the pods stuck until it goes on.

    Without the finalizer Kubernetes frees them by itself, though more slowly.
    """
    try:
        for instance, node in run.operation.journal.dead_nodes.items():
            run.context.kube(run.cluster).keep_node(node.name, instance, False)
    except Unreachable as error:
        log.warning("Dead nodes may still have our finalizer: %s", error)


def kept_nodes(kube: Kube, pool: str) -> list[KubeNode]:
    return [node for node in kube.nodes(f"{POOL_LABEL}={pool}") if FINALIZER in node.finalizers]


def let_forgotten_nodes_go(kube: Kube, pool: str, holder: PoolOperation | None) -> None:
    """An operation that gave up on Kubernetes, or paused without reaching it, may have left its finalizer."""
    in_hand = holder.journal.dead_nodes if holder and not holder.paused else {}
    for node in kept_nodes(kube, pool):
        if node.instance_id not in in_hand:
            kube.keep_node(node.name, node.instance_id, False)
