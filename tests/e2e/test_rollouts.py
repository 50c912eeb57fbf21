"""The wiring of rolls and shrinks. Their rules are in tests/rules."""

from tests.support.box import ELASTIC, QUICK
from tests.support.waiting import until

NO_TRAFFIC = "node.kubernetes.io/exclude-from-external-load-balancers"


def set_alarm(box, name, state):
    api = box.aws("cloudwatch")
    if not api.describe_alarms(AlarmNames=[name])["MetricAlarms"]:
        rule = {
            "Statistic": "Sum",
            "Period": 60,
            "EvaluationPeriods": 1,
            "Threshold": 0,
            "ComparisonOperator": "GreaterThanThreshold",
        }
        api.put_metric_alarm(AlarmName=name, Namespace="shop", MetricName="errors", **rule)
    api.set_alarm_state(AlarmName=name, StateValue=state, StateReason="test")


def test_a_roll_keeps_the_budget_and_what_the_autoscaler_adds_during_a_pause(box):
    web, image = box.create("web", 1, autoscaling=ELASTIC), box.image()
    shop = box.kube.serve("shop", 2, 1, "web")
    operation = box.start("PATCH", web, {"image": image, "options": {"health": {"soak": 3600}}})
    until(lambda: box.events(operation, "Retiring"))
    box.api("POST", f"{operation}/pause")
    box.wait(operation, "PAUSED")
    group = box.group(web)
    box.aws("autoscaling").set_desired_capacity(
        AutoScalingGroupName=group["AutoScalingGroupName"], DesiredCapacity=group["DesiredCapacity"] + 1
    )
    box.api("POST", f"{operation}/resume", {"options": QUICK})

    assert box.wait(operation)["progress"] == {"done": 1, "total": 1}
    assert (list(box.machines().values()), shop.fewest) == ([image] * 2, 1)
    assert len(shop.seen) == 4, "a pod moved more than once"
    box.assert_tidy(web, 2)


def test_a_roll_that_gets_no_new_node_is_rolled_back_with_the_evidence(box):
    web = box.create("web", 1)
    before, good = box.machines(), box.get(web)["image"]
    change = {"image": box.image("never-joins"), "options": {"joinTimeout": 2}}
    box.fault("quota", vcpus=2)
    over_quota = box.do("PATCH", web, change, "FAILED")
    assert [blocker["code"] for blocker in over_quota["plan"]["blockers"]] == ["QuotaTooLow"]
    assert "VcpuLimitExceeded" in over_quota["statusMessage"]
    box.control("DELETE", "/faults")

    operation = box.start("PATCH", web, change)
    assert "launched, but never registered" in box.wait(operation, "FAILED")["statusMessage"]
    assert (box.machines(), box.get(web)["image"]) == (before, good)
    assert box.events(operation, "ConsoleOutput")[0]["detail"] != "(none yet)"
    assert box.events(operation, "ScalingActivities")
    assert good in str(box.get(f"{web}/stack")["template"])
    box.assert_tidy(web, 1)


def test_a_node_leaves_a_classic_load_balancer_too(box):
    """It is also in a target group. It returns to both on a cancel, and leaves for good once its gate opens."""
    web, classic, elb = box.create("web", 2, autoscaling=ELASTIC), box.aws("elb"), box.aws("elbv2")
    subnets, listener = box.get(web)["subnetIds"], {"Protocol": "TCP", "LoadBalancerPort": 80, "InstancePort": 30080}
    classic.create_load_balancer(LoadBalancerName="classic", Subnets=subnets, Listeners=[listener])
    classic.register_instances_with_load_balancer(
        LoadBalancerName="classic", Instances=[{"InstanceId": name} for name in box.machines()]
    )
    vpc = box.aws("eks").describe_cluster(name="demo")["cluster"]["resourcesVpcConfig"]["vpcId"]
    made = elb.create_target_group(Name="shop", Protocol="HTTP", Port=30080, VpcId=vpc, TargetType="instance")
    arn = made["TargetGroups"][0]["TargetGroupArn"]
    box.aws("autoscaling").attach_load_balancer_target_groups(
        AutoScalingGroupName=box.group(web)["AutoScalingGroupName"], TargetGroupARNs=[arn]
    )

    def states():
        found = elb.describe_target_health(TargetGroupArn=arn)["TargetHealthDescriptions"]
        return sorted(target["TargetHealth"]["State"] for target in found)

    def in_classic():
        found = classic.describe_instance_health(LoadBalancerName="classic")["InstanceStates"]
        return {state["InstanceId"] for state in found}

    def delay(seconds):
        elb.modify_target_group_attributes(
            TargetGroupArn=arn, Attributes=[{"Key": "deregistration_delay.timeout_seconds", "Value": str(seconds)}]
        )

    until(lambda: states() == ["healthy"] * 2)
    delay(600)
    shrink = {"autoscaling": {"maxSize": 1}}
    operation = box.start("PATCH", web, shrink)
    until(lambda: states() == ["draining", "healthy"] and len(in_classic()) == 1)
    assert sum(NO_TRAFFIC in node["metadata"]["labels"] for node in box.kube.nodes("web")) == 1
    delay(1)
    box.api("POST", f"{operation}/cancel", {"rollback": True})
    box.wait(operation, "CANCELLED")
    until(lambda: states() == ["healthy"] * 2 and len(in_classic()) == 2)

    set_alarm(box, "replicas", "ALARM")
    operation = box.start("PATCH", web, shrink | {"options": {"health": {"soak": 0, "gates": ["replicas"]}}})
    until(lambda: "gate replicas" in box.get(operation)["statusMessage"])
    set_alarm(box, "replicas", "OK")
    box.wait(operation)
    order = [event["type"] for event in box.events(operation) if event["type"] in ("Deregistered", "Drained")]
    assert (order, in_classic()) == (["Deregistered", "Drained"], set(box.machines()))
    box.assert_tidy(web, 1)
    classic.delete_load_balancer(LoadBalancerName="classic")
    elb.delete_target_group(TargetGroupArn=arn)


def test_a_move_to_another_zone_goes_through_a_sibling_group(box):
    web = box.create("web", 1, autoscaling=ELASTIC)
    old_stack = box.get(web)["stackId"]
    box.do("PATCH", web, {"availabilityZones": ["us-east-1c"], "capacityType": "spot", "options": QUICK})
    assert [node["zone"] for node in box.get(f"{web}/nodes")["nodes"]] == ["us-east-1c"]
    assert [stack["StackId"] for stack in box.pool_stacks()] == [box.get(web)["stackId"]] != [old_stack]
    box.assert_tidy(web, 1)
