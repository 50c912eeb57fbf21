"""An operation: one accepted request, from admission to its end."""

from datetime import datetime
from typing import Any, Literal, get_args

from pydantic import Field

from poolkeeper.domain.cluster.records import Record
from poolkeeper.domain.model import Model
from poolkeeper.domain.plan.plan import Plan
from poolkeeper.domain.plan.tasks import ClusterTaskType, Task
from poolkeeper.domain.pool.options import Options
from poolkeeper.domain.rollout.journal import Blocker, Journal
from poolkeeper.domain.rollout.work import Work

_PoolWork = Literal["create", "update", "delete", "repair", "adopt", "release", "scale", "delete-nodes", "evacuate"]
_ClusterWork = Literal["register", "create-many", "apply", "upgrade", "decommission"]
OperationType = Literal[_PoolWork, _ClusterWork, ClusterTaskType]
OperationStatus = Literal["PENDING", "RUNNING", "PAUSED", "SUCCEEDED", "FAILED", "CANCELLED"]

# The state machine of each type, by the end of its name.
MACHINES: dict[OperationType, str] = {
    "register": "register-cluster",
    "create": "create-node-pool",
    "create-many": "create-node-pool",
    "delete": "delete-node-pool",
    **dict.fromkeys(("update", "repair", "adopt", "release"), "update-node-pool"),
    **dict.fromkeys(("scale", "delete-nodes", "evacuate"), "update-node-pool"),
    **dict.fromkeys(("apply", "upgrade", "decommission"), "apply-cluster"),
    **dict.fromkeys(get_args(ClusterTaskType), "run-chore"),
}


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
    detail: str | None = Field(None, description="Evidence, such as an instance's console output")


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
    created_at: datetime
    finished_at: datetime | None = None
    execution_arn: str
    options: Options = Field(default_factory=Options)
    plan: Plan
    blocked_by: list[Blocker] | None = None
    parent: str | None = None
    children: list[Child] | None = None
    tasks: list[Task] | None = Field(None, description="The plan's tasks, and how each stands")


class Abort(Model):
    status: Literal["FAILED", "CANCELLED"]
    message: str


class Operation(OperationView, Record):
    work: Work
    journal: Journal = Field(default_factory=Journal)
    task: str | None = None  # its key among its parent's tasks
    memo: dict[str, Any] = Field(default_factory=dict)  # the journal of work that moves no nodes
    ending: Abort | None = None
    # 1: leave stacks and capacity as they are and only undo our marks. 2: even that failed.
    given_up: int = 0
    last_failure: str | None = None

    pause_requested_by: str | None = None
    fleet_pause: str | None = None  # the last fleet-wide pause that it has heeded, or was resumed in spite of
    held_by_fleet: bool = False  # it waits for that pause alone
    skip_nodes: list[str] = Field(default_factory=list)
    force_pods: list[str] = Field(default_factory=list)

    control_keys: dict[str, str] = Field(default_factory=dict)  # digests: of an idempotency key, and of its request

    task_token: str | None = None
    parked: bool = False
    executions: int = 1
    not_before: float = 0
    stored_status: OperationStatus | None = Field(None, exclude=True)

    @property
    def finished(self) -> bool:
        return self.finished_at is not None

    @property
    def paused(self) -> bool:
        return self.status == "PAUSED"

    def view(self) -> OperationView:
        view = OperationView.model_construct(**{name: getattr(self, name) for name in OperationView.model_fields})
        # The way back takes the same steps, whose messages alone would read as progress.
        if self.ending and self.node_pool and self.status == "RUNNING" and self.status_message != self._way_back:
            view.status_message = f"{self._way_back}: {self.status_message}"
        return view

    @property
    def _way_back(self) -> str:
        return "Rolling back" if self.work.course == "rollback" and self.node_pool else "Cleaning up"

    def pause(self, message: str, blockers: list[Blocker] | None = None) -> None:
        command = f"poolkeeper operation resume {self.cluster} {self.id}"
        self.status, self.status_message = "PAUSED", f"Paused: {message} run: {command}"
        self.blocked_by, self.pause_requested_by = blockers, None

    def resume(self, now: float) -> None:
        self.status, self.status_message = "RUNNING", "Resuming"
        self.blocked_by = self.pause_requested_by = None
        self.held_by_fleet = False
        self.work.turn += 1
        self.work.turned_at = now
        self.journal.wide_bounds = None
        self.journal.restart_timers(now)

    def move_size(self, change: int) -> None:
        """A fixed pool has grown beside this operation, so whichever way that goes, it leads to another size."""
        work, journal = self.work, self.journal
        specs = (work.before, work.after, work.fallback)
        work.before, work.after, work.fallback = (spec and spec.holding(spec.size + change) for spec in specs)
        sizes = (work.stop_size, journal.size, journal.base)
        work.stop_size, journal.size, journal.base = (None if size is None else size + change for size in sizes)

    def fail(self, message: str, now: float, rollback: bool = True) -> None:
        """A first failure turns the operation back; each further one makes it settle for less."""
        if self.ending:
            self.ending = Abort(status="FAILED", message=f"{self.ending.message} Cleaning up failed too: {message}")
            self.given_up += 1
            self._release_nodes(now)
        else:
            self.turn_back(Abort(status="FAILED", message=message), rollback, now)

    def turn_back(self, ending: Abort, rollback: bool, now: float) -> None:
        work, journal = self.work, self.journal
        self.ending = ending
        if work.committed:
            self.given_up += ending.status == "FAILED"
        else:
            # Half a create, or a pool split over two groups, is no state to stop in.
            whole_way = rollback or not work.before or work.moves_group or not work.began
            work.course = "rollback" if whole_way else "stop"
            work.fallback = work.fallback if work.began else None
            journal.delta = 0
            journal.retagged = False
            journal.watches.clear()
            if work.course == "stop" and work.before:
                base = work.before.size if journal.base is None else journal.base
                wanted = 0 if journal.size is None else journal.size - base
                journal.delta = min(max(journal.net, min(wanted, 0)), max(wanted, 0))
                work.stop_size = base + journal.delta
        self._release_nodes(now)

    def _release_nodes(self, now: float) -> None:
        for instance in self.journal.moves:
            self.journal.release(instance)
        self.resume(now)
        self.status_message = self._way_back
