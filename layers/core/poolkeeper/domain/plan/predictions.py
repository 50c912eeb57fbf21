"""What is likely to get in an operation's way, judged from the cluster as it is now."""

from collections.abc import Iterable, Mapping, Sequence

from poolkeeper.domain.errors import Finding
from poolkeeper.domain.inventory.reading import Reading
from poolkeeper.domain.inventory.workloads import Pod
from poolkeeper.domain.pool.facts import InstanceType, Subnet
from poolkeeper.domain.pool.options import Drain
from poolkeeper.domain.rollout.drain import is_drained
from poolkeeper.domain.rollout.journal import Blocker

_PER_KIND = 10


def drain_blockers(code: str, blockers: Iterable[Blocker]) -> list[Finding]:
    return _some(code, map(told, blockers))


def no_room_in_zone(zones: Mapping[str, str]) -> list[Finding]:
    """`zones` has, by pod, the zone to which a volume ties it."""
    stranded = (
        f"Pod {pod} has a volume in {zone}, where no node would have room for it." for pod, zone in zones.items()
    )
    return _some("NoRoomInZone", stranded)


def told(blocker: Blocker) -> str:
    return f"{_sentence(str(blocker))}. {blocker.remedy}."


def drain_warnings(pods: Sequence[Pod], reading: Reading, options: Drain) -> list[Finding]:
    moved = [pod for pod in pods if is_drained(pod, options)]
    budgets = {str(budget): budget for pod in moved for budget in reading.budgets_covering(pod)}
    closed = sorted(name for name, budget in budgets.items() if not budget.allowed and not budget.never_opens)
    warnings = _some("BudgetClosed", (f"Budget {b} is closed until more of its pods are Ready." for b in closed))
    if scratch := [pod for pod in moved if pod.has_empty_dir]:
        warnings.append(Finding(code="EmptyDirLost", message=f"These pods lose their emptyDir data: {_list(scratch)}."))
    if annotated := [pod for pod in moved if pod.unsafe_to_evict and not pod.protected_until]:
        cause = "safe-to-evict only keeps an autoscaler from a node, and these pods never finish, so they are moved"
        remedy = "A budget or karpenter.sh/do-not-disrupt would hold them"
        warnings.append(Finding(code="MovedThoughAnnotated", message=f"{cause}: {_list(annotated)}. {remedy}."))
    if options.pod_selector:
        left = [pod for pod in pods if pod.is_workload and not is_drained(pod, options)]
        message = "Pods that drain.podSelector does not match die with their node, whatever their budgets say"
        warnings.append(Finding(code="PodsNotDrained", message=f"{message}: {_list(left) or 'none at present'}."))
    return warnings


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
