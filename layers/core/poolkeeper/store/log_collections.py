"""Which command fetches each node's logs, for as long as the logs are kept."""

from poolkeeper.domain import limits
from poolkeeper.domain.logs.collection import Collection
from poolkeeper.store import items
from poolkeeper.store.table import Key, Table, Write


def write_collection(table: Table, collection: Collection) -> None:
    item = items.item_of(collection) | {"expiresAt": int(collection.created_at.timestamp()) + limits.LOG_KEPT_SECONDS}
    table.write([Write("Put", _key(collection.cluster, collection.id), item)])


def read_collection(table: Table, cluster: str, collection_id: str) -> Collection | None:
    item = table.get(_key(cluster, collection_id))
    # DynamoDB removes an expired item days late.
    return items.read(Collection, item) if item and item["expiresAt"] > table.clock.now() else None


def _key(cluster: str, collection_id: str) -> Key:
    return f"LOGS#{cluster}", collection_id
