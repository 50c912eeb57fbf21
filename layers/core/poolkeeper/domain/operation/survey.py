"""From a pool's inventory and the journal to the situation that the engine decides on."""

from collections.abc import Collection, Mapping

from poolkeeper.domain.errors import OperationFailed
from poolkeeper.domain.inventory.nodes import Node, PoolInventory
from poolkeeper.domain.inventory.workloads import Marks
from poolkeeper.domain.operation.pool import PoolOperation
from poolkeeper.domain.rollout.causes import binds
from poolkeeper.domain.rollout.engine import MAX_JOINING, Member, NodeLoad, Situation
from poolkeeper.domain.rollout.journal import JoiningNode, Journal

# How long a read of a group may lag behind a launch.
READ_LAG = 120


def forget_gone(journal: Journal, inventory: PoolInventory) -> list[str]:
    """Closes the retirements whose instances have ended, and returns the names of their nodes."""
    gone = []
    for instance, retirement in list(journal.retirements.items()):
        node = inventory.nodes.get(instance)
        if node is None or (node.member.ending and node.instance is None):
            journal.record_gone(instance)
            gone.append(retirement.name)
    return gone


def catch_up(operation: PoolOperation, inventory: PoolInventory, now: float) -> list[str]:
    """Brings the journal up to date with the inventory, and returns the names of the nodes that have gone."""
    journal = operation.journal
    gone = forget_gone(journal, inventory)
    for instance, retirement in journal.retirements.items():
        node = inventory.nodes[instance]
        if node.kube and not node.kube.cordoned:
            if retirement.ending and not node.member.ending:
                # Someone uncordoned it before the call was made, so it may have pods again.
                journal.revoke_termination(instance, now)
            retirement.cordoned_at = now  # This step cordons it.
    _settle_size(operation, inventory, _follow_joining(operation, inventory, now))
    return gone


def _follow_joining(operation: PoolOperation, inventory: PoolInventory, now: float) -> list[str]:
    """Returns the zones of the nodes that we launched into a group, and that ended before they had joined."""
    work, journal, wasted = operation.work, operation.journal, []
    for instance, joining in list(journal.joining.items()):
        node = inventory.nodes.get(instance)
        joining.seen = joining.seen or node is not None
        joining.registered = joining.registered or bool(node and node.kube)
        lost = node.member.ending if node else joining.seen or now > joining.since + READ_LAG
        if node and joining.epoch == operation.epoch and work.must_go(node) and work.goal:
            raise OperationFailed(f"{instance} was launched outdated: its group's launch template was changed by hand.")
        if lost and work.traits.provisions_for_pods and joining.epoch == operation.epoch:
            # There is no Auto Scaling group that would replace it.
            journal.spare[joining.zone] = journal.spare.get(joining.zone, 0) - 1
            journal.abandoned += [] if joining.registered else [instance]
        elif lost and joining.epoch == operation.epoch:
            wasted.append(joining.zone)
        # What was launched before the operation turned back says nothing about the way back.
        tells = joining.since > operation.epoch_started_at and not (node and work.must_go(node))
        if lost and tells and not _a_peer_has_joined(operation, inventory, joining):
            journal.lost_in_a_row += 1
        if lost or (node and work.must_go(node)):
            del journal.joining[instance]

    # A change in place does not answer for nodes that an autoscaler adds meanwhile.
    answers_for_new = not work.before or work.roll or work.moves_group or journal.retirements or journal.net > 0
    for node in inventory.live:
        unproven = not node.ready or (journal.size is None and operation.is_new(node))
        ours = (answers_for_new and operation.is_new(node)) or (work.relabels and _is_booting(operation, node, now))
        stays = not work.must_go(node) and node.id not in journal.retirements
        if unproven and ours and stays and len(journal.joining) < MAX_JOINING:
            journal.joining.setdefault(node.id, JoiningNode(zone=node.member.zone, since=now, seen=True))
    return wasted


def _a_peer_has_joined(operation: PoolOperation, inventory: PoolInventory, lost: JoiningNode) -> bool:
    """A loss may be noticed only after the nodes that were launched with it have shown the pool to be sound."""
    joined = (node for node in inventory.live if node.ready and operation.is_new(node))
    return any(node.instance and node.instance.launched_at >= lost.since - READ_LAG for node in joined)


def situation(
    operation: PoolOperation,
    inventory: PoolInventory,
    loads: Mapping[str, NodeLoad],
    hold: str | None = None,
    keepers: Collection[str] = (),
) -> Situation:
    work, journal = operation.work, operation.journal
    # No other node goes in the place of a named one that was skipped.
    only_named = bool(work.retire and work.resize and operation.skip_nodes) and work.direction == "forward"
    members = [
        Member(
            id=node.id,
            zone=node.member.zone,
            old=operation.work.must_go(node),
            ready=_counts_as_ready(operation, node),
            joining=node.id in journal.joining,
            first=bool(node.kube and node.kube.cordoned) or _is_preferred(operation, node),
            exempt=operation.skips(node) or (only_named and not work.must_go(node)),
            timed_out=node.id in journal.blocked or node.id in keepers,
            load=loads.get(node.id),
        )
        for node in inventory.live
        if node.id not in journal.retirements
    ]
    members += [
        Member(id=instance, zone=joining_node.zone, ready=False, joining=True, load=None)
        for instance, joining_node in journal.joining.items()
        if instance not in inventory.nodes
    ]
    moving = sum(not journal.is_ending(node.id) for node in inventory.live if node.id in journal.retirements)
    group = inventory.groups.get(work.goal_stack.name) if work.goal_stack else None
    return Situation(
        size=journal.size or 0,
        members=tuple(members),
        zones=tuple(work.goal.availability_zones) if work.goal else (),
        moving=moving,
        waiting_for_jobs=sum(r.waits_for_jobs and r.under_way for r in journal.retirements.values()),
        ending=len(journal.retirements) - moving,
        promised=_promised(operation, inventory),
        room=group.max_size - max(group.desired, group.live) if group else 0,
        spare=journal.spare,
        exhausted=journal.exhausted,
        hold=hold,
        canary=binds("canary", operation.cause) and not journal.canary_passed,
        may_strand=operation.may_strand_pods,
    )


def _counts_as_ready(operation: PoolOperation, node: Node) -> bool:
    if node.id in operation.journal.joining:
        return False
    # A repair takes nothing away before it has replaced it, so other nodes that are down need not stand in its way.
    is_bystander = operation.cause == "repair" and not operation.work.must_go(node)
    return is_bystander or (node.ready and not (node.kube and node.kube.ending))


def wanted_marks(operation: PoolOperation, node: Node, replacing: bool, finishing: bool) -> Marks:
    retirement = operation.journal.retirements.get(node.id)
    if retirement and not retirement.returning:
        return Marks(cordon=True, steer_away=True, no_scale_down=True, no_load_balancer=retirement.excluded)
    if finishing:
        return Marks()
    if operation.journal.on_trial:
        return Marks(cordon=True, no_scale_down=True)  # Only DaemonSets are to run on a node that is about to end.
    if operation.journal.size == 0 and not operation.skips(node):
        return Marks(cordon=True, steer_away=True)  # The whole pool goes, so no pod should move within it.
    if not replacing:
        return Marks(steer_away=operation.cause == "shrink" and _is_preferred(operation, node))
    old = operation.work.must_go(node)
    return Marks(steer_away=old, no_scale_down=not old and operation.is_new(node))


def _is_preferred(operation: PoolOperation, node: Node) -> bool:
    """A shrink takes the nodes that its plan has judged, and the way back takes the nodes that were added."""
    if operation.work.direction != "forward":
        return operation.is_new(node)
    return operation.cause == "shrink" and node.name in operation.plan.nodes_to_retire


def _is_booting(operation: PoolOperation, node: Node, now: float) -> bool:
    young = node.instance is not None and now < node.instance.launched_at + operation.options.join_timeout
    return node.kube is None and young


def _unseen(operation: PoolOperation, inventory: PoolInventory) -> int:
    return sum(instance not in inventory.nodes for instance in operation.journal.joining)


def _promised(operation: PoolOperation, inventory: PoolInventory) -> int:
    stack = operation.work.goal_stack
    group = inventory.groups.get(stack.name) if stack else None
    return max(0, group.desired - group.live - _unseen(operation, inventory)) if group else 0


def _settle_size(operation: PoolOperation, inventory: PoolInventory, wasted: list[str]) -> None:
    """The size is what is there less our own surge, so that whatever an autoscaler adds or removes stays."""
    work, journal = operation.work, operation.journal
    if journal.pending_launch and journal.size is not None:
        return  # Until its result is in, our own nodes would pass for an autoscaler's.
    counted = [node for node in inventory.live if not journal.is_ending(node.id)]
    capacity = len(counted) + _unseen(operation, inventory) + _promised(operation, inventory)
    # A booting instance cannot be protected yet. If a lowered desired size takes it, that undoes our launch alone.
    for zone in wasted[: max(0, (journal.base or 0) - (capacity - journal.net))]:
        journal.net -= 1
        journal.spare[zone] = journal.spare.get(zone, 0) - 1
    base = capacity - journal.net
    if work.traits.provisions_for_pods and work.roll and journal.base is not None and base < journal.base:
        # Its consolidation is held, so a node that went was lost, and is no reason to retire another unreplaced.
        journal.net, base = capacity - journal.base, journal.base
    goal = work.goal
    if work.retire and work.resize and work.direction == "forward":
        # Counted afresh, so that a named node which someone else ends takes no other with it.
        journal.delta = journal.net - sum(work.must_go(node) and not operation.skips(node) for node in counted)
    elif goal and journal.size is None and work.resize and work.direction == "forward":
        journal.delta = goal.size - base
    journal.size = goal.clamp(base + journal.delta) if goal else 0
    journal.base = base
    journal.on_trial = not journal.size and _awaits_trial(operation, inventory)
    if journal.on_trial:
        journal.size = 1
    elif capacity == journal.size:
        journal.delta = journal.net  # a bound that moved the size has been met; from here the autoscaler leads again


def _awaits_trial(operation: PoolOperation, inventory: PoolInventory) -> bool:
    work, journal = operation.work, operation.journal
    if not (work.trial and work.is_rollout) or any(map(work.must_go, inventory.live)):
        return False
    journal.trial_passed |= any(node.ready and node.id not in journal.joining for node in inventory.live)
    return not journal.trial_passed
