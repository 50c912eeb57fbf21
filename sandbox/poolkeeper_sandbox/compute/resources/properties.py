"""What resource providers share: properties checked against the service's API model, names and stack tags."""

import json
import secrets
import string
from typing import Any

from moto.core.utils import get_service_model

from poolkeeper_sandbox.compute.calls import Place, as_text
from poolkeeper_sandbox.compute.providers import ResourceError, ResourceRequest


def place_of(request: ResourceRequest) -> Place:
    return Place(request.account, request.region)


def generated_name(request: ResourceRequest, limit: int) -> str:
    suffix = "".join(secrets.choice(string.ascii_letters + string.digits) for _ in range(12))
    return f"{f'{request.stack_name}-{request.logical_id}'[: limit - 13]}-{suffix}"


def origin_tags(request: ResourceRequest) -> dict[str, str]:
    return {
        "aws:cloudformation:logical-id": request.logical_id,
        "aws:cloudformation:stack-id": request.stack_id,
        "aws:cloudformation:stack-name": request.stack_name,
    }


def as_request(service: str, action: str, properties: dict[str, Any]) -> dict[str, Any]:
    """Converts scalars as CloudFormation does, and refuses keys that the action does not have, at any depth."""
    request: dict[str, Any] = converted(get_service_model(service).operation_model(action).input_shape, properties)
    return request


def converted(shape: Any, value: Any, path: str = "#", exact: bool = True) -> Any:
    """The value in the types of an API's shape.

    `exact` is false for a resource whose properties are spread over several calls. Each call then takes the keys that
    it knows, and a policy or a pattern as JSON text.
    """
    kind = shape.type_name
    if kind == "structure" and isinstance(value, dict):
        if exact and (extra := sorted(value.keys() - shape.members.keys())):
            raise ResourceError(f"Model validation failed ({path}: extraneous key [{extra[0]}] is not permitted)")
        known = (key for key in value if key in shape.members)
        return {key: converted(shape.members[key], value[key], f"{path}/{key}", exact) for key in known}
    if kind == "map" and isinstance(value, dict):
        return {key: converted(shape.value, item, f"{path}/{key}", exact) for key, item in value.items()}
    if kind == "list" and isinstance(value, list):
        return [converted(shape.member, item, f"{path}/{index}", exact) for index, item in enumerate(value)]
    if kind == "string" and isinstance(value, dict) and not exact:
        return json.dumps(value)
    if isinstance(value, str | int | float):
        text = as_text(value)
        if kind in ("string", "timestamp"):
            return text
        if kind == "boolean" and text.lower() in ("true", "false"):
            return text.lower() == "true"
        if kind in ("integer", "long") and text.removeprefix("-").isdecimal():
            return int(text)
        if kind in ("double", "float") and text.removeprefix("-").replace(".", "", 1).isdecimal():
            return float(text)
    raise ResourceError(f"Model validation failed ({path}: expected type: {kind}, found: {value!r})")
