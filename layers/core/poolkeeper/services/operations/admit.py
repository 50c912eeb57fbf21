"""The one admission behind every door: plan, then one transaction for the operation, its lock and its key."""

import logging
import random
from dataclasses import replace
from datetime import datetime

from poolkeeper.aws.errors import is_retryable
from poolkeeper.domain.cluster.records import Cluster, Pool, Record
from poolkeeper.domain.errors import Conflict, Finding, Invalid, Unavailable, WriteConflict
from poolkeeper.domain.ids import operation_id
from poolkeeper.domain.operation.operation import Child, Operation, OperationEvent, Progress
from poolkeeper.domain.plan.plan import Plan, plan_id
from poolkeeper.domain.plan.tasks import Task
from poolkeeper.domain.rollout.work import Work
from poolkeeper.domain.syntax import check_name
from poolkeeper.services.context import Context
from poolkeeper.services.operations.types import draft_request
from poolkeeper.services.planning.files import without_secrets
from poolkeeper.services.planning.request import Draft, Request
from poolkeeper.store.payloads import write_payloads
from poolkeeper.store.store import Replay

_ON_WHOLE_CLUSTERS = ("apply", "prune", "upgrade", "decommission")
_ATTEMPTS = 5
# API Gateway hangs up at 29 s; predictions that are not done by then are left out.
_FORECAST_SECONDS = 15

log = logging.getLogger(__name__)


def admit(context: Context, request: Request) -> Operation | Plan | None:
    """A dry run gets a plan. None means that there is nothing to delete."""
    deadline = context.clock.now() + _FORECAST_SECONDS
    for attempt in range(_ATTEMPTS):
        if operation := _replayed(context, request):
            return _started(context, operation)
        now = context.clock.timestamp()
        execution = request.execution
        new_id = operation_id(execution.started_at, execution.arn) if execution else operation_id(now)
        try:
            drafted = draft_request(context, request, new_id, now, deadline)
        except Conflict:
            # What is in the way may be this very request, admitted by a twin since we looked at its key.
            if operation := _replayed(context, request):
                return _started(context, operation)
            raise
        drafts, batch_warnings = drafted.found, drafted.batch_warnings
        if not drafts:
            return None
        plan = drafts[0].plan if batch_warnings is None else _combined(drafts, batch_warnings)
        if request.approved_plan not in (None, plan.id):
            raise Conflict("PlanStale", "The request no longer makes the approved plan. Run the dry run again.")
        if request.dry_run:
            return plan
        if drafted.planner:
            drafted.planner.store_files()
        if drafts[0].payloads:
            write_payloads(context.store.table, new_id, drafts[0].payloads)

        operations = [_operation(context, request, draft, now) for draft in drafts]
        if batch_warnings is not None:
            operations.insert(0, _parent(context, request, new_id, plan, operations))
        if execution:
            operations[0].execution_arn = execution.arn
        try:
            _commit(context, request, operations, drafts)
        except WriteConflict:
            context.clock.sleep(random.uniform(0, 0.1 * 2**attempt))
            continue
        log.info("Accepted %s from %s", request.action, request.requested_by, extra={"operation_id": operations[0].id})
        return _started(context, operations[0])
    raise Unavailable("Contended", "Other requests keep changing the same records. Send this one again.")


def _replayed(context: Context, request: Request) -> Operation | None:
    if request.dry_run:
        return None
    if not (replay := request.idempotency_key and context.store.replay(request.cluster, request.idempotency_key)):
        return _applying(context, request)
    if replay.request_digest != _digest(context, request):
        message = f"was used for another request, which became operation {replay.operation_id}"
        raise Invalid.of("Idempotency-Key", message, "IdempotencyKeyReused")
    return context.require_operation(request.cluster, replay.operation_id)


def _applying(context: Context, request: Request) -> Operation | None:
    """A pipeline's job that is killed and run again finds its operation, without a key."""
    if request.action not in _ON_WHOLE_CLUSTERS or request.execution or check_name(request.cluster):
        return None
    cluster = context.store.cluster(request.cluster)
    holder = context.store.operation(cluster.name, cluster.apply_id) if cluster and cluster.apply_id else None
    same = holder and not holder.ending and holder.memo.get("request") == _substance(context, request)
    return holder if same else None


def _substance(context: Context, request: Request) -> str:
    action = "apply" if request.action == "prune" else request.action
    return _digest(context, replace(request, action=action, approved_plan=None))


def _digest(context: Context, request: Request) -> str:
    return replace(request, body=without_secrets(context, request.cluster, request.body)).digest


def _combined(drafts: list[Draft], warnings: list[Finding]) -> Plan:
    plans = [draft.plan for draft in drafts]
    return Plan(
        id=plan_id(sorted(plan.id for plan in plans)),
        changes=[change for plan in plans for change in plan.changes],
        steps=[step for plan in plans for step in plan.steps],
        blockers=[blocker for plan in plans for blocker in plan.blockers],
        warnings=warnings + [warning for plan in plans for warning in plan.warnings],
    )


def _operation(context: Context, request: Request, draft: Draft, now: datetime) -> Operation:
    creating = draft.work.after.size if draft.work.after and draft.type == "create" else 0
    tasks = None if draft.plan.tasks is None else [Task(**dict(planned)) for planned in draft.plan.tasks]
    return Operation(
        id=draft.id,
        type=draft.type,
        cluster=request.cluster,
        node_pool=draft.subject.name if isinstance(draft.subject, Pool) else None,
        progress=Progress(total=len(tasks) if tasks is not None else creating or draft.plan.nodes_to_replace),
        requested_by=request.requested_by,
        created_at=now,
        execution_arn=context.execution_arn(draft.type, draft.id),
        options=draft.options,
        plan=draft.plan,
        work=draft.work,
        parent=request.parent,
        task=request.task.key if request.task else None,
        tasks=tasks,
        memo={} if tasks is None else {"request": _substance(context, request)},
    )


def _parent(context: Context, request: Request, new_id: str, plan: Plan, children: list[Operation]) -> Operation:
    for child in children:
        child.parent = new_id
    return Operation(
        id=new_id,
        type="create-many",
        cluster=request.cluster,
        progress=Progress(total=len(children)),
        requested_by=request.requested_by,
        created_at=children[0].created_at,
        execution_arn=context.execution_arn("create-many", new_id),
        plan=plan,
        work=Work(turned_at=children[0].work.turned_at),
        children=[Child(id=child.id, node_pool=child.node_pool or "", status=child.status) for child in children],
    )


def _commit(context: Context, request: Request, operations: list[Operation], drafts: list[Draft]) -> None:
    store, first = context.store, operations[0]
    accepted = OperationEvent(at=first.created_at, type="Accepted", message="Accepted", by=request.requested_by)
    also = store.log(first, [accepted])
    also += [write for each in drafts for write in each.also]
    # A write to the cluster is conditional by itself, and a parent holds the cluster for its children.
    if isinstance(drafts[0].subject, Pool) and not request.parent:
        also.append(store.still_registered(request.cluster))
    if request.idempotency_key:
        replay = Replay(request_digest=_digest(context, request), operation_id=first.id)
        also.append(store.remember(request.cluster, request.idempotency_key, replay))
    locked: list[Record] = []
    for each in drafts:
        if each.work.aside:
            continue
        if isinstance(each.subject, Cluster) and each.plan.tasks is not None:
            each.subject.apply_id = each.id
        else:
            each.subject.operation_id = each.id
        each.subject.updated_at = first.created_at
        locked.append(each.subject)
    store.commit(*operations, *locked, also=also)


def _started(context: Context, operation: Operation) -> Operation:
    if operation.status == "PENDING" and operation.execution_arn == context.execution_arn(operation.type, operation.id):
        try:
            context.workflows.start(operation.execution_arn, operation.cluster, operation.id)
        except Exception as error:
            # The operation is stored, so it is accepted; the sweeper starts it.
            log.warning("Could not start %s: %s", operation.id, error, exc_info=not is_retryable(error))
    return operation
