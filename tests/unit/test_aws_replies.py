"""The modules in aws/ against replies that AWS's references allow, and the sandbox does not give."""

import ast
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

import botocore.session
import pytest
from botocore.exceptions import ClientError
from botocore.stub import ANY, Stubber

from poolkeeper.aws.alarms import CloudWatchAlarms
from poolkeeper.aws.autoscaling import Groups
from poolkeeper.aws.cloudformation import CloudTrail
from poolkeeper.aws.instances import Instances
from poolkeeper.services.pools.discovery import _obstacle

SOURCE = Path("layers/core/poolkeeper/aws")
SERVICES = ["autoscaling", "cloudformation", "cloudwatch", "eks", "elb", "elbv2", "events", "iam", "kms", "lambda"]
SERVICES += ["s3", "scheduler", "secretsmanager", "service-quotas", "sns", "ssm", "stepfunctions", "sts"]


@pytest.fixture
def stubbed():
    def stub(service):
        session = botocore.session.Session({"profile": (None, None, None, None)})
        client = session.create_client(service, "us-east-1", aws_access_key_id="x", aws_secret_access_key="x")
        stubber = Stubber(client)
        stubber.activate()
        return SimpleNamespace(get=lambda _, **how: client), stubber

    return stub


def test_a_log_alarm_is_found_and_is_asked_for_only_when_a_name_is_still_missing(stubbed):
    clients, aws = stubbed("cloudwatch")
    names = [f"a{n:03}" for n in range(101)]
    usual = {"MetricAlarms": [{"AlarmName": name, "StateValue": "OK"} for name in names[:100]]}
    aws.add_response("describe_alarms", usual, {"AlarmNames": names[:100], "AlarmTypes": ANY})
    aws.add_response("describe_alarms", {}, {"AlarmNames": ["a100"], "AlarmTypes": ["MetricAlarm", "CompositeAlarm"]})
    found = {"LogAlarms": [{"AlarmName": "a100", "StateValue": "ALARM"}]}
    aws.add_response("describe_alarms", found, {"AlarmNames": ["a100"], "AlarmTypes": ["LogAlarm"]})
    assert CloudWatchAlarms(clients).states(names) == dict.fromkeys(names, "OK") | {"a100": "ALARM"}


def test_a_region_without_log_alarms_has_no_alarm_of_that_name(stubbed):
    clients, aws = stubbed("cloudwatch")
    aws.add_response("describe_alarms", {})
    aws.add_client_error("describe_alarms", "ValidationError")
    assert CloudWatchAlarms(clients).states(["absent"]) == {}


def test_a_change_is_found_behind_a_page_of_reads_and_the_search_ends(stubbed):
    clients, aws = stubbed("cloudtrail")

    def event(name, read_only):
        return {"EventName": name, "EventTime": datetime.now(UTC), "ReadOnly": read_only}

    reads = {"Events": [event("DescribeStacks", "true")] * 50}
    for number, page in enumerate([reads, {"Events": [event("UpdateStack", "false")]}, {"Events": []}, reads]):
        aws.add_response("lookup_events", page | {"NextToken": str(number)})
    assert [change.status for change in CloudTrail(clients).changes_to("stack")] == ["UpdateStack"]
    aws.assert_no_pending_responses()


def test_instances_in_a_capacity_block_use_up_neither_vcpu_quota(stubbed):
    clients, aws = stubbed("ec2")
    kinds = [{}, {"InstanceLifecycle": "spot"}, {"InstanceLifecycle": "capacity-block"}]
    instances = [{"InstanceType": "p5.4xlarge", "CpuOptions": {"CoreCount": 8, "ThreadsPerCore": 2}} | k for k in kinds]
    for spot in (False, True):
        aws.add_response("describe_instances", {"Reservations": [{"Instances": instances}]})
        assert Instances(clients).running_vcpus(spot) == {"p5.4xlarge": 16}


def test_every_tolerated_error_code_is_one_that_a_service_sends():
    """A model's name for an error often differs from its code on the wire, which is what botocore reports."""
    session = botocore.session.get_session()
    shapes = [shape for service in SERVICES for shape in session.get_service_model(service).error_shapes]
    # The models have neither the errors that all services share, nor any of EC2's, most of which have a dot.
    unmodelled = {"ValidationError", "UnsupportedOperation", "DependencyViolation", "VolumeInUse"}
    on_the_wire = {shape.error_code for shape in shapes} | unmodelled
    calls = [
        (path.name, {argument.value for argument in node.args if isinstance(argument, ast.Constant)})
        for path in SOURCE.glob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "tolerating"
    ]
    assert len(calls) > 20
    for module, codes in calls:
        other_names = {shape.name for shape in shapes if shape.error_code in codes}
        assert {code for code in codes if "." not in code} <= on_the_wire | other_names, module


@pytest.mark.parametrize(
    ("launched", "codes", "state"),
    [
        (["i-1", "i-2"], ["InsufficientInstanceCapacity"], "done"),
        (["i-1"], ["InsufficientInstanceCapacity"], "done"),
        (["i-1"], ["RequestLimitExceeded"], "throttled"),
        ([], ["RequestLimitExceeded", "InternalError"], "throttled"),
        ([], ["VcpuLimitExceeded"], "done"),
        ([], [], "open"),
    ],
)
def test_the_errors_within_a_launchs_reply_are_told_apart_by_their_codes(stubbed, launched, codes, state):
    clients, aws = stubbed("autoscaling")
    errors = [{"ErrorCode": code, "ErrorMessage": "words"} for code in codes]
    aws.add_response("launch_instances", {"Instances": [{"InstanceIds": launched}], "Errors": errors})
    reply = Groups(clients).launch("web", "us-east-1a", 2, "token")
    assert (reply.state, list(reply.instances)) == (state, launched)
    assert reply.why is None if len(launched) == 2 else all(code in reply.why for code in codes)


@pytest.mark.parametrize(
    ("code", "state"),
    [("IdempotentCallInProgress", "open"), ("IdempotentParameterMismatch", "done"), ("ValidationError", "refused")],
)
def test_a_launch_that_is_answered_with_an_error(stubbed, code, state):
    clients, aws = stubbed("autoscaling")
    aws.add_client_error("launch_instances", code)
    assert Groups(clients).launch("web", "us-east-1a", 2, "token").state == state


def test_a_launch_whose_call_is_throttled_is_left_to_the_steps_retry(stubbed):
    clients, aws = stubbed("autoscaling")
    aws.add_client_error("launch_instances", "Throttling")
    with pytest.raises(ClientError):
        Groups(clients).launch("web", "us-east-1a", 2, "token")


@pytest.mark.parametrize(
    ("weights", "unit", "refused"), [("11", "units", False), ("12", "units", True), ("", "vcpu", True)]
)
def test_a_group_whose_sizes_do_not_count_instances_cannot_be_adopted(stubbed, weights, unit, refused):
    clients, aws = stubbed("autoscaling")
    group = dict.fromkeys(("MinSize", "MaxSize", "DesiredCapacity", "DefaultCooldown"), 4) | {
        "AutoScalingGroupName": "web",
        "AvailabilityZones": ["us-east-1a"],
        "HealthCheckType": "EC2",
        "CreatedTime": datetime.now(UTC),
        "DesiredCapacityType": unit,
        "MixedInstancesPolicy": {"LaunchTemplate": {"Overrides": [{"WeightedCapacity": one} for one in weights]}},
    }
    aws.add_response("describe_auto_scaling_groups", {"AutoScalingGroups": [group]})
    obstacle = _obstacle(None, Groups(clients).describe(["web"])["web"], None, ["*"])
    assert "weights" in obstacle if refused else obstacle is None
