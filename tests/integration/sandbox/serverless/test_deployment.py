import json
import os
import shutil

import pytest

from poolkeeper_sandbox.compute.stacks.template import Template
from poolkeeper_sandbox.errors import SandboxError
from poolkeeper_sandbox.serverless.deployment.application import Application, find_application, load_application
from poolkeeper_sandbox.serverless.deployment.resource import Created
from poolkeeper_sandbox.serverless.deployment.stack import Deployment
from poolkeeper_sandbox.serverless.isolation import isolated_environment
from tests.integration.sandbox.serverless.driver import APPLICATION, Driver, hosting, until


def deploy(resources, **sections):
    application = Application(APPLICATION, Template("", {"Resources": resources, **sections}), {})
    return Deployment(application, {"Thing": lambda resource: Created(resource.logical_id)}).run()


def thing(**properties):
    return {"Type": "Thing", "Properties": properties}


def is_gone(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return True
    return False


def test_resources_exist_with_the_parameters_that_the_sandbox_sets(cloud):
    [alarm] = cloud.client("cloudwatch").describe_alarms()["MetricAlarms"]
    assert alarm["Period"] == 60
    expiry = cloud.client("dynamodb").describe_time_to_live(TableName=cloud.outputs["Table"])
    assert expiry["TimeToLiveDescription"]["AttributeName"] == "expires"


def test_keys_boundaries_and_policies_reach_the_resources(cloud):
    key = "arn:aws:kms:us-east-1:123456789012:key/1"
    topic = cloud.client("sns").get_topic_attributes(TopicArn=cloud.outputs["Notices"])["Attributes"]
    assert topic["KmsMasterKeyId"] == key and "cloudwatch.amazonaws.com" in topic["Policy"]
    table = cloud.client("dynamodb").describe_table(TableName=cloud.outputs["Table"])["Table"]
    assert table["SSEDescription"]["KMSMasterKeyArn"] == key
    assert key in [group.get("kmsKeyId") for group in cloud.client("logs").describe_log_groups()["logGroups"]]
    [listed] = cloud.client("iam").list_roles(PathPrefix="/probe/")["Roles"]
    role = cloud.client("iam").get_role(RoleName=listed["RoleName"])["Role"]
    assert role["PermissionsBoundary"]["PermissionsBoundaryArn"].endswith(":policy/boundary")
    assert role["Tags"] == [{"Key": "team", "Value": "platform"}]
    policy = json.loads(cloud.client("events").describe_event_bus(Name=cloud.outputs["Bus"])["Policy"])
    assert {statement["Sid"]: statement["Principal"] for statement in policy["Statement"]} == {
        "first": {"AWS": ["111111111111", "222222222222"]},
        "second": "*",
    }


def test_a_rule_refuses_parameters_in_its_own_words():
    rules = {"R": {"Assertions": [{"Assert": {"Fn::Contains": [["a"], "b"]}, "AssertDescription": "Choose a"}]}}
    with pytest.raises(SandboxError, match="Choose a"):
        deploy({}, Rules=rules)


def test_outputs_follow_their_conditions_and_point_at_the_sandbox(cloud):
    assert "Complaints" not in cloud.outputs
    assert cloud.outputs["ApiUrl"].startswith("http://127.0.0.1:")


def test_a_checkout_deploys_its_own_template():
    assert (find_application() / "pyproject.toml").is_file()


@pytest.mark.parametrize(
    ("resources", "cause"),
    [
        ({"A": {"Type": "AWS::SNS::Topic"}}, "A of template.yaml: the sandbox cannot create an AWS::SNS::Topic"),
        ({"A": thing(x={"Ref": "Typo"})}, "no resource or parameter Typo"),
        ({"A": thing(x={"Fn::GetAtt": ["B", "Size"]}), "B": thing()}, "B has no attribute Size"),
        ({"A": thing(x={"Ref": "B"}), "B": thing() | {"DependsOn": "A"}}, "Circular dependency between resources"),
        ({"A": thing(x={"Fn::ImportValue": "y"})}, "Fn::ImportValue is not supported"),
        ({"A": thing() | {"DependsOn": "Typo"}}, "no resource or parameter Typo"),
    ],
)
def test_a_wiring_mistake_stops_the_deployment_and_is_named(resources, cause):
    with pytest.raises(SandboxError, match=cause):
        deploy(resources)


@pytest.mark.parametrize(
    "parameters", [{"Typo": "1"}, {"PauseSeconds": "-1"}, {"PauseSeconds": "soon"}, {"Guests": "111111111111,me"}]
)
def test_a_parameter_must_exist_and_meet_its_constraints(parameters):
    with pytest.raises(SandboxError, match=next(iter(parameters))):
        load_application(APPLICATION, {}, parameters)


@pytest.mark.parametrize(
    ("node", "value"),
    [
        ({"Fn::Sub": ["${a}-${AWS::Region}-${!kept}", {"a": 1}]}, "1-us-east-1-${kept}"),
        ({"Fn::Select": [1, {"Fn::Split": [",", "a,b"]}]}, "b"),
        ({"Fn::Join": ["+", [1, {"Ref": "AWS::NoValue"}, {"Ref": "AWS::StackName"}]]}, "1+poolkeeper"),
        ({"Fn::FindInMap": ["Sizes", "small", "nodes"]}, "2"),
    ],
)
def test_intrinsic_functions_are_resolved(node, value):
    stack = deploy({}, Mappings={"Sizes": {"small": {"nodes": 2}}}, Outputs={"Result": {"Value": node}})
    assert stack.outputs == {"Result": value}


def test_a_function_that_cannot_be_imported_stops_the_start(tmp_path):
    application = shutil.copytree(APPLICATION, tmp_path / "application")
    (application / "web" / "handler.py").write_text("import listener")
    with hosting(application, tmp_path) as (_, info):
        assert "Web: No module named 'listener'" in info["error"]


def test_no_worker_outlives_a_sandbox_that_is_killed(tmp_path):
    with hosting(APPLICATION, tmp_path) as (host, info):
        worker = Driver(info, tmp_path).probe("pid")
        host.kill()
    assert until(lambda: is_gone(worker))


def test_the_aws_configuration_of_the_user_is_set_aside_and_then_restored(monkeypatch):
    monkeypatch.setenv("AWS_PROFILE", "production")
    before = dict(os.environ)
    with isolated_environment():
        assert "AWS_PROFILE" not in os.environ and os.environ["AWS_EC2_METADATA_DISABLED"] == "true"
    assert os.environ == before
