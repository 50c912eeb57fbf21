"""CloudFormation says that one of our stacks changed."""

from typing import Any

from aws_lambda_powertools.utilities.typing import LambdaContext

from poolkeeper.runtime.logs import logger
from poolkeeper.runtime.wiring import wiring
from poolkeeper.services.triggers.stack_events import receive


@logger.inject_lambda_context(clear_state=True)
def handler(event: dict[str, Any], _: LambdaContext) -> None:
    wiring().acting_for("stack-event")
    # The status in the event may be late or repeated, so only the stack's id is taken from it.
    receive(wiring(), event["account"], event["detail"].get("stack-id"))
