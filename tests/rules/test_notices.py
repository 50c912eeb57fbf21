"""What follows from AWS's word that an instance may end, or is held by our hook."""

import pytest

from tests.fakes.kube_api import is_ready
from tests.fakes.triggers import TriggeredWorld
from tests.support.box import ELASTIC
from tests.support.workloads import budget, deployment

LEDGER = deployment("ledger", 1), budget("ledger", minAvailable=1)


@pytest.fixture
def world():
    return TriggeredWorld()


def test_a_burst_of_advice_is_all_followed_and_each_successor_comes_first(world):
    world.create("web", 2, autoscaling=ELASTIC, capacityType="spot")
    advised, ready = world.instances(), []
    world.each_step = lambda: ready.append(sum(map(is_ready, world.kube.nodes.values())))
    for instance in advised:
        world.notify("rebalance", instance)
    world.until(lambda: not advised & world.instances() and not world.store.pool("demo", "web").operation_id, 3600)
    world.assert_tidy("web", 2)
    assert min(ready) == 2


def test_advice_is_given_up_when_its_drain_is_blocked(world):
    world.create("web", 2, autoscaling=ELASTIC, capacityType="spot")
    world.deploy(*LEDGER)
    busy = world.instance_of("ledger")
    given_up = world.finish(world.next_operation("rebalance", lambda: world.notify("rebalance", busy)), "FAILED")
    assert "ledger-pdb" in given_up.status_message
    world.assert_tidy("web", 2)
    assert (busy in world.instances(), world.fewest_ready("ledger")) == (True, 1)


def test_the_hook_holds_a_node_until_it_is_drained(world):
    world.create("web", 2, drainOnTermination=True)
    world.deploy(*LEDGER)
    busy = world.instance_of("ledger")
    held = world.next_operation("termination", lambda: world.groups.terminate(busy, decrement=False))
    world.until(lambda: "ledger-pdb" in world.read(held).status_message, 60)
    world.wait(60)
    assert (world.groups.is_running(busy), world.fewest_ready("ledger")) == (True, 1)
    world.kube.api.remove("poddisruptionbudgets", "ledger-pdb")
    world.finish(held, seconds=60)
    assert not world.groups.is_running(busy)
    world.assert_tidy("web", 2)
    assert world.kube.killed == []


def test_the_hook_does_not_hold_a_dead_instance(world):
    world.create("web", 2, drainOnTermination=True)
    dead = min(world.instances())
    world.dead.add(dead)
    world.finish(world.next_operation("termination", lambda: world.groups.end(dead)), seconds=60)
    world.until(lambda: dead not in world.groups.machines, 60)


def test_an_operation_lets_an_empty_node_end_whose_hook_sent_its_event_in_vain(world):
    world.create("web", 1, autoscaling=ELASTIC)
    [held], world.loses_hook_events = world.instances(), True
    world.groups.terminate(held, decrement=False)
    world.wait(30)
    assert world.groups.machines[held].member.lifecycle == "Terminating:Wait"
    repair = world.start("repair", "web")
    world.until(lambda: held not in world.groups.machines, 180)  # The hook itself gives up after five minutes.
    world.finish(repair)
