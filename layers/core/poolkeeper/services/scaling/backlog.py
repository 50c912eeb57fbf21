"""What waits for a pool to be free: a schedule that has fired, and EC2's advice. The sweeper calls until it is done."""

import random
from collections.abc import Callable
from functools import partial

from poolkeeper.domain.cluster.records import Pool
from poolkeeper.domain.errors import WriteConflict
from poolkeeper.services.context import Context
from poolkeeper.services.scaling.advice import follow_advice
from poolkeeper.services.scaling.schedules import carry_out_what_is_due

_ATTEMPTS = 8


def clear_backlog(context: Context, pool: Pool, add: Callable[[], None] | None = None) -> None:
    if add:
        _persistently(context, add)
    for job in (carry_out_what_is_due, follow_advice):
        _persistently(context, partial(_afresh, job, context, pool))


def _afresh(job: Callable[[Context, Pool], None], context: Context, pool: Pool) -> None:
    if current := context.store.pool(pool.cluster, pool.name):
        job(context, current)


def _persistently(context: Context, attempt: Callable[[], object]) -> None:
    """Timers strike on the same minute and notices come together, so the pool's memory is often contended."""
    for tried in range(_ATTEMPTS - 1):
        try:
            attempt()
            return
        except WriteConflict:
            context.clock.sleep(random.uniform(0, 0.05 * 2**tried))
    attempt()
