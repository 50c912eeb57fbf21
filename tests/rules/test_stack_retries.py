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


@pytest.mark.parametrize(
    "reason",
    [
        "NodeAccess: The specified principalArn is invalid: invalid principal. (Service: Eks, Status Code: 400)",
        "Key: MalformedPolicyDocument: Invalid principal in policy",
        "Group: Value (x) for parameter iamInstanceProfile.arn is invalid. Invalid IAM Instance Profile ARN",
    ],
)
def test_a_stack_that_failed_because_a_new_role_had_not_spread_is_tried_again(world, reason):
    world.aws.stacks.failures["CREATE"] = [reason]
    ended = world.do("create", "web", name="web", size=1, instanceType="m5.large")
    assert len(world.events(ended, "StackRetried")) == 1
