from collections import Counter

import pytest

from tests.integration.sandbox.compute.rig import ZONES, refused, tags_of, until

ALL_SPOT = {"OnDemandPercentageAboveBaseCapacity": 0}


def launch(rig, count=1, token="token", zone=ZONES[1]):
    return rig.scaling.launch_instances(
        **rig.named, RequestedCapacity=count, ClientToken=token, AvailabilityZones=[zone], RetryStrategy="none"
    )


def zone_counts(rig):
    return sorted(Counter(rig.members("AvailabilityZone").values()).values())


def protect(rig, ids, protected=True):
    rig.scaling.set_instance_protection(**rig.named, InstanceIds=ids, ProtectedFromScaleIn=protected)


def test_launches_and_scale_in_keep_zones_even(rig):
    rig.create_group(6)
    assert zone_counts(rig) == [2, 2, 2]
    rig.scaling.set_desired_capacity(**rig.named, DesiredCapacity=3)
    rig.settled(3)
    assert zone_counts(rig) == [1, 1, 1]


def test_an_instance_terminated_in_ec2_is_replaced_despite_protection(rig):
    [old] = rig.create_group(1, NewInstancesProtectedFromScaleIn=True)
    rig.ec2.terminate_instances(InstanceIds=[old])
    until(lambda: old not in rig.members())
    assert rig.settled(1) != [old]


def test_with_all_protected_desired_falls_but_instances_stay(rig):
    ids = rig.create_group(2)
    protect(rig, ids)
    rig.scaling.set_desired_capacity(**rig.named, DesiredCapacity=0)
    until(lambda: rig.activities("Cancelled"))
    assert rig.settled(2) == ids
    protect(rig, ids[1:], False)
    assert rig.settled(1) == ids[:1]


def test_protection_takes_50_instances_and_only_those_in_service(rig):
    hook = {"LifecycleHookName": "hold", "LifecycleTransition": "autoscaling:EC2_INSTANCE_LAUNCHING"}
    rig.create_group(1, settle=False, LifecycleHookSpecificationList=[hook])
    with refused("ValidationError", "is not in InService"):
        protect(rig, list(until(rig.members)))
    with refused("ValidationError", "limited to 50"):
        protect(rig, [f"i-{n:017x}" for n in range(51)])


def test_new_bounds_clamp_desired_but_desired_cannot_leave_them(rig):
    rig.create_group(3)
    rig.scaling.update_auto_scaling_group(**rig.named, MaxSize=1)
    assert rig.group()["DesiredCapacity"] == 1 and rig.settled(1)
    with refused("ValidationError", "above max value 1"):
        rig.scaling.set_desired_capacity(**rig.named, DesiredCapacity=2)


@pytest.mark.parametrize(("process", "desired"), [("Launch", 2), ("Terminate", 0)])
def test_a_suspended_process_waits_until_it_is_resumed(rig, process, desired):
    ids = rig.create_group(1)
    rig.scaling.suspend_processes(**rig.named, ScalingProcesses=[process])
    rig.scaling.set_desired_capacity(**rig.named, DesiredCapacity=desired)
    witness = rig.run()  # boots later than the group would have reacted
    until(lambda: rig.state(witness) == "running")
    assert rig.members() == {ids[0]: "InService"}
    rig.scaling.resume_processes(**rig.named, ScalingProcesses=[process])
    assert len(rig.settled(desired)) == desired


def test_zones_are_rebalanced_by_launching_first_unless_that_is_suspended(rig):
    rig.create_group(0)
    rig.scaling.suspend_processes(**rig.named, ScalingProcesses=["AZRebalance"])
    launch(rig, 2)
    rig.settled(2)
    for _ in range(5):  # together longer than a rebalance takes to begin
        witness = rig.run()
        until(lambda witness=witness: rig.state(witness) == "running")
    assert zone_counts(rig) == [2]
    rig.scaling.resume_processes(**rig.named, ScalingProcesses=["AZRebalance"])
    until(lambda: zone_counts(rig) == [1, 1])
    ended, launched = rig.activities("Successful")[:2]
    assert ended["Description"].startswith("Terminating") and ended["StartTime"] >= launched["EndTime"]


def test_a_failed_launch_is_an_activity_with_the_reason_from_ec2_and_is_retried(rig):
    rig.fault("quota", vcpus=2)
    rig.create_group(2, settle=False)
    assert "vCPU limit of 2" in until(lambda: rig.activities("Failed"))[0]["StatusMessage"]
    rig.compute.clear_faults()
    assert len(rig.settled(2)) == 2


def test_a_group_falls_back_to_other_zones_and_types(rig):
    rig.fault("no-stock", zone=ZONES[0])
    rig.fault("no-stock", instanceType="m5.large")
    rig.create_group(2, distribution={})
    assert set(rig.members("InstanceType").values()) == {"c5.large"}
    assert set(rig.members("AvailabilityZone").values()) == set(ZONES[1:])


def test_changing_the_spot_mix_replaces_instances(rig):
    [old] = rig.create_group(1, distribution={})
    rig.scaling.update_auto_scaling_group(**rig.named, MixedInstancesPolicy=rig.mixed(ALL_SPOT))
    until(lambda: old not in rig.members())
    assert rig.instance(rig.settled(1)[0])["InstanceLifecycle"] == "spot"


def test_launch_instances_raises_desired_once_per_token(rig):
    rig.create_group(0)
    [launched] = launch(rig)["Instances"]
    assert launch(rig)["Instances"] == [launched] and launched["AvailabilityZone"] == ZONES[1]
    assert rig.settled(1) == launched["InstanceIds"] and rig.group()["DesiredCapacity"] == 1
    with refused("IdempotentParameterMismatch"):
        launch(rig, 2)


def test_launch_instances_reports_failures_in_a_successful_reply(rig):
    rig.create_group(0)
    rig.fault("quota", vcpus=2)
    reply = launch(rig, 2)
    assert [error["ErrorCode"] for error in reply["Errors"]] == ["VcpuLimitExceeded"]
    assert len(reply["Instances"][0]["InstanceIds"]) == rig.group()["DesiredCapacity"] == 1


def test_launch_instances_is_refused_above_the_maximum_outside_the_zones_and_while_suspended(rig):
    rig.create_group(0)
    with refused("ValidationError", "max size 10"):
        launch(rig, 11)
    with refused("ValidationError", "not part of"):
        launch(rig, zone="us-east-1f")
    rig.scaling.suspend_processes(**rig.named, ScalingProcesses=["Launch"])
    with refused("ValidationError", "suspended"):
        launch(rig)


def test_launch_instances_serves_all_spot_but_not_a_mix(rig):
    rig.create_group(0, distribution=ALL_SPOT)
    assert rig.instance(launch(rig)["Instances"][0]["InstanceIds"][0])["InstanceLifecycle"] == "spot"
    mix = rig.mixed({"OnDemandPercentageAboveBaseCapacity": 50})
    rig.scaling.update_auto_scaling_group(**rig.named, MixedInstancesPolicy=mix)
    with refused("ValidationError", "combine On-Demand and Spot"):
        launch(rig, token="second")


def test_a_decrement_is_refused_at_the_minimum(rig):
    first, second = rig.create_group(2, MinSize=1)
    rig.terminate(first, decrement=True)
    with refused("ValidationError", "min size"):
        rig.terminate(second, decrement=True)
    assert rig.settled(1) == [second]


def test_a_termination_hook_holds_an_instance_which_cannot_be_terminated_twice(rig):
    [instance] = rig.create_group(1)
    hook = {**rig.named, "LifecycleHookName": "drain"}
    rig.scaling.put_lifecycle_hook(**hook, LifecycleTransition="autoscaling:EC2_INSTANCE_TERMINATING")
    rig.terminate(instance, decrement=True)
    assert (rig.members()[instance], rig.state(instance)) == ("Terminating:Wait", "running")
    with refused("ValidationError", "already being terminated"):
        rig.terminate(instance, decrement=False)
    _, _, _, kind, detail, _ = until(lambda: rig.events)[0]
    assert (kind, detail["EC2InstanceId"]) == ("EC2 Instance-terminate Lifecycle Action", instance)
    rig.scaling.complete_lifecycle_action(**hook, InstanceId=instance, LifecycleActionResult="ABANDON")
    rig.settled(0)
    assert rig.state(instance) == "terminated"


def test_attaching_raises_desired_and_fails_above_the_maximum(rig):
    rig.create_group(0, MaxSize=1)
    ids = [rig.run(), rig.run()]
    until(lambda: len(rig.running) == 2)
    with refused("ValidationError", "max size 1"):
        rig.scaling.attach_instances(**rig.named, InstanceIds=ids)
    rig.scaling.attach_instances(**rig.named, InstanceIds=ids[:1])
    assert rig.settled(1) == ids[:1]
    rig.scaling.detach_instances(**rig.named, InstanceIds=ids[:1], ShouldDecrementDesiredCapacity=True)
    assert (rig.members(), rig.state(ids[0])) == ({}, "running")


def test_group_tags_reach_instances_and_only_template_tags_reach_volumes(rig):
    specifications = [{"ResourceType": kind, "Tags": [{"Key": "a", "Value": kind}]} for kind in ("instance", "volume")]
    tags = [{"Key": key, "Value": "group", "PropagateAtLaunch": key == "b"} for key in ("b", "c")]
    instance = rig.instance(rig.create_group(1, {"TagSpecifications": specifications}, Tags=tags)[0])
    found = tags_of(instance)
    assert found.pop("aws:ec2launchtemplate:id").startswith("lt-")
    origin = {"aws:autoscaling:groupName": rig.name, "aws:ec2launchtemplate:version": "1"}
    assert found == {"a": "instance", "b": "group", **origin}
    [volume] = rig.ec2.describe_volumes(VolumeIds=[instance["BlockDeviceMappings"][0]["Ebs"]["VolumeId"]])["Volumes"]
    assert tags_of(volume) == {"a": "volume"}


def test_the_tags_that_aws_adds_to_an_instance_do_not_count_against_its_50(rig):
    specification = {"ResourceType": "instance", "Tags": [{"Key": f"k{n}", "Value": "v"} for n in range(50)]}
    found = tags_of(rig.instance(rig.create_group(1, {"TagSpecifications": [specification]})[0]))
    assert sum(key.startswith("k") for key in found) == 50 < len(found)


def test_a_group_takes_50_tags(rig):
    owner = {"ResourceId": rig.name, "ResourceType": "auto-scaling-group", "PropagateAtLaunch": False}
    tags = [{**owner, "Key": f"k{n}", "Value": "v"} for n in range(51)]
    rig.create_group(0, Tags=tags[:50])
    with refused("LimitExceeded"):
        rig.scaling.create_or_update_tags(Tags=tags[50:])
    rig.scaling.delete_tags(Tags=tags[:1])
    rig.scaling.create_or_update_tags(Tags=tags[50:])
    assert len(rig.group()["Tags"]) == 50


def test_a_group_of_200_is_listed_in_pages(rig):
    ids = rig.create_group(200, MaxSize=200)
    filters = [{"Name": "tag:aws:autoscaling:groupName", "Values": [rig.name]}]
    pages = rig.ec2.get_paginator("describe_instances").paginate(Filters=filters, PaginationConfig={"PageSize": 90})
    listed = list(pages.search("Reservations[].Instances[]"))
    assert [instance["InstanceId"] for instance in listed] == ids
    assert len({instance["PrivateDnsName"] for instance in listed}) == 200
