"""Target groups and Classic Load Balancers that send traffic to instances. A Classic one counts as a group."""

from dataclasses import dataclass
from typing import Any

from poolkeeper.aws.clients import Adapter, paged
from poolkeeper.aws.errors import tolerating

_CLASSIC = "classic/"
_NO_SUCH_CLASSIC = ("LoadBalancerNotFound", "InvalidInstance")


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
        with tolerating("TargetGroupNotFound", *_NO_SUCH_CLASSIC):
            if group.startswith(_CLASSIC):
                states = self._elb.describe_instance_health(LoadBalancerName=group.removeprefix(_CLASSIC))
                return [TargetHealth(s["InstanceId"], 0, _classic_state(s)) for s in states["InstanceStates"]]
            found = self._elbv2.describe_target_health(TargetGroupArn=group)["TargetHealthDescriptions"]
            return [TargetHealth(t["Target"]["Id"], t["Target"]["Port"], t["TargetHealth"]["State"]) for t in found]
        return []

    def drains_unlisted(self, group: str, instance: str) -> bool:
        """A Classic one may tell of a deregistered instance's open connections only when asked about it by name."""
        if group.startswith(_CLASSIC):
            with tolerating(*_NO_SUCH_CLASSIC):
                states = self._elb.describe_instance_health(**_classic_member(group, instance))["InstanceStates"]
                return any(_classic_state(state) == "draining" for state in states)
        return False

    def deregister(self, group: str, instance: str, port: int) -> None:
        with tolerating("TargetGroupNotFound", "InvalidTarget", *_NO_SUCH_CLASSIC):
            if group.startswith(_CLASSIC):
                self._elb.deregister_instances_from_load_balancer(**_classic_member(group, instance))
            else:
                self._elbv2.deregister_targets(TargetGroupArn=group, Targets=[{"Id": instance, "Port": port}])

    def register(self, group: str, instance: str, port: int) -> None:
        with tolerating("TargetGroupNotFound", "InvalidTarget", *_NO_SUCH_CLASSIC):
            if group.startswith(_CLASSIC):
                self._elb.register_instances_with_load_balancer(**_classic_member(group, instance))
            else:
                self._elbv2.register_targets(TargetGroupArn=group, Targets=[{"Id": instance, "Port": port}])


def _classic_member(group: str, instance: str) -> dict[str, Any]:
    return {"LoadBalancerName": group.removeprefix(_CLASSIC), "Instances": [{"InstanceId": instance}]}


def _classic_state(state: dict[str, str]) -> str:
    description = state.get("Description", "").lower()
    if "in progress" in description:
        return "draining" if "deregistration" in description else "initial"
    if "has not passed" in description:
        return "initial"
    return "healthy" if state["State"] == "InService" else "unhealthy"
