"""What a create, an update and a document each mean by the fields that they leave out, or only send back."""

from typing import Any

from poolkeeper.domain.errors import Invalid
from poolkeeper.domain.parsing import Document
from poolkeeper.domain.pool.karpenter_fields import KarpenterFields
from poolkeeper.domain.pool.kinds import traits_of
from poolkeeper.domain.pool.node_fields import NodeSettings
from poolkeeper.domain.pool.requests import ClusterDefaults, PoolFields, PoolRequest
from poolkeeper.domain.pool.spec import Autoscaling, Encryption, PoolSpec
from poolkeeper.domain.resolve.field_rules import asks_for_anything

DEFAULT_VOLUME_GIB = 50

_ALTERNATIVES = (
    {"instance_type", "instance_types"},
    {"capacity_type", "spot_price"},
    {"subnet_id", "subnet_ids", "availability_zones", "private_networking"},
)
_WHEN_LEFT_OUT: Document = {
    "kind": "self-managed",
    "labels": {},
    "taints": [],
    "tags": {},
    "securityGroups": [],
    "useInstanceStore": False,
    "volumeType": "gp3",
    "files": [],
}


def with_defaults(fields: PoolFields, defaults: ClusterDefaults) -> PoolFields:
    given = {name for name in PoolFields.model_fields if getattr(fields, name) is not None}
    if not asks_for_anything(fields.autoscaling):
        given.discard("autoscaling")
    for names in _ALTERNATIVES:
        if any(getattr(fields, name) not in (None, []) for name in names):
            given |= names
    # A default that is about another kind or family is not for this pool.
    given |= {"size", "autoscaling"} if traits_of(fields.kind or defaults.kind).provisions_for_pods else {"karpenter"}
    family = defaults.image_family or "al2023"
    if fields.image_family not in (None, family):
        given |= {"image", "pre_bootstrap_commands", "bottlerocket_settings"}
    return fields.model_copy(update={name: getattr(defaults, name) for name in set(PoolFields.model_fields) - given})


def without_echoes(fields: PoolFields, current: PoolSpec) -> PoolFields:
    """A read shows types and subnets in two forms each. If one form is sent back edited, it wins over the other."""
    only_subnet = current.subnet_ids[0] if len(current.subnet_ids) == 1 else None
    types = {"instance_type": next(iter(current.instance_types), None), "instance_types": current.instance_types}
    place = {
        "subnet_id": only_subnet,
        "subnet_ids": current.subnet_ids,
        "availability_zones": current.availability_zones,
    }
    moved = fields.private_networking not in (None, current.private_networking)
    unbound = current.traits.provisions_for_pods and fields.instance_types == []
    echoes = []
    for as_read, edited in ((types, unbound), (place, moved)):
        if edited or any(getattr(fields, name) not in (None, [], value) for name, value in as_read.items()):
            echoes += [name for name, value in as_read.items() if getattr(fields, name) == value]
    if current.image_family == "al2" and fields.image_family not in (None, "al2") and fields.image == current.image:
        echoes.append("image")
    return fields.model_copy(update=dict.fromkeys(echoes))


def as_declared(
    asked: PoolRequest, defaults: ClusterDefaults, live: PoolSpec, image_gib: int
) -> tuple[Document, PoolSpec]:
    """Returns an update, and the pool to resolve it against, that reset the fields which a document leaves out.

    A document says all of a pool, where an update says only what changes. The image, the subnets and an autoscaled
    size are not reset: their defaults change over time, and no one asked for that.
    """
    fields = with_defaults(asked, defaults.model_copy(update={"image": None}))
    body = _WHEN_LEFT_OUT | fields.wire()
    if live.traits.provisions_for_pods:
        body.setdefault("instanceTypes", [])
    elif not (fields.instance_type or fields.instance_types):
        raise Invalid.of("instanceType", "is required")
    elif fields.autoscaling and fields.autoscaling.enabled:
        body.pop("size", None)
    elif fields.size == live.size == 0:
        del body["size"]  # This is how an export shows a pool that was scaled to zero.
    elif not fields.size:
        raise Invalid.of("size", "must be at least 1 unless autoscaling is enabled")
    if not fields.image_family and str(live.image_family) != "al2":
        body["imageFamily"] = "al2023"
    if live.max_pods and not fields.max_pods:
        body["maxPods"] = 0

    blank: dict[str, Any] = {name: None for name in NodeSettings.model_fields if getattr(fields, name) is None}
    blank |= {
        "volume_size": max(DEFAULT_VOLUME_GIB, image_gib),
        "volume_encryption": Encryption(),
        "capacity_type": "on-demand",
        "spot_price": None,
        "default_options": None,
        "karpenter": live.karpenter and KarpenterFields(),
        "autoscaling": Autoscaling(enabled=False, min_size=live.size, max_size=live.size),
    }
    return body, live.model_copy(update=blank)
