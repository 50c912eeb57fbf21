"""What a rollout does when it cannot go on: wait, pause for a person, or turn back."""

from poolkeeper.domain.rollout.engine import Stuck
from poolkeeper.domain.rollout.journal import Blocker
from poolkeeper.services.execution.run import Run
from poolkeeper.services.kinds.drivers import driver_for

# EC2 may count an instance against the quota for a moment after it has begun to shut down.
_POLLS_FOR_CAPACITY = 6


def on_failure(run: Run, message: str, suspects: list[str]) -> None:
    driver_for(run).keep_evidence(suspects)
    if run.operation.options.on_failure == "pause" or run.operation.ending:
        run.pause(f"{message} Cancel with rollback, or mend the cause, then")
    else:
        run.fail(message)


def on_stuck(run: Run, stuck: Stuck) -> None:
    operation, journal = run.operation, run.operation.journal
    if stuck.code == "Blocked":
        on_blocked(run, [blocker for blockers in journal.set_aside.values() for blocker in blockers])
    elif stuck.code == "NoCapacity" and operation.work.shortage and not operation.ending:
        on_shortage(run)
    elif stuck.code == "NoCapacity" and journal.net >= 0:
        on_failure(run, f"{stuck.reason.rstrip('.')}.", [])
    elif stuck.code == "NoCapacity":
        if has_stalled(run, run.context.settings.node_poll_seconds * _POLLS_FOR_CAPACITY):
            run.pause(f"{stuck.reason.rstrip('.')}. No more nodes are retired. When there is capacity,")
        else:
            operation.status_message = stuck.reason
            journal.exhausted.clear()
    elif stuck.code == "NoRoomInZone" or has_stalled(run, operation.options.join_timeout):
        run.pause(f"{stuck.reason}. Mend that, skip those nodes or allow more surge or unavailability, then")
    else:
        operation.status_message = f"Waiting: {stuck.reason}"


def on_shortage(run: Run) -> None:
    """EC2 has given a scale all that it will."""
    work, journal = run.operation.work, run.operation.journal
    reasons = "; ".join(sorted(set(journal.exhausted.values()))).rstrip(".")
    run.fail(f"EC2 launched {journal.net} of {journal.delta} nodes: {reasons}.", rollback=work.shortage == "undo")


def on_blocked(run: Run, blockers: list[Blocker]) -> None:
    operation = run.operation
    more = f" ({len(blockers) - 1} more are blocked: see blockedBy.)" if len(blockers) > 1 else ""
    if operation.options.drain.fail_on_error and not operation.ending:
        run.fail(f"The drain timed out: {blockers[0]}.{more}", rollback=False)
    else:
        run.pause(f"{blockers[0]}.{more} {blockers[0].remedy}, then")
        operation.blocked_by = blockers[:50]


def has_stalled(run: Run, seconds: float) -> bool:
    journal = run.operation.journal
    journal.stalled_since = journal.stalled_since or run.now
    return run.now > journal.stalled_since + seconds
