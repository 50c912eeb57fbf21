"""A pool's nodes in the terms of Karpenter's EC2NodeClass."""

from typing import Any

from poolkeeper.domain.pool.kubelet import KNOWN_TO_KARPENTER
from poolkeeper.domain.pool.spec import PoolSpec
from poolkeeper.stacks.boot import al2023, bottlerocket, ubuntu, windows
from poolkeeper.stacks.boot.kubelet import kubelet_config
from poolkeeper.stacks.foundation import ClusterFoundation
from poolkeeper.stacks.launch import block_devices

_EBS = {
    "VolumeType": "volumeType",
    "DeleteOnTermination": "deleteOnTermination",
    "Encrypted": "encrypted",
    "KmsKeyId": "kmsKeyID",
    "Iops": "iops",
    "Throughput": "throughput",
}


def node_class_spec(spec: PoolSpec, foundation: ClusterFoundation) -> dict[str, Any]:
    """All of it but the tags."""
    config = kubelet_config(spec)
    known = {name: value for name, value in config.items() if name in KNOWN_TO_KARPENTER}
    family, user_data = _boot(spec, foundation, {name: value for name, value in config.items() if name not in known})
    fields = {
        "amiFamily": family,
        "amiSelectorTerms": [{"id": spec.image}],
        "userData": user_data,
        "kubelet": known,
        "instanceProfile": foundation.profile_for(spec).rpartition("/")[2],
        "subnetSelectorTerms": [{"id": subnet} for subnet in spec.subnet_ids],
        "securityGroupSelectorTerms": [{"id": group} for group in foundation.security_groups_for(spec)],
        "blockDeviceMappings": [_mapping(device, n == 0) for n, device in enumerate(block_devices(spec))],
        "metadataOptions": {
            "httpEndpoint": "enabled",
            "httpTokens": "required",
            "httpPutResponseHopLimit": spec.metadata_hop_limit or 1,
            "httpProtocolIPv6": "enabled" if foundation.control_plane.ipv6 else "disabled",
        },
        "instanceStorePolicy": spec.use_instance_store and "RAID0",
        "detailedMonitoring": spec.detailed_monitoring,
        "placementGroupSelector": spec.placement_group and {"name": spec.placement_group},
        "capacityReservationSelectorTerms": spec.capacity_reservation and [{"id": spec.capacity_reservation}],
    }
    return {name: value for name, value in fields.items() if value}


def _boot(spec: PoolSpec, foundation: ClusterFoundation, other_settings: dict[str, Any]) -> tuple[str, str]:
    """Karpenter adds the cluster, labels, taints and the kubelet settings that it knows, except under Custom."""
    if spec.system == "al2023":
        config = al2023.as_node_config({"kubelet": {"config": other_settings}}) if other_settings else None
        return "AL2023", al2023.multipart(spec, foundation, config)
    if spec.system == "bottlerocket":
        return "Bottlerocket", bottlerocket.settings_text(spec, other_settings, {})
    if spec.system == "windows":
        return spec.image_family.removesuffix("-full").title(), "\n".join(windows.preparation(spec, foundation))
    return "Custom", ubuntu.user_data(spec, foundation)


def _mapping(device: dict[str, Any], holds_pods: bool) -> dict[str, Any]:
    ebs = {ours: device["Ebs"][theirs] for theirs, ours in _EBS.items() if theirs in device["Ebs"]}
    mapping = {"deviceName": device["DeviceName"], "ebs": {"volumeSize": f"{device['Ebs']['VolumeSize']}Gi", **ebs}}
    return mapping | {"rootVolume": True} if holds_pods else mapping
