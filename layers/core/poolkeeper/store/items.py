"""How records are laid out in the table. docs/internals/storage.md describes it."""

import base64
import json
import zlib
from collections.abc import Iterable
from itertools import accumulate, chain, takewhile
from typing import Any, Generic, NamedTuple, TypeVar, cast

from pydantic.alias_generators import to_snake

from poolkeeper.domain import limits
from poolkeeper.domain.cluster.records import Cluster, Pool, Record
from poolkeeper.domain.errors import TooLarge, Transient
from poolkeeper.domain.model import Model
from poolkeeper.domain.operation.cluster import ClusterTask, Registration
from poolkeeper.domain.operation.operation import Operation
from poolkeeper.domain.operation.parent import Batch, TaskParent
from poolkeeper.domain.operation.pool import PoolOperation
from poolkeeper.domain.operation.shedding import lightened
from poolkeeper.domain.paging import all_pages
from poolkeeper.store.migration import migrate_record
from poolkeeper.store.table import Item, Key, Table, Write, item_bytes, sort_key

M = TypeVar("M", bound=Model)

FORMAT = 2
POOL_PREFIX = "POOL#"
OPERATIONS_PREFIX = "OPERATIONS#"
# Beyond this a document is compressed, which keeps a large rollout's journal within an item, and its writes cheap.
_READABLE_CHARACTERS = 32_000
_SHAPES = {model.shape: model for model in (PoolOperation, Registration, ClusterTask, Batch, TaskParent)}


class Listing(NamedTuple, Generic[M]):
    found: list[M]
    after: str | None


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


def item_of(model: Model, lighter: Iterable[Model] = ()) -> Item:
    """If the model is too large for an item, the first of its `lighter` forms that fits is stored instead."""
    for form in chain([model], lighter):
        if (size := item_bytes(item := packed(form))) <= limits.ITEM_BYTES:
            return item
    what = to_snake(type(model).__name__).replace("_", " ")
    cause = f"The {what} takes {size:,} bytes to store, compressed, and the limit is {limits.ITEM_BYTES:,}."
    raise TooLarge("RecordTooLarge", f"{cause} Ask for less at once.")


def packed(model: Model) -> Item:
    doc = model.model_dump_json(by_alias=True, exclude_none=True, exclude={"version"})
    if len(doc) > _READABLE_CHARACTERS:
        return {"format": FORMAT, "zippedDoc": base64.b64encode(zlib.compress(doc.encode())).decode()}
    return {"format": FORMAT, "doc": doc}


def record_item(record: Record, retention_seconds: int) -> Item:
    lighter = map(lightened, [record] if isinstance(record, Operation) else [])
    item = item_of(record, lighter) | {"revision": record.version + 1}
    if isinstance(record, Operation):
        item |= {"shape": record.shape, "phase": record.status}
        # `list` copies whole items into one partition, which the steps of many rollouts would overload. `active` holds
        # only keys, so a step writes nothing to it.
        if record.finished_at:
            item |= {"listPk": "OPERATIONS", "listSk": record.id}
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
    """An operation is read as the shape that its item names."""
    if item["format"] > FORMAT:
        # A deployment replaces the functions one after another, so this passes unless someone has gone back a release.
        raise Transient(f"The table holds format {item['format']}, from a later release; deploy that release.")
    doc, shape = _text_of(item), item.get("shape")
    if item["format"] == 1:
        doc, shape = migrate_record(model, doc)
    found = cast(M, (_SHAPES[shape] if shape else model).model_validate_json(doc))
    if isinstance(found, Record):
        found.version = item["revision"]
    if isinstance(found, Operation):
        found.stored_status = found.status
    return found


def put_over(record: Record, key: Key, item: Item) -> Write:
    """The write fails if the stored item is no longer the one that the record was read from."""
    if not record.version:
        return Write("Put", key, item, condition="attribute_not_exists(pk)")
    return Write("Put", key, item, condition="revision = :r", values={":r": record.version})


def active_keys(table: Table, partition: str) -> list[tuple[str, str]]:
    """Returns the two parts of each sort key in a partition of the index of work in flight."""
    found = all_pages(lambda after: table.query(partition, index="active", after=after, limit=1000))
    return [(first, second) for first, _, second in (item["activeSk"].partition(" ") for item in found)]


def get(table: Table, model: type[M], key: Key) -> M | None:
    item = table.get(key)
    return read(model, item) if item else None


def page(table: Table, model: type[M], partition: str, **query: Any) -> Listing[M]:
    """DynamoDB ends a page at 1 MB as stored, which may be a hundred times more once it has been unzipped."""
    found, last = table.query(partition, **query)
    # Each is JSON already, so encoding it once more gives its size in a reply.
    sizes = accumulate(len(json.dumps(_text_of(item))) for item in found)
    count = max(1, sum(1 for _ in takewhile(lambda used: used <= limits.PAGE_BYTES, sizes)))
    if count < len(found):
        last = sort_key(found[count - 1], query.get("index"), query.get("prefix", ""))
    return Listing([read(model, item) for item in found[:count]], last)


def _text_of(item: Item) -> str:
    return item.get("doc") or zlib.decompress(base64.b64decode(item["zippedDoc"])).decode()
