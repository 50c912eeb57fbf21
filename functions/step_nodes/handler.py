"""The step that launches, drains and terminates nodes."""

from typing import Any

from aws_lambda_powertools.utilities.typing import LambdaContext

from poolkeeper.domain.operation.pool import PoolOperation
from poolkeeper.runtime.logs import logger
from poolkeeper.runtime.steps import run_step
from poolkeeper.services.operations.finish import move_nodes_or_finish


@logger.inject_lambda_context(clear_state=True)
def handler(event: dict[str, Any], _: LambdaContext) -> dict[str, Any]:
    return run_step(event, lambda run: move_nodes_or_finish(run.on(PoolOperation)))
