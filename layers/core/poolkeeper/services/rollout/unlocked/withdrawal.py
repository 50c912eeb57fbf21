"""Lowering a group's desired capacity by what EC2 has not launched."""

from poolkeeper.domain.inventory.nodes import PoolInventory
from poolkeeper.domain.operation.pool import Withdrawal
from poolkeeper.domain.rollout.answers import Pause
from poolkeeper.services.execution.run import DONE, Outcome, PoolRun
from poolkeeper.services.kinds.drivers import driver_for
from poolkeeper.services.rollout.pipeline import ask_gates
from poolkeeper.services.rollout.step import Step


def withdraw(run: PoolRun, state: Withdrawal) -> Outcome:
    """With launches suspended, no instance can appear between the count and the write, only to be ended for it."""
    work, groups = run.operation.work, run.aws.groups
    assert work.after and work.goal_stack
    if isinstance(answer := ask_gates(Step(run, PoolInventory({}, {}), None)), Pause):
        run.pause(answer.why)
        return run.poll()
    driver = driver_for(run.context, run.cluster, work.goal_stack)
    if not (group := driver.group()):
        return DONE
    if state.suspends_launches is None:
        # Someone else's suspension, such as a second withdrawal's, is neither renewed nor lifted.
        state.suspends_launches = "Launch" not in group.suspended
        run.save()
    if not run.operation.abort:
        if state.suspends_launches:
            groups.suspend(group.name, "Launch")
        group = driver.group() or group
        if (desired := max(work.after.size, group.live)) < group.desired:
            groups.set_desired(group.name, desired)
            run.note("Withdrawn", f"Lowered the desired size from {group.desired} to {desired}")
    if state.suspends_launches:
        groups.resume(group.name, "Launch")
    return DONE
