"""Sizes by the clock."""

import pytest

from tests.fakes.triggers import TriggeredWorld
from tests.support.workloads import budget, deployment

SCHEDULES = [
    {"name": "night", "cron": "0 20 * * MON-FRI", "size": 0},
    {"name": "morning", "cron": "0 7 * * MON-FRI", "size": "previous"},
]


@pytest.fixture
def dev():
    world = TriggeredWorld()
    world.create("dev", 2, schedules=SCHEDULES, drainOnTermination=True)
    world.wait(1)
    return world


def strike(world, schedule, expect="SUCCEEDED"):
    return world.finish(world.next_operation(f"schedule {schedule}", lambda: world.fire(schedule)), expect)


def test_a_pool_sleeps_at_night_and_wakes_at_its_size(dev):
    dev.deploy(deployment("shop", 1))
    strike(dev, "night")
    assert dev.machines("dev") == []
    strike(dev, "morning")
    dev.assert_tidy("dev", 2)
    assert dev.operations("termination") == [], "the hook's events for our own terminations start nothing"


def test_a_night_waits_for_the_operation_that_holds_the_pool(dev):
    update = dev.start("update", "dev", tags={"a": "b"})
    night = strike(dev, "night")
    assert night.created_at > dev.read(update).finished_at
    assert (dev.read(update).status, dev.machines("dev")) == ("SUCCEEDED", [])


def test_a_blocked_night_does_not_keep_the_pool_from_waking(dev):
    dev.deploy(deployment("ledger", 1), budget("ledger", minAvailable=1))
    assert "ledger-pdb" in strike(dev, "night", "FAILED").status_message
    assert len(dev.machines("dev")) == 1
    strike(dev, "morning")
    dev.assert_tidy("dev", 2)
    assert dev.fewest_ready("ledger") == 1


def test_the_timers_go_with_their_pool(dev):
    assert len(dev.scheduler.timers) == 2
    dev.do("delete", "dev")
    dev.until(lambda: not dev.scheduler.timers, 10)
