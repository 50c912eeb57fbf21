"""The `karpenter` block of a pool, held to the rules of the NodePool CRD."""

import re
from collections.abc import Sequence
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from poolkeeper.domain import syntax
from poolkeeper.domain.model import Input, Quantity, like

ARCH = "kubernetes.io/arch"
OS = "kubernetes.io/os"
CAPACITY_TYPE = "karpenter.sh/capacity-type"
AWS = "karpenter.k8s.aws/"
_AWS_LABELS = {
    *("capacity-reservation-type", "capacity-reservation-id", "capacity-reservation-interruptible", "nitro-sandbox"),
    *("instance-tenancy", "instance-encryption-in-transit-supported", "instance-category", "instance-hypervisor"),
    *("instance-family", "instance-generation", "instance-local-nvme", "instance-size", "instance-memory"),
    *("instance-cpu", "instance-cpu-manufacturer", "instance-cpu-sustained-clock-speed-mhz"),
    *("instance-ebs-bandwidth", "instance-network-bandwidth", "instance-capability-flex"),
    *("instance-gpu-name", "instance-gpu-manufacturer", "instance-gpu-count", "instance-gpu-memory"),
    *("instance-accelerator-name", "instance-accelerator-manufacturer", "instance-accelerator-count"),
    *("placement-group-id", "placement-group-partition"),
}
_CRON = r"@(annually|yearly|monthly|weekly|daily|midnight|hourly)|[0-9A-Za-z*?,/-]{1,60}( [0-9A-Za-z*?,/-]{1,60}){4}"


def is_karpenters(key: str) -> bool:
    return key.partition("/")[0].endswith(("karpenter.sh", "karpenter.k8s.aws"))


def _key(key: str) -> str:
    if complaint := syntax.check_key(key):
        raise ValueError(complaint)
    known = key == CAPACITY_TYPE or (key.startswith(AWS) and key.removeprefix(AWS) in _AWS_LABELS)
    if (is_karpenters(key) and not known) or key == "kubernetes.io/hostname" or key.startswith("poolkeeper.io/"):
        raise ValueError("is restricted: Karpenter cannot choose instances by it")
    return key


def _value(value: str) -> str:
    if complaint := syntax.check_value(value):
        raise ValueError(complaint)
    return value


_AsText = BeforeValidator(lambda value: str(value) if type(value) is int else value)
_Period = Annotated[str, like(r"([0-9]{1,6}[smh]){1,3}|Never", "30s, 1h30m or Never")]
_Value = Annotated[str, AfterValidator(_value), _AsText]
_ResourceName = Annotated[str, like(r"([a-z0-9.-]{1,100}/)?[A-Za-z0-9][A-Za-z0-9_.-]{0,62}", "cpu or nvidia.com/gpu")]


class Requirement(Input):
    key: Annotated[str, AfterValidator(_key)]
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt", "Gte", "Lte"]
    values: Annotated[list[_Value], Field(max_length=200)] | None = None
    min_values: Annotated[int, Field(ge=1, le=50)] | None = None

    @model_validator(mode="after")
    def _values_suit_the_operator(self) -> Self:
        values = self.values or []
        if self.operator in ("In", "NotIn") and not values:
            raise ValueError(f"{self.operator} needs at least one value")
        if self.operator.endswith(("Exists", "Exist")) and values:
            raise ValueError(f"{self.operator} takes no values")
        if self.operator[0] in "GL" and not re.fullmatch("[0-9]{1,18}", " ".join(values)):
            raise ValueError(f"{self.operator} needs one value, a whole number")
        if self.operator == "In" and len(values) < (self.min_values or 0):
            raise ValueError(f"minValues is {self.min_values}, but there are only {len(values)} values")
        return self

    def admits(self, value: str) -> bool:
        if self.operator[0] in "GL" and self.values and value.isdecimal():
            over = int(value) - int(self.values[0])
            return {"Gt": over > 0, "Lt": over < 0, "Gte": over >= 0, "Lte": over <= 0}[self.operator]
        listed = value in (self.values or [])
        return {"In": listed, "NotIn": not listed, "Exists": True}.get(self.operator, False)


class DisruptionBudget(Input):
    nodes: Annotated[str, like(r"(100|[0-9]{1,2})%|[0-9]{1,6}", "3 or 10%"), _AsText]
    reasons: list[Literal["Underutilized", "Empty", "Drifted"]] | None = None
    schedule: Annotated[str, like(_CRON, "a cron schedule such as '0 9 * * mon-fri' or @daily")] | None = None
    duration: Annotated[str, like(r"([0-9]{1,5}h([0-9]{1,5}m)?|[0-9]{1,5}m)(0s)?", "8h or 1h30m")] | None = None

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if (self.schedule is None) != (self.duration is None):
            raise ValueError("schedule and duration go together")
        if self.reasons is not None and (not self.reasons or len(set(self.reasons)) < len(self.reasons)):
            raise ValueError("reasons must name each reason once; leave it out for all")
        if "Drifted" in (self.reasons or []) and self.nodes.strip("0%"):
            raise ValueError("Poolkeeper replaces outdated nodes itself, so the budget for Drifted is always 0")
        return self


class Disruption(Input):
    consolidation_policy: Literal["WhenEmpty", "WhenEmptyOrUnderutilized", "Balanced"] | None = None
    consolidate_after: _Period | None = None
    # The CRD takes 50; the rest are for Poolkeeper's own.
    budgets: Annotated[list[DisruptionBudget], Field(max_length=45)] | None = None


class KarpenterFields(Input):
    # The CRD takes 100, of which the labels and the pool's other fields need some.
    requirements: Annotated[list[Requirement], Field(max_length=40)] | None = None
    limits: Annotated[dict[_ResourceName, Annotated[Quantity, _AsText]], Field(max_length=20)] | None = None
    weight: Annotated[int, Field(ge=0, le=100)] | None = None
    disruption: Disruption | None = None
    expire_after: _Period | None = None

    def over(self, kept: "KarpenterFields | None") -> "KarpenterFields":
        """Each of the five is replaced whole; null keeps it and an empty value removes it."""
        merged = (kept.wire() if kept else {}) | self.wire()
        return KarpenterFields.model_validate({name: value for name, value in merged.items() if value})


def admitted(requirements: Sequence[Requirement], key: str, *values: str) -> list[str] | None:
    """Those of the values that the requirements allow. None if they say nothing about the key."""
    relevant = [requirement for requirement in requirements if requirement.key == key]
    return [value for value in values if all(rule.admits(value) for rule in relevant)] if relevant else None
