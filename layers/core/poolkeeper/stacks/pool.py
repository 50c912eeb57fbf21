"""A self-managed pool's stack: a launch template and an Auto Scaling group.

It has no UpdatePolicy, which would end nodes undrained, and no DesiredCapacity, which an update or a rollback
would replay over the autoscaler's. Users' text never passes through Fn::Sub.
"""

from typing import Any

from poolkeeper.domain.pool.spec import PoolSpec
from poolkeeper.stacks.foundation import ClusterFoundation
from poolkeeper.stacks.launch import LATEST_VERSION, group_template, launch_template
from poolkeeper.stacks.tags import group_tags
from poolkeeper.stacks.template import Template, resource, tag_list


def pool_template(
    name: str, spec: PoolSpec, bounds: tuple[int, int], foundation: ClusterFoundation, version_note: str | None = None
) -> Template:
    described = {"VersionDescription": version_note} if version_note else {}
    launch = resource("EC2::LaunchTemplate", **launch_template(name, spec.as_launched, foundation), **described)
    group = resource(
        "AutoScaling::AutoScalingGroup",
        # A fixed name also stops CloudFormation from ever replacing the group.
        AutoScalingGroupName=name,
        MinSize=str(bounds[0]),
        MaxSize=str(bounds[1]),
        VPCZoneIdentifier=spec.subnet_ids,
        Tags=tag_list(group_tags(spec, foundation.cluster, foundation.control_plane.name), PropagateAtLaunch=False),
        **_what_to_launch(spec),
        **({"TargetGroupARNs": spec.target_group_arns} if spec.target_group_arns else {}),
    )
    return group_template(spec, foundation.cluster, launch, group, AutoScalingGroupName={"Ref": "Group"})


def _what_to_launch(spec: PoolSpec) -> dict[str, Any]:
    template = {"LaunchTemplateId": {"Ref": "LaunchTemplate"}, "Version": LATEST_VERSION}
    if not spec.mixed:
        return {"LaunchTemplate": template}
    distribution: dict[str, Any] = {"OnDemandBaseCapacity": 0, "OnDemandPercentageAboveBaseCapacity": 100}
    if spec.capacity_type == "spot":
        distribution |= {"OnDemandPercentageAboveBaseCapacity": 0, "SpotAllocationStrategy": "price-capacity-optimized"}
    if spec.spot_price:
        distribution["SpotMaxPrice"] = spec.spot_price
    overrides = [{"InstanceType": name} for name in spec.instance_types]
    launch = {"LaunchTemplateSpecification": template, "Overrides": overrides}
    return {"MixedInstancesPolicy": {"LaunchTemplate": launch, "InstancesDistribution": distribution}}
