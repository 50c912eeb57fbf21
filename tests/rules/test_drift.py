"""A change made by hand is reported, shown in the plan, and mended by applying the document."""

import pytest

from poolkeeper.services.queries.drift import read_drift
from tests.support.workloads import budget, deployment

TAINT = {"key": "dedicated", "value": "web", "effect": "PreferNoSchedule"}
WEB = {"size": 2, "instanceType": "m5.large", "labels": {"team": "shop"}, "tags": {"owner": "shop"}, "taints": [TAINT]}
DOCUMENT = {"name": "demo", "nodePools": {"web": WEB}}


@pytest.fixture
def web(world):
    world.do("apply", **DOCUMENT)
    world.deploy(deployment("shop", 6), budget("shop", maxUnavailable=1))
    return world


def drift(world):
    return [(one.field, one.expected, one.actual) for one in read_drift(world.context, "demo", None).drift]


def on_node(patch):
    return lambda world: world.kube.api.patch("nodes", world.names()[0], patch)


def grow(world):
    world.group("web").max_size = world.group("web").desired = 3


def change_type(world):
    world.group("web").launch_data = world.group("web").launch_data | {"InstanceType": "m5.xlarge"}


BY_HAND = {
    "maxSize": (lambda world: world.groups.set_bounds(world.group("web").name, 2, 9), 2, 9),
    "size": (grow, 2, 3),
    "tags.owner": (lambda world: world.group("web").tags.update(owner="me"), "shop", "me"),
    "suspendedProcesses": (lambda world: world.group("web").suspended.add("Launch"), [], ["Launch"]),
    "instanceTypes": (change_type, ["m5.large"], ["m5.xlarge"]),
    "labels.team": (on_node({"metadata": {"labels": {"team": None}}}), "shop", None),
    "taints.dedicated": (on_node({"spec": {"taints": []}}), "dedicated=web:PreferNoSchedule", None),
}


@pytest.mark.parametrize("field", BY_HAND)
def test_a_change_by_hand_is_shown_and_then_mended_without_harm(web, field):
    change, expected, actual = BY_HAND[field]
    assert drift(web) == []
    change(web)
    web.wait(120)
    assert (field, expected, actual) in drift(web)
    assert web.plan("apply", **DOCUMENT).drift == read_drift(web.context, "demo", None).drift
    web.do("apply", **DOCUMENT)
    web.assert_tidy("web", 2)
    assert (drift(web), web.kube.killed, web.fewest_ready("shop") >= 5) == ([], [], True)


def test_what_an_autoscaler_or_another_controller_does_is_no_drift(world):
    world.create("web", 2, autoscaling={"enabled": True, "minSize": 1, "maxSize": 5})
    group = world.group("web")
    group.desired, group.tags["backup"], group.traffic_sources["arn:their-targets"] = 4, "daily", "elbv2"
    theirs = {"metadata": {"labels": {"csi": "yes"}}, "spec": {"taints": [{"key": "theirs", "effect": "NoSchedule"}]}}
    on_node(theirs)(world)
    world.wait(300)
    assert drift(world) == []


def test_a_pool_that_could_not_be_compared_is_named(web):
    roll = web.start("update", "web", image="ami-2")
    web.until(lambda: web.events(roll, "Launched"))
    found = read_drift(web.context, "demo", None)
    assert (found.drift, found.unchecked) == ([], {"web": f"Operation {roll.id} is at work on it."})
    web.finish(roll)
    web.kube.api.reachable = False
    assert "does not answer" in read_drift(web.context, "demo", None).unchecked["web"]


@pytest.mark.parametrize("also", [None, "tags.owner", "suspendedProcesses"])
def test_a_document_that_takes_over_a_size_set_by_hand_moves_no_node(web, also):
    web.group("web").max_size = web.group("web").desired = 5
    web.wait(120)
    if also:
        BY_HAND[also][0](web)
    before, document = web.names(), DOCUMENT | {"nodePools": {"web": WEB | {"size": 5}}}
    assert web.plan("apply", **document).nodes_to_retire == []
    web.do("apply", **document)
    web.assert_tidy("web", 5)
    assert (web.names(), web.kube.api.evicted, drift(web)) == (before, [], [])


def test_a_drifted_node_is_not_replaced_ahead_of_a_roll_that_replaces_it_anyway(web):
    BY_HAND["taints.dedicated"][0](web)
    document = DOCUMENT | {"nodePools": {"web": WEB | {"image": "ami-2"}}}
    assert web.plan("apply", **document).nodes_to_replace == 2
    web.do("apply", **document)
    assert (web.names(), drift(web)) == (["node-0003", "node-0004"], [])


@pytest.mark.parametrize("change", [{"image": "ami-2"}, {"size": 3}, {"labels": {"team": "web"}}], ids=str)
@pytest.mark.parametrize("field", BY_HAND)
def test_one_apply_makes_a_change_and_mends_the_drift(web, field, change):
    BY_HAND[field][0](web)
    web.wait(120)
    web.do("apply", **DOCUMENT | {"nodePools": {"web": WEB | change}})
    web.assert_tidy("web", change.get("size", 2))
    assert (drift(web), web.kube.killed) == ([], [])
