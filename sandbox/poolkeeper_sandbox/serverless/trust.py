"""Makes STS honour a role's trust policy and its limits, and IAM simulate a role's policies. moto does neither."""

import re
from typing import Any

from moto.core.exceptions import ServiceException
from moto.core.responses import ActionResult
from moto.iam.responses import IamResponse
from moto.sts.responses import TokenResponse

from poolkeeper_sandbox.clusters.eks.principals import find_signer
from poolkeeper_sandbox.compute.roles import find_role, in_force
from poolkeeper_sandbox.serverless.patching import Correction, surrounds
from poolkeeper_sandbox.serverless.policies import (
    Ask,
    allows,
    concerns,
    effects,
    granted_to,
    statements_of,
    trusts,
)

_CHAINED_SECONDS = 3600
# By access key, because moto does not keep them.
session_tags: dict[str, dict[str, str]] = {}


def enforce_trust() -> None:
    surrounds(TokenResponse, "assume_role")(_assume_role)
    IamResponse.simulate_principal_policy = _simulate_principal_policy


def _assume_role(assume: Correction, request: Any) -> Any:
    arn, name = request._get_param("RoleArn"), request._get_param("RoleSessionName") or ""
    if not re.fullmatch(r"[\w+=,.@-]{2,64}", name, re.ASCII):
        raise ServiceException("ValidationError", f"Value '{name}' at 'roleSessionName' failed to satisfy constraint")
    if not (caller := find_signer(request.get_access_key())):
        raise ServiceException("InvalidClientTokenId", "The security token included in the request is invalid.")
    tags = {tag["Key"]: tag["Value"] for tag in request._get_param("Tags") or []}
    values = {
        "sts:ExternalId": request._get_param("ExternalId"),
        "sts:RoleSessionName": name,
        "sts:TransitiveTagKeys": request._get_param("TransitiveTagKeys"),
        "aws:TagKeys": list(tags),
        **{f"aws:RequestTag/{key}": value for key, value in tags.items()},
    }
    role = find_role(arn)
    for action in ["sts:AssumeRole", *(["sts:TagSession"] if tags else [])]:
        if not trusts(role, Ask(caller.principal_arn, action, arn, values)):
            message = f"User: {caller.principal_arn} is not authorized to perform: {action} on resource: {arn}"
            raise ServiceException("AccessDenied", message)
    seconds = int(request._get_param("DurationSeconds") or 3600)
    if not 900 <= seconds <= (_CHAINED_SECONDS if caller.session_token else int(role.max_session_duration or 3600)):
        message = "The requested DurationSeconds exceeds the role's limit, or the 1 hour limit for role chaining."
        raise ServiceException("ValidationError", message)
    issued = assume(request)
    session_tags[issued.result["Credentials"].access_key_id] = tags
    return issued


def _simulate_principal_policy(request: Any) -> Any:
    arn = request._get_param("PolicySourceArn")
    if (role := find_role(arn)) is None:
        raise ServiceException("NoSuchEntity", f"The role {arn} cannot be found.")
    entries = request._get_param("ContextEntries") or []
    values = {entry["ContextKeyName"]: entry["ContextKeyValues"] for entry in entries}
    results = [
        _simulate(role, Ask(arn, action, resource, values), request.backend)
        for action in request._get_param("ActionNames")
        for resource in request._get_param("ResourceArns") or ["*"]
    ]
    # IAM may answer with fewer results than were asked for.
    start = int(request._get_param("Marker") or 0)
    more = {"IsTruncated": True, "Marker": str(start + 1)} if start + 1 < len(results) else {"IsTruncated": False}
    return ActionResult({"EvaluationResults": results[start : start + 1], **more})


def _simulate(role: Any, ask: Ask, iam: Any) -> dict[str, Any]:
    statements, result = granted_to(role), {"EvalActionName": ask.action, "EvalResourceName": ask.resource}
    found, more = effects(statements, ask), dict[str, Any]()
    decision = "explicitDeny" if "Deny" in found else "allowed" if found else "implicitDeny"
    if boundary := iam.managed_policies.get(role.permissions_boundary_arn):
        within = allows(statements_of(in_force(boundary)), ask)
        more["PermissionsBoundaryDecisionDetail"] = {"AllowedByPermissionsBoundary": within}
        decision = "implicitDeny" if decision == "allowed" and not within else decision
    conditions = [each.get("Condition", {}) for each in statements if concerns(each, ask)]
    keys = {key for condition in conditions for tested in condition.values() for key in tested}
    missing = sorted(key for key in keys if key.lower() not in ask.context())
    return {**result, **more, "EvalDecision": decision, "MissingContextValues": missing}
