"""A new node must be Ready in Kubernetes within `joinTimeout`, with every DaemonSet that belongs there running."""

from poolkeeper.domain.inventory.workloads import DaemonSet, KubeNode, Pod
from poolkeeper.domain.rollout.answers import Answer, Fail, Pass
from poolkeeper.kube.cluster import Kube
from poolkeeper.services.rollout.step import Step

_PER_STEP = 200


def new_nodes(step: Step) -> Answer:
    if not (step.kube and step.operation.work.goal) or not (overdue := _check(step, step.kube)):
        return Pass()
    how_far = "; ".join(f"{instance} {stage}" for instance, stage in list(overdue.items())[:3])
    return Fail(f"New nodes did not join within {step.operation.options.join_timeout} s: {how_far}.", tuple(overdue))


def _check(step: Step, kube: Kube) -> dict[str, str]:
    """Takes the nodes that have joined off the journal. Returns how far each overdue node came."""
    run, journal, inventory = step.run, step.journal, step.inventory
    nodes = {i: node.kube for i in journal.joining if (node := inventory.nodes.get(i)) and node.kube}
    ready = dict([(instance, node) for instance, node in nodes.items() if node.ready][:_PER_STEP])
    daemon_sets = kube.daemon_sets() if ready or journal.broken_daemon_sets is None else []
    if journal.broken_daemon_sets is None:
        # A DaemonSet that runs nowhere before we begin says nothing about our nodes.
        joined = any(node.ready and node.id not in journal.joining for node in inventory.live)
        journal.broken_daemon_sets = [found.uid for found in daemon_sets if found.broken_everywhere and joined]
    required = [found for found in daemon_sets if found.uid not in journal.broken_daemon_sets]

    pods = kube.pods_on(node.name for node in ready.values())
    overdue = dict.fromkeys(journal.abandoned, "never registered with the cluster, and Karpenter gave it up")
    journal.abandoned = []
    for instance, joining in list(journal.joining.items()):
        lacking = _lacking(ready[instance], pods[ready[instance].name], required) if instance in ready else None
        if lacking == []:
            del journal.joining[instance]
            run.note("NodeReady", f"{ready[instance].name} is Ready", node=instance)
        elif run.now > joining.since + step.operation.options.join_timeout:
            if lacking:
                overdue[instance] = f"is Ready, but its DaemonSet {', '.join(lacking)} is not"
            elif instance not in nodes:
                overdue[instance] = "launched, but never registered with the cluster"
            elif not nodes[instance].ready:
                overdue[instance] = "registered, but never became Ready"
    return overdue


def _lacking(node: KubeNode, pods: list[Pod], required: list[DaemonSet]) -> list[str]:
    running = {pod.owner.uid for pod in pods if pod.owner and pod.ready}
    return [
        found.name for found in required if found.uid not in running and found.needs.accepts(node.labels, node.taints)
    ]
