"""What earlier releases stored opens whole."""

import json
from pathlib import Path

import pytest

from poolkeeper.domain.paging import Paging
from poolkeeper.services.execution.control import cancel_operation
from poolkeeper.services.execution.run import Job, Run
from poolkeeper.services.queries.records import list_pools
from poolkeeper.store.items import FORMAT
from tests.support.scripted import ScriptedContext

SNAPSHOTS = Path(__file__).parents[1] / "stored" / "snapshots"


def holds(now, then):
    if isinstance(then, dict):
        return all(key in now and holds(now[key], value) for key, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == then


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_table_from_the_middle_of_a_rollout_opens_whole_and_the_rollout_can_be_steered(shared_box, version):
    dynamodb = shared_box.aws("dynamodb")
    context, lines = ScriptedContext(dynamodb), SNAPSHOTS / f"format-{version}" / "rollout.jsonl"
    items = [json.loads(line) for line in lines.read_text().splitlines()]
    for item in items:
        dynamodb.put_item(TableName=context.settings.table_name, Item=item)

    store = context.store
    operations = store.operations(None, None, 100).found
    records = [store.cluster("demo"), store.pool("demo", "web"), *operations]
    records += [event for operation in operations for event in store.events(operation.id, None, 100).found]
    kept = [
        json.loads(item["doc"]["S"])
        for item in items
        if item["pk"]["S"].startswith(("CLUSTER", "OPERATIONS", "EVENTS"))
    ]
    assert len(records) == len(kept)
    assert [doc for doc in kept if not any(holds(record.wire(), doc) for record in records)] == []

    [pool] = list_pools(context, None, Paging()).node_pools
    assert store.unfinished_operations() == [("demo", pool.operation_id)]
    cancelled = cancel_operation(context, "demo", pool.operation_id, True, "test")
    journal = Run.of(
        context, Job(cluster="demo", operation_id=cancelled.id, execution=cancelled.execution_arn)
    ).operation.journal
    assert (journal.net, [move.stage for move in journal.moves.values()]) == (1, ["returning"])
