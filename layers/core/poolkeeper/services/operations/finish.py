"""The end of every operation: its status, its subject's status and the lock change in one write."""

from datetime import datetime

from poolkeeper.domain.cluster.records import ObservedStatus, Pool
from poolkeeper.domain.operation.closing import closing_words
from poolkeeper.domain.operation.cluster import ClusterOperation, Registration
from poolkeeper.domain.operation.operation import Operation
from poolkeeper.domain.operation.parent import TaskParent
from poolkeeper.domain.operation.pool import PoolOperation
from poolkeeper.domain.pool.files import folder
from poolkeeper.domain.pool.spec import PoolSpec
from poolkeeper.services.execution.converge import release_slot
from poolkeeper.services.execution.run import AT_ONCE, DONE, Outcome, PoolRun, Run
from poolkeeper.services.kinds.drivers import driver_for, read_status
from poolkeeper.services.pools.revisions import record_revision
from poolkeeper.services.rollout.move_nodes import move_nodes
from poolkeeper.store import observations
from poolkeeper.store.revisions import forget_revisions


def finish(run: Run[Operation]) -> Outcome:
    operation = run.operation
    if not operation.finished:
        holds_pool = isinstance(operation, PoolOperation) and not operation.unlocked
        if holds_pool and not operation.touches_nothing and not _unguard(run.on(PoolOperation)):
            return AT_ONCE
        release_slot(run)
        _close(run)
    return Outcome(next="finished", status=operation.status, message=operation.status_message)


def move_nodes_or_finish(run: PoolRun) -> Outcome:
    """Work without a lock has no stacks to settle, so its state machine expects the nodes' last step to end it."""
    outcome = move_nodes(run)
    return finish(run) if run.operation.unlocked and outcome == DONE else outcome


def _unguard(run: PoolRun) -> bool:
    goal, ref = run.operation.work.goal, run.operation.work.goal_stack
    if not goal or not ref:
        return True
    driver = driver_for(run.context, run.cluster, ref)
    if group := driver.group():
        driver.reopen(run, group, goal)
    return driver.unguard(run, group, goal)


def _close(run: Run[Operation]) -> None:
    operation, now = run.operation, run.context.clock.timestamp()
    size = operation.journal.size if isinstance(operation, PoolOperation) else None
    shortfall = operation.shortfall if isinstance(operation, Registration) and not operation.abort else None
    operation.end(shortfall or closing_words(operation), now)
    run.note(operation.status.capitalize(), operation.status_message)
    match operation:
        case PoolOperation(unlocked=None):
            _release_pool(run.on(PoolOperation), size, now)
        case ClusterOperation():
            _release_cluster(run, now)
        case TaskParent():
            _release_whole_cluster(run, now)
        case _:
            run.save()


def _release_cluster(run: Run[Operation], now: datetime) -> None:
    operation, cluster = run.operation, run.cluster
    cluster.operation_id, cluster.updated_at = None, now
    if isinstance(operation, Registration):
        cluster.owes_admin |= operation.borrowed_admin
        cluster.status = "ERROR" if operation.abort else "READY"
        cluster.status_message = operation.abort.message if operation.abort else ""
    run.save(cluster)


def _release_whole_cluster(run: Run[Operation], now: datetime) -> None:
    operation, cluster = run.operation, run.cluster
    if (operation.type, operation.status) == ("decommission", "SUCCEEDED"):
        run.save(delete=(cluster,), also=(run.context.store.disown_stack(cluster, cluster.stack.name),))
        return
    cluster.apply_id, cluster.updated_at = None, now
    if not cluster.identity:
        cluster.status, cluster.status_message = "ERROR", operation.status_message
    elif cluster.status == "DELETING":
        cluster.status, cluster.status_message = "READY", operation.status_message
    run.save(cluster)


def _release_pool(run: PoolRun, size: int | None, now: datetime) -> None:
    operation, work = run.operation, run.operation.work
    if not (pool := run.context.store.pool(operation.cluster, operation.node_pool or "")):
        run.save()
        return
    pool.operation_id, pool.updated_at = None, now
    failed_create = not work.before and operation.status == "FAILED"
    if work.stacks or work.identity_stack or failed_create or (work.direction != "forward" and work.before):
        had = [spec.files for spec in (work.before, pool.last_rolled) if spec and spec.files]
        earlier = pool.spec
        _settle(run, pool, size)
        if not operation.abort and any(files != pool.spec.files for files in had):
            _discard_files(run, pool.name, pool.spec, pool.last_rolled)
        run.save(pool, also=tuple(record_revision(pool, earlier, operation)))
    else:
        if not operation.gave_up:
            _discard_files(run, pool.name)
        forget_revisions(run.context.store.table, pool)
        run.save(delete=(pool,), also=(observations.forgetting(pool.cluster, pool.name),))


def _settle(run: PoolRun, pool: Pool, size: int | None) -> None:
    operation, work = run.operation, run.operation.work
    if goal := work.goal:
        earlier = pool.last_rolled or pool.spec
        rolled = (work.roll or work.moves_group) and work.direction == "forward"
        pool.last_rolled = None if rolled or earlier.config_hash == goal.config_hash else earlier
        pool.spec = goal if size is None else goal.model_copy(update={"size": goal.clamp(size)})
    pool.stack = work.goal_stack or next((ref for ref in work.stacks if ref.name == work.before_stack), None)
    had_stack = (ref for ref in (*work.stacks, work.removed) if ref and ref.traits.has_stack)
    pool.last_stack = None if pool.stack else next(had_stack, None)
    pool.leftovers = [ref for ref in work.stacks if ref is not pool.stack]
    pool.identity_stack = work.identity_stack
    found = ObservedStatus("ERROR")
    if pool.stack and not operation.touches_nothing:
        found = read_status(run.context, run.cluster, pool.stack)
    found.apply_to(pool)
    if operation.gave_up and pool.status != "DELETED":
        pool.status = "ERROR"
    if operation.status == "FAILED" or pool.status == "ERROR":
        pool.status_message = operation.status_message
    elif pool.status == "READY":
        pool.status_message = pool.node_group.complaint if pool.node_group else ""


def _discard_files(run: PoolRun, pool: str, *keep: PoolSpec | None) -> None:
    """Only while an operation holds the pool. A later pool of the same name could read what was left behind."""
    if identity := run.cluster.identity:
        wanted = {file.key(pool) for spec in keep if spec for file in spec.files or []}
        for encrypted in (False, True):
            run.aws.files(identity.files).clear(folder(pool, encrypted), wanted)
