"""What a pool's node repair remembers between its looks."""

from pydantic import Field

from poolkeeper.domain.cluster.records import Pool
from poolkeeper.domain.model import Model
from poolkeeper.store import items
from poolkeeper.store.table import Key, Table, Write

_IDLE_SECONDS = 400 * 86400


class RepairMemory(Model):
    attempts: int = 0  # It numbers the idempotency keys, so that two looks at once start one repair.
    operation_id: str | None = None  # Until its end has been counted.
    failures: int = 0  # In a row.
    failed_at: float = 0
    last_failure: str = ""
    replacements: list[str] = Field(default_factory=list)  # The instances that the last successful repair brought.
    replaced_at: float = 0
    relapsed: bool = False  # That repair had to replace what the one before it had brought.


def recall_repairs(table: Table, pool: Pool) -> RepairMemory:
    return items.get(table, RepairMemory, _key(pool)) or RepairMemory()


def remember_repairs(table: Table, pool: Pool, memory: RepairMemory) -> None:
    table.write([Write("Put", _key(pool), items.item_of(memory) | table.expiry(_IDLE_SECONDS))])


def _key(pool: Pool) -> Key:
    return f"SCALING#{pool.cluster}#{pool.name}", f"REPAIRS#{int(pool.created_at.timestamp())}"
