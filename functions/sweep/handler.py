"""The sweeper: on its schedule, and whenever an execution ends badly."""

from typing import Any

from aws_lambda_powertools.utilities.typing import LambdaContext

from poolkeeper.runtime.logs import logger
from poolkeeper.runtime.wiring import wiring
from poolkeeper.services.triggers.sweep import on_execution_end, sweep


@logger.inject_lambda_context(clear_state=True)
def handler(event: dict[str, Any], _: LambdaContext) -> None:
    wiring().acting_for("sweep")
    if event.get("source") == "aws.states":
        on_execution_end(wiring(), event["detail"]["executionArn"])
    else:
        sweep(wiring())
