import json
import shlex
import subprocess
import sys
import uuid
from contextlib import ExitStack

import pytest

from tests.permissions.recording import recording
from tests.support.account.plugin import chosen_box


def pytest_collection_modifyitems(items):
    """The longest files first, so that no worker is left alone with one at the end."""
    items.sort(key=lambda item: -item.path.stat().st_size if item.path.parent.name == "e2e" else 0)


@pytest.fixture(scope="session")
def shared_box(request, tmp_path_factory):
    with ExitStack() as running:
        with recording():
            box = running.enter_context(chosen_box(request.config, tmp_path_factory.mktemp("sandbox")))
        yield box


@pytest.fixture(scope="module", autouse=True)
def recorded_calls():
    """Sandboxes that a test starts for itself are under the permissions check too."""
    with recording():
        yield


@pytest.fixture
def box(shared_box):
    yield shared_box
    shared_box.reset()


@pytest.fixture
def cli(box):
    def run(line, code=0, stdin=""):
        command = [sys.executable, "-m", "poolkeeper_client", *shlex.split(line)]
        ran = subprocess.run(command, env=box.environment, input=stdin, capture_output=True, text=True, timeout=300)
        assert ran.returncode == code, ran.stdout + ran.stderr
        return json.loads(ran.stdout) if "-o json" in line else ran.stdout + ran.stderr

    return run


@pytest.fixture
def published(box):
    """Returns the details of one type of event on the bus, so far."""
    name, bus, seen = f"tap-{uuid.uuid4().hex[:8]}", box.outputs["EventBusName"], []
    sqs, events = box.aws("sqs"), box.aws("events")
    url = sqs.create_queue(QueueName=name)["QueueUrl"]
    arn = sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["QueueArn"])["Attributes"]["QueueArn"]
    allow = {
        "Effect": "Allow",
        "Principal": {"Service": "events.amazonaws.com"},
        "Action": "sqs:SendMessage",
        "Resource": arn,
    }
    sqs.set_queue_attributes(QueueUrl=url, Attributes={"Policy": json.dumps({"Statement": [allow]})})
    events.put_rule(Name=name, EventBusName=bus, EventPattern='{"source": ["poolkeeper"]}')
    events.put_targets(Rule=name, EventBusName=bus, Targets=[{"Id": "tap", "Arn": arn}])

    def details(kind):
        while messages := sqs.receive_message(QueueUrl=url, MaxNumberOfMessages=10, VisibilityTimeout=3600).get(
            "Messages"
        ):
            seen.extend(json.loads(message["Body"]) for message in messages)
        return [event["detail"] for event in seen if event["detail-type"] == kind]

    yield details
    events.remove_targets(Rule=name, EventBusName=bus, Ids=["tap"])
