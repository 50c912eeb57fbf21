"""The one item that says that the whole fleet is paused."""

from poolkeeper.domain.operation.fleet_pause import FleetPause
from poolkeeper.store import items
from poolkeeper.store.table import Table, Write

_KEY = "FLEET", "PAUSE"


def read_pause(table: Table) -> FleetPause | None:
    return items.get(table, FleetPause, _KEY)


def write_pause(table: Table, pause: FleetPause | None) -> None:
    table.write([Write("Put", _KEY, items.item_of(pause)) if pause else Write("Delete", _KEY)])


def still_paused() -> Write:
    return Write("ConditionCheck", _KEY, condition="attribute_exists(pk)")
