"""Which role a pool's nodes may have. Whoever defines a pool is root on its nodes, and so holds that role's rights."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any

from poolkeeper.domain.pool.families import System
from poolkeeper.domain.pool.kinds import Kind, traits_of
from poolkeeper.domain.pool.node_fields import NodeSettings
from poolkeeper.domain.resolve.resolution import Resolving

# EKS and Karpenter delete the profiles that they made along with a node group or a node class.
_BORROWED_PROFILE = re.compile(r".*(/eks-[0-9a-f-]{36}|/karpenter/.*|_[0-9]{15,20})")


def resolve_identity(pool: Resolving, node: NodeSettings, kind: Kind, system: System) -> dict[str, Any]:
    """Returns the spec's fields that say which role, instance profile and security group the nodes get."""
    _check_policies(pool, node)
    current, role = pool.current, node.node_role_arn
    windows, managed = system == "windows", traits_of(kind).in_node_group
    if managed and role and role != (current and current.node_role_arn):
        risk = "EKS may unmap a role when the last managed group that has it goes, which locks out all its other nodes"
        pool.result.warn("RoleMayBeUnmapped", f"{risk}. Give {role} only to managed groups.")
    needs_role = windows or node.node_policy_arns or any(file.encrypted for file in node.files or [])
    return {
        "instance_profile_arn": role and _profile_of_role(pool, role, windows, needs_profile=not managed),
        "own_role": bool(not role and (needs_role or (current and current.own_role))) or None,
        "own_security_group": bool(node.ingress or node.efa or (current and current.own_security_group)) or None,
    }


def _check_policies(pool: Resolving, node: NodeSettings) -> None:
    current, result = pool.current, pool.result
    for arn in sorted(set(node.node_policy_arns or []) - set((current and current.node_policy_arns) or [])):
        if not _allowed(arn, pool.context.allowed_policies):
            result.complain("nodePolicyArns", _not_allowed(arn, "AllowedNodePolicies"))
    if not node.node_role_arn:
        return
    if node.node_policy_arns:
        result.complain("nodePolicyArns", "Poolkeeper does not change a role of yours; attach them to nodeRoleArn")
    if any(file.encrypted for file in node.files or []):
        result.complain("files", "encrypted ones are only for a role that no other pool can have; drop nodeRoleArn")
    elif node.files:
        result.warn("RoleMustReadFiles", f"{node.node_role_arn} needs s3:GetObject on plain/* in the cluster's bucket.")


def _profile_of_role(pool: Resolving, arn: str, windows: bool, needs_profile: bool) -> str | None:
    """The role's profile and access entry stay its owner's, so that no pool's deletion can lock out other nodes."""
    current, context, result = pool.current, pool.context, pool.result
    if current and current.node_role_arn == arn:
        return current.instance_profile_arn
    plane, name = context.control_plane, arn.rpartition("/")[2]
    if not _allowed(arn, context.allowed_roles):
        result.complain("nodeRoleArn", _not_allowed(arn, "AllowedNodeRoles"))
        return None
    if context.role_path and f":role{context.role_path}poolkeeper-" in arn:
        result.complain("nodeRoleArn", "belongs to one of Poolkeeper's stacks, and goes with it; name a role of yours")
        return None
    # IAM finds a role by name alone, so the ARN that it answers with is compared: the path must be the allowed one.
    profiles = context.catalog.instance_profiles(arn) if arn.split(":")[4] == plane.arn.split(":")[4] else None
    if profiles is None:
        result.complain("nodeRoleArn", f"{arn} does not exist in the cluster's account")
        return None
    wanted = "EC2_WINDOWS" if windows else "EC2_LINUX"
    if (entry := context.catalog.access_entry_type(plane.name, arn)) is None:
        command = f"aws eks create-access-entry --cluster-name {plane.name} --principal-arn {arn} --type {wanted}"
        result.complain("nodeRoleArn", f"has no access entry, so its nodes could not join. Run: {command}")
    elif entry != wanted:
        result.complain("nodeRoleArn", f"has an access entry of type {entry}, but these nodes need {wanted}")
    lasting = sorted(profile for profile in profiles if not _BORROWED_PROFILE.fullmatch(profile))
    if needs_profile and not lasting:
        commands = (
            f"aws iam create-instance-profile --instance-profile-name {name} && "
            f"aws iam add-role-to-instance-profile --instance-profile-name {name} --role-name {name}"
        )
        result.complain("nodeRoleArn", f"is in no instance profile of its own. Run: {commands}")
    return lasting[0] if lasting and needs_profile else None


def _allowed(arn: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(arn, pattern) for pattern in patterns)


def _not_allowed(arn: str, parameter: str) -> str:
    return f"{arn} is not in the deployment's {parameter} parameter; ask whoever deploys Poolkeeper to add it"
