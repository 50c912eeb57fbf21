"""What an operation does when it cannot go on: wait, pause for a person, or turn back."""

from collections.abc import Iterable, Sequence

from poolkeeper.domain.rollout.answers import Fail
from poolkeeper.domain.rollout.engine import Stuck
from poolkeeper.domain.rollout.journal import Blocker
from poolkeeper.services.execution.run import PoolRun

# EC2 may count an instance against the quota for a moment after it has begun to shut down.
_POLLS_FOR_CAPACITY = 6
_CONSOLE_TAIL = 8000


def stop_for_a_person(run: PoolRun, message: str, blockers: list[Blocker] | None = None) -> None:
    """No one would resume what no one has started, and the pause would hold the pool for good."""
    operation = run.operation
    if operation.initiator == "person":
        run.pause(message, blockers)
    elif not operation.abort:
        run.fail(message, rollback=False)
    else:
        operation.wait_for(f"Trying again: {message}")
        operation.journal.restart_timers(run.now)


def on_failure(run: PoolRun, failure: Fail) -> None:
    _keep_evidence(run, failure.suspects)
    if run.operation.options.on_failure == "pause" or run.operation.abort:
        stop_for_a_person(run, f"{failure.why} Cancel with rollback, or mend the cause.")
    else:
        run.fail(failure.why)


def on_stuck(run: PoolRun, stuck: Stuck, keepers: Iterable[Blocker]) -> None:
    operation, journal = run.operation, run.operation.journal
    reason = f"{stuck.reason.rstrip('.')}."
    if stuck.code == "Blocked":
        _on_blocked(run, [*(blocker for blockers in journal.blocked.values() for blocker in blockers), *keepers])
    elif stuck.code == "NoCapacity" and operation.work.on_shortage and not operation.abort:
        on_shortage(run, journal.delta)
    elif stuck.code == "NoCapacity" and journal.net >= 0:
        on_failure(run, Fail(reason))
    elif stuck.code == "NoCapacity":
        if journal.has_stalled(run.now, run.context.settings.node_poll_seconds * _POLLS_FOR_CAPACITY):
            stop_for_a_person(run, f"{reason} No more nodes are retired. Wait until there is capacity.")
        else:
            operation.status_message = stuck.reason
            journal.exhausted.clear()
    elif stuck.code == "NoRoomInZone" or journal.has_stalled(run.now, operation.options.join_timeout):
        stop_for_a_person(run, f"{reason} Mend that, skip those nodes, or allow more surge or unavailability.")
    else:
        operation.wait_for(f"Waiting: {stuck.reason}", (journal.stalled_since or 0) + operation.options.join_timeout)


def on_shortage(run: PoolRun, wanted: int) -> None:
    """EC2 has given a scale all that it will."""
    work, journal = run.operation.work, run.operation.journal
    reasons = "; ".join(sorted(set(journal.exhausted.values()))).rstrip(".")
    run.fail(f"EC2 launched {journal.net} of {wanted} nodes: {reasons}.", rollback=work.on_shortage == "undo")


def _on_blocked(run: PoolRun, blockers: list[Blocker]) -> None:
    more = f" ({len(blockers) - 1} more are blocked: see blockedBy.)" if len(blockers) > 1 else ""
    if run.operation.options.drain.fail_on_error and not run.operation.abort:
        what = "The drain timed out" if blockers[0].pod else "A node has to stay"
        run.fail(f"{what}: {blockers[0]}.{more}", rollback=False)
    else:
        stop_for_a_person(run, f"{blockers[0]}.{more} {blockers[0].remedy}.", blockers[:50])


def _keep_evidence(run: PoolRun, instances: Sequence[str]) -> None:
    """A rollback is about to end the instances that could tell what went wrong."""
    for instance in instances[:3]:
        output = run.aws.instances.console_output(instance)[-_CONSOLE_TAIL:]
        run.note("ConsoleOutput", f"Console output of {instance}", node=instance, detail=output or "(none yet)")
    ref = run.operation.work.goal_stack
    if ref and ref.group_name and (activities := run.aws.groups.activities(ref.group_name, 10)):
        lines = (f"{found.at:%Y-%m-%d %H:%M:%S} {found.status} {found.message}" for found in activities)
        run.note("ScalingActivities", f"Latest activities of {ref.group_name}", detail="\n".join(lines))
