"""An image that has not been seen to work is not kept, and one that has failed is not tried on the next pool."""

import pytest

from poolkeeper.domain.plan.tasks import Task, due_tasks
from tests.support.workloads import daemon_set, deployment

ELASTIC = {"enabled": True, "minSize": 0, "maxSize": 3}


@pytest.fixture
def idle(world):
    world.create("idle", 0, autoscaling=ELASTIC)
    return world


def image_of(world):
    return world.store.pool("demo", "idle").spec.image, world.group("idle").launch_data["ImageId"]


@pytest.mark.parametrize("change", [{}, {"capacityType": "spot"}], ids=["in-its-group", "in-a-sibling"])
@pytest.mark.parametrize(
    ("behaviour", "status", "image"), [(None, "SUCCEEDED", "ami-2"), ("never-joins", "FAILED", "ami-1")]
)
def test_an_empty_pool_proves_a_change_on_one_trial_node(idle, change, behaviour, status, image):
    idle.groups.images["ami-2"] = behaviour
    trial = idle.do("update", "idle", image="ami-2", expect=status, **change)
    assert len(idle.events(trial, "NodeReady")) == (status == "SUCCEEDED")
    assert (image_of(idle), idle.groups.most_instances) == ((image, image), 1)
    idle.assert_tidy("idle", 0)


def test_a_trial_fails_if_a_daemon_set_that_works_elsewhere_crashes_on_it(idle):
    idle.create("web", 1)
    idle.deploy(daemon_set("agent"))
    set_ready = idle.kube._set_ready
    idle.kube._set_ready = lambda resource, name, ready: set_ready(resource, name, ready and resource != "pods")
    idle.do("update", "idle", image="ami-2", expect="FAILED")
    assert image_of(idle) == ("ami-1", "ami-1")


def test_pods_that_are_pending_do_not_keep_a_trial_node(idle):
    idle.deploy(deployment("shop", 2))
    idle.do("update", "idle", image="ami-2")
    idle.assert_tidy("idle", 0)


def test_without_a_roll_there_is_no_trial(idle):
    idle.do("update", "idle", image="ami-2", options={"roll": False})
    assert (image_of(idle), idle.groups.most_instances) == (("ami-2", "ami-2"), 0)


def test_a_cancelled_trial_leaves_the_pool_empty(idle):
    update = idle.start("update", "idle", image="ami-2")
    idle.until(lambda: idle.machines("idle"))
    idle.finish(idle.cancel(update), "CANCELLED")
    idle.assert_tidy("idle", 0)


def test_a_failed_roll_skips_the_other_rolls_and_whatever_else_has_its_image():
    def task(key, **fields):
        return Task(key=key, type="update", summary=key, after=["a"] * (key != "a"), **fields)

    failed = task("a", rolls=True, image="ami-2", status="FAILED", operation_id="1")
    tasks = [failed, task("rolls", rolls=True, image="ami-9"), task("new", image="ami-2"), task("labels")]
    assert [one.key for one in due_tasks(tasks)] == ["labels"]
    assert [one.status for one in tasks[1:3]] == ["SKIPPED"] * 2


def test_an_apply_does_not_try_a_failed_image_on_its_next_pool(world):
    small = {"size": 1, "instanceType": "m5.large"}
    world.do("apply", name="demo", nodePools=dict.fromkeys("ab", small))
    world.groups.images["ami-2"] = "never-joins"
    failed = world.do("apply", name="demo", nodePools=dict.fromkeys("ab", small | {"image": "ami-2"}), expect="FAILED")
    assert [task.status for task in failed.tasks] == ["FAILED", "SKIPPED"]


@pytest.mark.parametrize("first", ["cancelled", "not-rolled"])
def test_an_image_that_no_trial_has_proved_is_tried_when_it_is_asked_for_again(world, first):
    world.create("idle", 0, autoscaling=ELASTIC)
    world.groups.images["ami-2"] = "never-joins"
    if first == "cancelled":
        update = world.start("update", "idle", image="ami-2")
        world.until(lambda: world.machines("idle"))
        world.finish(world.cancel(update), "CANCELLED")
    else:
        world.do("update", "idle", image="ami-2", options={"roll": False})
    world.do("update", "idle", image="ami-2", expect="FAILED")


def test_the_trial_of_an_empty_pool_can_be_skipped_when_it_moves_to_a_sibling(world):
    world.create("idle", 0, autoscaling=ELASTIC)
    world.groups.no_stock = set(world.store.pool("demo", "idle").spec.availability_zones)
    world.do("update", "idle", capacityType="spot", options={"roll": False})
