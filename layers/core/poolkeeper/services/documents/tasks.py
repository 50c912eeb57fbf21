"""Drafting a task's own operation, from what was planned for it."""

from poolkeeper.domain.errors import Conflict, Invalid
from poolkeeper.domain.operation.cluster import ClusterTask
from poolkeeper.domain.plan.plan import Plan, plan_id
from poolkeeper.domain.pool.spec import PoolSpec
from poolkeeper.services.documents.pools import base_of
from poolkeeper.services.planning.drafts import ClusterDraft, Intake, PoolDraft
from poolkeeper.services.planning.planner import refuse_if_busy
from poolkeeper.services.pools.create import draft_create
from poolkeeper.services.pools.live import read_live
from poolkeeper.services.pools.update import draft_change, draft_delete, draft_repair


def draft_pool_task(intake: Intake) -> PoolDraft | None:
    """Returns None if there is nothing left to do."""
    planner, task, payload, new_id = intake.planner(), intake.request.task, intake.request.body, intake.id
    assert task and task.node_pool
    name = task.node_pool
    if task.type == "delete":
        return draft_delete(planner, name, payload, new_id)
    if task.type == "repair":
        return draft_repair(planner, name, payload, new_id)
    planned = PoolSpec.model_validate(payload["spec"]) if "spec" in payload else None
    body = payload.get("fields") or {"options": payload["options"]}
    if task.type == "create":
        resolved = planner.read(body, name, planned)
        if resolved.resolution.violations:
            raise Invalid(resolved.resolution.violations)
        return draft_create(planner, resolved, new_id)

    assert planned
    pool = planner.context.require_pool(planner.cluster.name, name)
    refuse_if_busy(pool)
    if base_of(pool) != payload["base"]:
        raise Conflict("PlanStale", f"Pool {name} was changed after this was planned. Apply the document again.")
    live_pool = read_live(planner, pool)
    if planned.autoscaling.enabled:
        planned.size = planned.clamp(live_pool.before.size)
    resolved = planner.read(body, name, planned)
    return draft_change(planner, live_pool, resolved, new_id, rolls=True, resize=not planned.autoscaling.enabled)


def draft_cluster_task(intake: Intake) -> ClusterDraft:
    cluster, task = intake.context.require_cluster(intake.request.cluster), intake.request.task
    assert task
    if cluster.operation_id:
        raise Conflict("OperationInProgress", f"Cluster {cluster.name} is held by operation {cluster.operation_id}.")
    plan = Plan(id=plan_id(task.key), steps=[task.summary])
    return ClusterDraft(intake.id, intake.request.type, plan, cluster, ClusterTask)
