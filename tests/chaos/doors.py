"""The three doors. Each takes a request and answers with its operation's id, or None if none was made."""

import json
import threading
import time
import uuid
from contextlib import contextmanager
from dataclasses import dataclass
from urllib.parse import urlencode

from tests.support.box import CLUSTER, ENDED, POOLS

POLL_SECONDS = 0.4
PATIENCE_SECONDS = 240


def polls(what, seconds=PATIENCE_SECONDS):
    """Paces a loop, more gently than `until` does: the sandboxes need the cores. `what` may be a function."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        yield
        time.sleep(POLL_SECONDS)
    raise AssertionError(f"gave up after {seconds} s waiting for {what() if callable(what) else what}")


@dataclass(frozen=True)
class Request:
    action: str
    pool: str | None
    body: dict

    @property
    def command(self):
        return {"cluster": "demo", "body": self.body} | ({"nodePool": self.pool} if self.pool else {})


class Doors:
    def __init__(self, box):
        self._box = box
        self._lock = threading.Lock()
        self._announced, self._rejected, self._dead_letters = set(), {}, {}
        self._hooks, self._queue = set(), None
        self.replayed = 0
        for service in ("events", "sqs", "stepfunctions", "lambda", "autoscaling", "dynamodb"):
            box.aws(service)  # making a client is not safe in threads

    @contextmanager
    def listening(self):
        """Subscribes to the bus, as a consumer of the published events would."""
        sqs, events = self._box.aws("sqs"), self._box.aws("events")
        name, bus = f"chaos-{uuid.uuid4().hex}", self._box.outputs["EventBusName"]
        self._queue = sqs.create_queue(QueueName=name)["QueueUrl"]
        arn = sqs.get_queue_attributes(QueueUrl=self._queue, AttributeNames=["QueueArn"])["Attributes"]["QueueArn"]
        allow = {"Effect": "Allow", "Principal": {"Service": "events.amazonaws.com"}, "Action": "sqs:SendMessage"}
        policy = {"Version": "2012-10-17", "Statement": [allow | {"Resource": arn}]}
        sqs.set_queue_attributes(QueueUrl=self._queue, Attributes={"Policy": json.dumps(policy)})
        kinds = ["Operation Status Change", "Node Pool Command Rejected", "Node Hook"]
        pattern = {"source": ["poolkeeper"], "detail-type": kinds}
        events.put_rule(Name=name, EventBusName=bus, EventPattern=json.dumps(pattern))
        events.put_targets(Rule=name, EventBusName=bus, Targets=[{"Id": "queue", "Arn": arn}])
        try:
            yield self
        finally:
            events.remove_targets(Rule=name, EventBusName=bus, Ids=["queue"])
            events.delete_rule(Name=name, EventBusName=bus)
            sqs.delete_queue(QueueUrl=self._queue)

    def announced(self):
        with self._lock:
            for event in self._take(self._queue):
                detail = event["detail"]
                if event["detail-type"] == "Node Pool Command Rejected":
                    self._rejected[detail["eventId"]] = detail
                elif event["detail-type"] == "Node Hook":
                    self._hooks.add(detail["id"])
                elif detail["status"] in ENDED:
                    self._announced.add((detail["id"], detail["status"]))
            return set(self._announced)

    def hooks_announced(self):
        self.announced()
        return self._hooks

    def https(self, request, key=None):
        pool = f"{POOLS}/{request.pool}"
        drain = request.body.get("options", {}).get("drain", {})
        query = urlencode({"drainTimeout": drain["timeout"]} if drain else {})
        method, path, body = {
            "create": ("POST", POOLS, request.body),
            "update": ("PATCH", pool, request.body),
            "repair": ("POST", f"{pool}/repair", request.body),
            "delete": ("DELETE", f"{pool}?{query}".rstrip("?"), None),
        }[request.action]
        status, reply = self._box.api(method, path, body, key or str(uuid.uuid4()))
        assert status in (202, 204, 409), f"{method} {path} answered {status}: {reply}"
        return reply["operation"]["id"] if status == 202 else None

    def event(self, request):
        entry = {
            "EventBusName": self._box.outputs["EventBusName"],
            "Source": "chaos",
            "DetailType": "Node Pool Command",
            "Detail": json.dumps(request.command | {"action": request.action}),
        }
        event_id = self._box.aws("events").put_events(Entries=[entry])["Entries"][0]["EventId"]
        # Deleting a pool that is gone has no answer at this door.
        for _ in polls(f"an answer to command {event_id}"):
            self.announced()
            gone = request.action == "delete" and self._box.api("GET", f"{POOLS}/{request.pool}")[0] == 404
            if found := self._requested_by(event_id):
                return found
            if problem := self._rejected.get(event_id):
                assert problem["status"] == 409, f"command {event_id} was rejected: {problem}"
            if problem or gone:
                return None
            self._replay_if_dead(event_id)
        return None

    def console(self, request):
        states = self._box.aws("stepfunctions")
        machine = self._box.outputs[f"{request.action.capitalize()}NodePoolStateMachineArn"]
        arn = states.start_execution(stateMachineArn=machine, input=json.dumps(request.command))["executionArn"]
        for _ in polls(f"an answer from execution {arn}"):
            execution = states.describe_execution(executionArn=arn)
            if found := self._requested_by(arn):
                return found
            if execution["status"] != "RUNNING":
                refused = execution.get("error") == "RequestRefused"
                assert refused or execution["status"] == "SUCCEEDED", f"{arn} failed: {execution.get('cause')}"
                return None
        return None

    def _requested_by(self, sender):
        newest = self._box.get(f"{CLUSTER}/operations?limit=6")["operations"]
        return next((o["id"] for o in newest if sender in o["requestedBy"] and "parent" not in o), None)

    def _replay_if_dead(self, event_id):
        """A command whose function died on every attempt waits in a queue for its operator."""
        with self._lock:
            for letter in self._take(self._box.outputs["FailedInvocationsQueueUrl"]):
                self._dead_letters[letter.get("requestPayload", {}).get("id")] = letter
            if letter := self._dead_letters.pop(event_id, None):
                self.replayed += 1
                self._box.aws("lambda").invoke(
                    FunctionName=letter["requestContext"]["functionArn"].removesuffix(":$LATEST"),
                    InvocationType="Event",
                    Payload=json.dumps(letter["requestPayload"]),
                )

    def _take(self, queue):
        sqs = self._box.aws("sqs")
        while messages := sqs.receive_message(QueueUrl=queue, MaxNumberOfMessages=10).get("Messages"):
            receipts = [{"Id": str(n), "ReceiptHandle": m["ReceiptHandle"]} for n, m in enumerate(messages)]
            sqs.delete_message_batch(QueueUrl=queue, Entries=receipts)
            yield from (json.loads(message["Body"]) for message in messages)
