"""The wiring of recovery from lost events, stopped executions and stuck stacks. Its rules are in tests/rules."""

import json

from tests.support.box import ELASTIC, POOLS
from tests.support.waiting import until

WEB = {"name": "web", "size": 1, "instanceType": "m5.large", "autoscaling": ELASTIC}
IDLE = WEB | {"size": 0, "autoscaling": ELASTIC | {"minSize": 0}}


def calls_of(box, function):
    return {call["action"] for call in box.control("GET", "/calls")["calls"] if call["function"] == function}


def delete_by_hand(box, pool):
    api, stack = box.aws("cloudformation"), box.get(pool)["stackId"]
    api.update_termination_protection(StackName=stack, EnableTerminationProtection=False)
    api.delete_stack(StackName=stack)


def test_the_stacks_events_wake_the_workflow_and_tell_of_a_delete_by_hand(box):
    box.fault("slow-stacks", seconds=2)
    box.control("DELETE", "/calls")
    box.do("POST", POOLS, IDLE)
    assert "SendTaskSuccess" in calls_of(box, "OnStackStatusFunction")
    box.control("DELETE", "/faults")
    delete_by_hand(box, f"{POOLS}/web")
    until(lambda: box.get(f"{POOLS}/web")["status"] == "DELETED")


def test_without_any_event_the_sweeper_starts_accepted_work_and_finds_a_stack_deleted_by_hand(box):
    box.fault("events", drop=1)
    box.fault("crash-at", call=1, function="ApiWriteFunction")
    assert box.send("POST", POOLS, IDLE).status >= 500
    until(lambda: box.get(f"{POOLS}/web")["status"] == "READY", lasting=True)
    delete_by_hand(box, f"{POOLS}/web")
    until(lambda: box.get(f"{POOLS}/web")["status"] == "DELETED", lasting=True)


def test_only_its_own_execution_changes_an_operation_and_a_stop_in_the_console_ends_it(box):
    web = box.create("web", 1)
    box.kube.serve("ledger", 1, 1, "web")
    before, operation = box.machines(), box.start("DELETE", f"{web}?drainTimeout=0")
    paused = box.wait(operation, "PAUSED")
    api, payload = box.aws("stepfunctions"), json.dumps({"cluster": "demo", "operationId": paused["id"]})
    copy = api.start_execution(stateMachineArn=box.outputs["DeleteNodePoolStateMachineArn"], input=payload)
    assert until(lambda: api.describe_execution(executionArn=copy["executionArn"]).get("error")) == "Superseded"
    assert box.get(operation) == paused

    api.stop_execution(executionArn=paused["executionArn"])
    until(lambda: box.get(operation)["status"] == "CANCELLED", "the cancel", lasting=True)
    assert (box.get(operation)["executionArn"] != paused["executionArn"], box.machines()) == (True, before)
    box.assert_tidy(web, 1)


def test_a_failed_create_keeps_its_reason(box):
    box.fault("stack-failure", action="create", times=1)
    message = box.do("POST", POOLS, WEB, "FAILED")["statusMessage"]
    failure = box.get(f"{POOLS}/web/events")["failure"]
    assert failure.rstrip(".") in message == box.get(f"{POOLS}/web")["statusMessage"]
    assert (box.machines(), box.pool_stacks()) == ({}, [])


def test_repair_continues_a_failed_rollback_undoes_drift_and_finishes_a_failed_delete(box):
    web, api = box.create("web", 1, autoscaling=ELASTIC, tags={"a": "b"}), box.aws("autoscaling")
    before = box.machines()
    for action in ("update", "rollback"):
        box.fault("stack-failure", action=action, times=1)
    failed = box.do("PATCH", web, {"autoscaling": {"maxSize": 20}}, "FAILED")
    assert "poolkeeper pool repair demo web" in failed["statusMessage"]
    box.control("DELETE", "/calls")
    until(lambda: "DescribeStackEvents" in calls_of(box, "SweepFunction"), "a sweep of the failed stack", lasting=True)
    assert box.api("PATCH", web, {"tags": {}})[1]["code"] == "NodePoolNeedsRepair"

    group = box.group(web)
    name, template = group["AutoScalingGroupName"], group["LaunchTemplate"]["LaunchTemplateId"]
    by_hand = {"InstanceType": "c5.large", "ImageId": box.get(web)["image"]}
    made = box.aws("ec2").create_launch_template_version(LaunchTemplateId=template, LaunchTemplateData=by_hand)
    theirs = {"LaunchTemplateId": template, "Version": str(made["LaunchTemplateVersion"]["VersionNumber"])}
    api.update_auto_scaling_group(AutoScalingGroupName=name, MaxSize=5, LaunchTemplate=theirs)
    api.delete_tags(Tags=[{"ResourceId": name, "ResourceType": "auto-scaling-group", "Key": "a"}])
    api.suspend_processes(AutoScalingGroupName=name, ScalingProcesses=["Launch"])

    box.do("POST", f"{web}/repair")
    assert (box.machines(), box.get(web)["autoscaling"]) == (before, ELASTIC)
    group = box.group(web)
    assert ("a", "b") in {(tag["Key"], tag["Value"]) for tag in group["Tags"]}
    [found] = box.aws("ec2").describe_launch_template_versions(
        LaunchTemplateId=template, Versions=[group["LaunchTemplate"]["Version"]]
    )["LaunchTemplateVersions"]
    assert found["LaunchTemplateData"]["InstanceType"] == "m5.large"
    box.assert_tidy(web, 1)

    box.fault("stack-failure", action="delete", times=1)
    box.do("DELETE", web, expect="FAILED")
    assert box.get(web)["status"] == "ERROR"
    box.do("POST", f"{web}/repair")
    assert (box.api("GET", web)[0], box.pool_stacks()) == (404, [])
