"""Creating, changing and deleting groups: what the API and CloudFormation both do."""

from poolkeeper_sandbox.compute.calls import AwsError, Document, Place, invalid
from poolkeeper_sandbox.compute.ec2.fleet import Fleet
from poolkeeper_sandbox.compute.scaling.faults import LaunchFaults
from poolkeeper_sandbox.compute.scaling.groups import Group, Groups
from poolkeeper_sandbox.compute.scaling.hooks import checked_hook
from poolkeeper_sandbox.compute.scaling.lifecycle import Lifecycle
from poolkeeper_sandbox.compute.scaling.reconciler import Reconciler
from poolkeeper_sandbox.compute.scaling.settings import apply_settings, check_target_groups, merged_tags
from poolkeeper_sandbox.compute.targets import Targets
from poolkeeper_sandbox.compute.timeline import Emit, Timeline


class AutoScaling:
    def __init__(self, timeline: Timeline, emit: Emit, fleet: Fleet, targets: Targets) -> None:
        self.fleet = fleet
        self.groups = Groups()
        self.faults = LaunchFaults()
        self.lifecycle = Lifecycle(timeline, emit, fleet, self.groups, targets, self.faults)
        self.reconciler = Reconciler(timeline, self.groups, self.lifecycle)

    def create(self, place: Place, params: Document) -> Group:
        name = params["AutoScalingGroupName"]
        if not 1 <= len(name) <= 255 or ":" in name:
            raise invalid("AutoScalingGroupName must have from 1 to 255 characters, and no colon")
        if self.groups.find(place, name):
            problem = f"AutoScalingGroup by this name already exists - A group with the name {name} already exists"
            raise AwsError("AlreadyExists", problem)
        group = Group(place, name)
        apply_settings(group, params, self.fleet)
        group.tags = merged_tags(group, params.get("Tags", []))
        self.set_hooks(group, params.get("LifecycleHookSpecificationList", []))
        self.set_target_groups(group, params.get("TargetGroupARNs", []))
        self.groups.add(group)
        self.reconciler.poke(group)
        return group

    def changeable(self, place: Place, name: str) -> Group:
        group = self.groups.get(place, name)
        if group.deleting:
            raise invalid(f"AutoScalingGroup {name} is pending delete.")
        return group

    def update(self, group: Group, params: Document) -> None:
        apply_settings(group, params, self.fleet)
        self.reconciler.retry_now(group)

    def set_hooks(self, group: Group, hooks: list[Document]) -> None:
        group.hooks |= {hook["LifecycleHookName"]: hook for hook in map(checked_hook, hooks)}

    def set_target_groups(self, group: Group, arns: list[str]) -> None:
        check_target_groups(group.place, [arn for arn in arns if arn not in group.target_group_arns])
        self.lifecycle.set_target_groups(group, arns)

    def delete(self, group: Group) -> None:
        group.deleting = True
        group.settings |= {"MinSize": 0, "MaxSize": 0, "DesiredCapacity": 0}
        for member in list(group.members.values()):
            self.lifecycle.force_out(group, member)
        self.reconciler.poke(group)
