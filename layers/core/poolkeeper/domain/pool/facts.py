"""What AWS says about a cluster, its network, instance types and images."""

import ipaddress
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Protocol

from poolkeeper.domain.pool.requests import Accelerator, Architecture


@dataclass(frozen=True)
class ControlPlane:
    name: str
    arn: str
    status: str
    version: str
    endpoint: str
    certificate_authority: str
    service_cidr: str
    ipv6: bool
    vpc_id: str
    subnet_ids: tuple[str, ...]
    security_group_id: str
    authentication_mode: str
    public_endpoint: bool

    @property
    def dns_address(self) -> str:
        return str(ipaddress.ip_network(self.service_cidr, strict=False)[10])


@dataclass(frozen=True)
class Subnet:
    id: str
    vpc_id: str
    zone: str
    private: bool
    free_addresses: int
    assigns_public_addresses: bool = True
    isolated: bool = False  # Its route table has no default route.


@dataclass(frozen=True)
class NodeNetwork:
    """The security groups that some of a cluster's running nodes have."""

    groups: frozenset[str]
    admitted: frozenset[str]  # The groups from which they take DNS queries.


@dataclass(frozen=True)
class NetworkCard:
    interfaces: int = 2
    interface_types: frozenset[str] = frozenset({"interface", "efa", "efa-only"})


@dataclass(frozen=True)
class InstanceType:
    name: str
    architecture: Architecture | None  # None: one that EKS has no images for
    accelerator: Accelerator
    vcpus: int
    memory_mib: int
    gpus: int
    has_instance_store: bool
    sold_as_spot: bool
    zones: frozenset[str]
    interfaces: int = 0  # on the first network card, the only one that the VPC CNI uses
    addresses_per_interface: int = 0
    nitro: bool = True
    efa_interfaces: int = 0
    neuron_devices: int = 0
    neuron_cores: int = 0
    network_cards: tuple[NetworkCard, ...] = ()


@dataclass(frozen=True)
class Image:
    id: str
    name: str
    state: str
    architecture: str
    windows: bool
    root_device: str
    size_gib: int
    other_volumes: Mapping[str, int] = field(default_factory=dict)  # GiB by device
    created_at: datetime | None = None
    public: bool = False
    owner: str = ""
    deprecated_at: datetime | None = None

    @property
    def kubernetes_version(self) -> str | None:
        """AWS's images, and most copies of them, carry it in the name; EC2 records it nowhere else."""
        found = re.search(r"eks.*?-(1\.[0-9]{2})-v[0-9]|(?:aws-k8s-|/k8s_|EKS_Optimized-)(1\.[0-9]{2})\b", self.name)
        return (found[1] or found[2]) if found else None


@dataclass(frozen=True)
class PodNetwork:
    """The mode of the VPC CNI."""

    prefix_delegation: bool = False
    custom_networking: bool = False


@dataclass(frozen=True)
class Reservation:
    state: str
    instance_type: str
    zone: str
    capacity_block: bool


@dataclass(frozen=True)
class TargetGroup:
    vpc_id: str | None
    target_type: str


class Catalog(Protocol):
    """Lookups leave out what does not exist, and raise when they cannot tell."""

    def instance_types(self, names: Sequence[str]) -> dict[str, InstanceType]: ...
    def image(self, image_id: str) -> Image | None: ...
    def recommended_image(self, parameter: str) -> str | None: ...
    def releases_like(self, image: Image) -> dict[str, Image]:
        """By name, its publisher's releases for the same Kubernetes version and hardware, recalled ones too."""

    def subnets(self, ids: Sequence[str]) -> dict[str, Subnet]: ...
    def security_group_vpcs(self, ids: Sequence[str]) -> dict[str, str]: ...
    def subnets_for_nodes(self, vpc_id: str) -> list[Subnet]: ...

    def has_registry_endpoint(self, vpc_id: str) -> bool: ...

    def cluster_tagged_groups(self, plane: ControlPlane) -> set[str]: ...

    def node_networks(self, groups: Sequence[str]) -> list[NodeNetwork]: ...

    def has_key_pair(self, name: str) -> bool: ...
    def placement_strategy(self, name: str) -> str | None: ...
    def reservation(self, reservation_id: str) -> Reservation | None: ...
    def target_group(self, arn: str) -> TargetGroup | None: ...
    def instance_profiles(self, role_arn: str) -> list[str] | None: ...
    def access_entry_type(self, eks_name: str, role_arn: str) -> str | None: ...
