"""The tasks of an apply, an upgrade or a decommission, and their order. Each becomes a child operation in turn."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import filterfalse
from typing import Any, Literal

from pydantic import Field

from poolkeeper.domain.errors import Finding
from poolkeeper.domain.inventory.needs import Needs
from poolkeeper.domain.plan.plan import Change, PlannedTask
from poolkeeper.domain.rollout.outcomes import Workloads

# Work on the cluster itself.
ClusterTaskType = Literal[
    "control-plane",
    "version",
    "addons",
    "service-accounts",
    "manifests",
    "load-balancers",
    "eksctl-stacks",
    "oidc-provider",
    "identity",
    "remove-control-plane",
    "volumes",
]
TaskStatus = Literal["WAITING", "PENDING", "RUNNING", "PAUSED", "SUCCEEDED", "FAILED", "CANCELLED", "SKIPPED"]
# By workload, what its pods will need once a document's manifests are applied. None if it is removed.
Rewrites = dict[str, Needs | None]


@dataclass
class Proposal:
    """A task as planning finds it. Its payload is stored, and is all that its operation is given."""

    type: str
    summary: str
    payload: dict[str, Any] = field(default_factory=dict)
    changes: list[Change] = field(default_factory=list)
    blockers: list[Finding] = field(default_factory=list)
    warnings: list[Finding] = field(default_factory=list)
    removes: bool = False  # then it runs last, and only if all else has succeeded
    node_pool: str | None = None
    part: str | None = None  # Tells it from an earlier task of its type.
    nodes_to_replace: int = 0
    nodes_to_retire: list[str] = field(default_factory=list)
    workloads: Workloads | None = None
    rolls: bool = False
    image: str | None = None  # One that its pool has not had before.
    rewrites: Rewrites = field(default_factory=dict)
    gives_labels: frozenset[tuple[str, str]] = frozenset()
    drops_labels: frozenset[tuple[str, str]] = frozenset()

    @property
    def moves_nodes(self) -> bool:
        return self.rolls or bool(self.nodes_to_retire)


class Task(PlannedTask):
    status: TaskStatus = "WAITING"
    operation_id: str | None = None
    message: str = Field("", description="Why it waits, was skipped or failed")

    @property
    def ended(self) -> bool:
        return self.status in ("SUCCEEDED", "FAILED", "CANCELLED", "SKIPPED")

    def warns_off(self, other: "Task") -> bool:
        """What has broken one pool's nodes would most likely break the next's."""
        alike = (self.rolls and other.rolls) or (self.image and self.image == other.image)
        return bool(alike and self.operation_id) and self.status in ("FAILED", "CANCELLED")


def due_tasks(tasks: list[Task]) -> list[Task]:
    """Skips the tasks that can never run, and returns those whose turn it is. Each names only earlier ones."""
    by_key, due = {task.key: task for task in tasks}, []
    for task in tasks:
        if task.status != "WAITING":
            continue
        if unmet := next((key for key in task.needs if by_key[key].ended and by_key[key].status != "SUCCEEDED"), None):
            task.status, task.message = "SKIPPED", f"It needs {unmet}, which did not succeed."
        elif failed := next((other for other in tasks if other.warns_off(task)), None):
            task.status, task.message = (
                "SKIPPED",
                f"It could meet the same fault as {failed.key}, which did not succeed.",
            )
        elif all(by_key[key].ended for key in task.after):
            due.append(task)
    return due


@dataclass
class TaskTree:
    tasks: list[PlannedTask] = field(default_factory=list)
    proposals: dict[str, Proposal] = field(default_factory=dict)
    is_under_way: Callable[[Proposal], bool] = lambda proposal: False  # Running work has the very same task.
    _last: list[str] = field(default_factory=list)  # the stage that the next one waits for
    _vital: list[str] = field(default_factory=list)  # what every later task needs

    def stage(self, proposals: Sequence[Proposal], at_once: int | None = None, vital: bool = False) -> None:
        """They start when the stage before has ended. If they are vital, a failure skips all that follows."""
        keys: list[str] = []
        for proposal in filterfalse(self.is_under_way, proposals):
            ahead = [keys[-at_once]] if at_once and len(keys) >= at_once else []
            earlier = [task.key for task in self.tasks if proposal.node_pool and task.node_pool == proposal.node_pool]
            heirs = [key for key, other in self.proposals.items() if other.gives_labels & proposal.drops_labels]
            needs = [*self._vital, *earlier, *heirs, *(ahead if vital else [])]
            keys.append(self._add(proposal, ahead or self._last, needs))
        if keys:
            self._last = keys[-at_once:] if at_once else keys
            self._vital = self._last if vital else self._vital

    def gate(self) -> None:
        """What follows runs only if all so far has succeeded."""
        needed = {key for task in self.tasks for key in task.needs}
        self._vital = [task.key for task in self.tasks if task.key not in needed]

    def _add(self, proposal: Proposal, after: Iterable[str], needs: Iterable[str]) -> str:
        key = "/".join(
            filter(None, [proposal.type, proposal.node_pool, "prune" if self._prunes(proposal) else proposal.part])
        )
        required = list(dict.fromkeys(needs))
        self.tasks.append(
            PlannedTask(
                key=key,
                type=proposal.type,
                node_pool=proposal.node_pool,
                summary=proposal.summary,
                after=list(dict.fromkeys([*after, *required])),
                needs=required,
                rolls=proposal.rolls or None,
                image=proposal.image,
            )
        )
        self.proposals[key] = proposal
        return key

    def _prunes(self, proposal: Proposal) -> bool:
        return proposal.removes and not proposal.node_pool
