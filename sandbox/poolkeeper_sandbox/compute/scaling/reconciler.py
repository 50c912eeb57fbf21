"""The loop that brings a group to what its settings ask. It runs only when something has changed."""

import time
from collections import Counter
from functools import partial

from poolkeeper_sandbox.compute.calls import AwsError
from poolkeeper_sandbox.compute.scaling import purchasing
from poolkeeper_sandbox.compute.scaling.groups import Group, Groups, Member
from poolkeeper_sandbox.compute.scaling.lifecycle import Lifecycle
from poolkeeper_sandbox.compute.timeline import Timeline

REACTION_SECONDS = 0.05
REBALANCE_SECONDS = 1.0
FIRST_RETRY_SECONDS = 0.5
LONGEST_RETRY_SECONDS = 8.0
# Few enough that API calls get the lock in between.
LAUNCHES_PER_PASS = 20
ALL_PROTECTED = "Could not scale to desired capacity because all remaining instances are protected from scale-in."


class Reconciler:
    def __init__(self, timeline: Timeline, groups: Groups, lifecycle: Lifecycle) -> None:
        self._timeline = timeline
        self._groups = groups
        self._lifecycle = lifecycle
        self._due: set[Group] = set()
        lifecycle.on_change.append(self.poke)

    def poke(self, group: Group) -> None:
        if group not in self._due:
            self._due.add(group)
            self._timeline.after(REACTION_SECONDS, partial(self._reconcile, group))

    def retry_now(self, group: Group) -> None:
        group.failed_launches, group.retry_at = 0, 0
        self.poke(group)

    def heed_advice(self, instance_id: str) -> None:
        """With Capacity Rebalancing, a group launches a successor by itself, and then ends the instance at risk."""
        group = self._groups.holding(instance_id)
        if group and group.settings.get("CapacityRebalance"):
            member, cause = group.members[instance_id], "an instance was launched on a rebalance recommendation."
            if not (member.superseded or member.leaving):
                self._supersede(group, member, list(group.zones), cause)

    def _reconcile(self, group: Group) -> None:
        self._due.discard(group)
        if group.deleting:
            if not group.members:
                self._groups.remove(group)
            return
        self._retire_unhealthy(group)
        shortfall = group.desired - len(group.capacity)
        if shortfall > 0:
            self._grow(group, shortfall)
        elif shortfall < 0:
            self._shrink(group, -shortfall)
        elif not any(member.state.startswith("Pending") for member in group.members.values()):
            self._retire_superseded(group)
            self._replace_misplaced(group)

    def _retire_unhealthy(self, group: Group) -> None:
        if group.suspended & {"HealthCheck", "ReplaceUnhealthy", "Terminate"}:
            return
        cause = (
            "an instance was taken out of service in response to an EC2 health check indicating it has been terminated."
        )
        for member in [m for m in group.members.values() if m.instance.state == "terminated" and not m.leaving]:
            self._lifecycle.retire(group, member, cause)

    def _grow(self, group: Group, count: int) -> None:
        for _ in range(min(count, LAUNCHES_PER_PASS)):
            if not self._launch(group, list(group.zones), _difference(group, "started", 1)):
                return
        self.poke(group)

    def _launch(self, group: Group, subnet_ids: list[str], cause: str) -> bool:
        if "Launch" in group.suspended or time.monotonic() < group.retry_at:
            return False
        on_demand = sum(not member.instance.spot for member in group.capacity)
        spot = on_demand >= purchasing.on_demand_share(group.settings, len(group.capacity) + 1)
        try:
            self._lifecycle.launch(group, subnet_ids, spot, cause)
        except AwsError:
            delay = min(FIRST_RETRY_SECONDS * 2 ** min(group.failed_launches, 10), LONGEST_RETRY_SECONDS)
            group.failed_launches, group.retry_at = group.failed_launches + 1, time.monotonic() + delay
            self._timeline.after(delay, partial(self.poke, group))
            return False
        group.failed_launches = 0
        return True

    def _shrink(self, group: Group, count: int) -> None:
        if "Terminate" in group.suspended:
            return
        if (early := group.shrinks_from - time.monotonic()) > 0:
            self._timeline.after(early, partial(self.poke, group))
            return
        for _ in range(count):
            victim = _victim(group, group.capacity)
            if victim is None:
                reported = bool(group.activities) and group.activities[0].message == ALL_PROTECTED
                if not reported and all(member.protected for member in group.capacity):
                    activity = group.start_activity(ALL_PROTECTED, "the desired capacity was lowered.")
                    activity.finish("Cancelled", ALL_PROTECTED)
                return
            self._lifecycle.retire(group, victim, _difference(group, "taken out of service", -1))
        self.poke(group)

    def _retire_superseded(self, group: Group) -> None:
        if "Terminate" not in group.suspended:
            for member in [m for m in group.members.values() if m.superseded and not m.leaving]:
                self._lifecycle.retire(group, member, "an instance was taken out of service to rebalance the group.")

    def _replace_misplaced(self, group: Group) -> None:
        """One at a time, and the replacement first."""
        if any(member.superseded and not member.leaving for member in group.members.values()):
            return
        if misplaced := _misplaced(group):
            self._supersede(group, misplaced, list(group.zones), "an instance was launched to match new settings.")
            return
        counts = _zone_counts(group)
        crowded = [member for member in group.capacity if counts[member.zone] > min(counts.values()) + 1]
        victim = None if "AZRebalance" in group.suspended else _victim(group, crowded)
        if victim is None:
            group.unbalanced_since = None
        elif group.unbalanced_since is None:
            group.unbalanced_since = time.monotonic()
            self._timeline.after(REBALANCE_SECONDS, partial(self.poke, group))
        elif time.monotonic() >= group.unbalanced_since + REBALANCE_SECONDS:
            sparse = [subnet for subnet, zone in group.zones.items() if counts[zone] < counts[victim.zone] - 1]
            self._supersede(group, victim, sparse, "an instance was launched to aid in balancing the group's zones.")

    def _supersede(self, group: Group, member: Member, subnet_ids: list[str], cause: str) -> None:
        # Set first, so that the choice of zone and market leaves it out.
        member.superseded = True
        member.superseded = self._launch(group, subnet_ids, cause)


def _difference(group: Group, verb: str, step: int) -> str:
    size = len(group.capacity)
    change = f"{'increasing' if step > 0 else 'shrinking'} the capacity from {size} to {size + step}"
    return f"an instance was {verb} in response to a difference between desired and actual capacity, {change}."


def _zone_counts(group: Group) -> Counter[str]:
    counts = Counter(dict.fromkeys(group.zones.values(), 0))
    counts.update(member.zone for member in group.capacity)
    return counts


def _misplaced(group: Group) -> Member | None:
    """A member in a subnet that the group has left, or bought in a market that has too many."""
    members = group.capacity
    if stray := next((member for member in members if member.instance.subnet.id not in group.zones), None):
        return stray
    if "MixedInstancesPolicy" not in group.settings:
        return None
    excess = sum(not m.instance.spot for m in members) - purchasing.on_demand_share(group.settings, len(members))
    return _victim(group, [member for member in members if excess and member.instance.spot == (excess < 0)])


def _victim(group: Group, members: list[Member]) -> Member | None:
    """The default termination policy: the fullest zone, then the oldest template version, then the oldest."""
    counts = _zone_counts(group)
    return min(
        (member for member in members if member.state == "InService" and not member.protected),
        key=lambda member: (-counts[member.zone], int((member.template or {}).get("Version", 0))),
        default=None,
    )
