"""Finishing what a crash, an abort or a lost event left. Its cost follows the work in flight."""

import logging
from collections.abc import Callable
from functools import partial

from poolkeeper.aws.errors import AWS_FAILURES, is_retryable
from poolkeeper.domain.cluster.records import Cluster
from poolkeeper.domain.errors import Transient, Unreachable
from poolkeeper.domain.ids import OPERATION_ID
from poolkeeper.domain.operation.operation import Abort, Operation
from poolkeeper.domain.operation.pool import PoolOperation
from poolkeeper.services.context import Context
from poolkeeper.services.execution.run import Run
from poolkeeper.services.fleet.campaign_control import recover_campaign
from poolkeeper.services.operations.children import wake_if_due
from poolkeeper.services.operations.types import execution_of
from poolkeeper.services.rollout.dead_nodes import kept_nodes
from poolkeeper.services.triggers.stack_events import sync_with_stack
from poolkeeper.store.campaigns import campaigns_in_need_of_an_execution
from poolkeeper.store.scaling import pools_with_a_backlog

# A stack event can be lost for a pool at rest too, so each sweep also looks at a few of those, in turn.
_RESTING_POOLS = 5

log = logging.getLogger(__name__)


def sweep(context: Context) -> None:
    store = context.store
    jobs: list[Callable[[], None]] = [partial(recover, context, *key) for key in store.unfinished_operations()]
    pools = {
        *store.unsettled_pools(),
        *((pool.cluster, pool.name) for pool in store.next_pools_in_turn(_RESTING_POOLS)),
    }
    jobs += [partial(_sync, context, *key) for key in sorted(pools)]
    jobs += [partial(_nudge, context, *key) for key in pools_with_a_backlog(store.table)]
    jobs += [partial(recover_campaign, context, one) for one in campaigns_in_need_of_an_execution(store.table)]
    errors = []
    for job in jobs:
        try:
            job()
        except Exception as error:  # one bad item must not starve the rest
            log.warning("A job of the sweep failed: %s", error)
            if not isinstance(error, Transient) and not is_retryable(error):
                errors.append(error)
    if errors:
        raise ExceptionGroup("Some jobs of the sweep failed", errors)


def on_execution_end(context: Context, execution_arn: str) -> None:
    # An execution that was started in the console is not named for its operation.
    named = OPERATION_ID.match(execution_arn.rpartition(":")[2])
    for cluster, operation_id in context.store.unfinished_operations():
        if not named or named[0] == operation_id:
            recover(context, cluster, operation_id, ended=execution_arn)


def recover(context: Context, cluster: str, operation_id: str, ended: str | None = None) -> None:
    operation = context.store.operation(cluster, operation_id)
    if not operation or operation.finished or ended not in (None, operation.execution_arn):
        return
    if not ended and context.clock.now() < operation.created_at.timestamp() + context.settings.sweep_age_seconds:
        return  # its admission may be starting it right now
    status = context.workflows.status(operation.execution_arn)
    if status in ("RUNNING", "PENDING_REDRIVE"):
        if operation.parked:
            wake_if_due(context, operation)
        journal = operation.journal if isinstance(operation, PoolOperation) and operation.paused else None
        if journal and (journal.has_detached or journal.dead_nodes):
            _have_pods_restored(context, context.require_cluster(cluster), operation.node_pool or "")
        return
    if status:
        _take_over(Run(context, operation), status)
    context.workflows.start(operation.execution_arn, cluster, operation_id)


def _take_over(run: Run[Operation], status: str) -> None:
    """Names a new execution, which fences the old one, its children and any redrive of it."""
    operation = run.operation
    run.note("ExecutionEnded", f"Execution {operation.execution_arn} ended as {status}; a new one cleans up")
    if status != "ABORTED":
        run.fail(f"Its execution ended as {status}.", rollback=False)
    elif operation.abort or not operation.can_turn_back:
        operation.resume(run.now)
    else:
        operation.turn_back(Abort(status="CANCELLED", message="Its execution was stopped."), False, run.now)
    operation.executions += 1
    operation.execution_arn = execution_of(run.context, operation)
    operation.task_token, operation.parked = None, False
    # A function of the old execution may still be running, and AWS calls cannot be fenced.
    operation.not_before = run.now + run.context.settings.abort_grace_seconds
    run.save()


def _nudge(context: Context, cluster: str, pool_name: str) -> None:
    """A schedule or advice that met a running operation gets its turn once the pool is free."""
    pool = context.store.pool(cluster, pool_name)
    if not pool or not pool.operation_id:
        context.scheduler.call_now({"cluster": cluster, "nodePool": pool_name})


def _sync(context: Context, cluster_name: str, pool_name: str) -> None:
    pool = context.store.pool(cluster_name, pool_name)
    if pool and not pool.operation_id and (cluster := context.store.cluster(cluster_name)):
        # An operation that gave up, and so may have left pods detached or stuck, leaves its pool in ERROR.
        gave_up = pool.status == "ERROR"
        sync_with_stack(context, cluster, pool)
        if gave_up:
            _have_pods_restored(context, cluster, pool_name)


def _have_pods_restored(context: Context, cluster: Cluster, pool_name: str) -> None:
    """The sweeper may only read Kubernetes, so the function behind the timers does it."""
    try:
        if (kube := context.kube(cluster)).detached_pods() or kept_nodes(kube, pool_name):
            context.scheduler.call_now({"cluster": cluster.name, "nodePool": pool_name, "restoresPods": True})
    except (Unreachable, *AWS_FAILURES) as error:
        # A cluster that is out of reach is often why its pool is in ERROR, and is no failure of the sweep.
        log.warning("Could not look for detached pods in %s: %s", cluster.name, error)
