"""Short leases on workloads that have no budget, so that two operations do not each take a pod of one at once."""

from contextlib import suppress

from poolkeeper.domain.errors import WriteConflict
from poolkeeper.store.table import Key, Table, Write

# It outlasts the look and the evictions that it covers, and holds no one up for long after a crash.
LEASE_SECONDS = 60


def take_lease(table: Table, workload_uid: str, operation_id: str) -> bool:
    now = int(table.clock.now())
    take = Write(
        "Put",
        _key(workload_uid),
        item={"holder": operation_id, **table.expiry(LEASE_SECONDS)},
        condition="attribute_not_exists(pk) OR holder = :id OR expiresAt < :now",
        values={":id": operation_id, ":now": now},
    )
    try:
        table.write([take])
    except WriteConflict:
        return False
    return True


def free_lease(table: Table, workload_uid: str, operation_id: str) -> None:
    with suppress(WriteConflict):  # It has expired, and someone else holds it now.
        table.write([Write("Delete", _key(workload_uid), condition="holder = :id", values={":id": operation_id})])


def _key(workload_uid: str) -> Key:
    return f"WORKLOAD#{workload_uid}", "LEASE"
