"""What a pool's schedules, spot advice and built-in autoscaler remember, and the autoscaler's decisions."""

from pydantic import Field

from poolkeeper.domain.cluster.records import Pool, Record
from poolkeeper.domain.scaling.load import Decision
from poolkeeper.store import items
from poolkeeper.store.table import Key, Table, Write

_DUE = "SCHEDULES"
_IDLE_SECONDS = 400 * 86400


class ScalingMemory(Record):
    """It is stored apart from the pool's record, so that its writes never conflict with an operation's."""

    born: float = 0  # the pool's creation; a later pool of the same name starts afresh
    due: str | None = None  # the schedule that has fired, and is still to be carried out
    fired_at: str = ""
    previous_size: int | None = None  # before schedules began to shrink the pool
    scheduled_size: int | None = None  # where the last one left it
    advised: dict[str, float] = Field(default_factory=dict)  # instances to replace, and when EC2 said so
    node_labels: dict[str, str] = Field(default_factory=dict)
    node_size: dict[str, int] = Field(default_factory=dict)
    cools_until: float = 0
    last_decision: str = ""


def _key(cluster: str, pool: str) -> Key:
    return f"SCALING#{cluster}#{pool}", "MEMORY"


def recall(table: Table, pool: Pool) -> ScalingMemory:
    memory = items.get(table, ScalingMemory, _key(pool.cluster, pool.name)) or ScalingMemory()
    born = pool.created_at.timestamp()
    return memory if memory.born == born else ScalingMemory(version=memory.version, born=born)


def remember(table: Table, pool: Pool, memory: ScalingMemory) -> None:
    """Raises WriteConflict if someone else has written it since it was read."""
    item = items.item_of(memory) | {"revision": memory.version + 1} | table.expiry(_IDLE_SECONDS)
    if memory.due or memory.advised:
        item |= {"activePk": _DUE, "activeSk": f"{pool.cluster} {pool.name}"}
    table.write([items.put_over(memory, _key(pool.cluster, pool.name), item)])
    memory.version += 1


def forget(table: Table, cluster: str, pool: str) -> None:
    table.write([Write("Delete", _key(cluster, pool))])


def pools_with_a_backlog(table: Table) -> list[tuple[str, str]]:
    return items.active_keys(table, _DUE)


def record_decision(table: Table, pool: Pool, decision: Decision, retention_days: int) -> None:
    item = items.item_of(decision) | table.expiry(retention_days * 86400)
    table.write([Write("Put", (_decisions(pool), f"{decision.at.timestamp():017.6f}"), item)])


def read_decisions(table: Table, pool: Pool, after: str | None, limit: int) -> tuple[list[Decision], str | None]:
    return items.page(table, Decision, _decisions(pool), after=after, limit=limit, descending=True)


def _decisions(pool: Pool) -> str:
    return f"DECISIONS#{pool.cluster}#{pool.name}#{int(pool.created_at.timestamp())}"
