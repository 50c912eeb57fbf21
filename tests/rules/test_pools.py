"""Creating pools, listing them, and changing them in place."""

import pytest

from poolkeeper.domain.errors import Conflict, Invalid
from poolkeeper.domain.paging import Paging
from poolkeeper.services.operations.admit import admit
from poolkeeper.services.planning.request import Request
from poolkeeper.services.queries.records import list_pools
from tests.support.samples import ZONES

ELASTIC = {"enabled": True, "minSize": 0, "maxSize": 10}
IDLE = {"size": 0, "instanceType": "m5.large", "autoscaling": ELASTIC}


def test_a_new_pool_spreads_over_its_zones_and_each_node_has_its_settings(world):
    taint = {"key": "dedicated", "value": "shop", "effect": "NoSchedule"}
    settings = {"labels": {"team": "shop"}, "taints": [taint], "tags": {"note": "a"}}
    progress = world.do("create", name="web", size=3, instanceType="m5.large", **settings).progress
    assert (progress.done, progress.total, world.pool().launched_nodes, world.pool().ready_nodes) == (3, 3, 3, 3)
    assert sorted(node.zone for node in world.nodes()) == list(ZONES)
    for machine in world.machines("web"):
        node = world.kube.nodes[machine.name]
        assert (node["metadata"]["labels"]["team"], node["spec"]["taints"]) == ("shop", [taint])
        assert machine.tags["note"] == "a"
    world.assert_tidy("web", 3)


def test_a_create_is_judged_by_its_nodes_and_can_be_made_again(world):
    world.groups.images["ami-2"] = "never-joins"
    failed = world.do("create", name="web", size=1, instanceType="m5.large", image="ami-2", expect="FAILED")
    assert "launched, but never registered" in failed.status_message
    assert "The boot log" in world.events(failed, "ConsoleOutput")[0].detail
    assert (world.pool().status, world.groups.live(), world.stack_ids()) == ("ERROR", [], [])
    assert "did not join" in world.pool().status_message
    world.create("web", 1)
    world.assert_tidy("web", 1)


def test_a_plan_goes_stale_when_another_field_of_its_pool_changes(world):
    def start_as_planned(plan):
        return admit(world.context, Request("update", "demo", "test", "web", change, approved_plan=plan.id))

    world.create("web", 1)
    change = {"tags": {"a": "b"}}
    earlier = world.plan("update", "web", **change)
    world.do("update", "web", labels={"a": "b"})
    with pytest.raises(Conflict) as conflict:
        start_as_planned(earlier)
    assert conflict.value.problem().code == "PlanStale"
    world.finish(start_as_planned(world.plan("update", "web", **change)))


def test_a_batch_is_accepted_whole_or_not_at_all_and_lists_page(world):
    with pytest.raises(Invalid) as invalid:
        world.start("create", nodePools={"a": IDLE, "b": IDLE | {"instanceType": "m5.enormous"}})
    assert [violation.field for violation in invalid.value.violations] == ["nodePools.b.instanceType"]
    assert list_pools(world.context, "demo", Paging()).node_pools == []

    done = world.do("create", nodePools=dict.fromkeys(("b", "a-1", "a"), IDLE))
    assert [(child.node_pool, child.status) for child in done.children] == [(n, "SUCCEEDED") for n in ("a", "a-1", "b")]
    with pytest.raises(Conflict) as conflict:
        world.start("create", nodePools={"c": IDLE, "b": IDLE})
    assert conflict.value.problem().code == "NodePoolExists"

    for cluster in ("demo", None):
        pages = [list_pools(world.context, cluster, Paging(1))]
        while token := pages[-1].next_token:
            pages.append(list_pools(world.context, cluster, Paging.read("1", token)))
        assert [pool.name for page in pages for pool in page.node_pools] == ["a", "a-1", "b"]
