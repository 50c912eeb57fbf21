"""Who did what and why, and what happened to a node."""

import pytest

from poolkeeper.domain.errors import Conflict, Invalid, NotFound
from poolkeeper.domain.paging import Paging
from poolkeeper.services.execution import control, fleet_pause
from poolkeeper.services.queries.nodes import find_node, list_nodes
from poolkeeper.services.queries.operations import (
    OperationFilter,
    find_operation,
    list_operation_events,
    list_operations,
)
from tests.support.workloads import deployment

SMALL = {"size": 1, "instanceType": "m5.large"}


def listed(world, **wanted):
    return [found.id for found in list_operations(world.context, OperationFilter(**wanted), Paging()).operations]


def test_a_reason_reaches_the_children_and_changes_no_plan(world):
    document = {"name": "demo", "nodePools": {"web": SMALL}}
    assert world.plan("apply", **document, reason="one").id == world.plan("apply", **document).id
    parent = world.start("apply", **document, reason="Merged 🚀")
    assert world.start("apply", **document, reason="The job ran again").id == parent.id
    [child] = world.finish(parent).children
    assert world.read(child).reason == "Merged 🚀"


@pytest.mark.parametrize(
    "body", [{"reason": "x" * 501}, {"reason": 5}, {"nodePools": {"web": SMALL | {"reason": "x"}}}]
)
def test_a_reason_that_cannot_be_recorded_is_refused(world, body):
    with pytest.raises(Invalid, match="reason"):
        world.start("apply", name="demo", **body)


def test_whoever_steers_an_operation_is_recorded_on_it(world):
    world.create("web", 2)
    roll = world.start("update", "web", image="ami-2")
    world.finish(control.pause_operation(world.context, "demo", roll.id, "ops", reason="Incident"), "PAUSED")
    world.resume(roll, forcePods=["shop/db-0"], reason="Over")
    fleet_pause.pause_fleet(world.context, "lead", "Outage")
    cancelled = world.finish(world.cancel(roll, rollback=True), "CANCELLED")
    assert [(one.action, one.by, one.reason, one.detail) for one in cancelled.controls] == [
        ("pause", "ops", "Incident", None),
        ("resume", "test", "Over", '{"forcePods": ["shop/db-0"]}'),
        ("pause", "lead", "Outage", None),
        ("cancel", "test", None, '{"rollback": true}'),
    ]


def test_a_node_that_is_gone_tells_its_story(world):
    create = world.do("create", name="web", **SMALL)
    world.deploy(deployment("shop", 1))
    [machine], [pod] = world.machines("web"), world.kube.pods_of("shop")
    roll = world.do("update", "web", image="ami-2", reason="Kernel patch")
    for alias in (machine.name, machine.member.id, f"aws:///{machine.member.zone}/{machine.member.id}"):
        node = find_node(world.context, "demo", alias)
        assert (node.gone, node.launched_by, node.retired_by, node.cause) == (True, create.id, roll.id, "roll")
        assert (node.reason, node.moved_pods) == ("Kernel patch", [f"default/{pod['metadata']['name']}"])
        assert listed(world, node=alias) == [roll.id, create.id]
    running = find_node(world.context, "demo", world.names()[0])
    assert (running.gone, running.launched_by, running.retired_by) == (False, roll.id, None)
    with pytest.raises(NotFound):
        find_node(world.context, "demo", "never-there")


def test_operations_are_found_by_time_caller_type_and_the_start_of_their_id(world):
    create = world.do("create", name="web", **SMALL)
    scale = world.do("scale", "web", size=2)
    update = world.start("update", "web", image="ami-2")
    assert listed(world, since=scale.created_at) == [update.id, scale.id]
    assert (listed(world, type="create"), listed(world, status="PENDING", type="scale")) == ([create.id], [])
    assert (len(listed(world, requested_by="TES")), listed(world, requested_by="other")) == (3, [])
    assert [find_operation(world.context, one.id[:12].lower()).id for one in (scale, update)] == [scale.id, update.id]
    world.finish(world.do("create", name="twin", **SMALL))
    with pytest.raises(Conflict, match="Several ids"):
        find_operation(world.context, scale.id[:6])


@pytest.mark.parametrize("limit", [1, 3, 4, 100])
def test_a_parents_events_can_include_its_childrens_on_pages_of_any_size(world, limit):
    parent = world.do("apply", name="demo", nodePools={"a": SMALL, "b": SMALL})
    events, token = [], None
    while token or not events:
        page = list_operation_events(world.context, "demo", parent.id, Paging.read(str(limit), token), children=True)
        events, token = events + page.events, page.next_token
    stored = [world.store.events(one.id, None, 1000).found for one in (parent, *parent.children)]
    assert [event.message for event in events] == [event.message for its in stored for event in its]
    assert list(dict.fromkeys(event.node_pool for event in events)) == [None, "a", "b"]


def test_old_and_new_nodes_each_show_the_name_of_their_image(world):
    world.create("named", 1)
    roll = world.start("update", "named", image="ami-2")
    world.until(lambda: world.events(roll, "Launched"))
    nodes, catalog = list_nodes(world.context, "demo", "named", Paging()).nodes, world.aws.catalog()
    assert {node.image: node.image_name for node in nodes} == {
        one: catalog.image(one).name for one in ("ami-1", "ami-2")
    }
