"""CloudFormation's actions that read stacks."""

import json

from poolkeeper_sandbox.compute.calls import Call, Document, invalid, tag_list
from poolkeeper_sandbox.compute.stacks.model import Resource, Stack, Stacks
from poolkeeper_sandbox.compute.stacks.parameters import parameter_text
from poolkeeper_sandbox.compute.stacks.sources import template_body
from poolkeeper_sandbox.compute.stacks.template import read

PAGE = 100


class ReadApi:
    def __init__(self, stacks: Stacks) -> None:
        self._stacks = stacks

    def describe_stacks(self, call: Call) -> Document:
        if "StackName" in call.params:
            stack = self._stacks.named_in(call)
            return {
                "Stacks": [
                    _describe(stack, self._stacks.outputs(stack)) | {"EnableTerminationProtection": stack.protected}
                ]
            }
        live = [stack for stack in self._stacks.all(call.place) if stack.status != "DELETE_COMPLETE"]
        page, token = call.page(live, PAGE, "ValidationError")
        return {"Stacks": [_describe(stack, self._stacks.outputs(stack)) for stack in page], "NextToken": token}

    def list_stacks(self, call: Call) -> Document:
        statuses = call.params.get("StackStatusFilter")
        stacks = [stack for stack in self._stacks.all(call.place) if not statuses or stack.status in statuses]
        page, token = call.page(stacks, PAGE, "ValidationError")
        return {"StackSummaries": [_summary(stack) for stack in page], "NextToken": token}

    def describe_stack_events(self, call: Call) -> Document:
        page, token = call.page(self._stacks.named_in(call).events[::-1], PAGE, "ValidationError")
        return {"StackEvents": page, "NextToken": token}

    def describe_events(self, call: Call) -> Document:
        """Of its kinds of event, the sandbox has only the errors of early validation."""
        if "ChangeSetName" not in call.params:
            errors = self._stacks.named_in(call).validation_errors
        elif stack := self._stacks.with_change_set(call):
            errors = next(one for one in stack.change_sets if one.id == call.params["ChangeSetName"]).validation_errors
        else:
            raise invalid("One of ChangeSetName, OperationId or StackName must be specified")
        page, token = call.page(errors[::-1], PAGE, "ValidationError")
        return {"OperationEvents": page, "NextToken": token}

    def describe_stack_resources(self, call: Call) -> Document:
        stack, wanted = self._stacks.named_in(call), call.params.get("LogicalResourceId")
        resources = [resource for name, resource in sorted(stack.resources.items()) if wanted in (None, name)]
        return {"StackResources": [_identity(stack) | one.describe() | {"Timestamp": one.updated} for one in resources]}

    def describe_stack_resource(self, call: Call) -> Document:
        stack, name = self._stacks.named_in(call), call.required("LogicalResourceId")
        if name not in stack.resources:
            raise invalid(f"Resource {name} does not exist for stack {stack.name}")
        return {"StackResourceDetail": _identity(stack) | _resource(stack.resources[name])}

    def list_stack_resources(self, call: Call) -> Document:
        resources = [resource for _, resource in sorted(self._stacks.named_in(call).resources.items())]
        page, token = call.page(resources, PAGE, "ValidationError")
        return {"StackResourceSummaries": [_resource(resource) for resource in page], "NextToken": token}

    def get_template(self, call: Call) -> Document:
        template = self._stacks.named_in(call).deployment.template
        as_written = call.params.get("TemplateStage") == "Original" or "Transform" not in read(template.body).document
        body = template.body if as_written else json.dumps(template.document)
        return {"TemplateBody": body, "StagesAvailable": ["Original", "Processed"]}

    def get_template_summary(self, call: Call) -> Document:
        body = template_body(call)
        template = read(body) if body else self._stacks.named_in(call).deployment.template
        parameters = [
            {"ParameterKey": name, "ParameterType": entry.get("Type")}
            | ({"DefaultValue": parameter_text(entry["Default"])} if "Default" in entry else {})
            for name, entry in template.section("Parameters").items()
        ]
        return {"Parameters": parameters, "Description": template.document.get("Description")}


def _identity(stack: Stack) -> Document:
    return {"StackId": stack.id, "StackName": stack.name}


def _resource(resource: Resource) -> Document:
    return resource.describe() | {"LastUpdatedTimestamp": resource.updated}


def _summary(stack: Stack) -> Document:
    return _identity(stack) | {
        "StackStatus": stack.status,
        "StackStatusReason": stack.reason,
        "CreationTime": stack.created,
        "LastUpdatedTime": stack.updated,
        "DeletionTime": stack.deleted,
        "DriftInformation": {"StackDriftStatus": "NOT_CHECKED"},
    }


def _describe(stack: Stack, outputs: list[Document]) -> Document:
    deployment = stack.deployment
    return _summary(stack) | {
        "Description": deployment.template.document.get("Description"),
        "ChangeSetId": stack.change_set_id,
        "Parameters": deployment.describe_parameters() or None,
        "Capabilities": deployment.capabilities or None,
        "Tags": tag_list(deployment.tags),
        "Outputs": outputs or None,
        "NotificationARNs": [],
        "RoleARN": stack.role_arn,
        "DisableRollback": stack.disable_rollback,
        "LastOperations": stack.operations[-1:] or None,
    }
