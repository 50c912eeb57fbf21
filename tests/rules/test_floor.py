"""Without a budget, a workload loses no more at once than in a release of its own, whatever takes its nodes."""

import pytest

from poolkeeper.domain.rollout.floor import unplaced_pods
from poolkeeper.kube.cluster import Kube
from poolkeeper.kube.objects import read_pod
from poolkeeper.kube.reading import LazyReading
from poolkeeper.store.leases import take_lease
from tests.support.workloads import RECREATE, apart, budget, deployment, outcomes, rolling, stateful_set, template

RETIREMENTS = {
    "roll": lambda world: world.start("update", "web", image="ami-2", options={"maxSurge": 3}),
    "shrink": lambda world: world.start("scale", "web", size=0, options={"maxBatchSize": 3}),
    "delete": lambda world: world.start("delete", "web", options={"maxBatchSize": 3}),
}


@pytest.mark.parametrize("cause", RETIREMENTS)
@pytest.mark.parametrize(
    ("workload", "floor"),
    [
        (deployment("shop", 3, starts_in=30), 2),
        (deployment("shop", 8, starts_in=30), 6),
        (deployment("shop", 6, rolling(maxUnavailable=3), starts_in=30), 3),
        (deployment("shop", 4, rolling(maxUnavailable="100%"), starts_in=30), 1),
        (deployment("shop", 4, RECREATE, starts_in=30), 3),
        (deployment("shop", 8, starts_in=30, volumes=[{"name": "logs", "hostPath": {"path": "/var/log"}}]), 7),
        (stateful_set("shop", 3, starts_in=30, stops_in=20), 2),
    ],
    ids=["three", "a-quarter", "its-own-number", "never-the-last", "recreate", "host-path", "stateful-set"],
)
def test_a_workload_keeps_the_floor_of_its_own_rolling_update(world, cause, workload, floor):
    world.create("web", 1)
    world.deploy(workload)
    world.create("other", 1)
    world.finish(RETIREMENTS[cause](world))
    assert (world.fewest_ready("shop"), world.kube.killed) == (floor, [])


def test_the_floor_holds_across_operations_on_two_pools(world):
    world.create("a", 2)
    world.create("b", 2)
    world.deploy(deployment("shop", 4, starts_in=30, affinity=apart("shop")))
    world.create("c", 4)
    for operation in [world.start("delete", pool, options={"maxBatchSize": 2}) for pool in "ab"]:
        world.finish(operation)
    assert world.fewest_ready("shop") == 3


def test_no_pod_goes_while_another_operation_holds_the_workloads_lease(world):
    world.create("web", 1)
    world.deploy(deployment("shop", 2))
    uid = world.kube.api.of("deployments")["shop"]["metadata"]["uid"]
    roll = world.start("update", "web", image="ami-2")
    world.until(lambda: take_lease(world.store.table, uid, "other") and world.events(roll, "Retiring"))
    world.wait(30)
    assert world.kube.api.evicted == []
    world.finish(roll)  # The other has crashed, and its lease expires.


def test_a_pod_counts_only_after_its_min_ready_seconds(world):
    world.create("web", 1)
    world.deploy(deployment("shop", 3, {"minReadySeconds": 100}))
    roll = world.start("update", "web", image="ami-2")
    world.until(lambda: world.kube.api.evicted)
    world.wait(90)
    assert len(world.kube.api.evicted) == 1
    world.finish(roll)


def test_the_pace_of_a_slow_workload_does_not_use_up_the_drain_timeout(world):
    world.create("web", 1)
    world.kube.apply(stateful_set("db", 6, starts_in=400, stops_in=25))
    world.wait(500)
    world.kube.watch("db")
    roll = world.do("update", "web", image="ami-2")
    assert (world.fewest_ready("db"), world.events(roll, "DrainBlocked")) == (5, [])


def test_a_shrink_takes_no_further_pod_of_a_workload_whose_moved_pod_never_recovers(world):
    world.create("web", 1)
    world.deploy(deployment("shop", 3))
    world.create("other", 1)
    world.kube.crashing.add(world.machines("other")[0].name)
    paused = world.do("delete", "web", expect="PAUSED")
    assert world.fewest_ready("shop") == 2
    assert "only 2 of its workload's 3 pods are available" in paused.status_message


def test_a_replica_that_never_fitted_fails_no_roll(world):
    world.create("web", 1)
    world.deploy(deployment("handler", 2, affinity=apart("handler")))
    world.do("update", "web", image="ami-2")
    assert world.fewest_ready("handler") == 1


def test_a_workload_that_was_broken_before_fails_no_roll(world):
    world.create("web", 2)
    world.deploy(deployment("broken", 2, starts_in=10**7), deployment("shop", 2))
    world.wait(3600)
    began = world.clock.now()
    world.do("update", "web", image="ami-2")
    assert world.clock.now() - began < 600


def test_a_neighbours_bad_node_fails_no_roll(world):
    world.create("web", 2)
    world.deploy(deployment("shop", 8), budget("shop", minAvailable=4))
    world.create("bad", 1)
    world.kube.crashing.add(world.machines("bad")[0].name)
    roll = world.start("update", "web", image="ami-2")
    world.until(lambda: world.kube.api.evicted)
    world.wait(700)
    assert any(pod["spec"]["nodeName"] in world.kube.crashing for pod in world.kube.pods_of("shop"))
    world.do("delete", "bad")
    world.finish(roll)


def test_a_bad_image_costs_a_workload_no_more_than_its_floor_and_is_rolled_back(world):
    world.create("web", 2)
    world.deploy(deployment("shop", 8))
    world.groups.images["ami-2"] = "crashes-pods"
    failed = world.do("update", "web", image="ami-2", expect="FAILED")
    assert "was not healthy within 600 s" in failed.status_message
    assert (world.fewest_ready("shop"), world.images("web")) == (6, ["ami-1"] * 2)


def test_pods_that_tolerate_the_cordon_move_like_any_other(world):
    world.create("web", 1)
    world.deploy(deployment("shop", 8, tolerations=[{"operator": "Exists"}]), budget("shop", minAvailable=7))
    world.do("update", "web", image="ami-2")
    assert (world.fewest_ready("shop"), world.kube.killed) == (7, [])


@pytest.mark.parametrize(("starts_in", "floor"), [(5, 2), (50, 0)])
def test_an_evacuation_keeps_the_floor_until_the_last_minute(world, starts_in, floor):
    world.create("web", 1)
    world.deploy(deployment("shop", 3, starts_in=starts_in))
    world.create("other", 1)
    began = world.clock.now()
    world.do("evacuate", "web", job="interruption", instance=world.machines("web")[0].member.id)
    assert world.clock.now() - began < 120
    assert floor <= world.fewest_ready("shop") <= floor + 1


def stall_a_release(world, app, pods):
    """The ReplicaSet of a release whose pods never become Ready, beside the old one."""
    old = world.kube.api.of("replicasets")[f"{app}-abc"]
    labels, made = {"app": app, "pod-template-hash": "bad"}, template(app, starts_in=10**7)
    made["metadata"]["labels"] = labels
    meta = {"name": f"{app}-bad", "labels": labels, "ownerReferences": old["metadata"]["ownerReferences"]}
    spec = {"replicas": pods, "selector": {"matchLabels": labels}, "template": made}
    world.kube.apply({"kind": "ReplicaSet", "metadata": meta, "spec": spec})
    world.wait(3600)


@pytest.mark.parametrize(("replicas", "may_detach"), [(3, True), (2, False)])
def test_the_surge_pod_of_a_stalled_release_does_not_lower_the_floor(world, replicas, may_detach):
    world.create("web", 1)
    world.kube.api.denied |= set() if may_detach else {"patch pods"}
    world.deploy(deployment("shop", replicas, starts_in=30))
    stall_a_release(world, "shop", 1)
    roll = world.do("update", "web", image="ami-2")
    assert (outcomes(roll.plan), world.fewest_ready("shop")) == ({}, replicas - 1)


def test_a_roll_stops_when_the_pods_that_it_moved_keep_dying_after_the_soak(world):
    world.create("web", 6)
    world.deploy(deployment("shop", 6, affinity=apart("shop")))

    def die_after_two_minutes():
        for name, pod in list(world.kube.pods.items()):
            since = read_pod(pod).ready_since
            if since and pod["spec"]["nodeName"] in world.names(image="ami-2") and world.clock.now() > since + 120:
                world.kube._set_ready("pods", name, False)

    world.each_step = die_after_two_minutes
    roll = world.do("update", "web", image="ami-2", expect=None)
    assert roll.status != "SUCCEEDED", f"{world.fewest_ready('shop')} of 6 were Ready; it reports {roll.workloads}"


def test_a_roll_ends_when_the_new_nodes_kubelet_keeps_throwing_the_successor_out(world):
    world.create("web", 1)
    world.deploy(deployment("shop", 3))
    world.groups.images["ami-2"] = "crashes-pods"

    def evict_for_ephemeral_storage():
        for pod in world.kube.pods_of("shop"):
            if pod["spec"].get("nodeName") in world.kube.crashing and world.clock.now() > read_pod(pod).created_at + 90:
                world.kube.delete_pod(pod, grace=0)

    world.each_step = evict_for_ephemeral_storage
    world.finish(world.start("update", "web", image="ami-2"), "FAILED", seconds=3 * 3600)


def test_an_app_that_was_crash_looping_before_fails_no_good_roll(world):
    """Without a readiness probe, a pod is Ready for a moment at each restart, which is at most 5 minutes apart."""
    world.create("web", 1)
    world.deploy(deployment("shop", 2), deployment("broken", 1, starts_in=10**7))

    def restart():
        for pod in world.kube.pods_of("broken"):
            for ready in (True, False):
                world.kube._set_ready("pods", pod["metadata"]["name"], ready)
        world.clock.after(300, restart)

    restart()
    world.wait(3600)
    world.do("update", "web", image="ami-2")


def test_a_workload_that_was_deployed_broken_just_before_fails_no_good_roll(world):
    world.create("web", 1)
    world.deploy(deployment("shop", 2), deployment("broken", 1, starts_in=10**7))
    world.do("update", "web", image="ami-2")


def test_the_pods_of_a_dead_node_move_at_once_and_their_siblings_wait_for_them(world):
    world.create("web", 2)
    world.deploy(deployment("shop", 6, starts_in=30))
    world.kube.set_ready(world.names()[0], False)
    world.wait(3600)
    world.kube.watch("shop")
    world.do("update", "web", image="ami-2")
    assert (world.fewest_ready("shop"), world.kube.ready("shop")) == (3, 6)


def test_a_forced_pod_of_a_workload_whose_other_replicas_never_fitted_fails_no_roll(world):
    world.create("web", 1, availabilityZones=["eu-west-1a"])
    world.deploy(stateful_set("db", 3, affinity=apart("db")), budget("db", minAvailable=2))
    roll = world.start("update", "web", image="ami-2", options={"drain": {"timeout": 60}})
    world.finish(world.resume(world.finish(roll, "PAUSED"), forcePods=["default/db-0"]), seconds=300)
    assert world.kube.ready("db") == 1
    assert outcomes(roll.plan) == {"StatefulSet/db": "unknown"}


def test_the_pods_that_a_stateful_set_has_not_made_yet_count_as_never_placed(world):
    world.create("web", 1)
    world.deploy(stateful_set("db", 2, affinity=apart("db")))
    world.kube.api.of("statefulsets")["db"]["spec"]["replicas"] = 3
    assert list(unplaced_pods(LazyReading(Kube(world.kube.api), world.clock.now())).values()) == [2]
