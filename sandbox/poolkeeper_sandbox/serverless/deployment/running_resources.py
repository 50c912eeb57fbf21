"""Resources that run code, or cause it to run."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from poolkeeper_sandbox.compute.calls import as_text
from poolkeeper_sandbox.serverless.background import Background
from poolkeeper_sandbox.serverless.deployment.resource import Clients, Created, Resource, call
from poolkeeper_sandbox.serverless.events import TARGET_SERVICES, Events
from poolkeeper_sandbox.serverless.faults import Faults
from poolkeeper_sandbox.serverless.functions.definition import Function
from poolkeeper_sandbox.serverless.functions.service import Functions
from poolkeeper_sandbox.serverless.gateway import API_ID, Gateway
from poolkeeper_sandbox.serverless.routes import Routes
from poolkeeper_sandbox.serverless.streams import StreamMapping, StreamSettings

_ENVIRONMENT_BYTES = 4096


def _failure_queue(properties: dict[str, Any]) -> str | None:
    destinations = properties.get("DestinationConfig", {})
    arn: str | None = destinations.get("OnFailure", {}).get("Destination")
    if destinations.get("OnSuccess") or (arn and not arn.startswith("arn:aws:sqs:")):
        raise ValueError("the only destination that the sandbox serves is an SQS queue, on failure")
    return arn


def _environment(properties: dict[str, Any]) -> dict[str, str]:
    variables = {name: as_text(value) for name, value in properties.get("Environment", {}).get("Variables", {}).items()}
    if sum(len(f"{name}{value}".encode()) for name, value in variables.items()) > _ENVIRONMENT_BYTES:
        raise ValueError("its environment variables exceed Lambda's 4 KB")
    logging = properties.get("LoggingConfig", {})
    settings = {"AWS_LAMBDA_LOG_FORMAT": "LogFormat", "AWS_LAMBDA_LOG_LEVEL": "ApplicationLogLevel"}
    variables |= {name: logging[setting] for name, setting in settings.items() if setting in logging}
    return variables | {"AWS_EXECUTION_ENV": f"AWS_Lambda_{properties['Runtime']}"}


@dataclass
class RunningResources:
    folder: Path
    client: Clients
    functions: Functions
    events: Events
    gateway: Gateway
    background: Background
    faults: Faults

    def __post_init__(self) -> None:
        self._layers: dict[str, Path] = {}
        self._routes: Routes | None = None
        self._gateway_may_log = False

    def creators(self) -> dict[str, Callable[[Resource], Created]]:
        return {
            "AWS::ApiGateway::Account": self._gateway_account,
            "AWS::ApiGateway::Deployment": self._deployment,
            "AWS::ApiGateway::RestApi": self._rest_api,
            "AWS::ApiGateway::Stage": self._stage,
            "AWS::Events::Rule": self._rule,
            "AWS::Lambda::EventInvokeConfig": self._event_invoke_config,
            "AWS::Lambda::EventSourceMapping": self._event_source_mapping,
            "AWS::Lambda::Function": self._function,
            "AWS::Lambda::LayerVersion": self._layer,
            "AWS::Lambda::Permission": self._permission,
            "AWS::StepFunctions::StateMachine": self._state_machine,
        }

    def _layer(self, layer: Resource) -> Created:
        unversioned = layer.place.arn("lambda", f"layer:{layer.name('LayerName')}:")
        arn = f"{unversioned}{sum(known.startswith(unversioned) for known in self._layers) + 1}"
        folder = self.folder / layer.properties["Content"]["S3Key"]
        if layer.stack_id:
            self._layers[arn] = folder / "python"  # All that Lambda puts on the path of an uploaded layer.
        else:
            # A wheel has no such folder: there the layer is an installed package.
            self._layers[arn] = folder
            self.functions.add_layer(folder)
        return Created(arn, {"LayerVersionArn": arn})

    def _function(self, resource: Resource) -> Created:
        name, properties = resource.name("FunctionName"), resource.properties
        folder = self.folder / properties["Code"]["S3Key"]
        if not properties["Runtime"].startswith("python") or not folder.is_dir():
            raise ValueError(f"{folder} must be a folder of Python code")
        function = Function(
            logical_id=resource.logical_id,
            name=name,
            arn=resource.place.arn("lambda", f"function:{name}"),
            role_arn=properties["Role"],
            handler=properties["Handler"],
            folder=folder,
            layer_folders=[self._layers[arn] for arn in properties.get("Layers", [])],
            environment=_environment(properties),
            timeout=int(properties.get("Timeout", 3)),
            memory=int(properties.get("MemorySize", 128)),
            log_group=properties.get("LoggingConfig", {}).get("LogGroup", f"/aws/lambda/{name}"),
            subnet_ids=properties.get("VpcConfig", {}).get("SubnetIds", []),
            security_group_ids=properties.get("VpcConfig", {}).get("SecurityGroupIds", []),
        )
        if resource.exists:
            before = self.functions.find(function.arn)
            function.permissions, function.on_failure = before.permissions, before.on_failure
            function.async_retries = before.async_retries
        self.functions.add(function)
        return Created(name, {"Arn": function.arn}, partial(self.functions.remove, function.arn))

    def _function_of(self, resource: Resource) -> Function:
        return self.functions.find(resource.properties["FunctionName"], resource.place.account, resource.place.region)

    def _permission(self, permission: Resource) -> Created:
        grant = permission.properties["Principal"], permission.properties.get("SourceArn", "*")
        permissions = self._function_of(permission).permissions
        if not permission.exists:
            permissions.append(grant)
        return Created(permission.name("Id"), {}, partial(permissions.remove, grant))

    def _event_invoke_config(self, config: Resource) -> Created:
        function = self._function_of(config)
        function.async_retries = int(config.properties.get("MaximumRetryAttempts", 2))
        function.on_failure = _failure_queue(config.properties)
        return Created(config.name("Id"))

    def _event_source_mapping(self, mapping: Resource) -> Created:
        properties = mapping.properties
        if not properties["EventSourceArn"].startswith("arn:aws:dynamodb:"):
            raise ValueError("the only event source that the sandbox maps is a DynamoDB stream")
        settings = StreamSettings(
            stream_arn=properties["EventSourceArn"],
            function_arn=self._function_of(mapping).arn,
            batch_size=int(properties.get("BatchSize", 100)),
            filters=[entry["Pattern"] for entry in properties.get("FilterCriteria", {}).get("Filters", [])],
            retries=int(properties.get("MaximumRetryAttempts", -1)),
            record_seconds=int(properties.get("MaximumRecordAgeInSeconds", -1)),
            bisect=as_text(properties.get("BisectBatchOnFunctionError", False)) == "true",
            reports_item_failures="ReportBatchItemFailures" in properties.get("FunctionResponseTypes", []),
            on_failure=_failure_queue(properties),
        )
        reader = StreamMapping(settings, self.functions, self.faults, self.background)
        if as_text(properties.get("Enabled", True)) == "true":
            self.background.run(reader.run)
        return Created(mapping.name("Id"), {}, reader.delete)

    def _rule(self, rule: Resource) -> Created:
        name, properties = rule.name("Name"), rule.properties
        for target in properties["Targets"]:
            if target["Arn"].split(":")[2] not in TARGET_SERVICES or target.keys() & {"InputPath", "InputTransformer"}:
                raise ValueError(
                    f"the sandbox delivers only to {TARGET_SERVICES}: the whole event, or a constant Input"
                )
        arn = call(self.client("events"), "put_rule", {"State": "ENABLED"} | properties, Name=name)["RuleArn"]
        call(self.client("events"), "put_targets", properties, Rule=name)
        if "ScheduleExpression" in properties:
            self.events.start_schedule(name, properties["ScheduleExpression"], rule.place.account, rule.place.region)
        return Created(name, {"Arn": arn}, partial(self._delete_rule, name, properties))

    def _delete_rule(self, name: str, properties: dict[str, Any]) -> None:
        ids = [target["Id"] for target in properties["Targets"]]
        call(self.client("events"), "remove_targets", properties, Rule=name, Ids=ids)
        call(self.client("events"), "delete_rule", properties, Name=name)

    def _state_machine(self, machine: Resource) -> Created:
        name, properties = machine.name("StateMachineName", 80), machine.properties
        if properties.get("StateMachineType", "STANDARD") != "STANDARD":
            raise ValueError("the sandbox runs only standard workflows")
        text = properties.get("DefinitionString")
        if text is None:
            text = (self.folder / properties["DefinitionS3Location"]["Key"]).read_text(encoding="utf-8")
        substitutions = properties.get("DefinitionSubstitutions", {})
        if missing := set(re.findall(r"\$\{(\w+)\}", text)) - substitutions.keys():
            raise ValueError(f"DefinitionSubstitutions lacks {', '.join(sorted(missing))}")
        definition = re.sub(r"\$\{(\w+)\}", lambda placeholder: as_text(substitutions[placeholder[1]]), text)
        states = self.client("stepfunctions")
        arn = machine.place.arn("states", f"stateMachine:{name}")
        if machine.exists:
            states.update_state_machine(stateMachineArn=arn, definition=definition, roleArn=properties["RoleArn"])
        else:
            states.create_state_machine(name=name, definition=definition, roleArn=properties["RoleArn"])
        return Created(arn, {"Arn": arn, "Name": name}, partial(states.delete_state_machine, stateMachineArn=arn))

    def _rest_api(self, api: Resource) -> Created:
        if not api.exists and (self._routes or self.gateway.stage):
            raise ValueError("the sandbox serves one REST API")
        self._routes = Routes(api.properties["Body"])
        return Created(API_ID, {"RestApiId": API_ID}, self._delete_rest_api)

    def _delete_rest_api(self) -> None:
        self._routes = self.gateway.stage = None

    def _deployment(self, deployment: Resource) -> Created:
        if self._routes is None:
            raise ValueError("there is no such REST API")
        if not deployment.exists:  # It is a snapshot, which later changes to the API do not reach.
            self.gateway.routes = self._routes
        return Created(deployment.name("DeploymentId"))

    def _gateway_account(self, account: Resource) -> Created:
        self._gateway_may_log = "CloudWatchRoleArn" in account.properties
        return Created(account.name("Id"), {"Id": account.name("Id")})

    def _stage(self, stage: Resource) -> Created:
        if access_log := stage.properties.get("AccessLogSetting"):
            if not self._gateway_may_log:
                raise ValueError("CloudWatch Logs role ARN must be set in account settings to enable logging")
            if not re.search(r"\$context\.(requestId|extendedRequestId)", access_log["Format"]):
                raise ValueError("Access Log format must include $context.requestId or $context.extendedRequestId")
            if "\n" in access_log["Format"].removesuffix("\n"):
                raise ValueError("Access Log format must be single line")
        self.gateway.stage = stage.properties["StageName"]
        return Created(stage.properties["StageName"])
