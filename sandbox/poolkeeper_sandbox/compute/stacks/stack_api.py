"""CloudFormation's actions that change a stack, and the statuses in which each is allowed."""

from collections.abc import Mapping

from poolkeeper_sandbox.compute.calls import AwsError, Call, Document, invalid
from poolkeeper_sandbox.compute.providers import ResourceProvider
from poolkeeper_sandbox.compute.stacks import requests
from poolkeeper_sandbox.compute.stacks.changes import alters_stack, predict
from poolkeeper_sandbox.compute.stacks.model import Stack, Stacks
from poolkeeper_sandbox.compute.stacks.operations import Operations


class StackApi:
    def __init__(self, stacks: Stacks, operations: Operations, providers: Mapping[str, ResourceProvider]) -> None:
        self._stacks = stacks
        self._operations = operations
        self._providers = providers

    def create_stack(self, call: Call) -> Document:
        name = requests.checked_text(call, "StackName", requests.NAME)
        existing = self._stacks.find(call.place, name)
        if existing and requests.request_token(call) not in existing.replies:
            raise AwsError("AlreadyExistsException", f"Stack [{name}] already exists")
        stack = existing or Stack(call.place, name, requests.deployment_from(call, self._providers, None))

        def create(token: str | None) -> Document:
            if "DisableRollback" in call.params and "OnFailure" in call.params:
                raise invalid("You cannot specify both DisableRollback and OnFailure.")
            predict(stack, stack.deployment, self._providers)  # It refuses what cannot be evaluated.
            stack.role_arn = requests.service_role(call, None)
            stack.protected = call.params.get("EnableTerminationProtection", False)
            self._stacks.add(stack)
            default = "DO_NOTHING" if call.params.get("DisableRollback") else "ROLLBACK"
            self._operations.create(stack, token, call.params.get("OnFailure", default))
            return _started(stack)

        return requests.once(stack, call, create)

    def update_stack(self, call: Call) -> Document:
        stack, disable_rollback = self._stacks.named_in(call), call.params.get("DisableRollback", False)

        def update(token: str | None) -> Document:
            requests.check_updatable(stack)
            requests.check_rollback_choice(stack, disable_rollback)
            deployment = requests.deployment_from(call, self._providers, stack.deployment)
            if not predict(stack, deployment, self._providers) and not alters_stack(stack, deployment):
                raise invalid("No updates are to be performed.")
            stack.role_arn = requests.service_role(call, stack)
            stack.change_set_id = None
            for change_set in stack.change_sets:
                if change_set.execution_status == "AVAILABLE":
                    change_set.execution_status = "OBSOLETE"
            self._operations.update(stack, token, deployment, disable_rollback)
            return _started(stack)

        return requests.once(stack, call, update)

    def delete_stack(self, call: Call) -> Document:
        stack = self._stacks.find(call.place, call.required("StackName"))
        if stack is None or stack.status in ("DELETE_IN_PROGRESS", "DELETE_COMPLETE"):
            requests.request_token(call)
            return {}

        def delete(token: str | None) -> Document:
            if stack.protected:
                raise invalid(f"Stack [{stack.name}] cannot be deleted while TerminationProtection is enabled")
            if stack.status.endswith("_IN_PROGRESS") and stack.status != "REVIEW_IN_PROGRESS":
                raise invalid(f"Stack [{stack.name}] cannot be deleted while in status {stack.status}")
            retained = call.params.get("RetainResources", [])
            forced = call.params.get("DeletionMode") == "FORCE_DELETE_STACK"
            if (retained or forced) and stack.status != "DELETE_FAILED":
                raise invalid(
                    f"Invalid operation on stack [{stack.id}]. When you delete a stack, specify which resources to "
                    "retain, or force the deletion, only when the stack is in the DELETE_FAILED state."
                )
            stack.role_arn = requests.service_role(call, stack)
            self._operations.delete(stack, token, _failed(stack, "DELETE_FAILED") if forced else retained)
            return {}

        return requests.once(stack, call, delete)

    def continue_update_rollback(self, call: Call) -> Document:
        stack = self._stacks.named_in(call)

        def resume(token: str | None) -> Document:
            _require(stack, call, "UPDATE_ROLLBACK_FAILED")
            failed, skipped = _failed(stack, "UPDATE_FAILED"), call.params.get("ResourcesToSkip", [])
            if other := [name for name in skipped if name not in failed]:
                raise invalid(f"Resources [{', '.join(other)}] cannot be skipped: their rollback did not fail.")
            stack.role_arn = requests.service_role(call, stack)
            skipped = failed if call.params.get("ForceRollback") else skipped
            self._operations.roll_back(stack, token, "CONTINUE_ROLLBACK", skipped)
            return {}

        return requests.once(stack, call, resume)

    def rollback_stack(self, call: Call) -> Document:
        stack = self._stacks.named_in(call)

        def roll_back(token: str | None) -> Document:
            _require(stack, call, *requests.HALTED)
            self._operations.roll_back(stack, token, "ROLLBACK")
            return _started(stack)

        return requests.once(stack, call, roll_back)

    def cancel_update_stack(self, call: Call) -> Document:
        stack = self._stacks.named_in(call)

        def cancel(_: str | None) -> Document:
            _require(stack, call, "UPDATE_IN_PROGRESS")
            self._operations.cancel_update(stack)
            return {}

        return requests.once(stack, call, cancel)

    def update_termination_protection(self, call: Call) -> Document:
        stack = self._stacks.named_in(call)
        if stack.status in ("DELETE_IN_PROGRESS", "DELETE_COMPLETE"):
            raise invalid(f"Termination protection cannot be changed for a stack in status {stack.status}")
        stack.protected = call.required("EnableTerminationProtection")
        return {"StackId": stack.id}


def _started(stack: Stack) -> Document:
    return {"StackId": stack.id, "OperationId": stack.operation_id}


def _failed(stack: Stack, status: str) -> list[str]:
    return [name for name, resource in stack.resources.items() if resource.status == status]


def _require(stack: Stack, call: Call, *statuses: str) -> None:
    if stack.status not in statuses:
        raise invalid(f"{call.action} cannot be called from current stack status {stack.status}")
