"""The built-in autoscaler's questions to the placement model."""

from collections.abc import Callable, Sequence
from functools import cached_property

from poolkeeper.domain.inventory.reading import Reading
from poolkeeper.domain.inventory.workloads import KubeNode, Pod
from poolkeeper.domain.placement.new_nodes import new_node
from poolkeeper.domain.placement.placement import Placement, successor_of
from poolkeeper.domain.pool.spec import PoolSpec
from poolkeeper.domain.rollout.drain import is_drained, will_block
from poolkeeper.domain.rollout.keepers import LocalVolumes


class Room:
    def __init__(self, reading: Reading, spec: PoolSpec, check_time: Callable[[], None] = lambda: None) -> None:
        self._reading, self._spec, self._placement = reading, spec, Placement(reading, spec.name, check_time)

    def can_go(self, name: str) -> bool:
        """Whether the node can be drained with no one to help. If so, later answers take it as gone."""
        reading, drain = self._reading, self._spec.options().drain
        pods = [pod for pod in self._placement.pods_on(name) if pod.active and is_drained(pod, drain)]
        if not (node := self._placement.as_read.get(name)) or self._local_volumes.on(node):
            return False
        if any(pod.unsafe_to_evict for pod in pods):
            return False
        if not drain.force and any(will_block(pod, reading, drain) for pod in pods):
            return False
        return self._placement.empty(name, (successor_of(pod, reading.workload(pod)) for pod in pods if pod.owner))

    def starves(self, waiting: Sequence[Pod], like: KubeNode | None) -> bool:
        """A pod that not even a new node would hold does not count: no launch could help it."""
        grown, spec = self._placement.copy(), self._spec
        new = [new_node(f"new in {zone}", zone, spec, spec, like, None) for zone in spec.availability_zones]
        for node in new:
            grown.add_node(node)
        names = [node.name for node in new]
        return any(grown.find(pod, among=names).node and not self._placement.find(pod).node for pod in waiting)

    @cached_property
    def _local_volumes(self) -> LocalVolumes:
        return LocalVolumes(self._reading)
