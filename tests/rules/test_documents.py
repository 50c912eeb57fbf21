"""A cluster's pools from one document."""

import pytest

from poolkeeper.domain.errors import Conflict, Invalid
from poolkeeper.domain.paging import Paging
from poolkeeper.services.operations.admit import admit
from poolkeeper.services.planning.request import Request
from poolkeeper.services.queries.records import get_cluster, list_pools
from tests.support.workloads import budget, deployment

SMALL = {"instanceType": "m5.large", "size": 1}
WEB = SMALL | {"autoscaling": {"enabled": True, "minSize": 1, "maxSize": 10}}


def document(prune=False, **pools):
    return {"name": "demo", "nodePools": pools, "prune": prune}


FIRST = document(web=WEB | {"labels": {"team": "shop"}}, old=SMALL)


def outcomes(operation):
    return {task.key: task.status for task in operation.tasks}


def pools_of(world):
    return {pool.name: (pool.size, pool.labels) for pool in list_pools(world.context, "demo", Paging()).node_pools}


@pytest.fixture
def applied(world):
    """The autoscaler has added a node to pool web since."""
    world.do("apply", **FIRST)
    world.group("web").desired = 2
    world.wait(120)
    return world


def test_a_plan_is_applied_once_and_no_other_document_meanwhile(world):
    plan = world.plan("apply", **FIRST)
    assert [(task.key, task.after) for task in plan.tasks] == [("create/old", []), ("create/web", [])]
    assert pools_of(world) == {}
    approved = Request("apply", "demo", "test", body=FIRST, approved_plan=plan.id)
    operation = admit(world.context, approved)
    assert world.start("apply", **FIRST).id == operation.id, "the same document did not find its operation"
    with pytest.raises(Conflict) as other:
        world.start("apply", **document(web=WEB))
    assert [child.status for child in world.finish(operation).children] == ["SUCCEEDED"] * 2
    with pytest.raises(Conflict) as again:
        admit(world.context, approved)
    assert (other.value.problem().code, again.value.problem().code) == ("OperationInProgress", "PlanStale")


def test_the_autoscalers_size_is_no_change(applied):
    plan = applied.plan("apply", **FIRST)
    assert plan.changes == plan.tasks == []
    assert applied.do("apply", **FIRST).status_message == "Nothing to change"


def test_pools_are_pruned_only_by_a_prune_whose_document_lists_pools(applied):
    assert applied.do("prune", name="demo", prune=True).tasks == []
    assert [task.key for task in applied.plan("prune", **document(prune=True)).tasks] == ["delete/old", "delete/web"]
    assert [warning.code for warning in applied.plan("apply", **document(web=WEB)).warnings] == ["PoolNotInDocument"]
    with pytest.raises(Invalid) as refusal:
        applied.start("apply", **document(prune=True, web=WEB))
    assert refusal.value.violations[0].field == "prune"


def test_a_failed_apply_prunes_nothing_and_the_next_one_continues_it(applied):
    applied.deploy(deployment("shop", 4), budget("shop", minAvailable=3))
    applied.groups.images["ami-2"] = "never-joins"
    failed = applied.do("prune", expect="FAILED", **document(prune=True, web=WEB, new=SMALL | {"image": "ami-2"}))
    assert outcomes(failed) == {"create/new": "FAILED", "update/web": "SUCCEEDED", "delete/old": "SKIPPED"}
    assert "never registered" in failed.status_message

    done = applied.do("prune", **document(prune=True, web=WEB, new=SMALL))
    assert outcomes(done) == {"create/new": "SUCCEEDED", "delete/old": "SUCCEEDED"}
    assert (pools_of(applied), applied.fewest_ready("shop")) == ({"new": (1, {}), "web": (2, {})}, 3)


def test_rolls_take_turns_and_a_pause_or_a_cancel_reaches_those_that_wait(world):
    world.do("apply", **document(a=SMALL, b=SMALL))
    world.deploy(deployment("ledger", 1, nodeSelector={"poolkeeper.io/pool": "a"}), budget("ledger", minAvailable=1))
    before, changed = world.names("a") + world.names("b"), SMALL | {"image": "ami-2"}
    paused = world.do("apply", expect="PAUSED", **document(a=changed, b=changed))
    assert outcomes(paused) == {"update/a": "PAUSED", "update/b": "WAITING"}
    assert "ledger-pdb" in paused.status_message

    world.cancel(paused, rollback=True)
    world.until(lambda: world.read(paused).status == "CANCELLED")
    assert outcomes(world.read(paused)) == {"update/a": "CANCELLED", "update/b": "SKIPPED"}
    assert (world.names("a") + world.names("b"), world.pool("a").image) == (before, "ami-1")
    assert get_cluster(world.context, "demo").operation_id is None
