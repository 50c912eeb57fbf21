"""Scaling by request: by size, by naming nodes, and beside a paused rollout."""

import pytest

from tests.fakes.served import ServedWorld
from tests.support.box import CLUSTER, ELASTIC, POOLS
from tests.support.workloads import budget, deployment

WEB = f"{POOLS}/web"


@pytest.fixture
def world():
    return ServedWorld()


@pytest.fixture
def web(world):
    world.create("web", 4, autoscaling=ELASTIC)
    world.deploy(deployment("shop", 4), budget("shop", minAvailable=3))
    return world


def refusal(world, route, body):
    status, problem = world.api("POST", f"{WEB}/{route}", body)
    return status, problem["detail"]


def paused_roll(world):
    """An app stops it, which cannot move until `ledger-pdb` is deleted."""
    world.deploy(deployment("ledger", 1), budget("ledger", minAvailable=1))
    return world.do("update", "web", image="ami-2", options={"drain": {"timeout": 30}}, expect="PAUSED")


def let_finish(world, roll):
    world.kube.api.remove("poddisruptionbudgets", "ledger-pdb")
    world.resume(roll, options={"drain": {"timeout": 600}})
    world.finish(roll)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({"delta": 20}, "outside its bounds"),
        ({}, "size or delta"),
        ({"size": 1, "unfulfilledOnly": True}, "0 at most"),
    ],
)
def test_a_scale_that_cannot_be_meant_is_refused(web, body, words):
    status, detail = refusal(web, "scale", body)
    assert status == 422 and words in detail


def test_a_delta_that_is_sent_twice_under_one_key_counts_once(web):
    first, second = (web.api("POST", f"{WEB}/scale", {"delta": 2}, key="more")[1]["operation"] for _ in range(2))
    assert first["id"] == second["id"]
    web.finish(web.store.operation("demo", first["id"]))
    web.assert_tidy("web", 6)


def test_a_node_is_found_by_its_name_or_its_instance(web):
    busy = web.get(f"{CLUSTER}/nodes/{web.node_of('shop')}")
    assert web.get(f"{CLUSTER}/nodes/{busy['instanceId']}") == busy and busy["nodePool"] == "web"
    assert web.api("GET", f"{CLUSTER}/nodes/absent")[0] == 404


def test_neither_a_stranger_nor_the_last_node_can_be_named_for_deletion(web):
    assert "is not a node of pool web" in refusal(web, "nodes/delete", {"nodes": [web.names()[0], "i-0"]})[1]
    assert "the minimum is 1" in refusal(web, "nodes/delete", {"nodes": web.names()})[1]


def test_a_pool_gives_up_or_replaces_named_nodes_within_its_budget(web):
    busy = web.get(f"{CLUSTER}/nodes/{web.node_of('shop')}")
    others = web.instances() - {busy["instanceId"]}
    web.do("delete-nodes", "web", nodes=[busy["providerId"], busy["name"]])
    assert web.instances() == others
    web.do("delete-nodes", "web", nodes=[min(others)], replace=True)
    assert min(others) not in web.instances()
    web.assert_tidy("web", 3)
    assert web.fewest_ready("shop") >= 3


def test_a_growth_past_the_quota_keeps_what_it_got_unless_it_is_all_or_nothing(web):
    before, web.most_machines = web.instances(), 5
    failed = web.do("scale", "web", size=7, allOrNothing=True, expect="FAILED")
    assert "1 of 3 nodes" in failed.status_message and "VcpuLimitExceeded" in failed.status_message
    assert web.instances() == before
    web.do("scale", "web", size=7, expect="FAILED")
    web.assert_tidy("web", 5)
    assert web.fewest_ready("shop") >= 3


def test_withdrawing_what_was_never_launched_ends_no_node(web):
    before, group = web.instances(), web.group("web")
    web.groups.no_stock, group.desired = set(group.zones), 7
    web.do("scale", "web", delta=-3, unfulfilledOnly=True)
    web.assert_tidy("web", 4)
    assert web.instances() == before


def test_a_fixed_pool_grows_during_a_paused_rollout_wholly_or_not_at_all(world):
    world.create("web", 1, drainOnTermination=True)
    roll = paused_roll(world)
    assert [group.hook for group in world.groups.groups.values()] == [True]
    before = world.instances()
    world.most_machines, world.loses_hook_events = len(before) + 1, True
    failed = world.do("scale", "web", delta=2, allOrNothing=True, expect="FAILED")
    assert "1 of 2 nodes" in failed.status_message
    assert {one for one in world.groups.machines if world.groups.is_running(one)} == before

    world.most_machines, world.loses_hook_events = None, False
    world.do("scale", "web", size=2)
    assert len(world.instances()) == len(before) + 1
    let_finish(world, roll)
    world.assert_tidy("web", 2)
    assert world.get(WEB)["autoscaling"] == {"enabled": False, "minSize": 2, "maxSize": 2}


def test_a_paused_rollout_lets_the_pool_grow_and_survives_an_interruption(world):
    world.create("web", 2, autoscaling=ELASTIC, capacityType="spot")
    roll = paused_roll(world)
    assert refusal(world, "scale", {"size": 1})[0] == 409
    assert world.do("scale", "web", delta=1).progress.wire() == {"done": 1, "total": 1}
    assert world.get(WEB)["operationId"] == roll.id

    world.deploy(deployment("shop", 3), budget("shop", minAvailable=2))
    hosts = {pod["spec"]["nodeName"] for pod in world.kube.pods_of("shop")}
    lost = next(node for node in world.get(f"{WEB}/nodes")["nodes"] if not node["outdated"] and node["name"] in hosts)
    world.finish(world.next_operation("interruption", lambda: world.notify("interruption", lost["instanceId"])))
    assert lost["name"] not in [pod["spec"]["nodeName"] for pod in world.kube.pods_of("shop")]

    # The warned node has been replaced already, so the roll does not wait for AWS to end it.
    let_finish(world, roll)
    world.groups.end(lost["instanceId"], hook=False)
    world.assert_tidy("web", 3)
    assert world.images("web") == ["ami-2"] * 3
    assert (world.fewest_ready("shop") >= 2, world.fewest_ready("ledger")) == (True, 1)
