"""Rolls, shrinks and deletes under running workloads."""

import pytest

from poolkeeper.domain.errors import Invalid
from tests.fakes.kube_api import is_ready
from tests.support.samples import ZONES
from tests.support.workloads import budget, deployment

ELASTIC = {"enabled": True, "minSize": 1, "maxSize": 10}
DISCOVERY_TAG = "k8s.io/cluster-autoscaler/enabled"
NO_TRAFFIC = "node.kubernetes.io/exclude-from-external-load-balancers"


def test_a_roll_keeps_the_budget_the_surge_and_what_the_autoscaler_adds(world):
    world.create("web", 4, autoscaling=ELASTIC)
    world.deploy(deployment("shop", 8), budget("shop", minAvailable=7))
    ready_nodes = []
    world.each_step = lambda: ready_nodes.append(sum(map(is_ready, world.kube.nodes.values())))
    roll = world.start("update", "web", image="ami-2", options={"maxSurge": 2})
    world.until(lambda: world.events(roll, "Retiring"))
    world.finish(world.pause(roll), "PAUSED")
    world.group("web").desired += 1

    progress = world.finish(world.resume(roll)).progress
    assert (progress.done, progress.total, world.images("web")) == (4, 4, ["ami-2"] * 5)
    assert (world.fewest_ready("shop"), min(ready_nodes)) == (7, 4)
    assert (len(world.kube.api.evicted), world.kube.killed) == (8, []), "a pod moved more than once"
    assert world.events(roll, "CanaryPassed")
    world.assert_tidy("web", 5)


def test_an_image_that_never_joins_is_rolled_back_before_any_pod_moves(world):
    world.create("web", 2)
    world.deploy(deployment("shop", 2), budget("shop", minAvailable=1))
    before, world.groups.images["ami-2"] = world.names(), "never-joins"
    roll = world.do("update", "web", image="ami-2", expect="FAILED")
    assert "launched, but never registered" in roll.status_message
    assert (world.names(), world.fewest_ready("shop")) == (before, 2)
    assert (world.pool().image, world.group("web").launch_data["ImageId"]) == ("ami-1", "ami-1")
    world.assert_tidy("web", 2)


def test_an_image_that_crashes_pods_stops_at_the_canary(world):
    world.create("web", 3)
    world.deploy(deployment("shop", 6, requests={"cpu": "700m"}), budget("shop", minAvailable=5))  # two to a node
    before, world.groups.images["ami-2"] = world.names(), "crashes-pods"
    roll = world.do("update", "web", image="ami-2", expect="FAILED")
    assert "CrashLoopBackOff" in roll.status_message
    # The budget held the first old node's drain, so the rollback had only to take that node back.
    assert (world.names(), len(world.events(roll, "Launched")), world.fewest_ready("shop")) == (before, 1, 5)
    world.assert_tidy("web", 3)
    assert world.kube.ready("shop") == 6


def test_a_roll_takes_each_node_out_of_its_load_balancer_before_it_drains_it(world):
    world.create("web", 2)
    world.deploy(deployment("shop", 2))
    balancers = world.aws.load_balancers
    registered = set()

    def register_new_instances():
        for instance in {machine.member.id for machine in world.machines("web")} - registered:
            registered.add(instance)
            balancers.states["shop", instance] = "healthy"

    world.each_step = register_new_instances
    cancelled = world.start("update", "web", image="ami-2")
    world.until(lambda: "draining" in balancers.states.values())
    assert sorted(balancers.states.values()) == ["draining", "healthy", "healthy"]
    assert sum(NO_TRAFFIC in node["metadata"]["labels"] for node in world.kube.nodes.values()) == 1
    world.finish(world.cancel(cancelled), "CANCELLED")
    assert [balancers.states["shop", machine.member.id] for machine in world.machines("web")] == ["healthy"] * 2
    assert world.kube.api.evicted == [], "a pod was evicted while its node still took traffic"

    roll = world.do("update", "web", image="ami-2")
    order = [event.type for event in world.store.events(roll.id, None, 1000).found]
    assert [kind for kind in order if kind in ("Deregistered", "Drained")] == ["Deregistered", "Drained"] * 2


def test_a_stale_write_by_the_autoscaler_ends_no_node(world):
    world.create("web", 1, autoscaling=ELASTIC)
    world.deploy(deployment("ledger", 1), budget("ledger", minAvailable=1))
    roll = world.do("update", "web", image="ami-2", expect="PAUSED")
    assert [machine.member.protected for machine in world.machines("web")] == [True, True]
    world.group("web").desired = 1
    world.finish(world.cancel(roll), "CANCELLED")
    world.assert_tidy("web", 1)
    assert world.fewest_ready("ledger") == 1


@pytest.mark.parametrize(("rollback", "size", "bound"), [(False, 2, 2), (True, 3, 10)])
def test_a_shrink_leaves_the_autoscaler_no_room_to_undo_it_until_it_is_cancelled(world, rollback, size, bound):
    world.create("web", 3, autoscaling=ELASTIC)
    for app, node in zip(("ledger", "journal"), world.names(), strict=False):
        world.deploy_on(node, deployment(app, 1), budget(app, minAvailable=1))
    shrink = world.do("update", "web", autoscaling={"maxSize": 1}, expect="PAUSED")
    assert (world.group("web").desired, world.group("web").max_size) == (2, 2)
    with pytest.raises(Invalid, match="no more can stay"):
        world.resume(shrink, skipNodes=[blocker.node for blocker in shrink.blocked_by])
    world.finish(world.cancel(shrink, rollback), "CANCELLED")
    assert world.pool().autoscaling.max_size == bound
    world.assert_tidy("web", size)


def test_a_lower_maximum_drains_the_emptiest_nodes_and_keeps_zones_even(world):
    world.create("web", 6, autoscaling=ELASTIC)
    by_zone = [[node.name for node in world.nodes() if node.zone == zone] for zone in ZONES]
    busy = {by_zone[0][0], by_zone[1][1], by_zone[2][0]}
    for node in busy:
        world.deploy_on(node, deployment(f"on-{node}", 1))
    predicted = world.plan("update", "web", autoscaling={"maxSize": 3}).nodes_to_retire
    assert sorted(predicted) == sorted(set(world.names()) - busy)
    world.do("update", "web", autoscaling={"maxSize": 3})
    assert set(world.names()) == busy
    world.assert_tidy("web", 3)
    world.do("update", "web", autoscaling={"minSize": 4, "maxSize": 5})
    world.assert_tidy("web", 4)


def test_a_move_to_other_zones_goes_through_a_sibling_group(world):
    world.create("web", 2, autoscaling=ELASTIC)
    world.deploy(deployment("shop", 4), budget("shop", minAvailable=3))
    old_stack, change = world.pool().stack_id, {"availabilityZones": [ZONES[2]], "capacityType": "spot"}
    with pytest.raises(Invalid, match="roll"):
        world.start("update", "web", options={"roll": False}, **change)
    world.do("update", "web", **change)
    assert ([node.zone for node in world.nodes()], world.fewest_ready("shop")) == ([ZONES[2]] * 2, 3)
    assert world.stack_ids() == [world.pool().stack_id] != [old_stack]
    world.assert_tidy("web", 2)


def test_a_failed_move_returns_to_the_first_group(world):
    world.create("web", 2, autoscaling=ELASTIC)
    before, world.groups.images["ami-2"] = (world.names(), world.stack_ids()), "never-joins"
    world.do("update", "web", capacityType="spot", image="ami-2", expect="FAILED")
    assert (world.names(), world.stack_ids()) == before
    assert DISCOVERY_TAG in world.group("web").tags
    world.assert_tidy("web", 2)


def test_without_a_roll_old_nodes_stay_outdated_until_one_is_asked_for(world):
    world.create("web", 1)
    [old] = world.names()
    world.do("update", "web", image="ami-2", options={"roll": False})
    world.do("update", "web", tags={"a": "b"})
    assert [(node.name, node.outdated) for node in world.nodes()] == [(old, True)]
    world.do("update", "web", image="ami-2")
    assert world.images("web") == ["ami-2"]


def test_a_change_that_was_applied_earlier_is_rolled_back_when_its_roll_fails(world):
    world.create("web", 1)
    world.deploy(deployment("shop", 1))
    world.groups.images["ami-2"] = "crashes-pods"
    world.do("update", "web", image="ami-2", options={"roll": False})
    world.do("update", "web", image="ami-2", expect="FAILED")
    world.assert_tidy("web", 1)
    assert (world.pool().image, world.images("web"), world.kube.ready("shop")) == ("ami-1", ["ami-1"], 1)


def test_a_delete_moves_the_pods_to_another_pool_first(world):
    world.create("old", 2)
    world.deploy(deployment("shop", 4), budget("shop", minAvailable=3))
    assert [blocker.code for blocker in world.plan("delete", "old").blockers] == ["PodsWouldNotFit"]
    world.create("new", 1)
    world.do("delete", "old")
    assert (len(world.groups.live()), world.fewest_ready("shop")) == (1, 3)
