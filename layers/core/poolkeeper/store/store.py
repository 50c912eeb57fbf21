"""Reading and writing clusters, pools and operations. Every write is conditional on the revision that was read."""

import base64
import json
import zlib
from collections.abc import Sequence
from functools import partial
from typing import Any

from poolkeeper.domain import limits
from poolkeeper.domain.cluster.records import Cluster, Pool, Record
from poolkeeper.domain.errors import OperationFailed, TooLarge
from poolkeeper.domain.ids import digest
from poolkeeper.domain.model import Model
from poolkeeper.domain.operation.operation import Operation, OperationEvent
from poolkeeper.domain.operation.pool import PoolOperation
from poolkeeper.domain.sizes import wire_bytes
from poolkeeper.store import items
from poolkeeper.store.items import Listing
from poolkeeper.store.migration import migrate_payloads
from poolkeeper.store.table import Key, Table, Write, item_bytes

_PIECE = 300_000
# Not the retention, which may be a day: an operation can be paused for longer.
_PAYLOAD_SECONDS = 90 * 86400


class Replay(Model):
    """What an idempotency key was used for."""

    request_digest: str
    operation_id: str


class StackOwner(Model):
    cluster: str
    pool: str | None = None


class Cursor(Model):
    after: str | None = None


class Store:
    def __init__(self, table: Table, retention_days: int) -> None:
        self.table = table
        self._retention = retention_days * 86400

    def cluster(self, name: str) -> Cluster | None:
        return items.get(self.table, Cluster, items.cluster_key(name))

    def pool(self, cluster: str, name: str) -> Pool | None:
        return items.get(self.table, Pool, items.pool_key(cluster, name))

    def operation(self, cluster: str, operation_id: str) -> Operation | None:
        return items.get(self.table, Operation, items.operation_key(cluster, operation_id))

    def holder(self, pool: Pool) -> PoolOperation | None:
        """The operation that has the pool's lock."""
        found = self.operation(pool.cluster, pool.operation_id) if pool.operation_id else None
        return found if isinstance(found, PoolOperation) else None

    def replay(self, cluster: str, key: str) -> Replay | None:
        return items.get(self.table, Replay, _replay_key(cluster, key))

    def stack_owner(self, account: str, region: str, stack_name: str) -> StackOwner | None:
        return items.get(self.table, StackOwner, _owner_key(account, region, stack_name))

    def clusters(self, after: str | None, limit: int) -> Listing[Cluster]:
        return items.page(self.table, Cluster, "CLUSTERS", index="list", after=after, limit=limit)

    def pools(self, cluster: str | None, after: str | None, limit: int) -> Listing[Pool]:
        if cluster is None:
            return items.page(self.table, Pool, "POOLS", index="list", after=after, limit=limit)
        partition, prefix = items.pool_key(cluster, "")
        return items.page(self.table, Pool, partition, prefix=prefix, after=after, limit=limit)

    def operations(self, cluster: str | None, after: str | None, limit: int) -> Listing[Operation]:
        if cluster is None:
            return self._all_operations(after, limit)
        partition = items.operation_key(cluster, "")[0]
        return items.page(self.table, Operation, partition, after=after, limit=limit, descending=True)

    def _all_operations(self, after: str | None, limit: int) -> Listing[Operation]:
        """Merges the two indexes. An operation is in both if it has just ended, or if an earlier release wrote it."""
        # The unfinished are read first, so that one which ends between the reads is found twice and not missed.
        unfinished = {its_id: cluster for cluster, its_id in self.unfinished_operations()}
        page = items.page(self.table, Operation, "OPERATIONS", index="list", after=after, limit=limit, descending=True)
        listed = {operation.id: operation for operation in page.found}
        # Those that are older than this page of the index belong to the next.
        in_range = {its_id for its_id in unfinished if (page.after or "") <= its_id < (after or "~")}
        ids = sorted(listed.keys() | in_range, reverse=True)
        found = (listed.get(its_id) or self.operation(unfinished[its_id], its_id) for its_id in ids[:limit])
        operations, used = list[Operation](), 0
        for operation in filter(None, found):
            if (used := used + wire_bytes(operation)) > limits.PAGE_BYTES and operations:
                return Listing(operations, operations[-1].id)
            operations.append(operation)
        return Listing(operations, ids[limit - 1] if len(ids) > limit else page.after)

    def operations_beginning(self, prefix: str, limit: int) -> list[tuple[str, str]]:
        """Cluster and id. The unfinished are read first, so that one which ends meanwhile is not missed."""
        active, _ = self.table.query("OPERATIONS", index="active", prefix=prefix, limit=limit)
        ended, _ = self.table.query("OPERATIONS", index="list", prefix=prefix, limit=limit)
        return sorted({(item["pk"].removeprefix(items.OPERATIONS_PREFIX), item["sk"]) for item in (*active, *ended)})

    def events(self, operation_id: str, after: str | None, limit: int) -> Listing[OperationEvent]:
        return items.page(self.table, OperationEvent, f"EVENTS#{operation_id}", after=after, limit=limit)

    def unfinished_operations(self) -> list[tuple[str, str]]:
        """Cluster and id, newest first."""
        return [(cluster, operation_id) for operation_id, cluster in items.active_keys(self.table, "OPERATIONS")][::-1]

    def unsettled_pools(self) -> list[tuple[str, str]]:
        """Cluster and name of the pools whose stack is changing without an operation of ours."""
        return items.active_keys(self.table, "POOLS")

    def next_pools_in_turn(self, count: int) -> list[Pool]:
        """Goes round all pools, a few at a time."""
        key = ("SWEEPER", "CURSOR")
        cursor = items.get(self.table, Cursor, key) or Cursor()
        listing = self.pools(None, cursor.after, count)
        if listing.after != cursor.after:
            self.table.write([Write("Put", key, items.item_of(Cursor(after=listing.after)))])
        return listing.found

    def write_payloads(self, operation_id: str, payloads: dict[str, Any]) -> None:
        """What an operation's tasks are to do is kept beside it, because a document can be larger than an item.

        They are written before the operation is committed. If it never is, they expire.
        """
        text = base64.b64encode(zlib.compress(json.dumps(payloads).encode())).decode()
        pieces = [text[start : start + _PIECE] for start in range(0, len(text), _PIECE)]
        for number, piece in enumerate(pieces):
            item = {"format": items.FORMAT, "piece": piece, "pieces": len(pieces)} | self.table.expiry(_PAYLOAD_SECONDS)
            self.table.write([Write("Put", _payload_key(operation_id, number), item)])

    def payloads(self, cluster: str, operation_id: str) -> dict[str, Any]:
        pieces: list[str] = []
        while item := self.table.get(_payload_key(operation_id, len(pieces))):
            pieces.append(item["piece"])
            if len(pieces) == item["pieces"]:
                payloads = dict(json.loads(zlib.decompress(base64.b64decode("".join(pieces)))))
                return migrate_payloads(payloads, partial(self.pool, cluster)) if item["format"] == 1 else payloads
        raise OperationFailed("The operation has waited for over 90 days, and its plan has expired. Send it again.")

    def commit(self, *records: Record, delete: Sequence[Record] = (), also: Sequence[Write] = ()) -> None:
        writes = [self._put(record) for record in records]
        for record in delete:
            as_read = {":r": record.version}
            writes.append(Write("Delete", items.key_of(record), condition="revision = :r", values=as_read))
        writes += also
        if (size := sum(item_bytes(write.item) for write in writes)) > limits.TRANSACTION_BYTES:
            cause = f"Its records take {size:,} bytes to store, and the limit is {limits.TRANSACTION_BYTES:,}."
            raise TooLarge("RecordTooLarge", f"{cause} Send fewer pools at once.")
        self.table.write(writes)
        for record in records:
            record.version += 1
            if isinstance(record, Operation):
                record.stored_status = record.status

    def remember(self, cluster: str, key: str, replay: Replay) -> Write:
        item = items.item_of(replay) | self.table.expiry(self._retention)
        return Write("Put", _replay_key(cluster, key), item, condition="attribute_not_exists(pk)")

    def log(self, operation: Operation, events: Sequence[OperationEvent]) -> list[Write]:
        """Keyed by the revision that is being written, so that they sort, and a step that runs twice logs once."""
        expiry = self.table.expiry(self._retention)
        return [
            Write(
                "Put",
                (f"EVENTS#{operation.id}", f"{operation.version:09}-{n:05}"),
                items.item_of(event.fitted()) | expiry,
            )
            for n, event in enumerate(events)
        ]

    @staticmethod
    def still_registered(cluster: str) -> Write:
        condition, values = "attribute_exists(pk) AND phase <> :forgetting", {":forgetting": "DELETING"}
        return Write("ConditionCheck", items.cluster_key(cluster), condition=condition, values=values)

    @staticmethod
    def own_stack(cluster: Cluster, stack_name: str, pool: str | None) -> Write:
        owner = StackOwner(cluster=cluster.name, pool=pool)
        return Write("Put", _owner_key(cluster.account, cluster.region, stack_name), items.item_of(owner))

    @staticmethod
    def disown_stack(cluster: Cluster, stack_name: str) -> Write:
        return Write("Delete", _owner_key(cluster.account, cluster.region, stack_name))

    def _put(self, record: Record) -> Write:
        item = items.record_item(record, self._retention)
        if isinstance(record, Operation) and record.status != record.stored_status:
            item["announce"] = "yes"  # the stream's filter passes only these, and not every step of a rollout
        return items.put_over(record, items.key_of(record), item)


def _replay_key(cluster: str, key: str) -> Key:
    return f"KEY#{cluster}#{digest(key, 40)}", "KEY"


def _owner_key(account: str, region: str, stack_name: str) -> Key:
    return f"STACK#{account}#{region}#{stack_name}", "STACK"


def _payload_key(operation_id: str, number: int) -> Key:
    return f"TASKS#{operation_id}", f"{number:03}"
