"""A request's fields before they are resolved: with the cluster's defaults, and without what was only echoed."""

from poolkeeper.domain.pool.kinds import traits_of
from poolkeeper.domain.pool.requests import ClusterDefaults, PoolFields
from poolkeeper.domain.pool.spec import PoolSpec
from poolkeeper.domain.resolve.sizing import asks_for_anything

_ALTERNATIVES = (
    {"instance_type", "instance_types"},
    {"capacity_type", "spot_price"},
    {"subnet_id", "subnet_ids", "availability_zones", "private_networking"},
)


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
    """A pool is read with some things said in two ways. If one way comes back edited, it wins over the other."""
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
