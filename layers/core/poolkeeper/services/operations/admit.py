"""The one admission behind every door: plan, then one transaction for the operation, its lock and its key."""

import logging
import random

from poolkeeper.aws.errors import is_retryable
from poolkeeper.domain import limits
from poolkeeper.domain.cluster.records import Cluster
from poolkeeper.domain.errors import Conflict, Finding, Invalid, Unavailable, WriteConflict, some_of
from poolkeeper.domain.ids import operation_id
from poolkeeper.domain.operation.operation import Operation, OperationEvent
from poolkeeper.domain.operation.parent import TaskParent
from poolkeeper.domain.plan.harm import refuse_harm
from poolkeeper.domain.plan.plan import Plan
from poolkeeper.domain.syntax import check_name
from poolkeeper.services.context import Context
from poolkeeper.services.operations.types import TYPES, execution_of
from poolkeeper.services.planning.drafts import Draft, Intake, request_digest, substance_digest
from poolkeeper.services.planning.request import Request
from poolkeeper.store.freezes import read_freeze
from poolkeeper.store.store import Replay

_ATTEMPTS = 5

log = logging.getLogger(__name__)


def admit(context: Context, request: Request) -> Operation | Plan | None:
    """A dry run gets a plan. None means that there is nothing to delete."""
    request, deadline = request.with_reason_set_apart(), context.clock.now() + limits.FORECAST_SECONDS
    for attempt in range(_ATTEMPTS):
        if operation := _replayed(context, request):
            return _started(context, operation)
        now = context.clock.timestamp()
        execution = request.execution
        new_id = operation_id(execution.started_at, execution.arn) if execution else operation_id(now)
        intake = Intake(context, request, new_id, now, deadline)
        try:
            draft = TYPES[request.type].draft(intake)
        except Conflict:
            # What is in the way may be this very request, admitted by a twin since we looked at its key.
            if operation := _replayed(context, request):
                return _started(context, operation)
            raise
        if not draft:
            return None
        if request.approved_plan not in (None, draft.plan.id):
            raise Conflict("PlanStale", "The request no longer makes the approved plan. Run the dry run again.")
        _heed_freeze(context, request, draft)
        if request.dry_run:
            return _with_assumptions(draft.plan, intake)
        # A task's parent has been judged as a whole. Unattended work goes as far as it can without doing harm.
        if request.initiator == "person" and not request.parent:
            refuse_harm(draft.plan)
        try:
            operation = _commit(intake, draft)
        except WriteConflict:
            context.clock.sleep(random.uniform(0, 0.1 * 2**attempt))
            continue
        log.info("Accepted %s from %s", request.action, request.requested_by, extra={"operation_id": operation.id})
        return _started(context, operation)
    raise Unavailable("Contended", "Other requests keep changing the same records. Send this one again.")


def _heed_freeze(context: Context, request: Request, draft: Draft) -> None:
    if not draft.obeys_freeze or not (freeze := read_freeze(context.store.table, request.cluster)):
        return
    lift = f"poolkeeper cluster unfreeze {request.cluster}"
    message = f"{freeze.told(request.cluster).rstrip('.')}. Only growth and repair go on. To lift it, run: {lift}"
    if not request.dry_run:
        raise Conflict("Frozen", message)
    draft.plan.blockers.insert(0, Finding(code="Frozen", message=message))


def _with_assumptions(plan: Plan, intake: Intake) -> Plan:
    if assumed := sorted({operation for planner in intake.planners for operation in planner.outlook.assumed}):
        message = (
            f"This plan is for the state that {'operation' if len(assumed) == 1 else 'operations'} {some_of(assumed)} "
            "will leave, and holds only if that work goes through. It cannot be applied until then."
        )
        plan.assumes = assumed
        plan.warnings.insert(0, Finding(code="WorkInProgress", message=message))
    return plan


def _replayed(context: Context, request: Request) -> Operation | None:
    if request.dry_run:
        return None
    if not (replay := request.idempotency_key and context.store.replay(request.cluster, request.idempotency_key)):
        return _applying(context, request)
    if replay.request_digest != request_digest(context, request):
        message = f"was used for another request, which became operation {replay.operation_id}"
        raise Invalid.of("Idempotency-Key", message, "IdempotencyKeyReused")
    return context.require_operation(request.cluster, replay.operation_id)


def _applying(context: Context, request: Request) -> Operation | None:
    """A pipeline's job that is killed and run again finds its apply, upgrade or decommission without a key."""
    if TYPES[request.type].machine != TYPES["apply"].machine or request.execution or check_name(request.cluster):
        return None
    cluster = context.store.cluster(request.cluster)
    holder = context.store.operation(cluster.name, cluster.apply_id) if cluster and cluster.apply_id else None
    running = isinstance(holder, TaskParent) and not holder.abort and holder.request_digest
    return holder if running and running == substance_digest(context, request) else None


def _commit(intake: Intake, draft: Draft) -> Operation:
    context, request, store = intake.context, intake.request, intake.context.store
    for planner in intake.planners:
        planner.prepare()
    draft.prepare(store)
    operations = draft.operations(
        cluster=request.cluster,
        requested_by=request.requested_by,
        reason=request.reason,
        created_at=intake.now,
        epoch_started_at=intake.now.timestamp(),
        execution_arn="",
        initiator=request.initiator,
        parent=request.parent,
        task=request.task.key if request.task else None,
    )
    for operation in operations:
        operation.execution_arn = execution_of(context, operation)
    first, locked = operations[0], draft.lock()
    if request.execution:
        first.execution_arn = request.execution.arn
    for record in locked:
        record.updated_at = intake.now

    accepted = OperationEvent(
        at=intake.now, type="Accepted", message="Accepted", by=request.requested_by, reason=request.reason
    )
    also = [*store.log(first, [accepted]), *draft.also]
    # A write to the cluster is conditional by itself, and a parent holds the cluster for its children.
    if not request.parent and not any(isinstance(record, Cluster) for record in locked):
        also.append(store.still_registered(request.cluster))
    if request.idempotency_key:
        replay = Replay(request_digest=request_digest(context, request), operation_id=first.id)
        also.append(store.remember(request.cluster, request.idempotency_key, replay))
    store.commit(*operations, *locked, also=also)
    return first


def _started(context: Context, operation: Operation) -> Operation:
    if operation.status == "PENDING" and operation.execution_arn == execution_of(context, operation):
        try:
            context.workflows.start(operation.execution_arn, operation.cluster, operation.id)
        except Exception as error:
            # The operation is stored, so it is accepted; the sweeper starts it.
            log.warning("Could not start %s: %s", operation.id, error, exc_info=not is_retryable(error))
    return operation
