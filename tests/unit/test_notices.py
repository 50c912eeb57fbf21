from datetime import UTC, datetime, timedelta

import pytest

from poolkeeper.domain.operation.notifications import measures_of, notification_of
from poolkeeper.domain.operation.operation import Child
from poolkeeper.domain.operation.pool import PoolOperation
from poolkeeper.domain.plan.plan import Plan
from poolkeeper.domain.rollout.work import Work

NOON = datetime(2026, 1, 1, 12, tzinfo=UTC)


def operation(status, **fields):
    known = {"id": "01J", "type": "update", "cluster": "prod", "node_pool": "web", "requested_by": "ci"}
    rest = {"created_at": NOON, "execution_arn": "", "plan": Plan(id=""), "work": Work(), "epoch_started_at": 0}
    return PoolOperation(**known | rest | fields, status=status, status_message="The cause.")


@pytest.mark.parametrize(
    ("status", "command"), [("PAUSED", "operation cancel prod 01J"), ("FAILED", "pool events prod web")]
)
def test_a_paused_or_failed_operation_is_told_with_its_cause_and_a_command(status, command):
    notification = notification_of(operation(status))
    assert notification.subject == f"Poolkeeper {status}: update prod/web"
    assert notification.message.startswith("The cause.")
    assert f"poolkeeper {command}" in notification.message


@pytest.mark.parametrize("status", ["PENDING", "RUNNING", "SUCCEEDED", "CANCELLED"])
def test_nobody_is_woken_for_any_other_status(status):
    assert notification_of(operation(status)) is None


def test_a_parent_is_neither_told_nor_counted_beside_its_children():
    parent = operation("FAILED", children=[Child(id="01K", node_pool="web", status="FAILED")])
    assert (notification_of(parent), measures_of(parent)) == (None, {})


def test_an_ended_operation_is_counted_and_timed():
    ended = operation("SUCCEEDED", finished_at=NOON + timedelta(minutes=2))
    assert measures_of(ended) == {"OperationsSucceeded": 1, "OperationSeconds": 120}


def test_the_steps_of_a_rollback_are_not_told_as_progress():
    rolling = operation("RUNNING")
    assert rolling.view().status_message == "The cause."
    rolling.fail("A moved pod crashes.", now=0)
    assert rolling.view().status_message == "Rolling back"
    rolling.status_message = "Retiring a node"
    assert rolling.view().status_message == "Rolling back: Retiring a node"
