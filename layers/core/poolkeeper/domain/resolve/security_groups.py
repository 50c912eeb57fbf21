"""Which security groups a pool's nodes get.

Load balancer controllers want exactly one group with the cluster's tag on a node. That is EKS's own group, unless the
cluster's nodes live in another, as those of terraform-aws-modules/eks do.
"""

from poolkeeper.domain.resolve.resolution import Resolving


def check_security_groups(pool: Resolving) -> None:
    context, ids = pool.context, pool.fields.security_groups or []
    vpcs = context.catalog.security_group_vpcs(ids) if ids else {}
    for group in ids:
        if group not in vpcs:
            pool.result.complain("securityGroups", f"{group} does not exist in this account and region")
        elif vpcs[group] != context.control_plane.vpc_id:
            where = context.control_plane.vpc_id
            pool.result.complain("securityGroups", f"{group} is in {vpcs[group]}, but the cluster is in {where}")


def node_security_group(pool: Resolving, named: list[str]) -> str | None:
    """Returns the tagged group that takes the place of EKS's own, if any does."""
    current, plane = pool.current, pool.context.control_plane
    unchanged = current is not None and current.security_groups == named
    if current and not named and (unchanged or current.node_security_group not in current.security_groups):
        return current.node_security_group
    tagged = pool.context.catalog.cluster_tagged_groups(plane)
    if len(chosen := sorted(tagged.intersection(named))) > 1 and not unchanged:
        cause = "have the cluster's tag, and load balancer controllers allow a node only one such group"
        pool.result.complain("securityGroups", f"{' and '.join(chosen)} {cause}")
    if len(chosen) == 1:
        return None if chosen[0] == plane.security_group_id else chosen[0]
    if current and (unchanged or current.node_security_group not in current.security_groups):
        return current.node_security_group
    return None if pool.context.adopted else _of_present_nodes(pool, tagged - {plane.security_group_id})


def _of_present_nodes(pool: Resolving, tagged: set[str]) -> str | None:
    """Nodes that do not admit EKS's group would leave the new pool's pods without DNS, though its nodes are Ready."""
    networks = pool.context.catalog.node_networks(sorted(tagged)) if tagged else []
    own = pool.context.control_plane.security_group_id
    apart = [network for network in networks if own not in network.groups | network.admitted]
    if not apart:
        return None
    if len(shared := tagged.intersection(*(network.groups for network in apart))) == 1:
        return shared.pop()
    theirs = ", ".join(sorted({group for network in apart for group in network.groups & tagged}))
    message = f"is required: the cluster's nodes do not admit its own group {own}. Name that, or one of {theirs}"
    pool.result.complain("securityGroups", message)
    return None
