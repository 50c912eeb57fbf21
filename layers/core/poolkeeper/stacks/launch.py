"""A launch template's data, for a self-managed or a managed group."""

import base64
from typing import Any

from poolkeeper.domain.names import CLUSTER_TAG
from poolkeeper.domain.pool.spec import BOTTLEROCKET_DATA_DEVICE, PoolSpec
from poolkeeper.stacks.boot import al2023, bottlerocket, ubuntu, windows
from poolkeeper.stacks.foundation import ClusterFoundation
from poolkeeper.stacks.tags import instance_tags, shared_tags
from poolkeeper.stacks.template import Resource, Template, tag_list, template_of

LATEST_VERSION = {"Fn::GetAtt": ["LaunchTemplate", "LatestVersionNumber"]}
_WRITERS = {
    "al2023": al2023.user_data,
    "bottlerocket": bottlerocket.user_data,
    "ubuntu": ubuntu.user_data,
    "windows": windows.user_data,
}


def group_template(spec: PoolSpec, cluster: str, launch: Resource, group: Resource, **outputs: Any) -> Template:
    """The stack of a self-managed or a managed pool: a launch template, and the group that launches from it."""
    description = f"Node pool {spec.name} of cluster {cluster}. Change it through Poolkeeper."
    resources = {"LaunchTemplate": launch, "Group": group}
    return template_of(description, resources, **outputs, LaunchTemplateId={"Ref": "LaunchTemplate"})


def launch_template(name: str, spec: PoolSpec, foundation: ClusterFoundation) -> dict[str, Any]:
    """The resource's properties. A stack's tags do not reach it, and the service role may change it only if tagged."""
    tags = [{"ResourceType": "launch-template", "Tags": tag_list({CLUSTER_TAG: foundation.cluster})}]
    return {"LaunchTemplateName": name, "LaunchTemplateData": launch_data(spec, foundation), "TagSpecifications": tags}


def launch_data(spec: PoolSpec, foundation: ClusterFoundation) -> dict[str, Any]:
    cluster = foundation.control_plane
    hops = spec.metadata_hop_limit or 1
    metadata = {"HttpEndpoint": "enabled", "HttpTokens": "required", "HttpPutResponseHopLimit": hops}
    # An account's default may turn this on, and EC2 then refuses our tags, whose keys have slashes.
    metadata["InstanceMetadataTags"] = "disabled"
    data = {
        "ImageId": spec.image,
        **_network(spec, foundation),
        "BlockDeviceMappings": block_devices(spec),
        "MetadataOptions": {**metadata, "HttpProtocolIpv6": "enabled"} if cluster.ipv6 else metadata,
        "UserData": base64.b64encode(user_data(spec, foundation)).decode(),
        "TagSpecifications": [
            {"ResourceType": "instance", "Tags": tag_list(instance_tags(spec, foundation.cluster, cluster.name))},
            {"ResourceType": "volume", "Tags": tag_list(shared_tags(spec, foundation.cluster, cluster.name))},
        ],
        "KeyName": spec.key_name,
        "Monitoring": spec.detailed_monitoring and {"Enabled": True},
        "Placement": spec.placement_group and {"GroupName": spec.placement_group},
        "CapacityReservationSpecification": spec.capacity_reservation and _reservation(spec.capacity_reservation),
    }
    if not spec.traits.in_node_group:  # EKS takes the types and the role from the node group, and refuses them here
        data |= {"InstanceType": spec.instance_types[0], "IamInstanceProfile": {"Arn": foundation.profile_for(spec)}}
    return {name: value for name, value in data.items() if value}


def block_devices(spec: PoolSpec) -> list[dict[str, Any]]:
    """The first is the volume that holds images and pods' data."""
    main = BOTTLEROCKET_DATA_DEVICE if spec.os_volume_size else spec.root_device
    volumes = {main: _ebs(spec, spec.volume_type, spec.volume_size, spec.volume_iops, spec.volume_throughput)}
    if spec.os_volume_size:
        volumes[spec.root_device] = _ebs(spec, "gp3", spec.os_volume_size, None, None)
    for extra in spec.additional_volumes or []:
        volumes[extra.device_name] = _ebs(spec, extra.type, extra.size, extra.iops, extra.throughput)
    return [{"DeviceName": device, "Ebs": volume} for device, volume in volumes.items()]


def _ebs(spec: PoolSpec, kind: str, size: int, iops: int | None, throughput: int | None) -> dict[str, Any]:
    if kind in ("io1", "io2"):
        iops = iops or min(3000, 50 * size)  # these types have no default; this is gp3's baseline
    volume = {
        "VolumeSize": size,
        "VolumeType": kind,
        "DeleteOnTermination": True,
        "Encrypted": spec.volume_encryption.enabled,
        "KmsKeyId": spec.volume_encryption.encryption_key_arn,
        "Iops": iops,
        "Throughput": throughput,
    }
    return {name: value for name, value in volume.items() if value}


def _network(spec: PoolSpec, foundation: ClusterFoundation) -> dict[str, Any]:
    groups = foundation.security_groups_for(spec)
    if not spec.efa_interfaces:
        return {"SecurityGroupIds": groups}
    common = {"Groups": groups, "DeleteOnTermination": True}
    interfaces = [
        {"NetworkCardIndex": one.card, "DeviceIndex": one.device, "InterfaceType": one.type, **common}
        for one in spec.interfaces
    ]
    return {"NetworkInterfaces": interfaces}


def _reservation(choice: str) -> dict[str, Any]:
    if choice in ("open", "none"):
        return {"CapacityReservationPreference": choice}
    target = "CapacityReservationId" if choice.startswith("cr-") else "CapacityReservationResourceGroupArn"
    return {"CapacityReservationTarget": {target: choice}}


def user_data(spec: PoolSpec, foundation: ClusterFoundation) -> bytes:
    return _WRITERS[spec.system](spec, foundation).encode()
