"""A Deployment's last Ready pod stays until its successor is Ready."""

from itertools import cycle

import pytest

from poolkeeper.domain.rollout.outcomes import Workloads
from poolkeeper.services.triggers.sweep import recover, sweep
from tests.support.workloads import RECREATE, ZONE, apart, budget, deployment, mounts, outcomes, rolling, stateful_set

ANNOTATION = "poolkeeper.io/successor-first"
ALWAYS = {"drain": {"successorFirst": "always"}}


@pytest.fixture
def web(world):
    world.create("web", 1)
    return world


def detaching(world, **body):
    world.deploy(deployment("shop", 1, starts_in=100))
    roll = world.start("update", "web", image="ami-2", **body)
    world.until(world.detached)
    return roll


@pytest.mark.parametrize("budgets", [[], [budget("shop", maxUnavailable=1)]], ids=["alone", "open-budget"])
def test_the_last_ready_pod_stays_until_its_successor_is_ready(web, budgets):
    web.deploy(deployment("shop", 1, starts_in=30), *budgets)
    roll = web.do("update", "web", image="ami-2")
    assert (web.fewest_ready("shop"), len(web.kube.pods_of("shop"))) == (1, 1)
    assert roll.workloads == roll.plan.workloads == Workloads(safe=1)
    web.assert_tidy("web", 1)


def quota(**left):
    return {"kind": "ResourceQuota", "metadata": {"name": "q"}, "spec": {}, "status": {"hard": left, "used": {}}}


BY_HASH = {"kind": "Service", "metadata": {"name": "pinned"}, "spec": {"selector": {"pod-template-hash": "abc"}}}
NO_SECOND_COPY = {
    "never run an extra copy": [deployment("shop", 1, RECREATE)],
    "its own releases": [deployment("shop", 1, rolling(maxSurge=0, maxUnavailable=1))],
    "turned off": [deployment("shop", 1, annotations={ANNOTATION: "false"})],
    "a StatefulSet": [stateful_set("shop", 1)],
    "only one node can mount": [
        {"kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": {}},
        deployment("shop", 1, volumes=mounts("data")),
    ],
    "Service pinned": [deployment("shop", 1), BY_HASH],
    "too little requests.cpu": [deployment("shop", 1), quota(**{"requests.cpu": "10m"})],
    "no place beside it": [deployment("shop", 1, affinity=apart("shop", ZONE))],
}


@pytest.mark.parametrize("reason", NO_SECOND_COPY)
def test_where_a_second_copy_is_unsafe_or_cannot_start_the_plan_and_the_operation_say_downtime(web, reason):
    web.deploy(*NO_SECOND_COPY[reason])
    web.each_step = lambda: None if not web.detached() else pytest.fail("a pod was detached")
    roll = web.do("update", "web", image="ami-2")
    [found] = roll.plan.workloads.at_risk
    assert found.outcome == "downtime" and reason in found.reason
    assert roll.workloads == roll.plan.workloads


def test_a_cluster_that_declines_the_right_is_told_of_the_downtime(web):
    web.kube.api.denied.add("patch pods")
    web.deploy(deployment("shop", 1))
    assert outcomes(web.do("update", "web", image="ami-2").plan) == {"Deployment/shop": "downtime"}


def test_the_annotation_outranks_the_strategy_and_the_option(web):
    web.deploy(deployment("shop", 1, RECREATE, annotations={ANNOTATION: "true"}))
    web.do("update", "web", image="ami-2", options={"drain": {"successorFirst": "never"}})
    assert web.fewest_ready("shop") == 1


@pytest.mark.parametrize("limit", [{"minAvailable": 4}, {"minAvailable": "100%"}, {"maxUnavailable": 0}])
def test_a_budget_that_never_opens_blocks_and_is_opened_only_on_request(web, limit):
    web.deploy(deployment("ledger", 4, starts_in=20), budget("ledger", **limit))
    assert web.plan("update", "web", image="ami-2", options=ALWAYS).blockers == []
    roll = web.do("update", "web", image="ami-2", expect="PAUSED")
    assert outcomes(roll.plan) == {"Deployment/ledger": "blocked"}
    copies = []
    web.each_step = lambda: copies.append(len(web.detached()))
    web.finish(web.resume(roll, options=ALWAYS))
    assert (web.fewest_ready("ledger"), max(copies)) == (4, 1)


def test_on_a_bad_image_the_old_pod_serves_throughout(web):
    web.groups.images["ami-2"] = "crashes-pods"
    roll = detaching(web)
    [old] = web.detached()
    web.finish(roll, "FAILED")
    web.assert_tidy("web", 1)
    assert (web.fewest_ready("shop"), list(web.kube.pods)) == (1, [old])


def test_a_pause_gives_the_pod_back_and_a_resume_moves_it(web):
    roll = detaching(web)
    [old] = web.detached()
    web.finish(web.pause(roll), "PAUSED")
    web.wait(10)
    assert (web.detached(), list(web.kube.pods)) == ([], [old])
    web.finish(web.resume(roll))
    assert web.fewest_ready("shop") == 1


@pytest.mark.parametrize("rollback", [True, False])
def test_a_cancel_gives_the_pod_back(web, rollback):
    web.finish(web.cancel(detaching(web), rollback), "CANCELLED")
    web.assert_tidy("web", 1)
    assert (web.fewest_ready("shop"), len(web.kube.pods)) == (1, 1)


def test_the_sweeper_gives_back_what_a_pause_in_an_outage_could_not(web):
    roll = detaching(web)
    web.kube.api.reachable = False
    web.finish(roll, "PAUSED")
    web.kube.api.reachable = True
    assert web.detached()
    recover(web.context, "demo", roll.id)
    assert web.detached() == []


def test_a_crash_after_every_change_costs_no_pod(web):
    web.deploy(deployment("shop", 1, starts_in=30))
    turns = cycle([True, False, False, False, False, False, False])
    web.crashes = lambda: next(turns)
    web.do("update", "web", image="ami-2")
    web.assert_tidy("web", 1)
    assert (web.fewest_ready("shop"), len(web.kube.pods)) == (1, 1)


def test_a_deployment_that_is_scaled_to_zero_in_mid_move_pauses_no_roll(world):
    world.create("web", 1)
    world.deploy(deployment("shop", 1, starts_in=100), budget("shop", maxUnavailable=1))
    roll = world.start("update", "web", image="ami-2")
    world.until(world.detached)
    world.kube.api.patch("deployments", "shop", {"spec": {"replicas": 0}})
    world.finish(roll)


def test_the_sweeper_gives_back_what_an_operation_that_gave_up_has_left(web):
    roll = detaching(web)
    web.kube.api.reachable = False
    while not web.finish(roll, None).finished:
        web.cancel(roll)
    web.kube.api.reachable = True
    assert web.detached() and web.store.pool("demo", "web").status == "ERROR"
    sweep(web.context)
    assert web.detached() == []
