"""What an operation's tasks are to do, kept beside it because a document can be larger than an item."""

import base64
import json
import zlib
from functools import partial
from typing import Any

from poolkeeper.domain.errors import OperationFailed
from poolkeeper.store.items import FORMAT
from poolkeeper.store.migration import migrate_payloads
from poolkeeper.store.store import Store
from poolkeeper.store.table import Table, Write

_PIECE = 300_000
# Not the retention, which may be a day: an operation can be paused for longer.
_KEPT_SECONDS = 90 * 86400


def write_payloads(table: Table, operation_id: str, payloads: dict[str, Any]) -> None:
    """Before the operation is committed. If it never is, they expire."""
    text = base64.b64encode(zlib.compress(json.dumps(payloads).encode())).decode()
    pieces = [text[start : start + _PIECE] for start in range(0, len(text), _PIECE)]
    for number, piece in enumerate(pieces):
        item = {"format": FORMAT, "piece": piece, "pieces": len(pieces)} | table.expiry(_KEPT_SECONDS)
        table.write([Write("Put", _key(operation_id, number), item)])


def read_payloads(store: Store, cluster: str, operation_id: str) -> dict[str, Any]:
    pieces: list[str] = []
    while item := store.table.get(_key(operation_id, len(pieces))):
        pieces.append(item["piece"])
        if len(pieces) == item["pieces"]:
            payloads = dict(json.loads(zlib.decompress(base64.b64decode("".join(pieces)))))
            return migrate_payloads(payloads, partial(store.pool, cluster)) if item["format"] == 1 else payloads
    raise OperationFailed("The operation has waited for over 90 days, and its plan has expired. Send it again.")


def _key(operation_id: str, number: int) -> tuple[str, str]:
    return f"TASKS#{operation_id}", f"{number:03}"
