"""A cluster's own stack: the identities that outlive every pool, and the store of their files."""

from poolkeeper.domain.names import CLUSTER_TAG, KUBERNETES_GROUP
from poolkeeper.domain.pool.facts import ControlPlane
from poolkeeper.stacks.file_store import file_store, plain_file_access
from poolkeeper.stacks.node_role import access_entry, arn_of, instance_profile, node_role, trusting
from poolkeeper.stacks.roles import RoleRules
from poolkeeper.stacks.template import Template

# A role for each kind of pool, because EKS may unmap a role when the last managed group that has it goes.
_ROLE_PREFIXES = ("", "Managed", "Karpenter")


def cluster_template(
    cluster: str, control_plane: ControlPlane, function_roles: str, rules: RoleRules, encrypted_files: bool = False
) -> Template:
    """`function_roles` is an ARN pattern for the roles that may sign in to Kubernetes as the access role."""
    tags = {CLUSTER_TAG: cluster}
    resources, outputs = file_store(cluster, control_plane, encrypted_files)
    resources |= {
        "AccessRole": rules.role(trusting(function_roles), tags),
        "AccessEntry": access_entry(control_plane, "AccessRole", Type="STANDARD", KubernetesGroups=[KUBERNETES_GROUP]),
    }
    outputs["AccessRoleArn"] = arn_of("AccessRole")
    for prefix in _ROLE_PREFIXES:
        role, profile = f"{prefix}NodeRole", f"{prefix}InstanceProfile"
        resources[role] = node_role(control_plane, rules, tags, plain_file_access())
        resources[f"{prefix}NodeEntry"] = access_entry(control_plane, role, Type="EC2_LINUX")
        outputs[f"{role}Arn"] = arn_of(role)
        if prefix != "Managed":  # EKS makes that profile itself
            resources[profile] = instance_profile(role, rules)
            outputs[f"{profile}Arn"] = arn_of(profile)
    return {
        "AWSTemplateFormatVersion": "2010-09-09",
        "Description": f"Node identity and Poolkeeper's access for cluster {cluster}. Its pools' nodes depend on it.",
        "Resources": resources,
        "Outputs": {name: {"Value": value} for name, value in outputs.items()},
    }
