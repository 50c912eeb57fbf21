"""The one DynamoDB table: consistent reads, conditional writes, pages."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from botocore.exceptions import ClientError

from poolkeeper.domain.clock import Clock
from poolkeeper.domain.errors import Transient, WriteConflict

Item = dict[str, Any]
Key = tuple[str, str]

# A single write's error codes, and then a cancelled transaction's reasons.
_LOST_A_RACE = {
    *("ConditionalCheckFailedException", "TransactionConflictException"),
    *("ConditionalCheckFailed", "TransactionConflict"),
}
_THROTTLED = {"ThrottlingError", "ProvisionedThroughputExceeded", "RequestLimitExceeded"}
_THROTTLED_PAUSES = (0.1, 0.4, 1.0)
_KEYS_PER_READ = 100
_INDEX_KEYS = {None: ("pk", "sk"), "list": ("listPk", "listSk"), "active": ("activePk", "activeSk")}


@dataclass(frozen=True)
class Write:
    kind: str  # Put, Update, Delete or ConditionCheck
    key: Key
    item: Item = field(default_factory=dict)
    update: str = ""
    condition: str = ""
    values: Item = field(default_factory=dict)


class Table:
    def __init__(self, client: Any, name: str, clock: Clock) -> None:
        self.clock = clock
        self._client = client
        self._name = name

    def expiry(self, seconds: int) -> Item:
        """The attribute that makes DynamoDB remove an item after this long."""
        return {"expiresAt": int(self.clock.now()) + seconds}

    def get(self, key: Key) -> Item | None:
        found = self._client.get_item(TableName=self._name, Key=_key(key), ConsistentRead=True).get("Item")
        return decode(found) if found else None

    def get_many(self, keys: Sequence[Key]) -> dict[Key, Item]:
        """Leaves out those that do not exist."""
        found: list[Item] = []
        left = [_key(key) for key in keys]
        while left:
            asked = {self._name: {"Keys": left[:_KEYS_PER_READ], "ConsistentRead": True}}
            reply = self._client.batch_get_item(RequestItems=asked)
            found += map(decode, reply["Responses"].get(self._name, []))
            # DynamoDB answers with an error, which botocore retries, unless it has read at least one item.
            unread = reply.get("UnprocessedKeys", {}).get(self._name, {}).get("Keys", [])
            left = unread + left[_KEYS_PER_READ:]
        return {(item["pk"], item["sk"]): item for item in found}

    def write(self, writes: Sequence[Write]) -> None:
        """All or nothing. Raises WriteConflict if a condition does not hold."""
        # botocore repeats a throttled call, but not a transaction that was cancelled because an item was throttled.
        pauses = list(_THROTTLED_PAUSES)
        while not self._try_write(writes):
            if not pauses:
                raise Transient("DynamoDB is throttling writes to the table")
            self.clock.sleep(pauses.pop(0) * random.uniform(0.5, 1))

    def _try_write(self, writes: Sequence[Write]) -> bool:
        """Returns False if the transaction was only throttled."""
        try:
            if len(writes) == 1:
                getattr(self._client, f"{writes[0].kind.lower()}_item")(**self._request(writes[0]))
            else:
                self._client.transact_write_items(TransactItems=[{w.kind: self._request(w)} for w in writes])
        except ClientError as error:
            response: Any = error.response
            reasons = {reason.get("Code") for reason in response.get("CancellationReasons", [])} - {"None"}
            causes = reasons or {response["Error"]["Code"]}
            if not causes <= _LOST_A_RACE | _THROTTLED:
                raise
            if causes & _LOST_A_RACE:
                raise WriteConflict("the item was written by someone else meanwhile") from error
            return False
        return True

    def query(
        self,
        partition: str,
        *,
        index: str | None = None,
        prefix: str = "",
        after: str | None = None,
        limit: int,
        descending: bool = False,
    ) -> tuple[list[Item], str | None]:
        """One page, and the sort key to go on after if there is more."""
        pk, sk = _INDEX_KEYS[index]
        condition, values = f"{pk} = :pk", {":pk": partition}
        if prefix:
            # No character of ours sorts before a space or after a tilde.
            condition += f" AND {sk} BETWEEN :low AND :high"
            values |= {":low": prefix + (f"{after} " if after else ""), ":high": f"{prefix}~~"}
        elif after:
            condition += f" AND {sk} {'<' if descending else '>'} :after"
            values[":after"] = after
        reply = self._client.query(
            TableName=self._name,
            KeyConditionExpression=condition,
            ExpressionAttributeValues=_encode(values),
            ScanIndexForward=not descending,
            Limit=limit + 1,
            **({"IndexName": index} if index else {"ConsistentRead": True}),
        )
        items = [decode(item) for item in reply["Items"]]
        more = len(items) > limit or ("LastEvaluatedKey" in reply and bool(items))
        return items[:limit], sort_key(items[:limit][-1], index, prefix) if more else None

    def _request(self, write: Write) -> Item:
        request: Item = {"TableName": self._name}
        if write.kind == "Put":
            request["Item"] = {**_encode(write.item), **_key(write.key)}
        else:
            request["Key"] = _key(write.key)
        optional = {
            "UpdateExpression": write.update,
            "ConditionExpression": write.condition,
            "ExpressionAttributeValues": _encode(write.values),
        }
        return request | {name: value for name, value in optional.items() if value}


def item_bytes(item: Item) -> int:
    """A little more than DynamoDB counts."""
    return sum(len(name) + len(str(value).encode()) + 1 for name, value in item.items())


def sort_key(item: Item, index: str | None = None, prefix: str = "") -> str:
    """What a query takes to go on after this item."""
    return str(item[_INDEX_KEYS[index][1]]).removeprefix(prefix)


def decode(item: Mapping[str, Mapping[str, Any]]) -> Item:
    return {name: int(value["N"]) if "N" in value else next(iter(value.values())) for name, value in item.items()}


def _encode(item: Item) -> Item:
    return {
        name: {"N": str(value)} if isinstance(value, int) else {"SS" if isinstance(value, list) else "S": value}
        for name, value in item.items()
        if value is not None
    }


def _key(key: Key) -> Item:
    return {"pk": {"S": key[0]}, "sk": {"S": key[1]}}
