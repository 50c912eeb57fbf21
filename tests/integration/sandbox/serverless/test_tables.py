import json
from concurrent.futures import ThreadPoolExecutor
from email.message import Message
from functools import partial

import botocore.session
import pytest
from botocore.exceptions import ClientError
from botocore.parsers import create_parser

from poolkeeper_sandbox.serverless.aws_errors import throttled_reply
from poolkeeper_sandbox.serverless.loopback import Request
from tests.integration.sandbox.serverless.driver import error_code, unique, until


class Partition:
    def __init__(self, cloud, prefix):
        self.cloud, self.name, self.db = cloud, unique(prefix), cloud.client("dynamodb")
        self.table = {"TableName": cloud.outputs["Table"]}

    def key(self, sk):
        return {**self.table, "Key": {"pk": {"S": self.name}, "sk": {"S": sk}}}

    def item(self, sk, **texts):
        return {**self.table, "Item": self.key(sk)["Key"] | {name: {"S": text} for name, text in texts.items()}}

    def setting(self, sk, path, text):
        return self.key(sk) | {"UpdateExpression": f"SET {path} = :v", "ExpressionAttributeValues": {":v": {"S": text}}}

    def get(self, sk):
        return self.db.get_item(**self.key(sk)).get("Item")

    def transact(self, *items, **options):
        return self.db.transact_write_items(TransactItems=list(items), **options)

    def streamed(self):
        """Everything that the stream has delivered before a last record, as (event, sort key)."""

        def seen():
            return [(r["eventName"], r["dynamodb"]["Keys"]["sk"]["S"]) for r in self.cloud.notes(f"seen-{self.name}")]

        self.db.put_item(**self.item("last"))
        until(lambda: ("INSERT", "last") in seen())
        return seen()[:-1]


@pytest.fixture
def items(cloud):
    return Partition(cloud, "streamed")


IS_NEW = {"ConditionExpression": "attribute_not_exists(pk)"}
EXISTS = {"ConditionExpression": "attribute_exists(pk)"}


def test_of_racing_transactions_exactly_one_wins(items):
    def wins(number):
        try:
            items.transact({"Put": items.item(f"by-{number}")}, {"Put": items.item("lock") | IS_NEW})
        except ClientError as error:
            assert error.response["Error"]["Code"] == "TransactionCanceledException"
            return False
        return True

    with ThreadPoolExecutor(10) as threads:
        winners = list(threads.map(wins, range(20)))
    assert winners.count(True) == 1
    assert [bool(items.get(f"by-{number}")) for number in range(20)] == winners


def test_a_cancelled_transaction_leaves_nothing_in_the_table_or_its_stream(items):
    items.db.put_item(**items.item("a", note="before"))
    items.db.put_item(**items.item("b"))
    writes = [{"Update": items.setting("a", "note", "after")}, {"Delete": items.key("b")}, {"Put": items.item("c")}]
    with pytest.raises(ClientError) as cancelled:
        items.transact(*writes, {"ConditionCheck": items.key("d") | EXISTS})
    assert [reason["Code"] for reason in cancelled.value.response["CancellationReasons"]][
        -1
    ] == "ConditionalCheckFailed"
    assert (items.get("a")["note"], bool(items.get("b")), items.get("c")) == ({"S": "before"}, True, None)
    assert items.streamed() == [("INSERT", "a"), ("INSERT", "b")]


def test_a_request_token_makes_a_transaction_idempotent(items):
    transact = partial(items.transact, ClientRequestToken=unique())
    transact({"Put": items.item("a") | IS_NEW})
    transact({"Put": items.item("a") | IS_NEW})
    assert error_code(partial(transact, {"Put": items.item("b")})) == "IdempotentParameterMismatchException"


def test_a_transaction_refuses_a_value_that_no_expression_uses(items):
    unused = items.item("a") | IS_NEW | {"ExpressionAttributeValues": {":v": {"S": "v"}}}
    assert error_code(partial(items.transact, {"Put": unused})) == "ValidationException"


def test_an_item_is_limited_to_400_kb_however_it_grows(cloud):
    items, large = Partition(cloud, "large"), "x" * 300_000
    assert error_code(items.db.put_item, **items.item("a", one=large, two=large)) == "ValidationException"
    first = items.item("a", one=large)
    first["Item"]["nested"] = {"M": {}}
    items.db.put_item(**first)
    items.db.update_item(**items.setting("a", "one", "y" * 300_000))
    assert error_code(items.db.update_item, **items.setting("a", "nested.two", large)) == "ValidationException"
    assert items.get("a")["nested"] == {"M": {}}


def test_queries_are_sorted_on_the_table_and_on_an_index(items):
    for sk in "cab":
        items.db.put_item(**items.item(sk, colour=items.name))
    query = partial(items.db.query, **items.table, ExpressionAttributeValues={":v": {"S": items.name}})
    for reply in (
        query(KeyConditionExpression="pk = :v"),
        query(KeyConditionExpression="colour = :v", IndexName="by-colour"),
    ):
        assert [item["sk"]["S"] for item in reply["Items"]] == ["a", "b", "c"]


def test_the_stream_has_one_record_for_each_write_that_changes_something(items):
    for text in ("new", "new", "newer"):
        items.db.update_item(**items.setting("a", "note", text))
    items.db.delete_item(**items.key("a"))
    assert items.streamed() == [("INSERT", "a"), ("MODIFY", "a"), ("REMOVE", "a")]
    modified = items.cloud.notes(f"seen-{items.name}")[1]["dynamodb"]
    assert (modified["OldImage"]["note"]["S"], modified["NewImage"]["note"]["S"]) == ("new", "newer")


def test_a_filter_keeps_records_from_the_function(cloud, items):
    other = Partition(cloud, "other")
    other.db.put_item(**other.item("a"))
    assert items.streamed() == cloud.notes(f"seen-{other.name}") == []


def test_a_failing_record_holds_up_later_ones_until_it_is_given_up(cloud, items):
    items.transact({"Put": items.item("good")}, {"Put": items.item("bad", poison="yes")})
    number = until(lambda: cloud.notes(f"seen-{items.name}")[1:])[0]["dynamodb"]["SequenceNumber"]
    assert json.loads(cloud.dead_letter(number)["Body"])["DDBStreamBatchInfo"]["startSequenceNumber"] == number
    assert [sk for _, sk in items.streamed()] == ["good", "bad", "bad", "bad"]


def test_a_throttled_transaction_is_cancelled_with_throttling_among_its_reasons():
    headers = Message()
    headers["X-Amz-Target"], headers["Content-Type"] = "DynamoDB_20120810.TransactWriteItems", "application/json"
    reply = throttled_reply(Request("POST", "/", "", headers, b'{"TransactItems": [{}, {}]}'), "dynamodb")
    shape = botocore.session.get_session().get_service_model("dynamodb").operation_model("TransactWriteItems")
    received = {"status_code": reply.status, "headers": dict(reply.headers), "body": reply.body}
    parser = create_parser("json")
    [cancelled] = [error for error in shape.error_shapes if error.name == parser.parse(received, None)["Error"]["Code"]]
    assert parser.parse(received, cancelled)["CancellationReasons"] == [{"Code": "ThrottlingError"}, {"Code": "None"}]
