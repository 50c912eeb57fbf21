"""The checks that CloudFormation makes on a request before it changes anything."""

import json
import re
from collections.abc import Callable, Mapping

from moto.iam.models import iam_backends

from poolkeeper_sandbox.compute.calls import AwsError, Call, Document, invalid, tag_map
from poolkeeper_sandbox.compute.ec2.tags import check_tag_count, check_tags
from poolkeeper_sandbox.compute.providers import ResourceProvider
from poolkeeper_sandbox.compute.stacks.intrinsics import Evaluator
from poolkeeper_sandbox.compute.stacks.model import Deployment, Stack
from poolkeeper_sandbox.compute.stacks.parameters import parameter_values
from poolkeeper_sandbox.compute.stacks.sources import template_body, transformed
from poolkeeper_sandbox.compute.stacks.template import Template, check, check_capabilities, read

NAME = r"[a-zA-Z][-a-zA-Z0-9]*"
TOKEN = r"[a-zA-Z0-9][-a-zA-Z0-9]*"
HALTED = ("CREATE_FAILED", "UPDATE_FAILED")
UPDATABLE = ("CREATE_COMPLETE", "UPDATE_COMPLETE", "UPDATE_ROLLBACK_COMPLETE", *HALTED)


def checked_text(call: Call, field: str, pattern: str) -> str:
    value: str = call.required(field)
    if len(value) <= 128 and re.fullmatch(pattern, value):
        return value
    rule = (
        "have length less than or equal to 128"
        if len(value) > 128
        else f"satisfy regular expression pattern: {pattern}"
    )
    raise invalid(
        f"1 validation error detected: Value '{value}' at '{field[0].lower()}{field[1:]}' failed to satisfy "
        f"constraint: Member must {rule}"
    )


def request_token(call: Call) -> str | None:
    return checked_text(call, "ClientRequestToken", TOKEN) if "ClientRequestToken" in call.params else None


def once(stack: Stack, call: Call, act: Callable[[str | None], Document]) -> Document:
    """The same request under the same token gets the first reply; another request under it is refused."""
    token = request_token(call)
    if stack.recorded:
        raise invalid(f"Stack [{stack.name}] is the sandbox's own deployment, and can only be read.")
    if token is None:
        return act(None)
    if token not in stack.replies:
        stack.replies[token] = (call, act(token))
    first, reply = stack.replies[token]
    if (first.action, first.params | {"StackName": ""}) != (call.action, call.params | {"StackName": ""}):
        raise AwsError("TokenAlreadyExistsException", f"A client request token {token} already exists.")
    return reply


def check_updatable(stack: Stack) -> None:
    if stack.status not in UPDATABLE or stack.recorded:
        raise invalid(f"Stack:{stack.id} is in {stack.status} state and can not be updated.")


def check_rollback_choice(stack: Stack, disable_rollback: bool) -> None:
    if stack.status in HALTED and not disable_rollback:
        raise invalid(
            f"This stack is currently in a non-terminal [{stack.status}] state. To update the stack from this state, "
            "please use the disable-rollback parameter with update-stack API. To rollback to the last known good "
            "state, use the rollback-stack API"
        )


def service_role(call: Call, stack: Stack | None) -> str | None:
    """A stack keeps its role for every later operation, and cannot have one once that role is gone."""
    arn: str | None = call.params.get("RoleARN", stack.role_arn if stack else None)
    if arn is not None:
        roles = list(iam_backends[call.place.account][call.place.partition].roles.values())
        trust = next((role.assume_role_policy_document for role in roles if role.arn == arn), "")
        if "cloudformation.amazonaws.com" not in json.dumps(trust):
            raise invalid(f"Role {arn} is invalid or cannot be assumed")
    return arn


def deployment_from(call: Call, providers: Mapping[str, ResourceProvider], current: Deployment | None) -> Deployment:
    body = template_body(call)
    if body is None and current and call.params.get("UsePreviousTemplate"):
        body = current.template.body
    if body is None:
        raise invalid("Either Template URL or Template Body must be specified.")
    template, capabilities = read(body), call.params.get("Capabilities", [])
    previous = current.parameters if current else {}
    parameters = parameter_values(template.section("Parameters"), call.params.get("Parameters", []), previous)
    if "Transform" in template.document:
        if call.action != "CreateChangeSet" and "CAPABILITY_AUTO_EXPAND" not in capabilities:
            raise AwsError("InsufficientCapabilitiesException", "Requires capabilities : [CAPABILITY_AUTO_EXPAND]")
        template = Template(body, transformed(template.document, parameters, call.place.region))
    check(template, providers)
    check_capabilities(template, providers, capabilities)
    tags = current.tags if current and "Tags" not in call.params else _tags(call)
    deployment = Deployment(template, parameters, tags, capabilities)
    Evaluator.of_stack(Stack(call.place, call.params["StackName"], deployment), deployment).check_rules()
    return deployment


def _tags(call: Call) -> dict[str, str]:
    tags = tag_map(call.params.get("Tags"))
    check_tags(tags, "ValidationError")
    check_tag_count(tags, "ValidationError")
    if empty := [key for key, value in tags.items() if not value]:
        raise invalid(f"The value of tag '{empty[0]}' must have length greater than or equal to 1")
    return tags
