"""The first state of every operation, and the console door."""

from typing import Any

from aws_lambda_powertools.utilities.typing import LambdaContext

from poolkeeper.runtime.logs import logger
from poolkeeper.runtime.steps import named_errors
from poolkeeper.runtime.wiring import wiring
from poolkeeper.services.operations.begin import Start, begin


@logger.inject_lambda_context(clear_state=True)
def handler(event: dict[str, Any], _: LambdaContext) -> dict[str, Any]:
    wiring().acting_for("console")
    with named_errors():
        return begin(wiring(), Start.model_validate(event)).wire()
