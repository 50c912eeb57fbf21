"""One step of the operation that holds a pool: look, ask the gates, decide, journal, act."""

from collections.abc import Collection

from poolkeeper.domain.errors import Unreachable
from poolkeeper.domain.operation import survey
from poolkeeper.domain.operation.pool import PoolOperation
from poolkeeper.domain.rollout.answers import Fail, Hold, Pause
from poolkeeper.domain.rollout.causes import binds
from poolkeeper.domain.rollout.engine import Launch, NextAction, NodeLoad, Retire, Situation, Stuck, Wait, next_actions
from poolkeeper.domain.rollout.floor import unplaced_pods
from poolkeeper.domain.rollout.journal import Blocker
from poolkeeper.kube.cluster import Kube
from poolkeeper.kube.reading import LazyReading
from poolkeeper.services.context import ClusterGone
from poolkeeper.services.execution.run import AT_ONCE, DONE, Outcome, PoolRun
from poolkeeper.services.kinds.drivers import read_groups
from poolkeeper.services.rollout import pipeline
from poolkeeper.services.rollout.attachments import carry_attachments
from poolkeeper.services.rollout.failure_policy import on_failure, on_shortage, on_stuck
from poolkeeper.services.rollout.holding import come_to_rest, is_at_rest, pause_as_asked, sleep_for_hooks
from poolkeeper.services.rollout.idle_taints import lift_taints
from poolkeeper.services.rollout.launching import complete_launch, launch
from poolkeeper.services.rollout.loads import MOST_BLOCKED, read_keepers, read_loads
from poolkeeper.services.rollout.marks import mark_nodes, relabel_nodes
from poolkeeper.services.rollout.next_look import seconds_to_next_look
from poolkeeper.services.rollout.report import report, report_unrecovered, report_wait
from poolkeeper.services.rollout.stages import terminate
from poolkeeper.services.rollout.step import Step
from poolkeeper.services.rollout.termination_hook import keep_hook, place_hook


def change_pool(run: PoolRun) -> Outcome:
    operation, journal, kube = run.operation, run.operation.journal, _kube(run)
    if kube and journal.unplaced is None and not operation.gave_up and operation.plan.nodes_to_retire:
        journal.unplaced = unplaced_pods(LazyReading(kube, run.now))
    complete_launch(run)
    step = Step.look(run, kube)
    _look_for_early_losses(step)
    for name in survey.catch_up(operation, step.inventory, run.now):
        run.note("Retired", f"{name} has ended")
    keep_hook(step)
    # Nodes that stay after all count as capacity again before anything is decided.
    if pipeline.bring_back(step):
        return AT_ONCE
    if operation.gave_up:
        terminate.carry_out(step)
        return _conclude(step)

    answer = pipeline.ask_gates(step)
    if operation.pause_requested_by:
        pause_as_asked(run)
        return AT_ONCE
    if isinstance(answer, Pause):
        run.pause(answer.why)
        return run.poll()
    if isinstance(answer, Fail):
        on_failure(run, answer)
        return run.poll()
    hold = answer if isinstance(answer, Hold) else None
    if hold and hold.lasts and not operation.began:
        return come_to_rest(step, hold)
    _guard(step)
    carry_attachments(step)
    terminate.carry_out(step)
    if journal.pending_launch or operation.paused:
        return run.poll()

    now, actions, keepers = _decide(step, hold)
    if hold and hold.lasts and is_at_rest(step) and not any(isinstance(action, Launch) for action in actions):
        return come_to_rest(step, hold)
    if journal.on_trial and not mark_nodes(step):
        return AT_ONCE
    if not actions and journal.on_trial:
        return AT_ONCE  # The trial node has joined, so the next look retires it.
    if not actions and journal.dead_nodes:
        operation.wait_for("Waiting for the volumes of a dead node to be freed")
        return run.poll()
    if not actions and not (binds("moved_pods", operation.cause) and step.recovering):
        report(step, now)
        report_unrecovered(step)
        return _conclude(step)
    epoch, look_again = operation.epoch, _act(step, actions, now, keepers)
    if not operation.paused and operation.epoch == epoch:
        look_again |= _retire(step, now)
        if not look_again and not any(isinstance(action, Stuck) for action in actions):
            report_wait(step, hold)
    report(step, now)
    return AT_ONCE if look_again else sleep_for_hooks(step) or run.poll(seconds_to_next_look(step, hold))


def _look_for_early_losses(step: Step) -> None:
    """An instance that dies at its launch may never show in its group, and would be waited for as if reads lagged."""
    joining, patience = step.journal.joining, step.run.context.settings.boot_poll_seconds
    unseen = (i for i, node in joining.items() if not node.seen and step.run.now > node.since + patience)
    if missing := [instance for instance in unseen if instance not in step.inventory.nodes]:
        for instance in step.run.aws.instances.ended(missing):
            joining[instance].seen = True


def _kube(run: PoolRun) -> Kube | None:
    try:
        return run.context.kube(run.cluster)
    except ClusterGone:
        if run.operation.work.goal and not run.operation.gave_up:
            raise
        return None


def _guard(step: Step) -> None:
    run, goal, goal_stack = step.run, step.operation.work.goal, step.operation.work.goal_stack
    for driver, group in step.groups():
        if goal and driver.ref is goal_stack:
            driver.reopen(run, group, goal)
        else:
            driver.close(run, group)
    if goal and goal_stack:
        step.driver(goal_stack).guard(run, step.inventory, goal)


def _decide(step: Step, hold: Hold | None) -> tuple[Situation, list[NextAction], Collection[Blocker]]:
    """Pods can only hold a node back, and reading them takes a request a node. So they are read if one could move."""
    operation, inventory, why = step.operation, step.inventory, hold.why if hold else None
    now = survey.situation(operation, inventory, dict.fromkeys(inventory.nodes, NodeLoad()), why)
    actions = [] if _nothing_to_move(operation, now) else _next_actions(operation, now)
    if all(isinstance(action, Wait) for action in actions):
        return now, actions, ()
    keepers = read_keepers(step)
    now = survey.situation(operation, inventory, read_loads(step, keepers), why, keepers)
    return now, _next_actions(operation, now), keepers.values()


def _nothing_to_move(operation: PoolOperation, now: Situation) -> bool:
    """A change in place waits for no node: not for a broken one, nor for one that an autoscaler asked for."""
    journal = operation.journal
    at_size = journal.size == journal.base and not journal.net and operation.work.before
    busy = journal.retirements or journal.joining or now.hold or any(member.old for member in now.members)
    return bool(at_size and not busy)


def _next_actions(operation: PoolOperation, now: Situation) -> list[NextAction]:
    if len(operation.journal.blocked) >= MOST_BLOCKED:
        reason = "too many nodes cannot be drained"
        return [Wait(reason) if operation.journal.retirements else Stuck("Blocked", reason)]
    options = operation.options
    gated = options.health.gates and not options.max_batch_size
    gated = gated and binds("health_gates", operation.cause) and operation.takes_nodes_away
    return next_actions(now, operation.pace.single() if now.canary or gated else operation.pace)


def _act(step: Step, actions: list[NextAction], now: Situation, keepers: Collection[Blocker]) -> bool:
    """Returns whether it is worth looking again at once."""
    run, operation, journal = step.run, step.operation, step.journal
    launched = True
    for action in actions or [Wait("Waiting for the moved pods to be Ready")]:
        if isinstance(action, Launch):
            operation.status_message = "Launching nodes"
            launched &= launch(step, action)
            if journal.pending_launch:
                return False
        elif isinstance(action, Retire) and launched:
            _choose(step, action, now)
        elif isinstance(action, Stuck):
            on_stuck(run, action, keepers)
            return False
        elif isinstance(action, Wait):
            if not any(found.blockers and found.under_way for found in journal.retirements.values()):
                operation.status_message = action.reason
            if now.promised and not journal.joining and not journal.retirements:
                if journal.has_stalled(run.now, operation.options.join_timeout):
                    on_failure(run, Fail(f"Auto Scaling did not launch the {now.promised} nodes that it wants."))
                return False
    if launched:
        journal.stalled_since = None
    elif operation.work.on_shortage == "undo" and not operation.abort and journal.exhausted.keys() >= set(now.zones):
        on_shortage(run, journal.delta)  # This comes before pods depend on the part that launched.
    return not launched


def _choose(step: Step, action: Retire, now: Situation) -> None:
    operation, node = step.operation, step.inventory.nodes[action.id]
    step.journal.record_choice(node.id, node.name, node.member.zone, action.claims, step.run.now)
    gated = operation.options.health.gates and binds("soak", operation.cause) and operation.takes_nodes_away
    if (now.canary and operation.work.must_go(node)) or gated:
        step.journal.soak_since = step.run.now
    operation.began, operation.status_message = True, f"Retiring {node.name}"
    step.run.note("Retiring", operation.status_message, node=node.id)


def _retire(step: Step, now: Situation) -> bool:
    """Returns whether it is worth looking again at once."""
    journal = step.journal
    report(step, now)
    step.run.save()
    # Pods are steered away from every old node before the first one moves.
    if not (mark_nodes(step) and relabel_nodes(step)):
        return True
    ended = pipeline.advance(step)
    for node, retirement in pipeline.timed_out(step):
        journal.blocked[node.id] = retirement.blockers
        journal.keep(node.id)
        if not journal.moved_workloads:
            journal.soak_since = None
        step.run.note("DrainBlocked", f"Going on with other nodes: {retirement.blockers[0]}", node=node.id)
    return bool(ended) or step.must_stay_alert


def _conclude(step: Step) -> Outcome:
    operation, work = step.operation, step.operation.work
    if not mark_nodes(step, finishing=True):
        return AT_ONCE
    if not operation.gave_up:
        if not relabel_nodes(step):
            return AT_ONCE
        if work.goal and work.goal_stack:
            step.driver(work.goal_stack).finish_nodes(step.run, step.inventory, work.goal)
        place_hook(step)
        if work.intent == "release":
            _leave_nothing_behind(step.run)
    work.committed, operation.nodes, operation.status_message = True, [], "Finishing"
    return DONE


def _leave_nothing_behind(run: PoolRun) -> None:
    """Once a pool is released, no one would answer its hook or lift its autoscaler's taints."""
    if not (pool := run.context.store.pool(run.cluster.name, run.operation.node_pool or "")):
        return
    if pool.spec.has_termination_hook:
        for group in read_groups(run.context, run.cluster, pool.stacks).values():
            run.aws.groups.delete_hook(group.name)
    if pool.spec.autoscaling.built_in:
        try:
            lift_taints(run.context, run.cluster, pool)
        except Unreachable as error:
            run.note("TaintsLeft", f"Idle nodes keep the autoscaler's taint: {error}")
