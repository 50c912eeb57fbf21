"""What a rollout must remember between steps. Each entry is stored before the change that it describes is made."""

from datetime import datetime
from typing import Any, NamedTuple

from pydantic import Field

from poolkeeper.domain.model import Model
from poolkeeper.domain.pool.options import HookPoint, HookResult


class Target(Model):
    group_arn: str
    port: int


class Blocker(Model):
    node: str
    pod: str | None = None
    owner: str | None = None
    budgets: list[str] = Field(default_factory=list)
    reason: str
    remedy: str

    def __str__(self) -> str:
        if not self.pod:
            return f"node {self.node}: {self.reason}"
        return f"pod {self.pod}{f' ({self.owner})' if self.owner else ''} cannot leave {self.node}: {self.reason}"


class Retirement(Model):
    """An old or surplus node on its way out."""

    name: str
    zone: str
    stage: str | None = None  # None stands for the first stage.
    since: float  # When it entered that stage.
    cordoned_at: float
    blockers: list[Blocker] = Field(default_factory=list)
    # Where it was registered, to register it again if it stays after all. None until that has been looked up.
    targets: list[Target] | None = None
    excluded: bool = False  # It gets the label that keeps load balancer controllers from registering it.
    seen_empty: bool = False  # At the last look, no pod was left to move.
    pods_recorded: bool = False  # The node's history has the pods that it had when its drain began.
    looked_at: float = 0  # Where more nodes are draining than one pass takes.
    known_volumes: list[str] = Field(default_factory=list)  # Its local volumes that need not keep it.
    waits_for_jobs: bool = False  # All that is left on it are Jobs that an eviction would fail.
    ending: bool = False  # Its termination has been decided, so it no longer counts as capacity.
    returning: bool = False  # It stays after all, and its stages are still to be undone.

    @property
    def under_way(self) -> bool:
        return not (self.ending or self.returning)

    def enter(self, stage: str, now: float) -> None:
        self.stage, self.since, self.blockers, self.waits_for_jobs = stage, now, [], False

    def start_over(self, now: float) -> None:
        self.stage, self.since, self.seen_empty = None, now, False


class JoiningNode(Model):
    zone: str
    since: float
    seen: bool = False  # A read of its group has shown it. Such reads lag behind a launch.
    registered: bool = False
    epoch: int | None = None  # The one in which we launched it, if we did.


class RaisedCapacity(Model):
    """A launch that is made by raising a group's desired capacity, which does not say which instances come of it."""

    desired: int
    earlier_members: list[str]


class PendingLaunch(Model):
    token: str
    group: str
    zone: str
    count: int
    epoch: int = 0
    raised: RaisedCapacity | None = None
    requests: dict[str, str] = Field(default_factory=dict)  # What each node must hold, where Karpenter picks the type.
    labels: dict[str, str] = Field(default_factory=dict)  # What Karpenter's scheduler would have chosen for each.
    asked_at: float | None = None  # When the group was first asked, or the NodeClaims were made.
    open_since: float | None = None  # When an answer first left its result open.
    desired_before: int | None = None
    corrected: bool = False  # We have had to raise the desired capacity for it ourselves.


class Launched(NamedTuple):
    zones: dict[str, str]  # By instance. A group that is only given a higher size chooses them itself.
    shortfall: str | None = None  # Why there are fewer than asked, unless another try may bring the rest.


class MovedWorkload(Model):
    """A workload whose pods were moved, until their successors have proved healthy. Its key is its owner's uid."""

    namespace: str
    owner: str
    since: float
    last_seen_leaving: float
    replicas: int | None = None  # How many it was to have when its first pod was moved.
    lacking: int = 0  # How many of those were not Ready then, for reasons that are not ours.

    def had(self, replicas: int) -> int:
        """How many Ready pods it must have again. Someone may have scaled it meanwhile."""
        return min(replicas, replicas if self.replicas is None else self.replicas) - self.lacking


class DeadNode(Model):
    name: str
    since: float


class HookCall(Model):
    """One hook for one node. Its key is its id."""

    name: str
    at: HookPoint
    node: str
    instance_id: str
    deadline: datetime | None = None  # None until it has been published, and again after a pause.
    result: HookResult | None = None
    answer: str = ""  # Who gave the result, and why.

    @property
    def shown(self) -> dict[str, Any]:
        return self.model_dump(exclude={"result", "answer"})


class Journal(Model):
    # `net` is what we launched less what we retired, and `delta` is what that should come to.
    net: int = 0
    delta: int = 0
    # `base` is the pool's size without our own launches and retirements, and `size` is what it is to have.
    base: int | None = None
    size: int | None = None
    spare: dict[str, int] = Field(default_factory=dict)  # By zone, the new nodes that no old node has claimed yet.
    retired: int = 0
    launches: int = 0

    pending_launch: PendingLaunch | None = None
    joining: dict[str, JoiningNode] = Field(default_factory=dict)
    abandoned: list[str] = Field(default_factory=list)  # New nodes that Karpenter ended before they registered.
    lost_in_a_row: int = 0  # New nodes that have ended before they joined, since one last did join.
    smaller_claims: bool = False  # No instance type had room for a whole old node, so less is asked of Karpenter.
    retirements: dict[str, Retirement] = Field(default_factory=dict)
    blocked: dict[str, list[Blocker]] = Field(default_factory=dict)  # Nodes whose drain timed out.
    exhausted: dict[str, str] = Field(default_factory=dict)  # By zone, why EC2 would not launch there.
    stalled_since: float | None = None
    unreachable_since: float | None = None

    timers_stopped_at: float | None = None  # While the cluster cannot be reached, no timeout comes nearer.
    reachable_since: float = 0
    moved_workloads: dict[str, MovedWorkload] = Field(default_factory=dict)
    unplaced: dict[str, int] | None = None  # By their owner's uid, the pods that had no node before we began.
    unharmed: list[str] = Field(default_factory=list)  # Short digests of the workloads that are counted as safe.
    canary_passed: bool = False
    on_trial: bool = False  # The pool has one node more than its size, to prove a change while it is empty.
    trial_passed: bool = False
    soak_since: float | None = None  # It is set from a node's choice until its soak has passed.
    gate_closed_since: float | None = None
    broken_daemon_sets: list[str] | None = None
    target_groups: list[str] | None = None

    # What to undo at the end. Marks on nodes are recorded on the nodes, in the write that makes them.
    protected_before: list[str] | None = None  # It is set once we protect instances from scale-in.
    held_groups: list[str] = Field(default_factory=list)

    wide_bounds: tuple[int, int] | None = None
    retagged: bool = False
    hook_placed: bool = False
    hooks_copied: bool = False
    # By instance, the nodes that we keep in Kubernetes past their end, to free the pods that are stuck on them.
    dead_nodes: dict[str, DeadNode] = Field(default_factory=dict)
    hooks: dict[str, HookCall] = Field(default_factory=dict)
    has_detached: bool = False  # A pod may have been taken from its ReplicaSet.

    @property
    def only_booting(self) -> bool:
        registered = any(node.registered for node in self.joining.values())
        return bool(self.joining) and not (registered or self.retirements or self.moved_workloads)

    @property
    def only_waits_for_jobs(self) -> bool:
        waiting = [retirement.waits_for_jobs for retirement in self.retirements.values()]
        return bool(waiting) and all(waiting) and not (self.joining or self.moved_workloads)

    def is_ending(self, instance: str) -> bool:
        return instance in self.retirements and self.retirements[instance].ending

    def has_stalled(self, now: float, seconds: float) -> bool:
        """Counts from the first call since `stalled_since` was last cleared."""
        self.stalled_since = self.stalled_since or now
        return now > self.stalled_since + seconds

    def record_launch(self, zone: str, instance_ids: list[str], now: float, epoch: int = 0) -> None:
        self.net += len(instance_ids)
        self.spare[zone] = self.spare.get(zone, 0) + len(instance_ids)
        self.joining.update({instance: JoiningNode(zone=zone, since=now, epoch=epoch) for instance in instance_ids})

    def record_choice(self, instance: str, name: str, zone: str, claims: str | None, now: float) -> None:
        self.retirements[instance] = Retirement(name=name, zone=zone, since=now, cordoned_at=now)
        self.joining.pop(instance, None)
        if claims:
            self.spare[claims] = self.spare.get(claims, 0) - 1

    def record_termination(self, instance: str) -> None:
        self.retirements[instance].ending = True
        self.net -= 1

    def revoke_termination(self, instance: str, now: float) -> None:
        retirement = self.retirements[instance]
        retirement.ending, retirement.cordoned_at = False, now
        retirement.start_over(now)
        self.net += 1

    def record_gone(self, instance: str) -> None:
        del self.retirements[instance]
        self.retired += 1
        self.exhausted.clear()  # Its quota and its addresses are free again.

    def keep(self, instance: str) -> None:
        """A node that was being retired stays after all, unless it is too late for that."""
        if (retirement := self.retirements[instance]).under_way:
            retirement.returning = True
            self.spare[retirement.zone] = self.spare.get(retirement.zone, 0) + 1

    def restart_timers(self, now: float) -> None:
        self.blocked.clear()
        self.exhausted.clear()
        self.lost_in_a_row = 0
        if self.pending_launch:
            self.pending_launch.open_since = None
        self.stalled_since = self.unreachable_since = self.timers_stopped_at = self.gate_closed_since = None
        self.soak_since = self.soak_since and now
        for retirement in self.retirements.values():
            retirement.since, retirement.blockers = now, []
        for node in self.joining.values():
            node.since = now
        for call in self.hooks.values():
            call.deadline, call.result = None, None if call.result == "abort" else call.result

    def discount_outage(self, now: float) -> None:
        """Moves every timer on by the time since the cluster was last found unreachable."""
        if self.timers_stopped_at is None:
            return
        gap, self.timers_stopped_at, self.reachable_since = now - self.timers_stopped_at, None, now
        timers = (self.stalled_since, self.gate_closed_since, self.soak_since)
        self.stalled_since, self.gate_closed_since, self.soak_since = (since and since + gap for since in timers)
        for retirement in self.retirements.values():
            retirement.since += gap
        for node in self.joining.values():
            node.since += gap
