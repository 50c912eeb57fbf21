"""The last observation of each pool. They sort as the list of all pools does, so that pages of the two match."""

from collections.abc import Iterable

from poolkeeper.domain.cluster.records import Cluster
from poolkeeper.domain.fleet.observation import Observation
from poolkeeper.store import items
from poolkeeper.store.items import Listing
from poolkeeper.store.table import Key, Table, Write

PARTITION = "OBSERVATIONS"


def read_observation(table: Table, cluster: str, pool: str) -> Observation | None:
    return items.get(table, Observation, _key(cluster, pool))


def read_observations(table: Table, cluster: str | None, after: str | None, limit: int) -> Listing[Observation]:
    return items.page(table, Observation, PARTITION, prefix=f"{cluster} " if cluster else "", after=after, limit=limit)


def read_with_cluster(table: Table, cluster: str, pools: Iterable[str]) -> tuple[Cluster | None, list[Observation]]:
    """In one call, which keeps a page of a cluster's pools to three."""
    found = table.get_many([items.cluster_key(cluster), *(_key(cluster, pool) for pool in pools)])
    record = found.pop(items.cluster_key(cluster), None)
    return items.read(Cluster, record) if record else None, [items.read(Observation, item) for item in found.values()]


def write_observation(table: Table, seen: Observation, earlier: Observation | None) -> None:
    """A pool counts as healthy until it is first seen, so that a healthy one's first observation is no news."""
    item = items.item_of(seen) | {"phase": _phase(seen)}
    if _phase(seen) != (_phase(earlier) if earlier else "HEALTHY"):
        item["announce"] = "yes"
    table.write([Write("Put", _key(seen.cluster, seen.node_pool), item)])


def _phase(seen: Observation) -> str:
    return f"{seen.health} braked" if seen.is_braked else seen.health


def forgetting(cluster: str, pool: str) -> Write:
    return Write("Delete", _key(cluster, pool))


def _key(cluster: str, pool: str) -> Key:
    return PARTITION, f"{cluster} {pool}"
