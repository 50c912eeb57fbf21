"""How the fleet's pools stand, and the campaigns that patch them."""

from datetime import datetime
from typing import Any

from pydantic import Field

from poolkeeper_client.models.base import Model
from poolkeeper_client.models.operations import Control, Finding


class Observation(Model):
    """`state` is current, behind, recalled or unknown. `oldest_node_age` is in seconds."""

    cluster: str
    node_pool: str
    state: str = "unknown"
    reason: str = ""
    release: str | None = None
    newest_release: str | None = None
    days_behind: int | None = None
    nodes: int | None = None
    outdated_nodes: int | None = None
    oldest_node_age: int | None = None
    kubelet_versions: list[str] | None = None
    support_ends_at: datetime | None = None
    health: str = "UNKNOWN"
    health_reason: str | None = None
    repair: str | None = None
    observed_at: datetime | None = None


class Target(Model):
    """A pool to roll or, without `node_pool`, a cluster to upgrade."""

    cluster: str
    node_pool: str | None = None
    image: str | None = None
    release: str | None = None
    previous_image: str | None = None
    status: str = "WAITING"
    reason: str | None = None
    operation_id: str | None = None

    @property
    def name(self) -> str:
        return f"{self.cluster}/{self.node_pool}" if self.node_pool else self.cluster


class Stage(Model):
    """`counts` has its targets by status. A list of campaigns has no `targets`."""

    name: str
    status: str = "WAITING"
    concurrency: int = 1
    soak: int = 0
    approval: bool = False
    alarms: list[str] | None = None
    tolerated_failures: int = 0
    approved_by: str | None = None
    soak_ends_at: datetime | None = None
    counts: dict[str, int]
    targets: list[Target] | None = None


class Campaign(Model):
    """`releases` has the one release of each image family."""

    id: str
    plan_id: str
    status: str = "PENDING"
    status_message: str = ""
    image: str | None = None
    version: str | None = None
    releases: dict[str, str] = Field(default_factory=dict)
    options: dict[str, Any] = Field(default_factory=dict)
    warnings: list[Finding] = Field(default_factory=list)
    requested_by: str
    reason: str | None = None
    controls: list[Control] = Field(default_factory=list)
    created_at: datetime
    finished_at: datetime | None = None
    execution_arn: str = ""
    stages: list[Stage]

    @property
    def awaited_stage(self) -> Stage | None:
        """The stage that needs an approval now. It keeps that status for a moment after a cancel."""
        if self.status != "RUNNING" or any(control.action == "cancel" for control in self.controls):
            return None
        return next((stage for stage in self.stages if stage.status == "AWAITING_APPROVAL"), None)

    @property
    def at_rest(self) -> bool:
        """It has ended, is paused or awaits an approval: nothing more starts unless somebody acts."""
        return self.finished_at is not None or self.status not in ("PENDING", "RUNNING") or bool(self.awaited_stage)
