"""Auto Scaling groups."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from botocore.exceptions import ClientError

from poolkeeper.aws.clients import Adapter, chunks, paged, tags_in
from poolkeeper.aws.errors import code_of, is_retryable, message_of, passes_by_itself, tolerating
from poolkeeper.domain.inventory.nodes import Group, GroupMember
from poolkeeper.domain.views import PoolEvent

# With no heartbeat for this long, as when Poolkeeper is down or gone, the group carries on.
_HOOK_SECONDS = 300
_OUR_HOOK = "poolkeeper-drain"
_HOOKS_OF_EKS = ("Launch-LC-Hook", "Terminate-LC-Hook")


@dataclass(frozen=True)
class LaunchReply:
    # open: ask again under the same token. throttled: ask for the rest under another. refused: nothing was tried.
    state: Literal["done", "open", "throttled", "refused"]
    instances: Sequence[str] = ()
    why: str | None = None  # Why there are fewer than asked.


class Groups(Adapter):
    def describe(self, names: Sequence[str]) -> dict[str, Group]:
        """Without names it makes no call, because AWS would list every group of the account."""
        groups: list[Group] = []
        for some in chunks(names, 50):
            pages = self._autoscaling.get_paginator("describe_auto_scaling_groups").paginate(AutoScalingGroupNames=some)
            groups += map(_group, pages.search("AutoScalingGroups[]"))
        return {group.name: group for group in groups}

    def launch(self, group: str, zone: str, count: int, token: str) -> LaunchReply:
        try:
            reply = self._autoscaling.launch_instances(
                AutoScalingGroupName=group,
                RequestedCapacity=count,
                ClientToken=token,
                AvailabilityZones=[zone],
                RetryStrategy="none",
            )
        except ClientError as error:
            if code_of(error).startswith("IdempotentCallInProgress"):
                return LaunchReply("open")
            if is_retryable(error):
                raise
            is_repeat = code_of(error).startswith("IdempotentParameterMismatch")
            return LaunchReply("done" if is_repeat else "refused", why=f"{code_of(error)}: {message_of(error)}")
        launched = [instance for batch in reply.get("Instances", []) for instance in batch.get("InstanceIds", [])]
        errors = reply.get("Errors", [])
        if len(launched) >= count:
            return LaunchReply("done", launched)
        if not (launched or errors):
            return LaunchReply("open")  # This is how a call answers that has outlasted its time.
        why = "; ".join(sorted({f"{e.get('ErrorCode')}: {e.get('ErrorMessage')}" for e in errors}))
        throttled = bool(errors) and all(passes_by_itself(e.get("ErrorCode", "")) for e in errors)
        return LaunchReply("throttled" if throttled else "done", launched, why or "Auto Scaling gave no reason")

    def detach(self, group: str, instance: str) -> None:
        """The group launches a replacement. It refuses for an instance that is not in service, or has left already."""
        with tolerating("ValidationError"):
            self._autoscaling.detach_instances(
                AutoScalingGroupName=group, InstanceIds=[instance], ShouldDecrementDesiredCapacity=False
            )

    def last_failure(self, group: str, since: float) -> str | None:
        """Why the latest launch since then came to nothing, if one did."""
        failed = (one for one in self.activities(group, 10) if one.status in ("Failed", "Cancelled"))
        return next((one.message for one in failed if one.at.timestamp() >= since and "aunch" in one.message), None)

    def terminate(self, instance: str, decrement: bool) -> str | None:
        """Returns the refusal, if any. One code covers an instance that is ending and a group at its minimum."""
        # It has no token, so a blind retry could lower the desired capacity twice.
        api = self._clients.get("autoscaling", once=True)
        try:
            api.terminate_instance_in_auto_scaling_group(InstanceId=instance, ShouldDecrementDesiredCapacity=decrement)
        except ClientError as error:
            if code_of(error) != "ValidationError":
                raise
            return message_of(error)
        return None

    def protect(self, group: str, instances: Sequence[str], protected: bool) -> bool:
        """False if an instance left the group meanwhile, which fails the whole call."""
        whole = True
        for some in chunks(instances, 50):
            with tolerating("ValidationError"):
                self._autoscaling.set_instance_protection(
                    AutoScalingGroupName=group, InstanceIds=some, ProtectedFromScaleIn=protected
                )
                continue
            whole = False
        return whole

    def set_desired(self, group: str, desired: int) -> None:
        self._autoscaling.set_desired_capacity(AutoScalingGroupName=group, DesiredCapacity=desired)

    def set_bounds(self, group: str, low: int, high: int) -> None:
        self._autoscaling.update_auto_scaling_group(AutoScalingGroupName=group, MinSize=low, MaxSize=high)

    def suspend(self, group: str, process: str) -> None:
        self._autoscaling.suspend_processes(AutoScalingGroupName=group, ScalingProcesses=[process])

    def resume(self, group: str, process: str) -> None:
        self._autoscaling.resume_processes(AutoScalingGroupName=group, ScalingProcesses=[process])

    def tag(self, group: str, tags: Mapping[str, str], propagate: bool = False) -> None:
        wanted = [_tag(group, key) | {"Value": value, "PropagateAtLaunch": propagate} for key, value in tags.items()]
        for some in chunks(wanted, 25):
            self._autoscaling.create_or_update_tags(Tags=some)

    def untag(self, group: str, key: str) -> None:
        self._autoscaling.delete_tags(Tags=[_tag(group, key)])

    def attach(self, group: str, sources: Mapping[str, str]) -> None:
        """A call takes one type of source. One that was deleted while it was attached is passed over."""
        for name, kind in sources.items():
            with tolerating("ValidationError", saying="may not be valid"):
                source: Any = {"Identifier": name} | ({"Type": kind} if kind else {})
                self._autoscaling.attach_traffic_sources(AutoScalingGroupName=group, TrafficSources=[source])

    def copy_hooks(self, source: str, target: str) -> None:
        for hook in self._others_hooks(source):
            if "RoleARN" not in hook:
                given: Any = {name: value for name, value in hook.items() if name != "GlobalTimeout"}
                self._autoscaling.put_lifecycle_hook(**given | {"AutoScalingGroupName": target})

    def beyond_copying(self, group: str) -> list[str]:
        """Others' alarms and rules name the group, or copying would need the right to pass their roles."""
        api, one, several = self._autoscaling, {"AutoScalingGroupName": group}, {"AutoScalingGroupNames": [group]}
        policies = paged(api, "describe_policies", "ScalingPolicies", **one)
        actions = paged(api, "describe_scheduled_actions", "ScheduledUpdateGroupActions", **one)
        topics = paged(api, "describe_notification_configurations", "NotificationConfigurations", **several)
        return [
            *(f"lifecycle hook {hook['LifecycleHookName']}" for hook in self._others_hooks(group) if "RoleARN" in hook),
            *(f"scaling policy {policy['PolicyName']}" for policy in policies),
            *(f"scheduled action {action['ScheduledActionName']}" for action in actions),
            *dict.fromkeys(f"notifications to {topic['TopicARN']}" for topic in topics),
        ]

    def _others_hooks(self, group: str) -> list[Any]:
        hooks = self._autoscaling.describe_lifecycle_hooks(AutoScalingGroupName=group)["LifecycleHooks"]
        return [hook for hook in hooks if hook["LifecycleHookName"] not in (_OUR_HOOK, *_HOOKS_OF_EKS)]

    def put_hook(self, group: str, owner: str) -> None:
        self._autoscaling.put_lifecycle_hook(
            **_hook(group),
            LifecycleTransition="autoscaling:EC2_INSTANCE_TERMINATING",
            HeartbeatTimeout=_HOOK_SECONDS,
            DefaultResult="CONTINUE",
            NotificationMetadata=owner,
        )

    def delete_hook(self, group: str) -> None:
        with tolerating("ValidationError", saying="No Lifecycle Hook"):
            self._autoscaling.delete_lifecycle_hook(**_hook(group))

    def keep_holding(self, group: str, instance: str) -> None:
        with tolerating("ValidationError", saying="No active Lifecycle Action"):
            self._autoscaling.record_lifecycle_action_heartbeat(**_hook(group), InstanceId=instance)

    def let_end(self, group: str, instance: str) -> None:
        # The hook may have been deleted, or its lifecycle action may have timed out.
        with tolerating("ValidationError"):
            action = _hook(group) | {"InstanceId": instance}
            self._autoscaling.complete_lifecycle_action(**action, LifecycleActionResult="CONTINUE")

    def activities(self, group: str, limit: int) -> list[PoolEvent]:
        with tolerating("ValidationError", saying="not found"):
            pages = self._autoscaling.get_paginator("describe_scaling_activities").paginate(
                AutoScalingGroupName=group, PaginationConfig={"MaxItems": limit, "PageSize": limit}
            )
            return [
                PoolEvent(
                    at=activity["StartTime"],
                    source="scaling",
                    resource=group,
                    status=activity["StatusCode"],
                    message=" ".join(filter(None, [activity.get("Description"), activity.get("StatusMessage")])),
                )
                for activity in pages.search("Activities[]")
            ]
        return []


def _group(group: Any) -> Group:
    return Group(
        name=group["AutoScalingGroupName"],
        min_size=group["MinSize"],
        max_size=group["MaxSize"],
        desired=group["DesiredCapacity"],
        members=tuple(
            GroupMember(i["InstanceId"], i["AvailabilityZone"], i["LifecycleState"], i["ProtectedFromScaleIn"])
            for i in group.get("Instances", [])
        ),
        suspended=frozenset(process["ProcessName"] for process in group.get("SuspendedProcesses", [])),
        tags=tags_in(group),
        subnet_ids=frozenset(re.findall("[^, ]+", group.get("VPCZoneIdentifier", ""))),
        propagated=frozenset(tag["Key"] for tag in group.get("Tags", []) if tag.get("PropagateAtLaunch")),
        traffic_sources={source["Identifier"]: source.get("Type", "") for source in group.get("TrafficSources", [])}
        | dict.fromkeys(group.get("TargetGroupARNs", []), "elbv2")
        | dict.fromkeys(group.get("LoadBalancerNames", []), "elb"),
        replaces_spot=group.get("CapacityRebalance", False),
        weighted=_is_weighted(group),
    )


def _is_weighted(group: Any) -> bool:
    overrides = group.get("MixedInstancesPolicy", {}).get("LaunchTemplate", {}).get("Overrides", [])
    weights = {override.get("WeightedCapacity", "1") for override in overrides}
    return bool(weights - {"1"}) or group.get("DesiredCapacityType", "units") != "units"


def _tag(group: str, key: str) -> Any:
    return {"ResourceId": group, "ResourceType": "auto-scaling-group", "Key": key}


def _hook(group: str) -> Any:
    return {"AutoScalingGroupName": group, "LifecycleHookName": _OUR_HOOK}
