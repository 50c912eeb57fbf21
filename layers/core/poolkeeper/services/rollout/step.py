"""What one step knows of its pool. Gates and stages share it, so that nothing is read twice."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from poolkeeper.domain.cluster.records import StackRef
from poolkeeper.domain.inventory.history import MOST_PODS, Happening, NodeEntry, facts_of
from poolkeeper.domain.inventory.nodes import Group, Node, PoolInventory
from poolkeeper.domain.inventory.workloads import Owner, Pod, Workload
from poolkeeper.domain.operation.pool import PoolOperation
from poolkeeper.domain.rollout.causes import binds
from poolkeeper.domain.rollout.health import Judge, Recovery
from poolkeeper.domain.rollout.journal import Journal, Retirement
from poolkeeper.kube.cluster import Kube, in_parallel
from poolkeeper.kube.reading import LazyReading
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
    must_stay_alert: bool = False  # A stage needs the next look to follow at once.
    hooks_published: int = 0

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

    def record(self, node: Node, what: Happening, pods: Iterable[Pod] = ()) -> None:
        """Adds to the node's history, with the step's next save."""
        operation = self.operation
        who = operation.model_dump(include={"cluster", "node_pool", "requested_by", "reason"})
        named = sorted(map(str, pods))[:MOST_PODS]
        more = {"what": what, "at": self.run.context.clock.timestamp(), "operation_id": operation.id, "pods": named}
        self.run.note_node(NodeEntry.model_validate(who | facts_of(node) | more | {"cause": operation.cause}))

    def new_instances(self) -> tuple[str, ...]:
        return tuple(node.id for node in self.inventory.live if self.operation.is_new(node))

    def pods_on(self, nodes: Iterable[Node]) -> dict[str, list[Pod]]:
        """By instance id. A node that never registered has none."""
        names = {node.id: node.name if node.kube else "" for node in nodes}
        pods = self.kube.pods_on(filter(None, names.values())) if self.kube else {}
        return {instance: pods.get(name, []) for instance, name in names.items()}

    def deadline(self, retirement: Retirement) -> float:
        drain = self.operation.options.drain
        patient = retirement.waits_for_jobs and self.operation.initiator == "person" and not self.operation.unlocked
        return retirement.since + (drain.job_timeout if patient and not drain.force else drain.timeout)

    def is_overdue(self, retirement: Retirement) -> bool:
        """Crashing successors use a budget up. Their health is judged first, so that the true cause is named."""
        if self.run.now < self.deadline(retirement):
            return False
        judged = binds("moved_pods", self.operation.cause)
        waited_for = (found.starting or (judged and found.unschedulable) for found in self.recoveries.values())
        return self.operation.cause == "evacuation" or not any(waited_for)

    def read_cluster(self) -> LazyReading:
        """A fresh look. The caller has made sure that the cluster exists."""
        assert self.kube
        return LazyReading(self.kube, self.run.now)

    @cached_property
    def reading(self) -> LazyReading:
        """One look for all that comes before the step's evictions."""
        return self.read_cluster()

    def pods_have_moved(self) -> None:
        for stale in ("reading", "recoveries"):
            vars(self).pop(stale, None)

    @cached_property
    def alarms(self) -> dict[str, str]:
        health = self.operation.options.health
        return self.run.aws.alarms.states(health.alarms + health.gates)

    @cached_property
    def recoveries(self) -> dict[str, Recovery]:
        """How each workload fares whose pods were moved."""
        operation, journal = self.operation, self.journal
        if not (self.kube and journal.moved_workloads):
            return {}
        reading, live = self.reading, self.inventory.live
        judge = Judge(
            now=self.run.now,
            began=max(operation.epoch_started_at, journal.reachable_since),
            timeout=operation.options.health.timeout,
            leaving={retirement.name for retirement in journal.retirements.values() if retirement.under_way},
            ours={node.name for node in live if not operation.work.must_go(node)},
            soaking=journal.soak_since is not None,
            nodes_are_coming=bool(journal.joining) or (journal.net < 0 and not operation.may_strand_pods),
            accepts_pending=operation.may_strand_pods,
        )

        def recovery(uid: str) -> Recovery:
            workload = self.moved_workload(uid)
            return judge.recovery(journal.moved_workloads[uid], uid, workload.replicas, reading.pods_of(workload))

        return dict(zip(journal.moved_workloads, in_parallel(recovery, journal.moved_workloads), strict=True))

    def moved_workload(self, uid: str) -> Workload:
        watch = self.journal.moved_workloads[uid]
        kind, _, name = watch.owner.partition(" ")
        return self.reading.workload_under(watch.namespace, Owner(kind, name, uid))

    def forget_recovered(self) -> None:
        """During a soak a healthy workload is watched further, because it may yet crash."""
        if self.journal.soak_since is None:
            for owner in [owner for owner, recovery in self.recoveries.items() if recovery.settled]:
                del self.journal.moved_workloads[owner], self.recoveries[owner]

    @property
    def recovering(self) -> bool:
        return any(found.healthy_since is None and not found.excused for found in self.recoveries.values())
