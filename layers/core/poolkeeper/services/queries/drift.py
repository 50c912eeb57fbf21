"""The drift of one pool, or of all in a cluster."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from poolkeeper.aws.errors import AWS_FAILURES
from poolkeeper.domain import limits
from poolkeeper.domain.cluster.records import Pool
from poolkeeper.domain.errors import Unreachable
from poolkeeper.domain.inventory.drift import Drift, DriftList
from poolkeeper.domain.paging import all_pages
from poolkeeper.domain.sizes import wire_bytes
from poolkeeper.services.context import Context
from poolkeeper.services.kinds.drift import drift_of, why_not_compared
from poolkeeper.services.kinds.drivers import read_inventory

_THREADS = 4  # CloudFormation's request rates are low.
# API Gateway hangs up at 29 s.
_SECONDS = 20
# With this, the drift of any one pool fits a reply.
_VALUE_BYTES = 16 * 1024


def read_drift(context: Context, cluster_name: str, pool_name: str | None) -> DriftList:
    """A pool that could not be compared is named, so that it does not pass for one without drift."""
    cluster, deadline = context.require_cluster(cluster_name), context.clock.now() + _SECONDS
    if pool_name:
        pools = [context.require_pool(cluster.name, pool_name)]
    else:
        pools = all_pages(lambda after: context.store.pools(cluster.name, after, 100))

    def compare(pool: Pool) -> list[Drift] | str:
        if why := why_not_compared(pool):
            return why
        if context.clock.now() > deadline:
            return "There was no time left. Ask for this pool alone."
        try:
            inventory = read_inventory(context, cluster, pool.name, pool.stacks, context.kube(cluster))
            found = drift_of(context, cluster, pool, inventory)[: limits.DRIFT_PER_POOL]
        except (Unreachable, *AWS_FAILURES) as error:
            return f"It could not be read: {error}"[:300]
        # What an operation has begun to change since the pool was read is no drift.
        now = context.store.pool(cluster.name, pool.name) if found else pool
        return found if now and now.version == pool.version else "It changed while it was being compared."

    # The first pool is read alone, as that makes the clients that the rest share.
    results = list(map(compare, pools[:1]))
    with ThreadPoolExecutor(_THREADS) as threads:
        results += threads.map(compare, pools[1:])
    results = list(_within_a_reply(results))
    unchecked = {pool.name: why for pool, why in zip(pools, results, strict=True) if isinstance(why, str)}
    return DriftList(
        drift=[one for found in results if isinstance(found, list) for one in found], unchecked=unchecked or None
    )


def _within_a_reply(results: list[list[Drift] | str]) -> Iterator[list[Drift] | str]:
    room = limits.PAGE_BYTES
    for found in results:
        if isinstance(found, str):
            yield found
            continue
        shown = [one.shortened(_VALUE_BYTES) for one in found]
        if (size := sum(map(wire_bytes, shown))) > room:
            yield "It has drift, for which this answer has no room. Ask for this pool alone."
        else:
            room -= size
            yield shown
