"""When a stack event last came from an account and region: the evidence that forwarding works."""

from datetime import datetime

from poolkeeper.domain.model import Model
from poolkeeper.store import items
from poolkeeper.store.table import Key, Table, Write


class Delivery(Model):
    at: datetime


def note_delivery(table: Table, account: str, region: str) -> None:
    table.write([Write("Put", _key(account, region), items.item_of(Delivery(at=table.clock.timestamp())))])


def last_delivery(table: Table, account: str, region: str) -> datetime | None:
    item = table.get(_key(account, region))
    return items.read(Delivery, item).at if item else None


def _key(account: str, region: str) -> Key:
    return f"DELIVERY#{account}#{region}", "DELIVERY"
