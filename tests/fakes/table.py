"""The DynamoDB table. It knows the conditions and updates that the store writes, and refuses any other."""

from collections import defaultdict

from poolkeeper.domain.errors import WriteConflict
from poolkeeper.store.table import Table, item_bytes

_CONDITIONS = {
    "": lambda item, values: True,
    "attribute_exists(pk)": lambda item, values: bool(item),
    "attribute_not_exists(pk)": lambda item, values: not item,
    "holder = :id": lambda item, values: item.get("holder") == values[":id"],
    "attribute_not_exists(pk) OR holder = :id OR expiresAt < :now": lambda item, values: (
        not item or item["holder"] == values[":id"] or item["expiresAt"] < values[":now"]
    ),
    "revision = :r": lambda item, values: item.get("revision") == values[":r"],
    "attribute_exists(pk) AND phase <> :forgetting": lambda item, values: (
        bool(item) and item["phase"] != values[":forgetting"]
    ),
    "attribute_not_exists(holders) OR contains(holders, :id) OR size(holders) < :limit": lambda item, values: (
        values[":id"] in item.get("holders", []) or len(item.get("holders", [])) < values[":limit"]
    ),
}
_UPDATES = {"ADD holders :us": set.union, "DELETE holders :us": set.difference}
_KEYS = {None: ("pk", "sk"), "list": ("listPk", "listSk"), "active": ("activePk", "activeSk")}


class FakeTable(Table):
    def __init__(self, clock, changed=lambda: None):
        self.clock, self.items, self._changed = clock, {}, changed
        self._ever_in = defaultdict(set)  # By partition of the table or of an index, so that a large fleet is quick.

    def get(self, key):
        return self.items.get(key)

    def get_many(self, keys):
        return {key: self.items[key] for key in keys if key in self.items}

    def write(self, writes):
        assert len({write.key for write in writes}) == len(writes) <= 100, "DynamoDB refuses such a transaction"
        sizes = [item_bytes(write.item) for write in writes]
        assert max(sizes, default=0) <= 400 * 1024 and sum(sizes) <= 4 * 2**20, "DynamoDB refuses so many bytes"
        if not all(_CONDITIONS[write.condition](self.items.get(write.key, {}), write.values) for write in writes):
            raise WriteConflict("the item was written by someone else meanwhile")
        for write in writes:
            key = dict(zip(("pk", "sk"), write.key, strict=True))
            if write.kind == "Put":
                self.items[write.key] = {name: value for name, value in write.item.items() if value is not None} | key
            elif write.kind == "Delete":
                self.items.pop(write.key, None)
            elif write.kind == "Update":
                holders = set(self.items.get(write.key, {}).get("holders", []))
                self.items[write.key] = key | {"holders": sorted(_UPDATES[write.update](holders, write.values[":us"]))}
            for pk, _ in _KEYS.values():
                self._ever_in[pk, self.items.get(write.key, {}).get(pk)].add(write.key)
        self._changed()

    def query(self, partition, *, index=None, prefix="", after=None, limit, descending=False):
        pk, sk = _KEYS[index]
        candidates = (self.items.get(key, {}) for key in list(self._ever_in[pk, partition]))
        found = (item for item in candidates if item.get(pk) == partition and item[sk].startswith(prefix))
        found = sorted(found, key=lambda item: item[sk], reverse=descending)
        if after:
            found = [item for item in found if (item[sk] < after if descending else item[sk] > prefix + after)]
        return found[:limit], found[limit - 1][sk].removeprefix(prefix) if len(found) > limit else None
