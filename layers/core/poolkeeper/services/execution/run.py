"""One step's hold on its operation."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Annotated, Generic, Literal, TypeVar, cast

from pydantic import AfterValidator

from poolkeeper.aws.account import Account
from poolkeeper.domain import limits
from poolkeeper.domain.cluster.records import Cluster, Record
from poolkeeper.domain.errors import OperationFailed, Superseded, WriteConflict
from poolkeeper.domain.inventory.history import NodeEntry
from poolkeeper.domain.model import Model
from poolkeeper.domain.operation.cluster import ClusterTask
from poolkeeper.domain.operation.operation import Control, Operation, OperationEvent
from poolkeeper.domain.operation.pool import PoolOperation
from poolkeeper.domain.plan.plan import shortened
from poolkeeper.domain.pool.facts import ControlPlane
from poolkeeper.domain.rollout.journal import Blocker
from poolkeeper.domain.sizes import clipped
from poolkeeper.services.context import Context
from poolkeeper.store.node_history import entry_writes
from poolkeeper.store.table import Write

_EVENTS_PER_TRANSACTION = 90
_CONTROLS_KEPT = 20
_CONTROL_CHARACTERS = 1000

log = logging.getLogger(__name__)


class Job(Model):
    """All that the state machines carry."""

    cluster: str
    operation_id: str
    execution: str


class Outcome(Model):
    """What a step tells its state machine. Executions outlive an upgrade, so these words never change."""

    # "working": step again after the seconds. "waiting": sleep until a stack or a child wakes it. "turned": the
    # operation has begun an epoch, so deploy its stacks again. "done": go on to the next state.
    next: Literal["working", "waiting", "paused", "turned", "done", "finished"]
    seconds: int = 0
    stack: str | None = None
    status: str | None = None
    message: Annotated[str, AfterValidator(partial(clipped, most_bytes=limits.STEP_BYTES))] | None = None


DONE = Outcome(next="done")
AT_ONCE = Outcome(next="working")

Shape_co = TypeVar("Shape_co", bound=Operation, covariant=True)
Shape = TypeVar("Shape", bound=Operation)


@dataclass
class Run(Generic[Shape_co]):
    context: Context
    operation: Shape_co
    _events: list[OperationEvent] = field(default_factory=list)
    _notes: list[Write] = field(default_factory=list)
    _stored: str = ""

    def __post_init__(self) -> None:
        self._stored = self.operation.model_dump_json()

    @classmethod
    def of(cls, context: Context, job: Job, even_if_finished: bool = False) -> "Run[Operation]":
        """The fence: only the execution that the operation names may act for it, and only until it ends."""
        operation = context.store.operation(job.cluster, job.operation_id)
        if not operation or operation.execution_arn != job.execution:
            raise Superseded(f"Operation {job.operation_id} is not this execution's to carry out.")
        if operation.finished and not even_if_finished:
            raise Superseded(f"Operation {operation.id} has ended as {operation.status}.")
        return Run(context, operation)

    def on(self, shape: type[Shape]) -> "Run[Shape]":
        """Each state machine carries operations of known shapes."""
        if not isinstance(self.operation, shape):
            raise Superseded(f"This state machine does not carry out operations of type {self.operation.type}.")
        return cast(Run[Shape], self)

    @cached_property
    def cluster(self) -> Cluster:
        if not (cluster := self.context.store.cluster(self.operation.cluster)):
            raise OperationFailed(f"Cluster {self.operation.cluster} is not registered any more.")
        return cluster

    @cached_property
    def aws(self) -> Account:
        return self.context.aws(self.cluster)

    @cached_property
    def control_plane(self) -> ControlPlane:
        if not (plane := self.context.aws(self.cluster).eks.describe(self.cluster.eks_name)):
            raise OperationFailed(f"EKS has no cluster {self.cluster.eks_name} in {self.cluster.region} any more.")
        return plane

    @property
    def now(self) -> float:
        return self.context.clock.now()

    def poll(self, seconds: int | None = None) -> Outcome:
        """Tells the state machine to wait, and then to take another step."""
        return Outcome(next="working", seconds=self.context.settings.node_poll_seconds if seconds is None else seconds)

    def note(
        self, kind: str, message: str, node: str | None = None, by: str | None = None, detail: str | None = None
    ) -> None:
        at = self.context.clock.timestamp()
        self._events.append(OperationEvent(at=at, type=kind, message=message, node=node, by=by, detail=detail))

    def note_control(self, kind: str, message: str, control: Control) -> None:
        """The event has what was asked, and the operation, which is published, only the start of it."""
        self._events.append(OperationEvent(type=kind, message=message, **control.model_dump(exclude={"action"})))
        shown = control.model_copy(update={"detail": shortened(control.detail, _CONTROL_CHARACTERS)})
        self.operation.controls = [*(self.operation.controls or []), shown][-_CONTROLS_KEPT:]

    def note_node(self, entry: NodeEntry) -> None:
        self.write_with_events(*entry_writes(self.context.store.table, entry, self.context.settings.retention_days))

    def write_with_events(self, *writes: Write) -> None:
        self._notes = list({write.key: write for write in (*self._notes, *writes)}.values())

    def save(self, *records: Record, delete: tuple[Record, ...] = (), also: tuple[Write, ...] = ()) -> None:
        """Raises WriteConflict after a pause, a cancel or a takeover, so that what comes after a save is never late."""
        store, operation = self.context.store, self.operation
        if (
            not (records or delete or also or self._events or self._notes)
            and operation.model_dump_json() == self._stored
        ):
            return
        tell_parent = operation.parent and operation.status != operation.stored_status
        events = [*self._notes, *store.log(operation, self._events)]
        store.commit(operation, *records, delete=delete, also=[*also, *events[:_EVENTS_PER_TRANSACTION]])
        for event in self._events:
            log.info("%s: %s", event.type, event.message, extra={"operation_id": operation.id})
        self._events, self._notes, self._stored = [], [], operation.model_dump_json()
        for start in range(_EVENTS_PER_TRANSACTION, len(events), _EVENTS_PER_TRANSACTION):
            store.table.write(events[start : start + _EVENTS_PER_TRANSACTION])
        if tell_parent and (parent := store.operation(operation.cluster, operation.parent or "")):
            self.context.workflows.wake(parent.task_token)

    def begin_changes(self) -> None:
        """Stores that a stack or a node may change from here on, so that a failure knows to put it back."""
        self.operation.began = True
        self.save()

    def recheck(self) -> None:
        """Before a change outside the table: AWS and Kubernetes cannot be fenced, but the gap can be kept short."""
        stored = self.context.store.operation(self.operation.cluster, self.operation.id)
        if not stored or stored.version != self.operation.version:
            raise WriteConflict("the operation was changed meanwhile")

    def pause(self, message: str, blockers: list[Blocker] | None = None) -> None:
        self.operation.pause(message, blockers)
        self.note("Paused", self.operation.status_message)

    def fail(self, message: str, rollback: bool = True) -> None:
        self.note("Failure", message)
        self.operation.fail(message, self.now, rollback)


PoolRun = Run[PoolOperation]
TaskRun = Run[ClusterTask]
StepFunction = Callable[[Run[Operation]], Outcome | None]


def take_step(context: Context, job: Job, step: StepFunction, even_if_finished: bool = False) -> Outcome | None:
    try:
        return step(Run.of(context, job, even_if_finished))
    except WriteConflict:
        # Most likely it was a pause or a cancel, which should not sit out a retry's delay.
        return step(Run.of(context, job, even_if_finished))


def look_again(run: TaskRun, message: str) -> Outcome:
    """Waits for what sends no event."""
    run.operation.status_message = message
    return run.poll(run.context.settings.node_poll_seconds * 2)


def has_waited(run: TaskRun, subject: str, looks: int) -> bool:
    """The wait counts from the first call for this subject."""
    since = run.operation.waiting_since.setdefault(subject, run.now)
    return run.now >= since + looks * run.context.settings.node_poll_seconds * 2
