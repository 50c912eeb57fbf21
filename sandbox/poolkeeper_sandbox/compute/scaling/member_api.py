"""Auto Scaling's actions on a group's instances."""

import time

from poolkeeper_sandbox.compute.calls import AwsError, Call, Document, invalid
from poolkeeper_sandbox.compute.ec2.network import backend
from poolkeeper_sandbox.compute.scaling import purchasing
from poolkeeper_sandbox.compute.scaling.groups import Group, Member
from poolkeeper_sandbox.compute.scaling.service import AutoScaling

MAX_LAUNCHED = 100
MAX_PROTECTED = 50
MAX_ATTACHED = 20
# A real group looks at its size about every ten seconds.
SURPLUS_SECONDS = 3


class MemberApi:
    def __init__(self, scaling: AutoScaling) -> None:
        self._scaling = scaling

    def launch_instances(self, call: Call) -> Document:
        group, token = self._group(call), call.required("ClientToken")
        if "no-launches-for-eks" in self._scaling.faults.on and "eks:nodegroup-name" in group.tags:
            raise invalid(f"LaunchInstances is not supported for {group.name}, which another service manages.")
        if token not in group.launch_tokens:
            group.launch_tokens[token] = (call.params, self._launch(group, call))
        if self._scaling.faults.strikes("launch-timeout"):
            return {"AutoScalingGroupName": group.name, "ClientToken": token}
        params, reply = group.launch_tokens[token]
        if params != call.params:
            problem = "The client token was already used by a request with different parameters."
            raise AwsError("IdempotentParameterMismatch", problem)
        return reply

    def terminate_instance_in_auto_scaling_group(self, call: Call) -> Document:
        ids = call.params.get("InstanceIds") or [call.required("InstanceId")]
        group = self._scaling.groups.holding(ids[0])
        if group is None or group.place != call.place:
            raise invalid(f"Instance Id not found - No managed instance found for instance ID: {ids[0]}")
        members = _members(group, ids, MAX_LAUNCHED)
        if leaving := [member.id for member in members if member.leaving]:
            raise invalid(f"The instance {leaving[0]} is already being terminated.")
        if call.required("ShouldDecrementDesiredCapacity"):
            _decrement(group, len(members), "Terminating")
        cause = "an instance was taken out of service in response to a user request."
        activities = [self._scaling.lifecycle.retire(group, member, cause).describe(group) for member in members]
        self._scaling.reconciler.poke(group)
        return {"Activities": activities} if "InstanceIds" in call.params else {"Activity": activities[0]}

    def set_instance_protection(self, call: Call) -> Document:
        group, protected = self._group(call), call.required("ProtectedFromScaleIn")
        for member in _in_service(_members(group, call.required("InstanceIds"), MAX_PROTECTED)):
            member.protected = protected
        self._scaling.reconciler.poke(group)
        return {}

    def describe_auto_scaling_instances(self, call: Call) -> Document:
        ids = call.params.get("InstanceIds", [])
        _check_count(ids, MAX_PROTECTED)
        found = [
            member.describe() | {"AutoScalingGroupName": group.name}
            for group in self._scaling.groups.all(call.place)
            for member in group.members.values()
            if not ids or member.id in ids
        ]
        page, token = call.page(found, call.params.get("MaxRecords", 50))
        described = [entry | {"HealthStatus": entry["HealthStatus"].upper()} for entry in page]
        return {"AutoScalingInstances": described, "NextToken": token}

    def attach_instances(self, call: Call) -> Document:
        group, ids = self._group(call), list(dict.fromkeys(call.required("InstanceIds")))
        _check_count(ids, MAX_ATTACHED)
        for instance_id in ids:
            instance = self._scaling.fleet.find(call.place, instance_id)
            if instance is None or instance.state != "running" or self._scaling.groups.holding(instance_id):
                raise invalid(f"Instance {instance_id} is not running, or is already part of an Auto Scaling group.")
            if instance.machine.zone not in group.zones.values():
                raise invalid(f"Instance {instance_id} is not in one of the group's Availability Zones.")
        _check_room(group, len(ids))
        group.settings["DesiredCapacity"] += len(ids)
        for instance_id in ids:
            instance = self._scaling.fleet.instances[instance_id]
            self._scaling.lifecycle.admit(group, instance, None, "an instance was added in response to a user request.")
        return {}

    def detach_instances(self, call: Call) -> Document:
        group = self._group(call)
        members = _in_service(_members(group, call.required("InstanceIds"), MAX_ATTACHED))
        if call.required("ShouldDecrementDesiredCapacity"):
            _decrement(group, len(members), "Detaching")
        self._scaling.reconciler.poke(group)
        return {"Activities": [self._scaling.lifecycle.detach(group, member).describe(group) for member in members]}

    def _group(self, call: Call) -> Group:
        return self._scaling.changeable(call.place, call.required("AutoScalingGroupName"))

    def _launch(self, group: Group, call: Call) -> Document:
        count, subnet_ids = call.required("RequestedCapacity"), _subnets(group, call)
        if not 1 <= count <= MAX_LAUNCHED:
            raise invalid(f"RequestedCapacity must be between 1 and {MAX_LAUNCHED}.")
        if len(call.params["ClientToken"]) > 64:
            raise invalid("ClientToken must have at most 64 characters.")
        if "Launch" in group.suspended:
            raise invalid(f"Cannot launch instances because the Launch process is suspended for {group.name}.")
        if purchasing.mixes_markets(group.settings):
            raise invalid("LaunchInstances does not support groups that combine On-Demand and Spot Instances.")
        _check_room(group, count)

        spot, members, errors = purchasing.on_demand_share(group.settings, 1) == 0, [], []
        cause = "an instance was launched in response to a LaunchInstances request."
        try:
            if self._scaling.faults.strikes("launch-throttled"):
                raise AwsError("RequestLimitExceeded", "Request limit exceeded.")
            for _ in range(count):
                members.append(self._scaling.lifecycle.launch(group, subnet_ids, spot, cause))
        except AwsError as error:
            errors.append(
                _placement(group, subnet_ids[0], spot) | {"ErrorCode": error.code, "ErrorMessage": error.message}
            )
        retried = call.params.get("RetryStrategy") == "retry-with-group-configuration"
        counted = 0 if "launches-not-counted" in self._scaling.faults.on else len(members)
        group.settings["DesiredCapacity"] += count if retried else counted
        if counted < len(members):
            group.shrinks_from = time.monotonic() + SURPLUS_SECONDS
        self._scaling.reconciler.poke(group)
        reply = {"AutoScalingGroupName": group.name, "ClientToken": call.params["ClientToken"]}
        return reply | {"Instances": _collections(group, members), "Errors": errors}


def _subnets(group: Group, call: Call) -> list[str]:
    subnets = [backend(group.place).get_subnet(subnet_id) for subnet_id in group.zones]
    choices = {
        "AvailabilityZones": "availability_zone",
        "AvailabilityZoneIds": "availability_zone_id",
        "SubnetIds": "id",
    }
    for name, attribute in choices.items():
        if wanted := call.params.get(name):
            _check_count(wanted, 1)
            subnets = [subnet for subnet in subnets if getattr(subnet, attribute) in wanted]
    if not subnets:
        raise invalid("The Availability Zone or subnet is not part of the Auto Scaling group's configuration.")
    if len({subnet.availability_zone for subnet in subnets}) > 1:
        raise invalid("An Availability Zone or a subnet must be specified for a group with several zones.")
    return [subnet.id for subnet in subnets]


def _placement(group: Group, subnet_id: str, spot: bool) -> Document:
    return {
        "MarketType": "Spot" if spot else "OnDemand",
        "SubnetId": subnet_id,
        "AvailabilityZone": group.zones[subnet_id],
        "AvailabilityZoneId": backend(group.place).get_subnet(subnet_id).availability_zone_id,
    }


def _collections(group: Group, members: list[Member]) -> list[Document]:
    ids: dict[tuple[str, str, bool], list[str]] = {}
    for instance in (member.instance for member in members):
        ids.setdefault((instance.machine.instance_type, instance.subnet.id, instance.spot), []).append(instance.id)
    return [
        _placement(group, subnet_id, spot) | {"InstanceType": instance_type, "InstanceIds": launched}
        for (instance_type, subnet_id, spot), launched in ids.items()
    ]


def _check_count(items: list[str], limit: int) -> None:
    if len(items) > limit:
        raise invalid(f"The request names {len(items)} items, but the number that may be passed is limited to {limit}")


def _check_room(group: Group, count: int) -> None:
    if group.desired + count > (high := group.settings["MaxSize"]):
        raise invalid(f"The new desired capacity {group.desired + count} would exceed the group's max size {high}.")


def _members(group: Group, ids: list[str], limit: int) -> list[Member]:
    _check_count(ids, limit)
    if foreign := [instance_id for instance_id in ids if instance_id not in group.members]:
        raise invalid(f"The instance {foreign[0]} is not part of Auto Scaling group {group.name}.")
    return [group.members[instance_id] for instance_id in dict.fromkeys(ids)]


def _in_service(members: list[Member]) -> list[Member]:
    if other := [member.id for member in members if member.state != "InService"]:
        raise invalid(f"The instance {other[0]} is not in InService or EnteringStandby or Standby.")
    return members


def _decrement(group: Group, count: int, verb: str) -> None:
    if group.desired - count < (low := group.settings["MinSize"]):
        raise invalid(
            f"Currently, desiredSize equals minSize ({low}). {verb} instance without replacement will violate "
            "group's min size constraint. Either set shouldDecrementDesiredCapacity flag to false or lower "
            "group's min size."
        )
    group.settings["DesiredCapacity"] -= count
