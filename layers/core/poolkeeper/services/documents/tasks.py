"""Drafting a task's own operation, from what was planned for it."""

from typing import cast

from poolkeeper.domain.errors import Conflict, Invalid
from poolkeeper.domain.operation.operation import OperationType
from poolkeeper.domain.parsing import Document
from poolkeeper.domain.plan.plan import Plan, plan_id
from poolkeeper.domain.plan.tasks import Task
from poolkeeper.domain.pool.spec import PoolSpec
from poolkeeper.domain.rollout.work import Work
from poolkeeper.services.documents.pools import base_of
from poolkeeper.services.planning.planner import Planner, refuse_if_busy
from poolkeeper.services.planning.request import Draft
from poolkeeper.services.pools.create import draft_create
from poolkeeper.services.pools.update import draft_change, draft_delete, draft_repair, read_live


def draft_child(planner: Planner, task: Task, payload: Document, new_id: str) -> Draft | None:
    """None if there is nothing left to do."""
    if not (name := task.node_pool):
        return _chore(planner, task, new_id)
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


def _chore(planner: Planner, task: Task, new_id: str) -> Draft:
    cluster = planner.cluster
    if cluster.operation_id:
        raise Conflict("OperationInProgress", f"Cluster {cluster.name} is held by operation {cluster.operation_id}.")
    # There is no way back that would be better than finishing.
    work = Work(committed=True, turned_at=planner.now.timestamp())
    plan = Plan(id=plan_id(task.key), steps=[task.summary])
    return Draft(new_id, cast(OperationType, task.type), cluster, work, plan)
