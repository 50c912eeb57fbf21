"""A document says all of a pool, where an update says only what changes."""

from typing import Any

from poolkeeper.domain.errors import Invalid
from poolkeeper.domain.parsing import Document
from poolkeeper.domain.pool.karpenter_fields import KarpenterFields
from poolkeeper.domain.pool.node_fields import NodeSettings
from poolkeeper.domain.pool.requests import ClusterDefaults, PoolRequest
from poolkeeper.domain.pool.spec import Autoscaling, Encryption, PoolSpec
from poolkeeper.domain.resolve.defaults import with_defaults
from poolkeeper.domain.resolve.pool import DEFAULT_VOLUME_GIB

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


def as_declared(
    asked: PoolRequest, defaults: ClusterDefaults, live: PoolSpec, image_gib: int
) -> tuple[Document, PoolSpec]:
    """An update, and the pool to resolve it against, which return what the document leaves out to its default.

    The image, the subnets and an autoscaled size stay: their defaults move, and no one asked for that.
    """
    fields = with_defaults(asked, defaults.model_copy(update={"image": None}))
    body = _WHEN_LEFT_OUT | fields.wire()
    if live.traits.provisions_for_pods:
        body.setdefault("instanceTypes", [])
    elif not (fields.instance_type or fields.instance_types):
        raise Invalid.of("instanceType", "is required")
    elif fields.autoscaling and fields.autoscaling.enabled:
        body.pop("size", None)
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
