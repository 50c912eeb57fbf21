from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from poolkeeper.aws.cloudformation import ChangeSet, Stack, StackEvent
from poolkeeper.domain.cluster.records import StackRef
from poolkeeper.domain.errors import OperationFailed
from poolkeeper.services.execution.converge import StackWork
from tests.support.samples import operation, spec

FAILED = {"create": "CREATE_FAILED", "update": "UPDATE_ROLLBACK_COMPLETE", "delete": "DELETE_FAILED"}


class FlakyStacks:
    """One stack, on which the first calls of one action fail. A token works once."""

    def __init__(self, action, failures, reason):
        self.action, self.failures, self.reason = action, failures, reason
        self.status, self.body, self.tokens, self.proposed = (
            None if action == "create" else "CREATE_COMPLETE",
            {},
            [],
            {},
        )

    def describe(self, name):
        gone = self.status is None or (self.status, name) == ("DELETE_COMPLETE", "name")
        return None if gone else Stack("id", "name", self.status, "", {}, False)

    def events(self, _):
        return iter([StackEvent(None, "name", self.status, "", token, True) for token in self.tokens])

    def template(self, _):
        return self.body

    def first_failure(self, _):
        return self.reason

    def change_set(self, _, token):
        return ChangeSet("CREATE_COMPLETE", "AVAILABLE", "", []) if token in self.proposed else None

    def propose(self, _, template, token):
        self.proposed[token] = template

    def create(self, _, template, tags, token):
        self._do("create", token, template)

    def execute(self, _, token):
        self._do("update", token, self.proposed[token])

    def delete(self, _, token):
        self._do("delete", token, {})

    def _do(self, action, token, body):
        assert token not in self.tokens
        self.tokens.append(token)
        if action == self.action and self.failures:
            self.status, self.failures = FAILED[action], self.failures - 1
        else:
            self.status, self.body = f"{action.upper()}_COMPLETE", body


class Unqueued(StackWork):
    def _queued(self):
        return None


@pytest.mark.parametrize("action", FAILED)
@pytest.mark.parametrize(
    ("failures", "reason", "succeeds"),
    [(2, "Role: Rate exceeded", True), (3, "Role: Rate exceeded", False), (1, "Role: Denied", False)],
)
def test_a_stack_that_was_only_throttled_is_tried_twice_more(action, failures, reason, succeeds):
    stacks, ref = FlakyStacks(action, failures, reason), StackRef(name="name")
    settings = SimpleNamespace(stack_poll_seconds=1, change_set_poll_seconds=1)
    nothing = dict.fromkeys(("save", "note", "recheck"), lambda *_: None)
    context = SimpleNamespace(settings=settings)
    run = SimpleNamespace(
        operation=operation(None, spec()), context=context, aws=SimpleNamespace(stacks=stacks), **nothing
    )

    def step():
        work = Unqueued(run, ref, "deploy")
        return work.remove() if action == "delete" else work.converge({"Resources": 1})

    with nullcontext() if succeeds else pytest.raises(OperationFailed, match=reason):
        assert any(step() is None for _ in range(20))
    assert (stacks.status == f"{action.upper()}_COMPLETE", stacks.failures) == (succeeds, 0)
