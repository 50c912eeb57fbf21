"""Request bodies. Every field is optional here; what a create needs is checked where all violations are gathered."""

import re
from decimal import Decimal
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from poolkeeper.domain import limits, syntax
from poolkeeper.domain.model import Input, Reasoned, Unset, like
from poolkeeper.domain.pool.families import FamilyChoice
from poolkeeper.domain.pool.karpenter_fields import KarpenterFields
from poolkeeper.domain.pool.kinds import Kind
from poolkeeper.domain.pool.node_fields import NodeFields
from poolkeeper.domain.pool.options import HookResult, OptionsInput, RequestOptions
from poolkeeper.domain.pool.scaling_fields import BuiltIn
from poolkeeper.domain.pool.windows import Windows
from poolkeeper.domain.versions import satisfies


def _name(name: str) -> str:
    if complaint := syntax.check_name(name):
        raise ValueError(complaint)
    return name


def _price(value: object) -> object:
    if type(value) in (int, float):
        value = format(Decimal(str(value)), "f")
    if isinstance(value, str) and not re.fullmatch(r"([0-9]{1,4}(\.[0-9]{0,8})?|\.[0-9]{1,8})?", value):
        raise ValueError("must be a price in US dollars an hour, such as '0.05'")
    return value


def _constraint(text: str) -> str:
    satisfies("1.0", text)
    return text


Name = Annotated[str, AfterValidator(_name)]
Size = Annotated[int, Field(ge=0, le=limits.NODES_PER_POOL)]
TypeName = Annotated[str, like(r"[a-z0-9-]{1,30}\.[a-z0-9-]{1,30}", "m5.large")]
SubnetId = Annotated[str, like(r"subnet-[0-9a-f]{1,17}", "subnet-0123456789abcdef0")]
GroupId = Annotated[str, like(r"sg-[0-9a-f]{1,17}", "sg-0123456789abcdef0")]
ImageId = Annotated[str, like(r"ami-[0-9a-f]{1,17}", "ami-0123456789abcdef0")]
# Deployments may read only these parameters.
SYMBOLIC_IMAGE = r"latest|release:v?[0-9][0-9.]{0,20}|ssm:/(poolkeeper|aws/service)/[A-Za-z0-9_./-]{1,900}"
ImageChoice = Annotated[
    str,
    like(
        rf"ami-[0-9a-f]{{1,17}}|{SYMBOLIC_IMAGE}",
        "ami-0123456789abcdef0, release:v20261201, ssm:/poolkeeper/NAME or ssm:/aws/service/NAME, or be 'latest'",
    ),
]
KeyArn = Annotated[
    str,
    like(
        r"arn:aws[a-z-]*:kms:[a-z0-9-]+:[0-9]{12}:(key|alias)/[A-Za-z0-9/_-]{1,256}",
        "arn:aws:kms:REGION:ACCOUNT:key/ID",
    ),
]
TargetRoleArn = Annotated[
    str,
    like(
        r"arn:aws[a-z-]*:iam::[0-9]{12}:role/([A-Za-z0-9+=,.@_-]{1,128}/){0,8}poolkeeper-target-[A-Za-z0-9+=,.@_-]{1,46}",
        "arn:aws:iam::ACCOUNT:role/poolkeeper-target-NAME, which the target-account template makes",
    ),
]
RelayArn = Annotated[
    str,
    like(
        r"arn:aws[a-z-]*:lambda:[a-z0-9-]{1,32}:[0-9]{12}:function:poolkeeper-relay-[A-Za-z0-9_-]{1,47}",
        "arn:aws:lambda:REGION:ACCOUNT:function:poolkeeper-relay-NAME, which the relay template makes",
    ),
]
Zone = Annotated[str, like(r"[a-z0-9-]{1,64}", "us-east-1a")]
Region = Annotated[str, like(r"[a-z]{2,4}(-[a-z]{1,20}){1,2}-[0-9]{1,2}", "us-east-1")]
EksName = Annotated[str, like(r"[0-9A-Za-z][A-Za-z0-9_-]{0,99}", "an EKS cluster's name")]
TaintEffect = Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]
VolumeType = Literal["gp2", "gp3", "io1", "io2", "standard"]
CapacityType = Literal["on-demand", "spot"]
Architecture = Literal["x86_64", "arm64"]
Accelerator = Literal["standard", "nvidia", "neuron"]


class AutoscalingInput(Input):
    enabled: bool | None = None
    min_size: Size | None = None
    max_size: Size | None = None
    built_in: BuiltIn | None = None


class TaintInput(Input):
    key: str
    value: str | None = None
    effect: TaintEffect


class EncryptionInput(Input):
    enabled: bool | None = None
    encryption_key_arn: Annotated[KeyArn | None, Unset] = Field(None, alias="encryptionKeyARN")


class PoolFields(NodeFields):
    kind: Annotated[Kind | None, Unset] = None
    instance_type: Annotated[TypeName | None, Unset] = None
    instance_types: Annotated[list[TypeName], Field(max_length=limits.INSTANCE_TYPES)] | None = None
    size: Size | None = None
    autoscaling: AutoscalingInput | None = None
    image: Annotated[ImageChoice | None, Unset] = None
    image_family: Annotated[FamilyChoice | None, Unset] = None
    labels: Annotated[dict[str, str], Field(max_length=limits.LABELS)] | None = None
    taints: Annotated[list[TaintInput], Field(max_length=limits.TAINTS)] | None = None
    tags: Annotated[dict[str, str], Field(max_length=limits.TAGS_PER_RESOURCE)] | None = None
    volume_size: Annotated[Annotated[int, Field(ge=1, le=16384)] | None, Unset] = None
    volume_type: Annotated[VolumeType | None, Unset] = None
    volume_encryption: EncryptionInput | None = None
    capacity_type: Annotated[CapacityType | None, Unset] = None
    spot_price: Annotated[str | None, BeforeValidator(_price), Unset] = None
    subnet_id: Annotated[SubnetId | None, Unset] = None
    subnet_ids: Annotated[list[SubnetId], Field(max_length=limits.SUBNETS)] | None = None
    availability_zones: Annotated[list[Zone], Field(max_length=limits.SUBNETS)] | None = None
    private_networking: bool | None = None
    security_groups: Annotated[list[GroupId], Field(max_length=limits.SECURITY_GROUPS)] | None = None
    use_instance_store: bool | None = None
    karpenter: KarpenterFields | None = None
    default_options: OptionsInput | None = None


class PoolRequest(PoolFields):
    """One pool to create, or the fields of a pool to change."""

    name: Annotated[Name | None, Unset] = None
    options: RequestOptions | None = None


class UpdateRequest(PoolRequest, Reasoned):
    """The fields of a pool to change."""


class CreateRequest(PoolRequest, Reasoned):
    """One pool, or several under `nodePools`."""

    node_pools: Annotated[dict[str, PoolRequest], Field(max_length=limits.POOLS_PER_BATCH)] | None = None


class ImageRule(Input):
    image: ImageId
    kubernetes_version: Annotated[str, Field(max_length=100), AfterValidator(_constraint)] = "*"
    image_family: FamilyChoice | None = Field(None, description="al2023 if absent")
    region: Region | None = None
    architecture: Architecture = "x86_64"
    accelerator: Accelerator = "standard"


class ClusterDefaults(PoolFields):
    images: Annotated[list[ImageRule], Field(max_length=100)] | None = None


def _labels(labels: dict[str, str]) -> dict[str, str]:
    for key, value in labels.items():
        if complaint := syntax.check_key(key) or syntax.check_value(value):
            raise ValueError(f"{key[:100]}: {complaint}")
    return labels


ClusterLabels = Annotated[dict[str, str], Field(max_length=20), AfterValidator(_labels)]


class RegisterRequest(Reasoned):
    region: Region
    eks_name: Annotated[EksName | None, Unset] = None
    role_arn: Annotated[TargetRoleArn | None, Unset] = None
    relay_function_arn: Annotated[RelayArn | None, Unset] = None
    encrypted_files: bool | None = Field(None, description="Makes the KMS keys that such files need; kept once true")
    successor_first: bool | None = Field(
        None,
        description="With false, no right to patch pods is installed. True at first, and then as it was last given",
    )
    deletion_protection: bool | None = Field(
        None, description="Refuses to forget or decommission it; kept until changed"
    )
    labels: ClusterLabels | None = Field(None, description="Campaigns choose clusters by them; kept until changed")
    maintenance_windows: Windows | None = Field(None, description="Kept until changed. With none, it is always open")
    defaults: ClusterDefaults | None = None


class OptionsRequest(Reasoned):
    options: RequestOptions | None = None


class RollbackRequest(OptionsRequest):
    revision: Annotated[int, Field(ge=1)] | None = Field(None, description="The one before the newest, if absent")


_Named = Annotated[list[Annotated[str, Field(min_length=1, max_length=320)]], Field(max_length=limits.NAMED_ITEMS)]


class ResumeRequest(OptionsRequest):
    skip_nodes: _Named | None = None
    force_pods: _Named | None = None


class CancelRequest(Reasoned):
    rollback: bool | None = None


class HookAnswer(Reasoned):
    result: HookResult


class Command(Input):
    """What the event and console doors carry."""

    action: Literal["create", "update", "rollback", "scale", "delete-nodes", "delete", "apply"] | None = None
    cluster: Name
    node_pool: Name | None = None
    body: dict[str, Any] | None = None
