"""What a pod asks of a node and of its neighbours. Only what the scheduler insists on is kept."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from poolkeeper.domain.pool.spec import Taint
from poolkeeper.domain.selectors import Selector, matches

ZONE_LABEL = "topology.kubernetes.io/zone"
HOST_LABEL = "kubernetes.io/hostname"
TYPE_LABEL = "node.kubernetes.io/instance-type"
# A node affinity can also match a node's name. We read the name as one more label, under a key that no label can have.
NODE_NAME = "metadata:name"
CORDON = Taint(key="node.kubernetes.io/unschedulable", effect="NoSchedule")
GPU = "nvidia.com/gpu"
MIB = 2**20
ANY_ADDRESS = "0.0.0.0"

# By Kubernetes' resource names: CPU in thousandths, and everything else in its own unit.
Resources = Mapping[str, int]


@dataclass(frozen=True)
class Toleration:
    key: str = ""
    value: str | None = None  # None: any
    effect: str = ""

    def covers(self, taint: Taint) -> bool:
        return self.key in ("", taint.key) and self.value in (None, taint.value) and self.effect in ("", taint.effect)


@dataclass(frozen=True)
class HostPort:
    port: int
    protocol: str = "TCP"
    address: str = ANY_ADDRESS

    def clashes_with(self, other: "HostPort") -> bool:
        shared = self.address == other.address or ANY_ADDRESS in (self.address, other.address)
        return shared and (self.port, self.protocol) == (other.port, other.protocol)


@dataclass(frozen=True)
class PodTerm:
    """Some pods, and the label by whose value nodes count as one place: a host, a zone or the like."""

    topology_key: str
    selector: Selector
    namespaces: frozenset[str] | None  # None: all

    def selects(self, namespace: str, labels: Mapping[str, str]) -> bool:
        return (self.namespaces is None or namespace in self.namespaces) and matches(self.selector, labels)


@dataclass(frozen=True)
class Spread:
    """A topology spread constraint with `whenUnsatisfiable: DoNotSchedule`."""

    pods: PodTerm
    max_skew: int
    min_domains: int = 1
    honours_node_affinity: bool = True
    honours_taints: bool = False


@dataclass(frozen=True)
class Needs:
    resources: Resources = field(default_factory=dict)
    limits: Resources = field(default_factory=dict)
    node_selectors: tuple[Selector, ...] = ((),)  # any one of them
    tolerations: tuple[Toleration, ...] = ()
    host_ports: tuple[HostPort, ...] = ()
    affinity: tuple[PodTerm, ...] = ()
    anti_affinity: tuple[PodTerm, ...] = ()
    spreads: tuple[Spread, ...] = ()
    priority: int = 0
    preempts: bool = True
    unknown: str = ""  # What else decides where it runs, which we cannot judge.

    @property
    def millicpu(self) -> int:
        return self.resources.get("cpu", 0)

    @property
    def memory_mib(self) -> int:
        return math.ceil(self.resources.get("memory", 0) / MIB)

    @property
    def gpus(self) -> int:
        return self.resources.get(GPU, 0)

    def tolerates(self, taint: Taint) -> bool:
        return any(toleration.covers(taint) for toleration in self.tolerations)

    def barred_by(self, taints: Sequence[Taint]) -> Taint | None:
        return next((t for t in taints if t.effect != "PreferNoSchedule" and not self.tolerates(t)), None)

    def selects(self, labels: Mapping[str, str]) -> bool:
        return any(matches(selector, labels) for selector in self.node_selectors)

    def accepts(self, labels: Mapping[str, str], taints: Sequence[Taint]) -> bool:
        return not self.barred_by(taints) and self.selects(labels)


def is_device(resource: str) -> bool:
    """A plugin or a controller registers such a resource, some time after the node has become Ready."""
    return "/" in resource
