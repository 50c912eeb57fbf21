"""The scheduler's hard rules. Each says why a pod cannot run on a node, or returns None if it can."""

import math
from collections.abc import Hashable, Iterable, Sequence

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


class Occupants:
    """The pods on one node, and what they have asked for in all."""

    def __init__(self, pods: list[Pod]) -> None:
        self.pods = pods
        self.used: dict[str, int] = {}
        for pod in pods:
            for name, amount in pod.needs.resources.items():
                self.used[name] = self.used.get(name, 0) + amount


def too_full(pod: Pod, node: KubeNode, occupants: Occupants) -> str | None:
    if len(occupants.pods) >= node.allocatable.get("pods", 0):
        return "has no pod slot left"
    for name, asked in pod.needs.resources.items():
        if asked + occupants.used.get(name, 0) > node.allocatable.get(name, 0):
            return f"has too little {name}"
    for port in pod.needs.host_ports:
        if any(port.clashes_with(taken) for other in occupants.pods for taken in other.needs.host_ports):
            return f"has host port {port.port} in use"
    return None


def demands_of(pod: Pod, reading: Reading) -> Hashable:
    """All that `unsuited` and `too_full` ask of a pod. A node that turns one pod away does so to all with the same."""
    needs, volumes = pod.needs, (reading.volumes.get(claim) for claim in pod.claims)
    reach = tuple(volume.node_selectors for volume in volumes if volume)
    amounts = frozenset(needs.resources.items())
    return needs.node_selectors, needs.tolerations, reach, amounts, needs.host_ports, lowest_priority_that_stays(pod)


def lowest_priority_that_stays(pod: Pod) -> float:
    """A negative priority marks the placeholders that keep spare room, and the scheduler preempts those."""
    return min(0, pod.needs.priority) if pod.needs.preempts else -math.inf


def cannot_attach(pod: Pod, node: str, neighbours: Sequence[Pod], reading: Reading) -> str | None:
    def attached(pods: Iterable[Pod]) -> list[BoundVolume]:
        claims = {claim for one in pods for claim in (*one.claims, *one.scratch_claims)}
        return [volume for claim in claims if (volume := reading.volumes.get(claim)) and volume.driver]

    for driver in {volume.driver for volume in attached([pod])}:
        limit = reading.attach_limits.get(node, {}).get(driver)
        if limit is not None and sum(volume.driver == driver for volume in attached([pod, *neighbours])) > limit:
            return f"can attach no more volumes of {driver}"
    return None
