import pytest


@pytest.mark.parametrize("action", ["create", "update", "delete"])
@pytest.mark.parametrize(
    ("failures", "reason", "succeeds"),
    [(2, "Role: Rate exceeded", True), (3, "Role: Rate exceeded", False), (1, "Role: Denied", False)],
)
def test_a_stack_that_was_only_throttled_is_tried_twice_more(world, action, failures, reason, succeeds):
    if action != "create":
        world.create("web", 1)
    world.aws.stacks.failures[action.upper()] = [reason] * failures
    body = {"create": {"name": "web", "size": 1, "instanceType": "m5.large"}, "update": {"tags": {"a": "b"}}}
    ended = world.do(action, "web", expect="SUCCEEDED" if succeeds else "FAILED", **body.get(action, {}))
    assert world.aws.stacks.failures[action.upper()] == []
    assert len(world.events(ended, "StackRetried")) == min(failures, 2) * ("Rate" in reason)
    assert (reason in ended.status_message) != succeeds
