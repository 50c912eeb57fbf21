"""The steps of a campaign."""

from typing import Any

from aws_lambda_powertools.utilities.typing import LambdaContext

from poolkeeper.runtime.logs import logger
from poolkeeper.runtime.steps import named_errors
from poolkeeper.runtime.wiring import wiring
from poolkeeper.services.fleet.campaign_steps import begin_campaign, take_campaign_step


@logger.inject_lambda_context(clear_state=True)
def handler(event: dict[str, Any], _: LambdaContext) -> dict[str, Any]:
    logger.append_keys(campaign_id=event.get("campaignId"))
    wiring().acting_for(event.get("campaignId", "campaign"))
    with named_errors():
        if "input" in event:
            return {"campaignId": begin_campaign(wiring(), event["input"], event["execution"])}
        return take_campaign_step(wiring(), event["campaignId"], event["execution"], event["steps"]).wire()
