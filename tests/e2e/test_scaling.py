"""Scaling by request, by schedule, by load and on AWS's notices."""

import json
import re
from pathlib import Path

import pytest
import yaml

from tests.support import kinds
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


def create_sleeper(box, name, size, **fields):
    until(lambda: timers(box) == [], "other tests' timers to go")
    pool = box.create(name, size, drainOnTermination=True, **fields, **yaml.safe_load(example("yaml", "schedules")))
    until(lambda: len(timers(box)) == 2, "the timers")
    return pool


def refusal(box, path, body):
    status, problem = box.api("POST", path, body)
    return status, problem["detail"]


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


def test_a_pool_is_scaled_and_gives_up_named_nodes_within_its_budget(box):
    web = box.create("web", 2, autoscaling=ELASTIC)
    shop = box.kube.serve("shop", 4, 3, "web")
    for body, words in [
        ({"delta": 20}, "outside its bounds"),
        ({}, "size or delta"),
        ({"size": 1, "unfulfilledOnly": True}, "0 at most"),
    ]:
        status, detail = refusal(box, f"{web}/scale", body)
        assert status == 422 and words in detail
    twins = [box.api("POST", f"{web}/scale", {"delta": 2}, key="more")[1]["operation"] for _ in range(2)]
    assert twins[0]["id"] == twins[1]["id"]
    box.wait(f"{CLUSTER}/operations/{twins[0]['id']}")
    box.assert_tidy(web, 4)

    busy = box.get(f"{CLUSTER}/nodes/{box.kube.pods('shop')[0]['spec']['nodeName']}")
    assert box.get(f"{CLUSTER}/nodes/{busy['instanceId']}") == busy and busy["nodePool"] == "web"
    assert box.api("GET", f"{CLUSTER}/nodes/absent")[0] == 404
    everyone = [node["name"] for node in box.get(f"{web}/nodes")["nodes"]]
    assert "is not a node of pool web" in refusal(box, f"{web}/nodes/delete", {"nodes": [busy["name"], "i-0"]})[1]
    assert "the minimum is 1" in refusal(box, f"{web}/nodes/delete", {"nodes": everyone})[1]
    others = box.machines().keys() - {busy["instanceId"]}
    box.do("POST", f"{web}/nodes/delete", {"nodes": [busy["providerId"], busy["name"]]})
    assert box.machines().keys() == others
    box.do("POST", f"{web}/nodes/delete", {"nodes": [min(others)], "replace": True})
    assert len(box.machines()) == 3 and min(others) not in box.machines()

    before = box.machines()
    box.fault("quota", vcpus=8)
    failed = box.do("POST", f"{web}/scale", {"size": 6, "allOrNothing": True}, expect="FAILED")
    assert "1 of 3 nodes" in failed["statusMessage"] and "VcpuLimitExceeded" in failed["statusMessage"]
    assert box.machines() == before
    box.do("POST", f"{web}/scale", {"size": 6}, expect="FAILED")
    box.assert_tidy(web, 4)

    box.aws("autoscaling").set_desired_capacity(
        AutoScalingGroupName=box.get(web)["autoScalingGroupName"], DesiredCapacity=7
    )
    before = box.machines()
    box.do("POST", f"{web}/scale", {"delta": -3, "unfulfilledOnly": True})
    box.assert_tidy(web, 4)
    assert box.machines() == before
    assert shop.fewest >= 3


def test_a_karpenter_pool_gives_up_named_nodes_and_has_no_size_to_set(box):
    web = kinds.create(box, "karpenter", "web", 2)
    assert "karpenter.limits" in refusal(box, f"{web}/scale", {"delta": 1})[1]
    first, second = box.machines()
    box.do("POST", f"{web}/nodes/delete", {"nodes": [first]})
    assert list(box.machines()) == [second]
    box.do("POST", f"{web}/nodes/delete", {"nodes": [second], "replace": True})
    [third] = box.machines()
    assert third != second and box.get(f"{CLUSTER}/nodes/{third}")["nodePool"] == "web"
    kinds.assert_tidy(box, web, 1)


def test_a_managed_pool_is_drained_on_notices_and_sleeps_and_wakes(box):
    web = create_sleeper(box, "web", 1, kind="managed", capacityType="spot")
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
    box.wait(next_operation(box, "schedule night", lambda: box.fault("clock", at="2099-07-06T18:00:00Z")))
    assert box.machines() == {}
    box.wait(next_operation(box, "schedule morning", lambda: box.fault("clock", at="2099-07-07T05:00:00Z")))
    box.kube.await_ready("shop", 1)
    assert (box.get(web)["size"], box.get(web)["readyNodes"], len(box.machines())) == (1, 1, 1)


@pytest.mark.parametrize("kind", ["self-managed", "managed"])
def test_a_fixed_pool_grows_during_a_paused_rollout_wholly_or_not_at_all(box, kind):
    web = box.create("web", 1, kind=kind, drainOnTermination=True)
    roll = paused_roll(box, web)
    for group in box.aws("autoscaling").describe_auto_scaling_groups()["AutoScalingGroups"]:
        assert "poolkeeper-drain" in hooks(box, group["AutoScalingGroupName"])
    before = box.machines()
    box.fault("quota", vcpus=2 * len(before) + 2)
    box.fault("events", drop=1, duplicate=0, reorder=False, seed=1)  # so the hook's event cannot let the node end
    failed = box.do("POST", f"{web}/scale", {"delta": 2, "allOrNothing": True}, expect="FAILED")
    assert "1 of 2 nodes" in failed["statusMessage"] and box.machines() == before
    box.control("DELETE", "/faults")
    box.do("POST", f"{web}/scale", {"size": 2})
    assert len(box.machines()) == len(before) + 1
    box.kube.delete("poddisruptionbudgets", "ledger-pdb")
    box.api("POST", f"{roll}/resume", {"options": {"drain": {"timeout": 60}}})
    box.wait(roll)
    box.assert_tidy(web, 2)
    assert box.get(web)["autoscaling"] == {"enabled": False, "minSize": 2, "maxSize": 2}


def test_a_paused_rollout_lets_the_pool_grow_and_survives_an_interruption(box):
    web = box.create("web", 2, autoscaling=ELASTIC, capacityType="spot")
    ledger, image = box.kube.serve("ledger", 1, 1, "web"), box.image()
    roll = box.start("PATCH", web, {"image": image, "options": QUICK | {"drain": {"timeout": 1}}})
    box.wait(roll, "PAUSED")
    assert refusal(box, f"{web}/scale", {"size": 1})[0] == 409
    assert box.do("POST", f"{web}/scale", {"delta": 1})["progress"] == {"done": 1, "total": 1}
    assert box.get(web)["operationId"] == box.get(roll)["id"]

    shop = box.kube.serve("shop", 3, 2, "web")
    nodes = {node["name"]: node for node in box.get(f"{web}/nodes")["nodes"] if not node["outdated"]}
    lost = next(nodes[name] for pod in box.kube.pods("shop") if (name := pod["spec"]["nodeName"]) in nodes)
    warned = next_operation(box, "interruption", lambda: box.fault("spot-interruption", instanceId=lost["instanceId"]))
    box.wait(warned)
    assert lost["name"] not in [pod["spec"]["nodeName"] for pod in box.kube.pods("shop")]

    # The warned node has been replaced already, so the roll does not wait for AWS to end it.
    box.kube.delete("poddisruptionbudgets", "ledger-pdb")
    box.api("POST", f"{roll}/resume")
    box.wait(roll)
    box.fault("spot-interruption", instanceId=lost["instanceId"], seconds=0)
    until(lambda: lost["instanceId"] not in box.machines(), "AWS to end the node")
    assert list(box.machines().values()) == [image] * 3
    box.assert_tidy(web, 3)
    assert (shop.fewest >= 2, ledger.fewest) == (True, 1)


def test_a_burst_of_advice_is_all_followed_and_a_cordon_that_is_blocked_expires(box):
    web = box.create("web", 2, autoscaling=ELASTIC, capacityType="spot", defaultOptions={"drain": {"timeout": 5}})
    advised, ready = box.machines(), box.kube.watch_nodes("web")
    for instance in advised:
        box.fault("rebalance", instanceId=instance)
    until(lambda: not advised.keys() & box.machines().keys() and "operationId" not in box.get(web), "both", 240)
    box.assert_tidy(web, 2)
    assert ready.fewest == 2

    ledger = box.kube.serve("ledger", 1, 1, "web")
    busy = box.get(f"{CLUSTER}/nodes/{box.kube.pods('ledger')[0]['spec']['nodeName']}")["instanceId"]
    given_up = box.wait(next_operation(box, "rebalance", lambda: box.fault("rebalance", instanceId=busy)), "FAILED")
    assert "ledger-pdb" in given_up["statusMessage"] and busy in box.machines() and ledger.fewest == 1
    box.assert_tidy(web, 2)


def test_a_pool_sleeps_at_night_and_wakes_at_its_size_and_its_hook_holds_a_node_until_it_is_drained(box):
    dev, earlier = create_sleeper(box, "dev", 2), len(operations(box, "termination"))
    ledger = box.kube.serve("ledger", 1, 1, "dev")
    node = box.get(f"{CLUSTER}/nodes/{box.kube.pods('ledger')[0]['spec']['nodeName']}")

    def end_it():
        terminate = box.aws("autoscaling").terminate_instance_in_auto_scaling_group
        terminate(InstanceId=node["instanceId"], ShouldDecrementDesiredCapacity=False)

    held = next_operation(box, "termination", end_it)
    until(lambda: "ledger-pdb" in box.get(held)["statusMessage"], "the drain to wait")
    assert node["instanceId"] in box.machines() and ledger.fewest == 1
    box.kube.delete("poddisruptionbudgets", "ledger-pdb")
    box.wait(held)
    until(lambda: node["instanceId"] not in box.machines() and box.get(dev)["readyNodes"] == 2, "its successor")

    box.fault("slow-stacks", seconds=600)
    update = box.start("PATCH", dev, {"tags": {"a": "b"}})
    box.fault("clock", at="2099-07-04T18:00:00Z")  # a Saturday
    box.fault("clock", at="2099-07-06T18:00:00Z")  # Monday, 20:00 in Berlin
    night = next_operation(box, "schedule night", lambda: box.control("DELETE", "/faults"))
    assert box.wait(night)["createdAt"] > box.wait(update)["finishedAt"]
    assert box.machines() == {}
    box.wait(next_operation(box, "schedule morning", lambda: box.fault("clock", at="2099-07-07T05:00:00Z")))
    box.assert_tidy(dev, 2)
    assert len(operations(box, "termination")) == earlier + 1
    box.kube.clear()
    box.do("DELETE", dev)
    until(lambda: timers(box) == [], "the timers to go")


def test_an_operation_lets_an_empty_node_end_whose_hook_sent_its_event_in_vain(box):
    web = box.create("web", 1, autoscaling=ELASTIC)
    box.fault("events", drop=1, duplicate=0, reorder=False, seed=1)
    [held] = box.machines()
    box.aws("autoscaling").terminate_instance_in_auto_scaling_group(
        InstanceId=held, ShouldDecrementDesiredCapacity=False
    )
    until(
        lambda: "Terminating:Wait" in [member["LifecycleState"] for member in box.group(web)["Instances"]], "the hold"
    )
    box.do("POST", f"{web}/repair")
    until(lambda: held not in box.machines(), "the instance to end before the hook's five minutes")


def test_a_blocked_night_does_not_keep_the_pool_from_waking_nor_the_hook_a_dead_instance(box):
    dev = create_sleeper(box, "dev", 2, defaultOptions={"drain": {"timeout": 1}})
    ledger = box.kube.serve("ledger", 1, 1, "dev")
    night = next_operation(box, "schedule night", lambda: box.fault("clock", at="2099-07-06T18:00:00Z"))
    assert "ledger-pdb" in box.wait(night, "FAILED")["statusMessage"] and len(box.machines()) == 1
    box.wait(next_operation(box, "schedule morning", lambda: box.fault("clock", at="2099-07-07T05:00:00Z")))
    box.assert_tidy(dev, 2)
    assert ledger.fewest == 1

    dead = min(box.machines())
    box.wait(next_operation(box, "termination", lambda: box.aws("ec2").terminate_instances(InstanceIds=[dead])))
    until(lambda: dead not in [member["InstanceId"] for member in box.group(dev)["Instances"]], "the hook to let go")


def test_the_autoscaler_grows_a_pool_during_a_paused_rollout(box):
    autoscaling = {"enabled": True, "minSize": 1, "maxSize": 4, "builtIn": {"coolDown": 1}}
    roll = paused_roll(box, box.create("web", 1, autoscaling=autoscaling))
    box.kube.deploy("burst", 3, "web", cpu="1100m")
    assert box.get(roll)["status"] == "PAUSED"
    until(lambda: all(found["status"] == "SUCCEEDED" for found in operations(box, "autoscaler")), "its scale")


def test_a_released_pool_keeps_neither_the_hook_nor_the_autoscalers_taints(box):
    autoscaling = {"enabled": True, "minSize": 0, "maxSize": 1, "builtIn": {"softGracePeriod": 599}}
    web = box.create("web", 1, autoscaling=autoscaling)
    pool = box.get(web)
    until(lambda: box.kube.nodes("web")[0]["spec"].get("taints"), "the idle node's taint")
    box.do("POST", f"{web}/release")
    assert hooks(box, pool["autoScalingGroupName"]) == {} and not box.kube.nodes("web")[0]["spec"].get("taints")
    stacks = box.aws("cloudformation")
    stacks.update_termination_protection(StackName=pool["stackId"], EnableTerminationProtection=False)
    stacks.delete_stack(StackName=pool["stackId"])
    until(lambda: box.machines() == {} and box.pool_stacks() == [], "the stack to go")


@pytest.mark.parametrize("kind", ["self-managed", "managed"])
def test_a_burst_of_pods_grows_a_pool_from_zero_and_it_shrinks_again(box, kind):
    fields = yaml.safe_load(example("yaml", "builtIn"))
    fields["autoscaling"]["builtIn"] |= {"coolDown": 1, "softGracePeriod": 1}
    box.do("POST", POOLS, {"name": "batch", "kind": kind, "instanceType": "m5.large", **fields})
    batch = f"{POOLS}/batch"
    assert "k8s.io/cluster-autoscaler/enabled" not in [tag["Key"] for tag in box.group(batch)["Tags"]]
    box.kube.deploy("burst", 3, "batch", cpu="1100m")
    assert sum(map(is_ready, box.kube.nodes("batch"))) == 3
    box.kube.delete("deployments", "burst")
    until(lambda: box.machines() == {} and "operationId" not in box.get(batch), "the pool to empty", seconds=240)

    decisions = box.get(f"{batch}/decisions")["decisions"][::-1]
    launches = [d for d in decisions if d["launch"] and d.get("operationId")]
    assert [(d["nodes"], d["launch"]) for d in launches] == [(0, 1), (1, 2)]
    assert launches[-1]["requested"]["millicpu"] == 3300
    assert sum(len(d["taint"]) for d in decisions) == sum(len(d["remove"]) for d in decisions) == 3
    assert {found["type"] for found in operations(box, "autoscaler")} == {"scale", "delete-nodes"}
    box.do("PATCH", batch, {"autoscaling": {"builtIn": {"enabled": False}}})
    assert "k8s.io/cluster-autoscaler/enabled" in [tag["Key"] for tag in box.group(batch)["Tags"]]
    until(lambda: timers(box) == [], "the timer to go")
