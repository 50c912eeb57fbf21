"""An operation: one accepted request, from admission to its end. Only the methods here change its status."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import ClassVar, Literal

from pydantic import Field

from poolkeeper.domain import limits
from poolkeeper.domain.cluster.records import Record
from poolkeeper.domain.model import Model
from poolkeeper.domain.plan.plan import Plan
from poolkeeper.domain.plan.tasks import ClusterTaskType, Task
from poolkeeper.domain.pool.options import HookPoint, Options
from poolkeeper.domain.rollout.journal import Blocker
from poolkeeper.domain.rollout.outcomes import Workloads
from poolkeeper.domain.sizes import clipped

_OnPools = Literal[
    "create",
    "update",
    "rollback",
    "delete",
    "repair",
    "adopt",
    "release",
    "scale",
    "delete-nodes",
    "repair-nodes",
    "evacuate",
]
_OnClusters = Literal["register", "create-many", "apply", "upgrade", "decommission"]
OperationType = Literal[_OnPools, _OnClusters, ClusterTaskType]
OperationStatus = Literal["PENDING", "RUNNING", "PAUSED", "SUCCEEDED", "FAILED", "CANCELLED"]
ControlAction = Literal["pause", "resume", "cancel"]

# A pipeline counts as a person. No one watches the others' work, and only a schedule asks for a size whatever the cost.
Initiator = Literal["person", "schedule", "automation"]
# How much an operation still tries to put right. Each failure on the way back moves it one level on:
# "marks-only" leaves stacks and capacity as they are, "record-only" just ends the operation and frees its lock, and
# "left-to-sweeper" stops the execution because even that failed.
Cleanup = Literal["full", "marks-only", "record-only", "left-to-sweeper"]
_LESSER_CLEANUP: dict[Cleanup, Cleanup] = {"full": "marks-only", "marks-only": "record-only"}
_BLOCKERS_OF_CHILDREN = 50


class Progress(Model):
    done: int = 0
    total: int = 0


class NodeStage(Model):
    instance_id: str
    name: str | None = None
    zone: str
    stage: str = Field(
        description="launched, registered, ready, deregistering, draining, detaching, terminating or returning"
    )


class Child(Model):
    id: str
    type: OperationType = "create"
    node_pool: str | None = None
    status: OperationStatus


class OperationEvent(Model):
    at: datetime
    type: str
    message: str
    node: str | None = None
    by: str | None = None
    reason: str | None = None
    detail: str | None = Field(None, description="Evidence, such as an instance's console output")
    operation_id: str | None = Field(None, description="Of the child whose event it is")
    node_pool: str | None = None

    def fitted(self) -> "OperationEvent":
        """The rest of the limit is for who asked, and why."""
        message, detail = limits.LOG_ENTRY_BYTES // 8, limits.LOG_ENTRY_BYTES * 5 // 8
        texts = {"message": clipped(self.message, message), "detail": self.detail and clipped(self.detail, detail)}
        return self.model_copy(update=texts)


class Control(Model):
    """Someone has steered the operation."""

    at: datetime
    action: ControlAction
    by: str
    reason: str | None = None
    detail: str | None = Field(None, description="What else was asked, such as forced pods or a rollback")


class WaitingFor(Model):
    reason: str
    until: datetime | None = Field(None, description="When the wait ends or is given up, if that is known")


class PendingHook(Model):
    id: str
    name: str
    at: HookPoint
    node: str
    instance_id: str
    deadline: datetime | None = None
    operation_id: str | None = Field(None, description="In a parent, the child that takes the answer")


class HookNotice(PendingHook):
    """What a hook's event says."""

    cluster: str
    node_pool: str
    cause: str
    withdrawn: bool | None = None


class OperationView(Model):
    id: str
    type: OperationType
    cluster: str
    node_pool: str | None = None
    status: OperationStatus = "PENDING"
    status_message: str = ""
    progress: Progress = Field(default_factory=Progress)
    nodes: list[NodeStage] = Field(default_factory=list, description="Up to 100 nodes that are joining or leaving")
    requested_by: str
    reason: str | None = None
    controls: list[Control] | None = Field(None, description="The last 20 pauses, resumes and cancels, oldest first")
    created_at: datetime
    finished_at: datetime | None = None
    execution_arn: str
    options: Options = Field(default_factory=Options)
    plan: Plan
    blocked_by: list[Blocker] | None = None
    waiting_for: WaitingFor | None = None
    pending_hooks: list[PendingHook] | None = None
    workloads: Workloads | None = Field(None, description="What the workloads whose pods were moved have gone through")
    parent: str | None = None
    children: list[Child] | None = None
    tasks: list[Task] | None = Field(None, description="The plan's tasks, and how each stands")


class Abort(Model):
    """Why an operation will not succeed, and the status with which it ends when it has cleaned up."""

    status: Literal["FAILED", "CANCELLED"]
    message: str


class StackJournal(Model):
    holds_slot: bool = False
    retries: dict[str, int] = Field(default_factory=dict)  # By stack, after AWS throttled one of its resources.
    remaking: list[str] = Field(default_factory=list)  # Stacks whose creation failed, and that are deleted first.


class Operation(OperationView, Record):
    """What every operation has. Each shape of operation adds its own state in a subclass."""

    shape: ClassVar[str]

    task: str | None = None  # Its key among its parent's tasks.
    initiator: Initiator = "person"
    # Each resume and each change of direction begins an epoch, in which timers start afresh.
    epoch: int = 0
    epoch_started_at: float
    began: bool = False  # A stack or a node may have changed.
    stack_journal: StackJournal = Field(default_factory=StackJournal)

    abort: Abort | None = None
    cleanup: Cleanup = "full"
    last_failure: str | None = None

    pause_requested_by: str | None = None
    fleet_pause: str | None = None  # The fleet-wide pause in spite of which someone resumed or cancelled it.
    held_by_fleet: bool = False  # It waits for the fleet-wide pause alone.
    only_adds: bool = False  # It only adds nodes, which nothing holds up.
    mends: bool = False  # It only repairs, or retires nodes that are dead, which no freeze or window holds up.
    is_held: bool = False  # It sleeps until a freeze ends or a window opens.
    sleeps_until: float = 0  # It waits for the answers to its hooks, each of which wakes it sooner.
    control_keys: dict[str, str] = Field(default_factory=dict)  # From an idempotency key's digest to its request's.

    task_token: str | None = None
    parked: bool = False  # Its execution waits on that token for a person or a child.
    executions: int = 1
    not_before: float = 0
    stored_status: OperationStatus | None = Field(None, exclude=True)

    @property
    def finished(self) -> bool:
        return self.finished_at is not None

    @property
    def paused(self) -> bool:
        return self.status == "PAUSED"

    @property
    def rests(self) -> bool:
        """It moves no node until someone resumes it, or a hold ends."""
        return self.paused or self.is_held

    @property
    def gave_up(self) -> bool:
        return self.cleanup != "full"

    @property
    def touches_nothing(self) -> bool:
        """Whether it has given up on AWS and Kubernetes altogether."""
        return self.cleanup in ("record-only", "left-to-sweeper")

    @property
    def can_turn_back(self) -> bool:
        """Whether it can still be paused or cancelled."""
        return True

    @property
    def obeys_fleet_pause(self) -> bool:
        return self.can_turn_back and not self.only_adds

    @property
    def obeys_holds(self) -> bool:
        """Whether a freeze binds it, and so a window if its options ask for that."""
        return self.can_turn_back and not (self.only_adds or self.mends or self.abort)

    @property
    def has_work_to_stop(self) -> bool:
        return not (self.pause_requested_by or self.paused)

    def view(self) -> OperationView:
        return OperationView.model_construct(**{name: getattr(self, name) for name in OperationView.model_fields})

    def show_blockers_of(self, children: Iterable["Operation"]) -> None:
        self.blocked_by = [blocker for child in children for blocker in child.blocked_by or []][
            :_BLOCKERS_OF_CHILDREN
        ] or None

    def start(self) -> None:
        if self.status == "PENDING":
            self.status = "RUNNING"

    def pause(self, message: str, blockers: list[Blocker] | None = None) -> None:
        """The message says why, and what to do about it, in whole sentences."""
        self.show(f"Paused: {message} To go on, run: poolkeeper operation resume {self.cluster} {self.id}", paused=True)
        self.blocked_by, self.pause_requested_by = blockers, None

    def show(self, message: str, paused: bool = False) -> None:
        self.status, self.status_message = "PAUSED" if paused else "RUNNING", message
        self.waiting_for = None

    def wait_for(self, reason: str, until: float | None = None) -> None:
        self.status_message = reason
        self.waiting_for = WaitingFor(reason=reason, until=datetime.fromtimestamp(int(until), UTC) if until else None)

    def resume(self, now: float) -> None:
        self.show("Resuming")
        self.blocked_by = self.pause_requested_by = None
        self.held_by_fleet = False
        self.begin_epoch(now)

    def begin_epoch(self, now: float) -> None:
        self.epoch, self.epoch_started_at = self.epoch + 1, now

    def end(self, message: str, at: datetime) -> None:
        self.status, self.status_message = self.abort.status if self.abort else "SUCCEEDED", message
        self.finished_at, self.nodes, self.blocked_by, self.task_token = at, [], None, None
        self.waiting_for = None

    def fail(self, message: str, now: float, rollback: bool = True) -> None:
        """A first failure turns the operation back, and each further one makes it settle for less."""
        if self.abort:
            self.abort = Abort(status="FAILED", message=f"{self.abort.message} Cleaning up failed too: {message}")
            self._settle_for_less()
            self._head_back(now)
        else:
            self.turn_back(Abort(status="FAILED", message=message), rollback, now)

    def turn_back(self, abort: Abort, rollback: bool, now: float) -> None:
        self.abort = abort
        if self.can_turn_back:
            self._change_direction(rollback)
        elif abort.status == "FAILED":
            self._settle_for_less()
        self._head_back(now)

    def _settle_for_less(self) -> None:
        self.cleanup = _LESSER_CLEANUP.get(self.cleanup, "left-to-sweeper")

    def _change_direction(self, rollback: bool) -> None:
        """Only the shapes that have a way back need to do anything here."""

    def _head_back(self, now: float) -> None:
        self.resume(now)
        self.status_message = "Cleaning up"
