"""Gathering the facts for a plan's predictions. One that cannot be made becomes a warning, never a refusal."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from poolkeeper.aws.errors import AWS_FAILURES
from poolkeeper.domain.cluster.records import Cluster
from poolkeeper.domain.errors import Finding, Unreachable
from poolkeeper.domain.inventory.nodes import Node, PoolInventory
from poolkeeper.domain.plan import predictions
from poolkeeper.domain.plan.description import likely_surplus
from poolkeeper.domain.plan.plan import Plan
from poolkeeper.domain.pool.facts import Catalog
from poolkeeper.domain.pool.options import Options
from poolkeeper.domain.pool.spec import PoolSpec
from poolkeeper.domain.rollout.work import Work
from poolkeeper.kube.cluster import Kube
from poolkeeper.services.context import Context


class Forecast:
    def __init__(
        self, context: Context, cluster: Cluster, catalog: Catalog, kube: Callable[[], Kube], deadline: float
    ) -> None:
        self._context = context
        self._cluster = cluster
        self._catalog = catalog
        self._kube = kube
        self._deadline = deadline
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

    def drains(
        self, plan: Plan, work: Work, inventory: PoolInventory, options: Options, old: list[Node], launching: int
    ) -> None:
        gone = {node.id for node in old}
        kept = [node for node in inventory.live if node.id not in gone]
        surplus = len(kept) - (work.after.size if work.after else 0)
        if not old and surplus <= 0:
            return
        with self._or_warn(plan, "the pods that would move"):
            self._check_time()
            kube = self._kube()
            pods = kube.all_pods(self._deadline)
            leaving = old + likely_surplus(kept, Counter(pod.node or "" for pod in pods if pod.is_workload), surplus)
            plan.nodes_to_retire = sorted(node.name for node in leaving)[:100]
            names = {node.name for node in leaving}
            moved, budgets = [pod for pod in pods if pod.node in names], kube.budgets()
            blocked = predictions.drain_blockers(moved, budgets, options.drain)
            if options.drain.force:
                plan.warnings += [Finding(code="PodsWillBeForced", message=found.message) for found in blocked]
            else:
                plan.blockers += blocked
            plan.warnings += predictions.drain_warnings(moved, budgets, options.drain)

            staying = [node for node in kube.nodes(deadline=self._deadline) if node.name not in names]
            types = list(self._catalog.instance_types(work.after.instance_types).values()) if work.after else []
            registered = [node.kube for node in leaving if node.kube]
            labels = work.before.labels if work.before else {}
            if work.after and not types:
                return  # Karpenter will find a type for each pod
            plan.blockers += predictions.homeless_pods(registered, staying, pods, work.after, types, launching, labels)

    def _check_time(self) -> None:
        if self._context.clock.now() > self._deadline:
            raise Unreachable("there was no time left")

    @contextmanager
    def _or_warn(self, plan: Plan, subject: str) -> Iterator[None]:
        try:
            yield
        except (Unreachable, *AWS_FAILURES) as error:
            plan.warnings.append(Finding(code="NotPredicted", message=f"Could not check {subject}: {error}"))
