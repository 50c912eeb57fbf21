"""The real services on a real table, with CloudFormation and Step Functions scripted, to stage one race at a time."""

import uuid
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

import yaml

from poolkeeper.aws.cloudformation import Stack, StackEvent
from poolkeeper.services.context import Context
from poolkeeper.services.settings import Settings
from poolkeeper.store.store import Store
from poolkeeper.store.table import Table

STACK_ID = "arn:aws:cloudformation:eu-west-1:111122223333:stack/group/new"
MACHINES = "arn:aws:states:eu-west-1:111122223333:stateMachine:poolkeeper-"
SETTINGS = Settings(
    aws_region="eu-west-1",
    deployment="poolkeeper",
    table_name="",
    event_bus_name="",
    state_machine_prefix=MACHINES,
    function_roles="",
    stack_role_arn="",
    node_poll_seconds=1,
    boot_poll_seconds=1,
    stack_poll_seconds=1,
    change_set_poll_seconds=1,
    abort_grace_seconds=60,
    sweep_age_seconds=0,
    max_stack_operations=10,
    retention_days=90,
)


def stack(status, stack_id=STACK_ID):
    return Stack(stack_id, "group", status, "", {}, False)


@dataclass
class ScriptedStacks:
    known: dict = field(default_factory=lambda: {STACK_ID: stack("UPDATE_COMPLETE")})
    deployed: dict = field(default_factory=dict)
    history: list = field(default_factory=list)
    proposed: object = None
    calls: list = field(default_factory=list)
    after_describe: object = None

    def describe(self, name_or_id):
        found = self.known.get(name_or_id)
        if interruption := self.after_describe:
            self.after_describe = None
            interruption()
        return found

    def happened(self, status, token):
        self.history.insert(0, StackEvent(datetime.now(UTC), "group", status, "", token, of_stack=True))

    def template(self, _):
        return self.deployed

    def events(self, _):
        return iter(self.history)

    def change_set(self, *_):
        return self.proposed

    def first_failure(self, _):
        return "Group: no"

    def __getattr__(self, mutation):
        return lambda *arguments: self.calls.append((mutation, arguments[-1]))


@dataclass
class ScriptedWorkflows:
    statuses: dict = field(default_factory=dict)
    woken: list = field(default_factory=list)
    started: list = field(default_factory=list)

    def wake(self, token):
        self.woken.append(token)

    def status(self, arn):
        return self.statuses.get(arn)

    def start(self, arn, *_):
        self.started.append(arn)


class ScriptedContext(Context):
    workflows = None

    def __init__(self, dynamodb):
        properties = yaml.load(Path("template.yaml").read_text(), yaml.BaseLoader)["Resources"]["Table"]["Properties"]
        layout = ("BillingMode", "AttributeDefinitions", "KeySchema", "GlobalSecondaryIndexes")
        name = f"scripted-{uuid.uuid4().hex}"
        dynamodb.create_table(TableName=name, **{key: properties[key] for key in layout})
        super().__init__(SETTINGS.model_copy(update={"table_name": name}), session=None)
        self.store = Store(Table(dynamodb, name, self.clock), SETTINGS.retention_days)
        self.cloudformation, self.workflows = ScriptedStacks(), ScriptedWorkflows()

    def aws(self, _):
        return SimpleNamespace(stacks=self.cloudformation)
