"""Finding the groups of a cluster that are no pool's."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from poolkeeper.domain.adoption.groups import Adoptable, AdoptableList, EksctlStack, EksNodeGroup
from poolkeeper.domain.cluster.records import Cluster
from poolkeeper.domain.inventory.nodes import Group
from poolkeeper.domain.names import CLUSTER_TAG, POOL_TAG
from poolkeeper.domain.paging import Paging, fit_page
from poolkeeper.services.context import Context

_STACK_TAG = "aws:cloudformation:stack-name"


@dataclass(frozen=True)
class Candidate:
    view: Adoptable
    group: Group | None
    node_group: EksNodeGroup | None


def list_adoptable(context: Context, cluster_name: str, paging: Paging) -> AdoptableList:
    def key(view: Adoptable) -> str:
        return f"{view.name} {view.auto_scaling_group_name or view.stack_name}"

    views = sorted((found.view for found in candidates(context, context.require_cluster(cluster_name))), key=key)
    page, token = paging.cut(views, key)
    page, token = fit_page(page, key, token)
    return AdoptableList(groups=page, next_token=token)


def candidates(context: Context, cluster: Cluster) -> list[Candidate]:
    aws = context.aws(cluster)
    stacks = [stack for stack in aws.discovery.eksctl_stacks(cluster.eks_name) if stack.node_group]
    managed = aws.discovery.node_groups(cluster.eks_name)
    names = {*aws.discovery.group_names(cluster.eks_name), *(found.group for found in managed if found.group)}
    groups = context.aws(cluster).groups.describe(sorted(names))

    found: list[tuple[EksctlStack | None, Group | None, EksNodeGroup | None]] = []
    for node_group in managed:
        stack = next((s for s in stacks if s.managed and s.node_group == node_group.name), None)
        found.append((stack, groups.pop(node_group.group or "", None), node_group))
    for group in groups.values():
        found.append((next((s for s in stacks if s.name == group.tags.get(_STACK_TAG)), None), group, None))
    found += [(stack, None, None) for stack in stacks if not any(stack is used for used, _, _ in found)]
    return [
        Candidate(_view(stack, group, node_group, context.settings.adoptable_groups), group, node_group)
        for stack, group, node_group in found
        if not _is_taken(context, cluster, group, node_group)
    ]


def _is_taken(context: Context, cluster: Cluster, group: Group | None, node_group: EksNodeGroup | None) -> bool:
    if group and context.store.stack_owner(cluster.account, cluster.region, group.name):
        return True
    # A managed group of ours is known by its tags. One that was released keeps them, but is in no pool any more.
    tags = node_group.tags if node_group else group.tags if group else {}
    if tags.get(CLUSTER_TAG, cluster.name) != cluster.name:
        return True
    pool = context.store.pool(cluster.name, tags[POOL_TAG]) if POOL_TAG in tags else None
    return bool(pool and (pool.operation_id or not group or any(ref.group_name == group.name for ref in pool.stacks)))


def _view(
    stack: EksctlStack | None, group: Group | None, node_group: EksNodeGroup | None, allowed: Sequence[str]
) -> Adoptable:
    names = (stack and stack.node_group, node_group and node_group.name, group and group.name)
    return Adoptable(
        name=next(name for name in names if name),
        origin="eksctl" if stack else "eks" if node_group else "auto-scaling",
        kind="managed" if node_group or (stack and stack.managed) else "self-managed",
        auto_scaling_group_name=group.name if group else None,
        node_group_name=node_group.name if node_group else None,
        stack_name=stack.name if stack else group.tags.get(_STACK_TAG) if group else None,
        size=group.desired if group else None,
        min_size=group.min_size if group else None,
        max_size=group.max_size if group else None,
        obstacle=_obstacle(stack, group, node_group, allowed),
    )


def _obstacle(
    stack: EksctlStack | None, group: Group | None, node_group: EksNodeGroup | None, allowed: Sequence[str]
) -> str | None:
    if stack and stack.status.endswith("_IN_PROGRESS"):
        return f"its stack is {stack.status}; wait for that to end"
    if node_group and node_group.status not in ("ACTIVE", "DEGRADED"):
        return f"EKS reports it as {node_group.status}"
    if not group:
        return f"it has no Auto Scaling group{f', and its stack is {stack.status}' if stack else ''}"
    if group.weighted:
        return "its sizes count weights and not instances; give every type the weight 1, or make a new pool beside it"
    if group.live > group.desired:
        return f"it has {group.live} nodes but wants {group.desired}; wait until it has shrunk"
    if "Launch" in group.suspended:
        return "its Launch process is suspended; resume it, unless this is a group that a pool has left"
    if CLUSTER_TAG not in group.tags and not any(fnmatchcase(group.name, pattern) for pattern in allowed):
        return f"the deployment's AdoptableGroups parameter does not allow the name {group.name}; have it added"
    return None
