"""A plan is data: a dry run prints it and a workflow carries it out."""

import json
import zlib
from typing import Any, TypeVar

from pydantic import Field

from poolkeeper.domain import limits
from poolkeeper.domain.adoption.groups import IN_PLACE
from poolkeeper.domain.errors import Finding
from poolkeeper.domain.ids import digest
from poolkeeper.domain.inventory.drift import Drift
from poolkeeper.domain.model import Model
from poolkeeper.domain.pool.kinds import DEFAULT_KIND, Effect, Kind, traits_of
from poolkeeper.domain.pool.requests import PoolFields
from poolkeeper.domain.pool.spec import PoolConfig, PoolSpec
from poolkeeper.domain.rollout.outcomes import Workloads
from poolkeeper.domain.sizes import wire_bytes

M = TypeVar("M", bound=Model)

# Every field of a pool that can change. A test holds this table against the model.
EFFECTS: dict[str, Effect] = {
    "size": "in-place",
    "autoscaling": "in-place",
    "labels": "in-place",
    "tags": "in-place",
    "defaultOptions": "in-place",
    "schedules": "in-place",
    "drainOnTermination": "in-place",
    "deletionProtection": "in-place",
    "nodeRepair": "in-place",
    "targetGroupArns": "in-place",
    # The first of either gives the pool a security group or a role of its own, and that rolls.
    "ingress": "in-place",
    "nodePolicyArns": "in-place",
    "karpenter.limits": "in-place",
    "karpenter.weight": "in-place",
    "karpenter.disruption": "in-place",
    "karpenter.expireAfter": "new-nodes",
    "spotPrice": "new-nodes",
    "instanceTypes": "roll",
    "image": "roll",
    "imageFamily": "roll",
    # On a live node, a NoExecute taint would evict pods past their budgets.
    "taints": "roll",
    "volumeSize": "roll",
    "volumeType": "roll",
    "volumeEncryption": "roll",
    "securityGroups": "roll",
    "useInstanceStore": "roll",
    "kubelet": "roll",
    "maxPods": "roll",
    "preBootstrapCommands": "roll",
    "bottlerocketSettings": "roll",
    "volumeIops": "roll",
    "volumeThroughput": "roll",
    "additionalVolumes": "roll",
    "metadataHopLimit": "roll",
    "detailedMonitoring": "roll",
    "placementGroup": "roll",
    "capacityReservation": "roll",
    "efa": "roll",
    "keyName": "roll",
    "nodeRoleArn": "roll",
    "files": "roll",
    "karpenter.requirements": "roll",
    # Auto Scaling would replace the instances by itself, undrained.
    "capacityType": "replace",
    "subnetIds": "replace",
    "availabilityZones": "replace",
    "privateNetworking": "replace",
}


class Change(Model):
    node_pool: str | None = Field(None, description="Absent for a change to the cluster itself")
    field: str
    before: Any = Field(None, alias="from")
    after: Any = Field(None, alias="to")
    from_name: str | None = Field(None, description="Of an image, the name that its publisher gave it")
    to_name: str | None = None
    effect: Effect


class PlannedTask(Model):
    key: str
    type: str = Field(description="Of the operation that carries it out")
    node_pool: str | None = None
    summary: str
    after: list[str] = Field(default_factory=list, description="It starts when these have ended")
    needs: list[str] = Field(default_factory=list, description="Of those, the ones without whose success it is skipped")
    rolls: bool | None = Field(None, description="It is skipped if another task that rolls a pool has failed")
    image: str | None = Field(None, description="It is skipped if another task has failed with this image")


class Plan(Model):
    id: str
    changes: list[Change] = Field(default_factory=list)
    nodes_to_replace: int = 0
    nodes_to_retire: list[str] = Field(default_factory=list, description="The first 100, by node name or instance id")
    steps: list[str] = Field(default_factory=list)
    tasks: list[PlannedTask] | None = Field(None, description="Of an operation on a whole cluster")
    workloads: Workloads | None = Field(None, description="Absent if no pod would move, or if pods could not be read")
    blockers: list[Finding] = Field(default_factory=list)
    warnings: list[Finding] = Field(default_factory=list)
    drift: list[Drift] | None = Field(None, description="Of a document's pools, or of one that is repaired")
    assumes: list[str] | None = Field(None, description="The running operations whose outcome it takes for granted")


def changes_between(before: PoolSpec, after: PoolSpec) -> list[Change]:
    old, new = _flat(before.wire()), _flat(after.wire())
    effects = dict(EFFECTS)
    if before.mixed != after.mixed and before.capacity_type == after.capacity_type:
        effects["instanceTypes"] = "replace"
    elif sorted(before.instance_types) == sorted(after.instance_types):
        effects["instanceTypes"] = "new-nodes"  # only the order of preference differs
    if before.own_security_group != after.own_security_group:
        effects["ingress"] = "roll"
    if before.own_role != after.own_role:
        effects["nodePolicyArns"] = "roll"
    if before.pod_limit == after.pod_limit:
        effects["maxPods"] = "in-place"
    else:
        old["maxPods"], new["maxPods"] = before.pod_limit, after.pod_limit
    if _on_disk(before) == _on_disk(after):
        effects["files"] = "in-place"  # only where the content came from differs
    if not before.autoscaling.enabled and not after.autoscaling.enabled:
        del effects["autoscaling"]  # a fixed pool's bounds only repeat its size
    # No request names these, but they are what the nodes get.
    effects |= {"reserved": "roll", "nodeSecurityGroup": "roll"}
    if after.autoscaling.enabled and after.traits.has_stack and not before.adopted:
        effects["devices"] = "in-place"
    if before.adopted:
        effects = {name: effect if name in IN_PLACE else "replace" for name, effect in effects.items()}
    for fields in (old, new):
        for file in fields.get("files", []):
            file.pop("content", None)
    return [
        Change(
            node_pool=after.name,
            field=name,
            before=old.get(name),
            after=new.get(name),
            from_name=before.image_name if name == "image" else None,
            to_name=after.image_name if name == "image" else None,
            effect=after.traits.effects.get(effect, effect),
        )
        for name, effect in effects.items()
        if old.get(name) != new.get(name)
    ]


def as_new(spec: PoolSpec, effect: Effect) -> list[Change]:
    """Every field that a new pool has set."""
    fields = spec.model_dump(mode="json", by_alias=True, exclude_none=True, include=set(PoolConfig.model_fields))
    fields |= {"maxPods": spec.pod_limit, "reserved": spec.reserved, "nodeSecurityGroup": spec.node_security_group}
    for file in fields.get("files", []):
        file.pop("content", None)
    hidden = {"name"} if spec.autoscaling.enabled else {"name", "autoscaling"}
    if spec.traits.provisions_for_pods:
        hidden |= {"size", "autoscaling"}
    shown = {name: value for name, value in fields.items() if name not in hidden and value not in (None, [], {})}
    names = {"image": spec.image_name}
    return [
        Change(node_pool=spec.name, field=f, before=None, after=v, to_name=names.get(f), effect=effect)
        for f, v in shown.items()
    ]


def names_a_roll_field(fields: PoolFields, kind: Kind = DEFAULT_KIND) -> bool:
    flat = _flat(fields.wire())
    given = {name for name, value in flat.items() if value != {} and (value != [] or name != "instanceTypes")}
    rolling = {"roll", *(usual for usual, effect in traits_of(kind).effects.items() if effect == "roll")}
    subnet = {"subnetIds"} if "subnetId" in given else set()
    return "instanceType" in given or any(EFFECTS.get(name) in rolling for name in given | subnet)


def _flat(fields: dict[str, Any]) -> dict[str, Any]:
    return fields | {f"karpenter.{name}": value for name, value in fields.get("karpenter", {}).items()}


def _on_disk(spec: PoolSpec) -> list[tuple[str, str | None, str]]:
    return [(file.path, file.permissions, file.digest) for file in spec.files or []]


def plan_id(*parts: Any) -> str:
    return digest(json.dumps(parts, sort_keys=True), 24)


def without_live_size(spec: PoolSpec | None) -> dict[str, Any] | None:
    """What a plan's id covers: an autoscaler's move between approval and execution does not make it stale."""
    if spec is None:
        return None
    fields = spec.wire()
    del fields["size"]
    if not spec.autoscaling.enabled:
        del fields["autoscaling"]
    return fields


# An item has 400 KB, in base64, and the tasks' results come to stand beside the plan.
_COMPRESSED_BYTES = 150_000
_FINDINGS = 200


def fitted(plan: Plan) -> Plan:
    """Only what is shown gets shorter; the tasks work from their payloads."""
    whole = plan
    for characters, listed in ((1000, _FINDINGS), (100, _FINDINGS), (10, _FINDINGS), (10, 10)):
        if (
            wire_bytes(plan) <= limits.PLAN_BYTES
            and len(zlib.compress(plan.model_dump_json().encode())) <= _COMPRESSED_BYTES
        ):
            break
        plan = shortened_plan(whole, characters, listed)
    return plan


def shortened_plan(plan: Plan, characters: int, listed: int) -> Plan:
    def cut(entry: M, *names: str) -> M:
        return entry.model_copy(update={name: shortened(getattr(entry, name), characters) for name in names})

    message = f"The plan is too large to show whole: values end at {characters} characters, and lists at {listed}."
    warnings = [warning for warning in plan.warnings if warning.code != "PlanShortened"]
    shorter = {
        "changes": [cut(change, "before", "after") for change in plan.changes],
        "drift": plan.drift and [cut(one, "expected", "actual") for one in plan.drift[:listed]],
        "blockers": sorted(plan.blockers, key=lambda blocker: not blocker.refuses)[:listed],
        "warnings": [Finding(code="PlanShortened", message=message), *warnings[:listed]],
        "workloads": plan.workloads and plan.workloads.first(listed),
    }
    return plan.model_copy(update=shorter)


def shortened(value: Any, characters: int) -> Any:
    return value if value is None or len(str(value)) <= characters else f"{str(value)[:characters]}..."
