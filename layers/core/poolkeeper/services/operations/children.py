"""Following a parent's children, and sleeping on a task token, which costs nothing, until there is news."""

from contextlib import suppress

from poolkeeper.domain.errors import Conflict
from poolkeeper.domain.operation.operation import Abort, Child, Operation, Progress
from poolkeeper.domain.operation.parent import Batch, ParentOperation
from poolkeeper.services.context import Context
from poolkeeper.services.execution.control import cancel_operation
from poolkeeper.services.execution.holds import hold_on
from poolkeeper.services.execution.run import DONE, Outcome, Run

_ENDED = ("SUCCEEDED", "FAILED", "CANCELLED")


def follow_children(run: Run[ParentOperation]) -> list[Operation]:
    """Starts the children that have not started, and cancels them with their parent. Returns those that it read."""
    context, parent, children = run.context, run.operation, []
    parent.parked = False
    for entry, child in _live_children(context, parent):
        if _must_cancel(parent, child):
            with suppress(Conflict):  # It has passed the point of no return since we read it.
                by = f"operation {parent.id}"
                child = cancel_operation(context, child.cluster, child.id, parent.rolls_children_back, by)
        if child.status == "PENDING" or (parent.abort and not child.finished):
            context.workflows.start(child.execution_arn, child.cluster, child.id)
        entry.status = child.status
        children.append(child)
    parent.show_blockers_of(children)
    return children


def advance_batch(run: Run[Batch]) -> Outcome:
    batch, entries = run.operation, run.operation.children or []
    unfinished = [child for child in follow_children(run) if not child.finished]
    batch.progress = Progress(done=len(entries) - len(unfinished), total=len(entries))
    if unfinished and all(child.paused for child in unfinished):
        batch.show(f"Pool {unfinished[0].node_pool}: {unfinished[0].status_message}", paused=True)
    else:
        batch.show(f"{len(unfinished)} of {len(entries)} pools to go")
    if not unfinished and not batch.abort and (failed := [entry for entry in entries if entry.status != "SUCCEEDED"]):
        named = (run.context.require_operation(batch.cluster, entry.id) for entry in failed[:3])
        causes = " ".join(f"{child.node_pool}: {child.status_message}" for child in named)
        message = f"{len(failed)} of {len(entries)} pools were not created. {causes}"
        batch.abort = Abort(status="FAILED", message=message)
    run.save()
    return Outcome(next="waiting") if unfinished and not batch.gave_up else DONE


def park(run: Run[Operation], token: str) -> None:
    run.operation.task_token, run.operation.parked = token, True
    run.save()
    wake_if_due(run.context, run.operation)


def wake_if_due(context: Context, operation: Operation) -> None:
    live = _live_children(context, operation)
    news = any(entry.status != child.status or _must_cancel(operation, child) for entry, child in live)
    rests = operation.paused or (operation.is_held and not operation.pause_requested_by and hold_on(context, operation))
    naps = context.clock.now() < operation.sleeps_until
    if operation.parked and (news or not (live or rests or naps)):
        context.workflows.wake(operation.task_token)


def _live_children(context: Context, parent: Operation) -> list[tuple[Child, Operation]]:
    entries = (entry for entry in parent.children or [] if entry.status not in _ENDED)
    return [(entry, context.require_operation(parent.cluster, entry.id)) for entry in entries]


def _must_cancel(parent: Operation, child: Operation) -> bool:
    return bool(parent.abort) and child.can_turn_back and not (child.finished or child.abort)
