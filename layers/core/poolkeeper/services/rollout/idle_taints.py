"""Giving back the nodes that the built-in autoscaler has tainted."""

from poolkeeper.domain.cluster.records import Cluster, Pool
from poolkeeper.kube.cluster import in_parallel
from poolkeeper.kube.marks import IDLE
from poolkeeper.services.context import Context
from poolkeeper.services.kinds.drivers import read_inventory


def lift_taints(context: Context, cluster: Cluster, pool: Pool) -> None:
    kube = context.kube(cluster)
    nodes = read_inventory(context, cluster, pool.name, pool.stacks, kube).live
    tainted = [node.name for node in nodes if node.kube and node.kube.taint_value(IDLE) is not None]
    in_parallel(lambda name: kube.taint(name, IDLE, None), tainted)
