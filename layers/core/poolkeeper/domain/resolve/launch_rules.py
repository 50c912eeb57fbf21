"""Checks of the things in the account that a pool's nodes are launched with."""

from collections.abc import Sequence

from poolkeeper.domain import limits
from poolkeeper.domain.errors import Complaints
from poolkeeper.domain.pool.facts import Image, InstanceType, Subnet
from poolkeeper.domain.pool.node_fields import NodeSettings
from poolkeeper.domain.resolve.network_cards import efa_layout
from poolkeeper.domain.resolve.resolution import ResolveContext

_MISSING = "does not exist in this account and region"
_GIB = {"standard": (1, 1024), "io1": (4, 16384), "io2": (4, 16384), "st1": (125, 16384), "sc1": (125, 16384)}
# By volume type: the least IOPS, the most, and the most for each GiB.
_IOPS = {"gp3": (3000, 80_000, 500), "io1": (100, 64_000, 50), "io2": (100, 256_000, 1000)}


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
        layout = efa_layout(types)
        if layout and not any(interface.is_efa for interface in layout):
            names = ", ".join(kind.name for kind in types)
            yield "efa", f"{names} have EFA on different network cards; give each a pool of its own"
        if len(layout) > 1 and not all(s.private for s in subnets):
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


def device_letters(device_name: str) -> str:
    """/dev/sdf and /dev/xvdf are one device, and /dev/sda1 is /dev/xvda."""
    return device_name.removeprefix("/dev/").removeprefix("sd").removeprefix("xvd").rstrip("0123456789")


def check_volume(kind: str, size: int, iops: int | None, throughput: int | None) -> Complaints:
    """Checks a volume against what EBS accepts for its type. The fields are size, iops and throughput."""
    least, most = _GIB.get(kind, (1, 16384))
    if size > most:
        yield "size", f"a {kind} volume has at most {most} GiB"
    if size < least:
        yield "size", f"a {kind} volume has at least {least} GiB"
    if iops and kind not in _IOPS:
        yield "iops", f"a {kind} volume takes no IOPS; use gp3, io1 or io2, or send 0"
    elif iops:
        least, most, per_gib = _IOPS[kind]
        if not least <= iops <= (most := max(least, min(most, per_gib * size))):
            yield "iops", f"a {kind} volume of {size} GiB takes {least} to {most} IOPS"
    if throughput and kind != "gp3":
        yield "throughput", f"a {kind} volume takes no throughput; use gp3, or send 0"
    elif throughput and not 125 <= throughput <= (most := min(2000, (iops or 3000) // 4)):
        yield "throughput", f"a gp3 volume with {iops or 3000} IOPS takes 125 to {most} MiB/s"
