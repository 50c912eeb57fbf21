"""The wiring of refusals and safe defaults. Their rules are in tests/rules."""

import json
import subprocess
import sys

import pytest

from tests.support import kinds
from tests.support.box import POOLS, QUICK
from tests.support.waiting import until

SMALL = {"size": 1, "instanceType": "m5.large"}
EMPTY = {"autoscaling": {"enabled": True, "minSize": 0, "maxSize": 2}}


def command(box, *arguments, stdin=""):
    line = [sys.executable, "-m", "poolkeeper_client", *arguments]
    return subprocess.run(line, env=box.environment, input=stdin, capture_output=True, text=True, timeout=240)


def test_harm_is_refused_by_the_api_and_the_command_until_it_is_accepted(box):
    box.create("web", 1, labels={"role": "web"})
    box.kube.deploy("picky", 1, None, nodeSelector={"role": "web"})
    status, problem = box.api("PATCH", f"{POOLS}/web", {"labels": {}})
    assert (status, problem["code"], problem["violations"][0]["field"]) == (
        409,
        "WouldHarm",
        "default/Deployment/picky",
    )
    document = json.dumps({"name": "demo", "nodePools": {"web": SMALL}})
    assert "--accept PodsWouldNotFit" in command(box, "plan", "-f", "-", stdin=document).stdout
    refused = command(box, "apply", "-f", "-", "--yes", stdin=document)
    assert (refused.returncode, "picky" in refused.stderr) == (1, True)
    accepted = command(box, "apply", "-f", "-", "--yes", "--accept", "PodsWouldNotFit", stdin=document)
    assert (accepted.returncode, box.get(f"{POOLS}/web")["labels"]) == (0, {}), accepted.stderr


def test_a_managed_roll_takes_along_what_others_attached_to_the_group(box):
    web, scaling, elb = box.create("web", 1, kind="managed"), box.aws("autoscaling"), box.aws("elbv2")
    vpc = box.aws("eks").describe_cluster(name="demo")["cluster"]["resourcesVpcConfig"]["vpcId"]
    [targets] = elb.create_target_group(Name="front", Protocol="HTTP", Port=30080, VpcId=vpc)["TargetGroups"]
    arn, old = targets["TargetGroupArn"], {"AutoScalingGroupName": box.get(web)["autoScalingGroupName"]}
    at_once = [{"Key": "deregistration_delay.timeout_seconds", "Value": "0"}]
    elb.modify_target_group_attributes(TargetGroupArn=arn, Attributes=at_once)
    scaling.attach_load_balancer_target_groups(**old, TargetGroupARNs=[arn])
    hook = {"LifecycleHookName": "warm-up", "LifecycleTransition": "autoscaling:EC2_INSTANCE_LAUNCHING"}
    scaling.put_lifecycle_hook(**old, **hook, HeartbeatTimeout=30, DefaultResult="CONTINUE")
    scaling.put_scaling_policy(**old, PolicyName="cpu-60")

    roll = {"image": box.image(), "options": QUICK}
    status, problem = box.api("PATCH", web, roll)
    assert (status, "scaling policy cpu-60" in problem["detail"]) == (409, True)
    box.do("PATCH", web, roll | {"options": QUICK | {"accept": ["NotCarriedOver"]}})
    group = box.group(web)
    hooks = scaling.describe_lifecycle_hooks(AutoScalingGroupName=group["AutoScalingGroupName"])["LifecycleHooks"]
    assert (group["TargetGroupARNs"], "warm-up" in [one["LifecycleHookName"] for one in hooks]) == ([arn], True)

    def targeted():
        return {
            one["Target"]["Id"] for one in elb.describe_target_health(TargetGroupArn=arn)["TargetHealthDescriptions"]
        }

    until(lambda: targeted() == set(box.machines()), "the new node to be the only target")
    box.do("DELETE", web)
    elb.delete_target_group(TargetGroupArn=arn)


@pytest.mark.parametrize("kind", ["managed", "karpenter"])
def test_an_empty_pool_of_another_kind_keeps_only_an_image_that_has_joined(box, kind):
    size = {} if kind == "karpenter" else EMPTY
    box.do("POST", POOLS, {"name": "idle", "kind": kind, "instanceType": "m5.large", **size})
    idle, good = f"{POOLS}/idle", box.image()
    tried = box.start("PATCH", idle, {"image": good})
    box.wait(tried)
    assert len(box.events(tried, "NodeReady")) == 1
    box.do("PATCH", idle, {"image": box.image("never-joins"), "options": {"joinTimeout": 3}}, expect="FAILED")
    assert box.get(idle)["image"] == good
    until(lambda: box.machines() == {}, "the trial nodes to end")
    kinds.assert_tidy(box, idle, 0)


def test_the_readers_group_may_look_and_no_more(box):
    def may(verb, resource):
        asked = {"groups": ["poolkeeper-readers"], "resourceAttributes": {"verb": verb, "resource": resource}}
        return box.kube.call("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", {"spec": asked})["status"]

    asked = [("list", "nodes"), ("patch", "nodes"), ("delete", "pods")]
    assert [may(*right)["allowed"] for right in asked] == [True, False, False]
