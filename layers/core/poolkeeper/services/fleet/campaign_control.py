"""Approving, pausing, resuming and cancelling a campaign. Each is one write, and a new execution that acts on it."""

import json
import random
from collections.abc import Callable

from poolkeeper.domain.errors import Conflict, Invalid, Unavailable, WriteConflict
from poolkeeper.domain.fleet.campaign import Campaign, CampaignAction, CampaignControl, Target
from poolkeeper.domain.fleet.campaign_requests import ApproveRequest, ResumeCampaignRequest
from poolkeeper.domain.model import Reasoned
from poolkeeper.domain.operation.operation import Abort
from poolkeeper.domain.plan.plan import shortened
from poolkeeper.domain.pool.requests import CancelRequest
from poolkeeper.services.context import Context
from poolkeeper.services.fleet.campaign_admission import name_next_execution, save_campaign, start_execution
from poolkeeper.store.campaigns import read_campaign

_ATTEMPTS = 10
_CONTROLS_KEPT = 50


def approve_stage(context: Context, campaign_id: str, asked: ApproveRequest, by: str) -> Campaign:
    def change(campaign: Campaign) -> bool:
        if not (stage := next((stage for stage in campaign.stages if stage.name == asked.stage), None)):
            raise Invalid.of("stage", f"is not one of {', '.join(stage.name for stage in campaign.stages)}")
        if stage.approved_by:
            return False
        # An approval vouches for what the earlier stages have shown, so none is taken ahead of them.
        if stage.status != "AWAITING_APPROVAL":
            raise Conflict("NotAwaitingApproval", f"Stage {stage.name} is {stage.status}, and awaits no approval now.")
        stage.approved_by, stage.status = by, "RUNNING"
        return True

    return _change(context, campaign_id, "approve", asked, by, change)


def pause_campaign(context: Context, campaign_id: str, asked: Reasoned, by: str) -> Campaign:
    def change(campaign: Campaign) -> bool:
        if campaign.stops_operations:
            return False
        campaign.pause(f"{by} asked for it.", stops_operations=True)
        return True

    return _change(context, campaign_id, "pause", asked, by, change)


def resume_campaign(context: Context, campaign_id: str, asked: ResumeCampaignRequest, by: str) -> Campaign:
    """Failures beyond those that are tolerated are tried again. A target that waits can be skipped at any time."""

    def change(campaign: Campaign) -> bool:
        if campaign.status != "PAUSED" and not asked.skip:
            return False
        stage = campaign.stage
        for target in _to_skip(campaign, asked.skip):
            target.show("SKIPPED", f"{by} skipped it." + (f" {target.reason}" if target.reason else ""))
        for target in stage.failures if stage and len(stage.failures) > stage.tolerated_failures else []:
            target.show("WAITING")
            target.attempt, target.is_claimed = target.attempt + 1, False
        campaign.status, campaign.status_message, campaign.stops_operations = "RUNNING", "Resuming", False
        return True

    return _change(context, campaign_id, "resume", asked, by, change)


def _to_skip(campaign: Campaign, skip: bool | list[str] | None) -> list[Target]:
    stages = [stage for stage in campaign.stages if not stage.ended]
    failed = [target for stage in stages for target in stage.failures]
    if not isinstance(skip, list):
        return failed if skip else []
    open_targets = [*failed, *(target for stage in stages for target in stage.targets if target.status == "WAITING")]
    known = {name for target in open_targets for name in (target.cluster, str(target))}
    Invalid.raise_for(("skip", f"{name} is no target that waits or has failed") for name in skip if name not in known)
    return [target for target in open_targets if target.cluster in skip or str(target) in skip]


def cancel_campaign(context: Context, campaign_id: str, asked: CancelRequest, by: str) -> Campaign:
    def change(campaign: Campaign) -> bool:
        if asked.rollback and campaign.kubernetes_version:
            raise Invalid.of("rollback", "cannot be done for a version, because Poolkeeper never downgrades a cluster")
        if campaign.abort and campaign.status != "PAUSED" and (campaign.rolls_back or not asked.rollback):
            return False
        # To cancel a rollback that was paused is to give up on it.
        for stage in (stage for stage in campaign.stages if stage.undoes and not asked.rollback):
            for target in (target for target in stage.targets if target.status == "WAITING"):
                target.show("SKIPPED", f"{by} cancelled the rollback.")
        campaign.abort = campaign.abort or Abort(status="CANCELLED", message=f"Cancelled by {by}.")
        campaign.rolls_back |= bool(asked.rollback)
        campaign.status, campaign.status_message, campaign.stops_operations = "RUNNING", "Cancelling", False
        return True

    return _change(context, campaign_id, "cancel", asked, by, change)


def _change(
    context: Context,
    campaign_id: str,
    action: CampaignAction,
    asked: Reasoned,
    by: str,
    change: Callable[[Campaign], bool],
) -> Campaign:
    for _ in range(_ATTEMPTS):
        if (campaign := context.require_campaign(campaign_id)).finished:
            raise Conflict("CampaignEnded", f"Campaign {campaign.id} has ended as {campaign.status}.")
        if not change(campaign):
            return campaign
        more = {name: value for name, value in asked.wire().items() if name != "reason"}
        detail, at = shortened(json.dumps(more), 500) if more else None, context.clock.timestamp()
        recorded = CampaignControl(at=at, action=action, by=by, reason=asked.reason or None, detail=detail)
        campaign.controls = [*campaign.controls, recorded][-_CONTROLS_KEPT:]
        if _hand_over(context, campaign):
            return campaign
        context.clock.sleep(random.uniform(0, 0.1))
    raise Unavailable("Contended", "The campaign keeps changing. Send the request again.")


def recover_campaign(context: Context, campaign_id: str) -> None:
    """For the sweeper. Whoever stops a campaign's execution in the console means to stop the campaign."""
    campaign = read_campaign(context.store.table, campaign_id)
    if not campaign or campaign.finished or campaign.is_idle:
        return
    if not (status := context.workflows.status(campaign.execution_arn)):
        start_execution(context, campaign)
    elif status not in ("RUNNING", "PENDING_REDRIVE"):
        if status != "SUCCEEDED" and campaign.status != "PAUSED":
            campaign.pause(f"Its execution {campaign.execution_arn} ended as {status}.", status == "ABORTED")
        _hand_over(context, campaign)


def _hand_over(context: Context, campaign: Campaign) -> bool:
    """Returns False if the campaign has changed since it was read."""
    name_next_execution(context, campaign)
    campaign.not_before = context.clock.now() + context.settings.abort_grace_seconds
    try:
        save_campaign(context, campaign)
    except WriteConflict:
        return False
    start_execution(context, campaign)
    return True
