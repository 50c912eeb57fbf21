"""Carrying out a tree of tasks: each step notes how the children stand, and admits those whose turn has come."""

from functools import cache

from poolkeeper.domain.errors import Refusal, Unavailable
from poolkeeper.domain.operation.operation import Abort, Child, Operation, Progress
from poolkeeper.domain.operation.parent import TaskParent
from poolkeeper.domain.parsing import Document
from poolkeeper.domain.plan.tasks import Task, due_tasks
from poolkeeper.domain.rollout.outcomes import Workloads
from poolkeeper.services.execution.converge import release_slot
from poolkeeper.services.execution.fleet_pause import check_fleet_pause
from poolkeeper.services.execution.holds import hold_on
from poolkeeper.services.execution.run import DONE, Outcome, Run, TaskRun
from poolkeeper.services.operations.admit import admit
from poolkeeper.services.operations.children import follow_children
from poolkeeper.services.operations.types import TYPES
from poolkeeper.services.planning.request import Action, Request

# An admission may take half of what is left of the function's minute.
_ADMITTING_SECONDS = 20
_SLOWEST_POLL = 600
_MESSAGE_CHARACTERS = 600
_LOCKS_NODES_OUT = ("identity", "remove-control-plane")


def advance_tasks(run: Run[TaskParent]) -> Outcome:
    parent, tasks = run.operation, run.operation.tasks or []
    check_fleet_pause(run)
    if parent.abort or parent.pause_requested_by:
        _stop_admitting(run, [task for task in tasks if task.status == "WAITING"])
    by_operation = {task.operation_id: task for task in tasks}
    for child in follow_children(run):
        _note(run, by_operation[child.id], child)
    parent.is_held = False
    seconds = None if parent.abort or parent.pause_requested_by else _admit_due(run, tasks)

    unended = [task for task in tasks if not task.ended]
    parent.progress = Progress(done=len(tasks) - len(unended), total=len(tasks))
    _tell(parent, [task for task in unended if task.operation_id], unended)
    if parent.is_held and not parent.paused and (hold := hold_on(run.context, parent)):
        parent.wait_for(hold.why, hold.until.timestamp())
    run.save()
    if not unended or parent.gave_up:
        return DONE
    return Outcome(next="waiting") if seconds is None else run.poll(seconds)


def advance_cluster_task(run: TaskRun) -> Outcome:
    operation, step, outcome = run.operation, TYPES[run.operation.type].step, None
    if not operation.abort:
        assert step and operation.parent and operation.task
        outcome = step(run, run.context.store.payloads(operation.cluster, operation.parent)[operation.task])
    if outcome is None:
        release_slot(run)
    run.save()
    return outcome or DONE


def _key(parent: Operation, task: Task) -> str:
    return f"task {parent.id} {task.key}"


def _stop_admitting(run: Run[Operation], waiting: list[Task]) -> None:
    context, parent = run.context, run.operation
    for task in waiting:
        # A step may have admitted it, and then lost its own write to the cancel or the pause.
        if replay := context.store.replay(parent.cluster, _key(parent, task)):
            _note(run, task, context.require_operation(parent.cluster, replay.operation_id))
        elif parent.abort:
            task.status, task.message = "SKIPPED", parent.abort.message


def _admit_due(run: Run[Operation], tasks: list[Task]) -> int | None:
    """Returns when to look again, if no child's news will say so."""
    parent, began, seconds = run.operation, run.now, None
    payloads = cache(lambda: run.context.store.payloads(parent.cluster, parent.id))
    for task in due_tasks(tasks):
        if run.now > began + _ADMITTING_SECONDS:
            return 0
        if hold := hold_on(run.context, parent):
            task.message, parent.is_held = hold.why, True
            continue
        run.recheck()
        _admit(run, task, payloads()[task.key])
        if task.ended:
            seconds = 0
        elif not task.operation_id and seconds is None:
            # Ever more slowly: the pool may be paused for days, and a history has an end.
            waited = run.now - parent.created_at.timestamp()
            seconds = int(min(max(waited / 20, run.context.settings.node_poll_seconds), _SLOWEST_POLL))
    return seconds


def _admit(run: Run[Operation], task: Task, payload: Document) -> None:
    parent = run.operation
    if task.type in _LOCKS_NODES_OUT and (left := run.context.store.pools(parent.cluster, None, 1).found):
        task.status, task.message = "FAILED", f"Pool {left[0].name} was created after the plan was made."
        return
    action: Action = "register" if task.type == "register" else "task"
    body = payload if task.node_pool or action == "register" else {}
    by, key = parent.requested_by, _key(parent, task)
    request = Request(
        action, parent.cluster, by, task.node_pool, body, key, parent=parent.id, task=task, reason=parent.reason
    )
    try:
        child = admit(run.context, request)
    except Refusal as refusal:
        task.message = refusal.problem().detail[:_MESSAGE_CHARACTERS]
        if not isinstance(refusal, Unavailable) and refusal.code not in ("OperationInProgress", "Frozen"):
            task.status = "FAILED"
            run.note("TaskFailed", f"{task.summary}: {task.message}")
        return
    if isinstance(child, Operation):
        _note(run, task, child)
    else:
        task.status, task.message = "SUCCEEDED", ""


def _note(run: Run[Operation], task: Task, child: Operation) -> None:
    parent = run.operation
    if child.status != task.status and (child.finished or task.status == "WAITING"):
        run.note(f"Task{child.status.capitalize() if child.finished else 'Started'}", f"{task.summary} ({child.id})")
    if child.finished and not task.ended:
        parent.workloads = Workloads.total([parent.workloads, child.workloads])
    task.operation_id, task.status = child.id, child.status
    task.message = child.status_message[:_MESSAGE_CHARACTERS] if child.abort or child.paused else ""
    entry = Child(id=child.id, type=child.type, node_pool=child.node_pool, status=child.status)
    known = {other.id: other for other in parent.children or []}
    parent.children = list((known | {child.id: entry}).values())


def _tell(parent: Operation, live: list[Task], unended: list[Task]) -> None:
    resume = f"poolkeeper operation resume {parent.cluster} {parent.id}"
    failed = [task for task in parent.tasks or [] if task.status in ("FAILED", "CANCELLED")]
    if not unended:
        parent.show(parent.status_message)
        if failed and not parent.abort:
            causes = " ".join(f"{task.summary}: {task.message}" for task in failed[:3])
            parent.abort = Abort(status="FAILED", message=causes)
    elif live and all(task.status == "PAUSED" for task in live):
        parent.show(f"{live[0].summary}: {live[0].message}", paused=True)
    elif not live and parent.pause_requested_by:
        parent.show(f"Paused: {parent.pause_requested_by} asked for it. To go on, run: {resume}", paused=True)
    else:
        waiting = next((f"{task.summary}: {task.message}" for task in unended if task.message), "")
        parent.show("; ".join(task.summary for task in live[:3]) or waiting)
