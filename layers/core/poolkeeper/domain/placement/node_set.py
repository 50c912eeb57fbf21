"""The nodes of a placement, in the order in which they are tried, with a log of which have changed."""

from collections.abc import Iterable
from copy import copy

from poolkeeper.domain.inventory.workloads import KubeNode

Rank = tuple[int, float, str]
_SUPPOSED, _READ, _ROTATED = range(3)


class NodeSet:
    """What is derived from the nodes follows the log, so that one change never costs a pass over all of them."""

    def __init__(self) -> None:
        self.by_name: dict[str, KubeNode] = {}
        self.ranks: dict[str, Rank] = {}
        self.changed: list[str] = []
        self._turn = 0

    def add_read(self, nodes: Iterable[KubeNode]) -> None:
        """The newest come first: they are the emptiest, so most searches read the pods of only one."""
        for node in nodes:
            self.ranks[node.name] = _READ, -node.created_at, node.name
            self.put(node.name, node)

    def try_first(self, name: str) -> None:
        self._turn += 1
        self.ranks[name] = _SUPPOSED, -self._turn, name

    def try_last(self, name: str) -> None:
        self._turn += 1
        self.ranks[name] = _ROTATED, self._turn, name

    def put(self, name: str, node: KubeNode | None) -> None:
        if node:
            self.by_name[name] = node
        else:
            self.by_name.pop(name, None)
        self.changed.append(name)

    def copy(self) -> "NodeSet":
        other = copy(self)
        other.by_name, other.ranks, other.changed = dict(self.by_name), dict(self.ranks), list(self.by_name)
        return other
