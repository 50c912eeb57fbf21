"""From the fields of a request to a whole spec: defaults, lookups, and every violation at once."""

from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any

from poolkeeper.domain.errors import Complaints, Violation
from poolkeeper.domain.pool.facts import Image, InstanceType, Subnet
from poolkeeper.domain.pool.families import ImageFamily, System, system_of
from poolkeeper.domain.pool.karpenter_fields import KarpenterFields, Requirement
from poolkeeper.domain.pool.kinds import DEFAULT_KIND, Kind, traits_of
from poolkeeper.domain.pool.node_fields import NodeSettings, merged
from poolkeeper.domain.pool.releases import is_image_id
from poolkeeper.domain.pool.requests import CapacityType, PoolFields
from poolkeeper.domain.pool.scaling_fields import check_schedules
from poolkeeper.domain.pool.spec import BOTTLEROCKET_DATA_DEVICE, Encryption, PoolSpec, Taint
from poolkeeper.domain.resolve.defaults import DEFAULT_VOLUME_GIB, with_defaults, without_echoes
from poolkeeper.domain.resolve.family_rules import check_system
from poolkeeper.domain.resolve.field_rules import check_fields, first, karpenters_sizes, sizes
from poolkeeper.domain.resolve.file_rules import resolve_files
from poolkeeper.domain.resolve.hardware import devices, hardware_of, image_for, instance_types, pod_limit, reserved
from poolkeeper.domain.resolve.karpenter_rules import check_requirements, required_market
from poolkeeper.domain.resolve.kind_rules import check_kind
from poolkeeper.domain.resolve.kubelet_rules import implied_kubelet
from poolkeeper.domain.resolve.launch_rules import check_launch, check_reservation, check_volumes
from poolkeeper.domain.resolve.network_cards import unusual_layout
from poolkeeper.domain.resolve.resolution import Resolution, ResolveContext, Resolving
from poolkeeper.domain.resolve.role_rules import resolve_identity
from poolkeeper.domain.resolve.security_groups import check_security_groups, node_security_group
from poolkeeper.domain.resolve.subnets import place
from poolkeeper.domain.resolve.vanished import image_record, judge_vanished, set_aside_vanished, warn_of_expiry

_NOT_JUDGED = ("files", "node_role_arn", "node_policy_arns")


def check_defaults(context: ResolveContext) -> list[Violation]:
    """Defaults may leave out what every pool needs, but what they name must exist."""
    defaults = context.defaults
    # Roles and policies are judged when a pool takes them, by the allow-lists of that day.
    fields = with_defaults(PoolFields(), defaults.model_copy(update=dict.fromkeys(_NOT_JUDGED)))
    found = [v for v in resolve("any", fields, None, context).violations if v.message != "is required"]
    if defaults.files:
        found.append(Violation(field="files", message="are stored for one pool and its role; give them to each pool"))
    images = {
        f"images[{n}].image": rule.image
        for n, rule in enumerate(defaults.images or [])
        if rule.region in (None, context.region)
    }
    if is_image_id(defaults.image):
        images["image"] = str(defaults.image)
    missing = {name: image for name, image in images.items() if not context.catalog.image(image)}
    found = [v for v in found if v.field not in missing and (v.field != "size" or defaults.size is not None)]
    return found + [
        Violation(field=name, message=f"{image} does not exist in this region") for name, image in missing.items()
    ]


def resolve(name: str, fields: PoolFields, current: PoolSpec | None, context: ResolveContext) -> Resolution:
    """`current` carries the live size. Without it this is a create."""
    context = replace(context, adopted=True) if current and current.adopted else context
    fields = without_echoes(fields, current) if current else fields
    result = Resolution(violations=check_fields(fields))
    pool = Resolving(name, fields, current, context, result)
    kind, family = _kind_and_family(fields, current, result)
    system, catalog = system_of(family), context.catalog
    by_karpenter = traits_of(kind).provisions_for_pods
    kept = current.karpenter if current else None
    karpenter = (fields.karpenter or KarpenterFields()).over(kept) if by_karpenter else None
    requirements = (karpenter and karpenter.requirements) or []
    size, autoscaling = karpenters_sizes(current) if by_karpenter else sizes(fields, current, result)
    capacity_type, spot_price = _market(pool, requirements)
    result.complain_of(check_kind(kind, system, name, fields, autoscaling.max_size))

    types = instance_types(fields, current, by_karpenter, catalog, result)
    subnets = place(pool, types)
    zones = sorted({subnet.zone for subnet in subnets})
    check_security_groups(pool)
    groups = sorted(set(first(fields.security_groups, default=current.security_groups if current else [])))
    node_group = node_security_group(pool, groups)
    hardware = hardware_of(pool, types, requirements)
    image = image_for(pool, hardware, family) if types or by_karpenter else None

    node = merged(fields, current, resolve_files(pool, system))
    bounds = (autoscaling.min_size, autoscaling.max_size) if autoscaling.enabled else None
    result.complain_of(check_schedules(node.schedules or [], kind, bounds))
    volumes = _volumes(pool, node, system, image)
    instance_store = first(fields.use_instance_store, default=current.use_instance_store if current else False)
    result.complain_of(_check_types(types, instance_store, capacity_type))
    result.complain_of(check_system(system, node, instance_store, types, context.control_plane.ipv6))
    result.complain_of(check_launch(node, types, subnets, capacity_type == "spot" and not by_karpenter, context))
    if traits_of(kind).in_node_group:
        result.complain_of(_check_managed_subnets(subnets))
    type_names = [found.name for found in types]
    if (reservation := node.capacity_reservation or "").startswith("cr-") and not (
        # A reservation that has expired must not stand in the way of other changes.
        current
        and (current.capacity_reservation, current.instance_types, current.availability_zones)
        == (reservation, type_names, zones)
    ):
        result.complain_of(check_reservation(reservation, type_names, zones, by_karpenter, context))
    identity = resolve_identity(pool, node, kind, system)
    vanished = set_aside_vanished(pool)
    if result.violations or not image:
        result.violations += vanished
        return result

    taints = [Taint(key=t.key, value=t.value or "", effect=t.effect) for t in fields.taints or []]
    follows_schedules = node.schedules and not autoscaling.enabled
    spec = PoolSpec.model_validate(
        {
            **dict(node),
            **volumes,
            **identity,
            **image_record(image, current),
            "name": name,
            "adopted": context.adopted or None,
            "kind": kind,
            "instance_types": type_names,
            "size": size,
            "autoscaling": autoscaling,
            "image": image.id,
            "image_family": family,
            "labels": first(fields.labels, current and current.labels, default={}),
            "taints": current.taints if current and fields.taints is None else taints,
            "tags": first(fields.tags, current and current.tags, default={}),
            "capacity_type": capacity_type,
            "spot_price": spot_price,
            "subnet_ids": [subnet.id for subnet in subnets],
            "availability_zones": zones,
            "private_networking": all(subnet.private for subnet in subnets),
            "security_groups": groups,
            "node_security_group": node_group,
            "named_size": first(fields.size, current and current.named_size, default=size)
            if follows_schedules
            else None,
            "use_instance_store": instance_store,
            "karpenter": karpenter,
            "default_options": fields.default_options or (current and current.default_options),
            "architecture": hardware[0],
            "accelerator": hardware[1],
            "root_device": image.root_device,
            "efa_interfaces": min(found.efa_interfaces for found in types) if node.efa else None,
            "network_interfaces": unusual_layout(types) if node.efa else None,
        }
    )
    spec.pod_limit = pod_limit(pool, spec, types)
    spec.reserved, spec.devices = reserved(spec, types), devices(spec, types)
    spec.implied_kubelet = implied_kubelet(spec, types)
    if current:
        spec = spec.sparing_nodes_of(current)
    judge_vanished(pool, spec, vanished)
    warn_of_expiry(pool, image)
    _warn_of_prerequisites(spec, current, result)
    if by_karpenter:
        result.complain_of(check_requirements(spec, types))
    result.spec = None if result.violations else spec
    return result


def _kind_and_family(fields: PoolFields, current: PoolSpec | None, result: Resolution) -> tuple[Kind, ImageFamily]:
    if not current:
        return fields.kind or DEFAULT_KIND, fields.image_family or "al2023"
    family, remedy = fields.image_family or current.image_family, "create another pool and delete this one"
    if fields.kind not in (None, current.kind):
        result.complain("kind", f"cannot change from {current.kind}; {remedy}")
    if (system_of(family) == "windows") != (current.system == "windows"):
        result.complain("imageFamily", f"pods cannot move between Linux and Windows; {remedy}")
    return current.kind, family


def _market(pool: Resolving, requirements: Sequence[Requirement]) -> tuple[CapacityType, str | None]:
    fields, current, result = pool.fields, pool.current, pool.result
    if required := required_market(requirements):
        if fields.capacity_type not in (None, required, current and current.capacity_type):
            result.complain("capacityType", "differs from karpenter.requirements; give one or the other")
        return required, None
    if fields.spot_price is not None:
        price = Decimal(fields.spot_price)
        return ("spot", format(price.normalize(), "f")) if price else (fields.capacity_type or "on-demand", None)
    if current and fields.capacity_type in (None, current.capacity_type):
        return current.capacity_type, current.spot_price
    return fields.capacity_type or "on-demand", None


def _volumes(pool: Resolving, node: NodeSettings, system: System, image: Image | None) -> dict[str, Any]:
    fields, current, result = pool.fields, pool.current, pool.result
    data_device = BOTTLEROCKET_DATA_DEVICE if system == "bottlerocket" else None
    least = (image.other_volumes.get(data_device, 0) if data_device else image.size_gib) if image else 0
    size = fields.volume_size or (current.volume_size if current else max(DEFAULT_VOLUME_GIB, least))
    if size < least:
        result.complain("volumeSize", f"{size} GiB is smaller than the image's {least} GiB")
    volume_type = fields.volume_type or (current.volume_type if current else "gp3")
    result.complain_of(check_volumes(node, volume_type, size, image, data_device))
    return {
        "volume_size": size,
        "volume_type": volume_type,
        "volume_encryption": _encryption(fields, current),
        "os_volume_size": max(image.size_gib, 4) if image and data_device else None,
    }


def _encryption(fields: PoolFields, current: PoolSpec | None) -> Encryption:
    asked = fields.volume_encryption
    if asked and (asked.enabled is not None or asked.encryption_key_arn):
        return Encryption(enabled=asked.enabled is not False, encryption_key_arn=asked.encryption_key_arn)
    return current.volume_encryption if current else Encryption()


def _warn_of_prerequisites(spec: PoolSpec, current: PoolSpec | None, result: Resolution) -> None:
    if current and (current.system, current.accelerator) == (spec.system, spec.accelerator):
        return
    if spec.system in ("ubuntu", "windows") and spec.accelerator != "standard":
        result.warn(
            "NoDrivers", f"The published {spec.system} images have no {spec.accelerator} drivers; install them."
        )
    if spec.system == "windows" and not current:
        needs = (
            "enable-windows-ipam in ConfigMap kube-system/amazon-vpc-cni, Linux nodes for CoreDNS, and the policy "
            "AmazonEKSVPCResourceController on its role, which a document's controlPlane attaches"
        )
        result.warn("WindowsSupport", f"Windows pods start only in a cluster with {needs}.")


def _check_types(types: Sequence[InstanceType], instance_store: bool, market: str) -> Complaints:
    for kind in types:
        if instance_store and not kind.has_instance_store:
            yield "useInstanceStore", f"{kind.name} has no instance store"
        if market == "spot" and not kind.sold_as_spot:
            yield "capacityType", f"{kind.name} is not sold as spot"


def _check_managed_subnets(subnets: Sequence[Subnet]) -> Complaints:
    for subnet in subnets:
        if not subnet.private and not subnet.assigns_public_addresses:
            cause = "is public but does not assign public addresses at launch"
            yield "subnetIds", f"EKS refuses {subnet.id}, which {cause}"
