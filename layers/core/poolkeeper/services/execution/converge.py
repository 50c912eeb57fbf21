"""Bringing one stack to a template, or removing it. Each call takes the next step from what CloudFormation says now."""

import re
from functools import cached_property
from itertools import islice

from poolkeeper.aws.cloudformation import ChangeSet, Stack
from poolkeeper.domain.cluster.records import StackRef
from poolkeeper.domain.errors import OperationFailed
from poolkeeper.domain.ids import digest
from poolkeeper.domain.names import CLUSTER_TAG, POOL_TAG
from poolkeeper.domain.operation.operation import Operation
from poolkeeper.services.execution.run import AT_ONCE, Outcome, Run, TaskRun
from poolkeeper.stacks.template import Template, body_of
from poolkeeper.store.slots import free_slot, take_slot

UPDATABLE = (
    *("CREATE_COMPLETE", "UPDATE_COMPLETE", "IMPORT_COMPLETE"),
    *("UPDATE_ROLLBACK_COMPLETE", "IMPORT_ROLLBACK_COMPLETE"),
)
NEVER_LIVED = ("CREATE_FAILED", "ROLLBACK_COMPLETE", "ROLLBACK_FAILED")
_EVENTS_SEARCHED = 200
# CloudFormation fails a stack when a resource's own calls are throttled, or name a role that IAM has not spread yet.
_PASSING = re.compile(
    "rate exceeded|throttl|request ?limit ?exceeded|too ?many ?requests|invalid principal|invalid iam instance profile",
    re.IGNORECASE,
)
_RETRIES = 2


class StackWork:
    """Its methods return None when there is nothing left to do."""

    def __init__(self, run: Run[Operation], ref: StackRef, purpose: str, may_remove: bool = False) -> None:
        self._run = run
        self._ref = ref
        self._purpose = purpose
        self._may_remove = may_remove
        self._journal = run.operation.stack_journal
        self._stacks = run.aws.stacks
        self.stack = self._stacks.describe(ref.id or ref.name)
        if self.stack:
            ref.id = self.stack.id

    @cached_property
    def deployed(self) -> Template:
        """Empty if there is no stack, or if someone has replaced its template with text."""
        found = self._stacks.template(self.stack.id) if self.stack else None
        return found if isinstance(found, dict) else {}

    def converge(self, template: Template, first: Template | None = None, repair: bool = False) -> Outcome | None:
        """A stack that does not exist yet is made from `first`, and then updated.

        Only a repair continues a rollback that has failed.
        """
        stack, token = self.stack, self._token(body_of(template))
        if self._ref.name in self._journal.remaking:
            return self.remove() or self._start_over()
        if not stack and not self._ref.id:
            return self._queued() or self._create(first or template, self._token(body_of(first or template)))
        if not stack or stack.status == "DELETE_COMPLETE":
            raise OperationFailed(f"Stack {self._ref.name} was deleted outside Poolkeeper.")
        if stack.busy:
            return self._waiting(stack.status)
        change_set = self._stacks.change_set(stack.id, token)
        if self._lags(stack) or (change_set and change_set.execution_status == "EXECUTE_IN_PROGRESS"):
            return self._checking()
        if stack.status == "UPDATE_ROLLBACK_FAILED" and repair:
            return self._continue_rollback(stack)
        if stack.status == "CREATE_FAILED" and self.was_made_with(first or template) and self._may_retry(stack):
            self._journal.remaking.append(self._ref.name)  # It has no nodes, because groups are made empty.
            self._run.save()
            return self._checking()
        if stack.status not in UPDATABLE:
            raise self._failure(stack)
        # Success is this template being in place; a status alone may be an earlier update's, or someone else's.
        if self.deployed == template:
            return None
        if self._has_run(stack, token):
            return self._again(stack)
        if change_set:
            return self._execute(stack, change_set, token)
        if queued := self._queued():
            return queued
        self._stacks.propose(stack.id, template, token)
        return self._checking()

    def remove(self) -> Outcome | None:
        stack, token = self.stack, self._token("delete")
        if not stack or stack.status == "DELETE_COMPLETE":
            return None
        if stack.busy:
            return self._waiting(stack.status)
        if stack.status == "DELETE_FAILED" and self._has_run(stack, token):
            return self._checking() if self._lags(stack) else self._again(stack)
        if queued := self._queued():
            return queued
        self._stacks.delete(stack, token)
        return self._waiting("DELETE_IN_PROGRESS")

    def finish_rollback_without(self, resource: str) -> Outcome | None:
        """Continues a rollback that has failed, and leaves this resource as it is."""
        if not self.stack or self.stack.status != "UPDATE_ROLLBACK_FAILED":
            return None
        return self._checking() if self._lags(self.stack) else self._continue_rollback(self.stack, resource)

    def was_made_with(self, template: Template) -> bool:
        """Whether this very operation made the stack from the template."""
        return bool(self.stack and self._has_run(self.stack, self._token(body_of(template))))

    def _token(self, subject: str) -> str:
        operation = self._run.operation
        subject += "+" * self._journal.retries.get(self._ref.name, 0)
        return f"poolkeeper-{operation.id}-{self._purpose}-{operation.epoch}-{digest(self._ref.name + subject, 8)}"

    def _may_retry(self, stack: Stack) -> bool:
        spent = self._journal.retries.get(self._ref.name, 0)
        return spent < _RETRIES and bool(_PASSING.search(self._stacks.first_failure(stack)))

    def _again(self, stack: Stack) -> Outcome:
        if not self._may_retry(stack):
            raise self._failure(stack)
        return self._next_try()

    def _start_over(self) -> Outcome:
        self._journal.remaking.remove(self._ref.name)
        self._ref.id = None
        return self._next_try()

    def _next_try(self) -> Outcome:
        self._journal.retries[self._ref.name] = self._journal.retries.get(self._ref.name, 0) + 1
        cause = "was throttled, or named a role that was too new"
        self._run.note("StackRetried", f"Stack {self._ref.name} {cause}, so it is tried again")
        self._run.save()
        return self._checking()

    def _lags(self, stack: Stack) -> bool:
        """Just after a call, a stack can still be described as it was before, while its events have moved on."""
        newest = next((event for event in self._stacks.events(stack.id) if event.of_stack), None)
        ours = newest and self._run.operation.id in newest.token
        return bool(newest and newest.status != stack.status and (ours or newest.status.endswith("_IN_PROGRESS")))

    def _has_run(self, stack: Stack, token: str) -> bool:
        return any(event.token == token for event in islice(self._stacks.events(stack.id), _EVENTS_SEARCHED))

    def _queued(self) -> Outcome | None:
        """Journals that a stack may change, and takes a slot. Returns an outcome if there is none to take."""
        run, settings = self._run, self._run.context.settings
        run.operation.began = self._journal.holds_slot = True
        run.save(also=(run.context.store.own_stack(run.cluster, self._ref.name, run.operation.node_pool),))
        if take_slot(run.context.store.table, run.cluster, run.operation.id, settings.max_stack_operations):
            return None
        run.operation.status_message = f"Waiting its turn: {settings.max_stack_operations} stack operations are running"
        return run.poll(settings.node_poll_seconds * 2)

    def _create(self, template: Template, token: str) -> Outcome:
        operation = self._run.operation
        tags = {CLUSTER_TAG: operation.cluster} | ({POOL_TAG: operation.node_pool} if operation.node_pool else {})
        self._stacks.create(self._ref.name, template, tags, token)
        return self._waiting("CREATE_IN_PROGRESS")

    def _execute(self, stack: Stack, change_set: ChangeSet, token: str) -> Outcome | None:
        if change_set.empty or change_set.execution_status == "OBSOLETE":
            self._stacks.discard(stack.id, token)
            return None if change_set.empty else self._checking()
        if change_set.status == "FAILED" or change_set.execution_status == "EXECUTE_FAILED":
            raise OperationFailed(f"CloudFormation refused the change to stack {stack.name}: {change_set.reason}")
        if lost := [name for name in change_set.destroys if not (self._may_remove and name in change_set.removes)]:
            self._stacks.discard(stack.id, token)
            what = f"{', '.join(lost)} of stack {stack.name}"
            raise OperationFailed(f"The change would replace or remove {what}, so it was not made.")
        if change_set.execution_status != "AVAILABLE":
            return self._checking()
        self._run.recheck()
        self._stacks.execute(stack.id, token)
        return self._waiting("UPDATE_IN_PROGRESS")

    def _continue_rollback(self, stack: Stack, *skipped: str) -> Outcome:
        token = self._token("continue")
        if self._has_run(stack, token) or self._run.operation.abort:
            raise self._failure(stack)
        if queued := self._queued():
            return queued
        self._stacks.continue_rollback(stack.id, token, *skipped)
        return self._waiting("UPDATE_ROLLBACK_IN_PROGRESS")

    def _failure(self, stack: Stack) -> OperationFailed:
        reason = self._stacks.first_failure(stack) or "someone else changed it meanwhile"
        return OperationFailed(f"Stack {stack.name} is {stack.status}: {reason.rstrip('.')}.")

    def _waiting(self, status: str) -> Outcome:
        self._run.operation.status_message = f"Stack {self._ref.name} is {status}"
        seconds = self._run.context.settings.stack_poll_seconds
        return Outcome(next="waiting", seconds=seconds, stack=self._ref.id or self._ref.name)

    def _checking(self) -> Outcome:
        # No event comes for a change set, or for a read that catches up.
        self._run.operation.status_message = f"Checking a change to stack {self._ref.name}"
        return self._run.poll(self._run.context.settings.change_set_poll_seconds)


def await_stack(run: Run[Operation], stack_name_or_id: str, token: str) -> None:
    """Token first, read second: an event that came before the token was stored is made up for here."""
    run.operation.task_token = token
    run.save()
    stack = run.aws.stacks.describe(stack_name_or_id)
    if stack and not stack.busy:
        run.context.workflows.wake(token)


def release_slot(run: Run[Operation]) -> None:
    if run.operation.stack_journal.holds_slot:
        free_slot(run.context.store.table, run.cluster, run.operation.id)
        run.operation.stack_journal.holds_slot = False


def deploy_extra_stack(run: TaskRun, key: str, name: str, template: Template) -> Outcome | dict[str, str]:
    """The cluster's record names it before it exists and until it is gone. Returns its outputs once it is in place."""
    cluster = run.cluster
    if key not in cluster.extra_stacks:
        cluster.extra_stacks[key] = StackRef(name=name)
        run.save(cluster)
    # By name, so that a stack that failed earlier, or was deleted by hand, makes way for a new one.
    ref = StackRef(name=cluster.extra_stacks[key].name)
    work = StackWork(run, ref, "part", may_remove=True)
    if work.stack and work.stack.status in NEVER_LIVED and not work.was_made_with(template):
        return work.remove() or AT_ONCE
    if outcome := work.converge(template):
        return outcome
    assert work.stack
    if cluster.extra_stacks[key] != ref:
        cluster.extra_stacks[key] = ref
        run.save(cluster)
    return work.stack.outputs


def remove_extra_stack(run: TaskRun, key: str) -> Outcome | None:
    cluster = run.cluster
    if ref := cluster.extra_stacks.get(key):
        if outcome := StackWork(run, StackRef(name=ref.name), "remove-part").remove():
            return outcome
        del cluster.extra_stacks[key]
        run.note("StackDeleted", f"Stack {ref.name} is gone")
        run.save(cluster, also=(run.context.store.disown_stack(cluster, ref.name),))
    return None
