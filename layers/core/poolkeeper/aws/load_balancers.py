"""Target groups and Classic Load Balancers that send traffic to instances. A Classic one counts as a group."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from poolkeeper.aws.clients import Adapter, client_of
from poolkeeper.aws.errors import tolerating

if TYPE_CHECKING:
    from types_boto3_elbv2 import ElasticLoadBalancingv2Client

_CLASSIC = "classic/"
_NO_SUCH_CLASSIC = ("LoadBalancerNotFound", "InvalidInstance")


@dataclass(frozen=True)
class TargetHealth:
    instance: str
    port: int
    state: str


class LoadBalancers(Adapter):
    _api: "ElasticLoadBalancingv2Client" = client_of("elbv2")
    _classic = client_of("elb")

    def instance_target_groups(self, vpc_id: str) -> list[str]:
        paging: Any = {"PageSize": 400}
        groups = self._api.get_paginator("describe_target_groups").paginate(PaginationConfig=paging)
        classic = self._classic.get_paginator("describe_load_balancers").paginate(PaginationConfig=paging)
        return [
            group["TargetGroupArn"]
            for group in groups.search("TargetGroups[]")
            if group.get("VpcId") == vpc_id and group.get("TargetType") == "instance"
        ] + [
            _CLASSIC + balancer["LoadBalancerName"]
            for balancer in classic.search("LoadBalancerDescriptions[]")
            if balancer.get("VPCId") == vpc_id
        ]

    def targets(self, group: str) -> list[TargetHealth]:
        with tolerating("TargetGroupNotFound", *_NO_SUCH_CLASSIC):
            if group.startswith(_CLASSIC):
                states = self._classic.describe_instance_health(LoadBalancerName=group.removeprefix(_CLASSIC))
                return [TargetHealth(s["InstanceId"], 0, _classic_state(s)) for s in states["InstanceStates"]]
            found = self._api.describe_target_health(TargetGroupArn=group)["TargetHealthDescriptions"]
            return [TargetHealth(t["Target"]["Id"], t["Target"]["Port"], t["TargetHealth"]["State"]) for t in found]
        return []

    def drains_unlisted(self, group: str, instance: str) -> bool:
        """A Classic one may tell of a deregistered instance's open connections only when asked about it by name."""
        if group.startswith(_CLASSIC):
            with tolerating(*_NO_SUCH_CLASSIC):
                states = self._classic.describe_instance_health(**_classic_member(group, instance))["InstanceStates"]
                return any(_classic_state(state) == "draining" for state in states)
        return False

    def deregister(self, group: str, instance: str, port: int) -> None:
        with tolerating("TargetGroupNotFound", "InvalidTarget", *_NO_SUCH_CLASSIC):
            if group.startswith(_CLASSIC):
                self._classic.deregister_instances_from_load_balancer(**_classic_member(group, instance))
            else:
                self._api.deregister_targets(TargetGroupArn=group, Targets=[{"Id": instance, "Port": port}])

    def register(self, group: str, instance: str, port: int) -> None:
        with tolerating("TargetGroupNotFound", "InvalidTarget", *_NO_SUCH_CLASSIC):
            if group.startswith(_CLASSIC):
                self._classic.register_instances_with_load_balancer(**_classic_member(group, instance))
            else:
                self._api.register_targets(TargetGroupArn=group, Targets=[{"Id": instance, "Port": port}])


def _classic_member(group: str, instance: str) -> dict[str, Any]:
    return {"LoadBalancerName": group.removeprefix(_CLASSIC), "Instances": [{"InstanceId": instance}]}


def _classic_state(state: dict[str, str]) -> str:
    description = state.get("Description", "").lower()
    if "in progress" in description:
        return "draining" if "deregistration" in description else "initial"
    if "has not passed" in description:
        return "initial"
    return "healthy" if state["State"] == "InService" else "unhealthy"
