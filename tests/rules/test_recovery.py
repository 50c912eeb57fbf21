"""Lost events, stopped executions, failed stacks and changes made by hand."""

import pytest

from poolkeeper.domain.errors import Conflict
from poolkeeper.services.triggers.sweep import on_execution_end, sweep
from tests.support.workloads import budget, deployment

IDLE = {"size": 0, "instanceType": "m5.large", "autoscaling": {"enabled": True, "minSize": 0, "maxSize": 10}}


@pytest.mark.parametrize("event", ["delivered", "lost"])
def test_a_stack_that_is_deleted_by_hand_shows_with_or_without_its_event(world, event):
    world.create("web", 1)
    stacks = world.aws.stacks
    if event == "lost":
        stacks.on_settled = lambda stack_id: None
    stacks.delete(stacks.describe(world.pool().stack_id), "by-hand")
    world.wait(60)
    if event == "lost":
        assert world.pool().status == "READY"
        sweep(world.context)
    assert world.pool().status == "DELETED"
    with pytest.raises(Conflict) as refusal:
        world.start("update", "web", size=2)
    assert refusal.value.problem().code == "NodePoolHasNoStack"
    world.create("web", 1)
    world.assert_tidy("web", 1)


@pytest.mark.parametrize("event", ["delivered", "lost"])
def test_stop_in_the_console_ends_the_operation_and_undoes_its_journal(world, event):
    world.create("web", 1)
    world.deploy(deployment("ledger", 1), budget("ledger", minAvailable=1))
    before, roll = world.names(), world.start("update", "web", image="ami-2")
    world.until(lambda: "ledger-pdb" in world.read(roll).status_message)
    world.workflows.executions[roll.execution_arn].status = "ABORTED"
    if event == "delivered":
        on_execution_end(world.context, roll.execution_arn)
    else:
        world.wait(world.context.settings.sweep_age_seconds)
        sweep(world.context)
    assert world.finish(roll, "CANCELLED").execution_arn != roll.execution_arn
    assert world.names() == before
    world.assert_tidy("web", 1)


def test_a_failed_update_leaves_the_pool_ready_at_its_earlier_spec(world):
    world.create("web", 1)
    world.aws.stacks.failures["UPDATE"] = ["Group: Denied"]
    world.do("update", "web", tags={"a": "b"}, expect="FAILED")
    assert (world.pool().tags, "UPDATE_ROLLBACK_COMPLETE" in world.pool().status_message) == ({}, True)
    world.assert_tidy("web", 1)


def test_repair_drains_the_nodes_that_were_added_by_hand(world):
    world.create("web", 1)
    world.group("web").max_size, world.group("web").desired = 5, 2
    world.until(lambda: world.pool().ready_nodes == 2)
    world.deploy(deployment("shop", 4), budget("shop", minAvailable=3))
    world.do("repair", "web")
    world.assert_tidy("web", 1)
    assert (world.fewest_ready("shop"), world.kube.killed) == (3, [])


def test_no_stack_update_takes_away_a_subnet_that_was_added_by_hand(world):
    world.create("web", 1, availabilityZones=["eu-west-1a"])
    before, world.groups.images["ami-2"] = world.names(), "never-joins"
    world.group("web").subnet_ids |= {"subnet-b1"}
    assert "by hand" in world.do("update", "web", tags={"a": "b"}, expect="FAILED").status_message
    assert (world.names(), world.pool().status) == (before, "READY")
    world.do("update", "web", subnetIds=sorted(world.group("web").subnet_ids), image="ami-2", expect="FAILED")
    assert (world.names(), len(world.stack_ids())) == (before, 1)
    world.assert_tidy("web", 1)


def test_stack_operations_beyond_the_cap_wait_their_turn(world):
    batch = world.start("create", nodePools={f"p{n}": IDLE for n in range(11)})
    world.until(lambda: any("Waiting its turn" in world.read(child).status_message for child in batch.children))
    assert len(world.stack_ids()) == 10
    world.finish(world.cancel(batch), "CANCELLED")
    assert world.store.unfinished_operations() == []
