"""The nodes that are still worth asking for one kind of pod.

Nodes only fill up unless they change, so one that has turned such a pod away is not asked again until then. That keeps
the search for many pods' places linear in the size of the cluster.
"""

import heapq
from collections import defaultdict
from collections.abc import Callable
from copy import copy

from poolkeeper.domain.inventory.needs import ZONE_LABEL
from poolkeeper.domain.inventory.workloads import KubeNode
from poolkeeper.domain.placement.node_set import NodeSet, Rank

Zone = str | None


class Shortlist:
    def __init__(self, nodes: NodeSet) -> None:
        self._nodes, self._seen = nodes, 0
        self.open: dict[Zone, set[str]] = defaultdict(set)
        self.refused: dict[str, set[str]] = defaultdict(set)  # By the reason.
        # A queue may still hold a node that is no longer open, or under a rank that it no longer has.
        self._queues: dict[Zone, list[Rank]] = defaultdict(list)

    def catch_up(self) -> None:
        nodes = self._nodes
        changed, self._seen = set(nodes.changed[self._seen :]), len(nodes.changed)
        if not changed:
            return
        for names in (*self.open.values(), *self.refused.values()):
            names -= changed
        for name in changed:
            if (node := nodes.by_name.get(name)) and node.takes_pods:
                zone = node.labels.get(ZONE_LABEL)
                self.open[zone].add(name)
                heapq.heappush(self._queues[zone], nodes.ranks[name])

    def refuse(self, node: KubeNode, why: str) -> None:
        self.open[node.labels.get(ZONE_LABEL)].discard(node.name)
        self.refused[why].add(node.name)

    def first(self, zones: set[Zone], takes: Callable[[KubeNode], bool]) -> str | None:
        """Asks the open nodes of these zones in their order. `takes` may refuse a node, or drop a zone from the set."""
        asked: dict[str, Zone] = {}
        try:
            while heads := [(self._queues[zone][0], zone) for zone in zones if self._queues[zone]]:
                zone = min(heads, key=lambda head: head[0])[1]
                rank = heapq.heappop(self._queues[zone])
                if (name := rank[2]) in asked or name not in self.open[zone]:
                    continue
                if rank < self._nodes.ranks[name]:
                    heapq.heappush(self._queues[zone], self._nodes.ranks[name])
                    continue
                asked[name] = zone
                if takes(self._nodes.by_name[name]):
                    return name
            return None
        finally:
            for name, zone in asked.items():
                if name in self.open[zone]:
                    heapq.heappush(self._queues[zone], self._nodes.ranks[name])

    def for_another_kind(self) -> "Shortlist":
        """Only of a list that has refused no node. Copying it is much faster than going through the nodes again."""
        self.catch_up()
        other = copy(self)
        other.open = defaultdict(set, {zone: set(names) for zone, names in self.open.items()})
        other._queues = defaultdict(list, {zone: list(queue) for zone, queue in self._queues.items()})
        other.refused = defaultdict(set)
        return other
