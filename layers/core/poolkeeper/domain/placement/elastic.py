"""A pool that will grow for pods that are pending, as far as its maximum and its instance type let it."""

from dataclasses import dataclass, field

from poolkeeper.domain.inventory.workloads import Pod
from poolkeeper.domain.names import POOL_LABEL
from poolkeeper.domain.placement.new_nodes import may_be_provided, new_node
from poolkeeper.domain.placement.placement import Placement
from poolkeeper.domain.pool.facts import InstanceType
from poolkeeper.domain.pool.spec import PoolSpec


@dataclass
class ElasticPool:
    spec: PoolSpec
    kind: InstanceType | None  # The smallest that a new node may be.
    _grown: Placement | None = None  # Its nodes are only likely, so they stay out of the plan's own placement.
    _added: list[str] = field(default_factory=list)

    def takes(self, pod: Pod, placement: Placement) -> bool:
        """If so, later answers count the pod as being there."""
        spec, reading = self.spec, placement.reading
        if spec.traits.provisions_for_pods:
            return may_be_provided(pod, reading, spec, None)
        grown = self._grown = self._grown or placement.copy()
        node = grown.find(pod, among=self._added).node if self._added else None
        like = next((one for one in reading.nodes.values() if one.labels.get(POOL_LABEL) == spec.name), None)
        for zone in spec.availability_zones:
            if not node and spec.size + len(self._added) < spec.bounds[1]:
                name = f"added node {len(self._added)} of {spec.name}"
                grown.add_node(new_node(name, zone, spec, spec if like else None, like, self.kind))
                if node := grown.find(pod, among=[name]).node:
                    self._added.append(name)
                else:
                    grown.remove_node(name)
        if node:
            grown.move(pod, node)
        return node is not None
