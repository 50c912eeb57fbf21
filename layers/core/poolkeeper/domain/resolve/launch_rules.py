"""Checks of the things in the account that a pool's nodes are launched with."""

from collections.abc import Sequence

from poolkeeper.domain import limits
from poolkeeper.domain.errors import Complaints
from poolkeeper.domain.pool.facts import Image, InstanceType, Subnet
from poolkeeper.domain.pool.node_fields import NodeSettings
from poolkeeper.domain.pool.volumes import check_volume, device_letters
from poolkeeper.domain.resolve.resolution import ResolveContext

_MISSING = "does not exist in this account and region"


def check_launch(
    node: NodeSettings, types: Sequence[InstanceType], subnets: Sequence[Subnet], spot: bool, context: ResolveContext
) -> Complaints:
    catalog, zones = context.catalog, sorted({subnet.zone for subnet in subnets})
    one_zone = f"needs all nodes in one zone, but the pool spans {', '.join(zones)}; name one in availabilityZones"
    if node.key_name and not catalog.has_key_pair(node.key_name):
        yield "keyName", f"the key pair {node.key_name} {_MISSING}"
    if node.placement_group:
        if not (strategy := catalog.placement_strategy(node.placement_group)):
            yield "placementGroup", f"{node.placement_group} {_MISSING}"
        elif strategy == "cluster" and len(zones) > 1:
            yield "placementGroup", f"a cluster placement group {one_zone}"
    if node.efa:
        yield from (("efa", f"{kind.name} has no EFA") for kind in types if not kind.efa_interfaces)
        if len(zones) > 1:
            yield "efa", f"EFA {one_zone}"
        if types and min(kind.efa_interfaces for kind in types) > 1 and not all(s.private for s in subnets):
            yield "efa", "EC2 gives no public address to an instance with several interfaces; use a private subnet"
    if node.capacity_reservation not in (None, "none") and spot:
        yield "capacityReservation", "holds on-demand capacity, but the pool is spot"
    if len(node.ingress or []) > limits.INGRESS_RULES:
        yield "ingress", f"has {len(node.ingress or [])} rules; a pool takes at most {limits.INGRESS_RULES}"
    for arn in node.target_group_arns or []:
        if not (group := catalog.target_group(arn)):
            yield "targetGroupArns", f"{arn} {_MISSING}"
        elif group.target_type != "instance":
            yield "targetGroupArns", f"{arn} has targets of type {group.target_type}, not instance"
        elif group.vpc_id != context.control_plane.vpc_id:
            yield "targetGroupArns", f"{arn} is in {group.vpc_id}, but the cluster is in {context.control_plane.vpc_id}"


def check_reservation(
    reservation_id: str, types: Sequence[str], zones: Sequence[str], flexible: bool, context: ResolveContext
) -> Complaints:
    """`flexible`: Karpenter uses a reservation where it fits, but a group launches into it or fails."""
    field = "capacityReservation"
    if not (found := context.catalog.reservation(reservation_id)):
        yield field, f"{reservation_id} {_MISSING}"
    elif found.state != "active":
        yield field, f"{reservation_id} is {found.state}, not active"
    elif flexible:
        if found.zone not in zones or (types and found.instance_type not in types):
            yield field, f"{reservation_id} is for {found.instance_type} in {found.zone}, which the pool rules out"
    elif found.capacity_block:
        yield field, f"{reservation_id} is a Capacity Block, whose end takes nodes undrained; use kind karpenter"
    elif (list(types), list(zones)) != ([found.instance_type], [found.zone]):
        yield field, f"{reservation_id} is for {found.instance_type} in {found.zone}; name only that type and that zone"


def check_volumes(node: NodeSettings, kind: str, size: int, image: Image | None, data_device: str | None) -> Complaints:
    for field, complaint in check_volume(kind, size, node.volume_iops, node.volume_throughput):
        yield f"volume{field.title()}", complaint
    taken = {device_letters(name) for name in (image.root_device if image else "/dev/xvda", data_device) if name}
    for volume in node.additional_volumes or []:
        for _, complaint in check_volume(volume.type, volume.size, volume.iops, volume.throughput):
            yield "additionalVolumes", f"{volume.device_name}: {complaint}"
        if device_letters(volume.device_name) in taken:
            yield "additionalVolumes", f"{volume.device_name} is taken by another volume; choose another letter"
        taken.add(device_letters(volume.device_name))
