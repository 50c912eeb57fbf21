"""CloudFormation's actions on change sets."""

import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from poolkeeper_sandbox.compute.calls import AwsError, Call, Document, invalid, tag_list
from poolkeeper_sandbox.compute.providers import ResourceProvider
from poolkeeper_sandbox.compute.stacks import requests
from poolkeeper_sandbox.compute.stacks.changes import alters_stack, predict
from poolkeeper_sandbox.compute.stacks.history import History
from poolkeeper_sandbox.compute.stacks.model import ChangeSet, Stack, Stacks
from poolkeeper_sandbox.compute.stacks.operations import Operations
from poolkeeper_sandbox.compute.timeline import Timeline

CREATION_SECONDS = 0.1
EMPTY = "The submitted information didn't contain changes. Submit different information to create a change set."


@dataclass
class ChangeSetApi:
    _stacks: Stacks
    _operations: Operations
    _providers: Mapping[str, ResourceProvider]
    _history: History
    _timeline: Timeline

    def create_change_set(self, call: Call) -> Document:
        name = requests.checked_text(call, "ChangeSetName", requests.NAME)
        stack = self._stacks.find(call.place, call.required("StackName"))
        if stack and (existing := _by_name(stack, name)):
            if "ClientToken" in call.params and existing.request == call.params:
                return {"Id": existing.id, "StackId": stack.id}
            raise AwsError("AlreadyExistsException", f"ChangeSet [{name}] already exists")
        _check_type(call, stack)
        deployment = requests.deployment_from(call, self._providers, stack.deployment if stack else None)
        requests.service_role(call, stack)
        if stack is None:
            stack = Stack(call.place, requests.checked_text(call, "StackName", requests.NAME), deployment)
            self._stacks.add(stack)
            self._history.stack(stack, "REVIEW_IN_PROGRESS", "User Initiated")
        arn = call.place.arn("cloudformation", f"changeSet/{name}/{uuid.uuid4()}")
        stack.change_sets.append(change_set := ChangeSet(arn, name, call.params, deployment))
        self._timeline.after(CREATION_SECONDS, partial(self._compute, stack, change_set))
        return {"Id": arn, "StackId": stack.id}

    def describe_change_set(self, call: Call) -> Document:
        stack, change_set = self._get(call)
        return _summary(stack, change_set) | {
            "Parameters": change_set.deployment.describe_parameters() or None,
            "Capabilities": change_set.deployment.capabilities,
            "Tags": tag_list(change_set.deployment.tags) or None,
            "Changes": change_set.changes,
        }

    def list_change_sets(self, call: Call) -> Document:
        stack = self._stacks.named_in(call)
        return {"Summaries": [_summary(stack, one) for one in stack.change_sets if _listed(stack, one)]}

    def execute_change_set(self, call: Call) -> Document:
        return requests.once(self._stack(call), call, partial(self._execute, call))

    def delete_change_set(self, call: Call) -> Document:
        if found := self._find(call):
            stack, change_set = found
            state = _execution_status(stack, change_set)
            if change_set.status == "CREATE_PENDING" or state == "EXECUTE_IN_PROGRESS":
                raise AwsError("InvalidChangeSetStatus", f"Cannot delete ChangeSet in execution status {state}")
            stack.change_sets.remove(change_set)
        return {}

    def _compute(self, stack: Stack, change_set: ChangeSet) -> None:
        deployment = change_set.deployment
        try:
            change_set.validation_errors = self._operations.validate(stack, deployment, str(uuid.uuid4()))
            if change_set.validation_errors:
                hook = "The following hook(s)/validation failed: [AWS::EarlyValidation::PropertyValidation]."
                raise invalid(f"{hook} To troubleshoot Early Validation errors, use the DescribeEvents API.")
            change_set.changes = predict(stack, deployment, self._providers)
            if not change_set.changes and not alters_stack(stack, deployment):
                raise invalid(EMPTY)
        except AwsError as error:
            change_set.status, change_set.reason = "FAILED", error.message
        else:
            change_set.status, change_set.execution_status = "CREATE_COMPLETE", "AVAILABLE"

    def _execute(self, call: Call, token: str | None) -> Document:
        stack, change_set = self._get(call)
        if (state := _execution_status(stack, change_set)) != "AVAILABLE":
            status = f"execution status of [{state}]"
            status = status if change_set.status == "CREATE_COMPLETE" else f"status of [{change_set.status}]"
            problem = f"ChangeSet [{change_set.id}] cannot be executed in its current {status}"
            raise AwsError("InvalidChangeSetStatus", problem)
        disable_rollback = call.params.get("DisableRollback", False)
        if stack.status == "REVIEW_IN_PROGRESS":
            stack.deployment = change_set.deployment
            default = "DO_NOTHING" if disable_rollback else "ROLLBACK"
            self._operations.create(stack, token, change_set.request.get("OnStackFailure", default))
        else:
            requests.check_updatable(stack)
            requests.check_rollback_choice(stack, disable_rollback)
            self._operations.update(stack, token, change_set.deployment, disable_rollback)
        stack.role_arn = change_set.request.get("RoleARN", stack.role_arn)
        change_set.execution_status, change_set.operation_id = "EXECUTE_IN_PROGRESS", stack.operation_id
        # The others were computed against the stack as it was.
        stack.change_sets = [one for one in stack.change_sets if one.operation_id]
        stack.change_set_id = change_set.id
        return {}

    def _stack(self, call: Call) -> Stack:
        name = call.required("ChangeSetName")
        if not name.startswith("arn:"):
            return self._stacks.named_in(call)
        if stack := self._stacks.with_change_set(call):
            return stack
        raise _not_found(call)

    def _find(self, call: Call) -> tuple[Stack, ChangeSet] | None:
        name = call.required("ChangeSetName")
        stack = self._stacks.with_change_set(call) if name.startswith("arn:") else self._stacks.named_in(call)
        if stack is None:
            return None
        found = _by_name(stack, name) or next((one for one in stack.change_sets if one.id == name), None)
        return (stack, found) if found else None

    def _get(self, call: Call) -> tuple[Stack, ChangeSet]:
        if found := self._find(call):
            return found
        raise _not_found(call)


def _not_found(call: Call) -> AwsError:
    return AwsError("ChangeSetNotFound", f"ChangeSet [{call.params['ChangeSetName']}] does not exist")


def _check_type(call: Call, stack: Stack | None) -> None:
    kind, name = call.params.get("ChangeSetType", "UPDATE"), call.params["StackName"]
    if kind not in ("CREATE", "UPDATE"):
        raise invalid(f"The sandbox does not simulate change sets of type {kind}.")
    exists = stack is not None and stack.status != "REVIEW_IN_PROGRESS"
    if kind == "CREATE" and exists:
        raise invalid(f"Stack [{name}] already exists and cannot be created again with a change set.")
    if kind == "UPDATE":
        if stack is None or not exists:
            raise invalid(f"Stack [{name}] does not exist")
        requests.check_updatable(stack)


def _execution_status(stack: Stack, change_set: ChangeSet) -> str:
    if change_set.operation_id is None:
        return change_set.execution_status
    own = [
        e for e in stack.events if e["OperationId"] == change_set.operation_id and e["PhysicalResourceId"] == stack.id
    ]
    status = own[-1]["ResourceStatus"]
    if status.endswith("_IN_PROGRESS"):
        return "EXECUTE_IN_PROGRESS"
    return "EXECUTE_COMPLETE" if status in ("CREATE_COMPLETE", "UPDATE_COMPLETE") else "EXECUTE_FAILED"


def _listed(stack: Stack, change_set: ChangeSet) -> bool:
    """Once it has been carried out, a change set answers to its ARN only."""
    return _execution_status(stack, change_set) not in ("EXECUTE_COMPLETE", "EXECUTE_FAILED")


def _by_name(stack: Stack, name: str) -> ChangeSet | None:
    return next((one for one in stack.change_sets if one.name == name and _listed(stack, one)), None)


def _summary(stack: Stack, change_set: ChangeSet) -> Document:
    return {
        "StackId": stack.id,
        "StackName": stack.name,
        "ChangeSetId": change_set.id,
        "ChangeSetName": change_set.name,
        "Description": change_set.request.get("Description"),
        "CreationTime": change_set.created,
        "Status": change_set.status,
        "StatusReason": change_set.reason,
        "ExecutionStatus": _execution_status(stack, change_set),
    }
