"""A pool, its nodes, its stack and its history."""

from datetime import datetime
from typing import Any

from pydantic import Field

from poolkeeper_client.models.base import Model
from poolkeeper_client.models.operations import Change


class Autoscaling(Model):
    enabled: bool
    min_size: int
    max_size: int
    built_in: dict[str, Any] | None = None


class Taint(Model):
    key: str
    value: str = ""
    effect: str


class Encryption(Model):
    enabled: bool = True
    encryption_key_arn: str | None = Field(default=None, alias="encryptionKeyARN")


class Volume(Model):
    device_name: str
    size: int
    type: str = "gp3"
    iops: int | None = None
    throughput: int | None = None


class File(Model):
    """Only a small text file that is not encrypted has `content`. Send `digest` back to keep a file as it is."""

    path: str
    permissions: str | None = None
    encrypted: bool
    digest: str
    content: str | None = None
    content_from: str | None = None


class HealthIssue(Model):
    code: str
    message: str


class NodeGroup(Model):
    """What EKS says of a managed pool's group."""

    name: str
    status: str
    issues: list[HealthIssue] = Field(default_factory=list)


class Adoption(Model):
    origin: str
    node_group_name: str | None = None
    stack_name: str | None = None
    config_hash: str
    autoscaler_tag: str | None = None
    rebalanced: bool
    not_carried_over: list[str] = Field(default_factory=list)


class Pool(Model):
    """A pool of kind karpenter has no `size` or `autoscaling`."""

    name: str
    cluster: str
    kind: str = "self-managed"
    instance_type: str | None = None
    instance_types: list[str] = Field(default_factory=list)
    size: int | None = None
    autoscaling: Autoscaling | None = None
    image: str | None = None
    image_name: str | None = None
    image_family: str | None = None
    labels: dict[str, str] = Field(default_factory=dict)
    taints: list[Taint] = Field(default_factory=list)
    tags: dict[str, str] = Field(default_factory=dict)
    volume_size: int | None = None
    volume_type: str | None = None
    volume_encryption: Encryption | None = None
    capacity_type: str | None = None
    spot_price: str | None = None
    subnet_id: str | None = None
    subnet_ids: list[str] = Field(default_factory=list)
    availability_zones: list[str] = Field(default_factory=list)
    private_networking: bool | None = None
    security_groups: list[str] = Field(default_factory=list)
    use_instance_store: bool = False
    karpenter: dict[str, Any] | None = None
    kubelet: dict[str, Any] | None = None
    max_pods: int | None = None
    pre_bootstrap_commands: list[str] = Field(default_factory=list)
    bottlerocket_settings: dict[str, Any] | None = None
    volume_iops: int | None = None
    volume_throughput: int | None = None
    additional_volumes: list[Volume] = Field(default_factory=list)
    metadata_hop_limit: int | None = None
    detailed_monitoring: bool = False
    placement_group: str | None = None
    capacity_reservation: str | None = None
    efa: bool = False
    target_group_arns: list[str] = Field(default_factory=list)
    key_name: str | None = None
    node_role_arn: str | None = None
    node_policy_arns: list[str] = Field(default_factory=list)
    ingress: list[str] = Field(default_factory=list)
    files: list[File] = Field(default_factory=list)
    schedules: list[dict[str, Any]] = Field(default_factory=list)
    drain_on_termination: bool | None = None
    deletion_protection: bool = False
    node_repair: dict[str, Any] | None = None
    default_options: dict[str, Any] | None = None
    status: str
    status_message: str = ""
    operation_id: str | None = None
    stack_id: str | None = None
    auto_scaling_group_name: str | None = None
    adopted: Adoption | None = None
    node_group: NodeGroup | None = None
    last_rolled_image: str | None = None
    launched_nodes: int | None = None
    ready_nodes: int | None = None
    health: str = "UNKNOWN"
    health_reason: str | None = None
    repair: str | None = None
    outdated_nodes: int | None = None
    observed_at: datetime | None = None
    created_at: datetime
    updated_at: datetime


class Node(Model):
    instance_id: str
    provider_id: str
    name: str | None = None
    zone: str
    image: str | None = None
    image_name: str | None = None
    instance_type: str | None = None
    launched_at: datetime | None = None
    ready: bool
    cordoned: bool
    outdated: bool


class FoundNode(Node):
    """`launched_by` and `retired_by` are operations' ids. `requested_by` and `reason` are those of the latter.

    `cause` is roll, replacement, shrink, rollback, delete, repair or evacuation.
    """

    node_pool: str
    gone: bool = False
    launched_by: str | None = None
    retired_at: datetime | None = None
    retired_by: str | None = None
    requested_by: str | None = None
    reason: str | None = None
    cause: str | None = None
    moved_pods: list[str] | None = None


class Revision(Model):
    """One of a pool's specs. `changes` lead to it from the one before."""

    revision: int
    created_at: datetime
    requested_by: str | None = None
    reason: str | None = None
    operation_id: str | None = None
    changes: list[Change] = Field(default_factory=list)


class Decision(Model):
    """One look of the built-in autoscaler. `utilisation` is of the fullest resource, in percent."""

    at: datetime
    reason: str
    delta: int
    nodes: int
    tainted_nodes: int
    pods: int
    requested: dict[str, int]
    allocatable: dict[str, int]
    utilisation: float | None = None
    untaint: list[str] = Field(default_factory=list)
    taint: list[str] = Field(default_factory=list)
    launch: int = 0
    remove: list[str] = Field(default_factory=list)
    dry_mode: bool = False
    operation_id: str | None = None


class StackResource(Model):
    logical_id: str
    physical_id: str | None = None
    type: str
    status: str
    reason: str | None = None


class Stack(Model):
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
    source: str
    resource: str
    status: str
    message: str = ""


class PoolHistory(Model):
    """`events` are newest first; `failure` is the first resource that failed in the stack's last operation."""

    events: list[PoolEvent]
    failure: str | None = None


class NodeLogs(Model):
    instance_id: str
    name: str | None = None
    status: str
    message: str | None = None
    url: str | None = None
    console_output: str | None = None


class LogCollection(Model):
    id: str
    cluster: str
    node_pool: str
    status: str
    created_at: datetime
    total: int
    pending: int
    nodes: list[NodeLogs]
