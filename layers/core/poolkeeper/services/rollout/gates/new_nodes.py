"""A new node must be Ready in Kubernetes within `joinTimeout`, and able to take the old nodes' pods.

Its DaemonSets must run, its startup taints must have been lifted, and its devices must have been registered.
"""

from poolkeeper.domain.inventory.needs import GPU, TYPE_LABEL, is_device
from poolkeeper.domain.inventory.workloads import DaemonSet, KubeNode, Pod
from poolkeeper.domain.rollout.answers import Answer, Fail, Pass
from poolkeeper.kube.cluster import Kube
from poolkeeper.services.rollout.hooks import passes_hooks
from poolkeeper.services.rollout.step import Step

_PER_STEP = 200
_NODES_SAMPLED = 20
_MOST_LOST = 3
_OF_ACCELERATORS = {"nvidia": GPU, "neuron": "aws.amazon.com/neuron"}


def new_nodes(step: Step) -> Answer:
    if not (step.kube and step.operation.work.goal):
        return Pass()
    if not (overdue := _check(step, step.kube)):
        return _judge_losses(step)
    how_far = "; ".join(f"{instance} {stage}" for instance, stage in list(overdue.items())[:3])
    return Fail(f"New nodes did not join within {step.operation.options.join_timeout} s: {how_far}.", tuple(overdue))


def _judge_losses(step: Step) -> Answer:
    """A group replaces an instance that dies at launch for ever, and each replacement has a new `joinTimeout`."""
    journal, ref = step.journal, step.operation.work.goal_stack
    # Among hundreds of spot instances, a few are lost for no fault of the pool's.
    if journal.lost_in_a_row < max(_MOST_LOST, len(journal.joining)):
        return Pass()
    since = step.operation.epoch_started_at
    said = step.run.aws.groups.last_failure(ref.group_name, int(since)) if ref and ref.group_name else None
    hint = (
        "A KMS key that does not admit Auto Scaling's role is the usual cause, which `poolkeeper cluster check` tells"
    )
    told = f" Auto Scaling says: {said.rstrip('.')}." if said else ""
    return Fail(f"{journal.lost_in_a_row} new instances in a row ended before they had joined.{told} {hint}.")


def _check(step: Step, kube: Kube) -> dict[str, str]:
    """Takes the nodes that have joined off the journal. Returns how far each overdue node came."""
    run, journal, inventory = step.run, step.journal, step.inventory
    nodes = {i: node.kube for i in journal.joining if (node := inventory.nodes.get(i)) and node.kube}
    ready = dict([(instance, node) for instance, node in nodes.items() if node.ready][:_PER_STEP])
    daemon_sets = kube.daemon_sets() if ready or journal.broken_daemon_sets is None else []
    if journal.broken_daemon_sets is None:
        journal.broken_daemon_sets = _broken_already(step, daemon_sets)
    required = [found for found in daemon_sets if found.uid not in journal.broken_daemon_sets]

    pods = kube.pods_on(node.name for node in ready.values())
    must_go = step.operation.work.must_go
    old = [found.kube for found in inventory.live if found.kube and found.ready and must_go(found)] if ready else []
    overdue = dict.fromkeys(journal.abandoned, "never registered with the cluster, and Karpenter gave it up")
    journal.abandoned = []
    for instance, joining in list(journal.joining.items()):
        up = ready.get(instance)
        lacking = (_lacking(up, pods[up.name], required) or _not_set_up(step, up, old)) if up else ""
        if up and not lacking and not passes_hooks(step, inventory.nodes[instance], "node-ready", 0):
            joining.since = run.now  # It has joined, and the hook has a timeout of its own.
            continue
        if up and not lacking:
            del journal.joining[instance]
            journal.lost_in_a_row = 0
            step.record(inventory.nodes[instance], "joined")
            run.note("NodeReady", f"{ready[instance].name} is Ready", node=instance)
        elif run.now > joining.since + step.operation.options.join_timeout:
            if lacking:
                overdue[instance] = f"is Ready, but {lacking}"
            elif instance not in nodes:
                overdue[instance] = "launched, but never registered with the cluster"
            elif not nodes[instance].ready:
                overdue[instance] = "registered, but never became Ready"
    return overdue


def _broken_already(step: Step, daemon_sets: list[DaemonSet]) -> list[str]:
    """A DaemonSet that runs nowhere before we begin, or on none of this pool's nodes, says nothing about new ones."""
    live, joining = step.inventory.live, step.journal.joining
    ours = sum(node.kube is not None for node in live if node.id in joining)
    nowhere = {found.uid for found in daemon_sets if found.placed > ours and not found.ready}
    if not (partly := {found.uid for found in daemon_sets if 0 < found.ready < found.placed}):
        return sorted(nowhere)
    old = [node for node in live if node.ready and node.id not in joining][:_NODES_SAMPLED]
    here = [(pod.owner.uid, pod.ready) for pods in step.pods_on(old).values() for pod in pods if pod.owner]
    return sorted(nowhere | {uid for uid in partly if (uid, False) in here and (uid, True) not in here})


def _lacking(node: KubeNode, pods: list[Pod], required: list[DaemonSet]) -> str:
    running = {pod.owner.uid for pod in pods if pod.owner and pod.ready}
    names = [one.name for one in required if one.uid not in running and one.needs.accepts(node.selectable, node.taints)]
    return f"its DaemonSet {', '.join(names)} is not" if names else ""


def _not_set_up(step: Step, node: KubeNode, old: list[KubeNode]) -> str:
    """What controllers have done to every old node, and the old nodes' pods depend on."""
    work = step.operation.work
    if not (old and (before := work.as_nodes_were_launched) and work.after):
        return ""
    lifted = {t.key for t in node.taints if all(other.taint_value(t.key) is None for other in old)}
    # A taint that this very change adds is meant to stay. The placement tells whom that leaves without a node.
    lifted -= {taint.key for taint in before.taints} ^ {taint.key for taint in work.after.taints}
    taints = [taint for taint in node.taints if taint.key in lifted and not taint.key.startswith("poolkeeper.io/")]
    alike = [other for other in old if other.labels.get(TYPE_LABEL) == node.labels.get(TYPE_LABEL)]
    devices = {name for other in alike for name, has in other.allocatable.items() if has and is_device(name)}
    # Another type may lack other devices, but never the pool's own accelerator.
    accelerator = _OF_ACCELERATORS.get(work.after.accelerator, "")
    devices |= {accelerator for other in old if other.allocatable.get(accelerator)}
    devices -= {name for name, has in node.allocatable.items() if has}
    if not (taints or devices):
        return ""
    pods = (pod for other in old[:_NODES_SAMPLED] for pod in step.reading.pods_on(other.name) if pod.is_workload)
    for pod in pods:
        if taint := pod.needs.barred_by(taints):
            return f"its taint {taint.key} has not been lifted, which pod {pod} does not tolerate"
        if device := next(iter(devices & pod.needs.resources.keys()), None):
            return f"it has no {device} yet, which pod {pod} needs"
    return ""
