"""A cluster's freeze. It is an item of its own, so that it never competes with the cluster's operations."""

from poolkeeper.domain.cluster.holds import Freeze
from poolkeeper.store import items
from poolkeeper.store.table import Key, Table, Write


def read_freeze(table: Table, cluster: str) -> Freeze | None:
    """DynamoDB removes an expired item only within days."""
    found = items.get(table, Freeze, _key(cluster))
    return found if found and found.until > table.clock.timestamp() else None


def write_freeze(table: Table, cluster: str, freeze: Freeze | None) -> None:
    if freeze:
        table.write([Write("Put", _key(cluster), items.item_of(freeze) | {"expiresAt": int(freeze.until.timestamp())})])
    else:
        table.write([Write("Delete", _key(cluster))])


def _key(cluster: str) -> Key:
    return items.cluster_key(cluster)[0], "FREEZE"
