"""A control plane as a document asks for it, and how its settings and version can change later."""

from collections.abc import Collection, Mapping
from ipaddress import IPv4Network
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from poolkeeper.domain.errors import Violation
from poolkeeper.domain.model import Input, like
from poolkeeper.domain.versions import MAX_SKEW, minor

ANYWHERE = "0.0.0.0/0"
_PRIVATE = [IPv4Network(block) for block in ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16")]
_FIXED = ("serviceCidr", "secretsKeyArn", "vpc.cidr", "vpc.availabilityZones")


def _block(widest: int, narrowest: int) -> AfterValidator:
    def check(text: str) -> str:
        if not widest <= (network := IPv4Network(text)).prefixlen <= narrowest:
            raise ValueError(f"must be a block from /{widest} to /{narrowest}")
        return str(network)

    return AfterValidator(check)


_SubnetId = Annotated[str, like("subnet-[0-9a-f]{8,17}", "subnet-0abc1234")]
_SecurityGroupId = Annotated[str, like("sg-[0-9a-f]{8,17}", "sg-0abc1234")]
_AnyBlock = Annotated[str, _block(0, 32)]
_KeyArn = Annotated[str, like(r"arn:aws[a-z-]*:kms:[a-z0-9-]+:[0-9]{12}:key/[\w-]{1,80}", "a KMS key's ARN")]
_Tags = dict[Annotated[str, Field(min_length=1, max_length=128)], Annotated[str, Field(max_length=256)]]


class VpcInput(Input):
    cidr: Annotated[str, _block(16, 22)] = "10.0.0.0/16"
    availability_zones: Annotated[list[str], Field(min_length=2, max_length=6)] | None = None
    nat_gateways: Literal["single", "per-zone"] = "single"


class ControlPlaneInput(Input):
    subnet_ids: Annotated[list[_SubnetId], Field(min_length=2, max_length=20)] | None = None
    vpc: VpcInput | None = Field(None, description="A new VPC; the default, without subnetIds")
    security_group_ids: Annotated[list[_SecurityGroupId], Field(max_length=5)] | None = None
    public_access: bool | None = None
    public_access_cidrs: Annotated[list[_AnyBlock], Field(min_length=1, max_length=40)] | None = None
    logging: list[Literal["api", "audit", "authenticator", "controllerManager", "scheduler"]] | None = None
    service_cidr: Annotated[str, _block(12, 24)] | None = None
    secrets_key_arn: _KeyArn | None = None
    tags: Annotated[_Tags, Field(max_length=40)] | None = None

    def normalised(self) -> "ControlPlaneInput":
        """So that two documents that mean the same are equal."""
        lists = ("subnet_ids", "security_group_ids", "public_access_cidrs", "logging")
        values: dict[str, Any] = {name: sorted(set(getattr(self, name) or [])) or None for name in lists}
        if values["public_access_cidrs"] == [ANYWHERE]:
            values["public_access_cidrs"] = None
        values |= {"public_access": self.public_access is not False, "tags": self.tags or None}
        values["vpc"] = self.vpc or (None if self.subnet_ids else VpcInput())
        return self.model_copy(update=values, deep=True)

    def flat(self) -> dict[str, Any]:
        fields = self.wire()
        return {f"vpc.{name}": value for name, value in fields.pop("vpc", {}).items()} | fields


def check_control_plane(asked: ControlPlaneInput, before: ControlPlaneInput | None, has_relay: bool) -> list[Violation]:
    """Both are normalised."""
    found: dict[str, str] = {}
    if asked.vpc and asked.subnet_ids:
        found["vpc"] = "cannot stand beside subnetIds: give subnets, or ask for a new VPC"
    if asked.vpc and asked.security_group_ids and not before:
        found["securityGroupIds"] = "cannot exist before the new VPC does; add them in a later apply"
    if not has_relay and (asked.public_access_cidrs or not asked.public_access):
        name = "publicAccessCidrs" if asked.public_access else "publicAccess"
        found[name] = (
            "would lock Poolkeeper out. Apply without it, deploy the relay in the VPC, "
            "and name that with `poolkeeper cluster register` first"
        )
    if asked.service_cidr:
        services = IPv4Network(asked.service_cidr)
        if not any(map(services.subnet_of, _PRIVATE)) or (asked.vpc and services.overlaps(IPv4Network(asked.vpc.cidr))):
            found["serviceCidr"] = "must be a private block that does not overlap the VPC"
    if reserved := [key for key in asked.tags or {} if key.lower().startswith(("aws:", "poolkeeper.io/"))]:
        found["tags"] = f"{reserved[0]} has a reserved prefix"
    if before and bool(before.vpc) != bool(asked.vpc):
        found["vpc"] = "cannot be swapped with subnetIds: that would replace the cluster"
    elif before:
        was, wanted = before.flat(), asked.flat()
        for name in (name for name in _FIXED if was.get(name) != wanted.get(name)):
            found[name] = f"cannot change from {was.get(name, 'unset')}: that would replace the cluster or its network"
        if (was.get("vpc.natGateways"), wanted.get("vpc.natGateways")) == ("per-zone", "single"):
            found["vpc.natGateways"] = "cannot go back to single: nothing is ever removed from this stack"
    return [Violation(field=f"controlPlane.{name}", message=message) for name, message in found.items()]


def check_version(current: str | None, wanted: str, supported: Collection[str]) -> str | None:
    if current and minor(wanted) < minor(current):
        return f"is older than the cluster's {current}, and a cluster is never downgraded"
    if wanted not in supported:
        ahead = [one for one in sorted(supported, key=minor) if not current or minor(one) > minor(current)]
        choices = f"it has {', '.join(ahead)}" if ahead else f"the cluster's {current} is the newest"
        return f"is not a version that EKS offers here; {choices}"
    if current and minor(wanted)[1] > minor(current)[1] + 1:
        return f"skips a version: EKS moves one minor at a time, so ask for 1.{minor(current)[1] + 1} first"
    return None


def too_old(kubelets: Mapping[str, str], wanted: str) -> list[str]:
    return sorted(name for name, version in kubelets.items() if minor(wanted)[1] - minor(version)[1] > MAX_SKEW)
