"""A hook's event is an item, written with its operation and published from the table's stream, so that none is lost."""

from poolkeeper.domain.operation.operation import HookNotice
from poolkeeper.store import items
from poolkeeper.store.table import Table, Write

PREFIX = "HOOKS#"
_KEPT_SECONDS = 86400


def notice_write(table: Table, notice: HookNotice) -> Write:
    """The stream passes on an item whose phase has changed, so a hook with a new deadline is published again."""
    phase = "withdrawn" if notice.withdrawn else f"until {notice.deadline}"
    item = items.item_of(notice) | {"phase": phase, "announce": "yes"} | table.expiry(_KEPT_SECONDS)
    return Write("Put", (f"{PREFIX}{notice.operation_id}", notice.id), item)
