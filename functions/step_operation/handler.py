"""The steps that concern the operation itself: parking it, recording a failure, following a batch, ending it."""

from typing import Any

from aws_lambda_powertools.utilities.typing import LambdaContext

from poolkeeper.domain.operation.parent import Batch
from poolkeeper.runtime.logs import logger
from poolkeeper.runtime.steps import run_step
from poolkeeper.services.operations.children import advance_batch, park
from poolkeeper.services.operations.failure import record_failure
from poolkeeper.services.operations.finish import finish


@logger.inject_lambda_context(clear_state=True)
def handler(event: dict[str, Any], _: LambdaContext) -> dict[str, Any]:
    match event["step"]:
        case "park":
            return run_step(event, lambda run: park(run, event["token"]))
        case "record-failure":
            error, cause = event["caught"].get("Error", ""), event["caught"].get("Cause", "")
            return run_step(event, lambda run: record_failure(run, error, cause, event["caughtAt"]))
        case "follow-children":
            return run_step(event, lambda run: advance_batch(run.on(Batch)))
        case "finish":
            return run_step(event, finish, even_if_finished=True)
    raise ValueError(f"There is no step {event['step']}")
