"""Groups that Poolkeeper did not make: how they are listed and named, and what a pool remembers of one."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Literal

from pydantic import Field

from poolkeeper.domain.model import Model, Reasoned, Unset
from poolkeeper.domain.pool.families import FamilyChoice

Origin = Literal["eksctl", "eks", "auto-scaling"]

# The fields that need no other launch template. A change of any other moves the pool to a group of ours.
IN_PLACE = ("size", "autoscaling", "schedules", "defaultOptions", "deletionProtection", "nodeRepair")


class AdoptRequest(Reasoned):
    group: Annotated[Annotated[str, Field(max_length=255)] | None, Unset] = Field(
        None, description="Any of its names in the list of adoptable groups; by default the pool's name"
    )
    image_family: Annotated[FamilyChoice | None, Unset] = Field(None, description="If the image's name does not tell")


class Adoption(Model):
    origin: Origin
    node_group_name: str | None = None
    stack_name: str | None = None
    config_hash: str = Field(description="What its nodes count as having")
    autoscaler_tag: str | None = Field(None, description="Cluster Autoscaler's tag on the group when it was adopted")
    rebalanced: bool = Field(description="Whether AZRebalance was on when it was adopted")
    not_carried_over: list[str] = Field(default_factory=list, description="What the first roll's nodes will lack")


class Adoptable(Model):
    name: str = Field(description="eksctl's or EKS's name for it, or else the Auto Scaling group's")
    origin: Origin
    kind: Literal["self-managed", "managed"]
    auto_scaling_group_name: str | None = None
    node_group_name: str | None = None
    stack_name: str | None = None
    size: int | None = None
    min_size: int | None = None
    max_size: int | None = None
    obstacle: str | None = Field(None, description="Why it cannot be adopted now")

    @property
    def names(self) -> set[str | None]:
        return {self.name, self.auto_scaling_group_name, self.node_group_name, self.stack_name}


class AdoptableList(Model):
    groups: list[Adoptable]
    next_token: str | None = None


@dataclass(frozen=True)
class EksctlStack:
    name: str
    status: str
    node_group: str | None  # None for the cluster's other stacks
    managed: bool


@dataclass(frozen=True)
class EksNodeGroup:
    name: str
    status: str
    group: str | None
    role_arn: str
    labels: Mapping[str, str]
    taints: tuple[str, ...]  # as key=value:Effect
    tags: Mapping[str, str]


@dataclass(frozen=True)
class Disk:
    size: int | None = None
    type: str | None = None
    iops: int | None = None
    throughput: int | None = None
    encrypted: bool = False
    key: str | None = None


@dataclass(frozen=True)
class LaunchSettings:
    """How an Auto Scaling group launches, whether by a launch template or by a launch configuration."""

    image: str | None
    instance_types: tuple[str, ...]
    on_demand_percent: int = 100
    spot_price: str | None = None
    disks: Mapping[str, Disk] = field(default_factory=dict)
    security_groups: tuple[str, ...] = ()
    profile: str | None = None
    role: str | None = None
    key_name: str | None = None
    hop_limit: int = 1
    tokens_required: bool = False
    monitoring: bool = False
    placement_group: str | None = None
    reservation: str | None = None
    efa: bool = False
    tags: Mapping[str, str] = field(default_factory=dict)
    user_data: bytes = field(default=b"", repr=False)  # may hold secrets
