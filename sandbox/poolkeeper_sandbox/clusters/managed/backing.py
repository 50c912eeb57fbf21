"""What EKS makes for a node group: access entry, instance profile, launch template and Auto Scaling group."""

import base64
from contextlib import suppress
from typing import Any

from moto.ec2.utils import parse_user_data
from moto.eks.exceptions import InvalidRequestException, ResourceInUseException
from moto.iam.models import iam_backends

from poolkeeper_sandbox.clusters.cluster import Cluster
from poolkeeper_sandbox.clusters.eks.access import AccessEntries
from poolkeeper_sandbox.clusters.managed.nodegroup import SIZES, Nodegroup
from poolkeeper_sandbox.clusters.managed.rules import eks_image, template_data
from poolkeeper_sandbox.clusters.user_data.merging import is_multipart, merged_user_data
from poolkeeper_sandbox.clusters.workers.kubelet_settings import KubeletSettings
from poolkeeper_sandbox.compute.calls import AwsError, Document, tag_list
from poolkeeper_sandbox.compute.ec2.network import backend
from poolkeeper_sandbox.compute.ec2.public_images import FAMILIES
from poolkeeper_sandbox.compute.roles import find_role
from poolkeeper_sandbox.compute.scaling.hooks import LAUNCHING, TERMINATING
from poolkeeper_sandbox.compute.scaling.service import AutoScaling

LAUNCH_HOOK = "Launch-LC-Hook"
TERMINATE_HOOK = "Terminate-LC-Hook"


def build(nodegroup: Nodegroup, cluster: Cluster, scaling: AutoScaling) -> None:
    settings = nodegroup.settings
    _admit_role(nodegroup)
    role = find_role(settings["nodeRole"])
    _iam(nodegroup).create_instance_profile(nodegroup.own_name, "/", [role.name] if role else [])
    add_template_version(nodegroup, cluster)
    tags = {
        **_identity_tags(nodegroup),
        "k8s.io/cluster-autoscaler/enabled": "true",
        f"k8s.io/cluster-autoscaler/{cluster.id.name}": "owned",
        f"kubernetes.io/cluster/{cluster.id.name}": "owned",
    }
    hook = {"HeartbeatTimeout": 1_800, "DefaultResult": "CONTINUE"}
    params = {
        "AutoScalingGroupName": f"eks-{nodegroup.name}-{nodegroup.id}",
        **{SIZES[name]: size for name, size in settings["scalingConfig"].items()},
        "VPCZoneIdentifier": ",".join(settings["subnets"]),
        "MixedInstancesPolicy": instances_policy(nodegroup),
        "CapacityRebalance": True,
        "HealthCheckGracePeriod": 15,
        "TerminationPolicies": ["AllocationStrategy", "OldestLaunchTemplate", "OldestInstance"],
        "Tags": [tag | {"PropagateAtLaunch": True} for tag in tag_list(tags)],
        "LifecycleHookSpecificationList": [
            hook | {"LifecycleHookName": LAUNCH_HOOK, "LifecycleTransition": LAUNCHING},
            hook | {"LifecycleHookName": TERMINATE_HOOK, "LifecycleTransition": TERMINATING},
        ],
    }
    nodegroup.group = scaling.create(nodegroup.place, params)


def remove(nodegroup: Nodegroup) -> None:
    """The access entry stays."""
    _iam(nodegroup).instance_profiles.pop(nodegroup.own_name, None)
    if nodegroup.template_id in (ec2 := backend(nodegroup.place)).launch_templates:
        ec2.delete_launch_template(None, nodegroup.template_id)


def add_template_version(nodegroup: Nodegroup, cluster: Cluster) -> None:
    """The group launches from EKS's own copy of the user's template."""
    ec2, data = backend(nodegroup.place), _launch_data(nodegroup, cluster)
    if nodegroup.template_id is None:
        tags = {"launch-template": _identity_tags(nodegroup)}
        nodegroup.template_id = ec2.create_launch_template(nodegroup.own_name, None, data, tags).id
        nodegroup.template_version = 1
    else:
        nodegroup.template_version = ec2.get_launch_template(nodegroup.template_id).create_version(data, None).number


def instances_policy(nodegroup: Nodegroup) -> Document:
    settings = nodegroup.settings
    template = backend(nodegroup.place).get_launch_template(nodegroup.template_id)
    types = settings.get("instanceTypes") or [template.get_version(nodegroup.template_version).data["InstanceType"]]
    specification = {"LaunchTemplateId": nodegroup.template_id, "Version": str(nodegroup.template_version)}
    return {
        "LaunchTemplate": {
            "LaunchTemplateSpecification": specification,
            "Overrides": [{"InstanceType": name} for name in types],
        },
        "InstancesDistribution": {
            "OnDemandAllocationStrategy": "prioritized",
            "OnDemandBaseCapacity": 0,
            "OnDemandPercentageAboveBaseCapacity": 0 if settings["capacityType"] == "SPOT" else 100,
            "SpotAllocationStrategy": "price-capacity-optimized",
        },
    }


def _iam(nodegroup: Nodegroup) -> Any:
    return iam_backends[nodegroup.place.account][nodegroup.place.partition]


def _identity_tags(nodegroup: Nodegroup) -> dict[str, str]:
    return {"eks:cluster-name": nodegroup.cluster.name, "eks:nodegroup-name": nodegroup.name}


def _admit_role(nodegroup: Nodegroup) -> None:
    """An entry that is there is left as it is, whatever its type. EKS cannot tell that a custom image is Windows."""
    kind = "EC2_WINDOWS" if nodegroup.settings["amiType"].startswith("WINDOWS") else "EC2_LINUX"
    with suppress(ResourceInUseException, InvalidRequestException):
        entries = AccessEntries(nodegroup.cluster.account, nodegroup.cluster.region, nodegroup.cluster.name)
        entry = entries.draft(nodegroup.settings["nodeRole"], kind, {})
        entry.identify_as(None, [])
        entries.add(entry)


def _launch_data(nodegroup: Nodegroup, cluster: Cluster) -> Document:
    settings = nodegroup.settings
    data: Document = template_data(nodegroup.place, settings) | {"IamInstanceProfile": {"Name": nodegroup.own_name}}
    interfaces = data.get("NetworkInterfaces", [])
    if not data.get("SecurityGroupIds") and not any(interface.get("Groups") for interface in interfaces):
        first, *others = interfaces or [{"DeviceIndex": 0}]
        data["NetworkInterfaces"] = [first | {"Groups": [cluster.security_group_id]}, *others]
    if key := settings.get("remoteAccess", {}).get("ec2SshKey"):
        data["KeyName"] = key
    if data.get("ImageId"):
        return data
    image = eks_image(nodegroup.place, settings["amiType"], settings["version"])
    if "diskSize" in settings:
        device = list(FAMILIES[image.family].volumes)[-1]
        data["BlockDeviceMappings"] = [{"DeviceName": device, "Ebs": {"VolumeSize": settings["diskSize"]}}]
    kubelet = KubeletSettings(
        nodegroup.labels | {"eks.amazonaws.com/nodegroup-image": image.id}, nodegroup.taints, None
    )
    try:
        own = base64.b64decode(str(data.get("UserData") or "")).decode()
        if own and image.family in ("al2", "al2023") and not is_multipart(own):
            raise ValueError("User data was not in the MIME multipart format.")
        if image.family == "windows":
            own = own.replace("<powershell>", "").replace("</powershell>", "")
        user_data = merged_user_data(image.family, own, cluster.address, kubelet)
    except ValueError as error:
        raise AwsError("Ec2LaunchTemplateInvalidConfiguration", str(error)) from None
    return data | {"ImageId": image.id, "UserData": parse_user_data(base64.b64encode(user_data).decode())}
