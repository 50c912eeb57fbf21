"""What a stage's soak watches, from when it counts, and how its pools have fared."""

from datetime import datetime

from poolkeeper.domain.fleet.campaign import Target
from poolkeeper.domain.fleet.observation import Health
from poolkeeper.domain.paging import all_pages
from poolkeeper.services.context import Context
from poolkeeper.store.observations import read_observations
from poolkeeper.store.revisions import read_revisions

# Each takes two reads. Campaigns roll their targets in order, so the last ones have had the image the shortest.
_HISTORIES_READ = 20


def last_arrival(context: Context, targets: list[Target]) -> datetime | None:
    """When the last of these pools was given the campaign's image. None if none of them has it."""
    arrivals = []
    for target in targets[-_HISTORIES_READ:]:
        pool = context.store.pool(target.cluster, target.node_pool or "")
        for revision in read_revisions(context.store.table, pool) if pool else []:
            if revision.spec.image != target.image:
                break
            if revision.revision == 1 or any(change.field == "image" for change in revision.changes):
                arrivals.append(revision.created_at)
    return max(arrivals, default=None)


def pools_by_health(context: Context, targets: list[Target], since: datetime) -> dict[Health, list[str]]:
    """Only what the background pass has seen since then counts."""
    names, found = set(map(str, targets)), dict[Health, list[str]]()
    for one in all_pages(lambda after: read_observations(context.store.table, None, after, 1000)):
        name = f"{one.cluster}/{one.node_pool}"
        if one.observed_at and one.observed_at > since and names & {one.cluster, name}:
            found.setdefault(one.health, []).append(name)
    return found
