"""Growing a pool that another operation holds. The holder keeps the new nodes, as it keeps an autoscaler's."""

from collections import Counter

from poolkeeper.domain.inventory.nodes import PoolInventory
from poolkeeper.domain.operation.operation import Operation, Progress
from poolkeeper.domain.rollout.engine import MAX_JOINING, MAX_MOVING
from poolkeeper.domain.rollout.journal import JoiningNode
from poolkeeper.kube.cluster import in_parallel
from poolkeeper.kube.marks import ENDING
from poolkeeper.services.execution.run import Run
from poolkeeper.services.kinds.drivers import driver_for
from poolkeeper.services.kinds.inventory import read_inventory
from poolkeeper.services.rollout.evacuation import drain_aside
from poolkeeper.services.rollout.joining import check_joiners

_PER_LAUNCH = 100
# How long a read of a group may lag behind a launch.
_READ_LAG = 120


def grow(run: Run) -> bool:
    """True when there is no more to wait for."""
    operation, work, journal = run.operation, run.operation.work, run.operation.journal
    assert work.before and work.after
    driver_for(run).complete_launch()
    _take_stock(run)
    kube, wanted = run.context.kube(run.cluster), work.after.size - work.before.size
    inventory = read_inventory(run.context, run.cluster, operation.node_pool or "", work.stacks, kube, journal.joining)
    for instance in journal.joining.keys() & inventory.nodes.keys():
        journal.joining[instance].seen = True
    if operation.ending:
        return work.course != "rollback" or _take_back(run, inventory)
    if not inventory.groups:
        run.fail("The pool's group was deleted meanwhile.", rollback=False)
        return True

    _follow_replacements(run, inventory)
    shortage = _launch(run, inventory, wanted)
    if shortage and work.shortage == "undo":
        run.fail(shortage)
    elif overdue := check_joiners(run, inventory, kube):
        stages = "; ".join(f"{instance} {stage}" for instance, stage in list(overdue.items())[:3])
        run.fail(f"New nodes did not join within {operation.options.join_timeout} s: {stages}.")
    elif shortage and not journal.joining:
        run.fail(shortage, rollback=False)
    else:
        operation.progress = Progress(done=journal.net - len(journal.joining), total=wanted)
        operation.status_message = f"Waiting for {len(journal.joining)} of {wanted} new nodes to be Ready"
        return journal.net >= wanted and not journal.joining
    return False


def _launch(run: Run, inventory: PoolInventory, wanted: int) -> str:
    """Returns why no more will come, if too few have."""
    work, journal = run.operation.work, run.operation.journal
    assert work.after and work.aside
    crowd = Counter(node.member.zone for node in inventory.live)
    while (count := min(wanted - journal.net, MAX_JOINING - len(journal.joining))) > 0:
        if not (zones := set(work.after.availability_zones) - journal.exhausted.keys()):
            reasons = "; ".join(sorted(set(journal.exhausted.values()))).rstrip(".")
            return f"EC2 launched {journal.net} of {wanted} nodes: {reasons}."
        if work.aside.holder and not _make_room(run, wanted - journal.net):
            return f"Operation {work.aside.holder} went on when {journal.net} of {wanted} nodes had launched."
        zone, before = min(sorted(zones), key=lambda name: crowd[name]), journal.net
        driver_for(run).launch(inventory, zone, min(-(-count // len(zones)), _PER_LAUNCH))
        crowd[zone] += journal.net - before
        _take_stock(run)
    return ""


def _holder(run: Run) -> Operation | None:
    """That of a fixed pool, while it can still be told of another size."""
    aside = run.operation.work.aside
    holder = run.context.store.operation(run.cluster.name, aside.holder) if aside and aside.holder else None
    return holder if holder and not holder.finished and not holder.work.committed else None


def _make_room(run: Run, count: int) -> bool:
    """A fixed pool's maximum is its size. A holder that is running would lower it again."""
    if not (holder := _holder(run)) or not holder.paused:
        return False
    groups = run.aws.groups
    for group in groups.describe([ref.group_name for ref in run.operation.work.stacks if ref.group_name]).values():
        if (needed := max(group.desired, group.live) + count) > group.max_size:
            groups.set_bounds(group.name, group.min_size, needed)
    return True


def _take_stock(run: Run) -> None:
    """Notes which instances are ours, and moves a fixed pool's size by them, in one write with its holder."""
    memo, journal = run.operation.memo, run.operation.journal
    memo["launched"] = sorted({*memo.get("launched", []), *journal.joining})
    if (change := journal.net - memo.get("counted", 0)) and (holder := _holder(run)):
        memo["counted"] = journal.net
        holder.move_size(change)
        run.save(holder)


def _follow_replacements(run: Run, inventory: PoolInventory) -> None:
    """The group replaces an instance that ends while it boots, and then that successor is the one to wait for."""
    joining, live = run.operation.journal.joining, {node.id for node in inventory.live}
    for lost, joining_node in list(joining.items()):
        if joining_node.seen and lost not in live:
            others = (n for n in inventory.live if n.id not in run.operation.memo["launched"])
            if heir := next(
                (n for n in others if n.instance and n.instance.launched_at >= int(joining_node.since)), None
            ):
                del joining[lost]
                joining[heir.id] = JoiningNode(zone=heir.member.zone, since=joining_node.since, seen=True)
                _take_stock(run)


def _take_back(run: Run, inventory: PoolInventory) -> bool:
    """Pods may have come to the new nodes by now, so they are drained like any other."""
    journal, groups, launched = run.operation.journal, run.aws.groups, run.operation.memo["launched"]
    ours = (node for node in inventory.live if node.id in launched)
    going = sorted(ours, key=lambda node: node.id not in journal.moves)[:MAX_MOVING]
    for instance in journal.moves.keys() - {node.id for node in going}:
        journal.record_gone(instance)
    # The hook holds our own terminations too, and its event may be lost.
    for node in (inventory.nodes[instance] for instance in launched if instance in inventory.nodes):
        if node.member.lifecycle == "Terminating:Wait" and node.id in run.operation.memo.get("ended", []):
            groups.let_end(inventory.groups[node.group].name, node.id)
    if not going:
        stopping = any(inventory.nodes[instance].instance for instance in launched if instance in inventory.nodes)
        return not stopping and all(j.seen or run.now > j.since + _READ_LAG for j in journal.joining.values())
    # Without a cordon, so that lifting the taint undoes it all.
    blocker = drain_aside(run, going, "rollback", cordon=False)
    _take_stock(run)
    drained = (node.id for node in going if journal.moves[node.id].stage == "terminating")
    run.operation.memo["ended"] = sorted({*run.operation.memo.get("ended", []), *drained})
    run.save()
    for node in going:
        # At its minimum the group refuses the decrement; a tainted node must not stay for that.
        if journal.moves[node.id].stage == "terminating" and groups.terminate(node.id, decrement=True):
            groups.terminate(node.id, decrement=False)
    if blocker:
        kube = run.context.kube(run.cluster)
        staying = [node.name for node in going if node.kube and journal.moves[node.id].stage != "terminating"]
        in_parallel(lambda name: kube.taint(name, ENDING, None), staying)
        run.fail(f"{blocker}. The nodes that could not be drained stay.")
    return bool(blocker)
