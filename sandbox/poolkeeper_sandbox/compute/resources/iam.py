"""AWS::IAM::Role and AWS::IAM::InstanceProfile."""

import json
import re
from functools import cache
from typing import Any

from moto.iam.aws_managed_policies import aws_managed_policies_data
from moto.iam.models import AWSManagedPolicy, iam_backends

from poolkeeper_sandbox.compute.calls import tag_list, tag_map
from poolkeeper_sandbox.compute.providers import (
    Properties,
    Provisioned,
    ResourceError,
    ResourceProvider,
    ResourceRequest,
)
from poolkeeper_sandbox.compute.resources.properties import generated_name, place_of


class RoleProvider(ResourceProvider):
    create_only = frozenset({"RoleName", "Path"})
    required = frozenset({"AssumeRolePolicyDocument"})
    properties = (
        create_only
        | required
        | {"Description", "ManagedPolicyArns", "MaxSessionDuration", "PermissionsBoundary", "Policies", "Tags"}
    )
    name_property = "RoleName"
    attributes = frozenset({"Arn", "RoleId"})

    def create(self, request: ResourceRequest) -> Provisioned:
        iam, given = _iam(request), request.properties
        role = iam.create_role(
            role_name=_name(request, "RoleName", 64),
            assume_role_policy_document="",
            path=_path(request),
            permissions_boundary=given.get("PermissionsBoundary"),
            description="",
            tags=[],
            max_session_duration=None,
        )
        provisioned = Provisioned(role.name, {"Arn": role.arn, "RoleId": role.id})
        try:
            return self.update(request, provisioned, {})
        except Exception:
            self.delete(request, provisioned)
            raise

    def update(self, request: ResourceRequest, current: Provisioned, previous: Properties) -> Provisioned:
        iam, given, name = _iam(request), request.properties, current.physical_id
        role, arns = iam.get_role(name), given.get("ManagedPolicyArns", [])
        role.assume_role_policy_document = _json(given["AssumeRolePolicyDocument"])
        role.description = given.get("Description", "")
        role.max_session_duration = given.get("MaxSessionDuration", 3_600)
        role.permissions_boundary_arn = given.get("PermissionsBoundary")
        iam.tag_role(name, tag_list({**request.stack_tags, **tag_map(given.get("Tags"))}))
        for arn in set(previous.get("ManagedPolicyArns", [])) & role.managed_policies.keys() - set(arns):
            iam.detach_role_policy(arn, name)
        for arn in arns:
            load_if_aws_managed(iam, arn)
            iam.attach_role_policy(arn, name)
        for policy in previous.get("Policies", []):
            role.policies.pop(policy["PolicyName"], None)
        for policy in given.get("Policies", []):
            # IAM takes a policy without a version, and moto does not.
            document = {"Version": "2012-10-17"} | json.loads(_json(policy["PolicyDocument"]))
            iam.put_role_policy(name, policy["PolicyName"], _json(document))
        return current

    def delete(self, request: ResourceRequest, current: Provisioned) -> None:
        iam = _iam(request)
        for role in [role for role in list(iam.roles.values()) if role.name == current.physical_id]:
            for arn in list(role.managed_policies):
                iam.detach_role_policy(arn, role.name)
            role.policies.clear()
            iam.delete_role(role.name)


class InstanceProfileProvider(ResourceProvider):
    create_only = frozenset({"InstanceProfileName", "Path"})
    required = frozenset({"Roles"})
    properties = create_only | required
    name_property = "InstanceProfileName"
    attributes = frozenset({"Arn"})

    def create(self, request: ResourceRequest) -> Provisioned:
        name = _name(request, "InstanceProfileName", 128)
        profile = _iam(request).create_instance_profile(name, _path(request), _one_role(request))
        return Provisioned(name, {"Arn": profile.arn})

    def update(self, request: ResourceRequest, current: Provisioned, previous: Properties) -> Provisioned:
        iam = _iam(request)
        iam.get_instance_profile(current.physical_id).roles = [iam.get_role(name) for name in _one_role(request)]
        return current

    def delete(self, request: ResourceRequest, current: Provisioned) -> None:
        _iam(request).instance_profiles.pop(current.physical_id, None)


def _iam(request: ResourceRequest) -> Any:
    return iam_backends[request.account][place_of(request).partition]


def _json(document: Any) -> str:
    return document if isinstance(document, str) else json.dumps(document)


def _name(request: ResourceRequest, field: str, limit: int) -> str:
    name = str(request.properties.get(field) or generated_name(request, limit))
    if len(name) > limit or not re.fullmatch(r"[\w+=,.@-]+", name, re.ASCII):
        raise ResourceError(f"{field} '{name}' must have at most {limit} letters, digits or characters of _+=,.@-")
    return name


def _path(request: ResourceRequest) -> str:
    path = str(request.properties.get("Path", "/"))
    if not re.fullmatch(r"/|/[!-~]{1,510}/", path):
        raise ResourceError("The specified value for path is invalid. It must begin and end with /.")
    return path


def _one_role(request: ResourceRequest) -> list[str]:
    roles = request.properties["Roles"]
    if not isinstance(roles, list) or len(roles) > 1:
        raise ResourceError("Roles must be a list, and an instance profile can hold only one role.")
    return roles


@cache
def _aws_managed_policies() -> dict[str, Any]:
    policies: dict[str, Any] = json.loads(aws_managed_policies_data)
    return policies


def load_if_aws_managed(iam: Any, arn: str) -> None:
    """moto knows AWS's policies but builds none unless told to build all, which takes seconds."""
    name = arn.rsplit("/", 1)[-1]
    if ":iam::aws:policy/" in arn and arn not in iam.managed_policies and name in _aws_managed_policies():
        policy = AWSManagedPolicy.from_data(name, iam.account_id, iam.region_name, _aws_managed_policies()[name])
        iam.managed_policies[policy.arn] = policy
