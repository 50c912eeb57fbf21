"""Reading a node's pool, and what the built-in autoscaler has decided."""

import re

from poolkeeper.aws.account import Account
from poolkeeper.domain import limits
from poolkeeper.domain.errors import NotFound, Unavailable, Unreachable
from poolkeeper.domain.names import CLUSTER_TAG, POOL_TAG
from poolkeeper.domain.paging import Paging, token_for
from poolkeeper.domain.views import DecisionList, FoundNode
from poolkeeper.services.context import Context
from poolkeeper.services.queries.records import list_nodes
from poolkeeper.store.scaling import read_decisions

_INSTANCE = re.compile(r"(?:aws:///[a-z0-9-]+/)?(i-[0-9a-f]{8,17})")
_NODE_NAME = re.compile(r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?")


def owner_of(context: Context, account: str, aws: Account, instance: str) -> tuple[str, str]:
    """Its cluster and pool; empty if it is not ours."""
    tags = aws.instances.tags_of(instance)
    if POOL_TAG in tags or not (group := tags.get("aws:autoscaling:groupName")):
        return tags.get(CLUSTER_TAG, ""), tags.get(POOL_TAG, "")
    # An instance that is older than its group's adoption has no tags of ours.
    adopter = context.store.stack_owner(account, aws.clients.region, group)
    return (adopter.cluster, adopter.pool or "") if adopter else ("", "")


def find_node(context: Context, cluster_name: str, name: str) -> FoundNode:
    """By instance id, provider id or node name."""
    cluster, provider_id = context.require_cluster(cluster_name), name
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
                    return FoundNode(**dict(found), node_pool=pool.name)
    raise NotFound("NodeNotFound", f"No pool of cluster {cluster.name} has a node {name[:100]}.")


def list_decisions(context: Context, cluster: str, name: str, paging: Paging) -> DecisionList:
    """Newest first."""
    pool = context.require_pool(context.require_cluster(cluster).name, name)
    found, after = read_decisions(context.store.table, pool, paging.after, paging.limit)
    return DecisionList(decisions=found, next_token=token_for(after))
