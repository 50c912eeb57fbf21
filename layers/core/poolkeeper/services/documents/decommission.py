"""Planning the removal of a cluster, in the order in which its parts depend on each other."""

from poolkeeper.domain.cluster.protection import refuse_to_delete_cluster, refuse_to_delete_pool
from poolkeeper.domain.document.document import DecommissionRequest
from poolkeeper.domain.errors import Invalid
from poolkeeper.domain.parsing import parse
from poolkeeper.domain.plan.tasks import Proposal
from poolkeeper.domain.pool.options import RequestOptions, merged_options
from poolkeeper.services.clusters.tasks.decommission import propose_decommission
from poolkeeper.services.clusters.tasks.service_accounts import propose_workload_decommission
from poolkeeper.services.documents.apply import drafted, refuse_if_held
from poolkeeper.services.documents.planner import DocumentPlanner, PoolPlanner
from poolkeeper.services.planning.drafts import Intake, TaskParentDraft
from poolkeeper.services.planning.planner import refuse_if_busy

_AFTER_THE_POOLS = ("service-accounts", "eksctl-stacks", "oidc-provider", "identity", "remove-control-plane", "volumes")
# Pods have nowhere to go, so every budget would block for ever.
# A pool's own alarms would fire for the same reason.
_LAST_DRAIN = {"maxBatchSize": 100, "drain": {"timeout": 60, "force": True}, "health": {"alarms": [], "gates": []}}


def draft_decommission(intake: Intake) -> TaskParentDraft:
    context, request = intake.context, intake.request
    cluster, asked = context.require_cluster(request.cluster), parse(DecommissionRequest, request.body)
    if asked.confirm != cluster.name:
        raise Invalid.of("confirm", f"must be the cluster's name, {cluster.name}")
    if not context.settings.decommission_clusters:
        message = "this deployment may not decommission clusters; deploy it with DecommissionClusters=true"
        raise Invalid.of("confirm", message)
    refuse_to_delete_cluster(cluster)
    refuse_if_held(cluster)
    planning = DocumentPlanner(
        intake.planner(cluster, looks_ahead=False), context.aws(cluster).eks.describe(cluster.eks_name)
    )
    stored = list(planning.pools().values())
    for pool in stored:
        refuse_to_delete_pool(pool)
    # Looking at a managed pool also finds the name of its group.
    live_pools = list(planning.read_live(stored).values())
    leaving = [live_pool.pool for live_pool in live_pools]
    removals = propose_decommission(context, cluster, planning.plane, leaving, bool(asked.remove_volumes))
    removals |= propose_workload_decommission(cluster, planning.plane)
    options = RequestOptions.model_validate(merged_options(_LAST_DRAIN, asked.options.wire() if asked.options else {}))
    pools, deletes = PoolPlanner(planning.planner, options), dict[bool, list[Proposal]]()
    for live_pool in live_pools:
        refuse_if_busy(live_pool.pool)
        proposal = pools.delete(live_pool, pruned=False)
        proposal.blockers = [blocker for blocker in proposal.blockers if blocker.code in ("DrainBlocked", "DataLoss")]
        deletes.setdefault(live_pool.pool.spec.traits.provisions_for_pods, []).append(proposal)

    planning.tree.stage([removals[kind] for kind in ("load-balancers",) if kind in removals], vital=True)
    # Karpenter's nodes can only go while it has one to run on.
    for by_karpenter in (True, False):
        planning.tree.stage(deletes.get(by_karpenter, []), vital=True)
    planning.tree.stage([removals[kind] for kind in _AFTER_THE_POOLS if kind in removals], at_once=1, vital=True)
    cluster.status, cluster.status_message = "DELETING", ""
    return drafted(intake, planning, cluster, options)
