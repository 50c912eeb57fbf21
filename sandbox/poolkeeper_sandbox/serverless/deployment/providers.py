"""Offers the serverless resources to the sandbox's CloudFormation, for `sam deploy` and for stacks of users."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from poolkeeper_sandbox.compute.calls import AwsError, Place
from poolkeeper_sandbox.compute.providers import (
    Properties,
    Provisioned,
    ResourceError,
    ResourceProvider,
    ResourceRequest,
)
from poolkeeper_sandbox.serverless.deployment.artifacts import with_local_artifacts
from poolkeeper_sandbox.serverless.deployment.plain_resources import PLAIN_RESOURCES
from poolkeeper_sandbox.serverless.deployment.resource import Clients, Created, Resource
from poolkeeper_sandbox.serverless.deployment.running_resources import RunningResources
from poolkeeper_sandbox.serverless.functions.definition import InvocationRefused
from poolkeeper_sandbox.serverless.identities import assume_role


@dataclass(frozen=True)
class _Type:
    name_property: str | None = None
    attributes: tuple[str, ...] = ()
    # A change to one of these, or to the name, makes a new resource.
    create_only: tuple[str, ...] = ()
    # Whether the sandbox can carry out any other change.
    updates: bool = True


# Roles and buckets have providers among the compute services.
_TYPES = {
    "AWS::ApiGateway::Account": _Type(attributes=("Id",)),
    "AWS::ApiGateway::Deployment": _Type(),
    "AWS::ApiGateway::RestApi": _Type(attributes=("RestApiId",)),
    "AWS::ApiGateway::Stage": _Type(),
    "AWS::CloudWatch::Alarm": _Type("AlarmName", ("Arn",)),
    "AWS::CloudWatch::Dashboard": _Type("DashboardName"),
    "AWS::DynamoDB::Table": _Type("TableName", ("Arn", "StreamArn"), updates=False),
    "AWS::Events::EventBus": _Type("Name", ("Arn", "Name"), updates=False),
    "AWS::Events::EventBusPolicy": _Type("StatementId"),
    "AWS::Events::Rule": _Type("Name", ("Arn",)),
    "AWS::IAM::ManagedPolicy": _Type("ManagedPolicyName", ("PolicyArn",)),
    "AWS::IAM::Policy": _Type(),
    "AWS::IAM::RolePolicy": _Type(),
    "AWS::Lambda::EventInvokeConfig": _Type(),
    "AWS::Lambda::EventSourceMapping": _Type(updates=False),
    "AWS::Lambda::Function": _Type("FunctionName", ("Arn",)),
    "AWS::Lambda::LayerVersion": _Type(None, ("LayerVersionArn",), create_only=("Content",)),
    "AWS::Lambda::Permission": _Type(create_only=("Action", "FunctionName", "Principal", "SourceArn")),
    "AWS::Logs::LogGroup": _Type("LogGroupName", ("Arn",)),
    "AWS::Logs::MetricFilter": _Type("FilterName"),
    "AWS::Scheduler::ScheduleGroup": _Type("Name", ("Arn",), updates=False),
    "AWS::SNS::Subscription": _Type(None, ("Arn",), create_only=("Endpoint", "Protocol", "TopicArn"), updates=False),
    "AWS::SNS::Topic": _Type("TopicName", ("TopicArn", "TopicName"), updates=False),
    "AWS::SNS::TopicInlinePolicy": _Type(),
    "AWS::SNS::TopicPolicy": _Type(),
    "AWS::SQS::Queue": _Type("QueueName", ("Arn", "QueueName", "QueueUrl"), updates=False),
    "AWS::SQS::QueuePolicy": _Type(),
    "AWS::StepFunctions::StateMachine": _Type("StateMachineName", ("Arn", "Name")),
}


@dataclass(frozen=True)
class _Made(Provisioned):
    properties: Properties = field(default_factory=dict)
    remove: Callable[[], object] = field(kw_only=True)


class _Provider(ResourceProvider):
    properties = frozenset()  # any
    updates: bool

    def __init__(self, type_name: str, make: Callable[[str, Resource], Created]) -> None:
        self._type_name = type_name
        self._make = make

    def create(self, request: ResourceRequest) -> Provisioned:
        return self._put(request, exists=False)

    def update(self, request: ResourceRequest, current: Provisioned, previous: Properties) -> Provisioned:
        if self.updates:
            return self._put(request, exists=True)
        if isinstance(current, _Made) and request.properties == current.properties:
            return current  # the rollback of a change that was refused
        raise ResourceError(f"The sandbox cannot change an {self._type_name} in place.")

    def delete(self, request: ResourceRequest, current: Provisioned) -> None:
        assert isinstance(current, _Made)
        try:
            current.remove()
        except ClientError as error:
            if not any(word in error.response["Error"]["Code"] for word in ("NotFound", "NoSuch", "NonExistent")):
                raise ResourceError(str(error)) from error
        except ValueError as error:
            raise ResourceError(str(error)) from error

    def _put(self, request: ResourceRequest, exists: bool) -> Provisioned:
        place = Place(request.account, request.region)
        resource = Resource(request.logical_id, request.properties, place, request.stack_name, request.stack_id, exists)
        try:
            created = self._make(self._type_name, resource)
        except AwsError as error:
            raise ResourceError(error.message) from error
        except KeyError as error:
            raise ResourceError(f"{error} is missing") from error
        except (BotoCoreError, ClientError, InvocationRefused, ValueError) as error:
            raise ResourceError(str(error)) from error
        return _Made(created.ref, created.attributes, request.properties, remove=created.remove)


def _clients_in(place: Place, endpoint_url: str) -> Clients:
    keys = assume_role(f"arn:{place.partition}:iam::{place.account}:role/deployer", "AWSCloudFormation")
    session = boto3.Session(keys.access_key_id, keys.secret_access_key, keys.session_token, place.region)
    config, one_at_a_time = Config(proxies={}, retries={"total_max_attempts": 1}), threading.Lock()

    @cache
    def client(service: Any) -> Any:
        with one_at_a_time:
            return session.client(service, endpoint_url=endpoint_url, config=config)

    return client


def stack_providers(
    endpoint_url: str, folder: Path, running: Callable[[Clients], RunningResources]
) -> dict[str, ResourceProvider]:
    """`folder` receives the artifacts, and must be that of the `RunningResources` too."""

    @cache
    def creators_in(place: Place) -> tuple[Clients, dict[str, Callable[[Resource], Created]]]:
        client = _clients_in(place, endpoint_url)
        plain = {type_name: partial(create, client) for type_name, create in PLAIN_RESOURCES.items()}
        return client, {**plain, **running(client).creators()}

    def make(type_name: str, resource: Resource) -> Created:
        client, creators = creators_in(resource.place)
        properties = with_local_artifacts(resource.properties, folder, client)
        return creators[type_name](replace(resource, properties=properties))

    def provider(type_name: str, facts: _Type) -> ResourceProvider:
        declarations = {
            "name_property": facts.name_property,
            "attributes": frozenset(facts.attributes),
            "create_only": frozenset(filter(None, (facts.name_property, *facts.create_only))),
            "updates": facts.updates,
        }
        made: ResourceProvider = type(type_name, (_Provider,), declarations)(type_name, make)
        return made

    return {type_name: provider(type_name, facts) for type_name, facts in _TYPES.items()}
