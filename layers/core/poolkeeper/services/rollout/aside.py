"""The steps of work that holds no lock. It ends its own operation, because the pool is not its to release."""

from poolkeeper.domain.inventory.nodes import Group
from poolkeeper.domain.rollout.journal import Journal
from poolkeeper.services.execution.run import Outcome, Run
from poolkeeper.services.kinds.inventory import read_groups
from poolkeeper.services.rollout.evacuation import evacuate
from poolkeeper.services.rollout.growth import grow


def work_aside(run: Run) -> Outcome | None:
    """None when the state machine should wait and look again."""
    operation = run.operation
    assert operation.work.aside
    step = {"grow": grow, "withdraw": _withdraw}.get(operation.work.aside.job, evacuate)
    if not operation.given_up and not step(run):
        return None
    ending = operation.ending
    operation.status = ending.status if ending else "SUCCEEDED"
    operation.status_message = ending.message if ending else "Done"
    operation.finished_at, operation.task_token = run.context.clock.timestamp(), None
    operation.journal, operation.memo = Journal(), {}
    run.note(operation.status.capitalize(), operation.status_message)
    return Outcome(next="finished", status=operation.status, message=operation.status_message)


def _withdraw(run: Run) -> bool:
    """With launches suspended, nothing can appear between the count and the write, to be ended for it."""
    operation, work, groups = run.operation, run.operation.work, run.aws.groups
    assert work.after

    def read() -> Group | None:
        return read_groups(run.context, run.cluster, work.stacks).get(work.before_stack or "")

    if not (group := read()):
        return True
    if "launching" not in operation.memo:
        operation.memo["launching"] = "Launch" not in group.suspended
        run.save()
    # A suspension that is another's, such as a second withdrawal's, is neither renewed nor lifted.
    ours = operation.memo["launching"]
    if not operation.ending:
        if ours:
            groups.suspend(group.name, "Launch")
        group = read() or group
        if (desired := max(work.after.size, group.live)) < group.desired:
            groups.set_desired(group.name, desired)
            run.note("Withdrawn", f"Lowered the desired size from {group.desired} to {desired}")
    if ours:
        groups.resume(group.name, "Launch")
    return True
