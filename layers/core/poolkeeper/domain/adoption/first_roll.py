"""What the nodes of an adopted pool's first roll would lack, of all that its group's nodes have."""

from collections.abc import Collection, Iterator
from typing import Any

from poolkeeper.domain.adoption.boot import Loss
from poolkeeper.domain.adoption.derivation import Derived
from poolkeeper.domain.errors import some_of
from poolkeeper.domain.pool.spec import PoolSpec

# Of the other fields, a pool always has a value, and the plan shows how it changes.
_CAN_BE_LOST = (
    *("nodeRoleArn", "securityGroups", "labels", "taints", "kubelet", "useInstanceStore", "additionalVolumes"),
    *("targetGroupArns", "keyName", "placementGroup", "capacityReservation", "efa", "metadataHopLimit"),
    "detailedMonitoring",
)
_OR_INSTEAD = {"nodeRoleArn": ("nodePolicyArns",), "securityGroups": ("ingress",)}


def not_carried_over(derived: Derived, before: PoolSpec, after: PoolSpec, named: Collection[str]) -> Iterator[Loss]:
    """A request that changes a field by name has decided on it. One that sends it back, or omits it, has not."""
    old, new = before.wire(), after.wire()
    decided = {field for field in named if old.get(field) != new.get(field)}
    # What was attached since the adoption goes along by itself.
    had = derived.body | {"targetGroupArns": old.get("targetGroupArns")}
    losses = list(derived.left_out)
    for field in _CAN_BE_LOST:
        if missing := _missing(had.get(field), new.get(field)):
            what = "its role" if field == "nodeRoleArn" else f"its {field}"
            losses.append(Loss(f"{what} ({some_of(missing)})", (field, *_OR_INSTEAD.get(field, ()))))
    return (loss for loss in losses if decided.isdisjoint(loss.fields))


def _missing(had: Any, has: Any) -> list[Any]:
    if isinstance(had, dict):
        return [key for key, value in had.items() if (has or {}).get(key) != value]
    if isinstance(had, list):
        return [_short(item) for item in had if _short(item) not in map(_short, has or [])]
    return [had] if had and had != has else []


def _short(item: Any) -> Any:
    if isinstance(item, dict):
        return item.get("deviceName") or f"{item['key']}={item['value']}:{item['effect']}"
    return item
