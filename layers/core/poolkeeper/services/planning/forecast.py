"""Gathering the facts for a plan's predictions. One that cannot be made becomes a warning."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property

from poolkeeper.aws.errors import AWS_FAILURES
from poolkeeper.domain.cluster.address import register_command, registered_at
from poolkeeper.domain.cluster.records import Cluster
from poolkeeper.domain.errors import Finding, MissingRight, OutOfTime, Unreachable
from poolkeeper.domain.inventory.needs import ZONE_LABEL
from poolkeeper.domain.inventory.nodes import Node, PoolInventory
from poolkeeper.domain.inventory.reading import NODES_OF_A_SMALL_CLUSTER
from poolkeeper.domain.inventory.workloads import KubeNode, Pod
from poolkeeper.domain.paging import all_pages
from poolkeeper.domain.placement.elastic import ElasticPool
from poolkeeper.domain.placement.placement import Placement
from poolkeeper.domain.plan import predictions
from poolkeeper.domain.plan.harm import add_harm
from poolkeeper.domain.plan.plan import Plan
from poolkeeper.domain.plan.rehearsal import Rehearsal
from poolkeeper.domain.plan.surplus import likely_surplus
from poolkeeper.domain.plan.tasks import Rewrites
from poolkeeper.domain.pool.facts import Catalog, InstanceType
from poolkeeper.domain.pool.options import Options
from poolkeeper.domain.pool.spec import PoolSpec
from poolkeeper.domain.rollout.drain import load_of
from poolkeeper.domain.rollout.keepers import LocalVolumes, protection_of
from poolkeeper.domain.rollout.work import Work
from poolkeeper.kube.cluster import Kube
from poolkeeper.kube.reading import LazyReading
from poolkeeper.kube.snapshot import once
from poolkeeper.services.context import Context

_AUTOSCALER_POD = "cluster-autoscaler"
# Beyond this many nodes, one list of the cluster's pods is quicker than a request for each.
_NODES_READ_SINGLY = 100


@dataclass
class _Part:
    """What a request does to one pool."""

    plan: Plan
    work: Work
    inventory: PoolInventory
    options: Options
    old: list[Node]  # The nodes that go whatever their load.
    launching: int
    rehearsal: Rehearsal | None = None
    is_played_through: bool = False
    pods: list[Pod] = field(
        default_factory=list
    )  # Those on the nodes that go, or that may until they have been chosen.

    @cached_property
    def kept(self) -> list[Node]:
        gone = {node.id for node in self.old}
        return [node for node in self.inventory.live if node.id not in gone]

    @property
    def surplus(self) -> int:
        return len(self.kept) - (self.work.after.size if self.work.after else 0)


class Forecast:
    def __init__(
        self, context: Context, cluster: Cluster, catalog: Catalog, kube: Callable[[], Kube], deadline: float
    ) -> None:
        self._context = context
        self._cluster = cluster
        self._catalog = catalog
        self._kube = kube
        self._deadline = deadline
        self._placement = once(self._read)
        self._first_pool: str | None = None  # The placement starts from its nodes.
        self._nodes_read = 0
        self._growths: list[tuple[Work, int, KubeNode | None]] = []  # Those that no rehearsal has needed yet.
        self._planned: dict[str, PoolSpec | None] = {}  # The pools that the request changes, as it leaves them.
        self._waiting: list[_Part] | None = None
        self._elastic = once(self._read_elastic_pools)
        self.rewritten: Rewrites = {}
        self._quotas: dict[tuple[str, bool], tuple[str, int] | None] = {}
        self._promised: Counter[str] = Counter()  # vCPUs, to earlier pools of the same batch

    def capacity(self, plan: Plan, spec: PoolSpec, extra_nodes: int) -> None:
        if extra_nodes <= 0 or not spec.instance_types:
            return
        plan.blockers += predictions.address_shortage(
            list(self._catalog.subnets(spec.subnet_ids).values()), extra_nodes
        )
        with self._or_warn(plan, "the vCPU quota"):
            kind = min(self._catalog.instance_types(spec.instance_types).values(), key=lambda t: t.vcpus)
            key = kind.name, spec.capacity_type == "spot"
            if key not in self._quotas:
                self._check_time()
                self._quotas[key] = self._context.aws(self._cluster).quotas.free_vcpus(*key)
            if quota := self._quotas[key]:
                name, free = quota
                plan.blockers += predictions.quota_shortage(name, free - self._promised[name], kind, extra_nodes)
                self._promised[name] += kind.vcpus * extra_nodes

    def grows(self, work: Work, count: int, like: KubeNode | None = None) -> None:
        """Pods of the request's other pools can count on these nodes."""
        self._growths.append((work, count, like))
        if work.after:
            self._planned[work.after.name] = work.after

    def drains(
        self, plan: Plan, work: Work, inventory: PoolInventory, options: Options, old: list[Node], launching: int
    ) -> None:
        part = _Part(plan, work, inventory, options, old, launching)
        if work.before:
            self._planned[work.before.name] = work.after
        if not old and launching:
            self.grows(work, launching, next((node.kube for node in part.kept if node.kube), None))
        if not old and part.surplus <= 0 and not ((work.relabels or work.new_taints) and part.kept):
            return
        if self._waiting is None:
            self._judge([part])
        else:
            self._waiting.append(part)

    @contextmanager
    def together(self) -> Iterator[None]:
        """The plans that are begun within it are completed at its end, by the state in which all leave the cluster."""
        parts: list[_Part] = []
        self._waiting = parts
        yield
        self._waiting = None
        # This is the order in which a document's tasks run.
        self._judge(sorted(parts, key=lambda part: (not part.work.after, bool(part.old) or part.surplus > 0)))

    def _judge(self, parts: list[_Part]) -> None:
        for part in parts:
            with self._or_warn(part.plan, "the pods that would move"):
                self._rehearse(part)
        for part in parts:
            if (rehearsal := part.rehearsal) and part.is_played_through:
                with self._or_warn(part.plan, "the pods that would move"):
                    rehearsal.judge_deselected()
                    _add_drain_findings(part.plan, rehearsal, part.pods)
                    _add_lack_of_room(part.plan, rehearsal)
                    part.plan.workloads = rehearsal.workloads
            if not part.plan.workloads and part.work.may_shut_pods_out and part.work.before:
                name = part.work.before.name
                message = (
                    f"The cluster could not be read, so pods may depend on what is taken from pool {name}. Try again."
                )
                add_harm(part.plan, part.options, "PodsWouldNotFit", [(f"pool {name}", message)])
            if not part.plan.workloads and rehearsal and part.pods and self._context.clock.now() > self._deadline:
                rehearsal.give_up_on(part.pods)
                _add_lack_of_room(part.plan, rehearsal)
                part.plan.workloads = rehearsal.workloads

    def _rehearse(self, part: _Part) -> None:
        self._check_time()
        while self._growths:
            grown, count, like = self._growths.pop(0)
            self._rehearsal(grown, part.options).grow(count, like)
        rehearsal = part.rehearsal = self._rehearsal(part.work, part.options)
        reading = rehearsal.reading
        self._read_pods_of(part, rehearsal.placement)
        if part.work.relabels:
            rehearsal.relabel([node.kube for node in part.inventory.live if node.kube])
        if part.work.new_taints and not part.work.is_rollout:
            rehearsal.add_taints([node.kube for node in part.kept if node.kube])
        leaving = part.old + _choose_surplus(part.plan, rehearsal, part.kept, part.surplus)
        part.plan.nodes_to_retire = sorted(node.name for node in leaving)[:100]
        registered = [node.kube for node in leaving if node.kube]
        part.pods = [pod for node in registered for pod in reading.pods_on(node.name)]
        if registered:
            # This comes first, so that a plan that runs out of time still refuses to lose data.
            _add_data_findings(part.plan, rehearsal, registered)
            reading.read_workloads(pod for pod in part.pods if pod.is_workload)
            rehearsal.retire(registered, part.launching)
        part.is_played_through = True

    def _read_pods_of(self, part: _Part, placement: Placement) -> None:
        placement.include(node.name for node in part.inventory.live if node.kube)
        concerned = part.inventory.live if part.surplus > 0 or part.work.relabels else part.old
        names = [node.name for node in concerned if node.kube]
        self._nodes_read += len(names)
        is_small = placement.has_all_nodes and len(placement.as_read) <= NODES_OF_A_SMALL_CLUSTER
        if is_small or self._nodes_read > _NODES_READ_SINGLY:
            placement.read_all_pods()
        placement.reading.read_pods_on(names)
        part.pods = [pod for name in names for pod in placement.reading.pods_on(name)]

    def _read_elastic_pools(self) -> list[ElasticPool]:
        specs = (spec for spec in (self._read_pools() | self._planned).values() if spec and self._will_grow(spec))
        return [ElasticPool(spec, self._smallest_type(spec)) for spec in specs]

    def _will_grow(self, spec: PoolSpec) -> bool:
        """Bounds alone add no node, so they count only in a cluster where Cluster Autoscaler is seen to run."""
        if spec.traits.provisions_for_pods:
            return True
        built_in = spec.autoscaling.built_in
        return spec.autoscaling.enabled and (not built_in.dry_mode if built_in else self._has_autoscaler)

    def _smallest_type(self, spec: PoolSpec | None) -> InstanceType | None:
        types = self._catalog.instance_types(spec.instance_types).values() if spec else []
        return min(types, key=lambda found: (found.vcpus, found.memory_mib), default=None)

    @cached_property
    def _has_autoscaler(self) -> bool:
        reading = self._placement().reading
        reading.read_all_pods()
        return any(_AUTOSCALER_POD in pod.name and pod.ready for node in reading.nodes for pod in reading.pods_on(node))

    def _read_pools(self) -> dict[str, PoolSpec | None]:
        pools = all_pages(lambda after: self._context.store.pools(self._cluster.name, after, 100))
        return {pool.name: pool.spec for pool in pools if pool.exists and pool.status != "DELETING"}

    def _rehearsal(self, work: Work, options: Options) -> Rehearsal:
        kind, now = self._smallest_type(work.after), self._context.clock.now()
        pool = spec.name if (spec := work.after or work.before) else None
        self._first_pool = self._first_pool or pool
        if pool != self._first_pool:
            self._placement().read_all_nodes()
        return Rehearsal(self._placement(), work, options, kind, now, self._check_time, self._elastic, self.rewritten)

    def _read(self) -> Placement:
        reading = LazyReading(self._kube(), self._context.clock.now(), self._deadline)
        return Placement(reading, self._first_pool, self._check_time, heeds_every_label=True)

    def _check_time(self) -> None:
        if self._context.clock.now() > self._deadline:
            raise OutOfTime("there was no time left")

    @contextmanager
    def _or_warn(self, plan: Plan, subject: str) -> Iterator[None]:
        try:
            yield
        except MissingRight as error:
            again = register_command(self._cluster.name, registered_at(self._cluster))
            message = (
                f"No node is retired while the cluster's poolkeeper ClusterRole lacks rights ({error}). Run: {again}"
            )
            plan.blockers.append(Finding(code="ClusterRoleOutdated", message=message))
        except (Unreachable, *AWS_FAILURES) as error:
            plan.warnings.append(Finding(code="NotPredicted", message=f"Could not check {subject}: {error}"))


def _choose_surplus(plan: Plan, rehearsal: Rehearsal, kept: list[Node], surplus: int) -> list[Node]:
    if surplus <= 0:
        return []
    local, keeps_data = LocalVolumes(rehearsal.reading), "DataLoss" not in rehearsal.options.accept
    protected = {node.id: blocker for node in kept if (blocker := protection_of(node, None))}
    with_data = [node for node in kept if keeps_data and node.kube and node.id not in protected and local.on(node.kube)]
    held = protected.keys() | {node.id for node in with_data}
    free = [node for node in kept if node.id not in held]
    chosen = likely_surplus(free, surplus, rehearsal.placement, rehearsal.options.drain)
    # The shrink will stop at these, so the plan has to speak of them.
    chosen += with_data[: surplus - len(chosen)]
    if len(chosen) < surplus:
        plan.blockers += predictions.drain_blockers("NodeProtected", protected.values())
    return chosen


def _add_data_findings(plan: Plan, rehearsal: Rehearsal, leaving: list[KubeNode]) -> None:
    local, accepted = LocalVolumes(rehearsal.reading), "DataLoss" in rehearsal.options.accept
    blockers = filter(None, map(local.blocker, leaving))
    add_harm(plan, rehearsal.options, "DataLoss", ((f"node {one.node}", predictions.told(one)) for one in blockers))
    rehearsal.add_risks(lost for node in leaving for lost in local.losses(node, "data-loss" if accepted else "blocked"))


def _add_drain_findings(plan: Plan, rehearsal: Rehearsal, pods: list[Pod]) -> None:
    reading, nodes, drain = rehearsal.reading, rehearsal.placement.as_read, rehearsal.options.drain
    if drain.force:
        plan.warnings += predictions.drain_blockers("PodsWillBeForced", rehearsal.blockers)
    else:
        plan.blockers += predictions.drain_blockers("DrainBlocked", rehearsal.blockers)
    plan.warnings += predictions.drain_warnings(pods, reading, drain) if pods else []
    tied = (pod for pod in rehearsal.homeless if load_of([pod], reading, drain).pinned and pod.node in nodes)
    zones = {str(pod): nodes[pod.node or ""].labels.get(ZONE_LABEL, "its zone") for pod in tied}
    plan.blockers += predictions.no_room_in_zone(zones)


def _add_lack_of_room(plan: Plan, rehearsal: Rehearsal) -> None:
    for found, refuses in (
        (rehearsal.shut_out, True),
        (rehearsal.without_room, not rehearsal.work.asks_for_fewer_nodes),
    ):
        named = ((one.workload, f"{one.workload}: {one.reason} {one.remedy}") for one in found)
        add_harm(plan, rehearsal.options, "PodsWouldNotFit", named, refuses)
