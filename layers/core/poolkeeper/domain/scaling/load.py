"""The built-in autoscaler's decision: a pure function of the nodes, the pods and the time."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from fractions import Fraction
from itertools import islice

from pydantic import Field

from poolkeeper.domain.model import Model
from poolkeeper.domain.pool.scaling_fields import BuiltIn

RESOURCES = ("millicpu", "memoryMib", "gpus")
Amounts = Mapping[str, int]


class Decision(Model):
    """One look of the built-in autoscaler, with the numbers that it went by."""

    at: datetime
    reason: str
    delta: int = Field(description="The change in untainted nodes that the load asks for, before the bounds")
    nodes: int = Field(description="Untainted and uncordoned")
    tainted_nodes: int
    pods: int
    requested: dict[str, int] = Field(description="millicpu, memoryMib and gpus")
    allocatable: dict[str, int]
    utilisation: float | None = Field(None, description="The fullest resource, in percent")
    untaint: list[str] = Field(default_factory=list)
    taint: list[str] = Field(default_factory=list)
    launch: int = 0
    remove: list[str] = Field(default_factory=list)
    dry_mode: bool = False
    operation_id: str | None = None

    @property
    def acts(self) -> bool:
        return bool(self.untaint or self.taint or self.launch or self.remove)


@dataclass(frozen=True)
class Host:
    name: str
    allocatable: Amounts
    launched_at: float
    cordoned: bool = False
    tainted_at: float | None = None
    kept: bool = False  # someone has protected it
    forced_out: bool = False  # Someone has tainted it to go as soon as it is empty.


@dataclass(frozen=True)
class Demand:
    """A pod that runs in the pool, or waits for it."""

    requests: Amounts
    host: str | None = None


@dataclass(frozen=True)
class PoolLoad:
    hosts: Sequence[Host]
    demands: Sequence[Demand]
    bounds: tuple[int, int]
    now: float
    coming: int = 0  # desired or launched, and not yet able to run pods
    node_size: Amounts = field(default_factory=dict)  # as last seen
    cools_until: float = 0
    absent: int = 0  # launched long ago and never joined: they take up room, and will hold no pod
    readiness: Sequence[tuple[float, bool]] = ()  # Of every instance, when it was launched and whether it is Ready.
    # The placement model answers these, and only when a decision depends on them.
    starves: Callable[[], bool] = lambda: False  # a pending pod fits no node in use, and would fit a new one
    can_go: Callable[[str], bool] = lambda host: True  # its pods have a place, after those of the hosts asked before
    out_of_time: list[str] = field(default_factory=list)  # Why those two have said no since, without knowing.

    @property
    def working(self) -> list[Host]:
        return [host for host in self.hosts if host.tainted_at is None and not (host.cordoned or host.forced_out)]

    @property
    def tainted(self) -> list[Host]:
        return [host for host in self.hosts if host.tainted_at is not None and not (host.cordoned or host.forced_out)]


def decide(settings: BuiltIn, seen: PoolLoad) -> Decision:
    requested, allocatable = _total(d.requests for d in seen.demands), _total(h.allocatable for h in seen.working)
    # Exact, because a rounding error at a threshold would add a node.
    used = max((Fraction(100 * requested[name], has) for name, has in allocatable.items() if has), default=None)
    delta, reason = _delta(settings, seen, requested, used)
    decision = Decision(
        at=datetime.fromtimestamp(seen.now, UTC),
        reason=reason,
        delta=delta,
        nodes=len(seen.working),
        tainted_nodes=len(seen.tainted),
        pods=len(seen.demands),
        requested=requested,
        allocatable=allocatable,
        utilisation=None if used is None else round(float(used), 1),
        dry_mode=settings.dry_mode,
    )
    if seen.now < seen.cools_until:
        decision.delta, decision.reason = 0, "Cooling down after a launch"
    elif delta and (unhealthy := _unhealthy(settings, seen)):
        decision.delta, decision.reason = 0, unhealthy
    elif delta > 0:
        _grow(decision, seen)
    else:
        _shrink(decision, settings, seen)
    if not decision.launch:
        _remove_forced(decision, seen)
    if seen.out_of_time:
        decision.reason += f". Where some pods would fit is unknown, so their nodes stay: {seen.out_of_time[0]}"
    return decision


def _unhealthy(settings: BuiltIn, seen: PoolLoad) -> str | None:
    """More nodes of a kind that does not come up would not help, and the old ones are all that works."""
    if not (grace := settings.unhealthy_node_grace_period):
        return None
    judged = sorted((one for one in seen.readiness if seen.now - one[0] > grace), reverse=True)
    newest = judged[: math.ceil(len(judged) * (settings.health_check_newest_nodes_percent or 100) / 100)]
    down = sum(not is_ready for _, is_ready in newest)
    if down * 100 <= len(newest) * (settings.max_unhealthy_nodes_percent or 0):
        return None
    return f"{down} of the {len(newest)} newest nodes are not Ready, so the pool is not scaled"


def _remove_forced(decision: Decision, seen: PoolLoad) -> None:
    """It has no grace period, and no pod is evicted for it. A pool at its minimum grows first, as it is not in use."""
    occupied = {demand.host for demand in seen.demands}
    empty = sorted(host.name for host in seen.hosts if host.forced_out and not host.kept and host.name not in occupied)
    decision.remove = [*empty, *decision.remove][: max(0, min(len(seen.hosts) + seen.coming - seen.bounds[0], 100))]


def _total(amounts: Iterable[Amounts]) -> dict[str, int]:
    total: Counter[str] = Counter()
    for each in amounts:
        total.update(each)
    return {name: total[name] for name in RESOURCES}


def _delta(settings: BuiltIn, seen: PoolLoad, requested: Amounts, used: Fraction | None) -> tuple[int, str]:
    count, (low, high) = len(seen.working), seen.bounds
    if count < low:
        return low - count, "Fewer nodes than the minimum are in use"
    delta, reason = _by_load(settings, seen, requested, used)
    if delta < 1 and settings.scale_on_starve and count < high and seen.starves():
        delta, reason = 1, "A pending pod fits on no node"
    too_old = settings.max_node_age and any(seen.now - h.launched_at > settings.max_node_age for h in seen.working)
    if delta < 1 and too_old and count == low and not seen.tainted:
        delta, reason = 1, "A node is older than maxNodeAge"
    return (high - count, "More nodes than the maximum are in use") if delta > high - count < 0 else (delta, reason)


def _by_load(settings: BuiltIn, seen: PoolLoad, requested: Amounts, used: Fraction | None) -> tuple[int, str]:
    target = settings.scale_up_threshold
    if used is None:
        if not seen.demands:
            return 0, "No pod asks for the pool"
        shares = (Fraction(100 * requested[name], has * target) for name, has in seen.node_size.items() if has)
        return max(1, math.ceil(max(shares, default=1))), "Pods wait for a pool that has no node in use"
    if used < settings.taint_lower_threshold:
        return -settings.fast_removal_rate, "Requests are below taintLowerThreshold"
    if used < settings.taint_upper_threshold:
        return -settings.slow_removal_rate, "Requests are below taintUpperThreshold"
    if used > target:
        return math.ceil(len(seen.working) * (used - target) / target), "Requests are above scaleUpThreshold"
    return 0, "Requests are between the thresholds"


def _grow(decision: Decision, seen: PoolLoad) -> None:
    newest_first = sorted(seen.tainted, key=lambda host: -host.launched_at)
    decision.untaint = [host.name for host in newest_first[: decision.delta]]
    room = seen.bounds[1] - len(seen.hosts) - seen.coming - seen.absent
    decision.launch = max(0, min(decision.delta - len(decision.untaint) - seen.coming, room))


def _shrink(decision: Decision, settings: BuiltIn, seen: PoolLoad) -> None:
    low, pods = seen.bounds[0], Counter(demand.host for demand in seen.demands)
    # The last node stays while pods ask for the pool, or they would only wake it again.
    count = max(0, min(-decision.delta, len(seen.working) - max(low, bool(seen.demands))))
    # The pods of nodes that are tainted already have the first claim on the room that is left.
    free_to_go = [host for host in seen.tainted if not host.kept and seen.can_go(host.name)]
    oldest_first = sorted((host for host in seen.working if not host.kept), key=lambda host: host.launched_at)
    decision.taint = list(islice((host.name for host in oldest_first if seen.can_go(host.name)), count))

    def is_due(host: Host) -> bool:
        grace = settings.hard_grace_period if pods[host.name] else settings.soft_grace_period
        return seen.now - (host.tainted_at or 0) > grace

    due = sorted(filter(is_due, free_to_go), key=lambda host: (pods[host.name], host.name))
    decision.remove = [host.name for host in due[: max(0, min(len(seen.hosts) + seen.coming - low, 100))]]
