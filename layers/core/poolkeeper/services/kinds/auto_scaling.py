"""Pools whose nodes are in an Auto Scaling group: what all such kinds share, and the self-managed kind."""

import hashlib
from abc import abstractmethod
from collections.abc import Collection, Iterator
from dataclasses import replace

from poolkeeper.aws.discovery import settings_of
from poolkeeper.domain.adoption.groups import LaunchSettings
from poolkeeper.domain.cluster.records import ObservedStatus, status_of, tells_of_failure
from poolkeeper.domain.errors import OperationFailed, Transient
from poolkeeper.domain.inventory.drift import NEEDED_PROCESSES, Drift, differences, drift_of_group
from poolkeeper.domain.inventory.nodes import Group, Instance, PoolInventory
from poolkeeper.domain.names import AUTOSCALER_TAG
from poolkeeper.domain.pool.spec import PoolSpec
from poolkeeper.domain.rollout.journal import Launched, PendingLaunch
from poolkeeper.services.execution.converge import StackWork
from poolkeeper.services.execution.run import Outcome, PoolRun
from poolkeeper.services.kinds.driver import Driver, foundation_of
from poolkeeper.services.kinds.group_launches import by_call, by_size
from poolkeeper.stacks.pool import pool_template
from poolkeeper.stacks.tags import group_tags


class GroupDriver(Driver):
    @abstractmethod
    def converge(self, run: PoolRun, spec: PoolSpec, bounds: tuple[int, int], purpose: str) -> Outcome | None:
        """Takes one step of bringing the stack to the spec, with these bounds."""

    def group(self) -> Group | None:
        name = self.ref.group_name
        return self.aws.groups.describe([name]).get(name) if name else None

    def observe(self, pool: str, with_kubernetes: bool) -> tuple[Group | None, dict[str, Instance]]:
        group = self.group()
        return group, self.aws.instances.of_groups([group.name]) if group and group.members else {}

    def status(self) -> ObservedStatus:
        return self.with_health(self._status_of_stack())

    def with_health(self, found: ObservedStatus) -> ObservedStatus:
        """Adds what the group's owner says of it."""
        return found

    def drift(self, spec: PoolSpec, group: Group) -> list[Drift]:
        tags = {} if spec.adopted else group_tags(spec, self.cluster.name, self.cluster.eks_name)
        return [*drift_of_group(spec, group, tags), *self._drift_of_launches(spec, group)]

    def _drift_of_launches(self, spec: PoolSpec, group: Group) -> Iterator[Drift]:
        """Only a launch template in a stack of ours that we may change can be put right."""
        ours, resource = self.ref.is_our_stack and not spec.traits.in_node_group, f"launch template of {group.name}"
        remedy = None if ours else "Undo that by hand, or change the image, which moves the pool to a new group"
        if not (found := self.aws.discovery.launch_settings(group.name, with_role=False)):
            yield from differences(spec, resource, {"exists": True}, {"exists": False}, remedy=remedy)
            return
        expected = {
            "image": spec.image,
            "instanceTypes": sorted(spec.instance_types),
            "capacityType": spec.capacity_type,
        }
        actual: dict[str, object] = {"image": found.image or spec.image, "instanceTypes": sorted(found.instance_types)}
        actual["capacityType"] = "on-demand" if found.on_demand_percent else "spot"
        yield from differences(spec, resource, expected, actual, remedy=remedy)
        # The stack says what it made, where today's recipe might make something else of the same spec.
        if ours and isinstance(template := self.aws.stacks.template(self.ref.id or self.ref.name), dict):
            made = template["Resources"]["LaunchTemplate"]["Properties"]["LaunchTemplateData"]
            yield from differences(spec, resource, _comparable(settings_of(made)), _comparable(found))

    def widen(self, run: PoolRun, spec: PoolSpec) -> Outcome | None:
        work, journal = run.operation.work, run.operation.journal
        if not journal.wide_bounds:
            live = self.group()
            added = ", ".join(sorted(live.subnet_ids - set(spec.subnet_ids))) if live else None
            if added and not work.returns_to_group:
                raise OperationFailed(
                    f"{added} was added to group {self.ref.group_name} by hand, and a stack update would end the nodes "
                    "there undrained. Take it out of the group, or change subnetIds, which moves the pool to a new one."
                )
            journal.wide_bounds = work.wide_bounds(spec, run.operation.pace, live)
        # A group that the pool returns to still has its template, and `unguard` restores its bounds.
        return None if work.returns_to_group else self.converge(run, spec, journal.wide_bounds, "deploy")

    def narrow(self, run: PoolRun, spec: PoolSpec) -> Outcome | None:
        return None if run.operation.work.returns_to_group else self.converge(run, spec, spec.bounds, "settle")

    def remove(self, run: PoolRun) -> Outcome | None:
        removal = StackWork(run, self.ref, "remove")
        if removal.stack and not removal.stack.busy and (group := self.group()) and group.live:
            raise OperationFailed(f"Stack {self.ref.name} has {group.live} nodes that were not drained, so it stays.")
        return removal.remove()

    def close(self, run: PoolRun, group: Group) -> None:
        groups, held = self.aws.groups, run.operation.journal.held_groups
        self._stop_rebalancing(group)
        if group.name not in held:
            held.append(group.name)
            run.begin_changes()
        if "Launch" not in group.suspended:
            groups.suspend(group.name, "Launch")
        if AUTOSCALER_TAG in group.tags:
            groups.untag(group.name, AUTOSCALER_TAG)
        if group.min_size:
            groups.set_bounds(group.name, 0, group.max_size)

    def allow_launches(self, run: PoolRun, group: Group) -> bool:
        """Returns whether the group is ours to put right: we have closed it, or this is a repair."""
        ours = group.name in run.operation.journal.held_groups or run.operation.work.intent == "repair"
        needed = NEEDED_PROCESSES if run.operation.work.intent == "repair" and not self.ref.adopted else {"Launch"}
        for process in sorted(group.suspended & needed) if ours else ():
            self.aws.groups.resume(group.name, process)
        return ours

    def guard(self, run: PoolRun, inventory: PoolInventory, goal: PoolSpec) -> None:
        operation, wide = run.operation, run.operation.journal.wide_bounds
        if not (group := inventory.groups.get(self.ref.name)):
            raise OperationFailed(f"The Auto Scaling group of stack {self.ref.name} does not exist.")
        self._stop_rebalancing(group)
        if wide and (wide != goal.bounds or group.max_size < goal.bounds[1]):
            self.protect(run, group)
            # The group gets only as much room as is needed now: an autoscaler would fill the rest, for us to drain.
            surge = operation.pace.surge if any(map(operation.work.must_go, inventory.live)) else 0
            surge = max(surge, operation.journal.on_trial)
            low, high = min(wide[0], group.min_size), max(goal.bounds[1] + surge, group.live)
            if (low, high) != (group.min_size, group.max_size):
                self.aws.groups.set_bounds(group.name, low, high)
                desired = min(group.desired, high)
                inventory.groups[self.ref.name] = replace(group, min_size=low, max_size=high, desired=desired)

    def protect(self, run: PoolRun, group: Group) -> None:
        if run.operation.journal.protected_before is None:
            run.operation.journal.protected_before = [member.id for member in group.members if member.protected]
            run.save()
        exposed = [m.id for m in group.members if m.lifecycle == "InService" and not m.protected]
        self.aws.groups.protect(group.name, exposed, True)

    def unguard(self, run: PoolRun, group: Group | None, goal: PoolSpec) -> bool:
        groups, gave_up, before = self.aws.groups, run.operation.gave_up, run.operation.journal.protected_before
        if not group:
            return True
        if not gave_up and max(group.live, group.desired) > goal.bounds[1]:
            return False
        low, high = (group.min_size, max(group.max_size, group.live)) if gave_up else goal.bounds
        if (group.min_size, group.max_size) != (low, high):
            groups.set_bounds(group.name, low, high)
        if before is not None:
            if group.live > group.desired:
                # A stale write lowered it, and only our protection has kept these nodes alive.
                groups.set_desired(group.name, group.live)
            ours = [m.id for m in group.members if m.protected and not m.ending and m.id not in before]
            if not groups.protect(group.name, ours, False):
                raise Transient("the group changed while its protection was being lifted")
        return True

    def prepare_launch(self, run: PoolRun, inventory: PoolInventory, launch: PendingLaunch) -> None:
        launch.asked_at = run.now
        if not self.ref.counts_launches and (group := self.group()):
            launch.desired_before = max(group.desired, group.live)
            if not run.operation.unlocked:
                # If the launch left the desired capacity as it is, the group would choose which node to end.
                self.protect(run, group)

    def complete_launch(self, run: PoolRun, launch: PendingLaunch) -> Launched | None:
        return by_size(run, launch) if launch.raised else by_call(run, self.ref, launch)

    def terminate(self, run: PoolRun, group: Group, instances: Collection[str]) -> None:
        def due(found: Group) -> list[str]:
            return [member.id for member in found.members if member.id in instances and not member.ending]

        if not due(group):
            return
        groups = self.aws.groups
        run.recheck()
        group = groups.describe([group.name])[group.name]
        # If the group has more than it desires, someone has lowered the desired capacity for these already.
        uncounted = group.live - group.desired
        for instance in due(group):
            refusal = groups.terminate(instance, decrement=uncounted <= 0)
            # Without the lock we may not lower the group's minimum, and a drained node must not stay for that.
            if refusal and run.operation.unlocked:
                refusal = groups.terminate(instance, decrement=False)
            if refusal:
                raise Transient(f"Auto Scaling did not terminate {instance}: {refusal}")
            uncounted -= 1

    def _stop_rebalancing(self, group: Group) -> None:
        if "AZRebalance" not in group.suspended:
            self.aws.groups.suspend(group.name, "AZRebalance")

    def _status_of_stack(self) -> ObservedStatus:
        stacks = self.aws.stacks
        # CloudFormation forgets a deleted stack after 90 days.
        if not (stack := stacks.describe(self.ref.id or self.ref.name)) or stack.status == "DELETE_COMPLETE":
            return ObservedStatus("DELETED", "Its stack was deleted outside Poolkeeper.", "DELETE_COMPLETE")
        status = status_of(stack.status)
        if tells_of_failure(stack.status):
            return ObservedStatus(status, f"Its stack is {stack.status}: {stacks.first_failure(stack)}", stack.status)
        return ObservedStatus(status, "" if status == "READY" else f"Its stack is {stack.status}.", stack.status)


def _comparable(settings: LaunchSettings) -> dict[str, object]:
    """User data may hold secrets, so only its digest is shown."""
    return {
        "userData": f"sha256:{hashlib.sha256(settings.user_data).hexdigest()[:16]}",
        "securityGroups": sorted(settings.security_groups),
        "instanceProfile": settings.profile,
        "keyName": settings.key_name,
        "metadataHopLimit": settings.hop_limit,
        "metadataTokensRequired": settings.tokens_required,
        "detailedMonitoring": settings.monitoring,
        "volumes": {name: [disk.size, disk.type, disk.encrypted] for name, disk in settings.disks.items()},
    }


class SelfManaged(GroupDriver):
    def converge(self, run: PoolRun, spec: PoolSpec, bounds: tuple[int, int], purpose: str) -> Outcome | None:
        # A repair makes a new launch template version, which brings back a group that was pointed elsewhere by hand.
        repair = run.operation.work.intent == "repair"
        note = f"Repaired by operation {run.operation.id}" if repair else None
        template = pool_template(self.ref.name, spec, bounds, foundation_of(run, spec), note)
        return StackWork(run, self.ref, purpose).converge(template, repair=repair)

    def reopen(self, run: PoolRun, group: Group, goal: PoolSpec) -> None:
        if self.allow_launches(run, group):
            if run.operation.work.intent == "repair" and (
                lost := set(goal.target_group_arns or []) - set(group.traffic_sources)
            ):
                self.aws.groups.attach(group.name, dict.fromkeys(sorted(lost), "elbv2"))
            wanted = group_tags(goal, self.cluster.name, self.cluster.eks_name)
            self.aws.groups.tag(group.name, {key: text for key, text in wanted.items() if group.tags.get(key) != text})
