"""Unasked, no data is lost and no Job is failed for good."""

import pytest

from poolkeeper.domain.rollout.keepers import LocalVolumes
from poolkeeper.kube.reading import LazyReading
from tests.fakes.crowd import Crowd, surround
from tests.support.workloads import HOST, deployment, job, local_volume, mounts, outcomes, stateful_set

ELASTIC = {"enabled": True, "minSize": 0, "maxSize": 10}


@pytest.fixture
def keeper(world):
    """The name of the emptier of two nodes, which holds a local volume."""
    world.create("web", 2, autoscaling=ELASTIC)
    world.deploy(deployment("shop", 1))
    [name] = {machine.name for machine in world.machines("web")} - {world.node_of("shop")}
    world.kube.apply(local_volume("data", name))
    return name


@pytest.mark.parametrize("state", ["in use", "scaled to zero", "dead"])
def test_a_local_volume_blocks_a_roll_even_with_force(world, keeper, state):
    if state == "in use":
        world.deploy(stateful_set("db", 1, volumes=mounts("data")))
    world.kube.set_ready(keeper, state != "dead")
    assert f"node {keeper}" in world.refused("update", "web", image="ami-2", options={"drain": {"force": True}})
    roll = world.do_unjudged("update", "web", image="ami-2", expect="PAUSED", options={"drain": {"force": True}})
    assert keeper in world.names() and "claim default/data" in roll.status_message
    assert "DataLoss" in [blocker.code for blocker in roll.plan.blockers]
    assert outcomes(roll.plan) == {"StatefulSet/db" if state == "in use" else "PersistentVolumeClaim/data": "blocked"}


def test_a_shrink_never_chooses_the_node_with_a_local_volume(world, keeper):
    world.do("scale", "web", size=1)
    assert world.names() == [keeper]
    assert world.do_unjudged("scale", "web", size=0, expect="PAUSED").blocked_by[0].node == keeper


def test_a_delete_stops_at_a_local_volume_until_its_loss_is_accepted(world, keeper):
    assert "claim default/data" in world.refused("delete", "web")[f"node {keeper}"]
    delete = world.do_unjudged("delete", "web", expect="PAUSED")
    assert world.names() == [keeper]
    ended = world.finish(world.resume(delete, options={"accept": ["DataLoss"]}))
    assert outcomes(ended)["PersistentVolumeClaim/data"] == "data-loss"


def test_a_volume_that_is_bound_between_the_choice_and_the_cordon_keeps_its_node(world):
    world.create("web", 1)
    [name], patch = world.names(), world.kube.api.patch

    def bind_at_the_cordon(resource, which, change):
        if change.get("spec", {}).get("unschedulable"):
            world.kube.apply(local_volume("data", name))
        return patch(resource, which, change)

    world.kube.api.patch = bind_at_the_cordon
    world.do("delete", "web", expect="PAUSED")
    assert world.names() == [name]


def test_a_generic_ephemeral_volume_on_a_local_disk_holds_nothing(world):
    world.create("web", 1)
    world.deploy(stateful_set("cache", 2, volumes=[{"name": "tmp", "ephemeral": {}}]))
    world.kube.apply(local_volume("cache-0-tmp", world.names()[0]))
    assert world.plan("update", "web", image="ami-2").blockers == []


@pytest.mark.parametrize(
    "annotations",
    [{"poolkeeper.io/no-delete": "true"}, {"cluster-autoscaler.kubernetes.io/scale-down-disabled": "true"}, None],
    ids=["no-delete", "scale-down-disabled", "scale-in-protection"],
)
def test_a_protected_node_is_never_chosen(world, annotations):
    world.create("web", 2, autoscaling=ELASTIC)
    world.deploy(deployment("shop", 1))
    [kept] = [machine for machine in world.machines("web") if machine.name != world.node_of("shop")]
    if annotations:
        world.kube.api.patch("nodes", kept.name, {"metadata": {"annotations": annotations}})
    else:
        world.groups.protect(world.group("web").name, [kept.member.id], True)
    world.do("scale", "web", size=1)
    stopped = world.do("scale", "web", size=0, expect="PAUSED")
    assert world.names() == [kept.name] and "NodeProtected" in [blocker.code for blocker in stopped.plan.blockers]


def failure_policy(action, **match):
    return {"podFailurePolicy": {"rules": [{"action": action, **match}]}}


DISRUPTION = {"onPodConditions": [{"type": "DisruptionTarget"}]}


@pytest.mark.parametrize(
    ("retries", "spec", "outcome"),
    [
        (0, {}, "blocked"),
        (6, {}, "interrupted"),
        (6, {"activeDeadlineSeconds": 9000}, "blocked"),
        (6, {"backoffLimitPerIndex": 0}, "blocked"),
        (6, failure_policy("FailJob", **DISRUPTION), "blocked"),
        (6, failure_policy("FailJob", onExitCodes={"operator": "NotIn", "values": [3]}), "blocked"),
        (6, failure_policy("FailJob", onExitCodes={"operator": "In", "values": [3]}), "interrupted"),
        (0, failure_policy("Ignore", **DISRUPTION), "interrupted"),
    ],
)
def test_a_job_is_evicted_only_if_it_can_try_again(world, retries, spec, outcome):
    world.create("web", 1)
    world.deploy(job("train", 2000, retries, spec))
    roll = world.do("update", "web", image="ami-2")
    assert outcomes(roll.plan) == {"Job/train": outcome}
    assert bool(world.kube.api.evicted) == (outcome == "interrupted")


def test_a_node_that_waits_for_a_job_is_cordoned_holds_no_drain_slot_and_says_until_when(world):
    world.create("web", 2)
    world.deploy(job("short", 3000), job("long", 30_000))
    waiting = world.node_of("long")
    delete = world.start("delete", "web", options={"maxBatchSize": 1})
    world.wait(600)
    assert [node.stage for node in world.read(delete).nodes] == ["draining"] * 2
    world.wait(3000)
    told = world.read(delete)
    assert world.names() == [waiting] and world.kube.nodes[waiting]["spec"]["unschedulable"]
    assert "would fail its Job for good" in told.waiting_for.reason
    assert 86400 < (told.waiting_for.until - told.created_at).total_seconds() < 87000
    assert world.finish(delete).waiting_for is None


def test_the_wait_for_a_job_ends_at_its_own_timeout(world):
    world.create("web", 1)
    world.deploy(job("train", 10**6))
    roll = world.start("update", "web", image="ami-2", options={"drain": {"jobTimeout": 2000}})
    assert "raise drain.jobTimeout" in world.finish(roll, "PAUSED", seconds=2500).status_message
    assert world.kube.api.evicted == []


def failures(world, name):
    return world.kube.api.of("jobs")[name]["status"].get("failed", 0)


def test_a_rollback_waits_for_a_job_without_retries_that_is_still_in_its_init_containers(world):
    world.create("web", 1)
    world.deploy(deployment("shop", 1, starts_in=100))
    roll = world.start("update", "web", image="ami-2")
    world.until(world.detached)
    world.kube.apply(job("train", 3000, starts_in=1500))
    world.wait(5)
    assert [world.node_of("train")] == world.names(image="ami-2")
    world.finish(world.cancel(roll, rollback=True), "CANCELLED")
    assert failures(world, "train") == 0


def test_a_delete_waits_for_a_job_without_retries_that_tolerates_the_cordon(world):
    world.create("web", 1)
    world.deploy(job("first", 600))
    delete = world.start("delete", "web")
    world.wait(100)
    world.kube.apply(job("train", 2000, tolerations=[{"operator": "Exists"}]))
    world.finish(delete, None)
    assert failures(world, "train") == 0


def test_a_host_path_volume_without_a_node_affinity_is_not_called_safe(world):
    world.create("web", 1)
    volume = local_volume("data", "")
    volume["spec"] |= {"hostPath": volume["spec"].pop("local"), "nodeAffinity": {"required": {}}}
    world.deploy(volume, deployment("db", 2, volumes=mounts("data")))
    assert outcomes(world.plan("update", "web", image="ami-2")) != {}


def test_a_volume_that_is_bound_while_its_node_drains_keeps_the_node(world):
    world.create("web", 1)
    [name] = world.names()
    world.deploy(job("train", 1000))
    roll = world.start("update", "web", image="ami-2")
    world.wait(500)
    world.kube.apply(local_volume("data", name))
    world.finish(roll, None)
    assert name in world.names()


@pytest.mark.parametrize(
    ("terms", "holders"),
    [
        ([[("disk", "In", ["a"])]], 1),
        ([[("disk", "In", ["b"])], [("disk", "In", ["a", "b"]), (HOST, "Exists", [])]], 2),
        ([[("disk", "Exists", [])]], 2),
        ([[("disk", "NotIn", ["a"])]], 2),
    ],
)
def test_a_local_volume_is_found_once_by_any_node_affinity(world, terms, holders):
    crowd, volume = Crowd(3), local_volume("data", "")
    for node, disk in zip(crowd.objects["nodes"].values(), "ab", strict=False):
        node["metadata"]["labels"]["disk"] = disk
    volume["spec"]["nodeAffinity"]["required"]["nodeSelectorTerms"] = [
        {"matchExpressions": [{"key": key, "operator": how, "values": values} for key, how, values in term]}
        for term in terms
    ]
    world.kube.apply(volume)
    surround(world, crowd)
    reading = LazyReading(world.context.kube(None), world.clock.now())
    assert sum(len(LocalVolumes(reading).on(node)) for node in reading.nodes.values()) == holders
