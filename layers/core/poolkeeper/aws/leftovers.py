"""What a cluster's controllers leave in AWS, found by their tags: load balancers, volumes and network interfaces."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from poolkeeper.aws.clients import Adapter, Clients, chunks, filters_of, paged, tags_in
from poolkeeper.aws.errors import tolerating

_CONTROLLER_TAG = "elbv2.k8s.aws/cluster"
_SOURCES = {
    "kubernetes.io/service-name": "Service",
    "service.k8s.aws/stack": "Service",
    "ingress.k8s.aws/stack": "Ingress",
}
_TAGS_PER_CALL = 20
_MADE_FOR_INSTANCE = "node.k8s.amazonaws.com/instance_id"


@dataclass(frozen=True)
class LoadBalancerPart:
    """A load balancer, or something that was made for one."""

    kind: str  # in the order of deletion: load balancer, classic load balancer, target group, security group
    id: str
    source: str | None = None  # Service/namespace/name or Ingress/namespace/name

    def __str__(self) -> str:
        return f"{self.kind} {self.id}"


class Leftovers(Adapter):
    def __init__(self, clients: Clients, cluster: str, vpc_id: str | None) -> None:
        super().__init__(clients)
        self._cluster = cluster
        self._vpc_id = vpc_id
        self._owner_tag = f"kubernetes.io/cluster/{cluster}"

    def balancing(self) -> list[LoadBalancerPart]:
        return [
            *self._tagged("load balancer", "elbv2", "LoadBalancers", "LoadBalancerArn"),
            *self._tagged("classic load balancer", "elb", "LoadBalancerDescriptions", "LoadBalancerName"),
            *self._tagged("target group", "elbv2", "TargetGroups", "TargetGroupArn"),
            *self._security_groups(),
        ]

    def delete(self, item: LoadBalancerPart) -> None:
        """What is still in use stays, for the next try."""
        with tolerating("ResourceInUse", "DependencyViolation", "LoadBalancerNotFound", "InvalidGroup.NotFound"):
            if item.kind == "load balancer":
                self._elbv2.delete_load_balancer(LoadBalancerArn=item.id)
            elif item.kind == "classic load balancer":
                self._elb.delete_load_balancer(LoadBalancerName=item.id)
            elif item.kind == "target group":
                self._elbv2.delete_target_group(TargetGroupArn=item.id)
            else:
                self._revoke_rules_naming(item.id)
                self._ec2.delete_security_group(GroupId=item.id)

    def volumes(self) -> dict[str, str]:
        """Returns each volume's state by its id. A node's own volumes go with the node, and are left out."""
        return {
            volume["VolumeId"]: volume["State"]
            for tag in ({f"tag:{self._owner_tag}": "owned"}, {"tag:KubernetesCluster": self._cluster})
            for volume in self._matching("describe_volumes", "Volumes", tag)
            if volume["State"] != "deleted"
            and not any(attachment.get("DeleteOnTermination") for attachment in volume.get("Attachments", []))
        }

    def delete_volume(self, volume_id: str) -> None:
        with tolerating("InvalidVolume.NotFound", "VolumeInUse"):
            self._ec2.delete_volume(VolumeId=volume_id)

    def profiles_of(self, role_name: str) -> list[str]:
        with tolerating("NoSuchEntity"):
            profiles = paged(self._iam, "list_instance_profiles_for_role", "InstanceProfiles", RoleName=role_name)
            return [profile["Arn"] for profile in profiles]
        return []

    def instances_with(self, profile_arns: Sequence[str]) -> dict[str, dict[str, str]]:
        """Returns the tags of each live instance that has one of these profiles, by instance id."""
        return {
            instance["InstanceId"]: tags_in(instance)
            for arn in profile_arns
            for reservation in self._matching("describe_instances", "Reservations", {"iam-instance-profile.arn": arn})
            for instance in reservation["Instances"]
            if instance["State"]["Name"] not in ("shutting-down", "terminated")
        }

    def _tagged(self, kind: str, service: str, key: str, id_field: str) -> Iterator[LoadBalancerPart]:
        api = self._clients.get(service)
        action = "describe_target_groups" if kind == "target group" else "describe_load_balancers"
        listed = paged(api, action, key)
        ids = [each[id_field] for each in listed if self._vpc_id in (None, each.get("VpcId", each.get("VPCId")))]
        name = "ResourceArn" if service == "elbv2" else id_field
        batches = list(chunks(ids, _TAGS_PER_CALL))
        while batches:
            some, described = batches.pop(), None
            with tolerating("LoadBalancerNotFound", "TargetGroupNotFound"):
                described = api.describe_tags(**{f"{name}s": some})["TagDescriptions"]
            if described is None and len(some) > 1:  # one has just gone, and the others must not pass for gone
                batches += [[each] for each in some]
            for each in described or []:
                tags = tags_in(each)
                if tags.get(self._owner_tag) == "owned" or tags.get(_CONTROLLER_TAG) == self._cluster:
                    sources = (f"{its}/{tags[tag]}" for tag, its in _SOURCES.items() if "/" in tags.get(tag, ""))
                    yield LoadBalancerPart(kind, each[name], next(sources, None))

    def _security_groups(self) -> list[LoadBalancerPart]:
        by_tags = ({f"tag:{self._owner_tag}": "owned"}, {f"tag:{_CONTROLLER_TAG}": self._cluster})
        ids = {
            group["GroupId"]
            for tag in by_tags
            for group in self._matching("describe_security_groups", "SecurityGroups", tag)
            # The cluster's and the nodes' groups have the first tag too.
            if group["GroupName"].startswith("k8s-") and self._vpc_id in (None, group.get("VpcId"))
        }
        return [LoadBalancerPart("security group", each) for each in sorted(ids)]

    def _revoke_rules_naming(self, group_id: str) -> None:
        for group in self._matching("describe_security_groups", "SecurityGroups", {"ip-permission.group-id": group_id}):
            rules: Any = [
                {name: rule[name] for name in ("IpProtocol", "FromPort", "ToPort") if name in rule}
                | {"UserIdGroupPairs": [{"GroupId": group_id}]}
                for rule in group["IpPermissions"]
                if any(pair.get("GroupId") == group_id for pair in rule.get("UserIdGroupPairs", []))
            ]
            with tolerating("InvalidPermission.NotFound"):
                self._ec2.revoke_security_group_ingress(GroupId=group["GroupId"], IpPermissions=rules)

    def _matching(self, action: str, key: str, filters: dict[str, str]) -> list[Any]:
        asked = filters_of({name: [value] for name, value in filters.items()})
        return list(paged(self._ec2, action, key, Filters=asked))


class Interfaces(Adapter):
    """Network interfaces that the VPC CNI left behind, which keep a security group from being deleted."""

    def leaked(self, security_group: str) -> list[str]:
        """Returns the group's detached interfaces that the CNI made for a node. No others are provably a pool's."""
        detached = filters_of({"group-id": [security_group], "status": ["available"]})
        asked = {"Filters": detached, "PaginationConfig": {"PageSize": 1000}}
        return [
            found["NetworkInterfaceId"]
            for found in paged(self._ec2, "describe_network_interfaces", "NetworkInterfaces", **asked)
            if not found.get("RequesterManaged")
            and any(tag["Key"] == _MADE_FOR_INSTANCE for tag in found.get("TagSet", []))
        ]

    def delete(self, interface: str) -> None:
        with tolerating("InvalidNetworkInterfaceID.NotFound"):
            self._ec2.delete_network_interface(NetworkInterfaceId=interface)
