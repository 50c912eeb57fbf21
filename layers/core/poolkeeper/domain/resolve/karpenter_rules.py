"""How a Karpenter pool's requirements and its other fields bear on each other."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from poolkeeper.domain.errors import Complaints
from poolkeeper.domain.pool.facts import InstanceType
from poolkeeper.domain.pool.karpenter_fields import ARCH, AWS, CAPACITY_TYPE, OS, Requirement, admitted
from poolkeeper.domain.pool.requests import Accelerator, Architecture, CapacityType
from poolkeeper.domain.pool.spec import PoolSpec

_FIELD = "karpenter.requirements"
_INSTANCE_TYPE = "node.kubernetes.io/instance-type"
# Karpenter and the kubelet set these from the instance that is launched.
_PROVIDED = re.compile(
    r"((beta|topology|failure-domain\.beta)\.)?kubernetes\.io/|(karpenter|topology)\.(sh|k8s\.aws)/"
    r"|node\.kubernetes\.io/(instance-type|windows-build)$"
)
_ARCHITECTURES: dict[str, Architecture] = {"amd64": "x86_64", "arm64": "arm64"}
_ACCELERATORS: tuple[tuple[Accelerator, str, str], ...] = (
    ("nvidia", f"{AWS}instance-gpu-", r"[gp]r?([0-9].*)?"),
    ("neuron", f"{AWS}instance-accelerator-", r"(inf|trn).*"),
)


def required_architecture(requirements: Sequence[Requirement]) -> Architecture | None:
    names = admitted(requirements, ARCH, *_ARCHITECTURES) or []
    return _ARCHITECTURES[names[0]] if len(names) == 1 else None


def required_accelerator(requirements: Sequence[Requirement]) -> Accelerator:
    for accelerator, prefix, families in _ACCELERATORS:
        for rule in requirements:
            if rule.key.startswith(prefix) and rule.operator not in ("NotIn", "DoesNotExist"):
                return accelerator
            names_types = rule.key in (f"{AWS}instance-family", f"{AWS}instance-category", _INSTANCE_TYPE)
            if names_types and rule.operator == "In" and all(re.fullmatch(families, v) for v in rule.values or []):
                return accelerator
    return "standard"


def required_market(requirements: Sequence[Requirement]) -> CapacityType | None:
    """Karpenter prefers spot where it may choose."""
    markets = admitted(requirements, CAPACITY_TYPE, "spot")
    return None if markets is None else "spot" if markets else "on-demand"


def check_requirements(spec: PoolSpec, types: Sequence[InstanceType]) -> Complaints:
    asked = _asked(spec)
    architectures = admitted(asked, ARCH, *_ARCHITECTURES)
    if architectures not in (None, [spec.kubernetes_architecture]):
        remedy = "make a pool for each"
        yield _FIELD, f"a pool has one image, so {ARCH} must be only {spec.kubernetes_architecture}; {remedy}"
    if admitted(asked, OS, spec.kubernetes_os) == []:
        yield _FIELD, f"{OS} rules out {spec.kubernetes_os}, which imageFamily {spec.image_family} is"
    if admitted(asked, CAPACITY_TYPE, "spot", "on-demand", "reserved") == []:
        yield _FIELD, f"{CAPACITY_TYPE} must allow spot, on-demand or reserved"
    if spec.capacity_reservation and admitted(asked, CAPACITY_TYPE, "reserved") == []:
        yield _FIELD, f"{CAPACITY_TYPE} must allow reserved, or capacityReservation would go unused"
    if types and admitted(asked, _INSTANCE_TYPE, *spec.instance_types) == []:
        yield _FIELD, f"{_INSTANCE_TYPE} rules out all of instanceTypes"
    if admitted(asked, "topology.kubernetes.io/zone", *spec.availability_zones) == []:
        yield _FIELD, f"they rule out every zone of the pool's subnets: {', '.join(spec.availability_zones)}"
    for key, value in spec.labels.items():
        if admitted([rule for rule in asked if rule.operator[0] not in "GL"], key, value) == []:
            yield _FIELD, f"they rule out the pool's own label {key}={value}"


def node_requirements(spec: PoolSpec) -> list[Requirement]:
    """All of a NodePool's requirements: the user's, and those that keep instances to what the image can run on."""
    asked = _asked(spec)
    markets = [spec.capacity_type, *(["reserved"] if spec.capacity_reservation else [])]
    implied = {ARCH: [spec.kubernetes_architecture], OS: [spec.kubernetes_os], CAPACITY_TYPE: markets}
    named = {rule.key for rule in asked if rule.operator == "In" or rule.key == CAPACITY_TYPE}
    ours = [_rule(key, "In", values) for key, values in implied.items() if key not in named]
    if spec.instance_types:
        ours.append(_rule(_INSTANCE_TYPE, "In", sorted(spec.instance_types)))
    elif spec.accelerator == "standard":
        ours += [_rule(f"{prefix}count", "DoesNotExist", None) for _, prefix, _ in _ACCELERATORS]
    return [*ours, *asked]


def required_labels(spec: PoolSpec, old_nodes: Sequence[Mapping[str, str]]) -> dict[str, str]:
    """Karpenter's scheduler makes a label of each requirement on a custom key, and our claims pass it by.

    Each gets the value that most of the old nodes have, if that is allowed, because their pods may select it.
    """
    asked, labels = _asked(spec), {}
    for key in sorted({rule.key for rule in asked if not _PROVIDED.match(rule.key)}):
        rules = [rule for rule in asked if rule.key == key]
        usual = [value for value, _ in Counter(node[key] for node in old_nodes if key in node).most_common()]
        listed = [value for rule in rules for value in rule.values or []]
        bounds = [str(int(value) + step) for value in listed if value.isdecimal() for step in (1, -1)]
        needed = any(rule.operator not in ("NotIn", "DoesNotExist") for rule in rules)
        if allowed := admitted(rules, key, *usual, *([*listed, *bounds, "0"] if needed else [])):
            labels[key] = allowed[0]
    return labels


def _asked(spec: PoolSpec) -> list[Requirement]:
    return (spec.karpenter and spec.karpenter.requirements) or []


def _rule(key: str, operator: str, values: list[str] | None) -> Requirement:
    return Requirement.model_validate({"key": key, "operator": operator, "values": values})
