"""A member's way through its group: Pending, InService, Terminating, gone."""

import json
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

from moto.core.exceptions import ServiceException

from poolkeeper_sandbox.compute.calls import AwsError
from poolkeeper_sandbox.compute.ec2.fleet import Fleet
from poolkeeper_sandbox.compute.ec2.instances import Instance
from poolkeeper_sandbox.compute.scaling import purchasing
from poolkeeper_sandbox.compute.scaling.faults import LaunchFaults
from poolkeeper_sandbox.compute.scaling.groups import GROUP_TAG, Activity, Group, Groups, Member
from poolkeeper_sandbox.compute.scaling.hooks import LAUNCHING, TERMINATING, Hooks
from poolkeeper_sandbox.compute.targets import Targets, target_group
from poolkeeper_sandbox.compute.timeline import Emit, Timeline


class Lifecycle:
    def __init__(
        self, timeline: Timeline, emit: Emit, fleet: Fleet, groups: Groups, targets: Targets, faults: LaunchFaults
    ) -> None:
        self._faults = faults
        self.hooks = Hooks(timeline, emit, self._released)
        self.on_change: list[Callable[[Group], None]] = []
        self._timeline = timeline
        self._fleet = fleet
        self._groups = groups
        self._targets = targets
        fleet.on_running.append(self._running)
        fleet.on_terminated.append(self._terminated)

    def launch(self, group: Group, subnet_ids: list[str], spot: bool, cause: str) -> Member:
        """Tries the emptiest zone first, and each type in each subnet; raises EC2's first refusal."""
        tags = {key: value for key, (value, propagate) in group.tags.items() if propagate} | {GROUP_TAG: group.name}
        zones = Counter(member.zone for member in group.capacity)
        subnets = Counter(member.instance.subnet.id for member in group.capacity)
        refusals: list[Any] = []
        for subnet_id in sorted(subnet_ids, key=lambda subnet: (zones[group.zones[subnet]], subnets[subnet])):
            try:
                candidates = purchasing.candidates(group.place, group.settings, subnet_id, spot, tags)
            except ServiceException as error:
                refusals.append(error)
                break
            for launch, template in candidates:
                try:
                    return self.admit(group, self._fleet.launch(launch), template, cause)
                except ServiceException as error:
                    refusals.append(error)
        message = f"{refusals[0].message.rstrip('.')}. Launching EC2 instance failed."
        group.start_activity(f"Launching a new EC2 instance.  Status Reason: {message}", cause).finish(
            "Failed", message
        )
        raise AwsError(refusals[0].code, refusals[0].message)

    def admit(self, group: Group, instance: Instance, template: dict[str, str] | None, cause: str) -> Member:
        verb = "Launching a new" if template else "Attaching an existing"
        activity = group.start_activity(f"{verb} EC2 instance: {instance.id}", cause)
        activity.status = "PreInService"
        activity.details = json.dumps({"Subnet ID": instance.subnet.id, "Availability Zone": instance.machine.zone})
        member = Member(instance, template, activity, group.settings["NewInstancesProtectedFromScaleIn"])
        group.members[instance.id] = member
        if instance.state == "running":
            instance.tags[GROUP_TAG] = group.name
            self._running(instance)
        elif "dies-at-launch" in self._faults.on:
            activity.finish("Cancelled", "Client.InternalError: Client error on launch")
            self._fleet.terminate(instance)
        return member

    def retire(self, group: Group, member: Member, cause: str) -> Activity:
        member.activity.finish("Cancelled", "The instance was terminated before it was in service.")
        member.activity = group.start_activity(f"Terminating EC2 instance: {member.id}", cause)
        member.state, member.holds = "Terminating", {}
        draining = self._deregister(group, member)
        if draining and member.instance.alive:
            member.activity.status = "WaitingForELBConnectionDraining"
            self._timeline.after(draining, partial(self._drained, group, member))
        else:
            self._drained(group, member)
        return member.activity

    def force_out(self, group: Group, member: Member) -> None:
        """A forced delete waits for neither hooks nor load balancers."""
        if not member.leaving:
            member.activity = group.start_activity(f"Terminating EC2 instance: {member.id}", "the group was deleted.")
        member.state, member.holds = "Terminating", {}
        self._end(group, member)

    def detach(self, group: Group, member: Member) -> Activity:
        activity = group.start_activity(f"Detaching EC2 instance: {member.id}", "a user detached the instance.")
        activity.finish()
        self._deregister(group, member)
        member.instance.tags.pop(GROUP_TAG, None)
        del group.members[member.id]
        return activity

    def set_target_groups(self, group: Group, arns: list[str]) -> None:
        added = [arn for arn in arns if arn not in group.target_group_arns]
        removed = [arn for arn in group.target_group_arns if arn not in arns]
        group.target_group_arns = list(dict.fromkeys(arns))
        for member in group.members.values():
            for balanced in _existing(group, added if member.state == "InService" else []):
                self._targets.register(balanced, member.id)
            for balanced in _existing(group, removed):
                self._targets.deregister(balanced, member.id)

    def _running(self, instance: Instance) -> None:
        group = self._groups.holding(instance.id)
        if group is None or (member := group.members[instance.id]).state != "Pending":
            return
        if self.hooks.hold(group, member, LAUNCHING):
            member.state, member.activity.status = "Pending:Wait", "MidLifecycleAction"
        else:
            self._enter_service(group, member)

    def _enter_service(self, group: Group, member: Member) -> None:
        member.state = "InService"
        member.activity.finish()
        if "AddToLoadBalancer" not in group.suspended:
            for balanced in _existing(group, group.target_group_arns):
                self._targets.register(balanced, member.id)
        self._changed(group)

    def _deregister(self, group: Group, member: Member) -> float:
        delays = [
            self._targets.deregister(balanced, member.id) for balanced in _existing(group, group.target_group_arns)
        ]
        return max(delays, default=0)

    def _drained(self, group: Group, member: Member) -> None:
        if member.id not in group.members:
            return
        if not group.deleting and self.hooks.hold(group, member, TERMINATING):
            member.state, member.activity.status = "Terminating:Wait", "MidTerminatingLifecycleAction"
        else:
            self._end(group, member)

    def _released(self, group: Group, member: Member, result: str) -> None:
        if member.leaving:
            member.state = "Terminating:Proceed"
            self._end(group, member)
        elif result == "CONTINUE":
            self._enter_service(group, member)
        else:
            self.retire(group, member, "an instance was taken out of service in response to a launch failure.")
            self._changed(group)

    def _end(self, group: Group, member: Member) -> None:
        if member.instance.state == "terminated":
            self._leave(group, member)
        else:
            self._fleet.terminate(member.instance)

    def _terminated(self, instance: Instance) -> None:
        self._targets.forget(instance.id)
        if group := self._groups.holding(instance.id):
            member = group.members[instance.id]
            if member.leaving and not member.holds:
                self._leave(group, member)
            self._changed(group)

    def _leave(self, group: Group, member: Member) -> None:
        member.activity.finish()
        del group.members[member.id]
        self._changed(group)

    def _changed(self, group: Group) -> None:
        for listener in self.on_change:
            listener(group)


def _existing(group: Group, arns: list[str]) -> list[Any]:
    return [found for arn in arns if (found := target_group(group.place, arn))]
