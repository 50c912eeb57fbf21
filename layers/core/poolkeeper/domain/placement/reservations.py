"""Keeping the evictions of one moment from taking each other's places.

The scheduler may put each successor on any node that fits it, in any order. So a pod's place counts only if it would
still fit there after every other successor that could go to that node has done so.
"""

from poolkeeper.domain.inventory.workloads import Owner, Pod
from poolkeeper.domain.placement.filters import lowest_priority_that_stays, unsuited
from poolkeeper.domain.placement.placement import Placement


class Reservations:
    def __init__(self, placement: Placement) -> None:
        self._placement = placement
        self._pods: list[Pod] = []
        self._nodes: set[str] = set()

    def add(self, pod: Pod, node: str) -> None:
        self._pods.append(pod)
        self._nodes.add(node)

    def has_any_of(self, owner: Owner | None) -> bool:
        return any(pod.owner == owner for pod in self._pods)

    def admit(self, pod: Pod, node: str, beside_itself: bool = False) -> bool:
        """Whether the pod's place is safe from the others, and theirs from it."""
        for name in self._nodes | {node}:
            if name != node and not self._could_take(name, pod):
                continue
            slots, lowest = self._placement.nodes[name].allocatable.get("pods", 0), lowest_priority_that_stays(pod)
            with self._placement.supposing():
                for rival in self._pods:
                    if self._could_take(name, rival):
                        self._placement.add(rival, name)
                        slots -= rival.needs.priority >= lowest
                        if slots <= 0:
                            return False  # Thousands may be pending, and the rest would only confirm it.
                if not self._placement.find(pod, beside_itself, among=[name]).node:
                    return False
        return True

    def _could_take(self, node: str, pod: Pod) -> bool:
        return not unsuited(pod, self._placement.nodes[node], self._placement.reading)
