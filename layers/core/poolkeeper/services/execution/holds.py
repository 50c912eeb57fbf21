"""Whether a freeze or a closed window holds an operation, and keeping an unproven change from new nodes meanwhile."""

from poolkeeper.domain.cluster.holds import ClusterHold, hold_of
from poolkeeper.domain.cluster.records import Cluster
from poolkeeper.domain.operation.operation import Operation
from poolkeeper.services.context import Context
from poolkeeper.services.execution.run import PoolRun
from poolkeeper.store.freezes import read_freeze


def cluster_hold(context: Context, cluster: Cluster, in_window: bool) -> ClusterHold | None:
    return hold_of(cluster, read_freeze(context.store.table, cluster.name), in_window, context.clock.timestamp())


def hold_on(context: Context, operation: Operation, cluster: Cluster | None = None) -> ClusterHold | None:
    if not operation.obeys_holds or not (cluster := cluster or context.store.cluster(operation.cluster)):
        return None
    return cluster_hold(context, cluster, bool(operation.options.in_window))


def withhold(run: PoolRun, withheld: bool) -> bool:
    """Returns whether that is a change, after which the pool's stack has to be deployed again."""
    operation = run.operation
    if operation.work.withheld == withheld:
        return False
    operation.work.withheld = withheld
    operation.begin_epoch(run.now)
    if withheld and operation.began:
        run.note("Withheld", "No node has proved the change yet, so new nodes get the earlier configuration meanwhile")
    return True
