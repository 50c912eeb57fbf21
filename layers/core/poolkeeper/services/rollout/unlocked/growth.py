"""Growing a pool that another operation holds. The holder keeps the new nodes, as it keeps an autoscaler's."""

from collections import Counter

from poolkeeper.domain.operation.operation import Progress
from poolkeeper.domain.operation.pool import Growth, PoolOperation
from poolkeeper.domain.operation.survey import READ_LAG, forget_gone
from poolkeeper.domain.rollout.answers import Fail, Pass, Pause
from poolkeeper.domain.rollout.engine import MAX_JOINING, MAX_MOVING, spread_launches
from poolkeeper.domain.rollout.journal import JoiningNode
from poolkeeper.services.execution.run import DONE, Outcome, PoolRun
from poolkeeper.services.kinds.drivers import read_groups
from poolkeeper.services.rollout import pipeline
from poolkeeper.services.rollout.failure_policy import on_shortage
from poolkeeper.services.rollout.gates.hooks import hooks
from poolkeeper.services.rollout.launching import complete_launch, launch
from poolkeeper.services.rollout.report import report_wait
from poolkeeper.services.rollout.stages import terminate
from poolkeeper.services.rollout.step import Step
from poolkeeper.services.rollout.termination_hook import let_go


def grow(run: PoolRun, state: Growth) -> Outcome:
    operation, work, journal = run.operation, run.operation.work, run.operation.journal
    assert work.before and work.after
    complete_launch(run)
    if journal.pending_launch:
        return run.poll()
    _count_new_nodes(run, state)
    step, wanted = Step.look(run, run.context.kube(run.cluster)), work.after.size - work.before.size
    for instance in journal.joining.keys() & step.inventory.nodes.keys():
        journal.joining[instance].seen = True
    if work.direction == "stop":
        return DONE
    if not operation.abort and not step.inventory.groups:
        run.fail("The pool's group was deleted meanwhile.", rollback=False)
        return DONE
    _follow_replacements(step, state)

    answer = pipeline.ask_gates(step)
    if isinstance(answer, Pause):
        run.pause(answer.why)
    elif operation.abort:
        return _roll_back(step, state)
    elif isinstance(answer, Fail):
        run.fail(answer.why)
    elif isinstance(answer, Pass):
        _launch(step, state, wanted)
    operation.progress = Progress(done=journal.net - len(journal.joining), total=wanted)
    if operation.paused or operation.abort:
        return run.poll()
    operation.status_message = f"Waiting for {len(journal.joining)} of {wanted} new nodes to be Ready"
    report_wait(step)
    return DONE if journal.net >= wanted and not journal.joining else run.poll()


def _launch(step: Step, state: Growth, wanted: int) -> None:
    """What has launched is waited for before a shortage fails the operation, unless it is all or nothing."""
    run, work, journal = step.run, step.operation.work, step.journal
    assert work.after
    zones = tuple(work.after.availability_zones)
    crowd = Counter(node.member.zone for node in step.inventory.live)
    while (count := min(wanted - journal.net, MAX_JOINING - len(journal.joining))) > 0:
        gives_up = work.on_shortage == "undo" or not journal.joining
        if not (launches := spread_launches(count, [], [z for z in zones if z not in journal.exhausted], crowd)):
            if gives_up:
                on_shortage(run, wanted)
            return
        if state.holder and not _make_room(run, state, wanted - journal.net):
            if gives_up:
                message = f"Operation {state.holder} went on when {journal.net} of {wanted} nodes had launched."
                run.fail(message, rollback=work.on_shortage == "undo")
            return
        before = journal.net
        launch(step, launches[0])
        if journal.pending_launch:
            return
        crowd[launches[0].zone] += journal.net - before
        _count_new_nodes(run, state)


def _holder(run: PoolRun, state: Growth) -> PoolOperation | None:
    """The operation that holds this fixed-size pool, if its target size can still change."""
    holder = run.context.store.operation(run.cluster.name, state.holder) if state.holder else None
    return holder if isinstance(holder, PoolOperation) and not holder.finished and holder.can_turn_back else None


def _make_room(run: PoolRun, state: Growth, count: int) -> bool:
    """A fixed-size pool's maximum is its size, and a holder that is running would lower it again."""
    if not (holder := _holder(run, state)) or not holder.rests:
        return False
    for group in read_groups(run.context, run.cluster, run.operation.work.stacks).values():
        if (needed := max(group.desired, group.live) + count) > group.max_size:
            run.aws.groups.set_bounds(group.name, group.min_size, needed)
    return True


def _count_new_nodes(run: PoolRun, state: Growth) -> None:
    """Notes which instances are ours, and moves a fixed-size pool's size by them, in one write with its holder."""
    journal = run.operation.journal
    state.launched = sorted({*state.launched, *journal.joining})
    if (change := journal.net - state.told_holder) and (holder := _holder(run, state)):
        state.told_holder = journal.net
        holder.move_size(change)
        run.save(holder)


def _follow_replacements(step: Step, state: Growth) -> None:
    """The group replaces an instance that ends while it boots, and then the replacement is the one to wait for."""
    joining, live = step.journal.joining, {node.id: node for node in step.inventory.live}
    ours = set(state.launched)
    others = [node for node in live.values() if node.id not in ours]
    for instance, lost in list(joining.items()):
        later = (node for node in others if node.instance and node.instance.launched_at >= int(lost.since))
        if lost.seen and instance not in live and (found := next(later, None)):
            del joining[instance]
            others.remove(found)
            joining[found.id] = JoiningNode(zone=found.member.zone, since=lost.since, seen=True)
            _count_new_nodes(step.run, state)


def _roll_back(step: Step, state: Growth) -> Outcome:
    """Pods may have come to the new nodes by now, so they are retired like any other."""
    run, journal = step.run, step.journal
    forget_gone(journal, step.inventory)
    let_go(step, lambda node: journal.is_ending(node.id))
    pipeline.bring_back(step)
    terminate.carry_out(step)
    ours = [node for node in step.inventory.live if node.id in state.launched and node.id not in journal.retirements]
    for node in [node for node in ours if node.id not in journal.blocked][: MAX_MOVING - len(journal.retirements)]:
        journal.record_choice(node.id, node.name, node.member.zone, None, run.now)
        run.note("Retiring", f"Draining {node.name} ahead of its rollback", node=node.id)
    if not journal.retirements and journal.blocked:
        run.fail(f"{next(iter(journal.blocked.values()))[0]}. It stays.")
        return DONE
    if not journal.retirements:
        unseen = any(not node.seen and run.now <= node.since + READ_LAG for node in journal.joining.values())
        return run.poll() if unseen else DONE
    pipeline.advance(step)
    _count_new_nodes(run, state)
    run.operation.status_message = "Retiring the new nodes"
    report_wait(step)
    if overdue := pipeline.timed_out(step):
        run.fail(f"{overdue[0].retirement.blockers[0]}. The nodes that could not be drained stay.")
    elif isinstance(answer := hooks(step), Fail):
        run.fail(f"{answer.why} The nodes that could not be drained stay.")
    else:
        if isinstance(answer, Pause):
            run.pause(answer.why)
        return run.poll()
    pipeline.bring_back(step)
    return DONE
