"""A pool's health, as the background pass and node repair both judge it."""

from poolkeeper.domain.cluster.records import Cluster, Pool
from poolkeeper.domain.errors import Unreachable, some_of
from poolkeeper.domain.fleet.health import Ailment, ailments_of
from poolkeeper.domain.fleet.observation import Observation
from poolkeeper.domain.inventory.nodes import PoolInventory
from poolkeeper.domain.pool.repair_fields import NodeRepair
from poolkeeper.services.context import Context


def judge_health(
    context: Context, cluster: Cluster, pool: Pool, inventory: PoolInventory, seen: Observation
) -> list[Ailment]:
    """Puts the verdict into the observation."""
    spec, live = pool.spec, inventory.live
    troubles = context.aws(cluster).instances.troubles([node.id for node in live if node.instance])
    repair = spec.node_repair or NodeRepair(enabled=False)
    ailments = ailments_of(live, troubles, repair, spec.options().join_timeout, context.clock.now())
    causes = [str(one) for one in ailments]
    if pool.status in ("ERROR", "DELETED"):
        causes.append(f"the pool is {pool.status}")
    elif (
        not pool.operation_id
        and (lacking := sum(group.desired - group.live for group in inventory.groups.values())) > 0
    ):
        causes.append(f"{lacking} of the desired nodes have not launched")
    seen.health, seen.health_reason = "DEGRADED" if causes else "HEALTHY", some_of(causes) or None
    return ailments


def unreachable_words(error: Unreachable) -> str:
    return f"The Kubernetes API cannot be used: {error}"[:300]
