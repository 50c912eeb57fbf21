"""Waiting on a task token, which costs nothing, until a person or a child operation moves."""

from contextlib import suppress

from poolkeeper.domain.errors import Conflict
from poolkeeper.domain.operation.operation import Abort, Operation, Progress
from poolkeeper.services.context import Context
from poolkeeper.services.execution.control import cancel_operation
from poolkeeper.services.execution.run import Outcome, Run


def park(run: Run, token: str) -> None:
    run.operation.task_token, run.operation.parked = token, True
    run.save()
    wake_if_due(run.context, run.operation)


def wake_if_due(context: Context, operation: Operation) -> None:
    if operation.tasks is not None:
        due = _has_news(context, operation)
    elif operation.children:
        pairs = zip(operation.children, children_of(context, operation), strict=True)
        due = any(
            entry.status != child.status
            or (operation.ending and not (child.finished or child.ending or child.work.committed))
            for entry, child in pairs
        )
    else:
        due = operation.status != "PAUSED"
    if operation.parked and due:
        context.workflows.wake(operation.task_token)


def _has_news(context: Context, parent: Operation) -> bool:
    live = [(task, task.operation_id) for task in parent.tasks or [] if task.operation_id and not task.ended]
    for task, child_id in live:
        child = context.require_operation(parent.cluster, child_id)
        if child.status != task.status or (parent.ending and not (child.ending or child.work.committed)):
            return True
    return not live and not parent.paused


def follow_children(run: Run) -> Outcome:
    context, parent = run.context, run.operation
    children = children_of(context, parent)
    for child in children:
        if parent.ending and not (child.finished or child.ending or child.work.committed):
            with suppress(Conflict):  # it passed the point of no return since we read it
                cancel_operation(context, child.cluster, child.id, False, f"operation {parent.id}")
        if child.status == "PENDING" or (parent.ending and not child.finished):
            context.workflows.start(child.execution_arn, child.cluster, child.id)

    for entry, child in zip(parent.children or [], children, strict=True):
        entry.status = child.status
    unfinished = [child for child in children if not child.finished]
    parent.progress = Progress(done=len(children) - len(unfinished), total=len(children))
    parent.parked = False
    if unfinished and all(child.status == "PAUSED" for child in unfinished):
        parent.status, parent.status_message = (
            "PAUSED",
            f"Pool {unfinished[0].node_pool}: {unfinished[0].status_message}",
        )
    else:
        parent.status, parent.status_message = "RUNNING", f"{len(unfinished)} of {len(children)} pools to go"
    if not unfinished and not parent.ending and (failed := [child for child in children if child.ending]):
        causes = " ".join(f"{child.node_pool}: {child.status_message}" for child in failed[:3])
        parent.ending = Abort(
            status="FAILED", message=f"{len(failed)} of {len(children)} pools were not created. {causes}"
        )
    run.save()
    return Outcome(next="waiting" if unfinished and not parent.given_up else "done")


def children_of(context: Context, parent: Operation) -> list[Operation]:
    return [context.require_operation(parent.cluster, child.id) for child in parent.children or []]
