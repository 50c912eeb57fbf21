"""A target account grants what the home account does, and only to the home account's functions."""

import copy
import json
from collections import defaultdict
from dataclasses import replace

import pytest

from tests.permissions import catalog
from tests.permissions.evaluator import Need, Question, allowed, requested
from tests.permissions.recording import Role
from tests.permissions.templates import ELSEWHERE, HERE, OPTIONS, home, statements, target

TAG = "poolkeeper-access"
HOME_ONLY = ["dynamodb:*", "states:*", "events:*", "sns:*", "sqs:*", "sts:AssumeRole", "sts:TagSession"]
HOME_ONLY += ["scheduler:*", "iam:PassRole", "lambda:InvokeFunction"]


def functions(filled):
    """Each one's role, and the session tag that it passes."""
    for name, function in filled.of_type("AWS::Lambda::Function").items():
        yield name, filled.role_at(function["Role"]), function["Environment"]["Variables"]["ACCOUNT_ACCESS"]


@pytest.mark.parametrize("parameters", [{}, OPTIONS, {"PermissionsBoundary": "limit", "BorrowClusterAdmin": "false"}])
def test_its_policies_say_what_the_home_accounts_say(parameters):
    ours, theirs = home(**parameters), target(**parameters)
    wanted, found = defaultdict(dict), defaultdict(dict)
    for name, role, level in functions(ours):
        for statement in statements(role):
            if "Sid" in statement:
                text = json.dumps(statement).replace(ours.arn("StackRole"), theirs.arn("StackRole"))
                assert wanted[level].setdefault(statement["Sid"], json.loads(text)) == json.loads(text)
            else:
                assert all(catalog.matches(one, HOME_ONLY) for one in catalog.listed(statement["Action"])), name
    for statement in copy.deepcopy(statements(theirs.roles["TargetRole"])):
        gate = statement.get("Condition", {}).pop("StringEqualsIgnoreCase", {f"aws:PrincipalTag/{TAG}": "read"})
        for level in catalog.listed(gate[f"aws:PrincipalTag/{TAG}"]):
            found[level][statement["Sid"]] = {key: one for key, one in statement.items() if one}
    # What a reader may do, every session may.
    for level in ("read", "plan", "write"):
        assert found["read"] | found[level] == wanted["read"] | wanted[level]
    assert theirs.roles["StackRole"].policies == ours.roles["StackRole"].policies
    if "PermissionsBoundary" not in parameters:
        for boundary in ("NodeBoundary", "ControlPlaneBoundary"):
            assert theirs.managed[theirs.arn(boundary)] == ours.managed[ours.arn(boundary)]


def test_only_the_deployments_functions_get_in_with_the_external_id_and_their_own_tag():
    theirs = target(ExternalId="secret").roles["TargetRole"]
    anything = {"all": {"Statement": [{"Effect": "Allow", "Action": "sts:*", "Resource": "*"}]}}

    def entering(role, level, external_id="secret"):
        context = requested({TAG: level} if level else {}) | {"sts:ExternalId": external_id}
        visitor = replace(role, arn=role.arn.replace(HERE.account, ELSEWHERE.account))
        return Question(visitor, Need("sts:AssumeRole", theirs.arn, context), {}, theirs.trust)

    questions = {
        (name, level): entering(role, level)
        for name, role, _ in functions(home())
        for level in ("read", "plan", "write", "")
    }
    questions["wrong external id"] = entering(home().roles["NodesFunctionRole"], "write", "guess")
    questions["a neighbour"] = entering(Role(HERE.arn("iam", "role/neighbour"), anything), "write")
    expected = {(name, level) for name, _, level in functions(home()) if name != "OnTableChangeFunction"}
    assert allowed(questions) == expected


@pytest.mark.parametrize(
    ("parameters", "roles"),
    [
        ({}, {"TargetRole", "StackRole", "ForwardingRole"}),
        ({"RolesRegion": HERE.region, "ForwardEvents": "false"}, {"TargetRole", "StackRole"}),
        ({"RolesRegion": "eu-west-1"}, {"ForwardingRole"}),
        ({"HomeAccountId": HERE.account, "HomeRegion": "eu-west-1"}, {"ForwardingRole"}),
        ({"HomeAccountId": HERE.account}, set()),
    ],
)
def test_a_stack_set_makes_the_named_roles_once_and_forwards_from_every_region(parameters, roles):
    filled = target(**parameters)
    assert filled.roles.keys() == roles
    assert len(filled.of_type("AWS::Events::Rule")) == 3 * ("ForwardingRole" in roles)


@pytest.mark.parametrize("parameters", [{"AllowedAccounts": ELSEWHERE.account}, {"OrganizationId": "o-0123456789"}])
def test_other_accounts_may_forward_stack_events_and_send_nothing_else(parameters):
    filled = home(**parameters)
    grants = [one["Statement"] for one in filled.of_type("AWS::Events::EventBusPolicy").values()]
    policy = {"Version": "2012-10-17", "Statement": grants}
    anything = {"all": {"Statement": [{"Effect": "Allow", "Action": "events:PutEvents", "Resource": "*"}]}}

    def sending(account, organization, source, kind):
        context = {"events:source": source, "events:detail-type": kind, "aws:PrincipalOrgID": organization}
        sender = Role(f"arn:aws:iam::{account}:role/sender", anything)
        return Question(sender, Need("events:PutEvents", filled.arn("Bus"), context), {}, policy)

    event = "aws.cloudformation", "CloudFormation Stack Status Change"
    assert allowed(
        {
            "a stack event": sending(ELSEWHERE.account, "o-0123456789", *event),
            "a stranger's": sending("999999999999", "o-9999999999", *event),
            "a forged one": sending(ELSEWHERE.account, "o-0123456789", "shop", event[1]),
            "a command": sending(ELSEWHERE.account, "o-0123456789", "shop", "Node Pool Command"),
        }
    ) == {"a stack event"}
