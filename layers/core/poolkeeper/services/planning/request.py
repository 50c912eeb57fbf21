"""A request, as any of the three doors hands it over."""

import json
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Literal, cast

from poolkeeper.domain.errors import Invalid
from poolkeeper.domain.ids import digest
from poolkeeper.domain.model import Reasoned
from poolkeeper.domain.operation.operation import Initiator, OperationType
from poolkeeper.domain.parsing import Document, parse
from poolkeeper.domain.plan.tasks import Task

# A prune is an apply whose document may remove things. A task is a child that an operation on a whole cluster admits.
Action = Literal[OperationType, "prune", "task"]


@dataclass(frozen=True)
class Execution:
    """An execution that someone started by hand, and that is to carry the operation."""

    arn: str
    started_at: datetime


@dataclass(frozen=True)
class Request:
    action: Action
    cluster: str
    requested_by: str
    pool: str | None = None
    body: Document = field(default_factory=dict)
    idempotency_key: str | None = None
    dry_run: bool = False
    approved_plan: str | None = None
    execution: Execution | None = None
    parent: str | None = None
    task: Task | None = None
    initiator: Initiator = "person"
    reason: str | None = None

    def with_reason_set_apart(self) -> "Request":
        """The reason changes neither the plan nor what counts as the same request."""
        if "reason" not in self.body:
            return self
        rest = {name: value for name, value in self.body.items() if name != "reason"}
        return replace(self, body=rest, reason=parse(Reasoned, {"reason": self.body["reason"]}).reason or None)

    @property
    def type(self) -> OperationType:
        if self.task:
            return cast(OperationType, self.task.type)
        if self.action == "task":
            raise Invalid.of("action", "this state machine is started only by Poolkeeper")
        return "apply" if self.action == "prune" else self.action

    @property
    def digest(self) -> str:
        return digest(json.dumps([self.action, self.pool, self.body, self.approved_plan], sort_keys=True), 40)
