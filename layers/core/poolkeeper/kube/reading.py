"""A look at a cluster that reads no more than its questions need, because a large cluster has gigabytes of pods."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache, cached_property

from poolkeeper.domain.inventory.label_index import PodIndex, Repellers, SelectorIndex
from poolkeeper.domain.inventory.workloads import (
    BoundVolume,
    Budget,
    DaemonSet,
    KubeNode,
    Owner,
    Pod,
    Quota,
    Workload,
    workload_by_owner,
)
from poolkeeper.domain.names import POOL_LABEL
from poolkeeper.domain.selectors import Selector, format_selector, matches
from poolkeeper.kube.cluster import Kube, in_parallel
from poolkeeper.kube.needs import equal_to
from poolkeeper.kube.objects import read_quota, read_volume
from poolkeeper.kube.owners import read_workload
from poolkeeper.kube.rbac import may_patch_pods

# Past this many questions about single nodes, one list of all pods is cheaper.
_NODES_READ_SINGLY = 30
_LIST_SECONDS = 60
# A ReplicaSet is named for its Deployment, whose name is cut if it is very long.
_KEPT_OF_A_NAME = 240


class LazyReading:
    def __init__(self, kube: Kube, now: float, deadline: float | None = None) -> None:
        self._kube, self._api, self._deadline = kube, kube.api, deadline or now + _LIST_SECONDS
        self._all: list[Pod] | None = None
        self._on_node: dict[str, list[Pod]] = {}
        self._matching: dict[tuple[frozenset[str] | None, Selector], list[Pod]] = {}
        self._workloads: dict[str, Workload] = {}
        self._of_workload: dict[str, list[Pod]] = {}
        self._read_singly = 0
        self._of_pool: dict[str, tuple[dict[str, KubeNode], bool]] = {}
        self._budgets: dict[str | None, SelectorIndex[Budget]] = {}  # By namespace, or under None for all.
        self.repellers = Repellers()
        self._in_namespace = cache(lambda name, kind: list(self._api.items(f"/api/v1/namespaces/{name}/{kind}")))

    def with_fresh_pods(self, now: float) -> "LazyReading":
        """Keeps what no eviction changes. A Job's retries are not among that."""
        fresh = LazyReading(self._kube, now)
        lasting = ("nodes", "_of_pool", "volumes", "attach_limits", "daemon_sets", "may_detach", "_in_namespace")
        vars(fresh).update({name: value for name, value in vars(self).items() if name in lasting})
        fresh._workloads = {uid: workload for uid, workload in self._workloads.items() if not workload.job}
        return fresh

    @cached_property
    def nodes(self) -> dict[str, KubeNode]:
        return {node.name: node for node in self._kube.nodes(deadline=self._deadline)}

    def nodes_to_start_from(self, pool: str) -> tuple[dict[str, KubeNode], bool]:
        if "nodes" in vars(self):
            return self.nodes, True
        if pool not in self._of_pool:
            few = self._kube.nodes_if_few(self._deadline)
            found = self._kube.nodes(f"{POOL_LABEL}={pool}", self._deadline) if few is None else few
            self._of_pool[pool] = {node.name: node for node in found}, few is not None
            if few is not None:
                self.nodes = self._of_pool[pool][0]
        return self._of_pool[pool]

    @cached_property
    def volumes(self) -> dict[str, BoundVolume]:
        found = map(read_volume, self._api.items("/api/v1/persistentvolumes", self._deadline))
        return {volume.claim: volume for volume in found if volume}

    @cached_property
    def attach_limits(self) -> dict[str, dict[str, int | None]]:
        return {
            node["metadata"]["name"]: {
                driver["name"]: driver.get("allocatable", {}).get("count") for driver in node["spec"]["drivers"] or []
            }
            for node in self._api.items("/apis/storage.k8s.io/v1/csinodes", self._deadline)
        }

    def budgets_covering(self, pod: Pod) -> list[Budget]:
        return sorted(self._budgets_in(pod.namespace).selecting(pod), key=str)

    def _budgets_in(self, namespace: str) -> SelectorIndex[Budget]:
        """Beside a list of all pods, one of all budgets is small."""
        scope = namespace if self._all is None or namespace in self._budgets else None
        if scope not in self._budgets:
            index = SelectorIndex[Budget]()
            for budget in self._kube.budgets(scope):
                if budget.selector is not None:
                    index.add(frozenset([budget.namespace]), budget.selector, budget)
            self._budgets[scope] = index
        return self._budgets[scope]

    @cached_property
    def daemon_sets(self) -> list[DaemonSet]:
        return self._kube.daemon_sets()

    @cached_property
    def pending(self) -> list[Pod]:
        return self._kube.unscheduled_pods() if self._all is None else self._on_node.get("", [])

    @cached_property
    def may_detach(self) -> bool:
        return may_patch_pods(self._api)

    def read_all_pods(self) -> None:
        if self._all is None:
            self._all, by_node = self._kube.all_pods(self._deadline), defaultdict(list)
            for pod in self._all:
                by_node[pod.node or ""].append(pod)
            self._on_node.clear()
            self._of_workload.clear()
            self.repellers = Repellers()
            self._keep(by_node)

    def read_pods_on(self, nodes: Iterable[str]) -> None:
        if self._all is None:
            self._keep(self._kube.pods_on(node for node in nodes if node not in self._on_node))

    def pods_on(self, node: str) -> list[Pod]:
        if self._all is None and node not in self._on_node:
            self._read_singly += 1
            if self._read_singly > _NODES_READ_SINGLY:
                self.read_all_pods()
            self.read_pods_on([node])
        return self._on_node.get(node, [])

    def pods_matching(self, namespaces: frozenset[str] | None, selector: Selector) -> list[Pod]:
        if (key := (namespaces, selector)) not in self._matching:
            if self._all is not None:
                self._matching[key] = self._by_label.matching(namespaces, selector)
            elif namespaces is None:
                self._matching[key] = self._kube.pods_labelled(format_selector(selector))
            else:
                text = format_selector(selector)
                self._matching[key] = [pod for namespace in namespaces for pod in self._kube.pods_in(namespace, text)]
        return self._matching[key]

    def read_workloads(self, pods: Iterable[Pod]) -> None:
        """Asks for many at once, so that `workload`, `pods_of` and `budgets_covering` need not wait for each."""
        # A pod without an owner has no selector, so its siblings would be looked for among all of its namespace.
        owned = {pod.owner: pod for pod in pods if pod.owner}.values()
        in_parallel(lambda pod: self.pods_of(self.workload(pod)), owned)
        if self._all is None:
            in_parallel(self._budgets_in, {pod.namespace for pod in owned})

    def workload(self, pod: Pod) -> Workload:
        if not pod.owner:
            return workload_by_owner(pod)
        return self.workload_under(pod.namespace, pod.detachment.deployment if pod.detachment else pod.owner)

    def workload_under(self, namespace: str, owner: Owner) -> Workload:
        if owner.uid not in self._workloads:
            self._api.check_time(self._deadline, "reading the workloads")
            self._workloads[owner.uid] = read_workload(self._api, namespace, owner)
        return self._workloads[owner.uid]

    def pods_of(self, workload: Workload) -> list[Pod]:
        if workload.uid not in self._of_workload:
            self._of_workload[workload.uid] = self._read_pods_of(workload)
        return self._of_workload[workload.uid]

    def _read_pods_of(self, workload: Workload) -> list[Pod]:
        """Selectors may overlap, so a pod must also be owned as the workload's own are."""
        by_name = workload.controller.kind == "Deployment"
        family = (workload.namespace, workload.controller.name[:_KEPT_OF_A_NAME] if by_name else workload.uid)
        if self._all is not None:
            return [pod for pod in self._by_family[family] if matches(workload.selector or (), pod.labels)]
        found = self.pods_matching(frozenset([workload.namespace]), workload.selector or ())
        return [pod for pod in found if family in _families(pod)]

    def services_selecting(self, namespace: str, label: str) -> dict[str, Selector]:
        services = self._in_namespace(namespace, "services")
        selectors = {service["metadata"]["name"]: service["spec"].get("selector", {}) for service in services}
        return {name: equal_to(selector) for name, selector in selectors.items() if label in selector}

    def quotas(self, namespace: str) -> list[Quota]:
        """Those with scopes are left out. If one of them refuses a successor, its pod stays and the drain waits."""
        found = self._in_namespace(namespace, "resourcequotas")
        return [read_quota(quota) for quota in found if not quota["spec"].keys() & {"scopes", "scopeSelector"}]

    @cached_property
    def _by_label(self) -> PodIndex:
        return PodIndex(self._all or [])

    @cached_property
    def _by_family(self) -> dict[tuple[str, str], list[Pod]]:
        found = defaultdict(list)
        for pod in self._all or []:
            for family in _families(pod):
                found[family].append(pod)
        return found

    def _keep(self, by_node: Mapping[str, list[Pod]]) -> None:
        self._on_node |= by_node
        for pod in (pod for pods in by_node.values() for pod in pods if not pod.finished):
            self.repellers.add(pod)


def _families(pod: Pod) -> list[tuple[str, str]]:
    """Its owner's uid, and the name of the Deployment that its ReplicaSet would be named for."""
    keys = [pod.owner.uid if pod.owner else pod.uid]
    if pod.owner and pod.owner.kind == "ReplicaSet":
        keys.append(pod.owner.name.rpartition("-")[0][:_KEPT_OF_A_NAME])
    return [(pod.namespace, key) for key in keys]
