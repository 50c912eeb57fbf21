"""Node repair replaces what stays unhealthy, replacement first, and brakes where that would do harm."""

from itertools import count

import pytest

from poolkeeper.domain.inventory.nodes import InstanceTrouble
from poolkeeper.services.execution.fleet_pause import pause_fleet
from poolkeeper.store.observations import read_observation
from tests.fakes.world import World
from tests.support.workloads import budget, deployment, local_volume, stateful_set

REPAIR = {"nodeRepair": {"enabled": True}}
HALF_AN_HOUR = 1800


def pool_of(world, size, **fields):
    world.create("web", size, **REPAIR | fields)
    world.wait(1200)  # After that no node is taken for one that is still starting.
    world.watch_over("web")
    return world


@pytest.fixture
def web(world):
    return pool_of(world, 6)


def seen(world):
    return read_observation(world.store.table, "demo", "web")


def machine_of(world, node):
    return next(machine for machine in world.machines("web") if machine.name == node)


def retire(world, machine):
    world.groups.troubled[machine.member.id] = InstanceTrouble(retires=True)


AILMENTS = {
    "is NotReady": lambda world, machine: world.kube.set_ready(machine.name, False),
    "has KernelReady=False": lambda world, machine: world.kube.set_condition(machine.name, "KernelReady", "False"),
    "fails EC2's status checks": lambda world, machine: world.groups.troubled.update(
        {machine.member.id: InstanceTrouble(impaired_since=world.clock.now())}
    ),
}


@pytest.mark.parametrize("ailment", AILMENTS)
def test_a_node_is_replaced_once_it_has_been_unhealthy_for_half_an_hour(web, ailment):
    sick = web.machines("web")[0]
    AILMENTS[ailment](web, sick)
    web.wait(HALF_AN_HOUR - 60)
    assert (seen(web).health, seen(web).health_reason) == ("DEGRADED", f"{sick.name} {ailment}")
    assert web.groups.most_instances == 0
    web.until(lambda: sick.name not in web.names(), 600)
    assert sum(machine.name in web.kube.nodes for machine in web.machines("web")) == 6
    assert web.machines("web")[-1].member.zone == sick.member.zone
    web.assert_tidy("web", 6)
    web.wait(60)
    assert (seen(web).health, seen(web).repair) == ("HEALTHY", None)


def test_a_node_that_recovers_in_time_stays(web):
    before = web.names()
    web.kube.set_ready(before[0], False)
    web.wait(HALF_AN_HOUR - 120)
    web.kube.set_ready(before[0], True)
    web.wait(HALF_AN_HOUR)
    assert (web.names(), seen(web).health) == (before, "HEALTHY")


def test_a_node_that_aws_will_retire_is_drained_at_once_within_its_budget(web):
    web.deploy(deployment("shop", 12), budget("shop", maxUnavailable=1))
    doomed = web.machines("web")[0]
    web.groups.troubled[doomed.member.id] = InstanceTrouble(retires=True)
    web.until(lambda: doomed.name not in web.names(), 600)
    web.assert_tidy("web", 6)
    assert (web.fewest_ready("shop"), web.kube.killed, web.kube.out_of_service) == (11, [], set())


def test_an_instance_that_never_joined_is_replaced(web):
    web.groups.images["ami-1"] = "never-joins"
    web.groups.end(web.machines("web")[0].member.id)
    web.wait(30)
    stray, web.groups.images["ami-1"] = web.machines("web")[-1], None
    web.until(lambda: stray.name not in web.names(), HALF_AN_HOUR)
    web.assert_tidy("web", 6)


def test_the_pod_of_a_dead_node_is_freed_only_when_its_instance_has_ended(web):
    web.deploy(stateful_set("db", 1, zonal_volume=True))
    dead, uid = machine_of(web, web.node_of("db")), web.kube.pods["db-0"]["metadata"]["uid"]
    web.kube.set_ready(dead.name, False)
    web.until(lambda: web.kube.pods.get("db-0", {}).get("metadata", {}).get("uid") != uid, 2 * HALF_AN_HOUR)
    assert dead.member.id not in web.groups.machines
    assert web.kube.out_of_service == {dead.name}
    web.assert_tidy("web", 6)
    assert (web.kube.ready("db"), dead.name in web.kube.nodes) == (1, False)


def test_a_repair_ends_the_same_whichever_call_is_the_last_before_a_crash():
    def repair(crash_at):
        world, calls = pool_of(World(), 1, nodeRepair={"enabled": True, "after": 1}), count(1)
        world.deploy(stateful_set("db", 1, zonal_volume=True))
        [dead], world.crashes = world.names(), lambda: next(calls) == crash_at
        world.kube.set_ready(dead, False)
        world.until(lambda: dead not in world.kube.nodes, 900)
        world.assert_tidy("web", 1)
        assert (world.kube.ready("db"), world.groups.most_instances) == (1, 2)
        return next(calls)

    total = repair(crash_at=None)
    assert total > 20
    for crash_at in range(1, total):
        repair(crash_at)


def test_repair_runs_beside_a_paused_roll_which_then_goes_on(web):
    roll = web.start("update", "web", image="ami-2")
    web.until(lambda: web.events(roll, "NodeReady"))
    web.finish(web.pause(roll), "PAUSED")
    web.wait(300)
    dead, live = web.names(image="ami-1")[-1], len(web.names())
    web.kube.set_ready(dead, False)
    web.until(lambda: dead not in web.names(), 2 * HALF_AN_HOUR)
    web.wait(300)
    assert (len(web.names()), web.read(roll).status) == (live, "PAUSED")
    web.finish(web.resume(roll))
    web.assert_tidy("web", 6)
    assert set(web.images("web")) == {"ami-2"}


@pytest.mark.parametrize(
    "ailment", ["is scheduled for retirement", "has KernelReady=False", "fails EC2's status checks"]
)
def test_a_node_that_still_works_is_not_given_up_for_one_with_an_unproven_image(web, ailment):
    roll = web.start("update", "web", image="ami-2")
    web.until(lambda: web.events(roll, "Launched"))
    web.finish(web.pause(roll), "PAUSED")
    before = web.names()
    AILMENTS.get(ailment, retire)(web, web.machines("web")[0])
    web.wait(2 * HALF_AN_HOUR)
    assert (web.names(), "no node has proved yet" in seen(web).repair) == (before, True)


def too_many(world):
    first = world.machines("web")[0]
    other = next(machine for machine in world.machines("web") if machine.member.zone != first.member.zone)
    world.kube.set_ready(other.name, False)


def whole_zone(world):
    for machine in world.machines("web"):
        if machine.member.zone == world.machines("web")[0].member.zone:
            world.kube.set_ready(machine.name, False)


BRAKES = {
    "2 of 6 nodes are unhealthy, which is more than maxUnhealthy (20%)": too_many,
    "every node in ": whole_zone,
    "the Kubernetes API cannot be reached": lambda world: setattr(world.kube.api, "reachable", False),
    "the fleet is paused by test": lambda world: pause_fleet(world.context, "test"),
    "local volume": lambda world: world.kube.apply(local_volume("data", world.names()[0])),
}


@pytest.mark.parametrize("why", BRAKES)
def test_repair_brakes_and_says_why(web, why):
    before = web.names()
    web.kube.set_ready(before[0], False)
    BRAKES[why](web)
    web.wait(2 * HALF_AN_HOUR)
    assert seen(web).is_braked and why in seen(web).repair
    assert (web.names(), web.groups.most_instances) == (before, 0)


def test_after_two_replacements_that_failed_the_old_node_stays_and_repair_tries_once_an_hour(web):
    before, web.groups.images["ami-1"] = web.names(), "never-joins"
    web.kube.set_ready(before[0], False)
    web.until(lambda: seen(web) and seen(web).is_braked)
    assert "the last 2 replacements failed" in seen(web).repair and web.names() == before
    web.groups.images.clear()
    web.wait(3000)
    assert web.names() == before
    web.until(lambda: before[0] not in web.names(), 1200)
    web.assert_tidy("web", 6)


def test_a_pool_without_node_repair_keeps_its_dead_node(world):
    pool_of(world, 2, nodeRepair={"enabled": False})
    before = world.names()
    world.kube.set_ready(before[0], False)
    world.wait(2 * HALF_AN_HOUR)
    assert world.names() == before
