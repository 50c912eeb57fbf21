"""The event door: a Node Pool Command on Poolkeeper's bus."""

from typing import Any

from aws_lambda_powertools.utilities.typing import LambdaContext

from poolkeeper.runtime.logs import logger
from poolkeeper.runtime.wiring import wiring
from poolkeeper.services.triggers.commands import handle_command


@logger.inject_lambda_context(clear_state=True)
def handler(event: dict[str, Any], _: LambdaContext) -> None:
    logger.append_keys(event_id=event["id"], event_account=event["account"], event_source=event["source"])
    logger.info("A command arrived")
    wiring().acting_for("command")
    handle_command(wiring(), event["id"], event["account"], event["detail"])
