"""The one answer to "where could this pod run?", for plans, for drains and for the autoscaler.

It may find no place where the scheduler would, but never one where the scheduler would not.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace
from functools import partial

from poolkeeper.domain.inventory.needs import HOST_LABEL, NODE_NAME, ZONE_LABEL, Needs, PodTerm, Spread
from poolkeeper.domain.inventory.reading import NODES_OF_A_SMALL_CLUSTER, Reading
from poolkeeper.domain.inventory.workloads import KubeNode, Pod, Workload
from poolkeeper.domain.placement.filters import cannot_attach, demands_of, too_full, unsuited
from poolkeeper.domain.placement.shortlist import Shortlist, Zone
from poolkeeper.domain.placement.supposed import SupposedCluster
from poolkeeper.domain.placement.topology import ANTI_AFFINITY, Domains, Topology, looks_beyond_its_node, topology_of

# Each has an entry for every node, so they must not pile up where every pod is of another kind.
_SHORTLISTS_KEPT = 200


@dataclass(frozen=True)
class Place:
    node: str | None
    why_none: str = ""


@dataclass
class _Search:
    """One pod's search, and why the nodes that were asked have said no."""

    pod: Pod
    here: KubeNode | None
    beside_itself: bool
    reasons: Counter[str]
    topology: Topology | None = None


@dataclass(frozen=True)
class _Counted:
    """The pods of a topology spread that were read, and have not moved."""

    as_of: tuple[int, int]
    domain_of: dict[str, str]  # By uid.
    counts: Counter[str]


class Placement(SupposedCluster):
    def __init__(
        self,
        reading: Reading,
        pool: str | None = None,
        check_time: Callable[[], None] = lambda: None,
        heeds_every_label: bool = False,
    ) -> None:
        """With `pool`, the other nodes of a large cluster are read only once that pool's cannot answer a question.

        In a large cluster, all pods are read for the sake of their anti-affinities only before a move to another zone.
        With `heeds_every_label` they are before a move to any new label, which is too dear for each pass of a drain.
        """
        super().__init__(reading, pool)
        self._check_time, self._heeds_every_label = check_time, heeds_every_label
        self._begin_searches()

    def _begin_searches(self) -> None:
        self._all_open = Shortlist(self._nodes)
        self._shortlists: dict[Hashable, Shortlist] = {}
        self._domains: dict[Hashable, Domains] = {}
        self._counted: dict[tuple[Domains, PodTerm], _Counted] = {}

    def copy(self) -> "Placement":
        other = super().copy()
        other._begin_searches()
        return other

    def find(self, pod: Pod, beside_itself: bool = False, among: Iterable[str] | None = None) -> Place:
        """A node for the pod's successor. With `beside_itself`, the pod still runs while its successor starts."""
        self._check_time()
        self.include([pod.node] if pod.node else [])
        search = _Search(pod, self.nodes.get(pod.node or ""), beside_itself, Counter())
        if node := self._first_of_all(search) if among is None else self._first_among(search, among):
            return Place(node)
        reasons = +search.reasons
        told = (
            f"{count} of them {why}" if len(reasons) > 1 else f"each {why}" for why, count in reasons.most_common(3)
        )
        return Place(None, f"of the other nodes, {'; '.join(told)}" if reasons else "no other node takes pods")

    def empty(self, node: str, pods: Iterable[Pod]) -> bool:
        """Moves these pods off the node, and cordons it. If one of them has no place, it changes nothing."""
        self.include([node])
        with self.supposing() as keep:
            self.cordon(node)
            for pod in sorted(pods, key=by_size):
                if not (found := self.find(pod).node):
                    return False
                self.move(pod, found)
            keep()
        return True

    def _first_among(self, search: _Search, names: Iterable[str]) -> str | None:
        zone = search.here.labels.get(ZONE_LABEL) if search.here else None
        nodes = (self.nodes[name] for name in names if name in self.nodes)
        for node in sorted(nodes, key=lambda node: node.labels.get(ZONE_LABEL) != zone):
            if node is not search.here and node.takes_pods:
                if not (why := self._unfit(search.pod, node) or self._unwelcome(search, node)):
                    return node.name
                search.reasons[why] += 1
        return None

    def _first_of_all(self, search: _Search) -> str | None:
        """The pod's own zone comes first, and within it the nodes that have been read."""
        pod, own_zone = search.pod, search.here.labels.get(ZONE_LABEL) if search.here else None
        if not self.has_all_nodes and search.here and not looks_beyond_its_node(pod.needs):
            if node := self._first_in(search, self._shortlist(pod), {own_zone}):
                return node
            search.reasons, search.topology = Counter(), None
        self.read_all_nodes()
        shortlist = self._shortlist(pod)
        for zones in ({own_zone}, shortlist.open.keys() - {own_zone}):
            if node := self._first_in(search, shortlist, zones):
                return node
        for why, names in shortlist.refused.items():
            if names:
                # The words may name a claim of the pod that was refused first, so they are asked for again.
                own_words = unsuited(pod, self.nodes[next(iter(names))], self.reading) or why
                search.reasons[own_words] += len(names) - (pod.node in names)
        return None

    def _first_in(self, search: _Search, shortlist: Shortlist, zones: set[Zone]) -> str | None:
        counted = Counter[Zone]()

        def takes(node: KubeNode) -> bool:
            if node is search.here:
                return False
            self._check_time()
            if why := self._unfit(search.pod, node):
                shortlist.refuse(node, why)
                return False
            if not (why := self._unwelcome(search, node)):
                return True
            zone, count = node.labels.get(ZONE_LABEL), 1
            if search.topology and search.topology.forbids(node, only_by=ZONE_LABEL) == why:
                zones.remove(zone)
                count = len(shortlist.open[zone]) - (search.pod.node in shortlist.open[zone]) - counted[zone]
            search.reasons[why] += count
            counted[zone] += count
            return False

        return shortlist.first(zones, takes)

    def _shortlist(self, pod: Pod) -> Shortlist:
        if not (shortlist := self._shortlists.pop(kind := demands_of(pod, self.reading), None)):
            shortlist = self._all_open.for_another_kind()
            if len(self._shortlists) >= _SHORTLISTS_KEPT:
                del self._shortlists[next(iter(self._shortlists))]
        self._shortlists[kind] = shortlist  # The one that was used longest ago is now the first.
        shortlist.catch_up()
        return shortlist

    def _unfit(self, pod: Pod, node: KubeNode) -> str | None:
        """What keeps off every pod with the same demands, until the node changes or a pod leaves it."""
        return unsuited(pod, node, self.reading) or too_full(pod, node, self.occupants(node.name, pod))

    def _unwelcome(self, search: _Search, node: KubeNode) -> str | None:
        """What keeps off this very pod, because of the pods that are there or nearby."""
        pod = search.pod
        if why := cannot_attach(pod, node.name, self.occupants(node.name, pod).pods, self.reading):
            return why
        if looks_beyond_its_node(pod.needs):
            self.read_all_nodes()
        if not self.has_all_pods and self._enters_another_domain(search.here, node):
            self.read_all_pods()
        search.topology = search.topology or self._topology(search)
        return search.topology.forbids(node) or self._repelled(search, node)

    def _enters_another_domain(self, here: KubeNode | None, there: KubeNode) -> bool:
        """No pod keeps ours out of a zone or rack that it is in already. In another, a pod on any node could."""
        here = here and self.as_read.get(here.name, here)  # A label that it is only supposed to get proves nothing.
        is_small = self.has_all_nodes and len(self.nodes) <= NODES_OF_A_SMALL_CLUSTER
        keys = there.labels.keys() if is_small or self._heeds_every_label else there.labels.keys() & {ZONE_LABEL}
        new = {(key, there.labels[key]) for key in keys if not here or here.labels.get(key) != there.labels[key]}
        if not self.has_all_nodes and all(key == HOST_LABEL for key, _ in new):
            return False
        return any(self.is_on_another_node(label, there) for label in new)

    def _stays(self, other: Pod, search: _Search) -> bool:
        return not self.has_moved(other) and (search.beside_itself or other.uid != search.pod.uid)

    def _topology(self, search: _Search) -> Topology:
        def selected_by(term: PodTerm) -> list[Pod]:
            return [other for other in self.pods_matching(term) if not other.finished and self._stays(other, search)]

        return topology_of(search.pod, self.nodes, selected_by, partial(self._counts_of, search))

    def _counts_of(self, search: _Search, spread: Spread) -> tuple[Domains, Counter[str]]:
        """A drain asks hundreds of times and moves no pod meanwhile, so it counts a large workload only once."""
        domains, term = self._domains_of(search.pod.needs, spread), spread.pods
        as_of, known = (domains.changes, self._moves), self._counted.get((domains, term))
        if not known or known.as_of != as_of:
            read = self.reading.pods_matching(term.namespaces, term.selector)
            domain_of = domains.of_pods(pod for pod in read if not self.has_moved(pod))
            known = self._counted[domains, term] = _Counted(as_of, domain_of, Counter(domain_of.values()))
        counts, added = known.counts.copy(), self._added_by_label.matching(term.namespaces, term.selector)
        for pod in added:
            if pod.active and pod.node in domains.of_node and self._stays(pod, search):
                counts[domains.of_node[pod.node]] += 1
        if not search.beside_itself and (own := known.domain_of.get(search.pod.uid)) is not None:
            counts[own] -= 1
            if not counts[own]:
                del counts[own]
        return domains, counts

    def _domains_of(self, needs: Needs, spread: Spread) -> Domains:
        if (key := Domains.key(needs, spread)) not in self._domains:
            self._domains[key] = Domains(self._nodes, needs, spread)
        self._domains[key].catch_up()
        return self._domains[key]

    def _repelled(self, search: _Search, node: KubeNode) -> str | None:
        """Anti-affinity binds both ways, so other pods' rules keep this one away too."""
        for term, others in self.repellers_of(search.pod):
            if place := node.labels.get(term.topology_key):
                hosts = (self.nodes.get(other.node or "") for other in others if self._stays(other, search))
                if any(host and host.labels.get(term.topology_key) == place for host in hosts):
                    return ANTI_AFFINITY
        return None


def by_size(pod: Pod) -> tuple[int, int, int, str]:
    """The order in which pods are placed: the largest first."""
    return -pod.needs.gpus, -pod.needs.millicpu, -pod.needs.memory_mib, str(pod)


def successor_of(pod: Pod, workload: Workload) -> Pod:
    """An operator that ties a pod to one node will tie its successor to another, or want none."""
    if workload.understood:
        return pod
    selectors = pod.needs.node_selectors
    loose = tuple(tuple(r for r in selector if r.key not in (HOST_LABEL, NODE_NAME)) for selector in selectors)
    return replace(pod, needs=replace(pod.needs, node_selectors=loose))
