"""Node repair leaves a pool as large as it found it, and a pause leaves no pod stuck on a dead node."""

import pytest

from poolkeeper.domain.inventory.nodes import InstanceTrouble
from poolkeeper.kube.objects import read_node
from poolkeeper.services.triggers.sweep import recover
from poolkeeper.store.observations import read_observation
from tests.support.workloads import bare_pod, deployment, stateful_set


@pytest.fixture
def web(world):
    world.create("web", 6, nodeRepair={"enabled": True, "after": 60})
    world.wait(1200)  # After that no node is taken for one that is still starting.
    world.watch_over("web")
    return world


def paused_roll(world):
    roll = world.start("update", "web", image="ami-2")
    world.until(lambda: len(world.events(roll, "Retired")) >= 2)
    world.finish(world.pause(roll), "PAUSED")
    world.wait(300)
    return roll


def repairs(world):
    return [one for one in world.store.operations(None, None, 100).found if one.type == "repair-nodes"]


def launched_by_repair(world):
    world.until(lambda: repairs(world) and world.events(repairs(world)[0], "Launched"), 900)
    return repairs(world)[0]


def machine_of(world, node):
    return next(machine for machine in world.machines("web") if machine.name == node)


@pytest.mark.parametrize("beside_a_roll", [False, True])
def test_a_node_that_cannot_be_drained_costs_no_further_node_with_each_try(web, beside_a_roll):
    if beside_a_roll:
        paused_roll(web)
    before, maximum, doomed = web.names(), web.group("web").max_size, web.machines("web")[0]
    web.groups.troubled[doomed.member.id] = InstanceTrouble(retires=True)
    repair = launched_by_repair(web)
    web.kube.apply(bare_pod("debug", nodeName=doomed.name))
    web.finish(repair, "FAILED")
    web.wait(7200)
    assert (web.names(), web.group("web").max_size, web.kube.killed) == (before, maximum, [])
    assert not any(read_node(node).ending for node in web.kube.nodes.values())


def test_a_node_whose_drain_is_sure_to_block_keeps_its_pods_and_holds_up_no_other_repair(web):
    web.deploy(deployment("shop", 12), bare_pod("debug"))
    doomed = machine_of(web, web.node_of("debug"))
    web.groups.troubled[doomed.member.id] = InstanceTrouble(retires=True)
    web.wait(7200)
    assert (repairs(web), web.kube.api.evicted) == ([], [])
    assert "pod default/debug cannot leave" in read_observation(web.store.table, "demo", "web").repair
    dead = next(name for name in web.names() if name != doomed.name)
    web.kube.set_ready(dead, False)
    web.until(lambda: dead not in web.names(), 600)


def test_a_repair_beside_a_roll_ends_although_no_one_answers_its_hooks(web):
    hook = {"name": "switch", "at": "before-drain", "timeout": 600}
    web.do("update", "web", defaultOptions={"hooks": [hook]})
    roll = web.start("update", "web", image="ami-2", options={"hooks": []})
    web.until(lambda: len(web.events(roll, "Retired")) >= 2)
    web.finish(web.pause(roll), "PAUSED")
    web.kube.set_ready(web.names()[0], False)
    ended = web.finish(launched_by_repair(web), "FAILED", seconds=3600)
    assert "Hook switch" in ended.status_message
    assert not any(read_node(node).ending for node in web.kube.nodes.values())


def test_a_growth_that_is_rolled_back_ends_when_a_hook_keeps_its_node(web):
    paused_roll(web)
    hook = {"name": "switch", "at": "before-drain", "timeout": 600}
    growth = web.start("scale", "web", delta=1, options={"hooks": [hook]})
    web.until(lambda: len(web.kube.nodes) == len(web.names()) and web.events(growth, "Launched"))
    web.cancel(growth, rollback=True)
    web.until(lambda: web.read(growth).view().pending_hooks, 600)
    web.answer(growth, web.read(growth).view().pending_hooks[0].id, "abort")
    assert "Hook switch" in web.finish(growth, "FAILED", seconds=600).status_message


@pytest.mark.parametrize("beside_a_roll", [False, True])
def test_a_dead_node_that_its_group_replaces_meanwhile_is_not_replaced_twice(web, beside_a_roll):
    if beside_a_roll:
        paused_roll(web)
    size, dead = len(web.names()), web.machines("web")[0]
    web.kube.set_ready(dead.name, False)
    repair = launched_by_repair(web)
    web.groups.end(dead.member.id)
    web.finish(repair)
    web.wait(300)
    assert len(web.names()) == size


@pytest.mark.parametrize("delay", [0, 20, 45, 70])
def test_a_roll_may_be_resumed_while_a_repair_runs_beside_it(web, delay):
    web.deploy(deployment("shop", 12))
    roll = paused_roll(web)
    web.kube.set_ready(web.names(image="ami-1")[-1], False)
    repair = launched_by_repair(web)
    web.wait(delay)
    web.finish(web.resume(roll))
    web.finish(repair)
    web.assert_tidy("web", 6)
    assert set(web.images("web")) == {"ami-2"}


def test_repair_takes_no_healthy_node_from_a_pool_that_was_grown_by_hand(web):
    web.group("web").max_size = web.group("web").desired = 9
    web.wait(1200)
    dead, *healthy = web.names()
    web.kube.set_ready(dead, False)
    web.wait(1200)
    assert (set(healthy) - set(web.names()), len(web.names()), dead in web.names()) == (set(), 9, False)


def test_repair_brakes_when_one_replacement_after_another_falls_ill(web):
    for _ in range(3):
        sick = web.names()[-1]
        web.kube.set_condition(sick, "KernelReady", "False")
        web.wait(900)
    seen = read_observation(web.store.table, "demo", "web")
    assert (sick in web.names(), seen.is_braked, len(repairs(web))) == (True, True, 2)


def test_an_alarm_that_is_gone_does_not_stop_a_repair(world):
    world.aws.alarm_states["errors"] = "OK"
    world.create("web", 2, nodeRepair={"enabled": True, "after": 60}, defaultOptions={"health": {"alarms": ["errors"]}})
    del world.aws.alarm_states["errors"]
    world.wait(1200)
    world.watch_over("web")
    dead = world.names()[0]
    world.kube.set_ready(dead, False)
    world.until(lambda: dead not in world.names(), 900)


def roll_until_a_dead_node_is_held(world):
    world.create("web", 2)
    world.deploy(stateful_set("db", 1, zonal_volume=True))
    dead = world.node_of("db")
    world.kube.set_ready(dead, False)
    roll = world.start_unjudged("update", "web", image="ami-2")
    world.until(lambda: read_node(world.kube.nodes[dead]).finalizers)
    return roll, dead


def test_a_pause_does_not_keep_a_dead_node_and_its_pods_in_kubernetes(world):
    roll, dead = roll_until_a_dead_node_is_held(world)
    world.finish(world.pause(roll), "PAUSED")
    world.wait(900)
    assert (dead in world.kube.nodes, world.kube.ready("db")) == (False, 1)
    world.finish(world.resume(roll))
    world.assert_tidy("web", 2)


def test_the_sweeper_lets_a_dead_node_go_that_a_pause_could_not_reach(world):
    roll, dead = roll_until_a_dead_node_is_held(world)
    world.kube.api.reachable = False
    world.finish(roll, "PAUSED")
    world.kube.api.reachable = True
    recover(world.context, "demo", roll.id)
    world.wait(900)
    assert (dead in world.kube.nodes, world.kube.ready("db")) == (False, 1)
