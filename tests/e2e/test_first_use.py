"""Accounts that are not as AWS hands them out, and what `cluster check` says of them before the first create."""

import json
import shlex

import pytest

from tests.support.box import CLUSTER, POOLS

SMALL = {"name": "web", "size": 1, "instanceType": "m5.large"}


def checks(box):
    return {each["name"]: each for each in box.api("POST", f"{CLUSTER}/check")[1]["checks"]}


def check(box, topic):
    return checks(box)[topic]


def flags_of(remedy, command):
    """The flags of the remedy's last command of this name, each with its words."""
    words = shlex.split(remedy.rpartition(f"`{command} ")[2].partition("`")[0])
    starts = [index for index, word in enumerate(words) if word.startswith("--")]
    return {words[start]: words[start + 1 : end] for start, end in zip(starts, [*starts[1:], None], strict=True)}


@pytest.fixture
def own_default_key(box):
    key = box.aws("kms").create_key()["KeyMetadata"]["Arn"]
    box.aws("ec2").modify_ebs_default_kms_key_id(KmsKeyId=key)
    yield key
    box.aws("ec2").reset_ebs_default_kms_key_id()


@pytest.fixture
def no_spot_role(box):
    iam = box.aws("iam")
    if "AWSServiceRoleForEC2Spot" in [role["RoleName"] for role in iam.list_roles()["Roles"]]:
        iam.delete_role(RoleName="AWSServiceRoleForEC2Spot")


@pytest.fixture
def tags_in_metadata(box):
    box.aws("ec2").modify_instance_metadata_defaults(InstanceMetadataTags="enabled")
    yield
    box.aws("ec2").modify_instance_metadata_defaults(InstanceMetadataTags="no-preference")


def test_a_deployment_leaves_no_event_undelivered(box):
    queue = box.outputs["UndeliveredEventsQueueUrl"]
    waiting = box.aws("sqs").receive_message(QueueUrl=queue, MaxNumberOfMessages=10, VisibilityTimeout=0)
    assert [each for each in waiting.get("Messages", []) if "Scheduled Event" in each["Body"]] == []


@pytest.mark.usefixtures("own_default_key", "no_spot_role", "tags_in_metadata")
def test_the_first_spot_node_launches_under_the_accounts_own_key_and_the_check_says_how_to_admit_auto_scaling(box):
    assert box.get(box.create("web", 1, capacityType="spot", options={"joinTimeout": 30}))["readyNodes"] == 1
    told = checks(box)
    assert "AWSServiceRoleForEC2Spot" not in told["linked-roles"]["message"]
    found = told["ebs-key"]
    assert (found["status"], "AWSServiceRoleForAutoScaling" in found["message"]) == ("failed", True), found
    flags = flags_of(found["remedy"], "aws kms create-grant")
    [key], [grantee] = flags["--key-id"], flags["--grantee-principal"]
    box.aws("kms").create_grant(KeyId=key, GranteePrincipal=grantee, Operations=flags["--operations"])
    assert check(box, "ebs-key")["status"] == "passed"

    alone = {"Effect": "Allow", "Principal": {"AWS": grantee}, "Action": "kms:*", "Resource": "*"}
    box.aws("kms").put_key_policy(KeyId=key, PolicyName="default", Policy=json.dumps({"Statement": [alone]}))
    assert "NodesFunctionRole" in check(box, "ebs-key")["message"]


@pytest.mark.usefixtures("tags_in_metadata")
def test_managed_nodes_launch_in_an_account_that_puts_tags_into_the_metadata(box):
    assert box.get(box.create("web", 1, kind="managed"))["readyNodes"] == 1


def test_what_early_validation_found_is_told_for_a_new_stack_and_for_a_change(box):
    web = box.create("other", 0, autoscaling={"enabled": True, "minSize": 0, "maxSize": 1})
    box.fault("early-validation", reason="The name is taken")
    for request in (("POST", POOLS, SMALL), ("PATCH", web, {"tags": {"a": "b"}})):
        assert "Group: The name is taken" in box.do(*request, expect="FAILED")["statusMessage"]


def test_the_check_names_a_quota_that_is_too_low_and_a_subnet_without_a_route(box):
    ec2, told = box.aws("ec2"), checks(box)
    assert [told[topic]["status"] for topic in ("ebs-key", "linked-roles", "quotas", "subnets")] == ["passed"] * 4
    box.fault("quota", vcpus=1)
    found = check(box, "quotas")
    assert (found["status"], "--quota-code L-1216C47A" in found["remedy"]) == ("failed", True), found

    vpc = box.aws("eks").describe_cluster(name="demo")["cluster"]["resourcesVpcConfig"]["vpcId"]
    tables = ec2.describe_route_tables(Filters=[{"Name": "vpc-id", "Values": [vpc]}])["RouteTables"]
    [(table, nat)] = [
        (t["RouteTableId"], r["NatGatewayId"]) for t in tables for r in t["Routes"] if "NatGatewayId" in r
    ]
    route = {"RouteTableId": table, "DestinationCidrBlock": "0.0.0.0/0"}
    ec2.delete_route(**route)
    try:
        found = check(box, "subnets")
    finally:
        ec2.create_route(**route, NatGatewayId=nat)
    flags = flags_of(found["remedy"], "aws ec2 create-route")
    assert (found["status"], flags["--route-table-id"], flags["--nat-gateway-id"]) == ("warning", [table], [nat])
