"""A pool's own role and security group, in a stack that outlives the pool's groups."""

from typing import Any

from poolkeeper.domain.names import CLUSTER_TAG, POOL_TAG
from poolkeeper.domain.pool.files import folder
from poolkeeper.domain.pool.ingress import IngressRule, parse_rules
from poolkeeper.domain.pool.spec import PoolSpec
from poolkeeper.stacks.foundation import ClusterFoundation
from poolkeeper.stacks.iam import access_entry, allow, arn_of, instance_profile, node_role
from poolkeeper.stacks.template import Resource, Template, resource, tag_list, template_of

_GROUP_ID = {"Fn::GetAtt": ["SecurityGroup", "GroupId"]}


def identity_template(
    spec: PoolSpec, foundation: ClusterFoundation, deployed: Template | None = None
) -> Template | None:
    """What the stack has and the spec does not use stays as it is: nodes of another spec may still be using it."""
    resources: dict[str, Resource] = {}
    outputs: dict[str, Any] = {}
    tags = {CLUSTER_TAG: foundation.cluster, POOL_TAG: spec.name}
    if spec.own_role or "NodeRoleArn" in foundation.own:
        plane = foundation.control_plane
        file_access, policies = _file_access(spec, foundation), spec.node_policy_arns or []
        resources["NodeRole"] = node_role(plane, foundation.rules, tags, file_access, policies)
        resources["InstanceProfile"] = instance_profile("NodeRole", foundation.rules)
        resources["NodeEntry"] = access_entry(plane, "NodeRole", Type=f"EC2_{spec.kubernetes_os.upper()}")
        outputs |= {"NodeRoleArn": arn_of("NodeRole"), "InstanceProfileArn": arn_of("InstanceProfile")}
    if spec.own_security_group or "SecurityGroupId" in foundation.own:
        resources |= _security_group(spec, foundation, tags)
        outputs["SecurityGroupId"] = _GROUP_ID
    unused = {"NodeRole": not spec.own_role, "SecurityGroup": not spec.own_security_group}
    earlier = (deployed or {}).get("Resources", {})
    resources |= {name: kept for name, kept in earlier.items() if unused.get(name, name not in resources)}
    description = f"Identity of node pool {spec.name} of cluster {foundation.cluster}. The pool's nodes depend on it."
    return template_of(description, resources, **outputs) if resources else None


def _file_access(spec: PoolSpec, foundation: ClusterFoundation) -> list[dict[str, Any]]:
    if not foundation.files:
        return []
    bucket = f"arn:{foundation.partition}:s3:::{foundation.files.bucket}"
    folders = [f"{bucket}/{folder(spec.name, encrypted)}*" for encrypted in (False, True)]
    # The key's own policy narrows this to the pool's folder.
    decrypt = [allow(Action="kms:Decrypt", Resource=foundation.files.key_arn)] if foundation.files.key_arn else []
    return [allow(Action="s3:GetObject", Resource=folders), *decrypt]


def _security_group(spec: PoolSpec, foundation: ClusterFoundation, tags: dict[str, str]) -> dict[str, Resource]:
    group = {
        "GroupDescription": f"Nodes of pool {spec.name} of cluster {foundation.cluster}",
        "VpcId": foundation.control_plane.vpc_id,
        "SecurityGroupIngress": [_permission(rule) for text in spec.ingress or [] for rule in parse_rules(text)],
        # Without a rule EC2 would allow all egress, and undo any limits of the cluster's group.
        "SecurityGroupEgress": [{"IpProtocol": "-1", "CidrIp": "127.0.0.1/32"}],
        # No kubernetes.io/cluster tag: load balancer controllers want exactly one such group on a node.
        "Tags": tag_list({"Name": f"{foundation.cluster}-{spec.name}", **spec.tags, **tags}),
    }
    resources = {"SecurityGroup": resource("EC2::SecurityGroup", **group)}
    if spec.efa:
        for direction, peer in (("Ingress", "SourceSecurityGroupId"), ("Egress", "DestinationSecurityGroupId")):
            rule = {"GroupId": _GROUP_ID, "IpProtocol": "-1", peer: _GROUP_ID}
            resources[f"Efa{direction}"] = resource(f"EC2::SecurityGroup{direction}", **rule)
    return resources


def _permission(rule: IngressRule) -> dict[str, Any]:
    source = "CidrIp" if rule.network.version == 4 else "CidrIpv6"
    ports = {"FromPort": rule.first_port, "ToPort": rule.last_port}
    return {"IpProtocol": rule.protocol, **ports, source: str(rule.network)}
