"""The step of the nodes' state machine. Any step can die, and be run again."""

from poolkeeper.domain.cluster.address import register_command, registered_at
from poolkeeper.domain.errors import MissingRight, Unreachable
from poolkeeper.domain.operation.pool import Evacuation, Growth, Replacement, Withdrawal
from poolkeeper.kube.rbac import missing_rights
from poolkeeper.services.execution.run import DONE, Outcome, PoolRun
from poolkeeper.services.rollout.dead_nodes import let_dead_nodes_go
from poolkeeper.services.rollout.detached_pods import restore_own_pods
from poolkeeper.services.rollout.failure_policy import stop_for_a_person
from poolkeeper.services.rollout.holding import pause_as_asked, stay_withheld
from poolkeeper.services.rollout.pool_change import change_pool
from poolkeeper.services.rollout.unlocked.evacuation import evacuate
from poolkeeper.services.rollout.unlocked.growth import grow
from poolkeeper.services.rollout.unlocked.replacement import replace_nodes
from poolkeeper.services.rollout.unlocked.withdrawal import withdraw


def move_nodes(run: PoolRun) -> Outcome:
    operation, work = run.operation, run.operation.work
    if operation.paused:
        return _stay_paused(run)
    operation.parked, operation.is_held, operation.sleeps_until = False, False, 0
    if operation.touches_nothing or (operation.gave_up and operation.unlocked):
        return DONE
    deploys = work.intent != "delete" and not (operation.unlocked or operation.gave_up or work.committed)
    if deploys and work.deployed_epoch != operation.epoch:
        restore_own_pods(run)
        run.save()
        return Outcome(next="turned")
    epoch, outcome, began = operation.epoch, run.poll(), run.now
    waited_for = operation.waiting_for
    operation.journal.discount_outage(began)
    try:
        if operation.pause_requested_by:
            pause_as_asked(run)
        elif work.withheld:
            outcome = stay_withheld(run)
        else:
            outcome = _take_step(run)
            operation.journal.unreachable_since = None
    except Unreachable as error:
        _on_unreachable(run, error, began)
    if operation.waiting_for is waited_for:
        operation.waiting_for = None  # Only now, so that what a step stores on its way still tells of the wait.
    if outcome == DONE:
        restore_own_pods(run)
        let_dead_nodes_go(run)
    run.save()
    if operation.paused:
        return _stay_paused(run)
    return Outcome(next="turned") if operation.epoch != epoch and outcome != DONE else outcome


def _stay_paused(run: PoolRun) -> Outcome:
    restore_own_pods(run)
    let_dead_nodes_go(run)
    run.save()
    return Outcome(next="paused")


def _take_step(run: PoolRun) -> Outcome:
    match unlocked := run.operation.unlocked:
        case None:
            return change_pool(run)
        case Growth():
            return grow(run, unlocked)
        case Withdrawal():
            return withdraw(run, unlocked)
        case Replacement():
            return replace_nodes(run, unlocked)
        case Evacuation():
            return evacuate(run, unlocked)


def _on_unreachable(run: PoolRun, error: Unreachable, step_began: float) -> None:
    """A node whose pods cannot be seen is never taken for drained, so nothing moves until the API answers."""
    operation, journal = run.operation, run.operation.journal
    if isinstance(error, MissingRight) and (missing := _missing_rights(run)):
        again = register_command(run.cluster.name, registered_at(run.cluster))
        cause = f"The cluster's poolkeeper ClusterRole lacks rights that moving pods needs ({', '.join(missing)})."
        stop_for_a_person(run, f"{cause} Register the cluster again: {again}.")
        return
    journal.unreachable_since, journal.timers_stopped_at = journal.unreachable_since or run.now, step_began
    gives_up_at = (
        journal.unreachable_since + operation.options.join_timeout if operation.initiator == "person" else None
    )
    operation.wait_for(f"Waiting for the Kubernetes API: {error}", gives_up_at)
    if gives_up_at and run.now > gives_up_at:
        run.pause(f"The Kubernetes API cannot be used: {error}. Wait until it answers again.")


def _missing_rights(run: PoolRun) -> list[str]:
    try:
        return missing_rights(run.context.kube(run.cluster).api)
    except Unreachable:
        return []
