"""A request as any of the three doors hands it over, and what planning makes of it."""

import json
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from poolkeeper.domain.cluster.records import Cluster, Pool
from poolkeeper.domain.ids import digest
from poolkeeper.domain.operation.operation import OperationType
from poolkeeper.domain.parsing import Document
from poolkeeper.domain.plan.plan import Plan
from poolkeeper.domain.plan.tasks import Task
from poolkeeper.domain.pool.options import Options
from poolkeeper.domain.rollout.work import Work
from poolkeeper.store.table import Write

_OnPools = Literal["create", "update", "delete", "repair", "adopt", "release", "scale", "delete-nodes", "evacuate"]
# A prune is an apply whose document may remove things. A task is a child that one of these admits.
_OnClusters = Literal["register", "apply", "prune", "upgrade", "decommission", "task"]
Action = Literal[_OnPools, _OnClusters]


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

    @property
    def digest(self) -> str:
        return digest(json.dumps([self.action, self.pool, self.body, self.approved_plan], sort_keys=True), 40)


@dataclass
class Draft:
    """An operation before it is admitted, with the record that it will lock."""

    id: str
    type: OperationType
    subject: Pool | Cluster
    work: Work
    plan: Plan
    options: Options = field(default_factory=Options)
    payloads: dict[str, Document] | None = None  # of its tasks
    also: list[Write] = field(default_factory=list)  # for the same transaction
