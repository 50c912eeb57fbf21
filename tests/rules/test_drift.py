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
