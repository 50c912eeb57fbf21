"""A pool's optional node settings. Each is absent until it is set; `""`, `0`, `false`, `[]` or `{}` removes it."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from poolkeeper.domain import limits
from poolkeeper.domain.model import Input, Model, Unset, like
from poolkeeper.domain.pool.files import File, FileInput
from poolkeeper.domain.pool.ingress import parse_rules
from poolkeeper.domain.pool.kubelet import Kubelet
from poolkeeper.domain.pool.repair_fields import NodeRepair
from poolkeeper.domain.pool.scaling_fields import Schedule, Schedules


def _rules(text: str) -> str:
    return ",".join(map(str, parse_rules(text)))


_ARN = "arn:aws[a-z-]*"
_IAM_NAME = r"([A-Za-z0-9+=,.@_-]{1,128}/){0,8}[A-Za-z0-9+=,.@_-]{1,128}"
_Ec2Name = Annotated[str, like(r"[A-Za-z0-9 _.:/()#,@+=-]{0,255}", "a name of letters, digits and _.:/()#,@+=-")]
_Role = Annotated[str, like(rf"({_ARN}:iam::[0-9]{{12}}:role/{_IAM_NAME})?", "arn:aws:iam::ACCOUNT:role/NAME")]
_Policy = Annotated[str, like(rf"{_ARN}:iam::([0-9]{{12}}|aws):policy/{_IAM_NAME}", "arn:aws:iam::aws:policy/NAME")]
_TargetGroup = Annotated[
    str,
    like(
        _ARN + r":elasticloadbalancing:[a-z0-9-]{1,32}:[0-9]{12}:targetgroup/[A-Za-z0-9-]{1,32}/[0-9a-f]{1,32}",
        "arn:aws:elasticloadbalancing:REGION:ACCOUNT:targetgroup/NAME/ID",
    ),
]
_Reservation = Annotated[
    str,
    like(
        r"|open|none|cr-[0-9a-f]{1,17}|" + _ARN + r":resource-groups:[a-z0-9-]{1,32}:[0-9]{12}:group/[\w.-]{1,300}",
        "cr-0123456789abcdef0 or a resource group's ARN, or be 'open' or 'none'",
    ),
]
_Command = Annotated[str, Field(min_length=1, max_length=limits.USER_DATA_BYTES)]
_Ingress = Annotated[str, Field(max_length=4000), AfterValidator(_rules)]


class Volume(Input):
    device_name: Annotated[str, like(r"(/dev/)?(sd|xvd)[a-z]{1,2}", "/dev/xvdf")]
    size: Annotated[int, Field(ge=1, le=16384)]
    type: Literal["gp2", "gp3", "io1", "io2", "st1", "sc1", "standard"] = "gp3"
    iops: Annotated[int | None, Unset] = None
    throughput: Annotated[int | None, Unset] = None


class NodeFields(Input):
    kubelet: Kubelet | None = None
    max_pods: Annotated[int, Field(ge=0, le=1000)] | None = None
    pre_bootstrap_commands: Annotated[list[_Command], Field(max_length=limits.COMMANDS)] | None = None
    bottlerocket_settings: dict[str, Any] | None = None
    volume_iops: Annotated[int, Field(ge=0)] | None = None
    volume_throughput: Annotated[int, Field(ge=0)] | None = None
    additional_volumes: Annotated[list[Volume], Field(max_length=limits.VOLUMES)] | None = None
    metadata_hop_limit: Annotated[int, Field(ge=0, le=64)] | None = None
    detailed_monitoring: bool | None = None
    placement_group: _Ec2Name | None = None
    capacity_reservation: _Reservation | None = None
    efa: bool | None = None
    target_group_arns: Annotated[list[_TargetGroup], Field(max_length=limits.TARGET_GROUPS)] | None = None
    key_name: _Ec2Name | None = None
    node_role_arn: _Role | None = None
    node_policy_arns: Annotated[list[_Policy], Field(max_length=limits.NODE_POLICIES)] | None = None
    ingress: Annotated[list[_Ingress], Field(max_length=limits.INGRESS_RULES)] | None = None
    files: Annotated[list[FileInput], Field(max_length=limits.FILES)] | None = None
    schedules: Schedules | None = None
    drain_on_termination: bool | None = None
    deletion_protection: bool | None = None
    node_repair: NodeRepair | None = None


class NodeSettings(Model):
    kubelet: Kubelet | None = None
    max_pods: int | None = None
    pre_bootstrap_commands: list[str] | None = None
    bottlerocket_settings: dict[str, Any] | None = None
    volume_iops: int | None = None
    volume_throughput: int | None = None
    additional_volumes: list[Volume] | None = None
    metadata_hop_limit: int | None = None
    detailed_monitoring: bool | None = None
    placement_group: str | None = None
    capacity_reservation: str | None = None
    efa: bool | None = None
    target_group_arns: list[str] | None = None
    key_name: str | None = None
    node_role_arn: str | None = None
    node_policy_arns: list[str] | None = None
    ingress: list[str] | None = None
    files: list[File] | None = None
    schedules: list[Schedule] | None = None
    drain_on_termination: bool | None = None
    deletion_protection: bool | None = None
    node_repair: NodeRepair | None = None


def merged(fields: NodeFields, current: NodeSettings | None, files: list[File]) -> NodeSettings:
    """Equal meanings get one spelling, so that they roll nothing."""
    values = {name: getattr(current, name, None) for name in NodeSettings.model_fields}
    values |= {name: value for name in NodeFields.model_fields if (value := getattr(fields, name)) is not None}
    values["files"] = files
    values["ingress"] = [rule for text in values["ingress"] or [] for rule in text.split(",")]
    for name in ("ingress", "target_group_arns", "node_policy_arns"):
        values[name] = sorted(set(values[name] or []))
    values["additional_volumes"] = sorted(values["additional_volumes"] or [], key=lambda volume: volume.device_name)
    kubelet = values["kubelet"].wire() if values["kubelet"] else {}
    kubelet = {name: value for name, value in kubelet.items() if value not in ({}, [])}
    values["kubelet"] = kubelet and Kubelet.model_validate(kubelet)
    values["node_repair"] = repair if (repair := values["node_repair"]) and repair.enabled else None
    given = {name: value for name, value in values.items() if value}
    # The one setting whose default can be true.
    return NodeSettings.model_validate(given | {"drain_on_termination": values["drain_on_termination"]})
