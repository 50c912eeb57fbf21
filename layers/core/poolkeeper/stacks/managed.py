"""A managed pool's stack: a launch template and an EKS node group.

Any new version of the launch template starts EKS's own roll, so it is never changed. Nor is there a DesiredSize once
the group has nodes: every update, and every rollback, would send it again.
"""

from copy import deepcopy
from typing import Any

from poolkeeper.domain import limits
from poolkeeper.domain.names import CLUSTER_TAG, POOL_LABEL, POOL_TAG, node_group_name
from poolkeeper.domain.pool.spec import PoolSpec
from poolkeeper.stacks.foundation import ClusterFoundation
from poolkeeper.stacks.launch import LATEST_VERSION, group_template, launch_template
from poolkeeper.stacks.tags import instance_tags
from poolkeeper.stacks.template import Template, resource, tag_list

TAINT_EFFECTS = {"NoSchedule": "NO_SCHEDULE", "PreferNoSchedule": "PREFER_NO_SCHEDULE", "NoExecute": "NO_EXECUTE"}


def managed_template(
    name: str, spec: PoolSpec, bounds: tuple[int, int], foundation: ClusterFoundation, deployed: Template | None = None
) -> Template:
    launch = (deployed or {}).get("Resources", {}).get("LaunchTemplate") or _launch_template(name, spec, foundation)
    group = {
        "ClusterName": foundation.control_plane.name,
        "NodegroupName": node_group_name(name),
        "NodeRole": foundation.role_for(spec),
        "Subnets": spec.subnet_ids,
        "InstanceTypes": spec.instance_types,
        "CapacityType": "SPOT" if spec.capacity_type == "spot" else "ON_DEMAND",
        "LaunchTemplate": {"Id": {"Ref": "LaunchTemplate"}, "Version": LATEST_VERSION},
        "ScalingConfig": {"MinSize": bounds[0], "MaxSize": min(max(bounds[1], 1), limits.MANAGED_NODES)},
        "Labels": {**spec.labels, POOL_LABEL: spec.name},
        "Taints": [
            {"Key": taint.key, "Effect": TAINT_EFFECTS[taint.effect], **({"Value": taint.value} if taint.value else {})}
            for taint in spec.taints
        ],
        "Tags": {**spec.tags, CLUSTER_TAG: foundation.cluster, POOL_TAG: spec.name},
    }
    node_group, its_name = resource("EKS::Nodegroup", **group), {"Fn::GetAtt": ["Group", "NodegroupName"]}
    return group_template(spec, foundation.cluster, launch, node_group, NodegroupName=its_name)


def with_first_size(template: Template) -> Template:
    """EKS creates a group only with a desired size."""
    first = deepcopy(template)
    first["Resources"]["Group"]["Properties"]["ScalingConfig"] |= {"MinSize": 0, "DesiredSize": 0}
    return first


def _launch_template(name: str, spec: PoolSpec, foundation: ClusterFoundation) -> dict[str, Any]:
    """Without what can change in place: labels come from EKS, and instances' tags from the Auto Scaling group."""
    properties = launch_template(name, spec.model_copy(update={"labels": {}}), foundation)
    untagged = spec.model_copy(update={"tags": {}})
    for tags in properties["LaunchTemplateData"]["TagSpecifications"]:
        if tags["ResourceType"] == "instance":
            tags["Tags"] = tag_list(instance_tags(untagged, foundation.cluster, foundation.control_plane.name))
    return resource("EC2::LaunchTemplate", **properties)
