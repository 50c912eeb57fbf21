"""Reading a pool's drift, live."""

from poolkeeper.domain.cluster.records import Cluster, Pool
from poolkeeper.domain.inventory.drift import Drift, drift_of_nodes
from poolkeeper.domain.inventory.nodes import PoolInventory
from poolkeeper.services.context import Context
from poolkeeper.services.kinds.drivers import driver_for


def why_not_compared(pool: Pool) -> str | None:
    if pool.operation_id:
        return f"Operation {pool.operation_id} is at work on it."
    return None if pool.exists and pool.status == "READY" else f"It is {pool.status}."


def drift_of(context: Context, cluster: Cluster, pool: Pool, inventory: PoolInventory) -> list[Drift]:
    if why_not_compared(pool) or not pool.stack:
        return []
    if not (group := inventory.groups.get(pool.stack.name)):
        remedy = "Delete the pool, and create it again"
        return [Drift(node_pool=pool.name, resource=str(pool.stack), field="group", expected="present", remedy=remedy)]
    of_nodes = drift_of_nodes(pool.spec, inventory.live, pool.stack.name, context.clock.now())
    return [*driver_for(context, cluster, pool.stack).drift(pool.spec, group), *of_nodes]
