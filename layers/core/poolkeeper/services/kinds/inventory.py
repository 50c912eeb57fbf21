"""Reading a pool's machines from Auto Scaling or Karpenter, and from EC2 and Kubernetes."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from poolkeeper.aws.instances import Instances
from poolkeeper.domain import limits
from poolkeeper.domain.cluster.records import Cluster, StackRef
from poolkeeper.domain.inventory.nodes import Group, GroupMember, Instance, Node, PoolInventory
from poolkeeper.domain.names import POOL_LABEL, node_group_name
from poolkeeper.kube.cluster import Kube
from poolkeeper.kube.karpenter import KarpenterApi
from poolkeeper.services.context import Context


def read_inventory(
    context: Context,
    cluster: Cluster,
    pool: str,
    stacks: Sequence[StackRef],
    kube: Kube | None,
    booting: Collection[str] = (),
) -> PoolInventory:
    ec2 = context.aws(cluster).instances
    if node_pool := next((ref for ref in stacks if not ref.is_stack), None):
        groups, instances = (
            _of_karpenter(context.karpenter(cluster), ec2, cluster, pool, node_pool.name) if kube else ({}, {})
        )
    else:
        groups = read_groups(context, cluster, stacks)
        occupied = [group.name for group in groups.values() if group.members]
        instances = ec2.of_groups(occupied) if occupied else {}
        for ref in stacks:
            if ref.adopted and ref.name in groups:  # its instances have no tag of ours to say what they run
                known = (member.id for member in groups[ref.name].members if member.id in instances)
                instances |= {i: replace(instances[i], config_hash=ref.adopted.config_hash) for i in known}
    members = [(name, member) for name, group in groups.items() for member in group.members]
    if not members:
        return PoolInventory(groups, {})
    # An adopted group's nodes join without the label.
    selector = "" if any(ref.adopted for ref in stacks) else f"{POOL_LABEL}={pool}"
    registered = {node.instance_id: node for node in kube.nodes(selector)} if kube else {}
    if kube and selector and any(m.id not in registered and m.id not in booting and not m.ending for _, m in members):
        # A node whose label was removed must not pass for one that never joined, and be ended undrained.
        registered = {node.instance_id: node for node in kube.nodes()}
    return PoolInventory(
        groups, {m.id: Node(group, m, instances.get(m.id), registered.get(m.id)) for group, m in members}
    )


def read_groups(context: Context, cluster: Cluster, stacks: Sequence[StackRef]) -> dict[str, Group]:
    """By the names of their stacks. A managed group's name is looked up once, and kept in its reference."""
    for ref in stacks:
        if ref.kind == "managed" and not ref.group:
            found = context.aws(cluster).node_groups(cluster.eks_name).describe(node_group_name(ref.name))
            ref.group = found.group if found else None
    names = {ref.group_name: ref.name for ref in stacks if ref.group_name}
    return {names[name]: group for name, group in context.aws(cluster).groups.describe(list(names)).items()}


def _of_karpenter(
    karpenter: KarpenterApi, ec2: Instances, cluster: Cluster, pool: str, name: str
) -> tuple[dict[str, Group], dict[str, Instance]]:
    claims = {claim.instance_id: claim for claim in karpenter.claims(name) if claim.instance_id}
    if not claims and not karpenter.get("NodePool", name):
        return {}, {}
    members = tuple(
        GroupMember(instance, claim.zone, "Terminating" if claim.deleting else "InService")
        for instance, claim in claims.items()
    )
    group = Group(name, 0, 2 * limits.NODES_PER_POOL, sum(not member.ending for member in members), members)
    running = ec2.of_pool(cluster.name, pool) if claims else {}
    # A claim's mark comes from the NodePool, which changes after the class, so it vouches for both.
    return {name: group}, {i: replace(running[i], config_hash=claims[i].config_hash) for i in claims if i in running}
