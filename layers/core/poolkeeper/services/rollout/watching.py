"""A rollout's health: the canary, the pods that were moved, and the alarms."""

from dataclasses import dataclass
from itertools import islice

from poolkeeper.domain.inventory.nodes import PoolInventory
from poolkeeper.domain.rollout.health import Recovery, judge
from poolkeeper.kube.cluster import Kube, in_parallel
from poolkeeper.services.execution.run import Run

_NODES_SAMPLED = 100


@dataclass(frozen=True)
class Verdict:
    failure: str | None = None
    closed_gate: str | None = None  # and it has been closed for too long
    hold: str | None = None
    recovering: bool = False  # a moved pod's successor is not Ready


def assess(run: Run, inventory: PoolInventory, kube: Kube) -> Verdict:
    operation = run.operation
    journal, health = operation.journal, operation.options.health
    if not operation.work.is_rollout:
        return Verdict()
    alarms = run.aws.alarms.states(health.alarms + health.gates)
    if firing := [name for name in health.alarms if alarms.get(name) == "ALARM"]:
        return Verdict(failure=f"Alarm {', '.join(firing)} fired.")
    recoveries = _recoveries(run, kube)
    if failure := next((recovery.failure for recovery in recoveries.values() if recovery.failure), None):
        return Verdict(failure=f"A moved {failure}.")
    recovering = any(recovery.struggling for recovery in recoveries.values())

    if journal.soak_since is None:
        for owner, recovery in recoveries.items():
            if recovery.healthy_since is not None:
                del journal.watches[owner]
    else:
        healthy = [recovery.healthy_since for recovery in recoveries.values() if recovery.healthy_since is not None]
        if (
            len(healthy) < len(recoveries)
            or journal.joining
            or any(m.stage != "terminating" for m in journal.moves.values())
        ):
            journal.soak_since = run.now
            return Verdict(hold="Waiting for the moved pods to be Ready", recovering=recovering)
        if run.now < max([journal.soak_since, *healthy]) + health.soak:
            return Verdict(hold=f"Watching the moved pods for {health.soak} s")
        journal.soak_since = None
        journal.watches.clear()
        if not journal.canary_passed and _canary_proves_something(run, inventory, kube):
            journal.canary_passed = True
            run.note("CanaryPassed", "The first new node passed; the rollout goes on at full pace")

    if closed := [name for name in health.gates if alarms.get(name) != "OK"]:
        journal.gate_closed_since = journal.gate_closed_since or run.now
        names = ", ".join(closed)
        overdue = run.now > journal.gate_closed_since + health.timeout
        return Verdict(hold=f"Waiting for gate {names} to be OK", closed_gate=names if overdue else None)
    journal.gate_closed_since = None
    return Verdict(recovering=recovering)


def _recoveries(run: Run, kube: Kube) -> dict[str, Recovery]:
    operation, watches = run.operation, run.operation.journal.watches
    queries = sorted({(watch.namespace, watch.selector) for watch in watches.values()})
    pods = dict(zip(queries, in_parallel(lambda query: kube.pods_in(*query), queries), strict=True))
    leaving = {move.name for move in operation.journal.moves.values() if move.stage == "draining"}
    return {
        owner: judge(
            watch,
            [pod for pod in pods[watch.namespace, watch.selector] if pod.owner and pod.owner.uid == owner],
            leaving,
            operation.options.health.timeout,
            operation.work.turned_at,
            run.now,
            soaking=operation.journal.soak_since is not None,
        )
        for owner, watch in watches.items()
    }


def _canary_proves_something(run: Run, inventory: PoolInventory, kube: Kube) -> bool:
    """It does if a new node runs a workload, or if no old node has one to try it with."""

    def hosts_workloads(old: bool) -> bool:
        names = (node.name for node in inventory.live if node.kube and run.operation.work.must_go(node) == old)
        pods = kube.pods_on(islice(names, _NODES_SAMPLED))
        return any(pod.is_workload and pod.ready for on_node in pods.values() for pod in on_node)

    return hosts_workloads(old=False) or not hosts_workloads(old=True)
