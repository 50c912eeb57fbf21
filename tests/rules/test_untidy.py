"""Whatever a plan calls safe is safe, for untidy workloads, every cause of retirement, and crashes at random."""

import os
import random

import pytest

from tests.support.untidy import untidy_apps

CHANGES = {
    "roll": lambda world, dice: world.start_unjudged(
        "update", "web", image="ami-2", options={"maxSurge": dice.randint(1, 3)}
    ),
    "bad roll": lambda world, dice: world.start_unjudged("update", "web", image="ami-2"),
    "roll without surge": lambda world, dice: world.start_unjudged(
        "update", "web", image="ami-2", options={"maxSurge": 0, "maxUnavailable": 1}
    ),
    "shrink": lambda world, dice: world.start_unjudged("scale", "web", delta=-1),
    "delete": lambda world, dice: world.start_unjudged("delete", "web", options={"maxBatchSize": dice.randint(1, 3)}),
    "replacement": lambda world, dice: world.start_unjudged(
        "delete-nodes", "web", nodes=[dice.choice(world.machines("web")).name], replace=True
    ),
}


# For a longer search: UNTIDY_SEEDS=2000 make test-quick ARGS="-k untidy"
@pytest.mark.parametrize("seed", range(int(os.environ.get("UNTIDY_SEEDS", 18))))
def test_untidy_workloads_fare_as_the_plan_says(world, seed):
    dice, change = random.Random(seed), list(CHANGES)[seed % len(CHANGES)]
    world.create("web", dice.randint(1, 4))
    apps = untidy_apps(dice, "app", dice.randint(2, 6))
    world.kube.apply(*(thing for app in apps if app.may_lose for thing in app.objects))
    if others := dice.randint(0, 3):
        world.create("other", others)
    world.wait(700)
    world.kube.apply(*(thing for app in apps if not app.may_lose for thing in app.objects))
    world.wait(1)
    had = {app.name: world.kube.ready(app.name) for app in apps}
    world.kube.fewest.update(had)
    world.groups.images["ami-2"] = "crashes-pods" if change == "bad roll" else None
    world.crashes = lambda: dice.random() < 0.02

    ended = world.finish(CHANGES[change](world, dice), expect=None, seconds=4 * 3600)
    world.wait(60)

    foretold = {found.workload: found.outcome for found in ended.plan.workloads.at_risk}
    for app in apps:
        if not app.may_lose:
            status, spec = (world.kube.api.of("jobs")[app.name][part] for part in ("status", "spec"))
            assert status.get("failed", 0) <= spec["backoffLimit"], f"{app.name} has failed for good"
        elif app.workload not in foretold:
            assert world.fewest_ready(app.name) >= app.floor(had[app.name]), f"{app.name} was called safe"
    # A pod that tolerates the cordon and has nowhere else to go is scheduled on its node again, to the last.
    short = {a.name for a in apps if had[a.name] < a.objects[0]["spec"].get("replicas", 0)}
    placeless = (
        app for app in apps if foretold.get(app.workload) == "downtime" or app.name in short or change == "bad roll"
    )
    doomed = tuple(app.name for app in placeless if "tolerations" in app.objects[0]["spec"]["template"]["spec"])
    assert [pod for pod in world.kube.killed if not pod.startswith(doomed)] == world.detached() == []
    if change != "bad roll" and set(foretold.values()) <= {"interrupted"}:
        assert ended.status == "SUCCEEDED", ended.status_message
