"""Nodes that may not be ended, whatever their pods would allow: those with local data, and protected ones."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from poolkeeper.domain.inventory.label_index import SelectorIndex
from poolkeeper.domain.inventory.needs import HOST_LABEL
from poolkeeper.domain.inventory.nodes import Node
from poolkeeper.domain.inventory.reading import Reading
from poolkeeper.domain.inventory.workloads import BoundVolume, KubeNode, Owner, Pod, Workload
from poolkeeper.domain.rollout.journal import Blocker
from poolkeeper.domain.rollout.outcomes import WorkloadAtRisk, WorkloadOutcome
from poolkeeper.domain.rollout.risks import risk

_REMEDY = "Move the data and delete the claim, or accept DataLoss"


class LocalVolumes:
    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._on_disk = SelectorIndex[BoundVolume]()
        # By claim. A hostPath volume need not say where it is. Then its data is wherever its pod runs.
        self._unbound: dict[str, BoundVolume] = {}
        self._by_place = defaultdict[str, list[BoundVolume]](list)
        for volume in reading.volumes.values():
            for place in volume.named_places:
                self._by_place[place].append(volume)
            if volume.on_disk and not all(volume.node_selectors):
                self._unbound[volume.claim] = volume
            elif volume.on_disk:
                for selector in volume.node_selectors:
                    self._on_disk.add(None, selector, volume)

    def on(self, node: KubeNode, but: Collection[str] = ()) -> list[BoundVolume]:
        """It does not matter whether a pod uses them now, or whether the node answers."""
        local = [volume for volume in self.with_scratch(node) if volume.name not in but]
        pods = self._reading.pods_on(node.name) if local else []
        scratch = {claim for pod in pods for claim in pod.scratch_claims}
        return [volume for volume in local if volume.claim not in scratch]

    def with_scratch(self, node: KubeNode) -> list[BoundVolume]:
        places = (node.name, node.labels.get(HOST_LABEL, ""), node.instance_id)
        named = (volume for place in places for volume in self._by_place.get(place, []))
        on_disk = self._on_disk.selecting_node(node.selectable)
        local = [volume for volume in (*named, *on_disk) if volume.lives_on(node)]
        pods = self._reading.pods_on(node.name) if self._unbound else []
        claims = (claim for pod in pods if pod.is_workload for claim in pod.claims)
        local += [self._unbound[claim] for claim in claims if claim in self._unbound]
        return list({volume.name: volume for volume in local}.values())

    def blocker(self, node: KubeNode, but: Collection[str] = ()) -> Blocker | None:
        if not (volumes := self.on(node, but)):
            return None
        user = self._user(volumes[0], node)
        used = f", which pod {user} uses" if user else ""
        return Blocker(
            node=node.name,
            reason=f"it holds the data of claim {volumes[0].claim}{used}, in local volume {volumes[0].name}",
            remedy=_REMEDY,
        )

    def losses(self, node: KubeNode, outcome: WorkloadOutcome, but: Collection[str] = ()) -> Iterator[WorkloadAtRisk]:
        """A claim that no pod uses stands for its workload."""
        for volume in self.on(node, but):
            namespace, name = volume.claim.split("/")
            claim, user = Owner("PersistentVolumeClaim", name, ""), self._user(volume, node)
            workload = self._reading.workload(user) if user else Workload(namespace, claim, claim)
            yield risk(workload, outcome, f"the data of claim {volume.claim} is on node {node.name} alone", _REMEDY)

    def _user(self, volume: BoundVolume, node: KubeNode) -> Pod | None:
        return next(
            (pod for pod in self._reading.pods_on(node.name) if pod.is_workload and volume.claim in pod.claims), None
        )


def protection_of(node: Node, protected_before: Collection[str] | None) -> Blocker | None:
    """It keeps a node from being chosen as surplus. `protected_before` is set once we have protected all the others."""
    if node.kube and node.kube.kept_by:
        reason = f"it is annotated with {node.kube.kept_by}"
    elif node.member.protected and (protected_before is None or node.id in protected_before):
        reason = "its instance is protected from scale-in"
    else:
        return None
    return Blocker(node=node.name, reason=reason, remedy="Lift that, or remove the node by name")
