"""What other tools have made for a cluster: eksctl's stacks, managed node groups and Auto Scaling groups."""

import base64
import re
from dataclasses import replace
from typing import Any

from poolkeeper.aws.clients import Adapter, filters_of, paged, tags_in
from poolkeeper.aws.eks import described_node_groups
from poolkeeper.aws.errors import tolerating
from poolkeeper.domain.adoption.groups import Disk, EksctlStack, EksNodeGroup, LaunchSettings

_CLUSTER_TAGS = ("alpha.eksctl.io/cluster-name", "eksctl.cluster.k8s.io/v1alpha1/cluster-name")
_GROUP_TAGS = (
    "alpha.eksctl.io/nodegroup-name",
    "eksctl.io/v1alpha2/nodegroup-name",
    "eksctl.cluster.k8s.io/v1alpha1/nodegroup-id",
)
_EFFECTS = {"NO_SCHEDULE": "NoSchedule", "PREFER_NO_SCHEDULE": "PreferNoSchedule", "NO_EXECUTE": "NoExecute"}


class Discovery(Adapter):
    def eksctl_stacks(self, eks_name: str) -> list[EksctlStack]:
        found = []
        # The first releases tagged nothing, and these were their names.
        untagged = {f"eksctl-{eks_name}-nodegroup-0": "legacy-nodegroup-0"}
        untagged |= {f"{prefix}-{eks_name}-DefaultNodeGroup": "legacy-default" for prefix in ("EKS", "eksctl")}
        for stack in paged(self._cfn, "describe_stacks", "Stacks"):
            name, tags = stack["StackName"], tags_in(stack)
            owners = {tags[key] for key in _CLUSTER_TAGS if key in tags}
            if stack["StackStatus"] != "DELETE_COMPLETE" and (eks_name in owners or (not owners and name in untagged)):
                group = next((tags[key] for key in _GROUP_TAGS if key in tags), untagged.get(name))
                managed = tags.get("alpha.eksctl.io/nodegroup-type") == "managed"
                found.append(EksctlStack(name, stack["StackStatus"], group, managed))
        return found

    def node_groups(self, eks_name: str) -> list[EksNodeGroup]:
        return list(map(_node_group, described_node_groups(self._eks, eks_name)))

    def group_names(self, eks_name: str) -> list[str]:
        tagged = filters_of({"tag-key": [f"kubernetes.io/cluster/{eks_name}"]})
        pages = self._autoscaling.get_paginator("describe_auto_scaling_groups").paginate(Filters=tagged)
        return list(pages.search("AutoScalingGroups[].AutoScalingGroupName"))

    def launch_settings(self, name: str, with_role: bool = True) -> LaunchSettings | None:
        """None if the group, or what it launches from, is gone."""
        groups: Any = self._autoscaling.describe_auto_scaling_groups(AutoScalingGroupNames=[name])["AutoScalingGroups"]
        if not groups or (data := self._launch_data(group := groups[0])) is None:
            return None
        found = settings_of(data, group)
        return replace(found, role=self._role_in(found.profile)) if with_role else found

    def _role_in(self, profile: str | None) -> str | None:
        with tolerating("NoSuchEntity"):
            if profile:
                found = self._iam.get_instance_profile(InstanceProfileName=profile.rpartition("/")[2])
                return next((role["Arn"] for role in found["InstanceProfile"]["Roles"]), None)
        return None

    def _launch_data(self, group: Any) -> Any:
        if name := group.get("LaunchConfigurationName"):
            reply = self._autoscaling.describe_launch_configurations(LaunchConfigurationNames=[name])
            return next(map(_as_template, reply["LaunchConfigurations"]), None)
        mixed = group.get("MixedInstancesPolicy")
        template = group.get("LaunchTemplate") or mixed["LaunchTemplate"]["LaunchTemplateSpecification"]
        with tolerating("InvalidLaunchTemplateId.NotFound", "InvalidLaunchTemplateId.VersionNotFound"):
            found = self._ec2.describe_launch_template_versions(
                LaunchTemplateId=template["LaunchTemplateId"], Versions=[template.get("Version", "$Default")]
            )
            return found["LaunchTemplateVersions"][0]["LaunchTemplateData"]
        return None


def settings_of(data: Any, group: Any = None) -> LaunchSettings:
    """From a launch template's data, and from what its group overrides."""
    group = group or {}
    mixed = group.get("MixedInstancesPolicy", {})
    types = mixed.get("LaunchTemplate", {}).get("Overrides", [])
    overrides = [each["InstanceType"] for each in types if "InstanceType" in each]
    market, interfaces = data.get("InstanceMarketOptions", {}), data.get("NetworkInterfaces", [])
    shares, metadata = mixed.get("InstancesDistribution", {}), data.get("MetadataOptions", {})
    on_demand = 0 if market.get("MarketType") == "spot" else shares.get("OnDemandPercentageAboveBaseCapacity", 100)
    reservation = data.get("CapacityReservationSpecification", {}).get("CapacityReservationTarget", {})
    security_groups = [*data.get("SecurityGroupIds", []), *(g for i in interfaces for g in i.get("Groups", []))]
    return LaunchSettings(
        image=data["ImageId"] if re.fullmatch("ami-[0-9a-f]+", data.get("ImageId", "")) else None,
        instance_types=tuple(overrides or filter(None, [data.get("InstanceType")])),
        on_demand_percent=max(on_demand, min(shares.get("OnDemandBaseCapacity", 0), 1)),
        spot_price=shares.get("SpotMaxPrice") or market.get("SpotOptions", {}).get("MaxPrice"),
        disks={d["DeviceName"]: _disk(d["Ebs"]) for d in data.get("BlockDeviceMappings", []) if "Ebs" in d},
        security_groups=tuple(dict.fromkeys(security_groups)),
        profile=next(iter(data.get("IamInstanceProfile", {}).values()), None),
        key_name=data.get("KeyName"),
        hop_limit=metadata.get("HttpPutResponseHopLimit", 1),
        tokens_required=metadata.get("HttpTokens") == "required",
        monitoring=data.get("Monitoring", {}).get("Enabled", False),
        placement_group=group.get("PlacementGroup") or data.get("Placement", {}).get("GroupName"),
        reservation=next(iter(reservation.values()), None),
        efa=any(interface.get("InterfaceType", "").startswith("efa") for interface in interfaces),
        tags=next((tags_in(s) for s in data.get("TagSpecifications", []) if s["ResourceType"] == "instance"), {}),
        user_data=base64.b64decode(data.get("UserData", "")),
    )


def _node_group(group: Any) -> EksNodeGroup:
    behind = group.get("resources", {}).get("autoScalingGroups", [])
    return EksNodeGroup(
        name=group["nodegroupName"],
        status=group["status"],
        group=behind[0]["name"] if behind else None,
        role_arn=group["nodeRole"],
        labels=group.get("labels", {}),
        taints=tuple(f"{t['key']}={t.get('value', '')}:{_EFFECTS[t['effect']]}" for t in group.get("taints", [])),
        tags=group.get("tags", {}),
    )


def _as_template(configuration: Any) -> Any:
    price = configuration.get("SpotPrice")
    return configuration | {
        "SecurityGroupIds": configuration.get("SecurityGroups", []),
        "IamInstanceProfile": {"Name": configuration.get("IamInstanceProfile")},
        "Monitoring": configuration.get("InstanceMonitoring", {}),
        "InstanceMarketOptions": {"MarketType": "spot", "SpotOptions": {"MaxPrice": price}} if price else {},
    }


def _disk(ebs: Any) -> Disk:
    speeds = ebs.get("Iops"), ebs.get("Throughput")
    return Disk(ebs.get("VolumeSize"), ebs.get("VolumeType"), *speeds, ebs.get("Encrypted", False), ebs.get("KmsKeyId"))
