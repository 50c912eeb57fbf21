"""Sizes by the clock. A schedule that fires is noted first, and stays due until its operation is admitted."""

import logging

from poolkeeper.domain.cluster.records import Pool
from poolkeeper.domain.errors import Conflict, Invalid
from poolkeeper.services.context import Context
from poolkeeper.services.kinds.drivers import read_groups
from poolkeeper.services.operations.admit import admit
from poolkeeper.services.planning.request import Request
from poolkeeper.services.scaling.unattended import unattended
from poolkeeper.store.scaling import ScalingMemory, recall, remember

log = logging.getLogger(__name__)


def note_firing(context: Context, pool: Pool, schedule: str, at: str) -> None:
    """Only the latest counts: a night that has passed while the pool was busy is not begun in the morning."""
    memory = recall(context.store.table, pool)
    if at > memory.fired_at:
        memory.due, memory.fired_at = schedule, at
        remember(context.store.table, pool, memory)


def carry_out_what_is_due(context: Context, pool: Pool) -> None:
    memory = recall(context.store.table, pool)
    if not memory.due or pool.operation_id:
        return
    key = f"schedule {pool.name} {memory.born} {memory.due} {memory.fired_at}"
    size = None if context.store.replay(pool.cluster, key) else _size(context, pool, memory)
    try:
        if size is not None:
            body = {"size": size, **unattended()}
            admit(
                context,
                Request("scale", pool.cluster, f"schedule {memory.due}", pool.name, body, key, initiator="schedule"),
            )
    except Conflict as obstacle:
        log.info("Schedule %s waits: %s", memory.due, obstacle)
        return
    except Invalid as refusal:
        rejected = {"cluster": pool.cluster, "nodePool": pool.name, "schedule": memory.due}
        log.error("A schedule was refused: %s", refusal, extra=rejected)
    fired = next((s.size for s in pool.spec.schedules or [] if s.name == memory.due and isinstance(s.size, int)), None)
    memory.due, memory.scheduled_size = None, (size or pool.spec.size or None) if fired is None else fired
    if fired is None or fired >= (memory.previous_size or 0):
        memory.previous_size = None
    remember(context.store.table, pool, memory)


def _size(context: Context, pool: Pool, memory: ScalingMemory) -> int | None:
    """None if there is nothing to do."""
    schedule = next((each for each in pool.spec.schedules or [] if each.name == memory.due), None)
    if not schedule or not pool.stack:
        return None
    groups = read_groups(context, context.require_cluster(pool.cluster), [pool.stack])
    live = groups[pool.stack.name].desired if groups and pool.spec.autoscaling.enabled else pool.spec.size
    if schedule.size == "previous":
        # Someone who grew the pool in the night keeps what they asked for.
        wanted = max(live, memory.previous_size or 0)
    else:
        wanted = schedule.size
        # A second step down keeps the size from before the first.
        if wanted < live and (memory.previous_size is None or live != memory.scheduled_size):
            memory.previous_size = live
            remember(context.store.table, pool, memory)
    wanted = pool.spec.clamp(wanted) if pool.spec.autoscaling.enabled else wanted
    return None if wanted == live else wanted
