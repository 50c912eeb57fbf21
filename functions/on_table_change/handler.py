"""The table's stream: publishes the status changes of pools and operations, and keeps the pools' timers."""

from typing import Any

from aws_lambda_powertools.utilities.typing import LambdaContext

from poolkeeper.runtime.logs import logger, record_metrics
from poolkeeper.runtime.wiring import wiring
from poolkeeper.services.scaling.timers import follow_pool
from poolkeeper.services.triggers.announce import announce


@logger.inject_lambda_context(clear_state=True)
def handler(event: dict[str, Any], _: LambdaContext) -> dict[str, Any]:
    for record in event["Records"]:
        try:
            follow_pool(wiring(), record["dynamodb"])
            record_metrics(announce(wiring(), record["eventID"], record["dynamodb"]))
        except Exception:
            logger.exception("A change was not published")
            # The stream resumes at this record, which keeps each item's changes in order.
            return {"batchItemFailures": [{"itemIdentifier": record["dynamodb"]["SequenceNumber"]}]}
    return {"batchItemFailures": []}
