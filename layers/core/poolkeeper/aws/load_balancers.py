"""Target groups and Classic Load Balancers that send traffic to instances. A Classic one counts as a group."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from poolkeeper.aws.clients import Adapter, paged
from poolkeeper.aws.errors import tolerating

_CLASSIC = "classic/"
_NO_SUCH_GROUP = ("TargetGroupNotFound", "LoadBalancerNotFound")
_NO_SUCH_MEMBER = ("InvalidTarget", "InvalidInstance")

T = TypeVar("T")
Member = tuple[str, int]  # An instance, and the port on which it is a target.


@dataclass(frozen=True)
class TargetHealth:
    instance: str
    port: int
    state: str


class LoadBalancers(Adapter):
    def instance_target_groups(self, vpc_id: str) -> list[str]:
        paging = {"PaginationConfig": {"PageSize": 400}}
        groups = paged(self._elbv2, "describe_target_groups", "TargetGroups[?TargetType=='instance']", **paging)
        classic = paged(self._elb, "describe_load_balancers", "LoadBalancerDescriptions", **paging)
        found = [group["TargetGroupArn"] for group in groups if group.get("VpcId") == vpc_id]
        return found + [_CLASSIC + each["LoadBalancerName"] for each in classic if each.get("VPCId") == vpc_id]

    def targets(self, group: str) -> list[TargetHealth]:
        with tolerating(*_NO_SUCH_GROUP):
            if group.startswith(_CLASSIC):
                states = self._elb.describe_instance_health(LoadBalancerName=group.removeprefix(_CLASSIC))
                return [TargetHealth(s["InstanceId"], 0, _classic_state(s)) for s in states["InstanceStates"]]
            found = self._elbv2.describe_target_health(TargetGroupArn=group)["TargetHealthDescriptions"]
            return [TargetHealth(t["Target"]["Id"], t["Target"]["Port"], t["TargetHealth"]["State"]) for t in found]
        return []

    def health_of(self, group: str, members: Sequence[Member]) -> list[TargetHealth]:
        """A Classic one may tell of a deregistered instance's open connections only when asked about it by name."""

        def ask(some: Sequence[Member]) -> list[TargetHealth]:
            if group.startswith(_CLASSIC):
                states = self._elb.describe_instance_health(**_classic_members(group, some))["InstanceStates"]
                # The words for one that has left are not documented, so the list of those that are registered decides.
                listed = {target.instance for target in self.targets(group)}
                named = (TargetHealth(s["InstanceId"], 0, _classic_state(s)) for s in states)
                return [target for target in named if target.instance in listed or target.state == "draining"]
            found = self._elbv2.describe_target_health(**_targets(group, some))["TargetHealthDescriptions"]
            return [TargetHealth(t["Target"]["Id"], t["Target"]["Port"], t["TargetHealth"]["State"]) for t in found]

        return [health for reply in _in_one_call(ask, members) for health in reply]

    def deregister(self, group: str, members: Sequence[Member]) -> None:
        if group.startswith(_CLASSIC):
            leave = self._elb.deregister_instances_from_load_balancer
            _in_one_call(lambda some: leave(**_classic_members(group, some)), members)
        else:
            _in_one_call(lambda some: self._elbv2.deregister_targets(**_targets(group, some)), members)

    def register(self, group: str, members: Sequence[Member]) -> None:
        if group.startswith(_CLASSIC):
            join = self._elb.register_instances_with_load_balancer
            _in_one_call(lambda some: join(**_classic_members(group, some)), members)
        else:
            _in_one_call(lambda some: self._elbv2.register_targets(**_targets(group, some)), members)


def _in_one_call(call: Callable[[Sequence[Member]], T], members: Sequence[Member]) -> list[T]:
    """An account's request rate is low. One instance that has gone fails a whole call, and then each is tried alone."""
    if not members:
        return []
    with tolerating(*_NO_SUCH_GROUP):
        with tolerating(*_NO_SUCH_MEMBER):
            return [call(members)]
        return [reply for one in members if len(members) > 1 for reply in _in_one_call(call, [one])]
    return []


def _targets(group: str, members: Sequence[Member]) -> dict[str, Any]:
    return {"TargetGroupArn": group, "Targets": [{"Id": instance, "Port": port} for instance, port in members]}


def _classic_members(group: str, members: Sequence[Member]) -> dict[str, Any]:
    instances = [{"InstanceId": instance} for instance, _ in members]
    return {"LoadBalancerName": group.removeprefix(_CLASSIC), "Instances": instances}


def _classic_state(state: dict[str, str]) -> str:
    description = state.get("Description", "").lower()
    if "in progress" in description:
        return "draining" if "deregistration" in description else "initial"
    if "not currently registered" in description:
        return "unused"
    if "has not passed" in description:
        return "initial"
    return "healthy" if state["State"] == "InService" else "unhealthy"
