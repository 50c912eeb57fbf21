"""Corrections to moto's DynamoDB: atomic writes, true stream records, limits, and costs that do not grow."""

import copy
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from moto.core.exceptions import ServiceException
from moto.core.serialize import BaseJSONSerializer
from moto.dynamodb import models
from moto.dynamodb.exceptions import MockValidationException
from moto.dynamodb.models import DynamoDBBackend
from moto.dynamodb.models.dynamo_type import Item, LimitedSizeDict
from moto.dynamodb.models.table import StreamRecord, Table
from moto.dynamodb.responses import DynamoHandler
from moto.dynamodbstreams.models import DynamoDBStreamsBackend

from poolkeeper_sandbox.serverless.patching import replaces, surrounds

_ITEM_BYTES = 400 * 1024
_TRANSACTION_BYTES = 4 * 1024 * 1024
_TOKEN_SECONDS = 600

# Held for every request, and notified when a stream has grown.
changes = threading.Condition(threading.RLock())


@dataclass
class _Slot:
    """Where one item lives, and what was there before a write."""

    table: Any
    holder: dict[Any, Any]
    key: Any
    before: Any

    @property
    def now(self) -> Any:
        return self.holder.get(self.key)

    def restore(self) -> None:
        if self.before is None:
            self.holder.pop(self.key, None)
        else:
            self.holder[self.key] = self.before


def _slots(backend: Any, targets: list[tuple[str, dict[str, Any]]]) -> Iterator[_Slot]:
    for table_name, attributes in targets:
        with suppress(ServiceException):  # moto refuses a missing table or key itself, in its own words.
            table = backend.get_table(table_name)
            hash_key, range_key = backend.get_keys_value(table, attributes)
            holder, key = (table.items[hash_key], range_key) if table.has_range_key else (table.items, hash_key)
            yield _Slot(table, holder, key, copy.deepcopy(holder.get(key)))


def _check_sizes(slots: list[_Slot]) -> None:
    sizes = [slot.now.size() for slot in slots if slot.now]
    if any(size > _ITEM_BYTES for size in sizes):
        raise MockValidationException("Item size has exceeded the maximum allowed size")
    if sum(sizes) > _TRANSACTION_BYTES:
        raise MockValidationException("Transaction request cannot be larger than 4 MB")


def _check_values_are_used(operation: dict[str, Any]) -> None:
    expressions = f"{operation.get('ConditionExpression')} {operation.get('UpdateExpression')}"
    if unused := set(operation.get("ExpressionAttributeValues") or ()) - set(re.findall(r":\w+", expressions)):
        keys = ", ".join(sorted(unused))
        message = f"Value provided in ExpressionAttributeValues unused in expressions: keys: {{{keys}}}"
        raise MockValidationException(message)


class _Writes:
    def __init__(self) -> None:
        self._under_way = False

    @contextmanager
    def atomically(self, backend: Any, targets: list[tuple[str, dict[str, Any]]]) -> Iterator[None]:
        """All or nothing, with one stream record for each item that ends up different."""
        with changes:
            if self._under_way:
                yield
                return
            slots = list(_slots(backend, targets))
            streams = {slot.table: slot.table.stream_shard for slot in slots}
            self._under_way = True
            try:
                for table in streams:
                    table.stream_shard = None
                yield
                _check_sizes(slots)
            except BaseException:
                for slot in slots:
                    slot.restore()
                raise
            finally:
                self._under_way = False
                for table, stream in streams.items():
                    table.stream_shard = stream
            for slot in slots:
                before, now = (item.to_json() if item else None for item in (slot.before, slot.now))
                if streams[slot.table] and before != now:
                    streams[slot.table].add(slot.before, slot.now)
                    changes.notify_all()


class _CopyAllButTables:
    """moto copies a whole table in order to undo a transaction; `_Writes` undoes it item by item."""

    @staticmethod
    def deepcopy(value: Any) -> Any:
        return value if isinstance(value, Table) else copy.deepcopy(value)


def _correct_writes() -> None:
    writes = _Writes()

    def write_one(moto: Callable[..., Any], backend: Any, table_name: str, item: Any, *args: Any, **kwargs: Any) -> Any:
        with writes.atomically(backend, [(table_name, item)]):
            return moto(backend, table_name, item, *args, **kwargs)

    for name in ("put_item", "update_item", "delete_item"):
        surrounds(DynamoDBBackend, name)(write_one)

    @surrounds(DynamoDBBackend, "transact_write_items")
    def write_many(moto: Callable[..., Any], backend: Any, items: list[dict[str, Any]]) -> None:
        operations = [operation for item in items for operation in item.values()]
        for operation in operations:
            _check_values_are_used(operation)
        with writes.atomically(backend, [(op["TableName"], op.get("Key") or op.get("Item", {})) for op in operations]):
            moto(backend, items)

    models.copy = _CopyAllButTables
    # moto's own limit misses nested updates and counts a replaced value twice.
    del LimitedSizeDict.__setitem__


def _honour_request_tokens() -> None:
    done: dict[tuple[str, str, str], tuple[float, str, Any]] = {}

    @surrounds(DynamoHandler, "transact_write_items")
    def transact(moto: Callable[..., Any], handler: Any) -> Any:
        if not (token := handler.body.get("ClientRequestToken")):
            return moto(handler)
        if len(token) > 36:
            raise MockValidationException("ClientRequestToken must have length less than or equal to 36")
        while done and next(iter(done.values()))[0] < time.monotonic():
            del done[next(iter(done))]
        key, request = (handler.current_account, handler.region, token), repr(handler.body["TransactItems"])
        if key not in done:
            done[key] = time.monotonic() + _TOKEN_SECONDS, request, moto(handler)
        elif done[key][1] != request:
            message = "The request uses the same client token as a previous, but non-identical request."
            raise ServiceException("IdempotentParameterMismatchException", message)
        return done[key][2]


def _correct_reads() -> None:
    @surrounds(Table, "query")
    def query(moto: Callable[..., Any], table: Any, hash_key: Any, *args: Any, **kwargs: Any) -> Any:
        # moto would sort the whole table before it picks the items of one partition, which it sorts again.
        index_name = args[6]
        partitions = table.items.values() if index_name else filter(None, [table.items.get(hash_key)])
        view = copy.copy(table)
        view.all_items = lambda: [i for p in partitions for i in p.values()] if table.has_range_key else [*partitions]
        return moto(view, hash_key, *args, **kwargs)

    # moto keeps every instance for its dashboard, down to each copy that a read makes.
    for model in (Item, Table, StreamRecord):
        replaces(model, "__new__")(lambda cls, *_, **__: object.__new__(cls))


def _send_plain_values_as_they_are() -> None:
    @surrounds(BaseJSONSerializer, "_serialize_type_structure")
    def serialize(moto: Callable[..., Any], serializer: Any, reply: Any, value: Any, shape: Any, key: str) -> None:
        # moto would try each of a value's ten possible types under a dozen spellings, for a fifth of all our time.
        if shape.name == "AttributeValue" and isinstance(value, dict) and value.keys() in ({"S"}, {"N"}):
            reply[key] = {kind: str(text) for kind, text in value.items()}
        else:
            moto(serializer, reply, value, shape, key)


def _correct_stream_positions() -> None:
    @surrounds(DynamoDBStreamsBackend, "get_shard_iterator")
    def get_shard_iterator(moto: Callable[..., Any], *args: Any) -> Any:
        iterator = moto(*args)
        if iterator.sequence_number < iterator.stream_shard.starting_sequence_number:
            message = "The operation attempted to read past the oldest stream record in a shard."
            raise ServiceException("TrimmedDataAccessException", message)
        return iterator


def correct_tables() -> None:
    @surrounds(DynamoHandler, "call_action")
    def one_at_a_time(moto: Callable[..., Any], handler: Any) -> Any:
        with changes:
            return moto(handler)

    _correct_writes()
    _honour_request_tokens()
    _correct_reads()
    _send_plain_values_as_they_are()
    _correct_stream_positions()
