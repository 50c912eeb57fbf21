"""Admitting the operation of one target of a campaign, or saying why it waits, and following that operation."""

from poolkeeper.aws.errors import AWS_FAILURES
from poolkeeper.domain.cluster.records import Cluster
from poolkeeper.domain.errors import NotFound, Refusal, Unavailable, Unreachable
from poolkeeper.domain.fleet.campaign import Campaign, Stage, Target
from poolkeeper.domain.operation.operation import Operation
from poolkeeper.domain.parsing import Document
from poolkeeper.domain.pool.releases import RELEASE, is_recalled
from poolkeeper.services.context import Context
from poolkeeper.services.execution.holds import cluster_hold
from poolkeeper.services.fleet.campaign_admission import save_campaign
from poolkeeper.services.fleet.campaign_planning import pinned_reason, why_no_roll
from poolkeeper.services.operations.admit import admit
from poolkeeper.services.planning.request import Request

# These pass without anyone changing the campaign.
_PASSING = ("OperationInProgress", "Frozen", "ClusterNotReady")
_POLLS_BETWEEN_LOOKS = 12


class Recalled(Exception):
    """The publisher has withdrawn the campaign's release."""


def requester_of(campaign: Campaign) -> str:
    return f"campaign {campaign.id} of {campaign.requested_by}"


def follow(target: Target, operation: Operation) -> None:
    waits = operation.abort or operation.rests
    target.operation_id = operation.id
    target.show(operation.status, operation.status_message if waits else None)


def find_admitted(context: Context, campaign: Campaign, stage: Stage, target: Target) -> None:
    if replay := context.store.replay(target.cluster, _key(campaign, stage, target)):
        follow(target, context.require_operation(target.cluster, replay.operation_id))


def start(context: Context, campaign: Campaign, stage: Stage, target: Target) -> bool:
    """Afterwards it is under way, has ended, or says for what it waits. Returns whether its whole cluster waits."""
    try:
        cluster = context.require_cluster(target.cluster)
        if why := _why_not_any_more(context, campaign, stage, cluster, target):
            target.show("SKIPPED", why)
        elif hold := cluster_hold(context, cluster, campaign.options["inWindow"] and not stage.undoes):
            _wait(context, target, hold.why, hold.until.timestamp())
            return True
        else:
            if not stage.undoes:
                check_recall(context, cluster, target)
            context.kube(cluster).api.call("GET", "/version")
            if not target.is_claimed:
                target.is_claimed = True
                save_campaign(context, campaign)
            operation = admit(context, _request(campaign, stage, target))
            assert isinstance(operation, Operation)
            follow(target, operation)
            target.image = next(
                (c.after for c in operation.plan.changes if c.field == "image" and target.node_pool), target.image
            )
    except NotFound as gone:
        target.show("SKIPPED", str(gone))
    except Refusal as refusal:
        if isinstance(refusal, Unavailable) or refusal.code in _PASSING:
            _wait(context, target, str(refusal))
        else:
            target.show("FAILED", str(refusal))
    except (Unreachable, *AWS_FAILURES) as error:
        _wait(context, target, f"Cluster {target.cluster} cannot be reached: {error}")
        return True
    return False


def check_recall(context: Context, cluster: Cluster, target: Target) -> None:
    image = context.aws(cluster).catalog().image(target.image) if target.image else None
    if image and is_recalled(image, context.clock.timestamp()):
        raise Recalled(f"{image.name} has been recalled by its publisher")


def _why_not_any_more(
    context: Context, campaign: Campaign, stage: Stage, cluster: Cluster, target: Target
) -> str | None:
    """Weeks may have passed since the campaign was planned."""
    if not target.node_pool:
        return None
    pool = context.require_pool(cluster.name, target.node_pool)
    if stage.undoes:
        changed = pool.spec.image not in (target.previous_image, target.image)
        return (
            f"It has been given another image since, {pool.spec.image}."
            if changed
            else why_no_roll(pool, None, target, False, campaign.created_at)
        )
    if pinned := cluster.applied.pinned_images.get(pool.name):
        return pinned_reason(pinned)
    if pool.spec.image == target.previous_image or (pool.spec.image == target.image and pool.last_rolled):
        return None
    running = context.aws(cluster).catalog().image(pool.spec.image)
    if target.release and running and not running.public:
        return f"It has been given the custom image {running.id} since."
    why = why_no_roll(pool, running, target, campaign.image == "latest", context.clock.timestamp())
    target.previous_image = target.previous_image if why else pool.spec.image
    return why


def _request(campaign: Campaign, stage: Stage, target: Target) -> Request:
    body: Document = {"options": campaign.options | ({"inWindow": False} if stage.undoes else {})}
    by, key = requester_of(campaign), _key(campaign, stage, target)
    if not target.node_pool:
        body |= {"version": campaign.kubernetes_version, "releases": campaign.releases}
        return Request("upgrade", target.cluster, by, None, body, key, reason=campaign.reason)
    # By name, so that a cluster which was upgraded meanwhile gets the release's image for its new version.
    body["image"] = f"{RELEASE}{target.release}" if target.release else target.image
    return Request("update", target.cluster, by, target.node_pool, body, key, reason=campaign.reason)


def _key(campaign: Campaign, stage: Stage, target: Target) -> str:
    return f"campaign {campaign.id} {stage.name} {target} {target.attempt}"


def _wait(context: Context, target: Target, why: str, until: float | None = None) -> None:
    """A freeze may be lifted early, so even a wait with a known end is looked at again."""
    again = context.clock.now() + context.settings.node_poll_seconds * _POLLS_BETWEEN_LOOKS
    target.show("WAITING", why)
    target.not_before = min(again, until or again)
