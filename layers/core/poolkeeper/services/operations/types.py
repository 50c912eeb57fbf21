"""Who drafts each kind of request."""

from dataclasses import dataclass, field
from datetime import datetime

from poolkeeper.domain.errors import Conflict, Finding, Invalid
from poolkeeper.services.clusters.registration import draft_registration
from poolkeeper.services.context import Context
from poolkeeper.services.documents.apply import draft_apply
from poolkeeper.services.documents.decommission import draft_decommission
from poolkeeper.services.documents.tasks import draft_child
from poolkeeper.services.documents.upgrade import draft_upgrade
from poolkeeper.services.planning.planner import Planner
from poolkeeper.services.planning.request import Draft, Request
from poolkeeper.services.pools.adopt import draft_adopt, draft_release
from poolkeeper.services.pools.create import draft_creates
from poolkeeper.services.pools.scale import draft_delete_nodes, draft_evacuation, draft_scale
from poolkeeper.services.pools.update import draft_delete, draft_repair, draft_update

_OF_A_POOL = {
    "scale": draft_scale,
    "delete-nodes": draft_delete_nodes,
    "evacuate": draft_evacuation,
    "update": draft_update,
    "repair": draft_repair,
    "delete": draft_delete,
    "adopt": draft_adopt,
    "release": draft_release,
}
_OF_A_CLUSTER = {
    "apply": draft_apply,
    "prune": draft_apply,
    "upgrade": draft_upgrade,
    "decommission": draft_decommission,
}


@dataclass
class Drafts:
    found: list[Draft] = field(default_factory=list)
    planner: Planner | None = None
    batch_warnings: list[Finding] | None = None  # None unless the request is a batch


def draft_request(context: Context, request: Request, new_id: str, now: datetime, deadline: float) -> Drafts:
    if request.action == "register":
        return Drafts([draft_registration(context, request, new_id, now)])
    if request.action in _OF_A_CLUSTER:
        whole, planner = _OF_A_CLUSTER[request.action](context, request, new_id, now, deadline)
        return Drafts([whole], planner)
    planner = Planner(context, cluster := context.require_cluster(request.cluster), now, deadline)
    if request.task:
        one = draft_child(planner, request.task, request.body, new_id)
    elif cluster.status == "DELETING" and cluster.apply_id:
        raise Conflict("OperationInProgress", f"Operation {cluster.apply_id} is decommissioning {cluster.name}.")
    elif request.action == "create":
        found, warnings = draft_creates(planner, request.body, new_id)
        return Drafts(found, planner, warnings)
    elif request.action not in _OF_A_POOL:
        raise Invalid.of("action", "this state machine is started only by Poolkeeper")
    elif not request.pool:
        raise Invalid.of("nodePool", "is required")
    else:
        one = _OF_A_POOL[request.action](planner, request.pool, request.body, new_id)
    return Drafts([one] if one else [], planner)
