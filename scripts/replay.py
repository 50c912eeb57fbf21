"""Hands the messages of a dead-letter queue back to the functions that they were meant for."""

import argparse
import base64
import json
import math
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

# Long enough for any of the functions; a retry by the client would only run one twice.
_INVOKING = Config(read_timeout=90, retries={"total_max_attempts": 1})
# A synchronous invocation takes 6 MB.
_PAYLOAD_BYTES = 5_000_000
# An open shard never ends, and may answer with empty pages on the way to a record.
_EMPTY_PAGES = 200
_MAX_AGE = timedelta(hours=1)


class NotReplayed(Exception):
    pass


class Replay:
    def __init__(self, session: boto3.Session, queue_url: str, max_age: timedelta = _MAX_AGE) -> None:
        self._queue_url = queue_url
        self._max_age = max_age
        self._sqs = session.client("sqs")
        self._functions = session.client("lambda", config=_INVOKING)
        self._streams: Any = session.client("dynamodbstreams")

    def run(self) -> tuple[int, int]:
        """Returns how many messages were replayed, and how many stay in the queue."""
        replayed, failed = 0, dict[str, str]()
        try:
            while message := self._receive():
                if message["MessageId"] not in failed and self._replay(message):
                    self._sqs.delete_message(QueueUrl=self._queue_url, ReceiptHandle=message["ReceiptHandle"])
                    replayed += 1
                else:
                    failed[message["MessageId"]] = message["ReceiptHandle"]
        finally:
            # They were hidden so that the run could get past them.
            for handle in failed.values():
                self._sqs.change_message_visibility(QueueUrl=self._queue_url, ReceiptHandle=handle, VisibilityTimeout=0)
        return replayed, len(failed)

    def _receive(self) -> Any:
        reply = self._sqs.receive_message(
            QueueUrl=self._queue_url,
            MessageAttributeNames=["All"],
            MessageSystemAttributeNames=["SentTimestamp"],
            VisibilityTimeout=900,
            WaitTimeSeconds=2,
        )
        return next(iter(reply.get("Messages", [])), None)

    def _replay(self, message: Any) -> bool:
        try:
            function, payloads = self._invocations(message)
            for payload in payloads:
                self._refuse_if_stale(payload, message)
                self._invoke(function, payload)
        except (NotReplayed, BotoCoreError, ClientError) as error:
            print(f"Message {message['MessageId']} stays in the queue: {error}", file=sys.stderr)
            return False
        return True

    def _refuse_if_stale(self, payload: Any, message: Any) -> None:
        """Every other event only makes a function look again. These two say what to do, as of when they were sent."""
        match payload:
            case {"detail-type": "Node Pool Command", "detail": dict(detail)}:
                what = f"the command {detail.get('action')!r} for {detail.get('cluster')!r}, {detail.get('nodePool')!r}"
            case {"schedule": str(schedule), "nodePool": pool}:
                what = f"schedule {schedule!r} of pool {pool!r}"
            case _:
                return
        times = [datetime.fromtimestamp(int(message["Attributes"]["SentTimestamp"]) / 1000, UTC)]
        with suppress(TypeError, ValueError):
            times.append(datetime.fromisoformat(payload.get("time") or payload.get("at")).astimezone(UTC))
        if (age := datetime.now(UTC) - min(times)) > self._max_age:
            hours = math.ceil(age / timedelta(hours=1))
            raise NotReplayed(f"{what} is from {min(times):%Y-%m-%d %H:%M} UTC. Delete it, or give --max-age {hours}")

    def _invocations(self, message: Any) -> tuple[str, list[Any]]:
        try:
            body = json.loads(message["Body"])
        except ValueError:
            body = None
        match message.get("MessageAttributes", {}), body:
            case {"TARGET_ARN": {"StringValue": str(target)}}, dict():
                if target.split(":")[2] != "lambda":
                    raise NotReplayed(f"it was meant for {target}, which is no function")
                return target, [body]
            case _, {"requestContext": {"functionArn": str(function)}, "DDBStreamBatchInfo": dict(batch)}:
                return function, [{"Records": records} for records in _in_parts(self._stream_records(batch))]
            case _, {"requestContext": {"functionArn": str(function)}, "requestPayload": payload}:
                return function, [payload]
        raise NotReplayed("neither EventBridge nor Lambda wrote it")

    def _invoke(self, function: str, payload: Any) -> None:
        # Lambda names the version, but permissions are granted on the function.
        name = function.removesuffix(":$LATEST")
        result = self._functions.invoke(FunctionName=name, Payload=json.dumps(payload, default=_as_lambda_writes))
        answer = json.load(result["Payload"])
        if "FunctionError" in result or (isinstance(answer, dict) and answer.get("batchItemFailures")):
            raise NotReplayed(f"{name} failed again: {answer}")

    def _stream_records(self, batch: Any) -> list[Any]:
        """The message only points into the stream, which keeps its records for 24 hours."""
        last, records, empty_pages = int(batch["endSequenceNumber"]), [], 0
        try:
            iterator = self._streams.get_shard_iterator(
                StreamArn=batch["streamArn"],
                ShardId=batch["shardId"],
                ShardIteratorType="AT_SEQUENCE_NUMBER",
                SequenceNumber=batch["startSequenceNumber"],
            )["ShardIterator"]
            while iterator and empty_pages < _EMPTY_PAGES:
                page = self._streams.get_records(ShardIterator=iterator)
                for record in page["Records"]:
                    records.append(record | {"eventSourceARN": batch["streamArn"]})
                    if int(record["dynamodb"]["SequenceNumber"]) >= last:
                        return records
                iterator, empty_pages = page.get("NextShardIterator"), 0 if page["Records"] else empty_pages + 1
        except ClientError as error:
            if error.response["Error"]["Code"] not in ("TrimmedDataAccessException", "ResourceNotFoundException"):
                raise
            raise NotReplayed("the table's stream no longer has these changes, so delete the message") from error
        raise NotReplayed(f"the table's stream did not reach change {last}")


def _as_lambda_writes(value: datetime | bytes) -> float | str:
    return value.timestamp() if isinstance(value, datetime) else base64.b64encode(value).decode()


def _in_parts(records: list[Any]) -> Iterator[list[Any]]:
    """A batch's range also holds what the mapping's filter left out, and so can be any size."""
    part, size = list[Any](), 0
    for record in records:
        length = len(json.dumps(record, default=_as_lambda_writes))
        if part and size + length > _PAYLOAD_BYTES:
            yield part
            part, size = [], 0
        part.append(record)
        size += length
    yield part


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser("python -m scripts.replay", description=__doc__)
    parser.add_argument("queue_url", metavar="QUEUE_URL")
    parser.add_argument("--max-age", type=int, default=1, metavar="HOURS", help="Leave older commands in the queue.")
    asked = parser.parse_args(arguments)
    if not asked.queue_url.startswith("http"):
        parser.error("QUEUE_URL must be a queue's URL, as the stack's outputs give it")
    in_url = re.match(r"https://sqs\.([a-z0-9-]+)\.", asked.queue_url)
    try:
        session = boto3.Session(region_name=in_url[1] if in_url else None)
        done, left = Replay(session, asked.queue_url, timedelta(hours=asked.max_age)).run()
    except (BotoCoreError, ClientError) as error:
        print(f"Cannot read the queue: {error}", file=sys.stderr)
        return 1
    print(f"{done} replayed, {left} left in the queue")
    return 1 if left else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
