"""From a fleet as it was read, and the journal, to the situation that the engine decides on."""

from collections.abc import Mapping

from poolkeeper.domain.errors import OperationFailed
from poolkeeper.domain.inventory.nodes import Node, PoolInventory
from poolkeeper.domain.inventory.workloads import Marks
from poolkeeper.domain.operation.operation import Operation
from poolkeeper.domain.rollout.engine import MAX_JOINING, Member, NodeLoad, Situation
from poolkeeper.domain.rollout.journal import JoiningNode

# How long a read of a group may lag behind a launch.
_READ_LAG = 120


def catch_up(operation: Operation, inventory: PoolInventory, now: float) -> list[str]:
    """Brings the journal up to date with the fleet, and returns the names of the nodes that have gone."""
    work, journal, gone = operation.work, operation.journal, []
    # A change in place does not answer for nodes that an autoscaler adds meanwhile.
    cares = not work.before or work.roll or work.moves_group or bool(journal.moves)
    for instance, move in list(journal.moves.items()):
        node = inventory.nodes.get(instance)
        if node is None or (node.member.ending and node.instance is None):
            journal.record_gone(instance)
            gone.append(move.name)
        elif move.stage == "terminating" and not node.member.ending and node.kube and not node.kube.cordoned:
            journal.revoke_termination(instance, now)  # it was uncordoned before the call was made, and may have pods
        elif node.kube and not node.kube.cordoned:
            move.cordoned_at = now  # this step cordons it

    for instance, joining_node in list(journal.joining.items()):
        node = inventory.nodes.get(instance)
        joining_node.seen = joining_node.seen or node is not None
        joining_node.registered = joining_node.registered or bool(node and node.kube)
        lost = node.member.ending if node else joining_node.seen or now > joining_node.since + _READ_LAG
        if node and joining_node.turn == work.turn and work.must_go(node) and work.goal:
            raise OperationFailed(f"{instance} was launched outdated: its group's launch template was changed by hand.")
        if lost and work.kind == "karpenter" and joining_node.turn == work.turn:
            # No group replaces it.
            journal.spare[joining_node.zone] = journal.spare.get(joining_node.zone, 0) - 1
            journal.abandoned += [] if joining_node.registered else [instance]
        if lost or (node and operation.work.must_go(node)):
            del journal.joining[instance]
    for node in inventory.live:
        unproven = not node.ready or (journal.size is None and is_new(operation, node))
        ours = (cares and is_new(operation, node)) or (work.relabels and _is_booting(operation, node, now))
        if (
            unproven
            and ours
            and len(journal.joining) < MAX_JOINING
            and not operation.work.must_go(node)
            and node.id not in journal.moves
        ):
            journal.joining.setdefault(node.id, JoiningNode(zone=node.member.zone, since=now, seen=True))
    _settle_size(operation, inventory)
    return gone


def is_new(operation: Operation, node: Node) -> bool:
    return node.instance is None or node.instance.launched_at >= int(operation.created_at.timestamp())


def situation(
    operation: Operation, inventory: PoolInventory, loads: Mapping[str, NodeLoad], hold: str | None = None
) -> Situation:
    work, journal = operation.work, operation.journal
    # No other node goes in the place of a named one that was skipped.
    only_named = bool(work.retire and work.resize and operation.skip_nodes) and work.course == "forward"
    members = [
        Member(
            id=node.id,
            zone=node.member.zone,
            old=operation.work.must_go(node),
            ready=node.ready and node.id not in journal.joining and not (node.kube and node.kube.ending),
            joining=node.id in journal.joining,
            first=bool(node.kube and node.kube.cordoned) or (work.course != "forward" and is_new(operation, node)),
            exempt=_is_skipped(operation, node) or (only_named and not work.must_go(node)),
            set_aside=node.id in journal.set_aside,
            load=loads.get(node.id),
        )
        for node in inventory.live
        if node.id not in journal.moves
    ]
    members += [
        Member(id=instance, zone=joining_node.zone, ready=False, joining=True, load=None)
        for instance, joining_node in journal.joining.items()
        if instance not in inventory.nodes
    ]
    moving = sum(journal.moves[node.id].stage != "terminating" for node in inventory.live if node.id in journal.moves)
    group = inventory.groups.get(work.goal_stack.name) if work.goal_stack else None
    return Situation(
        size=journal.size or 0,
        members=tuple(members),
        zones=tuple(work.goal.availability_zones) if work.goal else (),
        moving=moving,
        ending=len(journal.moves) - moving,
        promised=_promised(operation, inventory),
        room=group.max_size - max(group.desired, group.live) if group else 0,
        spare=journal.spare,
        exhausted=journal.exhausted,
        hold=hold,
        canary=work.is_rollout and not journal.canary_passed,
    )


def wanted_marks(operation: Operation, node: Node, replacing: bool) -> Marks:
    move = operation.journal.moves.get(node.id)
    if move and move.stage != "returning":
        excluded = move.stage != "chosen" and not move.keeps_traffic
        return Marks(cordon=True, steer_away=True, no_scale_down=True, no_load_balancer=excluded)
    if not replacing:
        return Marks()
    if not operation.work.goal:
        return Marks(cordon=True, steer_away=True)  # the whole pool goes, so no pod should move within it
    old = operation.work.must_go(node)
    return Marks(steer_away=old, no_scale_down=not old and is_new(operation, node))


def _is_skipped(operation: Operation, node: Node) -> bool:
    return node.id in operation.skip_nodes or node.name in operation.skip_nodes


def _is_booting(operation: Operation, node: Node, now: float) -> bool:
    young = node.instance is not None and now < node.instance.launched_at + operation.options.join_timeout
    return node.kube is None and young


def _unseen(operation: Operation, inventory: PoolInventory) -> int:
    return sum(instance not in inventory.nodes for instance in operation.journal.joining)


def _promised(operation: Operation, inventory: PoolInventory) -> int:
    stack = operation.work.goal_stack
    group = inventory.groups.get(stack.name) if stack else None
    return max(0, group.desired - group.live - _unseen(operation, inventory)) if group else 0


def _settle_size(operation: Operation, inventory: PoolInventory) -> None:
    """The size is what is there less our own surge, so that whatever an autoscaler adds or removes stays."""
    work, journal = operation.work, operation.journal
    counted = [n for n in inventory.live if n.id not in journal.moves or journal.moves[n.id].stage != "terminating"]
    capacity = len(counted) + _unseen(operation, inventory) + _promised(operation, inventory)
    base = capacity - journal.net
    if work.kind == "karpenter" and work.roll and journal.base is not None and base < journal.base:
        # Its consolidation is held, so a node that went was lost, and is no reason to retire another unreplaced.
        journal.net, base = capacity - journal.base, journal.base
    goal = work.goal
    if work.retire and work.resize and work.course == "forward":
        # Counted afresh, so that a named node which someone else ends takes no other with it.
        journal.delta = journal.net - sum(work.must_go(node) and not _is_skipped(operation, node) for node in counted)
    elif goal and journal.size is None and work.resize and work.course == "forward":
        journal.delta = goal.size - base
    journal.size = goal.clamp(base + journal.delta) if goal else 0
    journal.base = base
    if capacity == journal.size:
        journal.delta = journal.net  # a bound that moved the size has been met; from here the autoscaler leads again
