"""The wiring of scaling by request, by schedule, by load and on AWS's notices. Its rules are tested on the fakes."""

import json
import re
from pathlib import Path

import pytest
import yaml

from tests.support.box import CLUSTER, ELASTIC, POOLS, QUICK
from tests.support.kube import is_ready
from tests.support.waiting import until

GUIDE = Path("docs/guides/scale.md").read_text()


def example(language, containing):
    return next(text for text in re.findall(rf"```{language}\n(.*?)```", GUIDE, re.DOTALL) if containing in text)


def operations(box, by):
    return [found for found in box.get(f"{CLUSTER}/operations")["operations"] if by in found["requestedBy"]]


def next_operation(box, by, cause):
    """The path of the operation that the cause leads to."""
    before = {found["id"] for found in operations(box, by)}
    cause()
    [new] = until(lambda: {found["id"] for found in operations(box, by)} - before, f"an operation by {by}")
    return f"{CLUSTER}/operations/{new}"


def timers(box):
    return box.aws("scheduler").list_schedules(GroupName=box.info["stackName"])["Schedules"]


def hooks(box, group):
    found = box.aws("autoscaling").describe_lifecycle_hooks(AutoScalingGroupName=group)["LifecycleHooks"]
    return {hook["LifecycleHookName"]: hook["DefaultResult"] for hook in found}


def paused_roll(box, pool):
    """Stopped by an app that cannot move until `ledger-pdb` is deleted."""
    box.kube.serve("ledger", 1, 1, pool.rpartition("/")[2])
    roll = box.start("PATCH", pool, {"image": box.image(), "options": QUICK | {"drain": {"timeout": 1}}})
    box.wait(roll, "PAUSED")
    return roll


@pytest.fixture
def outcomes(box):
    """Returns the next event that the guide's rule matches."""
    sqs, events, bus = box.aws("sqs"), box.aws("events"), box.outputs["EventBusName"]
    url = sqs.create_queue(QueueName="outcomes")["QueueUrl"]
    arn = sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["QueueArn"])["Attributes"]["QueueArn"]
    allow = {"Effect": "Allow", "Principal": {"Service": "events.amazonaws.com"}, "Action": "sqs:SendMessage"}
    policy = json.dumps({"Statement": [allow | {"Resource": arn}]})
    sqs.set_queue_attributes(QueueUrl=url, Attributes={"Policy": policy})
    events.put_rule(Name="outcomes", EventBusName=bus, EventPattern=example("json", "Operation Status Change"))
    events.put_targets(Rule="outcomes", EventBusName=bus, Targets=[{"Id": "queue", "Arn": arn}])

    def next_one():
        [message] = until(lambda: sqs.receive_message(QueueUrl=url, VisibilityTimeout=3600).get("Messages"), "an event")
        return json.loads(message["Body"])["detail"]

    yield next_one
    events.remove_targets(Rule="outcomes", EventBusName=bus, Ids=["queue"])
    events.delete_rule(Name="outcomes", EventBusName=bus)
    sqs.delete_queue(QueueUrl=url)


def test_the_guides_events_scale_a_pool_and_replace_a_node_and_its_rule_hears_how_they_ended(box, outcomes):
    web = box.create("web", 1, autoscaling=ELASTIC)
    [first] = box.machines()
    for action in ("scale", "delete-nodes"):
        command = json.loads(example("json", f'"action": "{action}"').replace("i-0123456789abcdef0", first))
        entry = command | {"Detail": json.dumps(command["Detail"]), "EventBusName": box.outputs["EventBusName"]}
        [sent] = box.aws("events").put_events(Entries=[entry])["Entries"]
        ended = outcomes()
        assert (ended["type"], ended["status"]) == (action, "SUCCEEDED") and sent["EventId"] in ended["requestedBy"]
    box.assert_tidy(web, 2)
    assert first not in box.machines()


def test_a_managed_pool_is_drained_on_notices_and_sleeps_and_wakes(box):
    until(lambda: timers(box) == [], "other tests' timers to go")
    schedules = yaml.safe_load(example("yaml", "schedules"))
    web = box.create("web", 1, kind="managed", capacityType="spot", drainOnTermination=True, **schedules)
    until(lambda: len(timers(box)) == 2, "the timers")
    [first] = box.machines()
    assert hooks(box, box.get(web)["autoScalingGroupName"])["poolkeeper-drain"] == "CONTINUE"
    box.kube.deploy("shop", 1, "web")
    earlier = operations(box, "rebalance")
    box.wait(next_operation(box, "termination", lambda: box.fault("rebalance", instanceId=first)))
    until(lambda: first not in box.machines(), "EKS's group to end the node")
    [second] = box.machines()
    assert operations(box, "rebalance") == earlier and box.group(web)["DesiredCapacity"] == 1

    box.kube.await_ready("shop", 1)
    box.wait(next_operation(box, "interruption", lambda: box.fault("spot-interruption", instanceId=second)))
    box.kube.await_ready("shop", 1)
    until(lambda: second not in box.machines(), "EKS's group, which rebalances, to end the node")

    nights = len(operations(box, "schedule night"))
    box.fault("clock", at="2099-07-04T18:00:00Z")  # A Saturday, which the schedules leave out.

    # The night finds the pool busy, so it is the sweep that starts it.
    box.fault("slow-stacks", seconds=600)
    update = box.start("PATCH", web, {"tags": {"a": "b"}})
    box.fault("clock", at="2099-07-06T18:00:00Z")  # Monday, 20:00 in Berlin
    night = next_operation(box, "schedule night", lambda: box.control("DELETE", "/faults"))
    assert box.wait(night)["createdAt"] > box.wait(update)["finishedAt"]
    assert (box.machines(), len(operations(box, "schedule night"))) == ({}, nights + 1)
    box.wait(next_operation(box, "schedule morning", lambda: box.fault("clock", at="2099-07-07T05:00:00Z")))
    box.kube.await_ready("shop", 1)
    assert (box.get(web)["size"], box.get(web)["readyNodes"], len(box.machines())) == (1, 1, 1)
    box.kube.clear()
    box.do("DELETE", web)
    until(lambda: timers(box) == [], "the timers to go")


def test_a_self_managed_pool_replaces_a_node_on_each_notice_and_withdraws_what_never_launched(box):
    web = box.create("web", 1, autoscaling=ELASTIC, capacityType="spot")
    [first] = box.machines()
    box.wait(next_operation(box, "rebalance", lambda: box.fault("rebalance", instanceId=first)))
    [second] = box.machines()
    assert second != first

    # The warned instance leaves its group, which launches the replacement before AWS ends it.
    box.wait(next_operation(box, "interruption", lambda: box.fault("spot-interruption", instanceId=second)))
    [third] = until(lambda: box.machines().keys() - {second}, "the replacement")
    box.fault("spot-interruption", instanceId=second, seconds=0)
    until(lambda: second not in box.machines(), "AWS to end the node")

    box.fault("no-stock")
    group = box.get(web)["autoScalingGroupName"]
    box.aws("autoscaling").set_desired_capacity(AutoScalingGroupName=group, DesiredCapacity=3)
    box.do("POST", f"{web}/scale", {"delta": -2, "unfulfilledOnly": True})
    box.assert_tidy(web, 1)
    assert list(box.machines()) == [third]


def test_a_fixed_managed_pool_grows_during_a_paused_rollout_wholly_or_not_at_all(box):
    web = box.create("web", 1, kind="managed", drainOnTermination=True)
    roll = paused_roll(box, web)
    for group in box.aws("autoscaling").describe_auto_scaling_groups()["AutoScalingGroups"]:
        assert "poolkeeper-drain" in hooks(box, group["AutoScalingGroupName"])
    before = box.machines()
    box.fault("quota", vcpus=2 * len(before) + 2)
    box.fault("events", drop=1, duplicate=0, reorder=False, seed=1)  # so the hook's event cannot let the node end
    failed = box.do("POST", f"{web}/scale", {"delta": 2, "allOrNothing": True}, expect="FAILED")
    assert "1 of 2 nodes" in failed["statusMessage"] and "VcpuLimitExceeded" in failed["statusMessage"]
    assert box.machines() == before
    box.control("DELETE", "/faults")
    box.do("POST", f"{web}/scale", {"size": 2})
    assert len(box.machines()) == len(before) + 1
    box.kube.delete("poddisruptionbudgets", "ledger-pdb")
    box.api("POST", f"{roll}/resume", {"options": {"drain": {"timeout": 60}}})
    box.wait(roll)
    box.assert_tidy(web, 2)
    assert box.get(web)["autoscaling"] == {"enabled": False, "minSize": 2, "maxSize": 2}


def test_a_released_pool_keeps_neither_the_hook_nor_the_autoscalers_taints(box):
    autoscaling = {"enabled": True, "minSize": 0, "maxSize": 1, "builtIn": {"softGracePeriod": 599}}
    web = box.create("web", 1, autoscaling=autoscaling)
    pool = box.get(web)
    assert "poolkeeper-drain" in hooks(box, pool["autoScalingGroupName"])
    until(lambda: box.kube.nodes("web")[0]["spec"].get("taints"), "the idle node's taint")
    box.do("POST", f"{web}/release")
    assert hooks(box, pool["autoScalingGroupName"]) == {} and not box.kube.nodes("web")[0]["spec"].get("taints")
    stacks = box.aws("cloudformation")
    stacks.update_termination_protection(StackName=pool["stackId"], EnableTerminationProtection=False)
    stacks.delete_stack(StackName=pool["stackId"])
    until(lambda: box.machines() == {} and box.pool_stacks() == [], "the stack to go")


def test_a_pod_grows_a_managed_pool_from_zero_and_it_shrinks_again(box):
    fields = yaml.safe_load(example("yaml", "builtIn"))
    fields["autoscaling"]["builtIn"] |= {"coolDown": 1, "softGracePeriod": 1}
    box.do("POST", POOLS, {"name": "batch", "kind": "managed", "instanceType": "m5.large", **fields})
    batch = f"{POOLS}/batch"
    assert "k8s.io/cluster-autoscaler/enabled" not in [tag["Key"] for tag in box.group(batch)["Tags"]]
    box.kube.deploy("burst", 1, "batch", cpu="1100m")
    assert sum(map(is_ready, box.kube.nodes("batch"))) == 1
    box.kube.delete("deployments", "burst")
    until(lambda: not box.machines() and "operationId" not in box.get(batch), "the pool to empty", 240, lasting=True)

    acted = [one for one in box.get(f"{batch}/decisions")["decisions"][::-1] if one.get("operationId")]
    assert [(one["launch"], len(one["remove"])) for one in acted] == [(1, 0), (0, 1)]
    assert {found["type"] for found in operations(box, "autoscaler")} == {"scale", "delete-nodes"}
    box.do("PATCH", batch, {"autoscaling": {"builtIn": {"enabled": False}}})
    assert "k8s.io/cluster-autoscaler/enabled" in [tag["Key"] for tag in box.group(batch)["Tags"]]
    until(lambda: timers(box) == [], "the timer to go")
