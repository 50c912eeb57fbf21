"""What is likely to get in an operation's way, judged from the cluster as it is now."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from poolkeeper.domain.errors import Finding
from poolkeeper.domain.inventory.workloads import Budget, KubeNode, Needs, Pod
from poolkeeper.domain.names import POOL_LABEL
from poolkeeper.domain.pool.facts import InstanceType, Subnet
from poolkeeper.domain.pool.options import Drain
from poolkeeper.domain.pool.spec import PoolSpec, Taint
from poolkeeper.domain.rollout.drain import blocker_for, is_drained, will_block

ZONE_LABEL = "topology.kubernetes.io/zone"
_PER_KIND = 10


@dataclass
class _Space:
    labels: Mapping[str, str]
    taints: Sequence[Taint]
    millicpu: int
    memory_mib: int
    gpus: int

    def take(self, needs: Needs) -> None:
        self.millicpu -= needs.millicpu
        self.memory_mib -= needs.memory_mib
        self.gpus -= needs.gpus

    def fits(self, needs: Needs) -> bool:
        enough = needs.millicpu <= self.millicpu and needs.memory_mib <= self.memory_mib and needs.gpus <= self.gpus
        return enough and needs.accepts(self.labels, self.taints)


def drain_blockers(pods: Sequence[Pod], budgets: Sequence[Budget], options: Drain) -> list[Finding]:
    blockers = (blocker_for(pod, pod.node or "", budgets, options) for pod in pods if will_block(pod, budgets, options))
    return _some("DrainBlocked", (f"{_sentence(str(blocker))}. {blocker.remedy}." for blocker in blockers))


def drain_warnings(pods: Sequence[Pod], budgets: Sequence[Budget], options: Drain) -> list[Finding]:
    moved = [pod for pod in pods if is_drained(pod, options)]
    closed = (b for b in budgets if not b.allowed and not b.never_opens and any(map(b.covers, moved)))
    warnings = _some("BudgetClosed", (f"Budget {b} is closed until more of its pods are Ready." for b in closed))
    if scratch := [pod for pod in moved if pod.has_empty_dir]:
        warnings.append(Finding(code="EmptyDirLost", message=f"These pods lose their emptyDir data: {_list(scratch)}."))
    if options.pod_selector:
        left = [pod for pod in pods if pod.is_workload and not is_drained(pod, options)]
        message = "Pods that drain.podSelector does not match die with their node, whatever their budgets say"
        warnings.append(Finding(code="PodsNotDrained", message=f"{message}: {_list(left) or 'none at present'}."))
    return warnings


def homeless_pods(
    leaving: Sequence[KubeNode],
    staying: Sequence[KubeNode],
    pods: Sequence[Pod],
    spec: PoolSpec | None,
    types: Sequence[InstanceType],
    new_nodes: int,
    old_labels: Collection[str] = (),
) -> list[Finding]:
    """Packs the moved pods, largest first, by resources, selectors, taints and zonal volumes."""
    spaces = {
        node.name: _Space(node.labels, node.taints, room.millicpu, room.memory_mib, room.gpus)
        for node in staying
        if node.ready and not node.cordoned and (room := node.allocatable)
    }
    going = {node.name: node for node in leaving}
    for pod in pods:
        if pod.node in spaces and not pod.finished:
            spaces[pod.node].take(pod.needs)
    free = list(spaces.values())
    if spec and types:
        zones = [zone for node in leaving if (zone := node.labels.get(ZONE_LABEL)) in spec.availability_zones]
        zones += spec.availability_zones * new_nodes
        like = {key: value for node in leaving[:1] for key, value in node.labels.items() if key not in old_labels}
        free = [_new_space(spec, types, zone, like) for zone in zones[:new_nodes]] + free

    unfit, stranded = [], []
    moved = (pod for pod in pods if pod.node in going and pod.is_workload and pod.owner)
    for pod in sorted(moved, key=lambda pod: (-pod.needs.millicpu, -pod.needs.memory_mib, str(pod))):
        node = going[pod.node or ""]
        zone = node.labels.get(ZONE_LABEL) if pod.has_claims and node.has_volumes else None
        space = next((s for s in free if zone in (None, s.labels.get(ZONE_LABEL)) and s.fits(pod.needs)), None)
        if space:
            space.take(pod.needs)
        elif zone:
            stranded.append(f"Pod {pod} has a volume in {zone}, where no node would have room for it.")
        else:
            unfit.append(pod)
    findings = _some("NoRoomInZone", stranded)
    if unfit:
        message = f"These pods would have nowhere to go unless an autoscaler adds nodes: {_list(unfit)}."
        findings.append(Finding(code="PodsWouldNotFit", message=message))
    return findings


def address_shortage(subnets: Sequence[Subnet], extra_nodes: int) -> list[Finding]:
    # The VPC CNI takes more for pods; this is the least that a node can start with.
    if (free := sum(subnet.free_addresses for subnet in subnets)) >= extra_nodes * 2:
        return []
    names = ", ".join(subnet.id for subnet in subnets)
    return [
        Finding(code="TooFewAddresses", message=f"{names} have {free} free addresses for {extra_nodes} more nodes.")
    ]


def quota_shortage(quota: str, free_vcpus: int, kind: InstanceType, extra_nodes: int) -> list[Finding]:
    if (needed := kind.vcpus * extra_nodes) <= free_vcpus:
        return []
    message = (
        f"{extra_nodes} more {kind.name} need {needed} vCPUs, but the quota '{quota}' has {max(free_vcpus, 0)} left. "
        "Raise it; a roll can also go without surge, by maxSurge: 0 and maxUnavailable: 1."
    )
    return [Finding(code="QuotaTooLow", message=message)]


def _new_space(spec: PoolSpec, types: Sequence[InstanceType], zone: str, like: Mapping[str, str]) -> _Space:
    kind = min(types, key=lambda candidate: (candidate.vcpus, candidate.memory_mib))
    labels = {
        **like,  # what controllers add to the old nodes, they will add to the new
        **spec.labels,
        POOL_LABEL: spec.name,
        ZONE_LABEL: zone,
        "kubernetes.io/arch": spec.kubernetes_architecture,
        "kubernetes.io/os": spec.kubernetes_os,
        "node.kubernetes.io/instance-type": kind.name,
    }
    return _Space(labels, spec.taints, kind.vcpus * 1000, kind.memory_mib, kind.gpus)


def _some(code: str, messages: Iterable[str]) -> list[Finding]:
    every = list(messages)
    if len(every) > _PER_KIND:
        every[_PER_KIND:] = [f"And {len(every) - _PER_KIND} more like these."]
    return [Finding(code=code, message=message) for message in every]


def _list(pods: Sequence[Pod]) -> str:
    more = f" and {len(pods) - _PER_KIND} more" if len(pods) > _PER_KIND else ""
    return ", ".join(map(str, pods[:_PER_KIND])) + more


def _sentence(text: str) -> str:
    return text[:1].upper() + text[1:]
