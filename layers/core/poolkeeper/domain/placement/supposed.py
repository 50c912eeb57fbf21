"""A cluster as it was read, with the launches, cordons and moves that its user supposes on top."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from typing import Self

from poolkeeper.domain.inventory.label_index import PodIndex, Repellers
from poolkeeper.domain.inventory.needs import PodTerm
from poolkeeper.domain.inventory.reading import Reading
from poolkeeper.domain.inventory.workloads import KubeNode, Pod
from poolkeeper.domain.placement.filters import Occupants, lowest_priority_that_stays
from poolkeeper.domain.placement.node_set import NodeSet


class SupposedCluster:
    def __init__(self, reading: Reading, pool: str | None) -> None:
        self.reading, self.has_all_pods = reading, False
        first, self.has_all_nodes = reading.nodes_to_start_from(pool) if pool else (reading.nodes, True)
        self.as_read = dict(first)  # The nodes that have been read so far, without what is supposed.
        self._nodes = NodeSet()
        self._nodes.add_read(first.values())
        self._gone: set[str] = set()
        self._moves = 0  # It rises whenever a pod leaves, or comes back.
        self._start_from({})

    def _start_from(self, added: Mapping[str, list[Pod]]) -> None:
        self._added = defaultdict(list, {node: list(pods) for node, pods in added.items()})
        self._added_by_label = PodIndex(pod for pods in added.values() for pod in pods)
        self._added_repellers = Repellers(pod for pods in added.values() for pod in pods)
        self._occupants: dict[str, dict[float, Occupants]] = defaultdict(dict)
        self._label_counts: Counter[tuple[str, str]] | None = None
        self._undo: list[Callable[[], None]] | None = None

    @property
    def nodes(self) -> Mapping[str, KubeNode]:
        return self._nodes.by_name

    def copy(self) -> Self:
        """It takes as long as the cluster is large. For a few changes, `supposing` is quicker."""
        other = copy(self)
        other.as_read, other._nodes, other._gone = dict(self.as_read), self._nodes.copy(), set(self._gone)
        other._start_from(self._added)
        return other

    @contextmanager
    def supposing(self) -> Iterator[Callable[[], None]]:
        """The changes that are made within it are undone at its end, unless what it yields has been called."""
        assert self._undo is None
        undo = self._undo = []
        try:
            yield undo.clear
        finally:
            self._undo = None
            for step in reversed(undo):
                step()

    def include(self, names: Iterable[str]) -> None:
        """An adopted group's nodes lack their pool's label, and so are found only among all nodes."""
        if not self.has_all_nodes and any(name not in self._nodes.ranks for name in names):
            self.read_all_nodes()

    def read_all_nodes(self) -> None:
        if not self.has_all_nodes:
            further = {name: node for name, node in self.reading.nodes.items() if name not in self.as_read}
            self.as_read |= further
            self._nodes.add_read(further.values())
            self.has_all_nodes, self._label_counts = True, None

    def read_all_pods(self) -> None:
        self.read_all_nodes()
        self.reading.read_all_pods()
        self.has_all_pods = True
        self._occupants.clear()

    def add_node(self, node: KubeNode) -> None:
        """A node that has yet to be launched. It comes with the pods of its DaemonSets."""
        self._nodes.try_first(node.name)
        self._put(node.name, node)
        for found in self.reading.daemon_sets:
            if found.needs.accepts(node.selectable, node.taints):
                self.add(Pod(found.name.partition("/")[0], found.name, needs=found.needs), node.name)

    def cordon(self, node: str) -> None:
        if node in self.nodes:
            self._put(node, replace(self.nodes[node], cordoned=True))

    def rotate(self, node: str) -> None:
        """Tries this node last from now on, which spreads pods much as the scheduler does."""
        self._nodes.try_last(node)

    def relabel(self, node: str, labels: Mapping[str, str]) -> None:
        self._put(node, replace(self.nodes[node], labels=labels))
        self._label_counts = None

    def remove_node(self, node: str) -> None:
        self._put(node, None)

    def add(self, pod: Pod, node: str) -> None:
        """A successor of the pod lands on the node."""
        successor = replace(pod, uid=f"after {pod.uid}", node=node, gone_by=None)
        self._added[node].append(successor)
        self._added_by_label.add(successor)
        self._added_repellers.add(successor)
        self._occupants.pop(node, None)

        def undo() -> None:
            self._added[node].pop()
            self._added_by_label.remove_newest(successor)
            self._added_repellers.remove_newest(successor)
            self._has_more_room(node)

        self._on_undo(undo)

    def move(self, pod: Pod, node: str | None) -> None:
        def undo() -> None:
            self._gone.remove(pod.uid)
            self._moves += 1
            self._occupants.pop(pod.node or "", None)

        if pod.uid not in self._gone:
            self._gone.add(pod.uid)
            self._moves += 1
            self._has_more_room(pod.node or "")
            self._on_undo(undo)
        if node:
            self.add(pod, node)

    def has_moved(self, pod: Pod) -> bool:
        return pod.uid in self._gone

    def pods_on(self, node: str) -> list[Pod]:
        self.include([node])
        read = self.reading.pods_on(node) if node in self.as_read else ()
        return [pod for pod in (*read, *self._added.get(node, ())) if pod.uid not in self._gone]

    def occupants(self, node: str, newcomer: Pod) -> Occupants:
        """Those that would not make way for the newcomer."""
        known, lowest = self._occupants[node], lowest_priority_that_stays(newcomer)
        if lowest not in known:
            known[lowest] = Occupants([p for p in self.pods_on(node) if not p.finished and p.needs.priority >= lowest])
        return known[lowest]

    @property
    def pending(self) -> list[Pod]:
        return [pod for pod in self.reading.pending if pod.uid not in self._gone]

    def pods_matching(self, term: PodTerm) -> list[Pod]:
        """Those that have moved are among them, beside their successors."""
        read = self.reading.pods_matching(term.namespaces, term.selector)
        return [*read, *self._added_by_label.matching(term.namespaces, term.selector)]

    def repellers_of(self, pod: Pod) -> list[tuple[PodTerm, list[Pod]]]:
        return [*self.reading.repellers.against(pod), *self._added_repellers.against(pod)]

    def is_on_another_node(self, label: tuple[str, str], node: KubeNode) -> bool:
        """Only real nodes count, because the pods of a supposed one are all known."""
        self.read_all_nodes()
        if self._label_counts is None:
            real = (self.nodes.get(name, as_read) for name, as_read in self.as_read.items())
            self._label_counts = Counter(found for one in real for found in one.labels.items())
        return self._label_counts[label] > (node.name in self.as_read)

    def _put(self, name: str, node: KubeNode | None) -> None:
        earlier = self.nodes.get(name)
        self._nodes.put(name, node)
        self._on_undo(lambda: self._nodes.put(name, earlier))

    def _has_more_room(self, name: str) -> None:
        self._occupants.pop(name, None)
        if (node := self.nodes.get(name)) and node.takes_pods:
            self._nodes.changed.append(name)

    def _on_undo(self, step: Callable[[], None]) -> None:
        if self._undo is not None:
            self._undo.append(step)
