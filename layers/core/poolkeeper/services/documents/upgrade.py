"""Planning an upgrade: the control plane, the add-ons, and then each pool in turn."""

from poolkeeper.domain.document.document import UpgradeRequest
from poolkeeper.domain.parsing import parse
from poolkeeper.services.clusters.tasks.upgrades import propose_addons, propose_version
from poolkeeper.services.documents.apply import drafted, refuse_if_held, require_cluster_rights
from poolkeeper.services.documents.planner import DocumentPlanner
from poolkeeper.services.documents.pools import PoolPlanner, needs_new_image
from poolkeeper.services.planning.drafts import Intake, TaskParentDraft
from poolkeeper.services.planning.planner import refuse_if_busy


def draft_upgrade(intake: Intake) -> TaskParentDraft:
    context, request = intake.context, intake.request
    cluster, asked = context.require_cluster(request.cluster), parse(UpgradeRequest, request.body)
    require_cluster_rights(context, "version")
    refuse_if_held(cluster)
    planner = intake.planner(cluster)
    plane = planner.foundation.control_plane
    planning = DocumentPlanner(planner, plane)
    proposals = [
        propose_version(context, cluster, plane, asked.version, bool(asked.force)),
        propose_addons(context, cluster, plane, asked.addons, asked.version, False),
    ]
    planning.plan_pools_for(asked.version)
    live = (pool for pool in planning.pools().values() if pool.exists)
    behind = [pool for pool in live if needs_new_image(planning, pool.spec, None, asked.version, upgrading=True)]
    pools = PoolPlanner(planner, asked.options)
    for name, live_pool in planning.read_live(behind).items():
        refuse_if_busy(live_pool.pool)
        with planning.gathering(f"nodePools.{name}"):
            proposals += [pools.repair(live_pool.pool), pools.change(live_pool, None, new_image=True)]
    # An image that breaks one pool would most likely break the next.
    planning.tree.stage([*filter(None, proposals)], at_once=1, vital=True)
    return drafted(intake, planning, cluster, asked.options)
