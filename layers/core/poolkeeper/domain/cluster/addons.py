"""EKS add-ons: what a document asks of one, what EKS has and offers, and the versions that it moves through."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from poolkeeper.domain.cluster.service_accounts import AccountName, PolicyArn, RoleArn
from poolkeeper.domain.model import Input, like

CORE_ADDONS = ("vpc-cni", "kube-proxy", "coredns")
POD_IDENTITY_AGENT = "eks-pod-identity-agent"
_SECTION_BYTES = 32 * 1024  # The cluster's record holds them all.

_Name = Annotated[str, like(r"[a-z0-9][a-z0-9_-]{0,99}", "vpc-cni")]
_Version = Annotated[str, like(r"default|v[0-9][0-9A-Za-z.-]{0,60}", "v1.20.4-eksbuild.2, or default")]


class AddonIdentity(Input):
    service_account: AccountName
    role_arn: RoleArn | None = None
    policy_arns: Annotated[list[PolicyArn], Field(min_length=1, max_length=10)] | None = None

    @model_validator(mode="after")
    def _one_source_of_rights(self) -> "AddonIdentity":
        if bool(self.role_arn) == bool(self.policy_arns):
            raise ValueError("needs either roleArn, for a role of yours, or policyArns, for one that is made")
        return self


class AddonInput(Input):
    """What it leaves out stays as it is in EKS."""

    version: _Version = "default"
    rights: Literal["recommended", "elsewhere"] | None = Field(
        None, description="Roles with the policies that AWS recommends, or none, as its pods get rights another way"
    )
    role_arn: RoleArn | None = Field(None, description="A role of yours that trusts its service account (IRSA)")
    pod_identity: Annotated[list[AddonIdentity], Field(max_length=5)] | None = None
    configuration: dict[str, Any] | None = Field(None, description="Its configuration values; {} removes them")

    @model_validator(mode="after")
    def _one_source_of_rights(self) -> "AddonInput":
        if sum(map(bool, (self.rights, self.role_arn, self.pod_identity))) > 1:
            raise ValueError("takes only one of rights, roleArn and podIdentity")
        if len({one.service_account for one in self.pod_identity or []}) < len(self.pod_identity or []):
            raise ValueError("names a service account twice in podIdentity")
        return self

    def shortest(self) -> "str | AddonInput":
        return self.version if self == AddonInput(version=self.version) else self


def spelt_out(addon: object) -> object:
    """A version alone stands for an add-on without settings."""
    return {"version": addon} if isinstance(addon, str) else addon


def _section(addons: dict[str, AddonInput]) -> dict[str, AddonInput]:
    if (size := len(json.dumps([addon.wire() for addon in addons.values()]))) > _SECTION_BYTES:
        raise ValueError(f"has {size} bytes, and the limit is {_SECTION_BYTES}")
    return addons


Addons = Annotated[
    dict[_Name, Annotated[AddonInput, BeforeValidator(spelt_out, json_schema_input_type=str | AddonInput)]],
    Field(max_length=20, description="EKS add-ons to have, each as a version or `default`, or with its settings"),
    AfterValidator(_section),
]


@dataclass(frozen=True)
class Addon:
    version: str
    status: str
    issues: str = ""
    role_arn: str | None = None
    configuration: str = ""  # JSON or YAML, as it was given to EKS.
    association_ids: tuple[str, ...] = ()

    def is_configured_as(self, wanted: Mapping[str, Any]) -> bool:
        """Values that someone gave as YAML count as different, until we have sent ours."""
        try:
            return bool(json.loads(self.configuration or "{}") == wanted)
        except ValueError:
            return False


@dataclass(frozen=True)
class AddonOffer:
    """For one Kubernetes version."""

    versions: tuple[str, ...]
    default: str
    needing_rights: frozenset[str] = field(default_factory=frozenset)  # The versions that call AWS.


def addon_version(installed: str | None, offer: AddonOffer, upgrading: bool) -> str:
    """Picks an unpinned add-on's version. EKS's default keeps moving, so only an upgrade follows it, and only up."""
    if installed is None:
        return offer.default
    if not upgrading or (installed in offer.versions and _numbers(installed) >= _numbers(offer.default)):
        return installed
    return offer.default


def versions_on_the_way(name: str, installed: str | None, goal: str, offer: AddonOffer) -> list[str]:
    """AWS tells people to move the VPC CNI one minor version at a time, so it stops at the newest of each."""
    if name != "vpc-cni" or not installed:
        return []
    start, end = _numbers(installed)[:2], _numbers(goal)[:2]
    between = (one for one in sorted(offer.versions, key=_numbers) if start < _numbers(one)[:2] < end)
    return list({tuple(_numbers(one)[:2]): one for one in between}.values())


def role_part(addon: str, service_account: str = "") -> str:
    """Where a cluster's extra stacks have the role that was made for an add-on."""
    return f"addon/{addon}/{service_account}"


def role_parts(extra_stacks: Mapping[str, object]) -> list[str]:
    return sorted(key for key in extra_stacks if key.startswith("addon/"))


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall("[0-9]+", version)]
