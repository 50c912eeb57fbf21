"""Reading clusters, pools, their revisions, service accounts and the built-in autoscaler's decisions."""

import logging
from collections.abc import Sequence
from contextlib import suppress

from poolkeeper.aws.errors import AWS_FAILURES
from poolkeeper.domain import views
from poolkeeper.domain.cluster.records import Cluster, Pool
from poolkeeper.domain.cluster.service_accounts import KeptAccount, ServiceAccountList, ServiceAccountView, part_of
from poolkeeper.domain.errors import Unreachable
from poolkeeper.domain.fleet.observation import Observation, as_shown
from poolkeeper.domain.inventory.nodes import Group
from poolkeeper.domain.inventory.workloads import KubeNode
from poolkeeper.domain.names import POOL_LABEL
from poolkeeper.domain.paging import Paging, token_for
from poolkeeper.domain.plan.revisions import RevisionList, RevisionView
from poolkeeper.domain.pool.spec import PoolConfig
from poolkeeper.domain.syntax import check_name
from poolkeeper.services.context import Context, no_cluster
from poolkeeper.services.kinds.drivers import driver_for
from poolkeeper.services.queries.fleet import observations_of, stale_before
from poolkeeper.store.freezes import read_freeze
from poolkeeper.store.observations import read_observation, read_with_cluster
from poolkeeper.store.revisions import read_revisions
from poolkeeper.store.scaling import read_decisions

log = logging.getLogger(__name__)


def cluster_view(cluster: Cluster) -> views.ClusterView:
    return views.ClusterView(
        **cluster.model_dump(include=set(views.ClusterView.model_fields) - {"version", "defaults", "operation_id"}),
        operation_id=cluster.apply_id or cluster.operation_id,
        version=cluster.kubernetes_version,
        defaults=cluster.defaults.wire(),
        control_plane=cluster.applied.control_plane.wire() if cluster.applied.control_plane else None,
        addons=cluster.applied.addons or None,
        stack_id=cluster.stack.id,
        node_role_arn=cluster.identity.node_role_arn if cluster.identity else None,
        access_role_arn=cluster.identity.access_role_arn if cluster.identity else None,
    )


def get_cluster(context: Context, name: str) -> views.ClusterView:
    view = cluster_view(context.require_cluster(name))
    view.freeze = read_freeze(context.store.table, name)
    return view


def list_clusters(context: Context, paging: Paging) -> views.ClusterList:
    found, after = context.store.clusters(paging.after, paging.limit)
    return views.ClusterList(clusters=[cluster_view(cluster) for cluster in found], next_token=token_for(after))


def list_pools(context: Context, cluster_name: str | None, paging: Paging) -> views.PoolList:
    """The fleet-wide list comes from the table alone; a cluster's list has live sizes."""
    if cluster_name and check_name(cluster_name):
        raise no_cluster(cluster_name)
    pools, after = context.store.pools(cluster_name, paging.after, paging.limit)
    if cluster_name:
        cluster, observed = read_with_cluster(context.store.table, cluster_name, (pool.name for pool in pools))
        if not cluster:
            raise no_cluster(cluster_name)
        found = _live_views(context, cluster, pools)
    else:
        found, observed = [_view(pool, None, None) for pool in pools], observations_of(context, None, paging, pools)
    _add_health(context, found, observed)
    return views.PoolList(node_pools=found, next_token=token_for(after))


def get_pool(context: Context, cluster_name: str, name: str) -> views.PoolView:
    cluster = context.require_cluster(cluster_name)
    pool = context.require_pool(cluster_name, name)
    if pool.stack and not pool.operation_id:
        with suppress(*AWS_FAILURES):
            found = driver_for(context, cluster, pool.stack).status_without_event(pool)
            if found and found.differs_from(pool):
                found.apply_to(pool)
    [view] = _live_views(context, cluster, [pool])
    _add_health(context, [view], [*filter(None, [read_observation(context.store.table, cluster.name, name)])])
    return view


def _add_health(context: Context, pools: list[views.PoolView], observed: list[Observation]) -> None:
    seen, limit = {(one.cluster, one.node_pool): one for one in observed}, stale_before(context)
    for view in pools:
        found = as_shown(seen.get((view.cluster, view.name)), view.cluster, view.name, limit)
        view.health, view.health_reason, view.repair = found.health, found.health_reason, found.repair
        # A count from before the pool's last change would be wrong.
        view.observed_at = found.observed_at
        view.outdated_nodes = (
            found.outdated_nodes if found.observed_at and found.observed_at >= view.updated_at else None
        )


def _live_views(context: Context, cluster: Cluster, pools: Sequence[Pool]) -> list[views.PoolView]:
    """What cannot be read is left out of the answer; it is never taken for zero."""
    groups: dict[str, Group] = {}
    nodes: list[KubeNode] | None = None
    try:
        names = [pool.stack.group_name for pool in pools if pool.stack]
        groups = context.aws(cluster).groups.describe([name for name in names if name])
        selector = f"{POOL_LABEL} in ({','.join(pool.name for pool in pools)})"
        if any(pool.stack and pool.stack.adopted for pool in pools):
            selector = ""  # an adopted group's nodes join without the label
        occupied = any(group.live for group in groups.values()) or any(p.spec.traits.provisions_for_pods for p in pools)
        nodes = context.kube(cluster).nodes(selector) if occupied else []
    except (Unreachable, *AWS_FAILURES) as error:
        log.warning("Live figures of cluster %s are left out: %s", cluster.name, error)
    return [_view(pool, groups.get(pool.stack.group_name or "") if pool.stack else None, nodes) for pool in pools]


def _view(pool: Pool, group: Group | None, nodes: list[KubeNode] | None) -> views.PoolView:
    spec, stack = pool.spec, pool.stack if pool.stack and pool.stack.traits.has_stack else None
    view = views.PoolView(
        **{name: getattr(spec, name) for name in PoolConfig.model_fields},
        **pool.model_dump(include={"cluster", "status", "status_message", "operation_id", "created_at", "updated_at"}),
        instance_type=next(iter(spec.instance_types), None),
        subnet_id=spec.subnet_ids[0] if len(spec.subnet_ids) == 1 else None,
        stack_id=stack.id if stack else None,
        auto_scaling_group_name=stack.group_name if stack else None,
        node_group=pool.node_group,
        image_name=spec.image_name,
        last_rolled_image=pool.last_rolled.image if pool.last_rolled else None,
        adopted=stack.adopted if stack else None,
    )
    if group:
        view.size, view.launched_nodes = group.desired, group.live
        live = {member.id for member in group.members if not member.ending}
        view.ready_nodes = None if nodes is None else sum(node.ready and node.instance_id in live for node in nodes)
    elif spec.traits.provisions_for_pods and nodes is not None:
        own = [node for node in nodes if node.labels.get(POOL_LABEL) == pool.name]
        view.size = view.launched_nodes = len(own)
        view.ready_nodes = sum(node.ready for node in own)
    return view


def list_revisions(context: Context, cluster: str, name: str) -> RevisionList:
    pool = context.require_pool(context.require_cluster(cluster).name, name)
    found = read_revisions(context.store.table, pool)
    return RevisionList(revisions=[RevisionView(**one.model_dump(exclude={"spec"})) for one in found])


def list_decisions(context: Context, cluster: str, name: str, paging: Paging) -> views.DecisionList:
    """Newest first."""
    pool = context.require_pool(context.require_cluster(cluster).name, name)
    found, after = read_decisions(context.store.table, pool, paging.after, paging.limit)
    return views.DecisionList(decisions=found, next_token=token_for(after))


def list_service_accounts(context: Context, cluster_name: str, paging: Paging) -> ServiceAccountList:
    cluster = context.require_cluster(cluster_name)
    page, token = paging.cut(sorted(cluster.applied.service_accounts.values(), key=_place), _place)
    views = [
        ServiceAccountView(
            **kept.spec.model_dump(),
            effective_role_arn=kept.role_arn,
            status=kept.status,
            status_message=kept.status_message,
            stack_id=ref.id if (ref := cluster.extra_stacks.get(part_of(kept.spec.key))) else None,
        )
        for kept in page
    ]
    # An operation that was cancelled, or gave up, has said no more about them.
    for view in views:
        if view.status == "UPDATING" and not cluster.operation_id:
            view.status, view.status_message = "ERROR", "Its last change did not finish. Apply the document again."
    return ServiceAccountList(service_accounts=views, next_token=token)


def _place(kept: KeptAccount) -> str:
    return f"{kept.spec.namespace} {kept.spec.name}"
