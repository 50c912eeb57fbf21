"""Which subnets a pool's nodes go into."""

from collections.abc import Sequence

from poolkeeper.domain.pool.facts import InstanceType, Subnet
from poolkeeper.domain.pool.spec import PoolSpec
from poolkeeper.domain.resolve.resolution import Resolving


def place(pool: Resolving, types: Sequence[InstanceType]) -> list[Subnet]:
    fields, current, complain = pool.fields, pool.current, pool.result.complain
    ids = fields.subnet_ids or ([fields.subnet_id] if fields.subnet_id else [])
    zones = fields.availability_zones or []
    if fields.subnet_id and fields.subnet_id not in ids:
        complain("subnetId", "give subnetId or subnetIds, not both")
    private = fields.private_networking

    if ids:
        subnets = _named_subnets(pool, "subnetId" if fields.subnet_id else "subnetIds", ids, private)
        if zones and subnets and set(zones) != {subnet.zone for subnet in subnets}:
            complain("availabilityZones", "differs from the zones of the subnets; give one or the other")
    elif current and _stays(current, zones, private):
        subnets = _named_subnets(pool, "subnetIds", current.subnet_ids, None)
    else:
        if current:
            zones = zones or current.availability_zones
            private = current.private_networking if private is None else private
        subnets = _one_per_zone(pool, zones, private)
        if not zones:
            # Nobody asked for these zones, so one without the instance type is left out and not an error.
            subnets = [subnet for subnet in subnets if _offered(types, subnet.zone)] or subnets

    if bare := sorted({subnet.zone for subnet in subnets if types and not _offered(types, subnet.zone)}):
        names = ", ".join(kind.name for kind in types)
        complain("instanceType", f"EC2 does not offer {names} in {', '.join(bare)}; choose another type or other zones")
    return sorted(subnets, key=lambda subnet: (subnet.zone, subnet.id))


def _stays(current: PoolSpec, zones: list[str], private: bool | None) -> bool:
    same_zones = not zones or set(zones) == set(current.availability_zones)
    return same_zones and private in (None, current.private_networking)


def _offered(types: Sequence[InstanceType], zone: str) -> bool:
    return any(zone in kind.zones for kind in types)


def _named_subnets(pool: Resolving, field: str, ids: list[str], private: bool | None) -> list[Subnet]:
    cluster, catalog, complain = pool.context.control_plane, pool.context.catalog, pool.result.complain
    found = catalog.subnets(ids)
    for subnet_id in dict.fromkeys(ids):
        if not (subnet := found.get(subnet_id)):
            complain(field, f"{subnet_id} does not exist in this account and region")
        elif subnet.vpc_id != cluster.vpc_id:
            complain(field, f"{subnet_id} is in {subnet.vpc_id}, but the cluster is in {cluster.vpc_id}")
        elif private and not subnet.private:
            complain("privateNetworking", f"{subnet_id} is public: its route table leads to an internet gateway")
    usable = [subnet for subnet in found.values() if subnet.vpc_id == cluster.vpc_id]
    if private is False and usable and all(subnet.private for subnet in usable):
        complain("privateNetworking", "is false, but every named subnet is private")
    return usable


def _one_per_zone(pool: Resolving, zones: list[str], private: bool | None) -> list[Subnet]:
    cluster, catalog, complain = pool.context.control_plane, pool.context.catalog, pool.result.complain
    known = list(catalog.subnets(cluster.subnet_ids).values())
    chosen = any(subnet.private for subnet in known) if private is None else private
    usable = [subnet for subnet in known if subnet.private == chosen]
    if chosen and any(subnet.isolated for subnet in usable):
        usable = _with_a_way_out(pool, usable, ambiguous=private is None and len(usable) < len(known))
    # Of a zone's subnets the last one wins: one with a route, and then the lowest id.
    ranked = sorted(usable, key=lambda subnet: (subnet.isolated, subnet.id), reverse=True)
    by_zone, kind = {subnet.zone: subnet for subnet in ranked}, "private" if chosen else "public"
    if not by_zone:
        complain("privateNetworking", f"the cluster has no {kind} subnet; name one of its VPC in subnetIds")
    elif missing := sorted(set(zones) - set(by_zone)):
        there = ", ".join(sorted(by_zone))
        complain(
            "availabilityZones", f"the cluster has no {kind} subnet for nodes in {', '.join(missing)}, only in {there}"
        )
    return [subnet for zone, subnet in by_zone.items() if not zones or zone in zones]


def _with_a_way_out(pool: Resolving, private: list[Subnet], ambiguous: bool) -> list[Subnet]:
    """A node needs EKS, EC2 and a registry. A control plane needs none, so it is often put into isolated subnets."""
    catalog, vpc = pool.context.catalog, pool.context.control_plane.vpc_id
    if catalog.has_registry_endpoint(vpc):
        return private
    candidates = catalog.subnets_for_nodes(vpc) if all(subnet.isolated for subnet in private) else private
    if routed := [subnet for subnet in candidates if subnet.private and not subnet.isolated]:
        return routed
    cause = "the cluster's private subnets have no default route, and its VPC has no endpoint for ECR"
    if ambiguous:
        choices = (
            "Send true if nodes reach AWS from there all the same, false for the public subnets, or name subnetIds"
        )
        pool.result.complain("privateNetworking", f"is required, because {cause}. {choices}")
    else:
        pool.result.warn("SubnetsIsolated", f"Nodes join only through a proxy or shared endpoints: {cause}.")
    return private
