"""Freezes, maintenance windows and the fleet's pause hold changes, and let a pool grow on what is proven."""

from datetime import UTC, datetime, timedelta

import pytest

from poolkeeper.domain.errors import Conflict, Invalid
from poolkeeper.domain.parsing import parse
from poolkeeper.domain.pool.windows import Window, closed_until
from poolkeeper.services.execution.fleet_pause import pause_fleet, resume_fleet
from poolkeeper.services.fleet.freezes import freeze_cluster, lift_freeze
from poolkeeper.services.triggers.sweep import recover
from tests.support.workloads import budget, deployment

ELASTIC = {"enabled": True, "minSize": 1, "maxSize": 9}
SMALL = {"size": 1, "instanceType": "m5.large"}


@pytest.fixture
def web(world):
    world.create("web", 4, autoscaling=ELASTIC)
    world.deploy(deployment("shop", 4), budget("shop", minAvailable=3))
    return world


def freeze(world, hours=24):
    until = world.clock.timestamp() + timedelta(hours=hours)
    freeze_cluster(world.context, "demo", {"until": until.isoformat(), "reason": "Winter sale"}, "lead")


def with_sweeps(world, operation, condition):
    for _ in range(3 * 24 * 60):
        if condition(world.read(operation)):
            return world.read(operation)
        world.wait(60)
        recover(world.context, "demo", operation.id)
    raise AssertionError(world.read(operation).status_message)


def marked(world):
    return [
        name
        for name, node in world.kube.nodes.items()
        if node["spec"].get("unschedulable") or node["spec"].get("taints")
    ]


@pytest.mark.parametrize(
    ("action", "pool", "body"),
    [
        ("update", "web", {"labels": {"a": "1"}}),
        ("scale", "web", {"size": 3}),
        ("delete", "web", {}),
        ("create", None, {"name": "new", **SMALL}),
        ("apply", None, {"name": "demo", "nodePools": {"new": SMALL}}),
    ],
)
def test_a_freeze_refuses_changes_and_a_plan_says_so(web, action, pool, body):
    freeze(web)
    assert "Frozen" in [blocker.code for blocker in web.plan(action, pool, **body).blockers]
    with pytest.raises(Conflict, match="Winter sale"):
        web.start(action, pool, **body)


def test_growth_and_the_removal_of_a_dead_node_go_on_in_a_freeze(world):
    world.create("web", 2)
    freeze(world)
    world.do("scale", "web", size=3)
    world.do("apply", name="demo", nodePools={"web": SMALL | {"size": 4}})
    dead, alive = world.names()[:2]
    world.kube.set_ready(dead, False)
    world.do("delete-nodes", "web", nodes=[dead], replace=True)
    with pytest.raises(Conflict):
        world.start("delete-nodes", "web", nodes=[alive], replace=True)


def test_a_freeze_cannot_be_lifted_by_a_shorter_one(world):
    freeze(world)
    with pytest.raises(Conflict, match="not shortened"):
        freeze(world, hours=1)
    with pytest.raises(Invalid, match="within 90 days"):
        freeze(world, hours=24 * 91)


@pytest.mark.parametrize(
    "change", [{"image": "ami-2"}, {"image": "ami-2", "capacityType": "spot"}], ids=["in-place", "to-a-sibling"]
)
@pytest.mark.parametrize("steps", [0, 2, 5, 8, 12, 20, 30])
def test_a_roll_that_a_freeze_meets_comes_to_rest_sleeps_and_lets_the_pool_grow_on_what_is_proven(web, change, steps):
    roll, began = web.start("update", "web", **change), web.workflows.steps
    web.until(lambda: web.workflows.steps >= began + steps)
    under_way = set(web.read(roll).journal.retirements)
    before = {machine.member.id for machine in web.machines("web")}
    freeze(web)
    held = with_sweeps(web, roll, lambda found: found.is_held)
    assert (held.status, "Winter sale" in held.waiting_for.reason, marked(web)) == ("RUNNING", True, [])
    assert before - {machine.member.id for machine in web.machines("web")} <= under_way

    before = set(web.names())
    web.do("scale", "web", delta=1)
    [added] = [machine.instance.image for machine in web.machines("web") if machine.name not in before]
    assert added == ("ami-2" if held.journal.canary_passed else "ami-1")
    asleep = web.workflows.steps
    web.wait(20 * 3600)
    recover(web.context, "demo", roll.id)
    assert web.workflows.steps == asleep

    assert with_sweeps(web, roll, lambda found: found.finished).status == "SUCCEEDED"
    web.assert_tidy("web", 5)
    assert (web.images("web"), web.fewest_ready("shop")) == (["ami-2"] * 5, 3)


@pytest.mark.parametrize("steps", [0, 8, 30])
def test_a_held_roll_can_be_cancelled_and_rolls_back_in_the_freeze(web, steps):
    roll, began = web.start("update", "web", image="ami-2"), web.workflows.steps
    web.until(lambda: web.workflows.steps >= began + steps)
    freeze(web)
    with_sweeps(web, roll, lambda found: found.is_held)
    web.finish(web.cancel(roll, rollback=True), "CANCELLED", seconds=3600)
    web.assert_tidy("web", 4)
    assert web.images("web") == ["ami-1"] * 4


def test_a_held_delete_leaves_no_node_cordoned_and_goes_on_when_the_freeze_is_lifted(world):
    world.create("web", 4)
    delete = world.start("delete", "web")
    world.until(lambda: world.read(delete).journal.retirements)
    freeze(world)
    with_sweeps(world, delete, lambda found: found.is_held)
    assert (len(world.names()), marked(world)) == (3, [])
    lift_freeze(world.context, "demo")
    world.finish(delete, seconds=3600)


def test_an_apply_starts_no_further_task_in_a_freeze(web):
    pools = {"new": SMALL, "web": SMALL | {"autoscaling": ELASTIC, "labels": {"a": "1"}}}
    parent = web.start("apply", name="demo", nodePools=pools)
    web.until(lambda: web.names("new"))
    freeze(web)
    held = with_sweeps(web, parent, lambda found: found.is_held and found.tasks[0].ended)
    assert ([task.status for task in held.tasks], "Winter sale" in held.waiting_for.reason) == (
        ["SUCCEEDED", "WAITING"],
        True,
    )
    assert with_sweeps(web, parent, lambda found: found.finished).status == "SUCCEEDED"


def test_a_roll_in_windows_cordons_only_while_one_is_open(web):
    cluster = web.store.cluster("demo")
    cluster.maintenance_windows = windows = [parse(Window, {"cron": "0 */6 * * *", "duration": "4m"})]
    web.store.commit(cluster)
    web.wait(600)
    roll = web.start("update", "web", image="ami-2", options={"inWindow": True})
    assert with_sweeps(web, roll, lambda found: found.finished).status == "SUCCEEDED"
    times = [event.at for event in web.events(roll, "Retiring")]
    assert ([closed_until(windows, at) for at in times], len({at.hour for at in times}) > 1) == ([None] * 4, True)
    assert web.do("update", "web", image="ami-1").finished_at < times[-1] + timedelta(hours=1)


@pytest.mark.parametrize("steps", [0, 5, 8])
def test_under_the_fleets_pause_a_pool_grows_on_its_earlier_image(web, steps):
    roll, began = web.start("update", "web", image="ami-2"), web.workflows.steps
    web.until(lambda: web.workflows.steps >= began + steps)
    pause_fleet(web.context, "lead")
    web.finish(roll, "PAUSED")
    before = set(web.names())
    web.do("scale", "web", delta=1)
    assert [machine.instance.image for machine in web.machines("web") if machine.name not in before] == ["ami-1"]
    resume_fleet(web.context, "lead")
    web.finish(roll)
    assert web.images("web") == ["ami-2"] * 5


@pytest.mark.parametrize(
    ("cron", "now", "opens"),
    [
        ("0 2 * * SAT", "2027-03-22T00:00", "2027-03-27T01:00"),
        ("0 2 * * SAT", "2027-03-27T04:59", None),
        ("0 2 * * SAT", "2027-03-27T05:00", "2027-04-03T00:00"),
        # The clocks skip half past two on the first of these days, and pass it twice on the second.
        ("30 2 * * 0", "2027-03-27T12:00", "2027-03-28T01:30"),
        ("30 2 * * 7", "2027-10-30T12:00", "2027-10-31T00:30"),
        ("30 2 * * SUN", "2027-10-31T04:30", "2027-11-07T01:30"),
        ("0 0 29 2 *", "2027-01-01T00:00", "2028-02-28T23:00"),
    ],
)
def test_a_window_opens_by_the_local_clock_and_lasts_in_real_time(cron, now, opens):
    window = parse(Window, {"cron": cron, "duration": "4h", "timeZone": "Europe/Berlin"})
    found = closed_until([window], datetime.fromisoformat(now).replace(tzinfo=UTC))
    assert (found and found.isoformat()[:16]) == opens
