"""Roles as they are deployed."""

from typing import Any

from moto.iam.models import iam_backends

from poolkeeper_sandbox.compute.roles import find_role, in_force, parsed


def describe_role(arn: str) -> dict[str, Any] | None:
    """AWS's own managed policies are left out: no call that is recorded may depend on them."""
    iam = _iam(arn)
    if not (role := find_role(arn)):
        return None
    attached = {policy.name: policy for name, policy in role.managed_policies.items() if ":aws:policy/" not in name}
    documents = role.policies | {name: in_force(policy) for name, policy in attached.items()}
    boundary = iam.managed_policies.get(role.permissions_boundary_arn)
    return {
        "arn": arn,
        "trust": parsed(role.assume_role_policy_document),
        "policies": {name: parsed(document) for name, document in documents.items()},
        "boundary": boundary and parsed(in_force(boundary)),
    }


def roles_named_in(text: str, near: str) -> dict[str, str]:
    """The role behind each role name and instance profile in a document, in the account of the ARN `near`."""
    iam = _iam(near)
    roles = {role.name: role.arn for role in list(iam.roles.values())}
    profiles = {one.arn: one.roles[0].arn for one in list(iam.instance_profiles.values()) if one.roles}
    return {name: arn for name, arn in (roles | profiles).items() if f'"{name}"' in text}


def _iam(arn: str) -> Any:
    _, partition, _, _, account, _ = arn.split(":", 5)
    return iam_backends[account][partition]
