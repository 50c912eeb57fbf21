"""Stacks, their resources and their change sets."""

import uuid
from dataclasses import dataclass, field
from datetime import datetime

from poolkeeper_sandbox.compute.calls import Call, Document, Place, invalid
from poolkeeper_sandbox.compute.providers import Properties, Provisioned
from poolkeeper_sandbox.compute.stacks.template import Template
from poolkeeper_sandbox.compute.timeline import now

STACK_TYPE = "AWS::CloudFormation::Stack"
GROUP_TYPE = "AWS::AutoScaling::AutoScalingGroup"
POOL_TYPES = (GROUP_TYPE, "AWS::EKS::Nodegroup")


@dataclass(frozen=True)
class Deployment:
    """What an operation is asked to bring about."""

    template: Template
    parameters: dict[str, str]
    tags: dict[str, str] = field(default_factory=dict)
    capabilities: list[str] = field(default_factory=list)

    def describe_parameters(self) -> list[Document]:
        declared = self.template.section("Parameters")
        hidden = {name for name, entry in declared.items() if str(entry.get("NoEcho")).lower() == "true"}
        return [{"ParameterKey": k, "ParameterValue": "****" if k in hidden else v} for k, v in self.parameters.items()]


@dataclass(eq=False)
class Resource:
    logical_id: str
    definition: Document
    properties: Properties = field(default_factory=dict)
    stack_tags: dict[str, str] = field(default_factory=dict)
    provisioned: Provisioned | None = None
    status: str = "CREATE_IN_PROGRESS"
    reason: str | None = None
    updated: datetime = field(default_factory=now)

    @property
    def type(self) -> str:
        return str(self.definition["Type"])

    @property
    def physical_id(self) -> str | None:
        return self.provisioned.physical_id if self.provisioned else None

    def describe(self) -> Document:
        return {
            "LogicalResourceId": self.logical_id,
            "PhysicalResourceId": self.physical_id,
            "ResourceType": self.type,
            "ResourceStatus": self.status,
            "ResourceStatusReason": self.reason,
        }


@dataclass(eq=False)
class ChangeSet:
    id: str
    name: str
    request: Document
    deployment: Deployment
    status: str = "CREATE_PENDING"
    execution_status: str = "UNAVAILABLE"
    reason: str | None = None
    changes: list[Document] = field(default_factory=list)
    validation_errors: list[Document] = field(default_factory=list)
    operation_id: str | None = None  # once executed
    created: datetime = field(default_factory=now)


@dataclass(eq=False)
class Stack:
    place: Place
    name: str
    deployment: Deployment
    status: str = "REVIEW_IN_PROGRESS"
    reason: str | None = None
    # The last deployment that succeeded, to which a rollback returns.
    stable: Deployment | None = None
    resources: dict[str, Resource] = field(default_factory=dict)
    # Resources that were replaced, and wait for the clean-up or for a rollback.
    superseded: list[Resource] = field(default_factory=list)
    outputs: list[Document] = field(default_factory=list)
    events: list[Document] = field(default_factory=list)
    validation_errors: list[Document] = field(default_factory=list)
    change_sets: list[ChangeSet] = field(default_factory=list)
    change_set_id: str | None = None
    replies: dict[str, tuple[Call, Document]] = field(default_factory=dict)  # by client request token
    token: str | None = None
    operations: list[Document] = field(default_factory=list)
    cancelled: bool = False
    role_arn: str | None = None
    protected: bool = False
    disable_rollback: bool = False
    # Deployed by another part of the sandbox, so it can only be read.
    recorded: bool = False
    created: datetime = field(default_factory=now)
    updated: datetime | None = None
    deleted: datetime | None = None
    suffix: str = field(default_factory=lambda: str(uuid.uuid4()))

    @property
    def id(self) -> str:
        return self.place.arn("cloudformation", f"stack/{self.name}/{self.suffix}")

    @property
    def operation_id(self) -> str | None:
        return self.operations[-1]["OperationId"] if self.operations else None


class Stacks:
    def __init__(self) -> None:
        self._by_id: dict[str, Stack] = {}
        self._newest: dict[tuple[Place, str], Stack] = {}
        # Whoever follows a URL in an output must arrive in the sandbox, not at AWS.
        self.local_urls: dict[str, str] = {}

    def add(self, stack: Stack) -> None:
        self._by_id[stack.id] = self._newest[stack.place, stack.name] = stack

    def outputs(self, stack: Stack) -> list[Document]:
        outputs = stack.outputs
        for public, local in self.local_urls.items():
            outputs = [one | {"OutputValue": one["OutputValue"].replace(public, local)} for one in outputs]
        return outputs

    def all(self, place: Place) -> list[Stack]:
        return [stack for stack in reversed(self._by_id.values()) if stack.place == place]

    def find(self, place: Place, name_or_id: str) -> Stack | None:
        """A deleted stack answers to its id only."""
        if stack := self._by_id.get(name_or_id):
            return stack if stack.place == place else None
        stack = self._newest.get((place, name_or_id))
        return stack if stack and stack.status != "DELETE_COMPLETE" else None

    def named_in(self, call: Call) -> Stack:
        name = call.required("StackName")
        if stack := self.find(call.place, name):
            return stack
        raise invalid(f"Stack with id {name} does not exist")

    def id_behind(self, call: Call) -> str | None:
        stack = self.find(call.place, call.params.get("StackName", "")) or self.with_change_set(call)
        return stack.id if stack else None

    def with_change_set(self, call: Call) -> Stack | None:
        wanted = call.params.get("ChangeSetName")
        return next((s for s in self.all(call.place) if any(c.id == wanted for c in s.change_sets)), None)
