"""Keeping EventBridge Scheduler in step with each pool's record. A pool that asks for nothing has no timer."""

import json
import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from poolkeeper.aws.errors import AwsError, is_retryable, message_of
from poolkeeper.domain.cluster.records import Pool
from poolkeeper.domain.ids import digest
from poolkeeper.domain.parsing import Document
from poolkeeper.domain.pool.scaling_fields import scheduler_expression
from poolkeeper.services.context import Context
from poolkeeper.store import items
from poolkeeper.store.scaling import forget
from poolkeeper.store.table import decode

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Timer:
    expression: str
    time_zone: str = "UTC"
    schedule: str | None = None  # None for the autoscaler's, and for node repair's
    repairs: bool = False

    @property
    def purpose(self) -> str:
        return self.schedule or ("node-repair" if self.repairs else "autoscaler")


def timers_of(pool: Pool | None) -> dict[str, Timer]:
    if not pool:
        return {}
    timers = [Timer(scheduler_expression(s.cron), s.time_zone, s.name) for s in pool.spec.schedules or []]
    timers += [Timer("rate(1 minute)")] if pool.spec.autoscaling.built_in else []
    timers += [Timer("rate(1 minute)", repairs=True)] if pool.spec.node_repair else []
    return {_name(pool, timer): timer for timer in timers}


def _name(pool: Pool, timer: Timer) -> str:
    identity = digest(json.dumps([pool.cluster, pool.name, timer.expression, timer.time_zone, timer.schedule]), 12)
    return f"{pool.cluster[:15]}-{pool.name[:20]}-{timer.purpose[:14]}-{identity}"


def follow_pool(context: Context, change: Mapping[str, Any]) -> None:
    """`change` is from the table's stream, which is in order and is retried, so no timer outlives its pool."""
    images = [decode(change.get(side, {})) for side in ("OldImage", "NewImage")]
    old, new = (items.read(Pool, i) if i.get("sk", "").startswith(items.POOL_PREFIX) else None for i in images)
    had, wanted = timers_of(old), timers_of(new)
    # The end of any operation also makes up for a timer that was refused, or deleted by hand.
    mending = old and new and old.operation_id and not new.operation_id
    for name, timer in wanted.items():
        if new and (mending or name not in had):
            _create(context, new, name, timer)
    for name, timer in had.items():
        # An autoscaler that is turned off runs once more, to lift its taints, and then deletes its own.
        if name not in wanted and (timer.schedule or timer.repairs or not new):
            context.scheduler.delete(name)
    if old and had and not new:
        forget(context.store.table, old.cluster, old.name)


def _create(context: Context, pool: Pool, name: str, timer: Timer) -> None:
    payload: Document = {"cluster": pool.cluster, "nodePool": pool.name, "schedule": timer.schedule}
    payload |= {"repairs": True} if timer.repairs else {}
    try:
        context.scheduler.create(name, timer.expression, timer.time_zone, payload)
    except AwsError as error:
        if is_retryable(error):
            raise
        # A retry could not help, and would hold up the status changes of every pool behind this one.
        what = (
            f"schedule {timer.schedule}"
            if timer.schedule
            else "node repair"
            if timer.repairs
            else "the built-in autoscaler"
        )
        message = (
            f"EventBridge Scheduler refused the timer of {what}, which therefore does not run: {message_of(error)}\n\n"
            f"When the cause is gone, run: poolkeeper pool repair {pool.cluster} {pool.name}"
        )
        log.error(message)
        subject, attributes = f"Poolkeeper FAILED: timer {pool.cluster}/{pool.name}", {"cluster": pool.cluster}
        with suppress(AwsError):
            context.topic.notify(subject, message, attributes | {"status": "FAILED"})
