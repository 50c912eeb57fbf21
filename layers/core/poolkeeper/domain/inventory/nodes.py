"""A pool's groups and instances, as last read. A Karpenter NodePool is read as a group without bounds."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from poolkeeper.domain.inventory.workloads import KubeNode


@dataclass(frozen=True)
class GroupMember:
    id: str
    zone: str
    lifecycle: str = "InService"
    protected: bool = False

    @property
    def ending(self) -> bool:
        return self.lifecycle.startswith(("Terminat", "Detach"))

    @property
    def released(self) -> bool:
        """Past its termination hooks."""
        return self.lifecycle in ("Terminating:Proceed", "Terminated")


@dataclass(frozen=True)
class Group:
    name: str
    min_size: int
    max_size: int
    desired: int
    members: tuple[GroupMember, ...] = ()
    suspended: frozenset[str] = frozenset()
    tags: Mapping[str, str] = field(default_factory=dict)
    subnet_ids: frozenset[str] = frozenset()
    propagated: frozenset[str] = frozenset()  # The tags that its new instances get.
    traffic_sources: Mapping[str, str] = field(default_factory=dict)  # The type of each, by its ARN or name.
    replaces_spot: bool = False  # by itself, on a rebalance recommendation
    weighted: bool = False  # Its sizes count weights, processors or memory, and not instances.

    @property
    def target_groups(self) -> list[str]:
        return [name for name, kind in self.traffic_sources.items() if kind == "elbv2"]

    @property
    def live(self) -> int:
        # Instances on standby do not count towards the desired capacity.
        return sum(not member.ending and "Standby" not in member.lifecycle for member in self.members)


@dataclass(frozen=True)
class Claim:
    """A Karpenter NodeClaim."""

    name: str
    instance_id: str | None = None  # once it has launched
    zone: str = ""
    config_hash: str | None = None
    deleting: bool = False
    trouble: str = ""


@dataclass(frozen=True)
class Instance:
    id: str
    image: str
    instance_type: str
    launched_at: float
    config_hash: str | None
    volume_ids: tuple[str, ...] = ()


@dataclass(frozen=True)
class InstanceTrouble:
    impaired_since: float | None = None  # It fails a status check.
    retires: bool = False  # AWS has scheduled its end.


@dataclass(frozen=True)
class Node:
    """One machine as Auto Scaling, EC2 and Kubernetes each see it. The last two may not know it yet."""

    group: str  # by the name of its stack
    member: GroupMember
    instance: Instance | None = None
    kube: KubeNode | None = None

    @property
    def id(self) -> str:
        return self.member.id

    @property
    def name(self) -> str:
        return self.kube.name if self.kube else self.id

    @property
    def ready(self) -> bool:
        return bool(self.kube and self.kube.ready)

    def outdated(self, group: str | None, config_hash: str | None) -> bool:
        return self.group != group or bool(self.instance and self.instance.config_hash != config_hash)


@dataclass(frozen=True)
class PoolInventory:
    groups: dict[str, Group]  # by the names of their stacks
    nodes: dict[str, Node]

    @property
    def live(self) -> list[Node]:
        return [node for node in self.nodes.values() if not node.member.ending]
