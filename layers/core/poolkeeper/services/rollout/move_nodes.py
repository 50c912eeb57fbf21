"""The step of the nodes' state machine. Any step can die, and be run again."""

from poolkeeper.domain.errors import Unreachable
from poolkeeper.domain.operation.pool import Evacuation, Growth, Withdrawal
from poolkeeper.services.execution.run import DONE, Outcome, PoolRun
from poolkeeper.services.rollout.pool_change import change_pool
from poolkeeper.services.rollout.unlocked.evacuation import evacuate
from poolkeeper.services.rollout.unlocked.growth import grow
from poolkeeper.services.rollout.unlocked.withdrawal import withdraw


def move_nodes(run: PoolRun) -> Outcome:
    operation, work = run.operation, run.operation.work
    if operation.paused:
        return Outcome(next="paused")
    operation.parked = False
    if operation.touches_nothing or (operation.gave_up and operation.unlocked):
        return DONE
    deploys = work.intent != "delete" and not (operation.unlocked or operation.gave_up or work.committed)
    if deploys and work.deployed_epoch != operation.epoch:
        run.save()
        return Outcome(next="turned")

    epoch, outcome = operation.epoch, run.poll()
    try:
        if operation.pause_requested_by:
            run.pause(f"{operation.pause_requested_by} asked for it.")
        else:
            outcome = _take_step(run)
            operation.journal.unreachable_since = None
    except Unreachable as error:
        _on_unreachable(run, error)
    run.save()
    if operation.paused:
        return Outcome(next="paused")
    return Outcome(next="turned") if operation.epoch != epoch and outcome != DONE else outcome


def _take_step(run: PoolRun) -> Outcome:
    match unlocked := run.operation.unlocked:
        case None:
            return change_pool(run)
        case Growth():
            return grow(run, unlocked)
        case Withdrawal():
            return withdraw(run, unlocked)
        case Evacuation():
            return evacuate(run, unlocked)


def _on_unreachable(run: PoolRun, error: Unreachable) -> None:
    """A node whose pods cannot be seen is never taken for drained, so nothing moves until the API answers."""
    operation, journal = run.operation, run.operation.journal
    journal.unreachable_since = journal.unreachable_since or run.now
    operation.status_message = f"Waiting for the Kubernetes API: {error}"
    if run.now > journal.unreachable_since + operation.options.join_timeout:
        run.pause(f"The Kubernetes API cannot be used: {error}. Wait until it answers again.")
