"""Starting a campaign, from any of the three doors."""

import json
import logging

from poolkeeper.aws.errors import is_retryable
from poolkeeper.aws.workflows import execution_arn
from poolkeeper.domain.errors import Conflict, Invalid, Unavailable, WriteConflict
from poolkeeper.domain.fleet.campaign import Campaign
from poolkeeper.domain.fleet.campaign_requests import CampaignRequest
from poolkeeper.domain.ids import digest, operation_id
from poolkeeper.domain.parsing import Document, parse
from poolkeeper.domain.plan.plan import plan_id
from poolkeeper.domain.pool.options import merged_options
from poolkeeper.services.context import Context
from poolkeeper.services.fleet.campaign_planning import CampaignPlanner
from poolkeeper.store.campaigns import has_room_to_finish, like_campaign, write_campaign
from poolkeeper.store.store import Replay
from poolkeeper.store.table import Write

# Idempotency keys are kept by cluster, and no cluster can have this name.
_KEYS = "/campaigns"
# A pause would hold its pool with no one watching, so an unattended campaign's operations fail instead.
_UNATTENDED: Document = {"onFailure": "rollback", "drain": {"failOnError": True}}

log = logging.getLogger(__name__)


def admit_campaign(
    context: Context,
    body: Document,
    by: str,
    key: str | None = None,
    dry_run: bool = False,
    approved_plan: str | None = None,
    execution: str | None = None,
) -> Campaign | None:
    """None means that an unattended request has nothing to do. `execution` was started by hand, and is to carry it."""
    asked = parse(CampaignRequest, body)
    substance = digest(json.dumps(asked.model_dump(mode="json", exclude={"reason"}), sort_keys=True), 40)
    likeness = substance if asked.min_release_age is not None else None
    if not dry_run and (earlier := _admitted_before(context, key, substance, likeness)):
        return earlier
    campaign = _planned(context, asked, by)
    if not has_room_to_finish(campaign):
        raise Invalid.of("stages", "choose more pools than one campaign can keep track of; split it into two")
    if approved_plan not in (None, campaign.plan_id):
        raise Conflict("PlanStale", "The request no longer makes the approved plan. Run the dry run again.")
    if dry_run:
        return campaign
    if likeness and all(target.ended for stage in campaign.stages for target in stage.targets):
        return None
    campaign.likeness, campaign.execution_arn = likeness, execution or execution_of(context, campaign)
    replay = Replay(request_digest=substance, operation_id=campaign.id)
    try:
        save_campaign(context, campaign, *([context.store.remember(_KEYS, key, replay)] if key else []))
    except WriteConflict:
        if earlier := _admitted_before(context, key, substance, likeness):
            return earlier
        raise Unavailable("Contended", "Another request changed the same records. Send this one again.") from None
    if not execution:
        start_execution(context, campaign)
    return campaign


def _admitted_before(context: Context, key: str | None, substance: str, likeness: str | None) -> Campaign | None:
    if replay := key and context.store.replay(_KEYS, key):
        if replay.request_digest != substance:
            message = f"was used for another request, which became campaign {replay.operation_id}"
            raise Invalid.of("Idempotency-Key", message, "IdempotencyKeyReused")
        return context.require_campaign(replay.operation_id)
    return like_campaign(context.store.table, likeness) if likeness else None


def _planned(context: Context, asked: CampaignRequest, by: str) -> Campaign:
    now, options = context.clock.timestamp(), asked.options.wire() if asked.options else {}
    stages = (planner := CampaignPlanner(context, asked, now)).plan()
    options = merged_options({"inWindow": True} | (_UNATTENDED if asked.min_release_age is not None else {}), options)
    return Campaign(
        id=operation_id(now),
        plan_id=plan_id(asked.version, planner.releases, options, [stage.wire() for stage in stages]),
        image=asked.image,
        kubernetes_version=asked.version,
        releases=planner.releases,
        options=options,
        warnings=planner.warnings,
        requested_by=by,
        reason=asked.reason or None,
        created_at=now,
        stages=stages,
    )


def save_campaign(context: Context, campaign: Campaign, *also: Write) -> None:
    write_campaign(context.store.table, campaign, context.settings.retention_days, also)


def execution_of(context: Context, campaign: Campaign) -> str:
    return execution_arn(f"{context.settings.state_machine_prefix}run-campaign", f"{campaign.id}-{campaign.executions}")


def name_next_execution(context: Context, campaign: Campaign) -> None:
    """Once this is stored, the earlier execution ends at its next step."""
    campaign.executions, campaign.is_idle = campaign.executions + 1, False
    campaign.execution_arn = execution_of(context, campaign)


def start_execution(context: Context, campaign: Campaign) -> None:
    try:
        context.workflows.start_campaign(campaign.execution_arn, campaign.id)
    except Exception as error:
        # The campaign is stored, and the sweeper starts what is missing.
        log.warning("Could not start campaign %s: %s", campaign.id, error, exc_info=not is_retryable(error))
