"""The scheduler's rules about other pods: affinity, anti-affinity and topology spread."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field

from poolkeeper.domain.inventory.needs import CORDON, HOST_LABEL, Needs, PodTerm, Spread
from poolkeeper.domain.inventory.workloads import KubeNode, Pod
from poolkeeper.domain.placement.node_set import NodeSet

ANTI_AFFINITY = "is ruled out by a pod anti-affinity"


def looks_beyond_its_node(needs: Needs) -> bool:
    """Whether the labels of other nodes decide if a node may have the pod."""
    return bool(needs.affinity or needs.spreads) or any(term.topology_key != HOST_LABEL for term in needs.anti_affinity)


class Domains:
    """The places over which pods are spread. By default even a cordoned node counts as one."""

    def __init__(self, nodes: NodeSet, needs: Needs, spread: Spread) -> None:
        self._nodes, self._needs, self._spread, self._seen = nodes, needs, spread, 0
        self.of_node: dict[str, str] = {}
        self.sizes = Counter[str]()
        self.changes = 0  # It rises whenever a node enters or leaves a domain.

    @staticmethod
    def key(needs: Needs, spread: Spread) -> Hashable:
        """Spreads with the same key have the same domains."""
        selectors = needs.node_selectors if spread.honours_node_affinity else None
        tolerations = needs.tolerations if spread.honours_taints else None
        return (
            spread.pods.topology_key,
            frozenset(one.pods.topology_key for one in needs.spreads),
            selectors,
            tolerations,
        )

    def catch_up(self) -> None:
        changed, self._seen = set(self._nodes.changed[self._seen :]), len(self._nodes.changed)
        for name in changed:
            if (earlier := self.of_node.pop(name, None)) is not None:
                self.sizes[earlier] -= 1
                if not self.sizes[earlier]:
                    del self.sizes[earlier]
            if (node := self._nodes.by_name.get(name)) and self._counts(node):
                self.of_node[name] = node.labels[self._spread.pods.topology_key]
                self.sizes[self.of_node[name]] += 1
            self.changes += self.of_node.get(name) != earlier

    def of_pods(self, pods: Iterable[Pod]) -> dict[str, str]:
        """By uid, the domain of each pod that counts."""
        return {pod.uid: self.of_node[pod.node] for pod in pods if pod.active and pod.node and pod.node in self.of_node}

    def _counts(self, node: KubeNode) -> bool:
        needs, spread = self._needs, self._spread
        labelled = all(other.pods.topology_key in node.labels for other in needs.spreads)
        selected = not spread.honours_node_affinity or needs.selects(node.selectable)
        taints = (*node.taints, CORDON) if node.cordoned else node.taints
        return labelled and selected and not (spread.honours_taints and needs.barred_by(taints))


@dataclass
class Topology:
    """Where the pods are that one pod must be near, apart from, or spread among."""

    near: list[tuple[str, set[str] | None]] = field(default_factory=list)  # None: any node that has the label.
    apart: set[tuple[str, str]] = field(default_factory=set)
    spread_over: list[tuple[str, Callable[[str | None], bool]]] = field(default_factory=list)

    def forbids(self, node: KubeNode, only_by: str | None = None) -> str | None:
        """With `only_by`, only the rules about that label count, so the answer holds for all nodes that share it."""
        labels = node.labels
        near = ((key, places) for key, places in self.near if only_by in (None, key))
        if any(key not in labels or (places is not None and labels[key] not in places) for key, places in near):
            return "is not near the pods that its affinity asks for"
        if self.apart and not self.apart.isdisjoint([(only_by, labels.get(only_by))] if only_by else labels.items()):
            return ANTI_AFFINITY
        if not all(is_open(labels.get(key)) for key, is_open in self.spread_over if only_by in (None, key)):
            return "would break its topology spread"
        return None


def topology_of(
    pod: Pod,
    nodes: Mapping[str, KubeNode],
    selected_by: Callable[[PodTerm], list[Pod]],
    counts_of: Callable[[Spread], tuple[Domains, Counter[str]]],
) -> Topology:
    def places(key: str, pods: Iterable[Pod]) -> set[str]:
        labels = (nodes[other.node].labels for other in pods if other.node and other.node in nodes)
        return {found[key] for found in labels if key in found}

    topology, needs = Topology(), pod.needs
    if terms := needs.affinity:
        # The scheduler counts only the pods that all of the terms select.
        wanted = [p for p in selected_by(terms[0]) if all(term.selects(p.namespace, p.labels) for term in terms)]
        is_first = all(t.selects(pod.namespace, pod.labels) and not places(t.topology_key, wanted) for t in terms)
        staying = [other for other in wanted if other.active]
        topology.near = [(t.topology_key, None if is_first else places(t.topology_key, staying)) for t in terms]
    shunned = [(term, selected_by(term)) for term in needs.anti_affinity]
    topology.apart = {(t.topology_key, place) for t, pods in shunned for place in places(t.topology_key, pods)}
    topology.spread_over = [
        (spread.pods.topology_key, _open_domains(pod, spread, *counts_of(spread))) for spread in needs.spreads
    ]
    return topology


def _open_domains(pod: Pod, spread: Spread, domains: Domains, counts: Counter[str]) -> Callable[[str | None], bool]:
    """A domain without any of the pods, such as an emptied node, holds the others' count down."""
    least = min(counts.values()) if len(counts) == len(domains.sizes) >= spread.min_domains else 0
    most = spread.max_skew + least - spread.pods.selects(pod.namespace, pod.labels)
    return lambda domain: domain is not None and domain in domains.sizes and counts[domain] <= most
