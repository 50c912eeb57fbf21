"""One resource of the template, on its way to being created."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from poolkeeper_sandbox.compute.calls import Place
from poolkeeper_sandbox.compute.resources.properties import converted
from poolkeeper_sandbox.serverless.account import ACCOUNT, REGION, STACK_NAME

Clients = Callable[[str], Any]

HOME = Place(ACCOUNT, REGION)


@dataclass(frozen=True)
class Resource:
    logical_id: str
    properties: dict[str, Any]
    place: Place = HOME
    stack_name: str = STACK_NAME
    stack_id: str = ""
    # It is being updated in place.
    exists: bool = False

    def name(self, name_property: str, longest: int = 64) -> str:
        """The name that the template gives it, or else one such as CloudFormation makes up."""
        suffix = hashlib.sha256(f"{self.stack_id}{self.logical_id}".encode()).hexdigest()[:12].upper()
        made_up = f"{self.stack_name}-{self.logical_id}"[: longest - 13] + f"-{suffix}"
        return str(self.properties.get(name_property, made_up))


@dataclass(frozen=True)
class Created:
    """What `Ref` and `Fn::GetAtt` answer, and how to delete the resource."""

    ref: str
    attributes: dict[str, str] = field(default_factory=dict)
    remove: Callable[[], object] = field(default=lambda: None, compare=False)


def call(client: Any, method: str, properties: dict[str, Any], **more: Any) -> Any:
    """Calls an API with those properties that it takes, in the types that it takes them."""
    shape = client.meta.service_model.operation_model(client.meta.method_to_api_mapping[method]).input_shape
    return getattr(client, method)(**converted(shape, properties | more, exact=False))
