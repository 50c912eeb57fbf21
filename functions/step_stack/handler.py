"""The steps of the stack machine."""

from typing import Any

from aws_lambda_powertools.utilities.typing import LambdaContext

from poolkeeper.runtime.logs import logger
from poolkeeper.runtime.steps import run_step
from poolkeeper.services.execution.converge import await_stack
from poolkeeper.services.operations.stacks import advance_stack


@logger.inject_lambda_context(clear_state=True)
def handler(event: dict[str, Any], _: LambdaContext) -> dict[str, Any]:
    if "token" in event:
        return run_step(event, lambda run: await_stack(run, event["stack"], event["token"]))
    return run_step(event, lambda run: advance_stack(run, event["purpose"]))
