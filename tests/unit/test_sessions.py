"""Sessions in other accounts, and what `cluster check` makes of AWS's answers."""

import json
import re
from pathlib import Path

import boto3
import botocore.session
import pytest
from botocore.exceptions import ClientError
from botocore.stub import Stubber

from poolkeeper.aws.clients import Clients
from poolkeeper.aws.permissions import Denial, Permissions
from poolkeeper.aws.sessions import RoleRefused, Sessions
from poolkeeper.domain.errors import Unreachable
from poolkeeper.runtime.http import Api

ROLE = "arn:aws-us-gov:iam::210987654321:role/poolkeeper-target-poolkeeper"
REGION = "us-gov-west-1"


@pytest.fixture
def session():
    no_profile = botocore.session.Session({"profile": (None, None, None, None)})
    return boto3.Session("key", "secret", botocore_session=no_profile)


def stubbed(clients, service):
    stubber = Stubber(clients.get(service))
    stubber.activate()
    return stubber


def test_a_session_is_named_for_its_work_kept_for_a_while_and_renewed_before_it_ends(session):
    home, state = Clients(session, REGION), {"name": "one", "now": 0}
    sts = stubbed(home, "sts")
    for number, name in enumerate(["one", "two", "one"]):
        keys = {"AccessKeyId": f"ASIA{number:016}", "SecretAccessKey": "s", "SessionToken": "t", "Expiration": 0}
        asked = {"RoleArn": ROLE, "RoleSessionName": name, "DurationSeconds": 900, "ExternalId": "ours"}
        sts.add_response(
            "assume_role", {"Credentials": keys}, asked | {"Tags": [{"Key": "poolkeeper-access", "Value": "read"}]}
        )
    sessions = Sessions(home, ROLE, lambda: state["name"], "ours", "read", lambda: state["now"])
    there = Clients(session, REGION, sessions.keys)

    def key_used(**changes):
        state.update(changes)
        return int(re.search(r"ASIA(\d+)", there.get("sts").generate_presigned_url("get_caller_identity"))[1])

    assert [key_used(), key_used(name="two"), key_used(name="one", now=599), key_used(now=600)] == [0, 1, 0, 2]
    sts.assert_no_pending_responses()


def test_a_refused_role_is_told_from_a_throttled_one(session):
    home = Clients(session, REGION)
    sts, sessions = stubbed(home, "sts"), Sessions(home, ROLE, lambda: "one")
    sts.add_client_error("assume_role", "AccessDenied", "not authorized", 403)
    sts.add_client_error("assume_role", "Throttling", "Rate exceeded")
    with pytest.raises(RoleRefused, match=f"cannot assume {ROLE}: not authorized"):
        sessions.keys()
    with pytest.raises(Unreachable) as passing:
        sessions.keys()
    assert not isinstance(passing.value, RoleRefused)


def test_a_read_counts_as_denied_in_each_service_s_own_words_and_not_when_the_thing_is_absent(session):
    clients = Clients(session, REGION)
    stubbed(clients, "autoscaling").add_client_error("describe_auto_scaling_groups", "AccessDenied")
    stubbed(clients, "cloudformation").add_client_error("describe_stacks", "ValidationError")
    ec2 = stubbed(clients, "ec2")
    ec2.add_client_error("describe_instances", "UnauthorizedOperation")
    ec2.add_response("describe_subnets", {})
    stubbed(clients, "ssm").add_client_error("get_parameter", "AccessDeniedException")
    assert Permissions(clients).denied_reads() == [
        "autoscaling:DescribeAutoScalingGroups",
        "ec2:DescribeInstances",
        "ssm:GetParameter",
    ]


def test_the_simulator_is_believed_only_as_far_as_it_knows(session):
    clients = Clients(session, REGION)
    lacking = {"EvalResourceName": "*", "EvalResourceDecision": "implicitDeny", "MissingContextValues": ["aws:TagKeys"]}
    results = {
        "s:Granted": {"EvalDecision": "allowed"},
        "s:Ungranted": {"EvalDecision": "implicitDeny"},
        "s:Conditional": {"EvalDecision": "implicitDeny", "ResourceSpecificResults": [lacking]},
        "s:Barred": {"EvalDecision": "implicitDeny", "OrganizationsDecisionDetail": {"AllowedByOrganizations": False}},
    }
    reply = {"EvaluationResults": [{"EvalActionName": action, **result} for action, result in results.items()]}
    stubbed(clients, "iam").add_response("simulate_principal_policy", reply)
    found = Permissions(clients).simulated_denials(ROLE, {"*": list(results)}, {})
    assert found == [Denial("s:Ungranted", certain=True), Denial("s:Barred", certain=False)]


def test_nothing_that_is_deployed_builds_an_arn_in_a_fixed_partition():
    root = Path(__file__).parents[2]
    files = [root / "template.yaml", *(root / "templates").glob("*.yaml"), *(root / "statemachines").glob("*.json")]
    files += [*(root / "layers").rglob("*.py"), *(root / "functions").rglob("*.py")]
    # An example in a message has its placeholders in capitals.
    fixed = re.compile(r"arn:aws:(?![a-z0-9-]+:(REGION)?:(ACCOUNT|aws)?:[^{]*[A-Z]{2})")
    assert [
        f"{path.name}: {line}" for path in files for line in path.read_text().splitlines() if fixed.search(line)
    ] == []


@pytest.mark.parametrize(
    ("identity", "status", "code"), [({"userArn": "arn"}, 409, "RoleRefused"), ({}, 403, "Forbidden")]
)
def test_the_api_names_a_refused_role_and_acts_for_no_unknown_caller(identity, status, code):
    api = Api()

    @api.route("POST", "/v1/work", {})
    def work(call):
        raise RoleRefused(ROLE, ClientError({"Error": {"Message": f"{call.caller} may not"}}, "AssumeRole"))

    reply = api.resolve({"httpMethod": "POST", "path": "/v1/work", "requestContext": {"identity": identity}}, None)
    assert (reply["statusCode"], json.loads(reply["body"])["code"]) == (status, code)
