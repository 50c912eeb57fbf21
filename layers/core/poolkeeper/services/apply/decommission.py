"""Planning the removal of a cluster, in the order in which its parts depend on each other."""

from datetime import datetime

from poolkeeper.domain.document import DecommissionRequest
from poolkeeper.domain.errors import Invalid
from poolkeeper.domain.options import OptionsInput
from poolkeeper.domain.parsing import parse
from poolkeeper.domain.tasks import Proposal
from poolkeeper.services.admission.planner import Planner, refuse_if_busy
from poolkeeper.services.admission.request import Draft, Request
from poolkeeper.services.admission.updates import Sight
from poolkeeper.services.apply.declared import PoolPlanner, merged_options
from poolkeeper.services.apply.drafting import drafted, refuse_if_held
from poolkeeper.services.apply.sections import require_cluster_rights
from poolkeeper.services.apply.site import Site
from poolkeeper.services.chores.decommission_plans import propose_decommission
from poolkeeper.services.chores.service_account_plans import propose_workload_decommission
from poolkeeper.services.context import Context

_AFTER_THE_POOLS = ("service-accounts", "eksctl-stacks", "oidc-provider", "identity", "remove-control-plane", "volumes")
# Pods have nowhere to go, so every budget would block for ever.
_LAST_DRAIN = {"maxBatchSize": 100, "drain": {"timeout": 60, "force": True}}


def draft_decommission(
    context: Context, request: Request, new_id: str, now: datetime, deadline: float
) -> tuple[Draft, Planner]:
    cluster, asked = context.require_cluster(request.cluster), parse(DecommissionRequest, request.body)
    if asked.confirm != cluster.name:
        raise Invalid.of("confirm", f"must be the cluster's name, {cluster.name}")
    require_cluster_rights(context, "confirm")
    refuse_if_held(cluster)
    site = Site(Planner(context, cluster, now, deadline), context.aws(cluster).eks.describe(cluster.eks_name))
    # Looking at a managed pool also finds the name of its group.
    sights = list(site.look_at(list(site.pools().values())).values())
    chores = propose_decommission(context, cluster, site.plane, [s.pool for s in sights], bool(asked.remove_volumes))
    chores |= propose_workload_decommission(context, cluster, site.plane)
    options = OptionsInput.model_validate(merged_options(_LAST_DRAIN, asked.options.wire() if asked.options else {}))
    deletes = _deletes(site, sights, options)

    site.tree.stage([chores[kind] for kind in ("load-balancers",) if kind in chores], vital=True)
    # Karpenter's nodes can only go while it has one to run on.
    for by_karpenter in (True, False):
        site.tree.stage([proposal for proposal, of_karpenter in deletes if of_karpenter == by_karpenter], vital=True)
    site.tree.stage([chores[kind] for kind in _AFTER_THE_POOLS if kind in chores], at_once=1, vital=True)
    cluster.status, cluster.status_message = "DELETING", ""
    return drafted(site, "decommission", cluster, options, new_id), site.planner


def _deletes(site: Site, sights: list[Sight], options: OptionsInput) -> list[tuple[Proposal, bool]]:
    pools, found = PoolPlanner(site.planner, options), []
    for sight in sights:
        refuse_if_busy(sight.pool)
        proposal = pools.delete(sight)
        proposal.blockers = [blocker for blocker in proposal.blockers if blocker.code == "DrainBlocked"]
        found.append((proposal, sight.pool.spec.kind == "karpenter"))
    return found
