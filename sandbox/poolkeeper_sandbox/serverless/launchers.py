"""The two rights of a launcher that a first launch in an account depends on: its volumes' key, and Spot's role.

A call that launches does so with its caller's rights, and a group that launches by itself with Auto Scaling's role.
Users, and Karpenter's controller, are taken to have every right.
"""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from moto.core.exceptions import ServiceException
from moto.iam.models import iam_backends
from moto.kms.models import kms_backends

from poolkeeper_sandbox.clusters.eks.principals import find_signer
from poolkeeper_sandbox.compute.calls import AwsError, Place, answering
from poolkeeper_sandbox.compute.ec2.launches import Launch
from poolkeeper_sandbox.compute.roles import find_role
from poolkeeper_sandbox.serverless.policies import Ask, Statement, Values, allows, effects, granted_to, statements_of
from poolkeeper_sandbox.serverless.trust import session_tags

_KEY_OPERATIONS = (
    *("CreateGrant", "Decrypt", "DescribeKey"),
    *("GenerateDataKeyWithoutPlaintext", "ReEncryptFrom", "ReEncryptTo"),
)
_SPOT = "spot.amazonaws.com"
_SPOT_ROLE = "AWSServiceRoleForEC2Spot"


@dataclass(frozen=True)
class _Launcher:
    arn: str
    statements: list[Statement]
    values: Values


class Launchers:
    def check_spot(self, launch: Launch) -> None:
        """An account's first Spot launch creates Spot's service-linked role."""
        arn = _linked_role(launch.place, _SPOT, _SPOT_ROLE)
        if find_role(arn):
            return
        if caller := _calling_role():
            ask = Ask(caller.arn, "iam:CreateServiceLinkedRole", arn, {**caller.values, "iam:AWSServiceName": _SPOT})
            if not allows(caller.statements, ask):
                raise AwsError(
                    "AuthFailure.ServiceLinkedRoleCreationNotPermitted",
                    "The provided credentials do not have permission to create the service-linked role for EC2 Spot "
                    "Instances.",
                )
        iam = iam_backends[launch.place.account][launch.place.partition]
        iam.create_role(_SPOT_ROLE, "{}", f"/aws-service-role/{_SPOT}/", None, "", [], None, linked_service=_SPOT)

    def may_use_key(self, launch: Launch, key: str) -> bool:
        found = _find_key(launch.place, key)
        if not found or not found.enabled:
            return False
        launcher = _calling_role() or _auto_scaling(launch)
        return not launcher or all(_may(launcher, operation, found, launch.place) for operation in _KEY_OPERATIONS)


def _calling_role() -> _Launcher | None:
    call = answering.get()
    signer = find_signer(call.access_key) if call and call.action in ("LaunchInstances", "RunInstances") else None
    if not call or not signer or not (role := find_role(signer.principal_arn)):
        return None
    tags = session_tags.get(call.access_key, {})
    return _Launcher(role.arn, granted_to(role), {f"aws:PrincipalTag/{key}": value for key, value in tags.items()})


def _auto_scaling(launch: Launch) -> _Launcher | None:
    """Its role's own policy has no right to a customer's key."""
    call = answering.get()
    if "aws:autoscaling:groupName" not in launch.tags or (call and call.action == "LaunchInstances"):
        return None
    return _Launcher(_linked_role(launch.place, "autoscaling.amazonaws.com", "AWSServiceRoleForAutoScaling"), [], {})


def _linked_role(place: Place, service: str, name: str) -> str:
    return f"arn:{place.partition}:iam::{place.account}:role/aws-service-role/{service}/{name}"


def _find_key(place: Place, key: str) -> Any:
    owner = key.split(":")[4] if key.startswith("arn:") else place.account
    with suppress(ServiceException, KeyError):
        return kms_backends[owner][place.region].describe_key(key)
    return None


def _may(launcher: _Launcher, operation: str, key: Any, place: Place) -> bool:
    through_ec2 = {"kms:ViaService": f"ec2.{place.region}.amazonaws.com", "kms:GrantIsForAWSResource": "true"}
    values = {**launcher.values, **through_ec2, "kms:CallerAccount": place.account}
    ask, policy = Ask(launcher.arn, f"kms:{operation}", key.arn, values), statements_of(key.policy)
    if "Deny" in effects([*policy, *launcher.statements], ask):
        return False
    if any(grant.grantee_principal == launcher.arn and operation in grant.operations for grant in key.grants.values()):
        return True
    # A statement that names only the account leaves the decision to the role's own policies.
    direct = [each for each in policy if any(f"'{who}'" in str([each.get("Principal")]) for who in (launcher.arn, "*"))]
    return allows(direct, ask) or (allows(policy, ask) and allows(launcher.statements, ask))
