"""The one answer to "where could this pod run?", for plans, for drains and for the autoscaler.

It may find no place where the scheduler would, but never one where the scheduler would not.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from copy import copy
from dataclasses import dataclass, replace

from poolkeeper.domain.inventory.needs import HOST_LABEL, NODE_NAME, ZONE_LABEL, PodTerm
from poolkeeper.domain.inventory.reading import Reading
from poolkeeper.domain.inventory.workloads import KubeNode, Pod, Workload
from poolkeeper.domain.placement.filters import Topology, cannot_attach, too_full, topology_of, unsuited

# In a larger cluster, reading every pod is too dear to do for the sake of an anti-affinity on a label of one's own.
_NODES_OF_A_SMALL_CLUSTER = 50


@dataclass(frozen=True)
class Place:
    node: str | None
    why_none: str = ""


class Placement:
    """A cluster as it was read, with the moves that its user supposes on top."""

    def __init__(self, reading: Reading) -> None:
        self.reading = reading
        # The newest nodes come first: they are the emptiest, so most searches read the pods of only one.
        self.nodes = {n.name: n for n in sorted(reading.nodes.values(), key=lambda node: (-node.created_at, node.name))}
        self._added: dict[str, list[Pod]] = defaultdict(list)
        self._gone: set[str] = set()

    def add_node(self, node: KubeNode) -> None:
        """A node that has yet to be launched. It comes with the pods of its DaemonSets."""
        self.nodes = {node.name: node, **self.nodes}
        for found in self.reading.daemon_sets:
            if found.needs.accepts(node.selectable, node.taints):
                self.add(Pod(found.name.partition("/")[0], found.name, needs=found.needs), node.name)

    def cordon(self, node: str) -> None:
        if node in self.nodes:
            self.nodes[node] = replace(self.nodes[node], cordoned=True)

    def rotate(self, node: str) -> None:
        """Tries this node last from now on, which spreads pods much as the scheduler does."""
        self.nodes[node] = self.nodes.pop(node)

    def relabel(self, node: str, labels: Mapping[str, str]) -> None:
        self.nodes[node] = replace(self.nodes[node], labels=labels)

    def remove_node(self, node: str) -> None:
        self.nodes.pop(node, None)

    def add(self, pod: Pod, node: str) -> None:
        """A successor of the pod lands on the node."""
        self._added[node].append(replace(pod, uid=f"after {pod.uid}", node=node, gone_by=None))

    def move(self, pod: Pod, node: str | None) -> None:
        self._gone.add(pod.uid)
        if node:
            self.add(pod, node)

    def pods_on(self, node: str) -> list[Pod]:
        return [pod for pod in (*self.reading.pods_on(node), *self._added.get(node, ())) if pod.uid not in self._gone]

    @property
    def pending(self) -> list[Pod]:
        return [pod for pod in self.reading.pending if pod.uid not in self._gone]

    def copy(self) -> "Placement":
        other = copy(self)
        other.nodes, other._gone = dict(self.nodes), set(self._gone)
        other._added = defaultdict(list, {node: list(pods) for node, pods in self._added.items()})
        return other

    def find(self, pod: Pod, beside_itself: bool = False, among: Iterable[str] | None = None) -> Place:
        """A node for the pod's successor. With `beside_itself`, the pod still runs while its successor starts."""
        ignored = self._gone if beside_itself else self._gone | {pod.uid}
        here = self.nodes.get(pod.node or "")
        zone = here.labels.get(ZONE_LABEL) if here else None
        nodes = (self.nodes[name] for name in (self.nodes if among is None else among) if name in self.nodes)
        reasons, topology = Counter[str](), None
        for node in sorted(nodes, key=lambda node: node.labels.get(ZONE_LABEL) != zone):
            if node is here or not node.takes_pods:
                continue
            if not (why := unsuited(pod, node, self.reading)):
                why = self._too_full(pod, node, ignored)
            if not why:
                if self._enters_another_domain(here, node):
                    self.reading.read_all_pods()
                topology = topology or self._topology(pod, ignored)
                why = topology.forbids(node) or self._repelled(pod, node, ignored)
            if not why:
                return Place(node.name)
            reasons[why] += 1
        told = (
            f"{count} of them {why}" if len(reasons) > 1 else f"each {why}" for why, count in reasons.most_common(3)
        )
        return Place(None, f"of the other nodes, {'; '.join(told)}" if reasons else "no other node takes pods")

    def empty(self, node: str, pods: Iterable[Pod]) -> bool:
        """Moves these pods off the node. Returns whether each has found a place."""
        self.cordon(node)
        for pod in sorted(pods, key=by_size):
            if not (found := self.find(pod).node):
                return False
            self.move(pod, found)
        return True

    def _enters_another_domain(self, here: KubeNode | None, there: KubeNode) -> bool:
        """No pod keeps ours out of a zone or rack that it is in already. In another, a pod on any node could."""
        keys = there.labels if len(self.nodes) <= _NODES_OF_A_SMALL_CLUSTER else there.labels.keys() & {ZONE_LABEL}
        new = {(key, there.labels[key]) for key in keys if not here or here.labels.get(key) != there.labels[key]}
        others = (node for node in self.nodes.values() if node is not there)
        return bool(new) and any(not new.isdisjoint(node.labels.items()) for node in others)

    def _too_full(self, pod: Pod, node: KubeNode, ignored: Collection[str]) -> str | None:
        found = self.pods_on(node.name)
        # A negative priority marks the placeholders that keep spare room, and the scheduler preempts those.
        yields = min(0, pod.needs.priority) if pod.needs.preempts else -math.inf
        neighbours = [p for p in found if not p.finished and p.uid not in ignored and p.needs.priority >= yields]
        return too_full(pod, node, neighbours) or cannot_attach(pod, node.name, neighbours, self.reading)

    def _topology(self, pod: Pod, ignored: Collection[str]) -> Topology:
        def selected_by(term: PodTerm) -> list[Pod]:
            added = (p for pods in self._added.values() for p in pods if term.selects(p.namespace, p.labels))
            found = (*self.reading.pods_matching(term.namespaces, term.selector), *added)
            return [other for other in found if not other.finished and other.uid not in ignored]

        return topology_of(pod, self.nodes, selected_by)

    def _repelled(self, pod: Pod, node: KubeNode, ignored: Collection[str]) -> str | None:
        """Anti-affinity binds both ways, so other pods' rules keep this one away too."""
        added = ((term, [p]) for pods in self._added.values() for p in pods for term in p.needs.anti_affinity)
        for term, others in (*self.reading.anti_affinities.items(), *added):
            if (place := node.labels.get(term.topology_key)) and term.selects(pod.namespace, pod.labels):
                hosts = (self.nodes[p.node] for p in others if p.node and p.node in self.nodes and p.uid not in ignored)
                if any(host.labels.get(term.topology_key) == place for host in hosts):
                    return "is ruled out by a pod anti-affinity"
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
