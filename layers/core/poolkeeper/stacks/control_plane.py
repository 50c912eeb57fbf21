"""The stack of an EKS cluster that a document creates."""

import copy
from typing import Any

from poolkeeper.domain.cluster.control_plane import ANYWHERE, ControlPlaneInput
from poolkeeper.domain.cluster.records import Cluster
from poolkeeper.domain.names import CLUSTER_TAG
from poolkeeper.stacks.network import network
from poolkeeper.stacks.node_role import allow, arn_of, policy
from poolkeeper.stacks.roles import RoleRules
from poolkeeper.stacks.template import Template, tag_list

PART = "control-plane"
# EKS takes one kind of change at a time.
_KINDS_OF_CHANGE = (
    (("Logging",),),
    tuple(("ResourcesVpcConfig", name) for name in ("EndpointPublicAccess", "PublicAccessCidrs")),
    tuple(("ResourcesVpcConfig", name) for name in ("SubnetIds", "SecurityGroupIds")),
)


def stack_name(cluster: Cluster) -> str:
    stem, _, unique = cluster.stack.name.rpartition("-")
    return f"{stem}-eks-{unique}"


def control_plane_template(
    cluster: Cluster, asked: ControlPlaneInput, version: str, partition: str, rules: RoleRules
) -> Template:
    """`version` is the one that it was created with: upgrades go through EKS, where no rollback can undo them."""
    resources, subnets = network(cluster.eks_name, asked.vpc) if asked.vpc else ({}, [])
    trust = allow(Principal={"Service": "eks.amazonaws.com"}, Action=["sts:AssumeRole", "sts:TagSession"])
    policies = [f"arn:{partition}:iam::aws:policy/AmazonEKSClusterPolicy"]
    resources["ClusterRole"] = rules.role(policy(trust), {CLUSTER_TAG: cluster.name}, ManagedPolicyArns=policies)
    properties: dict[str, Any] = {
        "Name": cluster.eks_name,
        "Version": version,
        "RoleArn": arn_of("ClusterRole"),
        # The creator is CloudFormation's role, which must not be a way to cluster admin.
        "AccessConfig": {"AuthenticationMode": "API", "BootstrapClusterCreatorAdminPermissions": False},
        "BootstrapSelfManagedAddons": False,
        "ResourcesVpcConfig": {
            "SubnetIds": asked.subnet_ids or subnets,
            "SecurityGroupIds": asked.security_group_ids or [],
            "EndpointPrivateAccess": True,
            "EndpointPublicAccess": bool(asked.public_access),
            "PublicAccessCidrs": asked.public_access_cidrs or [ANYWHERE],
        },
        "Logging": {"ClusterLogging": {"EnabledTypes": [{"Type": kind} for kind in asked.logging or []]}},
        "Tags": tag_list({**(asked.tags or {}), CLUSTER_TAG: cluster.name}),
    }
    if asked.service_cidr:
        properties["KubernetesNetworkConfig"] = {"ServiceIpv4Cidr": asked.service_cidr}
    if asked.secrets_key_arn:
        properties["EncryptionConfig"] = [{"Provider": {"KeyArn": asked.secrets_key_arn}, "Resources": ["secrets"]}]
    resources["Cluster"] = {"Type": "AWS::EKS::Cluster", "Properties": properties}
    return {
        "AWSTemplateFormatVersion": "2010-09-09",
        "Description": f"The EKS control plane of cluster {cluster.name}.",
        "Metadata": {"ControlPlane": asked.wire()},
        "Resources": resources,
        "Outputs": {"ClusterArn": {"Value": arn_of("Cluster")}},
    }


def applied_settings(deployed: Template) -> ControlPlaneInput | None:
    found = deployed.get("Metadata", {}).get("ControlPlane")
    return None if found is None else ControlPlaneInput.model_validate(found)


def first_version(deployed: Template) -> str | None:
    return str(_properties(deployed)["Version"]) if applied_settings(deployed) else None


def next_step(deployed: Template, goal: Template) -> Template:
    """The goal, unless it holds several kinds of change: then the deployed template with the first of them."""
    if not applied_settings(deployed):
        return goal
    due = [kind for kind in _KINDS_OF_CHANGE if any(_at(deployed, path) != _at(goal, path) for path in kind)]
    if len(due) < 2:
        return goal
    step = copy.deepcopy(deployed)
    for path in due[0]:
        _at(step, path[:-1])[path[-1]] = _at(goal, path)
    return step


def _properties(template: Template) -> Any:
    return template["Resources"]["Cluster"]["Properties"]


def _at(template: Template, path: tuple[str, ...]) -> Any:
    value = _properties(template)
    for name in path:
        value = value[name]
    return value
