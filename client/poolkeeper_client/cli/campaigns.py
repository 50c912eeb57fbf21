"""`poolkeeper campaign`."""

import uuid
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

import typer

from poolkeeper_client.campaign_bodies import CampaignRequest
from poolkeeper_client.cli import campaign_views as views
from poolkeeper_client.cli.arguments import CampaignId, IdempotencyKey, Limit, NoWait, Reason, Yes
from poolkeeper_client.cli.connection import Connection
from poolkeeper_client.cli.documents import Document, read_source
from poolkeeper_client.cli.failures import Failure
from poolkeeper_client.cli.grouping import command, group
from poolkeeper_client.cli.option_flags import HealthFlags
from poolkeeper_client.cli.overlay import listed, overlay
from poolkeeper_client.cli.terminal import show_json, tell
from poolkeeper_client.cli.times import seconds
from poolkeeper_client.cli.work import WorkFlags, confirm, in_doubt
from poolkeeper_client.errors import PoolkeeperError, UsageError

if TYPE_CHECKING:
    from poolkeeper_client.calls import Terms
    from poolkeeper_client.models import Campaign

app = group("Take one release, or one Kubernetes version, through stages of clusters.")

_FAILURES = {"RUNNING": "AwaitingApproval", "PAUSED": "CampaignPaused", "CANCELLED": "CampaignCancelled"}


@command(app, "start")
def start(
    *,
    file: Annotated[
        Path,
        typer.Option(
            "--file", "-f", metavar="FILE", help="The stages, as YAML or JSON; - for stdin. Flags override it."
        ),
    ],
    image: Annotated[
        str | None, typer.Option("--image", metavar="IMAGE", help="latest, release:NAME or ssm:PARAMETER.")
    ] = None,
    version: Annotated[str | None, typer.Option(metavar="1.NN", help="Upgrade the clusters instead.")] = None,
    min_release_age: Annotated[
        int | None, typer.Option(metavar="DURATION", parser=seconds, help="Take the newest release that is this old.")
    ] = None,
    options: HealthFlags,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the plan and change nothing.")] = False,
    plan: Annotated[
        str | None, typer.Option(metavar="ID", help="Carry out the plan of a dry run without asking, or refuse.")
    ] = None,
    idempotency_key: IdempotencyKey = None,
    no_wait: NoWait = False,
    yes: Yes = False,
    reason: Reason = None,
    api: Connection,
) -> None:
    """Start a campaign. Shows the plan and asks first."""
    WorkFlags(dry_run, plan).check(api)
    source = read_source(file, CampaignRequest)
    document = overlay(_with_goal(source.document, image, version), {"minReleaseAge": min_release_age})
    body = cast(CampaignRequest, options.over(document))
    if asking := dry_run or not (yes or plan):
        with source.locating():
            planned = api.client.plan_campaign(body)
        if dry_run:
            return api.show(planned, views.show_plan)
        views.show_plan(planned, tell)
        if views.has_work(planned):
            confirm("Start this campaign?", f"Add --yes, or --plan {planned.plan_id} to carry out this plan.")
        plan = planned.plan_id
    key = str(uuid.uuid4()) if idempotency_key is None else idempotency_key
    terms: Terms = {"plan": plan, "idempotency_key": key, "reason": reason}
    with source.locating(), in_doubt(api.command("campaign", "list"), key, plan):
        campaign = api.client.start_campaign(body, **terms)
    if not campaign:
        tell("No pool is behind a release of that age, so no campaign was started.")
        return show_json({}) if api.output == "json" else None
    if not asking:
        views.show_plan(campaign, tell)
    return _see_through(campaign, api, not no_wait)


def _with_goal(document: Document, image: str | None, version: str | None) -> Document:
    """A flag for the image or the version takes the place of whichever of them the file has."""
    given = {name: value for name, value in (("image", image), ("version", version)) if value is not None}
    if len(given) > 1 or "" in given.values():
        raise UsageError("Give one of --image and --version, with a value.")
    if given:
        return {name: value for name, value in document.items() if name not in ("image", "version")} | given
    return document


@command(app, "list")
def list_campaigns(*, limit: Limit = 50, api: Connection) -> None:
    """List campaigns, newest first."""
    found = list(islice(api.client.list_campaigns(), limit + 1 if limit else None))
    api.show_list("campaigns", found[: limit or None], views.row, "There are no campaigns.")
    if 0 < limit < len(found):
        tell(f"These are the newest {limit}; --limit 0 shows all.")


@command(app, "get")
def get(campaign: CampaignId, api: Connection) -> None:
    """Show a campaign's stages and targets, and who steered it."""
    found = api.client.get_campaign(campaign)
    api.show(found, views.show_campaign)
    if api.output == "text":
        views.next_commands(found, api)


@command(app, "watch")
def watch(campaign: CampaignId, api: Connection) -> None:
    """Follow a campaign until it ends, pauses or awaits an approval."""
    _see_through(api.client.get_campaign(campaign), api)


@command(app, "approve")
def approve(
    campaign: CampaignId,
    *,
    stage: Annotated[str, typer.Option(metavar="NAME", help="The stage that awaits it.")],
    reason: Reason = None,
    no_wait: NoWait = False,
    api: Connection,
) -> None:
    """Let a stage start that awaits an approval."""
    _see_through(api.client.approve_campaign(campaign, stage, reason=reason), api, not no_wait)


@command(app, "pause")
def pause(campaign: CampaignId, *, reason: Reason = None, api: Connection) -> None:
    """Pause a campaign. Its running operations pause before their next eviction."""
    _see_through(api.client.pause_campaign(campaign, reason=reason), api, wait=False, wanted="PAUSED")


@command(app, "resume")
def resume(
    campaign: CampaignId,
    *,
    skip: Annotated[
        list[str] | None,
        typer.Option(metavar="CLUSTER[/POOL]", help="Leave out a target that waits or has failed. Repeatable."),
    ] = None,
    skip_failed: Annotated[bool, typer.Option("--skip-failed", help="Leave out all that have failed.")] = False,
    reason: Reason = None,
    no_wait: NoWait = False,
    api: Connection,
) -> None:
    """Resume a paused campaign. What has failed is tried again, unless you skip it."""
    if skip and (skip_failed or not listed(skip)):
        raise UsageError("Give either --skip with a target, or --skip-failed.")
    resumed = api.client.resume_campaign(campaign, skip=listed(skip) or skip_failed, reason=reason)
    _see_through(resumed, api, not no_wait)


@command(app, "cancel")
def cancel(
    campaign: CampaignId,
    *,
    rollback: Annotated[bool, typer.Option("--rollback", help="Also return its pools to their images.")] = False,
    reason: Reason = None,
    no_wait: NoWait = False,
    api: Connection,
) -> None:
    """Cancel a campaign and its running operations."""
    cancelled = api.client.cancel_campaign(campaign, rollback=rollback, reason=reason)
    _see_through(cancelled, api, not no_wait, wanted="CANCELLED")


def _see_through(campaign: "Campaign", api: Connection, wait: bool = True, wanted: str = "SUCCEEDED") -> None:
    """Shows the result, or raises Failure. The status `wanted` counts as success."""
    if wait and not campaign.at_rest:
        campaign = _follow(campaign, api)
    # One that awaits an approval is RUNNING, which is all that a caller who does not wait has asked for.
    is_fine = campaign.status in (wanted, "SUCCEEDED", *(() if wait else ("PENDING", "RUNNING")))
    (api.show if is_fine else api.show_unless_json)(campaign, views.outcome)
    views.next_commands(campaign, api)
    if not is_fine:
        code = _FAILURES.get(campaign.status, "CampaignFailed")
        raise Failure(code, views.headline(campaign), shown=True, campaign=campaign.wire())


def _follow(campaign: "Campaign", api: Connection) -> "Campaign":
    from poolkeeper_client.cli.campaign_progress import follow_campaign

    goes_on = f"The campaign goes on. To follow it: {api.command('campaign', 'watch', campaign.id)}"
    try:
        tell(views.title(campaign), "bold")
        return follow_campaign(api.client.watch_campaign(campaign))
    except KeyboardInterrupt:
        tell()  # past the terminal's ^C
        failure = Failure("Interrupted", goes_on, campaign=campaign.wire())
        failure.add_note(f"To pause it: {api.command('campaign', 'pause', campaign.id)}")
        raise failure from None
    except PoolkeeperError as error:
        error.add_note(goes_on)
        raise
