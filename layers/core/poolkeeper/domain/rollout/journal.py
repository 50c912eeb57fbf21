"""What a rollout must remember between steps. Each entry is stored before the change it describes is made."""

from typing import Literal

from pydantic import Field

from poolkeeper.domain.model import Model

Stage = Literal["chosen", "deregistering", "draining", "detaching", "terminating", "returning"]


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
    stage: Stage = "chosen"
    since: float
    cordoned_at: float
    targets: list[Target] = Field(default_factory=list)  # to register again if the node stays after all
    keeps_traffic: bool = False  # it is a target group's last healthy target, so it serves until its pods have moved
    blockers: list[Blocker] = Field(default_factory=list)


class JoiningNode(Model):
    zone: str
    since: float
    seen: bool = False  # by a read of its group; reads lag behind a launch
    registered: bool = False
    turn: int | None = None  # in which we launched it, if we did


class PendingLaunch(Model):
    token: str
    group: str
    zone: str
    count: int
    turn: int = 0
    requests: dict[str, str] = Field(default_factory=dict)  # what each node must hold, where Karpenter picks the type
    asked_at: float | None = None  # its NodeClaims were made then


class MovedWorkload(Model):
    """A workload whose pods were moved, until their successors have proved healthy."""

    namespace: str
    owner: str
    selector: str = ""
    since: float
    last_seen_leaving: float
    proved: bool = False  # every successor so far has been Ready, and `since` has moved past them


class Journal(Model):
    # Size: `net` is what we launched less what we retired, and `delta` what that should come to.
    net: int = 0
    delta: int = 0
    size: int | None = None
    base: int | None = None
    spare: dict[str, int] = Field(default_factory=dict)  # per zone: launched and not yet claimed by an old node
    retired: int = 0
    launches: int = 0

    pending_launch: PendingLaunch | None = None
    joining: dict[str, JoiningNode] = Field(default_factory=dict)
    abandoned: list[str] = Field(default_factory=list)  # new nodes that Karpenter ended before they registered
    modest: bool = False  # no instance type had room for a whole old node, so less is asked of Karpenter
    moves: dict[str, Retirement] = Field(default_factory=dict)
    set_aside: dict[str, list[Blocker]] = Field(default_factory=dict)
    exhausted: dict[str, str] = Field(default_factory=dict)  # zone -> why EC2 would not launch there
    stalled_since: float | None = None
    unreachable_since: float | None = None

    watches: dict[str, MovedWorkload] = Field(default_factory=dict)
    canary_passed: bool = False
    soak_since: float | None = None  # set from a node's choice until its soak has passed
    gate_closed_since: float | None = None
    broken_daemon_sets: list[str] | None = None
    target_groups: list[str] | None = None

    # What to undo at the end. Marks on nodes are recorded on the nodes, in the write that makes them.
    protected_before: list[str] | None = None  # set once we protect instances from scale-in
    held_groups: list[str] = Field(default_factory=list)
    holds_stack_slot: bool = False
    borrowed_admin: bool = False

    wide_bounds: tuple[int, int] | None = None
    retagged: bool = False

    @property
    def only_booting(self) -> bool:
        registered = any(joining_node.registered for joining_node in self.joining.values())
        return bool(self.joining) and not (registered or self.moves or self.watches)

    def record_launch(self, zone: str, instance_ids: list[str], now: float, turn: int = 0) -> None:
        self.pending_launch = None
        self.net += len(instance_ids)
        self.spare[zone] = self.spare.get(zone, 0) + len(instance_ids)
        self.joining.update({instance: JoiningNode(zone=zone, since=now, turn=turn) for instance in instance_ids})

    def record_choice(self, instance: str, name: str, zone: str, claims: str | None, now: float) -> None:
        self.moves[instance] = Retirement(name=name, zone=zone, since=now, cordoned_at=now)
        self.joining.pop(instance, None)
        if claims:
            self.spare[claims] = self.spare.get(claims, 0) - 1

    def record_termination(self, instance: str, now: float) -> None:
        move = self.moves[instance]
        move.stage, move.since, move.blockers = "terminating", now, []
        self.net -= 1

    def revoke_termination(self, instance: str, now: float) -> None:
        move = self.moves[instance]
        move.stage, move.since, move.cordoned_at = "draining", now, now
        self.net += 1

    def record_gone(self, instance: str) -> None:
        del self.moves[instance]
        self.retired += 1
        self.exhausted.clear()  # its quota and addresses are free again

    def release(self, instance: str) -> None:
        move = self.moves[instance]
        if move.stage not in ("terminating", "returning"):
            move.stage = "returning"
            self.spare[move.zone] = self.spare.get(move.zone, 0) + 1

    def restart_timers(self, now: float) -> None:
        self.set_aside.clear()
        self.exhausted.clear()
        self.stalled_since = self.unreachable_since = self.gate_closed_since = None
        self.soak_since = self.soak_since and now
        for move in self.moves.values():
            move.since, move.blockers = now, []
        for joining_node in self.joining.values():
            joining_node.since = now
