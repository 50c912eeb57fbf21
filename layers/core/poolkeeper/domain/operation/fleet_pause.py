"""The fleet-wide stop: while it is in force, no operation moves a node."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from poolkeeper.domain.model import Model
from poolkeeper.domain.operation.operation import Operation, OperationStatus, OperationType

Motion = Literal["held", "paused", "stopping", "finishing", "running"]


class FleetPause(Model):
    id: str
    by: str
    at: datetime

    def binds(self, operation: Operation) -> bool:
        """Not one that has no nodes left to move, nor one that someone has resumed or cancelled in spite of it."""
        return not (operation.work.committed or is_batch(operation) or operation.fleet_pause == self.id)


class FleetOperation(Model):
    id: str
    type: OperationType
    cluster: str
    node_pool: str | None = None
    status: OperationStatus
    motion: Motion = Field(
        description="held: by the fleet's pause alone. paused: for a reason of its own. stopping: it will move no "
        "further node. finishing: it has no nodes left to move"
    )


class FleetView(Model):
    paused: bool
    paused_by: str | None = None
    paused_at: datetime | None = None
    operations: list[FleetOperation] = Field(description="Those that have not ended; of a running parent, its children")


def is_batch(operation: Operation) -> bool:
    """All its children exist from the start, so it has nothing of its own to stop."""
    return bool(operation.children) and operation.tasks is None


def has_work_to_stop(operation: Operation) -> bool:
    """A parent that is PAUSED only as its children are would go on to its next task when they do."""
    return not operation.pause_requested_by and (operation.status != "PAUSED" or operation.tasks is not None)


def motion_of(operation: Operation, pause: FleetPause | None) -> Motion:
    if operation.status == "PAUSED":
        return "held" if operation.held_by_fleet else "paused"
    if operation.work.committed:
        return "finishing"
    return "stopping" if operation.pause_requested_by or (pause and pause.binds(operation)) else "running"
