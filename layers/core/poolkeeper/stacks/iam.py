"""The IAM parts of our stacks: roles and policies, and a node role's instance profile and access entry."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from poolkeeper.domain.pool.facts import ControlPlane
from poolkeeper.stacks.template import Resource, resource, tag_list

_POLICIES = ("AmazonEKSWorkerNodePolicy", "AmazonEC2ContainerRegistryPullOnly", "AmazonEKS_CNI_Policy")
# Run Command and nothing more: AmazonSSMManagedInstanceCore would also let every node read every parameter.
_RUN_COMMAND = [
    "ssm:UpdateInstanceInformation",
    *("ssmmessages:CreateControlChannel", "ssmmessages:OpenControlChannel"),
    *("ec2messages:AcknowledgeMessage", "ec2messages:DeleteMessage", "ec2messages:FailMessage"),
    *("ec2messages:GetEndpoint", "ec2messages:GetMessages", "ec2messages:SendReply"),
]


@dataclass(frozen=True)
class RoleRules:
    """What a deployment demands of every role that its stacks make."""

    path: str = "/poolkeeper-clusters/"
    boundary_arn: str | None = None
    tags: Mapping[str, str] = field(default_factory=dict)

    def role(self, trust: dict[str, Any], tags: dict[str, str], **properties: Any) -> dict[str, Any]:
        bounded = {"PermissionsBoundary": self.boundary_arn} if self.boundary_arn else {}
        own = {"Path": self.path, "AssumeRolePolicyDocument": trust, "Tags": tag_list({**self.tags, **tags})}
        return resource("IAM::Role", **own, **bounded, **properties)


def allow(**statement: Any) -> dict[str, Any]:
    return {"Effect": "Allow", **statement}


def policy(*statements: dict[str, Any]) -> dict[str, Any]:
    return {"Version": "2012-10-17", "Statement": list(statements)}


def trusting(roles: str) -> dict[str, Any]:
    """The trust policy for the roles that match an ARN pattern."""
    _, partition, _, _, account, _ = roles.split(":", 5)
    root, matching = f"arn:{partition}:iam::{account}:root", {"ArnLike": {"aws:PrincipalArn": roles}}
    return policy(allow(Principal={"AWS": root}, Action="sts:AssumeRole", Condition=matching))


def arn_of(logical_id: str) -> dict[str, list[str]]:
    return {"Fn::GetAtt": [logical_id, "Arn"]}


def node_role(
    cluster: ControlPlane,
    rules: RoleRules,
    tags: dict[str, str],
    file_access: Sequence[dict[str, Any]],
    extra_policies: Sequence[str] = (),
) -> Resource:
    partition = cluster.arn.split(":")[1]
    inline = {"run-command": [allow(Action=_RUN_COMMAND, Resource="*")], "files": list(file_access)}
    if cluster.ipv6:
        inline["ipv6"] = [allow(Action="ec2:AssignIpv6Addresses", Resource="*")]
    managed = [*(f"arn:{partition}:iam::aws:policy/{name}" for name in _POLICIES), *extra_policies]
    return rules.role(
        policy(allow(Principal={"Service": "ec2.amazonaws.com"}, Action="sts:AssumeRole")),
        tags,
        ManagedPolicyArns=list(dict.fromkeys(managed)),
        Policies=[{"PolicyName": name, "PolicyDocument": policy(*rights)} for name, rights in inline.items() if rights],
    )


def instance_profile(role: str, rules: RoleRules) -> Resource:
    return resource("IAM::InstanceProfile", Path=rules.path, Roles=[{"Ref": role}])


def access_entry(cluster: ControlPlane, role: str, **properties: Any) -> Resource:
    return resource("EKS::AccessEntry", ClusterName=cluster.name, PrincipalArn=arn_of(role), **properties)
