"""How the table's writes fail, and which of them reach the index that lists all operations."""

from types import SimpleNamespace

import pytest
from botocore.exceptions import ClientError

from poolkeeper.domain.errors import Transient, WriteConflict
from poolkeeper.domain.paging import all_pages
from poolkeeper.store.items import key_of
from poolkeeper.store.store import Store
from poolkeeper.store.table import Table, Write
from tests.fakes.clock import FakeClock
from tests.fakes.table import FakeTable
from tests.support.samples import operation, spec


def transact(*cancellations):
    """Writes a transaction that DynamoDB cancels once for each list of reasons. Returns how often it was sent."""
    sent = []

    def transact_write_items(**request):
        sent.append(request)
        if len(sent) <= len(cancellations):
            reasons = [{"Code": code} for code in cancellations[len(sent) - 1]]
            error = {"Error": {"Code": "TransactionCanceledException"}, "CancellationReasons": reasons}
            raise ClientError(error, "TransactWriteItems")

    table = Table(SimpleNamespace(transact_write_items=transact_write_items), "table", FakeClock())
    table.write([Write("Put", ("a", "1")), Write("Put", ("a", "2"))])
    return len(sent)


@pytest.mark.parametrize("code", ["ThrottlingError", "ProvisionedThroughputExceeded"])
def test_a_throttled_transaction_is_sent_again(code):
    assert transact(["None", code], [code, code]) == 3


@pytest.mark.parametrize(
    ("reasons", "error"),
    [
        (["ThrottlingError", "None"], Transient),
        (["ConditionalCheckFailed", "ThrottlingError"], WriteConflict),
        (["None", "TransactionConflict"], WriteConflict),
        (["ConditionalCheckFailed", "ValidationError"], ClientError),
        (["ItemCollectionSizeLimitExceeded", "None"], ClientError),
    ],
)
def test_only_a_transaction_that_lost_a_race_is_a_conflict(reasons, error):
    with pytest.raises(error) as raised:
        transact(*[reasons] * 10)
    assert type(raised.value) is error or error is ClientError


@pytest.fixture
def store():
    return Store(FakeTable(FakeClock()), retention_days=1)


def stored(store, number, finished):
    made = operation(spec(), spec()).model_copy(update={"id": f"{number:026}", "cluster": f"cluster-{number % 2}"})
    made.finished_at = store.table.clock.timestamp() if finished else None
    store.commit(made)
    return made


def test_the_steps_of_an_operation_write_nothing_to_the_index_that_all_operations_share(store):
    running = stored(store, 1, finished=False)
    assert "listPk" not in store.table.items[key_of(running)]


@pytest.mark.parametrize("limit", [1, 2, 3, 100])
def test_all_operations_are_listed_once_and_newest_first_whichever_release_stored_them(store, limit):
    made = [stored(store, number, finished=number in (2, 3, 4, 7)) for number in range(10)]
    for earlier in (made[5], made[9]):  # The last release put unfinished operations into the index too.
        store.table.items[key_of(earlier)] |= {"listPk": "OPERATIONS", "listSk": earlier.id}
    listed = all_pages(lambda after: store.operations(None, after, limit))
    assert [each.id for each in listed] == [each.id for each in reversed(made)]
    assert len(store.operations(None, None, limit).found) == min(limit, 10)


def test_keys_that_a_batch_left_unread_are_asked_for_again():
    def batch_get_item(**request):
        keys = request["RequestItems"]["table"]["Keys"]
        assert len(keys) <= 100
        unread = {"table": {"Keys": keys[60:]}} if keys[60:] else {}
        return {"Responses": {"table": keys[:60]}, "UnprocessedKeys": unread}

    table, keys = (
        Table(SimpleNamespace(batch_get_item=batch_get_item), "table", FakeClock()),
        [("a", str(n)) for n in range(150)],
    )
    assert table.get_many(keys).keys() == set(keys)
