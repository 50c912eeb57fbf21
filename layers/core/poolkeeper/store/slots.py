"""A cap on stack operations in flight, per account and region, where CloudFormation's request rates are shared."""

from poolkeeper.domain.cluster.records import Cluster
from poolkeeper.domain.errors import WriteConflict
from poolkeeper.store.table import Key, Table, Write


def take_slot(table: Table, cluster: Cluster, operation_id: str, limit: int) -> bool:
    has_room = "attribute_not_exists(holders) OR contains(holders, :id) OR size(holders) < :limit"
    values = {":us": [operation_id], ":id": operation_id, ":limit": limit}
    try:
        table.write([Write("Update", _key(cluster), update="ADD holders :us", condition=has_room, values=values)])
    except WriteConflict:
        return False
    return True


def free_slot(table: Table, cluster: Cluster, operation_id: str) -> None:
    table.write([Write("Update", _key(cluster), update="DELETE holders :us", values={":us": [operation_id]})])


def _key(cluster: Cluster) -> Key:
    return f"SLOTS#{cluster.account}#{cluster.region}", "SLOTS"
