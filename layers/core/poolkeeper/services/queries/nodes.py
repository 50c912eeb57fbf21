"""Reading a pool's nodes, and finding one node, whether it runs or is gone."""

import re
from datetime import UTC, datetime

from poolkeeper.aws.account import Account
from poolkeeper.domain import limits, views
from poolkeeper.domain.cluster.records import Cluster
from poolkeeper.domain.errors import NotFound, Unavailable, Unreachable
from poolkeeper.domain.inventory.history import NodeEntry
from poolkeeper.domain.names import CLUSTER_TAG, POOL_TAG
from poolkeeper.domain.paging import Paging
from poolkeeper.services.context import Context
from poolkeeper.services.kinds.drivers import read_inventory
from poolkeeper.store.node_history import read_entries

_INSTANCE = re.compile(r"(?:aws:///[a-z0-9-]+/)?(i-[0-9a-f]{8,17})")
_NODE_NAME = re.compile(r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?")


def list_nodes(context: Context, cluster_name: str, name: str, paging: Paging) -> views.NodeList:
    cluster, pool = context.require_cluster(cluster_name), context.require_pool(cluster_name, name)
    operation = context.store.holder(pool)
    spec, stack, stacks = pool.spec, pool.stack, pool.stacks
    if operation:
        spec, stack, stacks = operation.work.goal or spec, operation.work.goal_stack or stack, operation.work.stacks
    try:
        inventory = read_inventory(context, cluster, name, stacks, context.kube(cluster))
    except Unreachable as error:
        raise Unavailable("ClusterUnreachable", f"The Kubernetes API cannot be used: {error}") from error
    nodes, token = paging.cut(sorted(inventory.live, key=lambda node: node.id), lambda node: node.id)
    names = {one.image: one.image_name for one in (pool.last_rolled, pool.spec, spec) if one}
    found = [
        views.NodeView(
            instance_id=node.id,
            provider_id=node.kube.provider_id if node.kube else f"aws:///{node.member.zone}/{node.id}",
            name=node.kube.name if node.kube else None,
            zone=node.member.zone,
            image=node.instance.image if node.instance else None,
            image_name=names.get(node.instance.image) if node.instance else None,
            instance_type=node.instance.instance_type if node.instance else None,
            launched_at=datetime.fromtimestamp(node.instance.launched_at, UTC) if node.instance else None,
            ready=node.ready,
            cordoned=bool(node.kube and node.kube.cordoned),
            outdated=node.outdated(stack.name if stack else None, spec.config_hash),
        )
        for node in nodes
    ]
    return views.NodeList(nodes=found, next_token=token)


def owner_of(context: Context, account: str, aws: Account, instance: str) -> tuple[str, str]:
    """Returns an instance's cluster and pool. Both are empty if the instance is not ours."""
    tags = aws.instances.tags_of(instance)
    if POOL_TAG in tags or not (group := tags.get("aws:autoscaling:groupName")):
        return tags.get(CLUSTER_TAG, ""), tags.get(POOL_TAG, "")
    # An instance that is older than its group's adoption has no tags of ours.
    adopter = context.store.stack_owner(account, aws.clients.region, group)
    return (adopter.cluster, adopter.pool or "") if adopter else ("", "")


def history_of(context: Context, cluster: str | None, node: str) -> list[NodeEntry]:
    """By instance id, provider id or node name; newest first."""
    alias = found[1] if (found := _INSTANCE.fullmatch(node)) else node
    return read_entries(context.store.table, alias, cluster) if _NODE_NAME.fullmatch(alias) else []


def find_node(context: Context, cluster_name: str, name: str) -> views.FoundNode:
    cluster = context.require_cluster(cluster_name)
    entries = history_of(context, cluster.name, name)
    try:
        found = _running_node(context, cluster, name)
    except Unavailable:
        if not entries or entries[0].what != "retired":
            raise
        found = None
    if not (found or entries):
        days = context.settings.retention_days
        message = (
            f"No pool of cluster {cluster.name} has a node {name[:100]}, and no operation of the last {days} days had."
        )
        raise NotFound("NodeNotFound", message)
    found = found or _gone_node(entries[0])
    _add_history(found, [entry for entry in entries if entry.instance_id == found.instance_id])
    return found


def _running_node(context: Context, cluster: Cluster, name: str) -> views.FoundNode | None:
    provider_id = name
    if not _INSTANCE.fullmatch(name) and _NODE_NAME.fullmatch(name):
        try:
            node = context.kube(cluster).node(name)
        except Unreachable as error:
            raise Unavailable("ClusterUnreachable", f"The Kubernetes API cannot be used: {error}") from error
        provider_id = node.provider_id if node else ""
    if instance := _INSTANCE.fullmatch(provider_id):
        owner, pool_name = owner_of(context, cluster.account, context.aws(cluster), instance[1])
        if owner == cluster.name and (pool := context.store.pool(owner, pool_name)):
            for found in list_nodes(context, cluster.name, pool.name, Paging(2 * limits.NODES_PER_POOL)).nodes:
                if found.instance_id == instance[1]:
                    return views.FoundNode(**dict(found), node_pool=pool.name)
    return None


def _gone_node(last: NodeEntry) -> views.FoundNode:
    facts = last.model_dump(
        include={"instance_id", "name", "zone", "image", "instance_type", "launched_at", "node_pool"}
    )
    provider_id = f"aws:///{last.zone}/{last.instance_id}"
    return views.FoundNode(**facts, provider_id=provider_id, gone=True, ready=False, cordoned=False, outdated=False)


def _add_history(node: views.FoundNode, entries: list[NodeEntry]) -> None:
    node.launched_by = next((entry.operation_id for entry in reversed(entries) if entry.what == "joined"), None)
    # A drain that was given up retired nothing. In an evacuation it is AWS that ends the node.
    ends = (entry for entry in entries if entry.what == "retired" or (node.gone and entry.cause == "evacuation"))
    if end := next(ends, None):
        node.retired_at, node.retired_by, node.requested_by = end.at, end.operation_id, end.requested_by
        node.reason, node.cause = end.reason, end.cause
        node.moved_pods = sorted({pod for one in entries if one.operation_id == end.operation_id for pod in one.pods})
