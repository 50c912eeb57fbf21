"""The first node of a roll goes alone, and its pods must stay healthy for `health.soak` before the next one goes.

With `health.gates`, every batch of a roll, a shrink or a delete soaks in this way,
so that the gates' alarms have the time to notice it.
"""

from itertools import islice

from poolkeeper.domain.rollout.answers import Answer, Hold, Pass
from poolkeeper.domain.rollout.causes import binds
from poolkeeper.services.rollout.step import Step

_NODES_SAMPLED = 100


def soak(step: Step) -> Answer:
    journal, seconds, now = step.journal, step.operation.options.health.soak, step.run.now
    if journal.soak_since is None:
        return Pass()
    judged = binds("moved_pods", step.operation.cause)
    healthy = [one.healthy_since for one in step.recoveries.values() if judged and one.healthy_since is not None]
    draining = any(not (retirement.ending or retirement.waits_for_jobs) for retirement in journal.retirements.values())
    if (judged and step.recovering) or journal.joining or draining:
        journal.soak_since = now
        return Hold("Waiting for the moved pods to be Ready")
    if now < (until := max([journal.soak_since, *healthy]) + seconds):
        return Hold(f"Watching the moved pods for {seconds} s", until)
    journal.soak_since = None
    step.forget_recovered()
    # The canary proves something if a new node runs a workload, or if no old node has one to try it with.
    on_canary = binds("canary", step.operation.cause) and not journal.canary_passed
    if on_canary and (_hosts_workloads(step, old=False) or not _hosts_workloads(step, old=True)):
        journal.canary_passed = True
        step.run.note("CanaryPassed", "The first new node passed; the rollout goes on at full pace")
    return Pass()


def _hosts_workloads(step: Step, old: bool) -> bool:
    nodes = (node for node in step.inventory.live if node.kube and step.operation.work.must_go(node) == old)
    pods = step.pods_on(islice(nodes, _NODES_SAMPLED))
    return any(pod.is_workload and pod.ready for on_node in pods.values() for pod in on_node)
