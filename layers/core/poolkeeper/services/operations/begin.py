"""The first state of every machine: take up an admitted operation, or admit a request made in the console."""

import json
import math
from datetime import datetime
from typing import Any

from poolkeeper.domain.errors import Invalid
from poolkeeper.domain.model import Model
from poolkeeper.domain.operation.operation import Operation
from poolkeeper.domain.operation.pool import PoolOperation
from poolkeeper.domain.parsing import parse, read_json
from poolkeeper.domain.pool.requests import Command
from poolkeeper.domain.resolve.file_rules import refuse_inline_secrets
from poolkeeper.services.context import Context
from poolkeeper.services.execution.run import Job, Run
from poolkeeper.services.operations.admit import admit
from poolkeeper.services.planning.request import Action, Execution, Request


class Start(Model):
    action: Action
    execution: str
    started_at: datetime
    input: Any


class Beginning(Model):
    type: str
    job: Job | None = None
    seconds: int = 0
    aside: bool = False  # The work takes no lock. Running executions read this key, so it keeps its name.


def begin(context: Context, start: Start) -> Beginning:
    document = read_json(json.dumps(start.input).encode())
    if set(document) == {"cluster", "operationId"}:
        operation: object = context.require_operation(str(document["cluster"]), str(document["operationId"]))
    else:
        operation = admit(context, _request(start, parse(Command, document)))
    if not isinstance(operation, Operation):
        return Beginning(type="nothing")

    job = Job(cluster=operation.cluster, operation_id=operation.id, execution=start.execution)
    run = Run.of(context, job)
    run.operation.start()
    run.save()
    seconds = max(0, math.ceil(operation.not_before - run.now))
    unlocked = isinstance(operation, PoolOperation) and operation.unlocked is not None
    return Beginning(type=operation.type, job=job, seconds=seconds, aside=unlocked)


def _request(start: Start, command: Command) -> Request:
    if command.action not in (None, start.action):
        raise Invalid.of("action", f"this state machine can only {start.action}")
    key = f"execution {start.execution} {start.started_at.isoformat()}"
    return command_request(start.action, command, start.execution, key, Execution(start.execution, start.started_at))


def command_request(
    action: Action, command: Command, requested_by: str, key: str, execution: Execution | None = None
) -> Request:
    body = command.body or {}
    refuse_inline_secrets(body)
    if action == "apply" and body.get("prune") is True:
        action = "prune"  # whoever may use these two doors may delete already
    if action == "create" and command.node_pool:
        if body.get("nodePools") or body.get("name") not in (None, "", command.node_pool):
            raise Invalid.of("nodePool", "differs from what the body names")
        body = {**body, "name": command.node_pool}
    return Request(action, command.cluster, requested_by, command.node_pool, body, key, execution=execution)
