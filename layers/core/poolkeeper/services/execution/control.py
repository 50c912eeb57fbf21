"""Pause, resume and cancel. Each is a write to the operation; the step in flight loses its next one."""

import json
import random
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from poolkeeper.domain import limits
from poolkeeper.domain.errors import Conflict, Invalid, NotFound, Unavailable, WriteConflict, some_of
from poolkeeper.domain.ids import digest
from poolkeeper.domain.operation.operation import Abort, Control, ControlAction, Operation
from poolkeeper.domain.operation.parent import ParentOperation
from poolkeeper.domain.operation.pool import PoolOperation
from poolkeeper.domain.parsing import Document
from poolkeeper.domain.pool.requests import HookAnswer, ResumeRequest
from poolkeeper.domain.sizes import as_many_as_fit, wire_bytes
from poolkeeper.services.context import Context
from poolkeeper.services.execution.run import PoolRun, Run
from poolkeeper.store.fleet_pause import read_pause

_ATTEMPTS = 10
_KEYS_KEPT = 20
_TOO_MANY = (
    f"they are more than the {limits.NAMED_ITEMS} names, or {limits.NAMED_BYTES // 1024} KiB, that an operation keeps"
)


class Keyed(NamedTuple):
    """An idempotency key, and the request that came with it."""

    key: str
    request: str


def pause_operation(
    context: Context, cluster: str, operation_id: str, by: str, key: Keyed | None = None, reason: str | None = None
) -> Operation:
    def change(run: Run[Operation]) -> None:
        operation = run.operation
        _require_work_left(operation, "NotPausable")
        asked_already = operation.paused or operation.pause_requested_by
        if operation.held_by_fleet or operation.has_work_to_stop or not asked_already:
            if operation.has_work_to_stop:
                operation.pause_requested_by = by
            operation.held_by_fleet = False  # It stays paused when the fleet is resumed.
            run.note_control("PauseRequested", "Asked to pause", control_by(run, "pause", by, reason))

    operation = change_operation(context, cluster, operation_id, change, key)
    _pass_on(operation, lambda child: pause_operation(context, cluster, child, by, key, reason))
    return operation


def resume_operation(
    context: Context, cluster: str, operation_id: str, asked: ResumeRequest, by: str, key: Keyed | None = None
) -> Operation:
    more = {name: value for name, value in asked.wire().items() if name != "reason"}

    def change(run: Run[Operation]) -> None:
        operation = run.operation
        _exempt_from_fleet_pause(run, by)
        if operation.status != "PAUSED" and not operation.pause_requested_by and not operation.children:
            if more:
                message = f"Operation {operation.id} is {operation.status}. Pause it to change its options."
                raise Conflict("NotPaused", message)
            return
        _check(run, asked)
        operation.options = operation.options.overridden(asked.options)
        if isinstance(operation, PoolOperation):
            _skip_nodes(operation, asked)
            _force_pods(run.on(PoolOperation), asked.force_pods or [])
        operation.resume(run.now)
        run.note_control("Resumed", "Resumed", control_by(run, "resume", by, asked.reason, more))

    operation = change_operation(context, cluster, operation_id, change, key)
    _pass_on(operation, lambda child: resume_operation(context, cluster, child, asked, by, key))
    return operation


def cancel_operation(
    context: Context,
    cluster: str,
    operation_id: str,
    rollback: bool,
    by: str,
    key: Keyed | None = None,
    reason: str | None = None,
) -> Operation:
    def change(run: Run[Operation]) -> None:
        operation = run.operation
        _exempt_from_fleet_pause(run, by)
        operation.initiator = "person"  # From here on it may pause, because someone is watching.
        if rollback and isinstance(operation, ParentOperation):
            operation.rolls_children_back = True
        only_stops = isinstance(operation, PoolOperation) and operation.work.direction == "stop"
        if not operation.abort:
            _require_work_left(operation, "NotCancellable")
            operation.turn_back(Abort(status="CANCELLED", message=f"Cancelled by {by}."), rollback, run.now)
        elif rollback and only_stops and operation.can_turn_back:
            operation.turn_back(operation.abort, rollback, run.now)
        elif operation.paused and not isinstance(operation, ParentOperation):
            operation.fail(f"it was cancelled by {by}.", run.now)
        else:
            return
        control = control_by(run, "cancel", by, reason, {"rollback": True} if rollback else None)
        run.note_control("CancelRequested", "Asked to cancel and roll back" if rollback else "Asked to cancel", control)

    return change_operation(context, cluster, operation_id, change, key)


def answer_hook(
    context: Context, cluster: str, operation_id: str, hook_id: str, asked: HookAnswer, by: str
) -> Operation:
    """Events come at least once, so the same answer again changes nothing."""

    def change(run: Run[Operation]) -> None:
        operation = run.operation
        if not isinstance(operation, PoolOperation) or not (call := operation.journal.hooks.get(hook_id)):
            message = (
                f"Operation {operation.id} waits for no hook {hook_id[:100]}. It may have been answered or withdrawn."
            )
            raise NotFound("HookNotFound", message)
        if call.result not in (None, asked.result):
            raise Conflict("HookAnswered", f"Hook {hook_id} was answered with {call.result} by {call.answer}.")
        if not call.result:
            call.result, call.answer = asked.result, f"{by}: {asked.reason}" if asked.reason else by
            told = f"Hook {call.name} of {call.node} was answered with {asked.result}"
            run.note("HookAnswered", told, node=call.instance_id, by=by, detail=asked.reason)

    return change_operation(context, cluster, operation_id, change)


def control_by(
    run: Run[Operation], action: ControlAction, by: str, reason: str | None, more: Document | None = None
) -> Control:
    at, detail = run.context.clock.timestamp(), json.dumps(more) if more else None
    return Control(at=at, action=action, by=by, reason=reason or None, detail=detail)


def _require_work_left(operation: Operation, code: str) -> None:
    if not operation.can_turn_back:
        raise Conflict(code, f"Operation {operation.id} has no nodes left to move, and will end by itself.")


def _exempt_from_fleet_pause(run: Run[Operation], by: str) -> None:
    """Whoever resumes or cancels one operation means it, also while the fleet is paused."""
    if (pause := read_pause(run.context.store.table)) and pause.binds(run.operation):
        run.operation.fleet_pause = pause.id
        run.note("FleetPauseOverridden", "Goes on although the fleet is paused", by=by)


def _skip_nodes(operation: PoolOperation, asked: ResumeRequest) -> None:
    work, size = operation.work, operation.journal.size
    skipped = {*operation.skip_nodes, *(name.rpartition("/")[2] for name in asked.skip_nodes or [])}
    if asked.skip_nodes and (not work.goal or work.moves_group):
        message = "the node's group is being deleted, so no node of it can stay; force its pods, or cancel"
        raise Invalid.of("skipNodes", message)
    if asked.skip_nodes and size is not None and len(skipped) > size:
        raise Invalid.of("skipNodes", f"the pool is to have {size} nodes, so no more can stay; cancel to stop here")
    if asked.skip_nodes and not _can_be_kept(skipped):
        raise Invalid.of("skipNodes", f"with those of earlier resumes, {_TOO_MANY}; cancel to stop here")
    operation.skip_nodes = sorted(skipped)
    for instance, retirement in operation.journal.retirements.items():
        if {instance, retirement.name} & skipped:
            operation.journal.keep(instance)


def _force_pods(run: PoolRun, pods: list[str]) -> None:
    """The pods that were named first have most likely gone. One that has not only holds up its drain again."""
    if not _can_be_kept(set(pods)):
        raise Invalid.of("forcePods", f"{_TOO_MANY}; name fewer at a time, or set options.drain.force")
    newest_first = list(dict.fromkeys([*pods, *reversed(run.operation.force_pods)]))
    kept = list(as_many_as_fit(newest_first[: limits.NAMED_ITEMS], limits.NAMED_BYTES))
    if dropped := newest_first[len(kept) :]:
        run.note(
            "ForcedPodsDropped", f"To make room, these pods of earlier resumes are no longer forced: {some_of(dropped)}"
        )
    run.operation.force_pods = kept[::-1]


def _can_be_kept(names: set[str]) -> bool:
    return len(names) <= limits.NAMED_ITEMS and sum(map(wire_bytes, names)) <= limits.NAMED_BYTES


def _check(run: Run[Operation], asked: ResumeRequest) -> None:
    for pod in asked.force_pods or []:
        if pod.count("/") != 1:
            raise Invalid.of("forcePods", f"{pod} must be written as namespace/name")
    if asked.options and asked.options.roll not in (None, run.operation.options.roll):
        raise Invalid.of("options.roll", "cannot change on resume; cancel to leave the remaining nodes outdated")
    health = run.operation.options.overridden(asked.options).health
    known = run.aws.alarms.states(health.alarms + health.gates)
    if unknown := sorted({*health.alarms, *health.gates} - set(known)):
        raise Invalid.of("options.health", f"CloudWatch has no alarm {', '.join(unknown)}")


def change_operation(
    context: Context,
    cluster: str,
    operation_id: str,
    change: Callable[[Run[Operation]], object],
    key: Keyed | None = None,
) -> Operation:
    for _ in range(_ATTEMPTS):
        run = Run(context, context.require_operation(cluster, operation_id))
        operation = run.operation
        if key and (earlier := operation.control_keys.get(digest(key.key))):
            if earlier != digest(key.request):
                raise Invalid.of("Idempotency-Key", "was used for another request", "IdempotencyKeyReused")
            return operation  # a retried cancel must not pass for a second one, which gives up
        if operation.finished:
            raise Conflict("OperationEnded", f"Operation {operation.id} has ended as {operation.status}.")
        change(run)
        operation.sleeps_until = 0
        if key:
            keys = [*operation.control_keys.items(), (digest(key.key), digest(key.request))]
            operation.control_keys = dict(keys[-_KEYS_KEPT:])
        try:
            run.save()
        except WriteConflict:
            context.clock.sleep(random.uniform(0, 0.1))
            continue
        if operation.parked and operation.status != "PAUSED":
            context.workflows.wake(operation.task_token)
        return operation
    raise Unavailable("Contended", "The operation keeps changing. Send the request again.")


def _pass_on(parent: Operation, to_child: Callable[[str], object]) -> None:
    for child in parent.children or []:
        with suppress(Conflict):  # It has ended, or is past the point where this applies.
            to_child(child.id)
