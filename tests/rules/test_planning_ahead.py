"""A plan can be made while work runs, for the state that the work will leave."""

import pytest

from poolkeeper.domain.errors import Conflict
from tests.support.workloads import budget, deployment

SMALL = {"size": 2, "instanceType": "m5.large"}
GOAL = {"api": SMALL | {"image": "ami-2"}, "web": SMALL | {"image": "ami-2", "labels": {"a": "1"}}}


@pytest.fixture
def stuck(world):
    """The roll of api is paused, and web's change has yet to start."""
    world.create("api", 2)
    world.deploy(deployment("ledger", 1), budget("ledger", minAvailable=1))
    world.create("web", 2)
    return world.finish(world.start("apply", name="demo", nodePools=GOAL), "PAUSED")


def changed(plan):
    return {(change.node_pool, change.field): (change.before, change.after) for change in plan.changes}


def test_the_document_that_is_being_applied_has_nothing_left_to_change(world, stuck):
    plan = world.plan("apply", name="demo", nodePools=GOAL)
    assert (plan.changes, plan.tasks, plan.assumes, plan.warnings[0].code) == ([], [], [stuck.id], "WorkInProgress")


def test_a_later_document_is_planned_from_where_the_apply_leads_and_the_plan_holds_afterwards(world, stuck):
    later = {"api": GOAL["api"] | {"image": "ami-9"}, "web": GOAL["web"] | {"labels": {"a": "2"}}}
    plan = world.plan("apply", name="demo", nodePools=later)
    assert changed(plan) == {("api", "image"): ("ami-2", "ami-9"), ("web", "labels"): ({"a": "1"}, {"a": "2"})}
    assert plan.nodes_to_replace == 2
    with pytest.raises(Conflict, match="is held by"):
        world.start("apply", name="demo", nodePools=later)
    world.kube.apply(budget("ledger", minAvailable=0))
    world.finish(world.resume(stuck))
    afterwards = world.plan("apply", name="demo", nodePools=later)
    assert (afterwards.id, afterwards.assumes) == (plan.id, None)


def test_a_parent_shows_what_blocks_its_child(world, stuck):
    assert [blocker.budgets for blocker in stuck.blocked_by] == [["default/ledger-pdb"]]


def test_a_busy_pools_own_plan_looks_ahead_too(world, stuck):
    assert changed(world.plan("update", "api", image="ami-1")) == {("api", "image"): ("ami-2", "ami-1")}
    assert world.plan("update", "api", image="ami-2").nodes_to_replace == 0
    assert world.plan("delete", "api").changes[0].before == "self-managed, with 2 nodes"


@pytest.mark.parametrize("steps", [0, 3, 12])
def test_pools_that_an_apply_will_create_and_prune_count_as_done(world, steps):
    world.create("old", 1)
    world.start("prune", name="demo", nodePools={"new": SMALL}, prune=True)
    began = world.workflows.steps
    world.until(lambda: world.workflows.steps >= began + steps)
    plan = world.plan("prune", name="demo", nodePools={"new": SMALL | {"labels": {"a": "1"}}, "old": SMALL}, prune=True)
    assert [task.key for task in plan.tasks] == ["create/old", "update/new"]


def test_a_document_that_running_work_is_about_to_contradict_is_not_taken_for_applied(world):
    world.create("web", 2)
    world.start("update", "web", image="ami-2")
    with pytest.raises(Conflict, match="is held by"):
        world.start("apply", name="demo", nodePools={"web": SMALL | {"image": "ami-1"}})
    world.do("apply", name="demo", nodePools={"web": SMALL})
