"""Harm that still goes through unrefused, and refusals that are wrong. Each of these fails today."""

from unittest.mock import patch

import pytest

from poolkeeper.domain.errors import Unreachable
from poolkeeper.domain.plan.tasks import Proposal
from poolkeeper.services.scaling.schedules import carry_out_what_is_due, note_firing
from tests.support.workloads import daemon_set, deployment

PICKY = {"nodeSelector": {"role": "web"}}
SMALL = {"size": 1, "instanceType": "m5.large"}
TAINT = {"key": "dedicated", "value": "ml", "effect": "NoSchedule"}
ELASTIC = {"enabled": True, "minSize": 0, "maxSize": 3}
MOST_OF_A_NODE = {"cpu": "1200m"}


def refusing(plan):
    return [blocker.subject for blocker in plan.blockers if blocker.refuses]


def with_manifest_change(workload):
    """The fakes apply no manifests. This is what `propose_manifests` returns for any difference in that object."""
    proposal = Proposal("manifests", "Apply 1 manifests", {"apply": []}, rewrites=[workload])
    return patch("poolkeeper.services.documents.apply._propose_contents", return_value=[proposal])


def test_a_taint_that_was_applied_without_a_roll_is_judged_by_the_roll_that_brings_it(world):
    world.create("web", 2)
    world.deploy(deployment("shop", 2, tolerations=[{"key": "dedicated", "operator": "Exists"}]), daemon_set("agent"))
    assert world.refused("update", "web", taints=[TAINT])
    world.do_unjudged("update", "web", taints=[TAINT], options={"roll": False})
    assert refusing(world.plan("update", "web", image="ami-2")) == ["default/DaemonSet/agent"]


def test_any_change_to_a_manifest_does_not_excuse_taking_its_label_away(world):
    world.create("web", 1, labels={"role": "web"})
    world.deploy(deployment("picky", 2, **PICKY))
    with with_manifest_change("default/Deployment/picky"):  # Such as a new image tag, with the selector as it was.
        assert refusing(world.plan("apply", name="demo", nodePools={"web": SMALL})) == ["default/Deployment/picky"]


def test_a_document_may_take_a_label_away_together_with_the_daemon_set_that_selects_it(world):
    world.create("web", 1, labels={"role": "web"})
    world.deploy(daemon_set("agent", **PICKY))
    with with_manifest_change("default/DaemonSet/agent"):  # Its removal gives the same.
        assert refusing(world.plan("apply", name="demo", nodePools={"web": SMALL})) == []


def test_pods_that_lose_their_label_need_a_place_each(world):
    world.create("web", 4, labels={"role": "web"})
    world.deploy(deployment("picky", 4, requests=MOST_OF_A_NODE, **PICKY))
    world.create("other", 1, labels={"role": "web"})
    assert refusing(world.plan("update", "web", labels={})) == ["default/Deployment/picky"]


@pytest.mark.parametrize(
    ("size", "more"),
    [(1, {"builtIn": {"dryMode": True}}), (5, {"maxSize": 1}), (1, {})],
    ids=["dry-mode", "too-few-nodes", "too-small-nodes"],
)
def test_a_prune_counts_only_on_a_pool_that_could_hold_the_pods(world, size, more):
    world.create("old", size)
    world.deploy(deployment("shop", size, requests=MOST_OF_A_NODE))
    if not more:
        for pod in world.kube.pods_of("shop"):  # The fakes' nodes are all of one size.
            pod["spec"]["containers"][0]["resources"]["requests"] = {"cpu": "16"}
    new = {"instanceType": "m5.large", "autoscaling": ELASTIC | {"builtIn": {}} | more}
    world.create("new", 0, **new)
    assert refusing(world.plan("prune", name="demo", nodePools={"new": new}, prune=True)) == ["default/Deployment/shop"]


def test_a_pool_is_not_pruned_blindly(world):
    def out_of_reach(*_, **__):
        raise Unreachable("no route")

    world.create("web", 2)
    world.deploy(deployment("shop", 1))
    world.kube.api.items = world.kube.api.call = out_of_reach
    assert refusing(world.plan("prune", name="demo", nodePools={}, prune=True))


def test_a_label_goes_only_after_the_task_that_gives_it_to_another_pool(world):
    world.create("a", 1, labels={"role": "web"})
    world.create("b", 1)
    world.deploy(deployment("picky", 2, **PICKY))
    pools = {"a": SMALL, "b": SMALL | {"labels": {"role": "web"}, "image": "ami-2"}}
    plan = world.plan("apply", name="demo", nodePools=pools)
    tasks = {task.node_pool: task for task in plan.tasks}
    assert refusing(plan) or tasks["b"].key in tasks["a"].needs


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


def test_an_apply_leaves_a_size_that_a_schedule_has_restored(world):
    sizes = {"sale": 6, "night": 1, "morning": "previous"}
    schedules = [{"name": name, "cron": f"0 {at} * * *", "size": sizes[name]} for at, name in enumerate(sizes)]
    pool = {"size": 3, "instanceType": "m5.large", "schedules": schedules}
    world.create("web", **pool)
    for at, name in enumerate(sizes):
        note_firing(world.context, world.store.pool("demo", "web"), name, f"2099-01-01T0{at}:00:00Z")
        carry_out_what_is_due(world.context, world.store.pool("demo", "web"))
        world.wait(1800)
    assert len(world.names()) == 6
    assert world.plan("apply", name="demo", nodePools={"web": pool}).changes == []
