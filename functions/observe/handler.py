"""The background pass over every pool."""

from typing import Any

from aws_lambda_powertools.utilities.typing import LambdaContext

from poolkeeper.runtime.logs import logger, record_metrics
from poolkeeper.runtime.wiring import wiring
from poolkeeper.services.fleet.observer import observe_fleet


@logger.inject_lambda_context(clear_state=True)
def handler(event: dict[str, Any], _: LambdaContext) -> None:
    wiring().acting_for("observe")
    record_metrics(observe_fleet(wiring()))
