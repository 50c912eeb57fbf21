"""Checks of a pool's fields that need no lookup."""

from decimal import Decimal

from poolkeeper.domain import syntax
from poolkeeper.domain.errors import Violation, violations_of
from poolkeeper.domain.pool.requests import PoolFields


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
