"""Creates the application's resources, each after those that it refers to."""

import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError

from poolkeeper_sandbox.compute.calls import AwsError, Document
from poolkeeper_sandbox.compute.providers import ResourceError
from poolkeeper_sandbox.compute.stacks.intrinsics import Evaluator
from poolkeeper_sandbox.compute.stacks.template import depends_on
from poolkeeper_sandbox.errors import SandboxError
from poolkeeper_sandbox.serverless.account import STACK_NAME
from poolkeeper_sandbox.serverless.deployment.application import Application
from poolkeeper_sandbox.serverless.deployment.resource import HOME, Created, Resource
from poolkeeper_sandbox.serverless.functions.definition import InvocationRefused

STACK_ID = HOME.arn("cloudformation", f"stack/{STACK_NAME}/{uuid.uuid4()}")

_MISTAKES = (BotoCoreError, ClientError, InvocationRefused, LookupError, OSError, ResourceError, ValueError)


@dataclass(frozen=True)
class Stack:
    template: dict[str, Any]
    parameters: dict[str, str]
    outputs: dict[str, str]
    physical_ids: dict[str, str]


@contextmanager
def _deploying(what: str) -> Iterator[None]:
    refusal = f"Cannot deploy {what} of template.yaml"
    try:
        yield
    except AwsError as error:
        raise SandboxError(f"{refusal}: {error.message}") from error
    except KeyError as error:
        raise SandboxError(f"{refusal}: {error} is missing") from error
    except _MISTAKES as error:
        raise SandboxError(f"{refusal}: {str(error)[:1000]}") from error


class Deployment:
    def __init__(self, application: Application, creators: Mapping[str, Callable[[Resource], Created]]) -> None:
        self._application = application
        self._creators = creators
        self._evaluator = Evaluator(application.template, application.parameters, HOME, STACK_ID, self._lookup)
        self._created: dict[str, Created] = {}

    def run(self) -> Stack:
        with _deploying("the parameters"):
            self._evaluator.check_rules()
        with _deploying("the resources"):
            wanted = self._evaluator.wanted()
        for logical_id, declared in wanted.items():
            with _deploying(logical_id):
                self._created[logical_id] = self._create(logical_id, declared)
        with _deploying("the outputs"):
            outputs = {output["OutputKey"]: output["OutputValue"] for output in self._evaluator.outputs()}
        physical_ids = {logical_id: created.ref for logical_id, created in self._created.items()}
        return Stack(self._application.template.document, self._application.parameters, outputs, physical_ids)

    def _create(self, logical_id: str, declared: Document) -> Created:
        if declared["Type"] not in self._creators:
            raise ValueError(f"the sandbox cannot create an {declared['Type']}")
        for dependency in depends_on(declared):
            self._lookup(dependency, None)
        return self._creators[declared["Type"]](Resource(logical_id, self._evaluator.properties(declared)))

    def _lookup(self, logical_id: str, attribute: str | None) -> str:
        if (created := self._created.get(logical_id)) is None:
            raise ValueError(f"there is no resource or parameter {logical_id}")
        if attribute and attribute not in created.attributes:
            raise ValueError(f"{logical_id} has no attribute {attribute}")
        return created.attributes[attribute] if attribute else created.ref
