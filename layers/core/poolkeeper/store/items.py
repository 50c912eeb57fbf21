"""How records are laid out in the table. docs/storage.md describes it; users' tables hold it, so it only grows."""

import base64
import zlib
from typing import TypeVar

from poolkeeper.domain.cluster.records import Cluster, Pool, Record
from poolkeeper.domain.errors import OperationFailed
from poolkeeper.domain.model import Model
from poolkeeper.domain.operation.operation import Operation
from poolkeeper.store.table import Item, Key

M = TypeVar("M", bound=Model)

FORMAT = 1
POOL_PREFIX = "POOL#"
OPERATIONS_PREFIX = "OPERATIONS#"
# Beyond this a document is compressed, which keeps a large rollout's journal within an item, and its writes cheap.
_READABLE_CHARACTERS = 32_000


def cluster_key(name: str) -> Key:
    return f"CLUSTER#{name}", "CLUSTER"


def pool_key(cluster: str, name: str) -> Key:
    return f"CLUSTER#{cluster}", POOL_PREFIX + name


def operation_key(cluster: str, operation_id: str) -> Key:
    return OPERATIONS_PREFIX + cluster, operation_id


def key_of(record: Record) -> Key:
    if isinstance(record, Operation):
        return operation_key(record.cluster, record.id)
    if isinstance(record, Pool):
        return pool_key(record.cluster, record.name)
    assert isinstance(record, Cluster)
    return cluster_key(record.name)


def item_of(model: Model) -> Item:
    doc = model.model_dump_json(by_alias=True, exclude_none=True, exclude={"version"})
    if len(doc) > _READABLE_CHARACTERS:
        return {"format": FORMAT, "zippedDoc": base64.b64encode(zlib.compress(doc.encode())).decode()}
    return {"format": FORMAT, "doc": doc}


def record_item(record: Record, retention_seconds: int) -> Item:
    item = item_of(record) | {"revision": record.version + 1}
    if isinstance(record, Operation):
        item |= {"phase": record.status, "listPk": "OPERATIONS", "listSk": record.id}
        if record.finished_at:
            item["expiresAt"] = int(record.finished_at.timestamp()) + retention_seconds
        else:
            item |= {"activePk": "OPERATIONS", "activeSk": f"{record.id} {record.cluster}"}
    elif isinstance(record, Pool):
        place = f"{record.cluster} {record.name}"
        item |= {"phase": record.status, "listPk": "POOLS", "listSk": place}
        if not record.operation_id and record.status in ("CREATING", "UPDATING", "DELETING", "UNKNOWN"):
            item |= {"activePk": "POOLS", "activeSk": place}
    elif isinstance(record, Cluster):
        item |= {"phase": record.status, "listPk": "CLUSTERS", "listSk": record.name}
    return item


def read(model: type[M], item: Item) -> M:
    if item["format"] > FORMAT:
        raise OperationFailed(f"The table holds format {item['format']}, from a later release; deploy that release.")
    found = model.model_validate_json(item.get("doc") or zlib.decompress(base64.b64decode(item["zippedDoc"])))
    if isinstance(found, Record):
        found.version = item["revision"]
    if isinstance(found, Operation):
        found.stored_status = found.status
    return found
