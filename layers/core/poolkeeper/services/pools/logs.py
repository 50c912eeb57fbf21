"""Collecting nodes' logs. It takes no lock, because logs are wanted most while an operation is stuck."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from poolkeeper.aws.account import Account
from poolkeeper.aws.errors import AWS_FAILURES
from poolkeeper.domain import limits
from poolkeeper.domain.cluster.records import Cluster, Pool
from poolkeeper.domain.errors import Conflict, Invalid, NotFound, Unavailable, Unreachable
from poolkeeper.domain.ids import OPERATION_ID, operation_id
from poolkeeper.domain.inventory.nodes import Node
from poolkeeper.domain.logs.collection import Collection, CollectionView, LogsRequest, NodeLogs, Source, State
from poolkeeper.domain.logs.scripts import log_script
from poolkeeper.domain.paging import Paging, fit_page
from poolkeeper.domain.parsing import Document, parse
from poolkeeper.kube.cluster import in_parallel
from poolkeeper.services.context import Context
from poolkeeper.services.kinds.drivers import read_inventory
from poolkeeper.store.log_collections import read_collection, write_collection

_NO_AGENT = (
    "Its SSM agent is not online. The agent needs a way to the SSM endpoints, and a node role that allows Run Command."
)
# SSM reports its own timeouts late, and nothing at all of an instance that has gone.
_PATIENCE_SECONDS = limits.LOG_LINK_SECONDS + 30


def collect_logs(context: Context, cluster_name: str, pool_name: str, body: Document) -> CollectionView:
    cluster, pool = context.require_cluster(cluster_name), context.require_pool(cluster_name, pool_name)
    asked = parse(LogsRequest, body)
    if not cluster.identity:
        raise Conflict("ClusterNotReady", f"Cluster {cluster.name} is {cluster.status}. Register it again.")
    files = cluster.identity.files
    nodes = _chosen(_nodes(context, cluster, pool), asked.nodes, pool.name)
    sources = [Source(instance_id=node.id, name=node.kube.name if node.kube else None) for node in nodes]
    now = context.clock.timestamp()
    collection = Collection(
        id=operation_id(now), cluster=cluster.name, pool=pool.name, bucket=files.bucket, created_at=now, sources=sources
    )
    sent = _send(context.aws(cluster), collection)
    for source in collection.sources:
        source.command_id = sent.get(source.instance_id)
    write_collection(context.store.table, collection)
    return _view(context.aws(cluster), collection, {}, Paging(), now)


def get_logs(context: Context, cluster_name: str, pool_name: str, collection_id: str, paging: Paging) -> CollectionView:
    """The pool may have gone since."""
    cluster = context.require_cluster(cluster_name)
    well_formed = OPERATION_ID.fullmatch(collection_id)
    collection = read_collection(context.store.table, cluster.name, collection_id) if well_formed else None
    if collection is None or collection.pool != pool_name:
        detail = f"Pool {pool_name[:100]} has no log collection {collection_id[:100]}. One is kept for a day."
        raise NotFound("LogsNotFound", detail)
    aws, outcomes = context.aws(cluster), dict[str, tuple[State, str]]()
    for command_id in {source.command_id for source in collection.sources if source.command_id}:
        outcomes |= aws.run_command.outcomes(command_id)
    return _view(aws, collection, outcomes, paging, context.clock.timestamp())


def _nodes(context: Context, cluster: Cluster, pool: Pool) -> list[Node]:
    operation = context.store.holder(pool)
    stacks = operation.work.stacks if operation else pool.stacks
    try:
        inventory = read_inventory(context, cluster, pool.name, stacks, context.kube(cluster))
    except Unreachable as error:
        if pool.spec.traits.provisions_for_pods:
            raise Unavailable("ClusterUnreachable", f"Only Kubernetes knows this pool's nodes: {error}") from error
        inventory = read_inventory(context, cluster, pool.name, stacks, None)
    return sorted(inventory.nodes.values(), key=lambda node: node.id)


def _chosen(nodes: list[Node], names: Sequence[str] | None, pool: str) -> list[Node]:
    if names is None:
        if len(nodes) > limits.LOG_NODES:
            problem = f"pool {pool} has {len(nodes)}; name at most {limits.LOG_NODES} at a time"
            raise Invalid.of("nodes", problem, "TooManyNodes")
        return nodes
    known = {name: node.id for node in nodes for name in (node.id, node.name, f"aws:///{node.member.zone}/{node.id}")}
    Invalid.raise_for(("nodes", f"{name} is not a node of pool {pool}") for name in names if name not in known)
    wanted = {known[name] for name in names}
    return [node for node in nodes if node.id in wanted]


def _send(aws: Account, collection: Collection) -> dict[str, str]:
    ssm, sent = aws.run_command, dict[str, str]()
    online = ssm.online([source.instance_id for source in collection.sources])
    # By what each node runs, which in the middle of a roll is not what the pool's spec says.
    for platform in set(online.values()):
        script = log_script(platform, *aws.log_links.upload_form(collection))
        alike = [instance for instance, its in online.items() if its == platform]
        sent |= ssm.send(alike, platform, script, f"Poolkeeper log collection {collection.id}")
    return sent


def _view(
    aws: Account, collection: Collection, outcomes: Mapping[str, tuple[State, str]], paging: Paging, now: datetime
) -> CollectionView:
    overdue = (now - collection.created_at).total_seconds() > _PATIENCE_SECONDS
    nodes = [_state(source, outcomes.get(source.instance_id), overdue) for source in collection.sources]
    pending = sum(node.status == "PENDING" for node in nodes)
    page, token = replace(paging, limit=min(paging.limit, limits.LOG_NODES_PER_PAGE)).cut(
        nodes, lambda node: node.instance_id
    )
    if not pending:
        in_parallel(lambda node: _attach(aws, collection, node), page)
    page, token = fit_page(page, lambda node: node.instance_id, token)
    return CollectionView(
        id=collection.id,
        cluster=collection.cluster,
        node_pool=collection.pool,
        status="RUNNING" if pending else "DONE",
        created_at=collection.created_at,
        total=len(nodes),
        pending=pending,
        nodes=page,
        next_token=token,
    )


def _state(source: Source, outcome: tuple[State, str] | None, overdue: bool) -> NodeLogs:
    status, message = outcome or ("PENDING", "")
    if not source.command_id:
        status, message = "FAILED", _NO_AGENT
    elif status == "PENDING" and overdue:
        status, message = "FAILED", f"It did not answer within {_PATIENCE_SECONDS} s."
    return NodeLogs(instance_id=source.instance_id, name=source.name, status=status, message=message or None)


def _attach(aws: Account, collection: Collection, node: NodeLogs) -> None:
    if node.status == "COLLECTED":
        node.url = aws.log_links.download_url(collection, node.instance_id)
    if not (node.url and node.name):
        try:
            node.console_output = aws.instances.console_output(node.instance_id) or None
        except AWS_FAILURES as error:
            node.message = f"{node.message or ''} Its console output cannot be read: {error}".strip()
