"""Draining a node that is about to end, beside whatever operation holds its pool."""

from collections.abc import Sequence
from dataclasses import replace

from poolkeeper.domain.errors import Unreachable
from poolkeeper.domain.inventory.nodes import Node, PoolInventory
from poolkeeper.domain.operation.operation import Progress
from poolkeeper.domain.rollout.journal import Blocker
from poolkeeper.kube.cluster import in_parallel
from poolkeeper.kube.marks import ENDING
from poolkeeper.services.execution.run import Run
from poolkeeper.services.kinds.inventory import read_groups
from poolkeeper.services.rollout.draining import Drainer

_HEARTBEAT_SECONDS = 60


def evacuate(run: Run) -> bool:
    """True when there is no more to wait for. Notices come in bursts, so it reads one node and not the whole pool."""
    operation, aside = run.operation, run.operation.work.aside
    assert aside and aside.instance
    groups, held = run.aws.groups, aside.job == "termination"
    listed = read_groups(run.context, run.cluster, operation.work.stacks)
    nodes = (Node(stack, member) for stack, group in listed.items() for member in group.members)
    node = next((node for node in nodes if node.id == aside.instance), None)
    if not node or node.member.released or not run.aws.instances.is_running(node.id):
        move = operation.journal.moves.get(aside.instance)
        if move and move.stage == "draining" and not operation.ending:
            cause = move.blockers[0] if move.blockers else "its pods were still stopping"
            run.fail(f"AWS ended {move.name} before it was drained: {cause}.")
    elif not operation.ending:
        if held and run.now > operation.memo.get("heartbeat", 0) + _HEARTBEAT_SECONDS:
            groups.keep_holding(listed[node.group].name, node.id)
            operation.memo["heartbeat"] = run.now
        if not _drain(run, node, aside.job):
            return False
    # The hook holds an instance that is dead already, too.
    if held and node:
        groups.let_end(listed[node.group].name, node.id)
    return True


def drain_aside(run: Run, nodes: Sequence[Node], cause: str, cordon: bool) -> Blocker | None:
    """Returns what has blocked a drain past its timeout. The taint tells the pool's holder that a node is lost."""
    operation, journal, kube = run.operation, run.operation.journal, run.context.kube(run.cluster)
    for node in nodes:
        if node.id not in journal.moves:
            journal.record_choice(node.id, node.name, node.member.zone, None, run.now)
            journal.moves[node.id].stage = "draining"
            run.note("Retiring", f"Draining {node.name} ahead of its {cause}", node=node.id)
    unmarked = [n.name for n in nodes if n.kube and (not n.kube.ending or (cordon and not n.kube.cordoned))]
    in_parallel(lambda name: kube.taint(name, ENDING, cause, cordon), unmarked)
    # The drainer passes over members that their group is ending.
    staying = {node.id: replace(node, member=replace(node.member, lifecycle="InService")) for node in nodes}
    drainer = Drainer(run, PoolInventory({}, staying), kube, recovering=False)
    drainer.drain()
    blocked = [move for node in nodes if (move := journal.moves[node.id]).blockers]
    operation.status_message = f"Waiting: {blocked[0].blockers[0]}" if blocked else f"Draining {nodes[0].name}"
    overdue = (move.blockers[0] for move in blocked if drainer.overdue(move) and not operation.options.drain.force)
    return next(overdue, None)


def _drain(run: Run, node: Node, cause: str) -> bool:
    operation, moves, timeout = run.operation, run.operation.journal.moves, run.operation.options.drain.timeout
    try:
        kube = run.context.kube(run.cluster)
        if node.id in moves:
            registered = kube.node(moves[node.id].name)
        else:
            registered = next((found for found in kube.nodes() if found.instance_id == node.id), None)
        if not registered:
            return True
        blocker = drain_aside(run, [replace(node, kube=registered)], cause, cordon=True)
    except Unreachable as error:
        # A pause would outlast the instance, with nothing for anyone to resume.
        operation.status_message = f"Waiting for the Kubernetes API: {error}"
        if late := run.now > operation.created_at.timestamp() + timeout:
            run.fail(f"{node.id} is left to end undrained: the Kubernetes API cannot be used: {error}.")
        return late
    drained = moves[node.id].stage == "terminating"
    operation.progress = Progress(done=int(drained), total=1)
    if blocker:
        run.fail(f"{registered.name} is left to end undrained, after {timeout} s: {blocker}.")
    return drained or bool(blocker)
