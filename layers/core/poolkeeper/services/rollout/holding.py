"""How an operation comes to rest under the fleet's pause, a freeze or a closed window, or for its hooks."""

from poolkeeper.domain.rollout.answers import Hold
from poolkeeper.services.execution.holds import hold_on, withhold
from poolkeeper.services.execution.run import AT_ONCE, Outcome, PoolRun
from poolkeeper.services.kinds.drivers import driver_for
from poolkeeper.services.rollout.marks import mark_nodes
from poolkeeper.services.rollout.step import Step

# The nodes' state machine waits on a task token for this word, whatever the operation's status is.
_ASLEEP = Outcome(next="paused")
_LONGEST_NAP = 300


def pause_as_asked(run: PoolRun) -> None:
    """The fleet's pause is often for a bad image, so a change that is unproven is first kept from new nodes."""
    operation = run.operation
    if operation.held_by_fleet and _may_be_withheld(run) and withhold(run, True):
        return
    _launch_from_the_earlier_group(run)
    run.pause(f"{operation.pause_requested_by} asked for it.")


def is_at_rest(step: Step) -> bool:
    journal = step.journal
    return not (
        journal.retirements or journal.joining or journal.pending_launch or journal.dead_nodes or step.recovering
    )


def come_to_rest(step: Step, hold: Hold) -> Outcome:
    if not mark_nodes(step, finishing=True) or (_may_be_withheld(step.run) and withhold(step.run, True)):
        return AT_ONCE
    return _sleep(step.run, hold.why, hold.until)


def stay_withheld(run: PoolRun) -> Outcome:
    if not (hold := hold_on(run.context, run.operation, run.cluster)):
        withhold(run, False)
        return AT_ONCE
    _launch_from_the_earlier_group(run)
    return _sleep(run, hold.why, hold.until.timestamp())


def sleep_for_hooks(step: Step) -> Outcome | None:
    """None if anything but an answer is waited for. It wakes now and then all the same, to see to its alarms."""
    operation, journal = step.operation, step.journal
    calls = [call for call in journal.hooks.values() if not call.result]
    deadlines = [call.deadline.timestamp() for call in calls if call.deadline]
    others = {*journal.retirements, *journal.joining} - {call.instance_id for call in calls}
    if not calls or len(deadlines) < len(calls) or others or step.recovering or operation.paused or journal.dead_nodes:
        return None
    operation.sleeps_until = min(*deadlines, step.run.now + _LONGEST_NAP)
    return _ASLEEP


def _may_be_withheld(run: PoolRun) -> bool:
    operation = run.operation
    return operation.work.is_rollout and operation.is_unproven


def _launch_from_the_earlier_group(run: PoolRun) -> None:
    """Every step that moves nodes closes it again."""
    work = run.operation.work
    if not (work.withheld and work.moves_group and run.operation.began):
        return
    spec, earlier = work.launching
    for ref in work.stacks:
        driver = driver_for(run.context, run.cluster, ref)
        if (group := driver.group()) and spec and ref is earlier:
            driver.reopen(run, group, spec)
        elif group:
            driver.close(run, group)


def _sleep(run: PoolRun, why: str, until: float | None) -> Outcome:
    operation = run.operation
    if operation.status_message != why:
        run.note("Held", why)
    operation.is_held, operation.nodes = True, []
    operation.wait_for(why, until)
    return _ASLEEP
