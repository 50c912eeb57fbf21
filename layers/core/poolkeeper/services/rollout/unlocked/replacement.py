"""Replacing unhealthy nodes without the pool's lock. Whoever holds it finds as many nodes afterwards as before."""

from collections import Counter

from poolkeeper.domain.inventory.nodes import Node
from poolkeeper.domain.operation.operation import Progress
from poolkeeper.domain.operation.pool import Replacement
from poolkeeper.domain.operation.survey import READ_LAG, forget_gone
from poolkeeper.domain.rollout.answers import Fail, Pass
from poolkeeper.domain.rollout.engine import spread_launches
from poolkeeper.services.execution.run import DONE, Outcome, PoolRun
from poolkeeper.services.rollout import pipeline
from poolkeeper.services.rollout.gates.hooks import hooks
from poolkeeper.services.rollout.launching import complete_launch, launch
from poolkeeper.services.rollout.report import report_wait
from poolkeeper.services.rollout.stages import terminate
from poolkeeper.services.rollout.step import Step
from poolkeeper.services.rollout.termination_hook import let_go


def replace_nodes(run: PoolRun, state: Replacement) -> Outcome:
    operation, journal = run.operation, run.operation.journal
    complete_launch(run)
    if journal.pending_launch:
        return run.poll()
    step = Step.look(run, run.context.kube(run.cluster))
    live = {node.id: node for node in step.inventory.live}
    _follow_joining(step, live)
    state.launched = sorted({*state.launched, *journal.joining})
    forget_gone(journal, step.inventory)
    let_go(step, lambda node: journal.is_ending(node.id))
    pipeline.bring_back(step)
    terminate.carry_out(step)

    if not operation.abort and not isinstance(answer := pipeline.ask_gates(step), Pass):
        if isinstance(answer, Fail):
            run.fail(answer.why, rollback=False)
        elif operation.pause_requested_by:
            run.pause(answer.why)
        return run.poll()
    named = [live[one] for one in operation.work.retire if one in live and not journal.is_ending(one)]
    # After a failure the unhealthy nodes stay, and what was launched in their place goes.
    named = [] if operation.abort else named
    going = named or _spare_nodes(step, state, live)
    if named and journal.net < len(named):
        _launch(step, state, named[journal.net])
    elif operation.abort or not journal.joining:
        for node in (node for node in going if node.id not in journal.retirements):
            journal.record_choice(node.id, node.name, node.member.zone, None, run.now)
            run.note("Retiring", f"Retiring {node.name}", node=node.id)
        pipeline.advance(step)
    if overdue := pipeline.timed_out(step):
        run.fail(f"The drain timed out: {overdue[0].retirement.blockers[0]}.", rollback=False)
    elif operation.abort and not isinstance(unanswered := hooks(step), Pass):
        run.fail(unanswered.why, rollback=False)
    elif journal.blocked and not operation.abort:
        run.fail(f"A node has to stay: {next(iter(journal.blocked.values()))[0]}.", rollback=False)
    elif not (going or journal.retirements or journal.joining or journal.dead_nodes):
        _restore_maximum(step, state)
        return DONE
    if operation.gave_up:
        pipeline.bring_back(step)
        return DONE
    operation.progress = Progress(done=journal.retired, total=len(operation.work.retire))
    operation.status_message = "Waiting for the replacement to be Ready" if journal.joining else "Retiring the node"
    report_wait(step)
    return run.poll()


def _spare_nodes(step: Step, state: Replacement, live: dict[str, Node]) -> list[Node]:
    """The replacements that have taken no node's place, because that node stays or its group has replaced it too."""
    journal = step.journal
    ours = [
        live[one] for one in state.launched if one in live and not (journal.is_ending(one) or one in journal.blocked)
    ]
    ours.sort(key=lambda node: (node.id not in journal.retirements, node.id not in journal.joining))
    # A holder that is moving nodes has counted ours, and takes away what is too many by itself.
    is_ours_to_judge = state.earlier_desired is not None and _holder_rests(step)
    count = min(journal.net, _desired(step) - (state.earlier_desired or 0)) if is_ours_to_judge else 0
    failed = journal.joining if step.operation.abort else {}
    return [node for n, node in enumerate(ours) if n < count or node.id in failed or node.id in journal.retirements]


def _desired(step: Step) -> int:
    return sum(group.desired for group in step.inventory.groups.values())


def _holder_rests(step: Step) -> bool:
    """It is true as well where nothing holds the pool."""
    store = step.run.context.store
    pool = store.pool(step.run.cluster.name, step.operation.node_pool or "")
    holder = store.holder(pool) if pool else None
    return not holder or holder.rests


def _follow_joining(step: Step, live: dict[str, Node]) -> None:
    """The group replaces an instance that ends while it boots, and its replacement is then the one to wait for."""
    journal = step.journal
    for instance, joining in list(journal.joining.items()):
        joining.seen |= instance in live
        if instance not in live and (joining.seen or step.run.now > joining.since + READ_LAG):
            del journal.joining[instance]
            journal.lost_in_a_row += 1
            joining.seen = False
            others = (node for node in live.values() if step.operation.is_new(node) and not node.ready)
            if successor := next((node for node in others if node.id not in journal.joining), None):
                journal.joining[successor.id] = joining
            elif not step.operation.abort:
                step.run.fail(f"The replacement {instance} ended before it had joined.", rollback=False)


def _launch(step: Step, state: Replacement, unhealthy: Node) -> None:
    """In its zone if that can be done, because its pods' volumes are there."""
    run, work, journal = step.run, step.operation.work, step.journal
    assert work.goal and work.goal_stack
    zones = [zone for zone in work.goal.availability_zones if zone not in journal.exhausted]
    if not (group := step.inventory.groups.get(work.goal_stack.name)) or not zones:
        why = "; ".join(sorted(set(journal.exhausted.values()))) or "its group is gone"
        run.fail(f"No replacement could be launched: {why.rstrip('.')}.", rollback=False)
        return
    if state.earlier_desired is None:
        state.earlier_desired = _desired(step)
    if (needed := max(group.desired, group.live) + 1) > group.max_size:
        state.earlier_maximum = state.earlier_maximum or group.max_size
        run.begin_changes()
        run.aws.groups.set_bounds(group.name, group.min_size, needed)
    launch(step, spread_launches(1, [unhealthy.member.zone], zones, Counter())[0])


def _restore_maximum(step: Step, state: Replacement) -> None:
    """Never below what runs, as that would end a node undrained. The pool's holder sets the bounds when it ends."""
    ref = step.operation.work.goal_stack
    if state.earlier_maximum and ref and (group := step.driver(ref).group()) and _holder_rests(step):
        maximum = max(state.earlier_maximum, group.desired, group.live)
        step.run.aws.groups.set_bounds(group.name, group.min_size, maximum)
