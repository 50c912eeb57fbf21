"""A campaign: one release, or one Kubernetes version, taken through stages of clusters by ordinary operations."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from typing import Literal

from pydantic import Field

from poolkeeper.domain.errors import Finding
from poolkeeper.domain.model import Model
from poolkeeper.domain.operation.notifications import Notification
from poolkeeper.domain.operation.operation import Abort, OperationStatus
from poolkeeper.domain.parsing import Document
from poolkeeper.domain.plan.tasks import TaskStatus
from poolkeeper.domain.pool.families import ImageFamily
from poolkeeper.domain.sizes import clipped, wire_bytes

# With this, the reasons of all its targets fit one answer of the API.
_REASON_BYTES = 360
StageStatus = Literal[TaskStatus, "SOAKING", "AWAITING_APPROVAL"]
CampaignAction = Literal["approve", "pause", "resume", "cancel"]
_ENDED = ("SUCCEEDED", "FAILED", "CANCELLED", "SKIPPED")


class TargetView(Model):
    cluster: str
    node_pool: str | None = Field(None, description="Absent where the whole cluster is upgraded")
    image: str | None = None
    release: str | None = None
    previous_image: str | None = None
    status: TaskStatus = "WAITING"
    reason: str | None = Field(None, description="Why it waits, was skipped or failed")
    operation_id: str | None = None


class Target(TargetView):
    attempt: int = 0
    is_claimed: bool = False  # It is stored before its operation is admitted, so that none is ever lost sight of.
    not_before: float = 0  # When to look again at what it waits for.

    def __str__(self) -> str:
        return f"{self.cluster}/{self.node_pool}" if self.node_pool else self.cluster

    @property
    def ended(self) -> bool:
        return self.status in _ENDED

    @property
    def is_under_way(self) -> bool:
        return not self.ended and self.status != "WAITING"

    def show(self, status: TaskStatus, reason: str | None = None) -> None:
        # Half a command must not be pasted; the target's operation has the whole of it.
        if reason and wire_bytes(reason) > _REASON_BYTES:
            reason = clipped(reason.partition(" To go on, run: ")[0].partition("`poolkeeper ")[0], _REASON_BYTES)
        self.status, self.reason = status, reason or None


class StageSettings(Model):
    name: str
    status: StageStatus = "WAITING"
    concurrency: int = 1
    soak: int = 0
    approval: bool = False
    alarms: list[str] | None = None
    tolerated_failures: int = 0
    approved_by: str | None = None
    soak_ends_at: datetime | None = None


class StageView(StageSettings):
    counts: dict[str, int] = Field(description="Of its targets, by status")
    targets: list[TargetView] | None = Field(None, description="Absent in a list of campaigns, and in an event")


class Stage(StageSettings):
    targets: list[Target]
    undoes: bool = False  # It returns the pools of another stage to their previous images.

    @property
    def ended(self) -> bool:
        return self.status in _ENDED

    @property
    def failures(self) -> list[Target]:
        """A target whose operation someone has cancelled has not proved the release either."""
        return [target for target in self.targets if target.status in ("FAILED", "CANCELLED")]

    @property
    def running_the_release(self) -> list[Target]:
        """The targets that it has rolled, and those that it skipped because they had the image already."""
        return [
            one
            for one in self.targets
            if one.status == "SUCCEEDED" or (one.status == "SKIPPED" and one.image and one.image == one.previous_image)
        ]

    def view(self, with_targets: bool) -> StageView:
        shown = set(TargetView.model_fields)
        targets = [TargetView(**target.model_dump(include=shown)) for target in self.targets] if with_targets else None
        settings = self.model_dump(include=set(StageSettings.model_fields))
        return StageView(**settings, counts=Counter(target.status for target in self.targets), targets=targets)


class CampaignControl(Model):
    at: datetime
    action: CampaignAction
    by: str
    reason: str | None = None
    detail: str | None = None


class CampaignHead(Model):
    id: str
    plan_id: str = Field(description="Give it as `plan` to start exactly what a dry run has shown")
    status: OperationStatus = "PENDING"
    status_message: str = ""
    image: str | None = None
    kubernetes_version: str | None = Field(None, alias="version")
    releases: dict[ImageFamily, str] = Field(default_factory=dict, description="The one release of each image family")
    options: Document = Field(default_factory=dict)
    warnings: list[Finding] = Field(default_factory=list)
    requested_by: str
    reason: str | None = None
    controls: list[CampaignControl] = Field(default_factory=list, description="The last 50, oldest first")
    created_at: datetime
    finished_at: datetime | None = None
    execution_arn: str = ""


class CampaignView(CampaignHead):
    stages: list[StageView]


class CampaignReply(Model):
    campaign: CampaignView


class StartedCampaign(CampaignReply):
    pass


class CampaignList(Model):
    campaigns: list[CampaignView]
    next_token: str | None = None


class Campaign(CampaignHead):
    stages: list[Stage]
    revision: int = Field(0, exclude=True)  # Of the stored item that it was read from.
    stored_phase: str = Field("", exclude=True)
    likeness: str | None = None  # While it runs, an unattended request with the same digest starts nothing.
    abort: Abort | None = None
    rolls_back: bool = False
    stops_operations: bool = False  # Its pause is for its running operations too.
    paused_operations: list[str] = Field(default_factory=list)  # Those that its resume has to resume.
    executions: int = 1
    not_before: float = 0  # A step of the earlier execution may be admitting operations until then.
    is_idle: bool = False  # It waits for a person alone, and has no execution meanwhile.

    @property
    def finished(self) -> bool:
        return self.finished_at is not None

    @property
    def stage(self) -> Stage | None:
        return next((stage for stage in self.stages if not stage.ended), None)

    @property
    def phase(self) -> str:
        """A change of it is published."""
        return " ".join([self.status, *(stage.status for stage in self.stages)])

    def targets_under_way(self) -> Iterator[Target]:
        return (target for stage in self.stages for target in stage.targets if target.is_under_way)

    def pause(self, why: str, stops_operations: bool = False, can_go_on: bool = True) -> None:
        """`why` says what to do about it too, in whole sentences."""
        self.status = "PAUSED"
        way_out = f"To go on, run: poolkeeper campaign resume {self.id}"
        if not can_go_on:
            way_out = f"To take it off again, run: poolkeeper campaign cancel {self.id} --rollback"
        self.status_message = f"Paused: {why} {way_out}"
        self.stops_operations |= stops_operations

    def view(self, with_targets: bool = True) -> CampaignView:
        head = {name: getattr(self, name) for name in CampaignHead.model_fields}
        return CampaignView(**head, stages=[stage.view(with_targets) for stage in self.stages])


def notification_of_campaign(campaign: Campaign, earlier_phase: str) -> Notification | None:
    """People are told once when it comes to need one of them."""
    awaiting = campaign.status == "RUNNING" and "AWAITING_APPROVAL" in campaign.phase
    stopped = campaign.status in ("PAUSED", "FAILED") and not earlier_phase.startswith(campaign.status)
    if not (awaiting or stopped):
        return None
    subject = f"Poolkeeper {'AWAITING_APPROVAL' if awaiting else campaign.status}: campaign {campaign.id}"
    lines = [
        campaign.status_message,
        f"How it stands: poolkeeper campaign get {campaign.id}",
        f"Requested by {campaign.requested_by}",
    ]
    return Notification(subject, "\n\n".join(lines))
