"""The last observation of each pool. They sort as the list of all pools does, so that pages of the two match."""

from poolkeeper.domain.fleet.observation import Observation
from poolkeeper.store import items
from poolkeeper.store.items import Listing
from poolkeeper.store.table import Key, Table, Write

PARTITION = "OBSERVATIONS"


def read_observation(table: Table, cluster: str, pool: str) -> Observation | None:
    return items.get(table, Observation, _key(cluster, pool))


def read_observations(table: Table, cluster: str | None, after: str | None, limit: int) -> Listing[Observation]:
    return items.page(table, Observation, PARTITION, prefix=f"{cluster} " if cluster else "", after=after, limit=limit)


def write_observation(table: Table, seen: Observation, earlier: Observation | None) -> None:
    item = items.item_of(seen) | {"phase": seen.health}
    if seen.health != (earlier.health if earlier else "HEALTHY"):
        item["announce"] = "yes"
    table.write([Write("Put", _key(seen.cluster, seen.node_pool), item)])


def forgetting(cluster: str, pool: str) -> Write:
    return Write("Delete", _key(cluster, pool))


def _key(cluster: str, pool: str) -> Key:
    return PARTITION, f"{cluster} {pool}"
