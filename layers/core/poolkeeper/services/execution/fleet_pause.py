"""Pausing and resuming the whole fleet."""

import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from poolkeeper.domain.errors import Conflict
from poolkeeper.domain.operation.fleet_pause import FleetOperation, FleetPause, FleetView, motion_of
from poolkeeper.domain.operation.operation import Operation
from poolkeeper.domain.operation.parent import Batch
from poolkeeper.services.context import Context
from poolkeeper.services.execution.control import change_operation, control_by
from poolkeeper.services.execution.run import Run
from poolkeeper.store.fleet_pause import read_pause, still_paused, write_pause

_THREADS = 8


def pause_fleet(context: Context, by: str, reason: str | None = None) -> FleetView:
    """The stored pause stops every operation, later ones too. The write to each only stops its step in flight."""
    pause = FleetPause(id=uuid.uuid4().hex, by=by, reason=reason, at=context.clock.timestamp())
    write_pause(context.store.table, pause)
    return _view(pause, _change_all(context, lambda run: _hold(run, pause)))


def resume_fleet(context: Context, by: str, reason: str | None = None) -> FleetView:
    """What is paused for a reason of its own stays so."""

    def release(run: Run[Operation]) -> None:
        if run.operation.held_by_fleet:
            run.operation.resume(run.now)
            run.note_control("Resumed", "Resumed with the whole fleet", control_by(run, "resume", by, reason))

    write_pause(context.store.table, None)
    return _view(None, _change_all(context, release))


def describe_fleet(context: Context) -> FleetView:
    return _view(read_pause(context.store.table), _for_each(context, context.store.operation))


def check_fleet_pause(run: Run[Operation]) -> None:
    """Asks the operation to pause if the fleet is paused. The condition keeps a resume from passing it by."""
    if (pause := read_pause(run.context.store.table)) and _hold(run, pause):
        run.save(also=(still_paused(),))


def _hold(run: Run[Operation], pause: FleetPause) -> bool:
    operation = run.operation
    if not pause.binds(operation) or not operation.has_work_to_stop:
        return False
    operation.pause_requested_by, operation.held_by_fleet = f"{pause.by}, pausing the whole fleet,", True
    run.note_control(
        "PauseRequested", "Asked to pause with the whole fleet", control_by(run, "pause", pause.by, pause.reason)
    )
    return True


def _change_all(context: Context, change: Callable[[Run[Operation]], object]) -> list[Operation]:
    def change_one(cluster: str, operation_id: str) -> Operation | None:
        try:
            return change_operation(context, cluster, operation_id, change)
        except Conflict:
            return None  # it has ended

    return _for_each(context, change_one)


def _for_each(context: Context, visit: Callable[[str, str], Operation | None]) -> list[Operation]:
    keys = context.store.unfinished_operations()
    with ThreadPoolExecutor(_THREADS) as threads:
        visits = [threads.submit(visit, *key) for key in keys]
    return [found for found in (each.result() for each in visits) if found and _is_shown(found)]


def _is_shown(operation: Operation) -> bool:
    stands_for_children = isinstance(operation, Batch) or (operation.children and operation.status != "PAUSED")
    return not (operation.finished or stands_for_children)


def _view(pause: FleetPause | None, operations: list[Operation]) -> FleetView:
    shown = set(FleetOperation.model_fields)
    listed = [FleetOperation(**each.model_dump(include=shown), motion=motion_of(each, pause)) for each in operations]
    by, at, reason = (pause.by, pause.at, pause.reason) if pause else (None, None, None)
    return FleetView(paused=bool(pause), paused_by=by, paused_at=at, reason=reason, operations=listed)
