"""A Karpenter pool's objects: its EC2NodeClass, its NodePool, and the NodeClaims of a surge."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from poolkeeper.domain.cluster.records import StackRef
from poolkeeper.domain.inventory.workloads import Pod
from poolkeeper.domain.names import CLUSTER_TAG, CONFIG_TAG, NODE_POOL_LABEL, POOL_LABEL
from poolkeeper.domain.pool.karpenter_fields import Disruption, KarpenterFields
from poolkeeper.domain.pool.kubelet import KNOWN_TO_KARPENTER
from poolkeeper.domain.pool.spec import PoolSpec
from poolkeeper.domain.resolve.karpenter_rules import node_requirements
from poolkeeper.stacks.boot import al2023, bottlerocket, ubuntu, windows
from poolkeeper.stacks.boot.kubelet import kubelet_config
from poolkeeper.stacks.foundation import ClusterFoundation
from poolkeeper.stacks.launch import block_devices
from poolkeeper.stacks.tags import shared_tags

Manifest = dict[str, Any]
# held: Karpenter disrupts no node. closed: nor does it launch one.
DisruptionMode = Literal["free", "held", "closed"]

_API = "karpenter.sh/v1"
_ZONE = "topology.kubernetes.io/zone"
_KARPENTERS_BUDGET = {"nodes": "10%"}
_EBS = {
    "VolumeType": "volumeType",
    "DeleteOnTermination": "deleteOnTermination",
    "Encrypted": "encrypted",
    "KmsKeyId": "kmsKeyID",
    "Iops": "iops",
    "Throughput": "throughput",
}


def node_class(name: str, spec: PoolSpec, foundation: ClusterFoundation) -> Manifest:
    tags = shared_tags(spec, foundation.cluster, foundation.control_plane.name)
    del tags[f"kubernetes.io/cluster/{foundation.control_plane.name}"]  # Karpenter sets it, and lets nobody else
    head = _head("karpenter.k8s.aws/v1", "EC2NodeClass", name, spec, foundation.cluster)
    return head | {"spec": node_class_spec(spec, foundation) | {"tags": tags}}


def node_pool(name: str, spec: PoolSpec, cluster: str, mode: DisruptionMode) -> Manifest:
    asked = spec.karpenter or KarpenterFields()
    disruption = {"consolidateAfter": "0s"} | (asked.disruption or Disruption()).wire()
    # Drifted nodes are ours to replace: Karpenter would do it without a canary, a gate or a way back.
    resting = [*(disruption.get("budgets") or [_KARPENTERS_BUDGET]), {"nodes": "0", "reasons": ["Drifted"]}]
    fields = {
        "template": _template(name, spec),
        "disruption": disruption | {"budgets": resting if mode == "free" else [{"nodes": "0"}]},
        "limits": {"cpu": "0"} if mode == "closed" else asked.limits,
        "weight": asked.weight,
    }
    return _head(_API, "NodePool", name, spec, cluster) | {"spec": {k: v for k, v in fields.items() if v}}


def node_claim(
    name: str, pool: StackRef, spec: PoolSpec, zone: str, requests: Mapping[str, str], labels: Mapping[str, str]
) -> Manifest:
    """Karpenter launches a claim that others make, but copies nothing to it from the NodePool."""
    template = _template(pool.name, spec)
    owner = {"apiVersion": _API, "kind": "NodePool", "name": pool.name, "uid": pool.id}
    metadata = template["metadata"] | {"name": name, "ownerReferences": [owner]}
    metadata["labels"] = {**labels, **metadata["labels"], NODE_POOL_LABEL: pool.name}
    anywhere = [rule for rule in template["spec"]["requirements"] if rule["key"] != _ZONE]
    here = {"key": _ZONE, "operator": "In", "values": [zone]}
    claim = template["spec"] | {"requirements": [*anywhere, here], "resources": {"requests": dict(requests)}}
    return {"apiVersion": _API, "kind": "NodeClaim", "metadata": metadata, "spec": claim}


def requests_of(nodes: Iterable[Sequence[Pod]]) -> dict[str, str]:
    """Those of the fullest node. The largest of each resource over all nodes might fit no instance type."""

    def total(pods: Sequence[Pod]) -> tuple[int, int, int, int]:
        needs = [pod.needs for pod in pods if not pod.finished]
        return sum(n.gpus for n in needs), sum(n.millicpu for n in needs), sum(n.memory_mib for n in needs), len(needs)

    gpus, millicpu, memory, pods = max(map(total, nodes), default=(0, 0, 0, 0))
    amounts = {"nvidia.com/gpu": (gpus, ""), "cpu": (millicpu, "m"), "memory": (memory, "Mi"), "pods": (pods, "")}
    return {name: f"{amount}{unit}" for name, (amount, unit) in amounts.items() if amount}


def _head(version: str, kind: str, name: str, spec: PoolSpec, cluster: str) -> Manifest:
    labels = {CLUSTER_TAG: cluster, POOL_LABEL: spec.name, "app.kubernetes.io/managed-by": "poolkeeper"}
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name, "labels": labels}}


def _template(name: str, spec: PoolSpec) -> Manifest:
    return {
        "metadata": {"labels": {**spec.labels, POOL_LABEL: spec.name}, "annotations": {CONFIG_TAG: spec.config_hash}},
        "spec": {
            "nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": name},
            "requirements": [rule.wire() for rule in node_requirements(spec)],
            "taints": [taint.model_dump(exclude_defaults=True) for taint in spec.taints],
            # Its own default ends every node after 720 hours, whatever the budgets say.
            "expireAfter": (spec.karpenter and spec.karpenter.expire_after) or "Never",
        },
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
        "blockDeviceMappings": block_device_mappings(spec),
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


def block_device_mappings(spec: PoolSpec) -> list[dict[str, Any]]:
    return [_mapping(device, n == 0) for n, device in enumerate(block_devices(spec))]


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
