"""The rules for a pool's fields that need no lookup: their syntax, and its size and bounds."""

from decimal import Decimal
from typing import TypeVar

from poolkeeper.domain import limits, syntax
from poolkeeper.domain.errors import Violation, violations_of
from poolkeeper.domain.pool.requests import AutoscalingInput, PoolFields
from poolkeeper.domain.pool.spec import Autoscaling, PoolSpec
from poolkeeper.domain.resolve.resolution import Resolution

T = TypeVar("T")


def check_fields(fields: PoolFields) -> list[Violation]:
    found: list[tuple[str, str | None]] = []
    found += [(f"labels.{key}", syntax.check_label(key, value)) for key, value in (fields.labels or {}).items()]
    found += [(f"tags.{key}", syntax.check_tag(key, value)) for key, value in (fields.tags or {}).items()]

    seen = set()
    for index, taint in enumerate(fields.taints or []):
        twice = f"{taint.key} has the effect {taint.effect} twice" if (taint.key, taint.effect) in seen else None
        ours = "poolkeeper.io/ is reserved" if taint.key.startswith("poolkeeper.io/") else None
        malformed = syntax.check_key(taint.key) or syntax.check_value(taint.value or "")
        found.append((f"taints[{index}]", malformed or ours or twice))
        seen.add((taint.key, taint.effect))

    if fields.instance_type and fields.instance_types and fields.instance_type not in fields.instance_types:
        found.append(("instanceType", "give instanceType or instanceTypes, not both"))
    if fields.capacity_type == "on-demand" and Decimal(fields.spot_price or 0):
        found.append(("spotPrice", "implies spot, but capacityType is on-demand"))
    if 0 < Decimal(fields.spot_price or 0) <= Decimal("0.001"):
        found.append(("spotPrice", "EC2 needs a maximum price above 0.001"))
    encryption = fields.volume_encryption
    if encryption and encryption.enabled is False and encryption.encryption_key_arn:
        found.append(("volumeEncryption", "names a key, but is not enabled"))
    return violations_of((field, message) for field, message in found if message)


def first(*values: T | None, default: T) -> T:
    return next((value for value in values if value is not None), default)


def asks_for_anything(asked: AutoscalingInput | None) -> bool:
    # Go clients send the struct with zeros when they mean nothing by it.
    return bool(asked and (asked.enabled is not None or asked.min_size or asked.max_size != 0 or asked.built_in))


def sizes(fields: PoolFields, current: PoolSpec | None, result: Resolution) -> tuple[int, Autoscaling]:
    asked = fields.autoscaling if fields.autoscaling and asks_for_anything(fields.autoscaling) else AutoscalingInput()
    kept = current.autoscaling if current and current.autoscaling.enabled else None
    if not first(asked.enabled, default=bool(kept)):
        size = first(fields.size, default=current.size if current else 0)
        if fields.size == 0 or not (current or size):
            result.complain("size", "must be at least 1 unless autoscaling is enabled")
        if asked.built_in and asked.built_in.enabled:
            result.complain("autoscaling.builtIn", "needs autoscaling.enabled, with the bounds to keep to")
        if asked.max_size and (asked.min_size, asked.max_size) != (size, size):
            message = "autoscaling.minSize and maxSize have no effect, because autoscaling.enabled is not true."
            result.warn("BoundsUnused", message)
        return size, Autoscaling(enabled=False, min_size=size, max_size=size)

    low = first(asked.min_size, default=kept.min_size if kept else 0)
    high = first(asked.max_size, default=kept.max_size if kept else 0)
    size = first(fields.size, default=min(max(current.size if current else low, low), high))
    if high < max(low, 1):
        result.complain("autoscaling.maxSize", f"must be at least {max(low, 1)}")
    elif not low <= size <= high:
        result.complain("size", f"{size} is outside the autoscaling bounds, {low} to {high}")
    built_in = asked.built_in or (kept.built_in if kept else None)
    built_in = built_in if built_in and built_in.enabled else None
    return size, Autoscaling(enabled=True, min_size=low, max_size=high, built_in=built_in)


def karpenters_sizes(current: PoolSpec | None) -> tuple[int, Autoscaling]:
    """Karpenter is the pool's autoscaler, and knows no bounds on the number of nodes."""
    return current.size if current else 0, Autoscaling(enabled=True, min_size=0, max_size=limits.NODES_PER_POOL)
