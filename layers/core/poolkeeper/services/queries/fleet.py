"""The fleet's status and its campaigns. These read only the table, so they never fan out."""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import TypeVar

from poolkeeper.domain.cluster.records import Pool
from poolkeeper.domain.fleet.campaign import CampaignList
from poolkeeper.domain.fleet.observation import FleetStatus, Observation, as_shown
from poolkeeper.domain.paging import Paging, token_for
from poolkeeper.services.context import Context
from poolkeeper.store.campaigns import read_campaigns
from poolkeeper.store.observations import read_observations

T = TypeVar("T")
# A pass may be late or lost now and then.
_PASSES_MISSED, _LEAST_STALE_SECONDS = 3, 1800


def stale_before(context: Context) -> datetime:
    seconds = max(context.settings.observe_seconds * _PASSES_MISSED, _LEAST_STALE_SECONDS)
    return context.clock.timestamp() - timedelta(seconds=seconds)


def fleet_status(
    context: Context, cluster: str | None, labels: Mapping[str, str], state: str | None, paging: Paging
) -> FleetStatus:
    """The filters apply within a page, so one may be short, or empty, and still have a token."""
    store = context.store
    if cluster:
        context.require_cluster(cluster)
    pools, after = store.pools(cluster, paging.after, paging.limit)
    if not pools:
        return FleetStatus(node_pools=[])
    found, last = observations_of(context, cluster, paging, pools), pools[-1].cluster
    if labels:
        # Any name that sorts just before the page's first cluster will do.
        before = pools[0].cluster[:-1] + chr(ord(pools[0].cluster[-1]) - 1) + "~"
        clusters = _read_as_far_as(
            lambda after: store.clusters(after, 2 * paging.limit), before, lambda one: one.name >= last
        )
        chosen = {one.name for one in clusters if labels.items() <= one.labels.items()}
        pools = [pool for pool in pools if pool.cluster in chosen]
    seen, limit = {(one.cluster, one.node_pool): one for one in found}, stale_before(context)
    rows = (as_shown(seen.get((pool.cluster, pool.name)), pool.cluster, pool.name, limit) for pool in pools)
    return FleetStatus(node_pools=[row for row in rows if state in (None, row.state)], next_token=token_for(after))


def observations_of(context: Context, cluster: str | None, paging: Paging, pools: Sequence[Pool]) -> list[Observation]:
    """Of a page of pools, and perhaps of a few more."""
    last = max(((pool.cluster, pool.name) for pool in pools), default=("", ""))
    return _read_as_far_as(
        lambda after: read_observations(context.store.table, cluster, after, 2 * paging.limit),
        paging.after,
        lambda one: (one.cluster, one.node_pool) >= last,
    )


def _read_as_far_as(
    read_page: Callable[[str | None], tuple[list[T], str | None]], after: str | None, is_far_enough: Callable[[T], bool]
) -> list[T]:
    found, after = read_page(after)
    while after and not is_far_enough(found[-1]):
        page, after = read_page(after)
        found = found + page
    return found


def list_campaigns(context: Context, paging: Paging) -> CampaignList:
    """Newest first."""
    found, after = read_campaigns(context.store.table, paging.after, paging.limit)
    return CampaignList(campaigns=[one.view(with_targets=False) for one in found], next_token=token_for(after))
