"""The entries of a node's history. Each is stored under the node's instance id, and again under its name."""

from poolkeeper.domain.inventory.history import NodeEntry
from poolkeeper.store import items
from poolkeeper.store.table import Table, Write

# A name is a private address, which later nodes get again.
_MOST_READ = 300


def entry_writes(table: Table, entry: NodeEntry, retention_days: int) -> list[Write]:
    item = items.item_of(entry) | table.expiry(retention_days * 86400)
    place = f"{entry.operation_id} {entry.instance_id} {entry.what}"
    return [Write("Put", (f"NODE#{alias}", place), item) for alias in {entry.instance_id, entry.name} if alias]


def read_entries(table: Table, node: str, cluster: str | None) -> list[NodeEntry]:
    """Newest first."""
    found = items.page(table, NodeEntry, f"NODE#{node}", limit=_MOST_READ, descending=True).found
    return sorted((one for one in found if cluster in (None, one.cluster)), key=lambda one: one.at, reverse=True)
