"""What the API answers."""

from datetime import datetime
from typing import Any, Self

from pydantic import Field, model_validator

from poolkeeper.domain.adoption.groups import Adoption
from poolkeeper.domain.cluster.addons import AddonInput
from poolkeeper.domain.cluster.holds import Freeze
from poolkeeper.domain.cluster.records import NodeGroupStatus, Status
from poolkeeper.domain.fleet.observation import Health
from poolkeeper.domain.model import Model
from poolkeeper.domain.operation.operation import OperationEvent, OperationView
from poolkeeper.domain.plan.plan import Plan
from poolkeeper.domain.pool.kinds import traits_of
from poolkeeper.domain.pool.spec import Autoscaling, PoolConfig
from poolkeeper.domain.pool.windows import Window
from poolkeeper.domain.scaling.load import Decision


class Page(Model):
    next_token: str | None = None


class ClusterView(Model):
    name: str
    eks_name: str
    account: str
    region: str
    role_arn: str | None = None
    relay_function_arn: str | None = None
    version: str = Field(description="Of Kubernetes, when the cluster was last registered")
    defaults: dict[str, Any]
    control_plane: dict[str, Any] | None = Field(None, description="As its document last asked, if Poolkeeper made it")
    addons: dict[str, str | AddonInput] | None = None
    encrypted_files: bool = False
    successor_first: bool = True
    deletion_protection: bool = False
    labels: dict[str, str] = Field(default_factory=dict)
    maintenance_windows: list[Window] = Field(default_factory=list)
    freeze: Freeze | None = Field(None, description="Only in the read of one cluster")
    status: Status
    status_message: str
    operation_id: str | None = None
    stack_id: str | None = None
    node_role_arn: str | None = None
    access_role_arn: str | None = None
    created_at: datetime
    updated_at: datetime


class PoolView(PoolConfig):
    cluster: str
    size: int | None = Field(None, description="Absent for kind karpenter")  # type: ignore[assignment]
    autoscaling: Autoscaling | None = Field(None, description="Absent for kind karpenter")  # type: ignore[assignment]
    instance_type: str | None = Field(None, description="The first of instanceTypes")
    subnet_id: str | None = Field(None, description="If there is only one")
    status: Status
    status_message: str
    operation_id: str | None = Field(None, description="The operation that holds the pool")
    stack_id: str | None = None
    auto_scaling_group_name: str | None = None
    adopted: Adoption | None = Field(None, description="Until its first roll, for a pool that was adopted")
    node_group: NodeGroupStatus | None = Field(None, description="What EKS says of a managed pool's group")
    image_name: str | None = Field(None, description="As its publisher named it, which tells the release")
    last_rolled_image: str | None = Field(
        None, description="Set while a change has not been rolled: the image of the nodes that are older than it"
    )
    health: Health = Field("UNKNOWN", description="As the background pass last saw it")
    health_reason: str | None = None
    repair: str | None = Field(None, description="What node repair is doing, or why it brakes")
    outdated_nodes: int | None = Field(None, description="As the background pass last saw it")
    observed_at: datetime | None = None
    launched_nodes: int | None = Field(None, description="Absent if Auto Scaling was not read")
    ready_nodes: int | None = Field(None, description="Absent if Kubernetes was not read")
    created_at: datetime
    updated_at: datetime

    @model_validator(mode="after")
    def _karpenter_takes_no_size(self) -> Self:
        if traits_of(self.kind).provisions_for_pods:
            self.size = self.autoscaling = None
        return self


class NodeView(Model):
    instance_id: str
    provider_id: str
    name: str | None = Field(None, description="Absent until the node registers")
    zone: str
    image: str | None = None
    image_name: str | None = Field(None, description="Absent if the pool's spec never named the image")
    instance_type: str | None = None
    launched_at: datetime | None = None
    ready: bool
    cordoned: bool
    outdated: bool


class StackResource(Model):
    logical_id: str
    physical_id: str | None = None
    type: str
    status: str
    reason: str | None = None


class StackView(Model):
    stack_id: str
    name: str
    node_pool: str | None = None
    status: str
    status_reason: str | None = None
    outputs: dict[str, str] = Field(default_factory=dict)
    resources: list[StackResource] | None = None
    template: Any = None


class PoolEvent(Model):
    at: datetime
    source: str = Field(description="stack, scaling or cloudtrail")
    resource: str
    status: str
    message: str = ""


class ClusterList(Page):
    clusters: list[ClusterView]


class PoolList(Page):
    node_pools: list[PoolView]


class NodeList(Page):
    nodes: list[NodeView]


class StackList(Page):
    stacks: list[StackView]


class PoolEventList(Page):
    events: list[PoolEvent] = Field(description="Newest first")
    failure: str | None = Field(None, description="The first resource that failed in the stack's last operation")


class OperationList(Page):
    operations: list[OperationView]


class OperationEventList(Page):
    events: list[OperationEvent] = Field(description="Oldest first")


class Accepted(Model):
    operation: OperationView


class Planned(Model):
    plan: Plan


class FoundNode(NodeView):
    node_pool: str
    gone: bool = False
    launched_by: str | None = Field(None, description="The operation that saw it join")
    retired_at: datetime | None = None
    retired_by: str | None = Field(None, description="An operation. Absent for a node that went without one")
    requested_by: str | None = Field(None, description="Who asked for that operation")
    reason: str | None = None
    cause: str | None = Field(None, description="roll, replacement, shrink, rollback, delete, repair or evacuation")
    moved_pods: list[str] | None = Field(None, description="Up to 250 pods that had to leave it")


class DecisionList(Page):
    decisions: list[Decision]
