"""What planning makes of a request: an operation before it is admitted, and the record that it will lock."""

import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from poolkeeper.domain.cluster.records import Cluster, Pool
from poolkeeper.domain.operation.cluster import ClusterOperation
from poolkeeper.domain.operation.operation import Child, Operation, OperationType, Progress
from poolkeeper.domain.operation.parent import Batch, TaskParent
from poolkeeper.domain.operation.pool import PoolOperation, Unlocked
from poolkeeper.domain.parsing import Document
from poolkeeper.domain.plan.plan import Plan
from poolkeeper.domain.plan.tasks import Task
from poolkeeper.domain.pool.options import Options
from poolkeeper.domain.resolve.file_rules import has_inline_secrets
from poolkeeper.domain.rollout.work import Work
from poolkeeper.services.context import Context
from poolkeeper.services.planning.planner import Planner
from poolkeeper.services.planning.request import Request
from poolkeeper.store.store import Store
from poolkeeper.store.table import Write

_ClusterShape = type[ClusterOperation]


@dataclass
class Draft(ABC):
    id: str
    type: OperationType
    plan: Plan
    also: list[Write] = field(default_factory=list, kw_only=True)  # Further writes for the same transaction.
    mends: bool = field(default=False, kw_only=True)

    @property
    def only_adds(self) -> bool:
        plan, changes = self.plan, self.plan.changes
        grows = all(
            change.field == "size" and change.effect == "in-place" and change.after > change.before
            for change in changes
        )
        only_sizes = all(task.type == "update" and not task.rolls for task in plan.tasks or [])
        takes_nodes = plan.nodes_to_replace or plan.nodes_to_retire
        return bool(changes) and grows and only_sizes and not takes_nodes

    @property
    def obeys_freeze(self) -> bool:
        harmless = self.type in ("register", "evacuate") or self.plan.tasks == []
        return not (harmless or self.only_adds or self.mends)

    @property
    def _head(self) -> dict[str, Any]:
        return {"id": self.id, "type": self.type, "plan": self.plan, "only_adds": self.only_adds, "mends": self.mends}

    @abstractmethod
    def operations(self, **common: Any) -> list[Operation]:
        """The first is the request's own. `common` has the fields that admission gives to every operation."""

    @abstractmethod
    def lock(self) -> Sequence[Pool | Cluster]:
        """Returns the records that it holds from here on, to be written with the operations."""

    def prepare(self, store: Store) -> None:
        """Stores what does not fit into the transaction. If that is never committed, this expires."""
        return


@dataclass
class PoolDraft(Draft):
    pool: Pool
    work: Work
    options: Options = field(default_factory=Options)
    unlocked: Unlocked | None = None

    def operations(self, **common: Any) -> list[Operation]:
        work = self.work
        total = work.after.size if work.after and not work.before else self.plan.nodes_to_replace
        common |= self._head | {"node_pool": self.pool.name, "progress": Progress(total=total)}
        return [PoolOperation(options=self.options, work=work, unlocked=self.unlocked, **common)]

    def lock(self) -> list[Pool]:
        if self.unlocked:
            return []
        self.pool.operation_id = self.id
        return [self.pool]


@dataclass
class BatchDraft(Draft):
    pools: list[PoolDraft]

    def operations(self, **common: Any) -> list[Operation]:
        children = [child for pool in self.pools for child in pool.operations(**common | {"parent": self.id})]
        entries = [Child(id=child.id, node_pool=child.node_pool, status=child.status) for child in children]
        return [Batch(progress=Progress(total=len(children)), children=entries, **self._head, **common), *children]

    def lock(self) -> list[Pool]:
        return [pool for draft in self.pools for pool in draft.lock()]


@dataclass
class ClusterDraft(Draft):
    cluster: Cluster
    shape: _ClusterShape

    def operations(self, **common: Any) -> list[Operation]:
        return [self.shape(**self._head, **common)]

    def lock(self) -> list[Cluster]:
        self.cluster.operation_id = self.id
        return [self.cluster]


@dataclass
class TaskParentDraft(Draft):
    cluster: Cluster
    options: Options
    payloads: dict[str, Document]  # By task, all that its operation is given.
    request_digest: str

    def operations(self, **common: Any) -> list[Operation]:
        tasks = [Task(**dict(planned)) for planned in self.plan.tasks or []]
        common |= self._head | {"options": self.options, "progress": Progress(total=len(tasks))}
        return [TaskParent(tasks=tasks, request_digest=self.request_digest, **common)]

    def lock(self) -> list[Cluster]:
        self.cluster.apply_id = self.id
        return [self.cluster]

    def prepare(self, store: Store) -> None:
        if self.payloads:
            store.write_payloads(self.id, self.payloads)


@dataclass
class Intake:
    """One attempt to admit a request."""

    context: Context
    request: Request
    id: str  # The operation's, if there is to be one.
    now: datetime
    deadline: float  # Predictions that are not done by then are left out of the plan.
    planners: list[Planner] = field(default_factory=list)

    def planner(self, cluster: Cluster | None = None, looks_ahead: bool = True) -> Planner:
        cluster = cluster or self.context.require_cluster(self.request.cluster)
        self.planners.append(
            Planner(self.context, cluster, self.now, self.deadline, looks_ahead and self.request.dry_run)
        )
        return self.planners[-1]


def request_digest(context: Context, request: Request) -> str:
    """It is stored, so inline secrets are salted first: a plain hash of a short secret could be guessed."""
    if not has_inline_secrets(request.body):
        return request.digest
    # Where there is no key, the request is about to be refused.
    cluster = context.store.cluster(request.cluster)
    files = context.aws(cluster).files(cluster.identity.files) if cluster and cluster.identity else None
    salted = files.salt(json.dumps(request.body, sort_keys=True).encode()) if files else None
    return replace(request, body={"salted": salted}).digest


def substance_digest(context: Context, request: Request) -> str:
    """It is the same whichever route the request took, and whichever plan it approved."""
    return request_digest(context, replace(request, action=request.type, approved_plan=None))
