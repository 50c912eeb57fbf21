"""Plans and operations."""

from datetime import datetime
from typing import Any

from pydantic import Field

from poolkeeper_client.models.base import Model


class Finding(Model):
    code: str
    message: str
    subject: str | None = None
    refuses: bool | None = None


class Change(Model):
    node_pool: str | None = None
    field: str
    before: Any = Field(default=None, alias="from")
    after: Any = Field(default=None, alias="to")
    from_name: str | None = None
    to_name: str | None = None
    effect: str


class PlannedTask(Model):
    """It starts when those in `after` have ended, and is skipped unless those in `needs` succeeded."""

    key: str
    type: str
    node_pool: str | None = None
    summary: str
    after: list[str] = Field(default_factory=list)
    needs: list[str] = Field(default_factory=list)
    rolls: bool | None = None
    image: str | None = None


class Task(PlannedTask):
    status: str = "WAITING"
    operation_id: str | None = None
    message: str = ""


class WorkloadAtRisk(Model):
    """`workload` is namespace/Kind/name. `outcome` is data-loss, blocked, downtime, unknown or interrupted."""

    workload: str
    outcome: str
    reason: str
    remedy: str


class Workloads(Model):
    """`unlisted` counts those that are at risk beyond the ones in `at_risk`."""

    safe: int = 0
    at_risk: list[WorkloadAtRisk] = Field(default_factory=list)
    unlisted: int | None = None


class Drift(Model):
    """It has a `remedy` if neither an apply nor a repair can mend it. `replaces` is an instance that has to go."""

    node_pool: str
    resource: str
    field: str
    expected: Any = None
    actual: Any = None
    remedy: str | None = None
    replaces: str | None = None


class DriftReport(Model):
    """`unchecked` says, by pool, why it was not compared."""

    drift: list[Drift]
    unchecked: dict[str, str] | None = None


class Plan(Model):
    """`assumes` names the operations under way. The plan starts from the state that they will leave."""

    id: str
    changes: list[Change] = Field(default_factory=list)
    nodes_to_replace: int = 0
    nodes_to_retire: list[str] = Field(default_factory=list)
    steps: list[str] = Field(default_factory=list)
    tasks: list[PlannedTask] | None = None
    workloads: Workloads | None = None
    blockers: list[Finding] = Field(default_factory=list)
    warnings: list[Finding] = Field(default_factory=list)
    drift: list[Drift] | None = None
    assumes: list[str] | None = None


class Progress(Model):
    done: int = 0
    total: int = 0


class NodeStage(Model):
    instance_id: str
    name: str | None = None
    zone: str
    stage: str


class Blocker(Model):
    node: str
    pod: str | None = None
    owner: str | None = None
    budgets: list[str] = Field(default_factory=list)
    reason: str
    remedy: str


class Child(Model):
    id: str
    type: str = "create"
    node_pool: str | None = None
    status: str


class WaitingFor(Model):
    reason: str
    until: datetime | None = None


class Control(Model):
    """Somebody's pause, resume or cancel of an operation or a campaign, or approval of a stage."""

    at: datetime
    action: str
    by: str
    reason: str | None = None
    detail: str | None = None


class PendingHook(Model):
    """In a parent, `operation_id` is the child that takes the answer."""

    id: str
    name: str
    at: str
    node: str
    instance_id: str
    deadline: datetime | None = None
    operation_id: str | None = None


class Operation(Model):
    id: str
    type: str
    cluster: str
    node_pool: str | None = None
    status: str = "PENDING"
    status_message: str = ""
    progress: Progress = Field(default_factory=Progress)
    nodes: list[NodeStage] = Field(default_factory=list)
    requested_by: str
    reason: str | None = None
    controls: list[Control] | None = None
    created_at: datetime
    finished_at: datetime | None = None
    execution_arn: str
    options: dict[str, Any] = Field(default_factory=dict)
    plan: Plan
    blocked_by: list[Blocker] | None = None
    pending_hooks: list[PendingHook] | None = None
    waiting_for: WaitingFor | None = None
    workloads: Workloads | None = None
    parent: str | None = None
    children: list[Child] | None = None
    tasks: list[Task] | None = None

    @property
    def at_rest(self) -> bool:
        """It has ended, or is paused: nothing more happens unless somebody acts."""
        return self.finished_at is not None or self.status in ("PAUSED", "SUCCEEDED", "FAILED", "CANCELLED")


class FleetOperation(Model):
    """`motion` is held (by the fleet's pause alone), paused, stopping, finishing or running."""

    id: str
    type: str
    cluster: str
    node_pool: str | None = None
    status: str
    motion: str


class Fleet(Model):
    paused: bool
    paused_by: str | None = None
    paused_at: datetime | None = None
    reason: str | None = None
    operations: list[FleetOperation]


class OperationEvent(Model):
    at: datetime
    type: str
    message: str
    node: str | None = None
    by: str | None = None
    reason: str | None = None
    detail: str | None = None
    operation_id: str | None = None
    node_pool: str | None = None
