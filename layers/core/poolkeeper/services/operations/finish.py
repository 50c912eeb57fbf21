"""The end of an operation: its status, its pool's status and the lock change in one write."""

from collections import Counter

from poolkeeper.domain.cluster.records import Pool
from poolkeeper.domain.rollout.journal import Journal
from poolkeeper.services.execution.run import Outcome, Run
from poolkeeper.services.kinds.drivers import driver_for
from poolkeeper.services.kinds.standing import ObservedStatus, read_standing
from poolkeeper.services.planning.files import discard_files
from poolkeeper.services.pools.stacks import release_slot


def finish(run: Run) -> Outcome:
    operation = run.operation
    if not operation.finished:
        if operation.node_pool and operation.given_up < 2 and not driver_for(run).tidy():
            return Outcome(next="working")
        release_slot(run)
        _close(run)
    return Outcome(next="finished", status=operation.status, message=operation.status_message)


def _close(run: Run) -> None:
    operation, ending, size = run.operation, run.operation.ending, run.operation.journal.size
    operation.finished_at = now = run.context.clock.timestamp()
    operation.status = ending.status if ending else "SUCCEEDED"
    operation.status_message = _closing_words(run)
    operation.nodes, operation.blocked_by, operation.task_token = [], None, None
    if not operation.given_up:
        operation.journal = Journal()
    run.note(operation.status.capitalize(), operation.status_message)

    if operation.type == "register":
        cluster = run.cluster
        cluster.operation_id, cluster.updated_at = None, now
        cluster.owes_admin |= operation.journal.borrowed_admin
        cluster.status, cluster.status_message = ("ERROR", ending.message) if ending else ("READY", "")
        run.save(cluster)
    elif operation.tasks is not None:
        _release_cluster(run)
    elif operation.task and not operation.node_pool:
        run.cluster.operation_id, run.cluster.updated_at = None, now
        run.save(run.cluster)
    elif pool := operation.node_pool and run.context.store.pool(operation.cluster, operation.node_pool):
        pool.operation_id, pool.updated_at = None, now
        failed_create = not operation.work.before and operation.status == "FAILED"
        work = operation.work
        if work.stacks or work.identity_stack or failed_create or (work.course != "forward" and work.before):
            had_files = any(spec and spec.files for spec in (work.before, work.after, pool.last_rolled))
            _settle(run, pool, size)
            if had_files and (operation.type, operation.status) == ("update", "SUCCEEDED"):
                discard_files(run.context, run.cluster, pool.name, pool.spec, pool.last_rolled)
            run.save(pool)
        else:
            if not operation.given_up:
                discard_files(run.context, run.cluster, pool.name)
            run.save(delete=(pool,))
    else:
        run.save()


def _release_cluster(run: Run) -> None:
    operation, cluster = run.operation, run.cluster
    if (operation.type, operation.status) == ("decommission", "SUCCEEDED"):
        run.save(delete=(cluster,), also=(run.context.store.disown_stack(cluster, cluster.stack.name),))
        return
    cluster.apply_id, cluster.updated_at = None, run.context.clock.timestamp()
    if not cluster.identity:
        cluster.status, cluster.status_message = "ERROR", operation.status_message
    elif cluster.status == "DELETING":
        cluster.status, cluster.status_message = "READY", operation.status_message
    run.save(cluster)


def _settle(run: Run, pool: Pool, size: int | None) -> None:
    operation, work = run.operation, run.operation.work
    if goal := work.goal:
        earlier = pool.last_rolled or pool.spec
        rolled = (work.roll or work.moves_group) and work.course == "forward"
        pool.last_rolled = None if rolled or earlier.config_hash == goal.config_hash else earlier
        pool.spec = goal if size is None else goal.model_copy(update={"size": goal.clamp(size)})
    pool.stack = work.goal_stack or next((ref for ref in work.stacks if ref.name == work.before_stack), None)
    pool.last_stack = None if pool.stack else next((r for r in (*work.stacks, work.removed) if r and r.is_stack), None)
    pool.leftovers = [ref for ref in work.stacks if ref is not pool.stack]
    pool.identity_stack = work.identity_stack
    found = ObservedStatus("ERROR")
    if pool.stack and operation.given_up < 2:
        found = read_standing(run.context, run.cluster, pool.stack)
    found.apply_to(pool)
    if operation.given_up and pool.status != "DELETED":
        pool.status = "ERROR"
    if operation.status == "FAILED" or pool.status == "ERROR":
        pool.status_message = operation.status_message
    elif pool.status == "READY":
        pool.status_message = pool.node_group.complaint if pool.node_group else ""


def _closing_words(run: Run) -> str:
    operation, work = run.operation, run.operation.work
    if not operation.ending:
        return "Nothing to change" if operation.tasks == [] else "Done"
    if operation.tasks:
        counts = Counter(task.status.lower() for task in operation.tasks)
        tally = ", ".join(f"{count} {status}" for status, count in counts.items())
        return f"{operation.ending.message} Tasks: {tally}. The same request again continues from here."
    if not operation.node_pool:
        made = ", ".join(str(child.node_pool) for child in operation.children or [] if child.status == "SUCCEEDED")
        return (
            f"{operation.ending.message} These pools were created, and stay: {made}."
            if made
            else operation.ending.message
        )
    if operation.given_up:
        verb = "repair" if work.before or work.goal else "delete"
        command = f"poolkeeper pool {verb} {operation.cluster} {operation.node_pool}"
        return f"{operation.ending.message} When the cause is gone, run: {command}"
    if not work.before:
        return f"{operation.ending.message} What had been created was removed."
    if not work.began:
        return f"{operation.ending.message} Nothing had been changed."
    if (
        work.course == "rollback"
        and work.roll
        and work.goal
        and work.after
        and work.goal.config_hash == work.after.config_hash
    ):
        return (
            f"{operation.ending.message} The pool has no earlier configuration to return to; update it to a good one."
        )
    if operation.type == "delete":
        return f"{operation.ending.message} The pool stays, and its nodes take pods again."
    words = {"rollback": "The pool was rolled back.", "stop": "The surge was removed; nodes that had moved stay so."}
    return f"{operation.ending.message} {words.get(work.course, '')}".strip()
