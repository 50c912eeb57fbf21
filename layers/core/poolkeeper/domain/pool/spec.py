"""A pool's configuration with nothing left to look up: what a stack is built from."""

import json
from datetime import datetime
from typing import Any

from pydantic import Field

from poolkeeper.domain.ids import digest
from poolkeeper.domain.model import Model
from poolkeeper.domain.pool.families import ImageFamily, System, system_of
from poolkeeper.domain.pool.karpenter_fields import KarpenterFields
from poolkeeper.domain.pool.kinds import Kind, KindTraits, traits_of
from poolkeeper.domain.pool.node_fields import NodeSettings
from poolkeeper.domain.pool.options import Options, OptionsInput
from poolkeeper.domain.pool.requests import Accelerator, Architecture, CapacityType, TaintEffect, VolumeType
from poolkeeper.domain.pool.scaling_fields import BuiltIn

BOTTLEROCKET_DATA_DEVICE = "/dev/xvdb"

# Roll-class, and in the hash only when they are set.
_OPTIONAL = (
    *("kubelet", "pod_limit", "pre_bootstrap_commands", "bottlerocket_settings", "volume_iops", "volume_throughput"),
    *("additional_volumes", "metadata_hop_limit", "detailed_monitoring", "placement_group", "capacity_reservation"),
    *("efa", "key_name", "node_role_arn", "own_role", "own_security_group"),
    *("reserved", "node_security_group", "implied_kubelet", "network_interfaces"),
)
# Poolkeeper works these out by itself. A better answer waits until the nodes are replaced for another reason.
_WORKED_OUT = ("reserved", "node_security_group", "implied_kubelet", "network_interfaces")
_OF_NODES = (
    *("instance_types", "image", "image_family", "architecture", "accelerator", "root_device", "taints"),
    *("volume_size", "volume_type", "volume_encryption", "security_groups", "use_instance_store"),
    *(*_OPTIONAL, "max_pods", "files", "os_volume_size", "efa_interfaces", "instance_profile_arn"),
    *("devices", "image_kubernetes_version", "image_created_at", "image_name"),
)
# What needs a new group elsewhere; Karpenter has none.
_OF_KARPENTERS_NODES = ("capacity_type", "subnet_ids", "availability_zones", "private_networking")


class Autoscaling(Model):
    enabled: bool
    min_size: int
    max_size: int
    built_in: BuiltIn | None = None


class Taint(Model):
    key: str
    value: str = ""
    effect: TaintEffect

    def __str__(self) -> str:
        return f"{self.key}={self.value}:{self.effect}"


class Encryption(Model):
    enabled: bool = True
    encryption_key_arn: str | None = Field(None, alias="encryptionKeyARN")


class NetworkInterface(Model):
    card: int
    device: int
    type: str

    @property
    def is_efa(self) -> bool:
        return self.type != "interface"


def usual_efa_interfaces(count: int) -> list[NetworkInterface]:
    return [NetworkInterface(card=card, device=min(card, 1), type="efa") for card in range(count)]


class PoolConfig(NodeSettings):
    """The fields that users set and read."""

    name: str
    kind: Kind = "self-managed"
    instance_types: list[str]
    size: int
    autoscaling: Autoscaling
    image: str
    image_family: ImageFamily = "al2023"
    labels: dict[str, str]
    taints: list[Taint]
    tags: dict[str, str]
    volume_size: int
    volume_type: VolumeType
    volume_encryption: Encryption
    capacity_type: CapacityType
    spot_price: str | None = None
    subnet_ids: list[str]
    availability_zones: list[str]
    private_networking: bool
    security_groups: list[str]
    use_instance_store: bool
    karpenter: KarpenterFields | None = None
    default_options: OptionsInput | None = None


class PoolSpec(PoolConfig):
    architecture: Architecture
    accelerator: Accelerator
    root_device: str
    # EC2 tells these only while the image exists.
    image_kubernetes_version: str | None = None
    image_created_at: datetime | None = None
    image_name: str | None = None
    adopted: bool | None = None  # it describes an adopted group, whose launch template is not ours
    os_volume_size: int | None = None  # Bottlerocket's root volume; the pool's volume settings are for its data volume
    pod_limit: int | None = None  # max_pods, or what the CNI's mode allows
    reserved: dict[str, str] | None = None  # What the kubelet keeps back, where the image would reserve too little.
    implied_kubelet: dict[str, Any] | None = None  # What the pool's kubelet settings need in order to suit the image.
    devices: dict[str, int] | None = None  # The resources of a node that Cluster Autoscaler cannot tell from its type.
    node_security_group: str | None = None  # One with the cluster's tag, which takes the place of the cluster's own.
    named_size: int | None = None  # Of a fixed-size pool with schedules: the size that was last asked for by name.
    efa_interfaces: int | None = None
    network_interfaces: list[NetworkInterface] | None = None  # Of an EFA pool whose cards do not take the usual ones.
    instance_profile_arn: str | None = None  # of node_role_arn
    # Once true, these stay true: taking away the last policy or ingress rule then rolls nothing.
    own_role: bool | None = None
    own_security_group: bool | None = None
    # Auto Scaling refuses a launch template whose image or key pair is gone. Until that is mended, the template keeps
    # the labels and tags that it has, and only the live nodes get new ones.
    launch_labels: dict[str, str] | None = None
    launch_tags: dict[str, str] | None = None

    @property
    def traits(self) -> KindTraits:
        return traits_of(self.kind)

    @property
    def has_termination_hook(self) -> bool:
        """By default, an adopted group is left without one."""
        if self.drain_on_termination is None:
            return self.traits.needs_termination_hook and not self.adopted
        return self.drain_on_termination

    @property
    def system(self) -> System:
        return system_of(self.image_family)

    @property
    def kubernetes_os(self) -> str:
        return "windows" if self.system == "windows" else "linux"

    @property
    def kubernetes_architecture(self) -> str:
        return "amd64" if self.architecture == "x86_64" else "arm64"

    @property
    def interfaces(self) -> list[NetworkInterface]:
        """Empty without EFA, as EC2 then makes the one interface that a node needs."""
        return self.network_interfaces or usual_efa_interfaces(self.efa_interfaces or 0)

    @property
    def bounds(self) -> tuple[int, int]:
        return self.autoscaling.min_size, self.autoscaling.max_size

    @property
    def as_launched(self) -> "PoolSpec":
        if self.launch_labels is None:
            return self
        return self.model_copy(update={"labels": self.launch_labels, "tags": self.launch_tags or {}})

    @property
    def mixed(self) -> bool:
        return len(self.instance_types) > 1 or self.capacity_type == "spot"

    @property
    def config_hash(self) -> str:
        """Marks instances. Changing this recipe would make every node outdated: add a field only when it is set."""
        fields: list[Any] = [
            sorted(self.instance_types),
            self.image,
            sorted(map(str, self.taints)),
            self.volume_size,
            self.volume_type,
            self.volume_encryption.enabled,
            self.volume_encryption.encryption_key_arn,
            sorted(self.security_groups),
            self.use_instance_store,
        ]
        if optional := self._optional_fields():
            fields.append(optional)
        return f"v1-{digest(json.dumps(fields, sort_keys=True))}"

    def _optional_fields(self) -> dict[str, Any]:
        found = self.model_dump(mode="json", include=set(_OPTIONAL), exclude_none=True)
        if self.image_family != "al2023":
            found["image_family"] = self.image_family
        if self.files:
            found["files"] = [[file.path, file.permissions, file.digest] for file in self.files]
        if self.traits.provisions_for_pods:
            requirements = self.karpenter.wire().get("requirements") if self.karpenter else None
            found["karpenter"] = [self.capacity_type, self.subnet_ids, requirements]
        return found

    def with_nodes_of(self, other: "PoolSpec") -> "PoolSpec":
        """This pool with the other's roll-class fields."""
        update = {name: getattr(other, name) for name in _OF_NODES}
        if not other.own_role:
            update["node_policy_arns"] = None
        if not other.own_security_group:
            update["ingress"] = None
        if self.karpenter and other.karpenter:
            update |= {name: getattr(other, name) for name in _OF_KARPENTERS_NODES}
            update["karpenter"] = self.karpenter.model_copy(update={"requirements": other.karpenter.requirements})
        return self.model_copy(update=update)

    def sparing_nodes_of(self, before: "PoolSpec") -> "PoolSpec":
        """This pool with the other's worked-out fields, if only those would roll it."""
        spared = self.model_copy(update={name: getattr(before, name) for name in _WORKED_OUT})
        return spared if spared.config_hash == before.config_hash else self

    def options(self, asked: OptionsInput | None = None) -> Options:
        return Options().overridden(self.default_options, asked)

    def clamp(self, size: int) -> int:
        return min(max(size, self.autoscaling.min_size), self.autoscaling.max_size)

    def holding(self, size: int) -> "PoolSpec":
        """This pool at another size, with bounds that allow it."""
        enabled = self.autoscaling.enabled
        low, high = self.bounds if enabled else (size, size)
        bounds = self.autoscaling.model_copy(update={"min_size": min(low, size), "max_size": max(high, size)})
        return self.model_copy(update={"size": size, "autoscaling": bounds})
