"""The cluster that a request is about, as it is and as the request will make it."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from poolkeeper.domain.cluster.records import Pool
from poolkeeper.domain.errors import Finding, Invalid, Violation
from poolkeeper.domain.paging import all_pages
from poolkeeper.domain.plan.tasks import TaskTree
from poolkeeper.domain.pool.facts import ControlPlane
from poolkeeper.kube.snapshot import Snapshot, once
from poolkeeper.services.planning.planner import Planner
from poolkeeper.services.pools.update import LivePool, read_live
from poolkeeper.stacks.foundation import ClusterFoundation

_THREADS = 8


@dataclass
class DocumentPlanner:
    planner: Planner
    plane: ControlPlane | None
    tree: TaskTree = field(default_factory=TaskTree)
    violations: list[Violation] = field(default_factory=list)
    blockers: list[Finding] = field(default_factory=list)
    warnings: list[Finding] = field(default_factory=list)
    new_zones: list[str] | None = None  # of a VPC that the request makes

    def __post_init__(self) -> None:
        live = self.planner.kube
        self.planner.kube = once(lambda: Snapshot(live(), self.planner.deadline))

    @property
    def takes_pools(self) -> bool:
        return bool(self.plane and self.planner.cluster.identity)

    def plan_pools_for(self, version: str | None) -> None:
        """Images are chosen and judged for the version that the cluster will have by then."""
        if self.plane:
            planner, plane = self.planner, replace(self.plane, version=version or self.plane.version)
            foundation = planner.foundation if self.takes_pools else ClusterFoundation(planner.cluster.name, plane, "")
            planner.foundation = replace(foundation, control_plane=plane)

    def pools(self) -> dict[str, Pool]:
        store, cluster = self.planner.context.store, self.planner.cluster.name
        return {pool.name: pool for pool in all_pages(lambda after: store.pools(cluster, after, 100))}

    def read_live(self, pools: Sequence[Pool]) -> dict[str, LivePool]:
        # The first pool is read alone, as that makes the clients that the rest share.
        live_pools = [read_live(self.planner, pool) for pool in pools[:1]]
        with ThreadPoolExecutor(_THREADS) as threads:
            live_pools += threads.map(lambda pool: read_live(self.planner, pool), pools[1:])
        return {live_pool.pool.name: live_pool for live_pool in live_pools}

    @contextmanager
    def gathering(self, path: str = "") -> Iterator[None]:
        """Collects the violations that the block raises, so that all are reported at once."""
        try:
            yield
        except Invalid as refusal:
            for found in refusal.violations:
                self.violations.append(Violation(field=f"{path}.{found.field}".strip("."), message=found.message))
