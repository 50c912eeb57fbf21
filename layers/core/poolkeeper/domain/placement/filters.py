"""The scheduler's hard rules. Each says why a pod cannot run on a node, or returns None if it can."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from poolkeeper.domain.inventory.needs import CORDON, PodTerm, Spread
from poolkeeper.domain.inventory.reading import Reading
from poolkeeper.domain.inventory.workloads import BoundVolume, KubeNode, Pod


def unsuited(pod: Pod, node: KubeNode, reading: Reading) -> str | None:
    """What keeps the pod off the node however empty that is."""
    if not pod.needs.selects(node.selectable):
        return "does not match its node selector or affinity"
    if taint := pod.needs.barred_by(node.taints):
        return f"has the taint {taint.key}"
    for claim in pod.claims:
        # A claim that is not bound yet gets its volume wherever the pod goes.
        if (volume := reading.volumes.get(claim)) and not volume.reaches(node):
            return f"cannot reach the volume of claim {claim}"
    return None


def too_full(pod: Pod, node: KubeNode, neighbours: Sequence[Pod]) -> str | None:
    if len(neighbours) >= node.allocatable.get("pods", 0):
        return "has no pod slot left"
    for name, asked in pod.needs.resources.items():
        if asked + sum(other.needs.resources.get(name, 0) for other in neighbours) > node.allocatable.get(name, 0):
            return f"has too little {name}"
    for port in pod.needs.host_ports:
        if any(port.clashes_with(taken) for other in neighbours for taken in other.needs.host_ports):
            return f"has host port {port.port} in use"
    return None


def cannot_attach(pod: Pod, node: str, neighbours: Sequence[Pod], reading: Reading) -> str | None:
    def attached(pods: Iterable[Pod]) -> list[BoundVolume]:
        claims = {claim for one in pods for claim in (*one.claims, *one.scratch_claims)}
        return [volume for claim in claims if (volume := reading.volumes.get(claim)) and volume.driver]

    for driver in {volume.driver for volume in attached([pod])}:
        limit = reading.attach_limits.get(node, {}).get(driver)
        if limit is not None and sum(volume.driver == driver for volume in attached([pod, *neighbours])) > limit:
            return f"can attach no more volumes of {driver}"
    return None


@dataclass
class Topology:
    """Where the pods are that one pod must be near, apart from, or spread among."""

    near: list[tuple[str, set[str] | None]] = field(default_factory=list)  # None: any node that has the label.
    apart: set[tuple[str, str]] = field(default_factory=set)
    spread_over: list[tuple[str, set[str]]] = field(default_factory=list)

    def forbids(self, node: KubeNode) -> str | None:
        labels = node.labels
        if any(key not in labels or (places is not None and labels[key] not in places) for key, places in self.near):
            return "is not near the pods that its affinity asks for"
        if self.apart and not self.apart.isdisjoint(labels.items()):
            return "is ruled out by a pod anti-affinity"
        if any(labels.get(key) not in places for key, places in self.spread_over):
            return "would break its topology spread"
        return None


def topology_of(
    pod: Pod,
    nodes: Mapping[str, KubeNode],
    selected_by: Callable[[PodTerm], list[Pod]],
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
        (spread.pods.topology_key, _open_domains(pod, spread, nodes.values(), selected_by(spread.pods)))
        for spread in needs.spreads
    ]
    return topology


def _open_domains(pod: Pod, spread: Spread, nodes: Iterable[KubeNode], pods: list[Pod]) -> set[str]:
    """By default even a cordoned node counts as a domain, so an emptied one holds the others' count down."""
    needs, on_node, counts = pod.needs, Counter(other.node for other in pods if other.active), Counter[str]()
    for node in nodes:
        labelled = all(other.pods.topology_key in node.labels for other in needs.spreads)
        selected = not spread.honours_node_affinity or needs.selects(node.selectable)
        taints = (*node.taints, CORDON) if node.cordoned else node.taints
        if labelled and selected and not (spread.honours_taints and needs.barred_by(taints)):
            counts[node.labels[spread.pods.topology_key]] += on_node[node.name]
    least = min(counts.values()) if len(counts) >= spread.min_domains else 0
    itself = spread.pods.selects(pod.namespace, pod.labels)
    return {domain for domain, count in counts.items() if count + itself - least <= spread.max_skew}
