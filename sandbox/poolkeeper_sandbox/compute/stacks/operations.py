"""A stack operation from its first status to its last, each on a thread of its own."""

import logging
import threading
import time
import uuid
from collections.abc import Callable, Collection, Mapping
from functools import partial

from poolkeeper_sandbox.compute.calls import AwsError, Document
from poolkeeper_sandbox.compute.faults import Faults
from poolkeeper_sandbox.compute.providers import ResourceProvider
from poolkeeper_sandbox.compute.stacks.history import History
from poolkeeper_sandbox.compute.stacks.intrinsics import Evaluator
from poolkeeper_sandbox.compute.stacks.model import POOL_TYPES, Deployment, Stack
from poolkeeper_sandbox.compute.stacks.provisioner import OperationFailed, Provisioner
from poolkeeper_sandbox.compute.stacks.template import property_problems
from poolkeeper_sandbox.compute.timeline import Stopped, Timeline, now

logger = logging.getLogger(__name__)
BY_USER = "User Initiated"


class Operations:
    """The public methods are called under the lock, and return with the stack in its first status."""

    def __init__(
        self, timeline: Timeline, history: History, faults: Faults, providers: Mapping[str, ResourceProvider]
    ) -> None:
        self._timeline = timeline
        self._history = history
        self._faults = faults
        self._providers = providers

    def create(self, stack: Stack, token: str | None, on_failure: str) -> None:
        stack.disable_rollback = on_failure == "DO_NOTHING"
        self._start(stack, "CREATE_STACK", token, "CREATE_IN_PROGRESS", partial(self._create, stack, on_failure))

    def update(self, stack: Stack, token: str | None, deployment: Deployment, disable_rollback: bool) -> None:
        stack.deployment, stack.disable_rollback, stack.updated = deployment, disable_rollback, now()
        self._start(stack, "UPDATE_STACK", token, "UPDATE_IN_PROGRESS", partial(self._update, stack))

    def delete(self, stack: Stack, token: str | None, retained: Collection[str]) -> None:
        self._start(stack, "DELETE_STACK", token, "DELETE_IN_PROGRESS", partial(self._delete, stack, retained))

    def roll_back(self, stack: Stack, token: str | None, kind: str, skipped: Collection[str] = ()) -> None:
        if stack.stable is None:
            self._start(stack, kind, token, "ROLLBACK_IN_PROGRESS", partial(self._undo_create, stack))
        else:
            self._start(stack, kind, token, "UPDATE_ROLLBACK_IN_PROGRESS", partial(self._undo_update, stack, skipped))

    def cancel_update(self, stack: Stack) -> None:
        stack.cancelled = True
        self._timeline.wake()

    def validate(self, stack: Stack, deployment: Deployment, operation_id: str | None) -> list[Document]:
        """Early validation. What it finds is told by DescribeEvents, and by no status reason or stack event."""
        problems = property_problems(deployment.template, self._providers)
        if reason := self._faults.validation_error:
            resources = deployment.template.resources
            problems += [(name, reason) for name in resources if resources[name]["Type"] in POOL_TYPES]
        event = {"StackId": stack.id, "OperationId": operation_id, "EventType": "VALIDATION_ERROR", "Timestamp": now()}
        event |= {"ValidationStatus": "FAILED", "ValidationFailureMode": "FAIL"}
        errors = [event | {"LogicalResourceId": name, "ValidationStatusReason": why} for name, why in problems]
        stack.validation_errors += errors
        return errors

    def _start(self, stack: Stack, kind: str, token: str | None, status: str, work: Callable[[], None]) -> None:
        stack.token = token
        stack.operations.append({"OperationType": kind, "OperationId": str(uuid.uuid4())})
        self._history.stack(stack, status, BY_USER)

        def run() -> None:
            try:
                work()
            except Stopped:
                return
            except Exception as error:
                logger.exception("The operation on stack %s failed unexpectedly", stack.name)
                self._history.stack(stack, status.replace("IN_PROGRESS", "FAILED"), f"Internal Failure: {error!r}")

        threading.Thread(target=run, name=f"stack-{stack.name}", daemon=True).start()

    def _create(self, stack: Stack, on_failure: str) -> None:
        try:
            self._deploy(stack, "create")
        except OperationFailed as failure:
            if on_failure == "DO_NOTHING":
                self._history.stack(stack, "CREATE_FAILED", str(failure))
            elif on_failure == "DELETE":
                self._history.stack(stack, "DELETE_IN_PROGRESS", f"{failure}Delete requested by user.")
                self._delete(stack, ())
            else:
                self._history.stack(stack, "ROLLBACK_IN_PROGRESS", f"{failure}Rollback requested by user.")
                self._undo_create(stack)
            return
        stack.stable = stack.deployment
        self._history.stack(stack, "CREATE_COMPLETE")

    def _update(self, stack: Stack) -> None:
        try:
            self._deploy(stack, "update")
            with self._timeline.lock:  # a cancellation that was accepted must not be missed
                self._provisioner(stack).check_cancelled()
                stack.stable = stack.deployment
                self._history.stack(stack, "UPDATE_COMPLETE_CLEANUP_IN_PROGRESS")
        except OperationFailed as failure:
            if stack.disable_rollback:
                self._conclude(stack, "UPDATE_FAILED", str(failure))
            else:
                self._history.stack(stack, "UPDATE_ROLLBACK_IN_PROGRESS", str(failure))
                self._undo_update(stack, ())
            return
        self._clean_up(stack, "UPDATE_COMPLETE")

    def _undo_create(self, stack: Stack) -> None:
        self._remove(stack, "rollback", "ROLLBACK", ())

    def _delete(self, stack: Stack, retained: Collection[str]) -> None:
        self._remove(stack, "delete", "DELETE", retained)

    def _undo_update(self, stack: Stack, skipped: Collection[str]) -> None:
        assert stack.stable is not None
        stack.deployment, stack.cancelled = stack.stable, False
        try:
            self._deploy(stack, "rollback", skipped)
        except OperationFailed as failure:
            self._conclude(stack, "UPDATE_ROLLBACK_FAILED", str(failure))
            return
        self._history.stack(stack, "UPDATE_ROLLBACK_COMPLETE_CLEANUP_IN_PROGRESS")
        self._clean_up(stack, "UPDATE_ROLLBACK_COMPLETE")

    def _deploy(self, stack: Stack, action: str, skipped: Collection[str] = ()) -> None:
        if action != "rollback" and (errors := self.validate(stack, stack.deployment, stack.operation_id)):
            raise OperationFailed(
                f"Validation failed with {len(errors)} error(s). Call DescribeEvents to retrieve the full list of "
                "issues with resource and property details, resolve each error, then retry the operation."
            )
        provisioner = self._provisioner(stack, action)
        self._take_half_the_time(stack)
        provisioner.converge(stack.deployment, skipped)
        self._take_half_the_time(stack)
        try:
            stack.outputs = Evaluator.of_stack(stack, stack.deployment).outputs()
        except AwsError as error:
            raise OperationFailed(error.message) from error

    def _remove(self, stack: Stack, action: str, prefix: str, retained: Collection[str]) -> None:
        provisioner = self._provisioner(stack, action)
        self._take_half_the_time(stack)
        try:
            provisioner.tear_down(retained)
        except OperationFailed as failure:
            self._history.stack(stack, f"{prefix}_FAILED", str(failure))
            return
        self._take_half_the_time(stack)
        self._history.stack(stack, f"{prefix}_COMPLETE")

    def _clean_up(self, stack: Stack, status: str) -> None:
        complete = self._provisioner(stack).clean_up(stack.deployment)
        self._conclude(
            stack, status, None if complete else "Update successful. One or more resources could not be deleted."
        )

    def _conclude(self, stack: Stack, status: str, reason: str | None) -> None:
        with self._timeline.lock:
            stack.cancelled = False
            self._history.stack(stack, status, reason)

    def _provisioner(self, stack: Stack, action: str | None = None) -> Provisioner:
        holds_group = any(entry["Type"] in POOL_TYPES for entry in stack.deployment.template.resources.values())
        with self._timeline.lock:
            sabotage = self._faults.take_stack_failure(action) if holds_group and action else None
        return Provisioner(stack, self._providers, self._history, self._timeline, sabotage)

    def _take_half_the_time(self, stack: Stack) -> None:
        """Follows the setting as it changes, so that clearing the faults releases a slow stack."""
        began = time.monotonic()
        while not stack.cancelled and (left := began + self._faults.stack_seconds / 2 - time.monotonic()) > 0:
            self._timeline.wait_for(partial(self._interrupted, stack, self._faults.stack_seconds), left)

    def _interrupted(self, stack: Stack, seconds: float) -> bool:
        return stack.cancelled or self._faults.stack_seconds != seconds
