"""What others attach to a group. Policies, scheduled actions and notifications are only records: none ever acts."""

from poolkeeper_sandbox.compute.calls import Call, Document, invalid
from poolkeeper_sandbox.compute.scaling.groups import Group
from poolkeeper_sandbox.compute.scaling.service import AutoScaling


class AttachmentApi:
    def __init__(self, scaling: AutoScaling) -> None:
        self._scaling = scaling

    def attach_traffic_sources(self, call: Call) -> Document:
        group, sources = self._group(call), call.required("TrafficSources")
        if any(source.get("Type", "elbv2") != "elbv2" for source in sources):
            raise invalid("The sandbox attaches only target groups of Elastic Load Balancing.")
        self._scaling.set_target_groups(group, [*group.target_group_arns, *(one["Identifier"] for one in sources)])
        return {}

    def put_scaling_policy(self, call: Call) -> Document:
        self._group(call).policies[call.required("PolicyName")] = call.params
        return {}

    def put_scheduled_update_group_action(self, call: Call) -> Document:
        self._group(call).scheduled_actions[call.required("ScheduledActionName")] = call.params
        return {}

    def put_notification_configuration(self, call: Call) -> Document:
        self._group(call).notifications[call.required("TopicARN")] = call.required("NotificationTypes")
        return {}

    def describe_policies(self, call: Call) -> Document:
        return {"ScalingPolicies": list(self._group(call).policies.values())}

    def describe_scheduled_actions(self, call: Call) -> Document:
        return {"ScheduledUpdateGroupActions": list(self._group(call).scheduled_actions.values())}

    def describe_notification_configurations(self, call: Call) -> Document:
        names = call.params.get("AutoScalingGroupNames")
        found = [
            {"AutoScalingGroupName": group.name, "TopicARN": topic, "NotificationType": kind}
            for group in self._scaling.groups.all(call.place)
            if not names or group.name in names
            for topic, kinds in group.notifications.items()
            for kind in kinds
        ]
        return {"NotificationConfigurations": found}

    def _group(self, call: Call) -> Group:
        return self._scaling.groups.get(call.place, call.required("AutoScalingGroupName"))
