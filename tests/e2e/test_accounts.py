"""Clusters in other accounts, private endpoints, and `cluster check`."""

import json
import re
from contextlib import closing
from pathlib import Path

import pytest
from botocore.exceptions import ClientError

from tests.support.accounts import Account
from tests.support.box import CLUSTER, QUICK
from tests.support.kube import Kube
from tests.support.waiting import until

FOUNDATION, OTHER, REGION = "123456789012", "210987654321", "eu-central-1"
FAR = "/v1/clusters/far"
ROLE = f"arn:aws:iam::{OTHER}:role/poolkeeper/poolkeeper-target-poolkeeper"
ADDRESS = {"region": REGION, "roleArn": ROLE}
DENIAL = json.dumps(
    {
        "Version": "2012-10-17",
        "Statement": [{"Effect": "Deny", "Action": "cloudformation:DeleteStack", "Resource": "*"}],
    }
)


def check(box, cluster, body=None):
    status, report = box.api("POST", f"{cluster}/check", body)
    assert status == 200, report
    found = {each["name"]: each for each in report["checks"]}
    assert all(each["remedy"] for each in found.values() if each["status"] in ("failed", "warning"))
    assert report["ok"] == (not with_status(found, "failed"))
    return found


def with_status(checks, status):
    return [name for name, each in checks.items() if each["status"] == status]


def refusal(box, body):
    status, problem = box.api("PUT", FAR, body)
    assert status == 422, problem
    [violation] = problem["violations"]
    return violation["field"], violation["message"]


def deploy_target(account, **parameters):
    home = {"HomeAccountId": FOUNDATION, "HomeRegion": "us-east-1"}
    return account.deploy("target", "templates/target-account.yaml", **home, **parameters)


def invoke(box, logical_id, event):
    stack = box.aws("cloudformation").describe_stack_resources(StackName=box.info["stackName"])
    [name] = [each["PhysicalResourceId"] for each in stack["StackResources"] if each["LogicalResourceId"] == logical_id]
    reply = box.aws("lambda").invoke(FunctionName=name, Payload=json.dumps(event))
    assert "FunctionError" not in reply, reply["Payload"].read()
    return json.load(reply["Payload"])


def sample(name):
    return json.loads(Path(f"events/{name}.json").read_text())


def test_a_private_cluster_in_another_account_and_region_is_set_up_by_its_remedies_and_rolled(box):
    place = {"name": "far", "account": OTHER, "region": REGION, "endpoint": "private"}
    kubeconfig, there = box.control("POST", "/clusters", place)["kubeconfig"], Account(box, OTHER, REGION)

    # The role: absent, then demanding another external id, then right.
    found = check(box, FAR, ADDRESS)
    assert with_status(found, "failed") == ["role"] and "target-account.yaml" in found["role"]["remedy"]
    assert deploy_target(there, ExternalId="another", ForwardEvents="false")["RoleArn"] == ROLE
    assert refusal(box, ADDRESS)[0] == "roleArn"
    deploy_target(there, ForwardEvents="false")
    found = check(box, FAR, ADDRESS)
    account = ["ebs-key", "linked-roles", "quotas", "subnets"]
    assert with_status(found, "passed") == ["role", "permissions", "cluster", "authentication", *account], found
    assert with_status(found, "failed") == ["network"]
    there.aws("iam").put_role_policy(RoleName=ROLE.rpartition("/")[2], PolicyName="no", PolicyDocument=DENIAL)
    assert "is denied cloudformation:DeleteStack" in check(box, FAR, ADDRESS)["permissions"]["message"]
    there.aws("iam").delete_role_policy(RoleName=ROLE.rpartition("/")[2], PolicyName="no")

    # The relay, as the refusal says to deploy it; but first with a security group that the endpoint does not admit.
    field, remedy = refusal(box, ADDRESS)
    assert field == "relayFunctionArn" and "endpoint is private" in remedy
    template = re.search(r"--template-file (\S+)", remedy)[1]
    parameters = dict(pair.split("=") for pair in re.search("--parameter-overrides ([^`]+)", remedy)[1].split())
    vpc = there.aws("eks").describe_cluster(name="far")["cluster"]["resourcesVpcConfig"]["vpcId"]
    stranger = there.aws("ec2").create_security_group(GroupName="stranger", Description="d", VpcId=vpc)["GroupId"]
    relay = there.deploy("relay", template, **parameters | {"SecurityGroupIds": stranger})["RelayFunctionArn"]
    assert "port 443" in refusal(box, ADDRESS | {"relayFunctionArn": relay})[1]
    assert "account and region" in refusal(box, ADDRESS | {"relayFunctionArn": relay.replace(OTHER, FOUNDATION)})[1]
    there.deploy("relay", template, **parameters)

    # No event is forwarded, so polling finishes these. The relay's schedule has kept its network interface.
    box.fault("idle-weeks")
    box.do("PUT", FAR, ADDRESS | {"relayFunctionArn": relay})
    cluster = box.get(FAR)
    assert (cluster["account"], cluster["roleArn"], cluster["relayFunctionArn"]) == (OTHER, ROLE, relay)
    created = box.do("POST", f"{FAR}/nodepools", {"name": "web", "size": 1, "instanceType": "m5.large"})
    web, found = f"{FAR}/nodepools/web", check(box, FAR)
    assert (with_status(found, "failed"), with_status(found, "warning")) == ([], ["events"]), json.dumps(found)
    assert "by polling" in found["events"]["message"]
    assert (box.instances(), box.get(web)["readyNodes"]) == ({}, 1)
    [stack] = there.aws("cloudformation").describe_stacks(StackName=box.get(web)["stackId"])["Stacks"]
    assert stack["RoleARN"] == f"{ROLE}-stacks"
    trail = [event for event in box.get(f"{web}/events?cloudtrail=true")["events"] if event["source"] == "cloudtrail"]
    assert {event["message"] for event in trail} == {f"by poolkeeper-{created['id']}"}

    deploy_target(there)
    with closing(Kube(box.info["kubectl"], kubeconfig)) as kube:
        shop, image = kube.serve("shop", 2, 1, "web"), box.image()
        box.control("DELETE", "/calls")
        box.do("PATCH", web, {"image": image, "options": QUICK})
        assert shop.fewest >= 1
        kube.clear()
    assert [node["image"] for node in box.get(f"{web}/nodes")["nodes"]] == [image]
    to_kubernetes = [call for call in box.control("GET", "/calls")["calls"] if call["service"] == "kubernetes"]
    assert {call["function"] for call in to_kubernetes} == {"Relay"}
    assert any(call["action"].endswith("/eviction") for call in to_kubernetes)
    log = Path(box.info["logDir"], "Relay.log").read_text()
    assert "/eviction" in log and "k8s-aws-v1" not in log
    until(lambda: with_status(check(box, FAR), "passed") == list(found), "every check to pass")

    # Without the relay: refused while the endpoint is private or admits only some addresses, and fine once it is open.
    assert refusal(box, {"region": REGION, "relayFunctionArn": ""})[0] == "relayFunctionArn"
    opened = {"endpointPublicAccess": True, "publicAccessCidrs": ["203.0.113.0/24"]}
    there.aws("eks").update_cluster_config(name="far", resourcesVpcConfig=opened)
    assert "no fixed addresses" in refusal(box, {"region": REGION, "relayFunctionArn": ""})[1]
    there.aws("eks").update_cluster_config(name="far", resourcesVpcConfig={"publicAccessCidrs": ["0.0.0.0/0"]})
    box.do("PUT", FAR, {"region": REGION, "relayFunctionArn": ""})
    assert (box.get(FAR)["roleArn"], box.get(FAR).get("relayFunctionArn")) == (ROLE, None)
    box.do("DELETE", web)
    assert box.api("DELETE", FAR)[0] == 204


def test_a_check_changes_nothing_and_names_the_remedy_for_what_was_broken_later(box):
    box.control("DELETE", "/calls")
    found = check(box, CLUSTER)
    assert with_status(found, "passed") == [name for name in found if name != "role"], found
    calls = [call for call in box.control("GET", "/calls")["calls"] if call["function"] == "ApiWriteFunction"]
    assert {call["action"] for call in calls if call["mutating"]} <= {"SimulatePrincipalPolicy"} and calls

    box.fault("kube-unreachable")
    found = check(box, CLUSTER)
    assert (with_status(found, "failed"), found["rbac"]["status"]) == (["network"], "skipped")
    box.control("DELETE", "/faults")

    entry = {"clusterName": "demo", "principalArn": box.get(CLUSTER)["accessRoleArn"]}
    admin = {"policyArn": "arn:aws:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy"}
    box.aws("eks").associate_access_policy(**entry, **admin, accessScope={"type": "cluster"})
    remedy = check(box, CLUSTER)["rbac"].get("remedy", "")
    box.aws("eks").disassociate_access_policy(**entry, **admin)
    assert "disassociate-access-policy" in remedy

    box.kube.call("DELETE", "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/poolkeeper")
    try:
        rbac = until(lambda: (each := check(box, CLUSTER)["rbac"])["status"] == "failed" and each, "the rights to go")
    finally:
        box.do("PUT", CLUSTER, {"region": "us-east-1"})
    assert "create pods/eviction" in rbac["message"]
    assert "poolkeeper cluster register demo --region us-east-1" in rbac["remedy"]
    assert check(box, CLUSTER)["rbac"]["status"] == "passed"

    assert with_status(check(box, "/v1/clusters/absent", {"region": "us-east-1"}), "failed") == ["cluster"]
    assert box.api("POST", "/v1/clusters/absent/check")[1]["violations"][0]["field"] == "region"
    foreign = {"region": "us-east-1", "roleArn": ROLE.replace(":aws:", ":aws-cn:")}
    assert "partition" in box.api("POST", "/v1/clusters/absent/check", foreign)[1]["detail"]


def test_another_account_can_send_neither_commands_nor_events_about_stacks_that_are_not_its_own(box):
    command = sample("on_command") | {"id": "from-afar", "account": OTHER}
    bus = box.aws("events").describe_event_bus(Name=box.outputs["EventBusName"])["Arn"]
    entry = {"EventBusName": bus, "Source": "ci", "DetailType": command["detail-type"], "Detail": "{}"}
    with pytest.raises(ClientError, match="AccessDenied"):
        Account(box, OTHER, "us-east-1").aws("events").put_events(Entries=[entry])

    # The functions do not count on the bus's policy.
    def calls_for(function, event):
        box.control("DELETE", "/calls")
        invoke(box, function, event)
        return {call["action"] for call in box.control("GET", "/calls")["calls"] if call["function"] == function}

    assert calls_for("OnCommandFunction", command) == {"PutEvents"}
    ours, event = box.get(CLUSTER)["stackId"], sample("on_stack_status")
    assert "DescribeStacks" in calls_for("OnStackStatusFunction", event | {"detail": {"stack-id": ours}})
    for stack_id, expected in {ours: set(), ours.replace(FOUNDATION, OTHER): {"GetItem"}, "nonsense": set()}.items():
        assert (
            calls_for("OnStackStatusFunction", event | {"account": OTHER, "detail": {"stack-id": stack_id}}) == expected
        )


def test_requested_by_holds_nothing_that_a_sender_chose(box):
    detail = {"action": "create", "cluster": "demo", "body": {"name": "web", "size": 1, "instanceType": "m5.large"}}
    entry = {
        "Source": f"arn:aws:iam::{FOUNDATION}:user/ada",
        "DetailType": "Node Pool Command",
        "Detail": json.dumps(detail),
    }
    [sent] = box.aws("events").put_events(Entries=[entry | {"EventBusName": box.outputs["EventBusName"]}])["Entries"]
    [operation] = until(lambda: box.get(f"{CLUSTER}/operations?nodePool=web&status=RUNNING")["operations"])
    assert operation["requestedBy"] == f"event {sent['EventId']} from account {FOUNDATION}"
    box.api("POST", f"{CLUSTER}/operations/{operation['id']}/cancel")
