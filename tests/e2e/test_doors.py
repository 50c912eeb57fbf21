"""The event and console doors, the published events, and the samples in events/."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.support.box import CLUSTER, POOLS
from tests.support.waiting import until

BODY = {"name": "web", "size": 1, "instanceType": "m5.large"}
IDLE = BODY | {"size": 0, "autoscaling": {"enabled": True, "minSize": 0, "maxSize": 1}}


def console(box, machine, payload):
    api = box.aws("stepfunctions")
    arn = api.start_execution(
        stateMachineArn=box.outputs[f"{machine}NodePoolStateMachineArn"], input=json.dumps(payload)
    )["executionArn"]
    return until(lambda: (found := api.describe_execution(executionArn=arn))["status"] != "RUNNING" and found)


def command(box, **detail):
    entry = {"Source": "ci", "DetailType": "Node Pool Command", "EventBusName": box.outputs["EventBusName"]}
    return box.aws("events").put_events(Entries=[entry | {"Detail": json.dumps(detail)}])["Entries"][0]["EventId"]


def sample(name):
    return json.loads(Path(f"events/{name}.json").read_text())


def latest_operation(box):
    return box.get(f"{CLUSTER}/operations?limit=1")["operations"][0]


def test_the_console_creates_updates_and_deletes(box):
    created = console(box, "Create", sample("console_create"))
    assert created["status"] == "SUCCEEDED"
    assert latest_operation(box)["executionArn"] == created["executionArn"]
    assert console(box, "Update", sample("console_update"))["status"] == "SUCCEEDED"
    assert box.get(f"{POOLS}/web")["labels"] == sample("console_update")["body"]["labels"]
    for _ in range(2):
        assert console(box, "Delete", sample("console_delete"))["status"] == "SUCCEEDED"
        assert box.machines() == {}


@pytest.mark.parametrize(
    ("payload", "fields"),
    [
        ({"cluster": "demo", "body": BODY | {"size": -1, "volumSize": 1}}, {"size", "volumSize"}),
        ({"clustr": "demo"}, {"cluster", "clustr"}),
    ],
)
def test_bad_console_input_fails_the_execution_with_the_violations(box, payload, fields):
    ended = console(box, "Create", payload)
    assert (ended["status"], ended["error"]) == ("FAILED", "RequestRefused")
    assert {violation["field"] for violation in json.loads(ended["cause"])["violations"]} == fields


def test_a_command_runs_and_every_status_change_is_published(box, published):
    event_id = command(box, action="create", cluster="demo", body=IDLE)

    def statuses(kind):
        return [detail["status"] for detail in published(kind) if event_id in detail.get("requestedBy", "")]

    until(lambda: len(statuses("Operation Status Change")) == 3)
    assert sorted(statuses("Operation Status Change")) == ["PENDING", "RUNNING", "SUCCEEDED"]
    command(box, action="delete", cluster="demo", nodePool="web")
    wanted = {(None, "CREATING"), ("CREATING", "READY"), ("READY", "DELETING"), ("DELETING", "DELETED")}
    until(lambda: {(d["previousStatus"], d["status"]) for d in published("Node Pool Status Change")} >= wanted)
    changes = [detail["changeId"] for detail in published("Node Pool Status Change")]
    assert len(changes) == len(set(changes))


def test_a_bad_command_is_answered_with_an_event(box, published):
    event_id = command(box, action="create", cluster="demo", body=BODY | {"size": -1})
    [problem] = until(lambda: published("Node Pool Command Rejected"))
    assert (problem["eventId"], problem["status"], problem["violations"][0]["field"]) == (event_id, 422, "size")


def test_an_event_is_published_even_if_the_publisher_dies(box, published):
    box.fault("crash-at", call=1, function="OnTableChangeFunction")
    box.do("POST", POOLS, IDLE)
    until(lambda: {"CREATING", "READY"} <= {detail["status"] for detail in published("Node Pool Status Change")})
    assert any(call.get("fault") for call in box.control("GET", "/calls")["calls"])


def test_a_command_that_failed_every_retry_can_be_replayed(box):
    queue, sqs = box.outputs["FailedInvocationsQueueUrl"], box.aws("sqs")
    sqs.purge_queue(QueueUrl=queue)
    box.fault("crash", rate=1)
    event_id = command(box, action="create", cluster="demo", body=IDLE)

    def dead_letters():
        found = sqs.receive_message(QueueUrl=queue, MaxNumberOfMessages=10, VisibilityTimeout=0)
        return [message["Body"] for message in found.get("Messages", [])]

    until(lambda: any(event_id in body for body in dead_letters()))
    box.control("DELETE", "/faults")
    environment = box.environment | {"AWS_ENDPOINT_URL": box.info["awsEndpoint"]}
    subprocess.run([sys.executable, "-m", "scripts.replay", queue], env=environment, check=True)
    assert event_id in latest_operation(box)["requestedBy"]
    assert not any(event_id in body for body in dead_letters())


def test_every_trigger_has_a_sample_and_each_one_runs(box, published):
    template = yaml.load(Path("template.yaml").read_text(), yaml.BaseLoader)
    folders = {
        name: r["Properties"]["CodeUri"].removeprefix("functions/")
        for name, r in template["Resources"].items()
        if name.endswith("Function")
    }
    resources = box.aws("cloudformation").describe_stack_resources(StackName=box.info["stackName"])["StackResources"]
    functions = {
        folders[r["LogicalResourceId"]]: r["PhysicalResourceId"] for r in resources if r["LogicalResourceId"] in folders
    }
    ran = set()

    def invoke(name):
        folder = name.partition(".")[0]
        ran.add(name)
        reply = box.aws("lambda").invoke(FunctionName=functions[folder], Payload=json.dumps(sample(name)))
        answer = json.load(reply["Payload"])
        assert "FunctionError" not in reply, answer
        return answer

    for _ in range(2):  # delivered twice, it runs once
        invoke("on_command")
    made = [o for o in box.get(f"{CLUSTER}/operations")["operations"] if sample("on_command")["id"] in o["requestedBy"]]
    assert len(made) == 1
    box.wait(f"{CLUSTER}/operations/{made[0]['id']}")
    assert [pool["name"] for pool in json.loads(invoke("api_read")["body"])["nodePools"]] == ["web"]
    assert json.loads(invoke("api_write")["body"])["plan"]["changes"][0]["field"] == "size"
    assert invoke("on_table_change") == {"batchItemFailures": []}
    until(lambda: any(detail["cluster"] == "sample" for detail in published("Node Pool Status Change")))
    for name in (
        "on_stack_status",
        "sweep.schedule",
        "sweep.execution_ended",
        "on_schedule",
        "on_instance_event",
        "observe",
    ):
        assert invoke(name) is None

    samples = {path.stem for path in Path("events").glob("*.json")}
    assert ran == {name for name in samples if not name.startswith("console_")}
    triggered = {folder for name, folder in folders.items() if "Events" in template["Resources"][name]["Properties"]}
    assert {name.partition(".")[0] for name in ran} == triggered | {"on_schedule"}  # its timers come with pools
