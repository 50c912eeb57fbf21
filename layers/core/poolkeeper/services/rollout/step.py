"""What one step knows of its pool. Gates and stages share it, so that nothing is read twice."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from poolkeeper.domain.cluster.records import StackRef
from poolkeeper.domain.inventory.nodes import Group, Node, PoolInventory
from poolkeeper.domain.inventory.workloads import Pod
from poolkeeper.domain.operation.pool import PoolOperation
from poolkeeper.domain.rollout.health import Recovery, judge
from poolkeeper.domain.rollout.journal import Journal, Retirement
from poolkeeper.kube.cluster import Kube, in_parallel
from poolkeeper.services.execution.run import PoolRun
from poolkeeper.services.kinds.driver import Driver
from poolkeeper.services.kinds.drivers import driver_for, read_inventory


class Leaving(NamedTuple):
    """A node that is being retired, with its entry in the journal."""

    node: Node
    retirement: Retirement


@dataclass
class Step:
    run: PoolRun
    inventory: PoolInventory
    kube: Kube | None  # None if the cluster is gone, and its pods with it.

    @classmethod
    def look(cls, run: PoolRun, kube: Kube | None) -> "Step":
        operation = run.operation
        pool, stacks, booting = operation.node_pool or "", operation.work.stacks, operation.journal.joining
        return cls(run, read_inventory(run.context, run.cluster, pool, stacks, kube, booting), kube)

    @property
    def operation(self) -> PoolOperation:
        return self.run.operation

    @property
    def journal(self) -> Journal:
        return self.run.operation.journal

    def driver(self, ref: StackRef) -> Driver:
        return driver_for(self.run.context, self.run.cluster, ref)

    def groups(self) -> list[tuple[Driver, Group]]:
        groups = self.inventory.groups
        return [(self.driver(ref), groups[ref.name]) for ref in self.operation.work.stacks if ref.name in groups]

    def leaving(self) -> list[Leaving]:
        nodes = self.inventory.nodes
        return [Leaving(nodes[i], retirement) for i, retirement in self.journal.retirements.items() if i in nodes]

    def new_instances(self) -> tuple[str, ...]:
        return tuple(node.id for node in self.inventory.live if self.operation.is_new(node))

    def pods_on(self, nodes: Iterable[Node]) -> dict[str, list[Pod]]:
        """By instance id. A node that never registered has none."""
        names = {node.id: node.name if node.kube else "" for node in nodes}
        pods = self.kube.pods_on(filter(None, names.values())) if self.kube else {}
        return {instance: pods.get(name, []) for instance, name in names.items()}

    def is_overdue(self, retirement: Retirement) -> bool:
        """Crashing successors use a budget up. Their health is judged first, so that the true cause is named."""
        recovering = any(recovery.struggling for recovery in self.recoveries.values())
        return not recovering and self.run.now >= retirement.since + self.operation.options.drain.timeout

    @cached_property
    def alarms(self) -> dict[str, str]:
        health = self.operation.options.health
        return self.run.aws.alarms.states(health.alarms + health.gates)

    @cached_property
    def recoveries(self) -> dict[str, Recovery]:
        """How each workload fares whose pods were moved."""
        operation, moved, kube = self.operation, self.journal.moved_workloads, self.kube
        if not (kube and moved):
            return {}
        queries = sorted({(workload.namespace, workload.selector) for workload in moved.values()})
        pods = dict(zip(queries, in_parallel(lambda query: kube.pods_in(*query), queries), strict=True))
        leaving = {retirement.name for retirement in self.journal.retirements.values() if retirement.under_way}
        return {
            owner: judge(
                workload,
                [pod for pod in pods[workload.namespace, workload.selector] if pod.owner and pod.owner.uid == owner],
                leaving,
                operation.options.health.timeout,
                operation.epoch_started_at,
                self.run.now,
                soaking=self.journal.soak_since is not None,
            )
            for owner, workload in moved.items()
        }
