"""The one decision behind every create, roll, shrink and delete: which nodes to add, and which to retire, now."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from poolkeeper.domain.pool.options import Pace

# They bound one step's work and the journal's size, whatever the options allow.
MAX_JOINING = 500
MAX_MOVING = 100
_PER_LAUNCH = 100


@dataclass(frozen=True)
class NodeLoad:
    pods: int = 0
    pinned: bool = False  # a pod's volume ties it to the zone
    blocked: bool = False  # its drain is expected to block


@dataclass(frozen=True)
class Member:
    id: str
    zone: str
    old: bool = False
    ready: bool = True  # in Kubernetes, and with its DaemonSets if it is new
    joining: bool = False
    first: bool = False  # goes before the others: cordoned by someone, or ours to take back
    exempt: bool = False  # skipped by the operator
    timed_out: bool = False  # or it may not be ended at all
    load: NodeLoad | None = NodeLoad()  # None: not looked at in this step


@dataclass(frozen=True)
class Situation:
    size: int
    members: tuple[Member, ...]  # every node that is not on its way out
    zones: tuple[str, ...]
    moving: int = 0
    waiting_for_jobs: int = 0  # of those that are moving; they take no part of the batch
    ending: int = 0
    promised: int = 0  # desired by the group, not yet launched
    room: int = MAX_JOINING  # below the group's maximum
    spare: Mapping[str, int] = field(default_factory=dict)
    exhausted: Mapping[str, str] = field(default_factory=dict)
    hold: str | None = None  # why no further node may start
    canary: bool = False
    may_strand: bool = False  # the request accepts that pods are left without a node


@dataclass(frozen=True)
class Launch:
    zone: str
    count: int


@dataclass(frozen=True)
class Retire:
    id: str
    claims: str | None = None  # the zone whose spare node takes its place


@dataclass(frozen=True)
class Wait:
    reason: str


@dataclass(frozen=True)
class Stuck:
    code: str
    reason: str


NextAction = Launch | Retire | Wait | Stuck


def next_actions(now: Situation, pace: Pace) -> list[NextAction]:
    """An empty list means that the pool is as it should be."""
    old = sorted((m for m in now.members if m.old and not m.exempt and not m.timed_out), key=lambda m: _rank(m, now))
    kept = [m for m in now.members if not m.old or m.exempt]
    missing = now.size - (len(now.members) - len(old)) - now.promised
    surplus = len(kept) - now.size

    # A hold stops the window from sliding, but a node that was ended ahead of its replacement is still replaced.
    actions = _launches(now, 0 if now.hold else pace.surge, old, missing)
    if not now.hold:
        actions += _retirements(now, pace, old, kept, settled=not actions)
    if actions:
        return actions
    # What EC2 has just refused us in every zone, it will not give to Auto Scaling either.
    hopeless = missing > 0 and now.exhausted.keys() >= set(now.zones)
    if joining := sum(m.joining for m in now.members) + (0 if hopeless else now.promised):
        return [Wait(f"{_nodes(joining, 'new ')} not Ready")]
    if leaving := now.moving + now.ending:
        return [Wait(f"{_nodes(leaving)} being retired")]
    if now.hold:
        return [Wait(now.hold)]
    if missing > 0 and now.exhausted:
        reasons = "; ".join(sorted(set(now.exhausted.values())))
        return [Stuck("NoCapacity", f"EC2 launched no node in {', '.join(sorted(now.exhausted))}: {reasons}")]
    # One that is not Ready also keeps the others from going, because it leaves none to spare.
    if any(m.timed_out and (m.old or surplus > 0) and not (old and m.ready) for m in now.members):
        return [Stuck("Blocked", "the remaining nodes cannot be drained")]
    if not old and missing <= 0 and surplus <= 0:
        return []
    if now.may_strand and any(m.load and m.load.pinned for m in now.members):
        # Every node that is left to choose is the last one for some volume.
        free = (replace(m, load=m.load and replace(m.load, pinned=False)) for m in now.members)
        return next_actions(replace(now, members=tuple(free)), pace.single())
    return [_obstacle(now, old or kept)]


def _rank(member: Member, now: Situation) -> tuple[object, ...]:
    load = member.load or NodeLoad()
    idle_canary = now.canary and not load.pods
    return member.load is None, member.ready, load.blocked, idle_canary, not member.first, load.pods, member.id


def _launches(now: Situation, surge: int, old: list[Member], missing: int) -> list[NextAction]:
    present = len(now.members) + now.moving + now.promised
    joining = sum(m.joining for m in now.members)
    count = min(missing, now.size + surge - present - now.ending, now.room, MAX_JOINING - joining)
    open_zones = [zone for zone in now.zones if zone not in now.exhausted]
    if count <= 0 or not open_zones:
        return []

    # First where a node was ended ahead of its replacement, then where the next old nodes are.
    spare = Counter(now.spare)
    owed = [zone for zone, n in sorted(spare.items()) for _ in range(-n)][: max(0, now.size - len(now.members))]
    wanted = [(zone, False) for zone in owed]
    for member in old:
        if spare[member.zone] > 0:
            spare[member.zone] -= 1
        else:
            wanted.append((member.zone, bool(member.load and member.load.pinned)))
    # A node in another zone is no use to a pinned pod.
    preferred = [zone for zone, pinned in wanted if zone in open_zones or not pinned]
    count = min(count, missing - (len(wanted) - len(preferred)))

    return [*spread_launches(count, preferred, open_zones, Counter(m.zone for m in now.members if not m.old))]


def spread_launches(count: int, preferred: list[str], open_zones: list[str], population: Counter[str]) -> list[Launch]:
    """The first nodes go to the preferred zones, if those are open, and the rest to the emptiest."""
    chosen: Counter[str] = Counter()
    for index in range(count if open_zones else 0):
        zone = preferred[index] if index < len(preferred) else None
        if zone is None or zone not in open_zones:
            zone = min(open_zones, key=lambda z: population[z] + chosen[z])
        chosen[zone] += 1
    return [Launch(zone, min(n, _PER_LAUNCH)) for zone, n in sorted(chosen.items())]


def _retirements(now: Situation, pace: Pace, old: list[Member], kept: list[Member], settled: bool) -> list[NextAction]:
    if now.exhausted and len(now.members) + now.moving < now.size:
        return []  # a replacement could not launch, so the pool must not shrink further
    staying = {m.id: m for m in now.members}
    spare = Counter(now.spare)
    joining = Counter(m.zone for m in now.members if m.joining)
    settled = settled and not joining and not now.ending
    surplus = len(kept) - now.size
    floor = now.size - pace.unavailable
    chosen: list[NextAction] = []

    for _ in range(min(pace.batch + now.waiting_for_jobs, MAX_MOVING) - now.moving):
        ready = Counter(m.zone for m in staying.values() if m.ready)
        # An old node that is not Ready still holds a place: if the API is wrong about it, it must not go unreplaced.
        places = ready.total() + sum(m.old and not m.ready for m in staying.values())
        queue = sorted((m for m in old if m.id in staying), key=lambda m: _turn(m, spare[m.zone] > joining[m.zone]))
        if surplus > 0:
            crowd = Counter(m.zone for m in staying.values())
            free = (m for m in kept if m.id in staying and not m.exempt and not m.timed_out)
            queue += sorted(free, key=lambda m: surplus_rank(m, crowd[m.zone]))

        for member in queue:
            if member.load is None:
                continue
            if (ready.total() if member.ready else places) - 1 < floor and (member.ready or member.old):
                continue
            zone = member.zone
            if member.load.pinned and now.size and spare[zone] <= joining[zone]:
                comes_after = member.old and pace.unavailable and zone not in now.exhausted
                is_there = (settled or not member.old) and ready[zone] - member.ready > 0
                if zone not in now.zones or not (comes_after or is_there):
                    continue
            del staying[member.id]
            surplus -= not member.old
            chosen.append(Retire(member.id, _claim(spare, zone, short=len(staying) < now.size)))
            break
        else:
            break
    return chosen


def _turn(member: Member, has_spare: bool) -> tuple[bool, ...]:
    return member.ready, bool(member.load and member.load.blocked), not has_spare


def surplus_rank(member: Member, in_zone: int) -> tuple[object, ...]:
    load = member.load or NodeLoad()
    return member.ready, load.blocked, not member.first, -in_zone, load.pods, member.id


def _claim(spare: Counter[str], zone: str, short: bool) -> str | None:
    claimed = zone if spare[zone] > 0 or short else next((z for z, n in sorted(spare.items()) if n > 0), None)
    if claimed:
        spare[claimed] -= 1
    return claimed


def _obstacle(now: Situation, candidates: list[Member]) -> NextAction:
    if unready := sorted(m.id for m in now.members if not m.ready):
        listed = ", ".join(unready[:5])
        return Stuck("NotReady", f"{_nodes(len(unready))} not Ready ({listed}), which leaves none to spare")
    if pinned := sorted({m.zone for m in candidates if m.load and m.load.pinned}):
        return Stuck("NoRoomInZone", f"pods with volumes in {', '.join(pinned)} would have no node in their zone")
    return Stuck("NoRoom", "the group is at its maximum, or only skipped nodes could make room")


def _nodes(count: int, kind: str = "") -> str:
    return f"1 {kind}node is" if count == 1 else f"{count} {kind}nodes are"
