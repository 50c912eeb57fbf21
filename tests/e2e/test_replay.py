"""Dead letters, as EventBridge and Lambda write them, handed back by scripts/replay.py."""

import json
import subprocess
import sys

import pytest

from tests.e2e.test_doors import IDLE, latest_operation
from tests.support.box import POOLS
from tests.support.waiting import until


class Queue:
    def __init__(self, box, output):
        self.url, self._box, self._sqs = box.outputs[output], box, box.aws("sqs")
        self.arn = self._sqs.get_queue_attributes(QueueUrl=self.url, AttributeNames=["All"])["Attributes"]["QueueArn"]
        self.empty()

    def messages(self):
        options = {"MaxNumberOfMessages": 10, "VisibilityTimeout": 0, "MessageAttributeNames": ["All"]}
        return self._sqs.receive_message(QueueUrl=self.url, **options).get("Messages", [])

    def empty(self):
        while messages := self.messages():
            for message in messages:
                self._sqs.delete_message(QueueUrl=self.url, ReceiptHandle=message["ReceiptHandle"])

    def replay(self, *flags):
        environment = self._box.environment | {"AWS_ENDPOINT_URL": self._box.info["awsEndpoint"]}
        command = [sys.executable, "-m", "scripts.replay", self.url, *flags]
        return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)


@pytest.fixture
def rule_without_permission(box):
    """On the default bus, so that the deployment's own rule does not deliver the command as well."""
    described = box.aws("cloudformation").describe_stack_resource
    name = described(StackName=box.info["stackName"], LogicalResourceId="OnCommandFunction")["StackResourceDetail"]
    queue, events = Queue(box, "UndeliveredEventsQueueUrl"), box.aws("events")
    arn = queue.arn.replace(":sqs:", ":lambda:").rpartition(":")[0] + f":function:{name['PhysicalResourceId']}"
    events.put_rule(Name="barred", EventPattern='{"source": ["barred"]}')
    events.put_targets(Rule="barred", Targets=[{"Id": "f", "Arn": arn, "DeadLetterConfig": {"Arn": queue.arn}}])
    yield queue
    events.remove_targets(Rule="barred", Ids=["f"])
    events.delete_rule(Name="barred")


def test_an_undelivered_command_is_replayed_past_messages_that_cannot_be(box, rule_without_permission):
    queue, sqs = rule_without_permission, box.aws("sqs")
    gone = {"DataType": "String", "StringValue": "arn:aws:lambda:us-east-1:123456789012:function:gone"}
    sqs.send_message(QueueUrl=queue.url, MessageBody="a note")
    sqs.send_message(QueueUrl=queue.url, MessageBody="{}", MessageAttributes={"TARGET_ARN": gone})
    detail = json.dumps({"action": "create", "cluster": "demo", "body": IDLE})
    sent = box.aws("events").put_events(
        Entries=[{"Source": "barred", "DetailType": "Node Pool Command", "Detail": detail}]
    )
    event_id = sent["Entries"][0]["EventId"]
    [letter] = until(lambda: [message for message in queue.messages() if event_id in message["Body"]])
    assert letter["MessageAttributes"]["ERROR_CODE"]["StringValue"] == "NO_PERMISSIONS"

    ran = queue.replay("--max-age", "0")
    assert (ran.stdout, "give --max-age 1" in ran.stderr) == ("0 replayed, 3 left in the queue\n", True)
    ran = queue.replay()
    assert (ran.returncode, ran.stdout) == (1, "1 replayed, 2 left in the queue\n")
    assert "neither EventBridge nor Lambda" in ran.stderr and "Function not found" in ran.stderr
    assert event_id in latest_operation(box)["requestedBy"]
    assert sorted(message["Body"] for message in queue.messages()) == ["a note", "{}"]
    queue.empty()


def test_status_changes_that_grew_too_old_for_the_stream_mapping_are_published_by_a_replay(box, published):
    queue = Queue(box, "FailedInvocationsQueueUrl")
    box.fault("old-records", seconds=7 * 3600)
    box.do("POST", POOLS, IDLE | {"name": "late"})
    box.control("DELETE", "/faults")
    box.do("DELETE", f"{POOLS}/late")

    def statuses(kind="Node Pool"):
        return [d["status"] for d in published(f"{kind} Status Change") if d["nodePool"] == "late"]

    # The stream is in order, so once the delete is out, all before it have been given up or published.
    until(lambda: "DELETED" in statuses())
    letter = json.loads(queue.messages()[0]["Body"])
    assert letter["requestContext"]["condition"] == "RecordAgeExceeded" and "CREATING" not in statuses()

    ran = queue.replay()
    assert (ran.returncode, queue.messages()) == (0, []), ran.stderr
    assert sorted(statuses()) == ["CREATING", "DELETED", "DELETING", "READY"]
    assert sorted(statuses("Operation")) == sorted(["PENDING", "RUNNING", "SUCCEEDED"] * 2)

    for field, number in {"startSequenceNumber": 10**21, "endSequenceNumber": 10**30}.items():
        batch = letter["DDBStreamBatchInfo"] | {field: str(number)}
        box.aws("sqs").send_message(QueueUrl=queue.url, MessageBody=json.dumps(letter | {"DDBStreamBatchInfo": batch}))
    ran = queue.replay()
    assert ran.returncode == 1 and "no longer has these changes" in ran.stderr and "did not reach" in ran.stderr
    queue.empty()
