"""However Auto Scaling answers a launch, the pool gets its nodes once, or the operation says why not."""

import random

import pytest

from tests.fakes.workflows import Crash
from tests.support.samples import ZONES
from tests.support.workloads import budget, deployment

ELASTIC = {"enabled": True, "minSize": 0, "maxSize": 9}
ANSWERS = {
    "as-expected": {},
    "desired-capacity-stays": {"counts_launches": False},
    "call-is-refused": {"refuses_launches": True},
    "call-is-refused-and-the-group-is-slow": {"refuses_launches": True, "reaction_seconds": 240},
}


@pytest.fixture(params=ANSWERS)
def either(world, request):
    vars(world.groups).update(ANSWERS[request.param])
    return world


@pytest.mark.parametrize("bounds", [{}, {"autoscaling": ELASTIC}], ids=["fixed", "autoscaled"])
@pytest.mark.parametrize("crash_rate", [0, 0.1])
def test_a_pools_life_is_the_same_under_either_answer(either, bounds, crash_rate):
    world, dice = either, random.Random(1)
    world.crashes = lambda: dice.random() < crash_rate
    world.create("web", 2, **bounds)
    world.deploy(deployment("shop", 4), budget("shop", minAvailable=3))
    world.do("scale", "web", size=3)
    world.assert_tidy("web", 3)
    world.do("update", "web", image="ami-2")
    world.do("update", "web", capacityType="spot")
    world.groups.images["ami-9"] = "never-joins"
    world.do("update", "web", image="ami-9", expect="FAILED")
    world.assert_tidy("web", 3)
    assert (world.images("web"), world.kube.killed, world.fewest_ready("shop")) == (["ami-2"] * 3, [], 3)
    assert world.groups.most_instances == 4


def test_no_stock_ends_a_scale_under_either_answer(either):
    either.create("web", 1)
    either.groups.no_stock = set(either.group("web").zones)
    assert "no stock" in either.do("scale", "web", size=3, expect="FAILED").status_message
    either.assert_tidy("web", 1)


def test_a_create_without_capacity_fails_at_once_with_ec2s_reason(world):
    world.groups.no_stock = set(ZONES)
    create = world.start("create", name="web", size=2, instanceType="m5.large")
    assert "InsufficientInstanceCapacity" in world.finish(create, "FAILED", seconds=120).status_message


def test_without_spare_quota_a_roll_says_so_and_can_terminate_first(world):
    world.create("web", 2)
    before, world.groups.vcpu_quota = world.names(), 4
    assert [blocker.code for blocker in world.plan("update", "web", image="ami-2").blockers] == ["QuotaTooLow"]
    assert "VcpuLimitExceeded" in world.do("update", "web", image="ami-2", expect="FAILED").status_message
    assert world.names() == before

    world.groups.vcpu_quota = 2
    roll = world.do("update", "web", image="ami-2", options={"maxSurge": 0, "maxUnavailable": 1}, expect="PAUSED")
    assert ("VcpuLimitExceeded" in roll.status_message, len(world.names())) == (True, 1)
    world.groups.vcpu_quota = 4
    world.finish(world.resume(roll))
    assert world.images("web") == ["ami-2"] * 2
    world.assert_tidy("web", 2)


def test_a_cancel_takes_back_a_size_on_which_the_group_has_not_acted(world):
    world.create("web", 1, autoscaling=ELASTIC)
    vars(world.groups).update(refuses_launches=True, reaction_seconds=600)
    scale = world.start("scale", "web", size=3)
    world.until(lambda: world.group("web").desired > 1)
    world.finish(world.cancel(scale, rollback=True), "CANCELLED")
    world.wait(700)
    world.assert_tidy("web", 1)


def test_a_group_that_is_known_to_count_launches_is_not_protected_for_a_growth(world):
    world.create("web", 2, autoscaling=ELASTIC)
    protected = []
    world.each_step = lambda: protected.extend(m for m in world.machines("web") if m.member.protected)
    world.do("scale", "web", size=4)
    assert protected == []


@pytest.mark.parametrize("quirk", ["timeout", "throttled"])
def test_a_launch_that_times_out_or_is_throttled_is_not_taken_for_a_shortage(world, quirk):
    world.create("web", 1, autoscaling=ELASTIC, availabilityZones=["eu-west-1a"])
    world.groups.launch_quirks = [quirk] * 5
    scale = world.do("scale", "web", size=3, allOrNothing=True)
    assert (world.events(scale, "LaunchFailed"), world.groups.most_instances) == ([], 3)
    world.assert_tidy("web", 3)


def test_throttling_that_lasts_ends_the_operation(world):
    world.create("web", 1, availabilityZones=["eu-west-1a"])
    world.groups.launch_quirks = ["throttled"] * 10_000
    scale = world.finish(world.start("scale", "web", size=2), "FAILED", seconds=2000)
    assert "RequestLimitExceeded" in scale.status_message


def test_a_token_that_has_expired_during_a_pause_launches_nothing_twice(world):
    world.create("web", 2, autoscaling=ELASTIC, availabilityZones=["eu-west-1a"])
    launch = world.groups.launch

    def die_after_the_call(*arguments):
        world.groups.launch = launch
        launch(*arguments)
        raise Crash

    world.groups.launch = die_after_the_call
    scale = world.start("scale", "web", size=3)
    world.until(lambda: len(world.machines("web")) == 3)
    world.finish(world.pause(scale), "PAUSED")
    world.wait(9 * 3600)
    world.finish(world.resume(scale))
    assert world.groups.most_instances == 3


@pytest.mark.parametrize("seconds", [20, 300, 840])
@pytest.mark.parametrize("action", ["create", "scale", "update"])
def test_instances_that_die_at_launch_end_the_operation_within_a_few_join_timeouts(world, action, seconds):
    world.create("web", 2)
    before, world.groups.dies_after = world.names(), seconds
    body = {"create": {"name": "new", "size": 1, "instanceType": "m5.large"}, "scale": {"size": 3}}
    started = world.start(action, None if action == "create" else "web", **body.get(action, {"image": "ami-2"}))
    failed = world.finish(started, "FAILED", seconds=4 * 900)
    assert (
        "3 new instances in a row ended" in failed.status_message and "Client error on launch" in failed.status_message
    )
    assert [machine.name for machine in world.groups.live()] == before


def test_a_few_losses_among_many_new_nodes_fail_nothing(world):
    create = world.start("create", name="web", size=12, instanceType="m5.large")
    world.until(lambda: len(world.machines("web")) == 12)
    for machine in world.machines("web")[:4]:
        world.groups.end(machine.member.id, hook=False)
    world.finish(create)


def test_a_group_whose_first_zone_has_no_stock_is_given_time_to_try_another(world):
    world.create("web", 1)
    vars(world.groups).update(refuses_launches=True, reaction_seconds=70)
    world.groups.last_failure = lambda group, since: "Launching a new EC2 instance. There is no stock in eu-west-1b"
    world.do("scale", "web", size=2)
    world.assert_tidy("web", 2)


def test_a_node_that_an_autoscaler_removes_while_the_group_is_slow_is_not_launched_again(world):
    world.create("web", 3, autoscaling=ELASTIC)
    vars(world.groups).update(refuses_launches=True, reaction_seconds=240)
    roll = world.start("update", "web", image="ami-2")
    world.until(lambda: world.group("web").desired > 3)
    world.wait(30)
    world.groups.terminate(world.machines("web")[0].member.id, decrement=True)
    world.finish(roll)
    world.assert_tidy("web", 2)


def test_an_autoscalers_raise_is_not_taken_for_proof_that_the_group_counts_launches(world):
    world.groups.counts_launches = False
    world.create("web", 1, autoscaling=ELASTIC, availabilityZones=["eu-west-1a"])
    world.groups.launch_quirks = ["timeout"]
    scale = world.start("scale", "web", size=2)
    world.until(lambda: len(world.machines("web")) == 2)
    world.group("web").desired += 1
    world.finish(scale)
    assert not world.store.pool("demo", "web").stack.counts_launches


@pytest.mark.parametrize("seconds", [20, 100])
@pytest.mark.parametrize("rollback", ["asked", "unasked"])
def test_new_nodes_that_die_after_the_turn_do_not_fail_the_way_back(world, seconds, rollback):
    world.create("web", 2)
    before, world.groups.dies_after = world.names(), seconds
    change = world.start("update", "web", image="ami-2", size=8, options={"maxBatchSize": 6})
    if rollback == "asked":
        world.until(lambda: len(world.machines("web")) > 2)
        world.cancel(change, rollback=True)
    ended = world.finish(change, "CANCELLED" if rollback == "asked" else "FAILED")
    world.assert_tidy("web", 2)
    assert world.names() == before, ended.status_message


@pytest.mark.parametrize("seconds", [20, 100])
def test_a_large_growth_whose_instances_die_is_taken_back_whole(world, seconds):
    world.create("web", 2)
    before, world.groups.dies_after = world.names(), seconds
    ended = world.do("scale", "web", size=8, expect="FAILED")
    world.assert_tidy("web", 2)
    assert world.names() == before, ended.status_message


def test_a_growth_beside_a_paused_roll_ends_if_its_instances_die_at_launch(world):
    world.create("web", 2, autoscaling=ELASTIC)
    roll = world.start("update", "web", image="ami-2")
    world.until(lambda: world.events(roll, "NodeReady"))
    world.finish(world.pause(roll), "PAUSED")
    world.groups.dies_after = 60
    world.finish(world.start("scale", "web", delta=1), "FAILED", seconds=4 * 900)
