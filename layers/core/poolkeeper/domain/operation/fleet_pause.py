"""The fleet-wide stop: while it is in force, no operation moves a node that could stay."""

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
    reason: str | None = None

    def binds(self, operation: Operation) -> bool:
        """An operation that someone has resumed or cancelled in spite of this pause goes on."""
        return operation.obeys_fleet_pause and operation.fleet_pause != self.id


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
    reason: str | None = None
    operations: list[FleetOperation] = Field(description="Those that have not ended; of a running parent, its children")


def motion_of(operation: Operation, pause: FleetPause | None) -> Motion:
    if operation.status == "PAUSED":
        return "held" if operation.held_by_fleet else "paused"
    if not operation.can_turn_back:
        return "finishing"
    return "stopping" if operation.pause_requested_by or (pause and pause.binds(operation)) else "running"
