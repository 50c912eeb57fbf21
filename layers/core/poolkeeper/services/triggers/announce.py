"""Publishing status changes from the table's stream, so that a function's death after its write loses none."""

import logging
from collections.abc import Mapping
from typing import Any

from poolkeeper.aws.errors import AwsError, is_retryable
from poolkeeper.domain import limits
from poolkeeper.domain.cluster.records import Pool
from poolkeeper.domain.fleet.campaign import notification_of_campaign
from poolkeeper.domain.fleet.observation import Observation
from poolkeeper.domain.operation.notifications import Notification, measures_of, notification_of
from poolkeeper.domain.operation.operation import HookNotice, Operation
from poolkeeper.domain.sizes import wire_bytes
from poolkeeper.services.context import Context
from poolkeeper.store import campaigns, hooks, items, observations
from poolkeeper.store.table import decode

log = logging.getLogger(__name__)


def announce(context: Context, change_id: str, change: Mapping[str, Any]) -> dict[str, float]:
    """Returns what to count. `change_id` is the same on every delivery of a change, which tells a duplicate."""
    old, new = decode(change.get("OldImage", {})), decode(change.get("NewImage", {}))
    if old.get("phase") == new.get("phase"):
        return {}
    if (new or old)["sk"].startswith(items.POOL_PREFIX):
        pool = items.read(Pool, new or old)
        detail = {
            "cluster": pool.cluster,
            "nodePool": pool.name,
            "status": pool.status if new else "DELETED",
            "previousStatus": old.get("phase"),
            "statusMessage": pool.status_message if new else "",
        }
        context.bus.publish("Node Pool Status Change", {**detail, "changeId": change_id})
    elif new and new["pk"] == observations.PARTITION:
        return _announce_health(context, items.read(Observation, new), old.get("phase", ""), change_id)
    elif new and new["pk"].startswith(hooks.PREFIX):
        notice = items.read(HookNotice, new)
        kind = "Node Hook Withdrawn" if notice.withdrawn else "Node Hook"
        context.bus.publish(kind, notice.wire() | {"changeId": change_id})
    elif new and new["pk"] == campaigns.PARTITION:
        campaign = campaigns.campaign_of(new)
        detail = campaign.view(with_targets=False).wire() | {
            "previousStatus": old.get("phase", "").partition(" ")[0] or None
        }
        context.bus.publish("Campaign Status Change", {**detail, "revision": campaign.revision, "changeId": change_id})
        notification = notification_of_campaign(campaign, old.get("phase", ""))
        return (
            {"NotificationsLost": 1}
            if notification and not _deliver(context, notification, {"status": campaign.status})
            else {}
        )
    elif new and new["pk"].startswith(items.OPERATIONS_PREFIX):
        operation = items.read(Operation, new)
        detail = {**operation.view().wire(), "previousStatus": old.get("phase"), "revision": operation.version}
        # The bus cuts whatever is still too large, but half a plan would mislead.
        if wire_bytes(detail | {"changeId": change_id}) > limits.EVENT_BYTES:
            detail = {**detail, "plan": {"id": operation.plan.id}, "tasks": [], "abridged": True}
        context.bus.publish("Operation Status Change", {**detail, "changeId": change_id})
        notification = notification_of(operation)
        lost = notification and not _deliver(
            context, notification, {"status": operation.status, "cluster": operation.cluster}
        )
        return measures_of(operation) | ({"NotificationsLost": 1} if lost else {})
    return {}


def _announce_health(context: Context, seen: Observation, earlier_phase: str, change_id: str) -> dict[str, float]:
    detail = seen.model_dump(
        mode="json", by_alias=True, include={"cluster", "node_pool", "health", "health_reason", "repair"}
    )
    previous = earlier_phase.partition(" ")[0] or None
    context.bus.publish("Node Pool Health Change", detail | {"previousHealth": previous, "changeId": change_id})
    if not seen.is_braked or earlier_phase.endswith("braked"):
        return {}
    lines = [
        f"{seen.repair}.",
        f"Unhealthy: {seen.health_reason}",
        f"Its nodes: poolkeeper pool nodes {seen.cluster} {seen.node_pool}",
    ]
    notification = Notification(f"Poolkeeper BRAKED: node repair {seen.cluster}/{seen.node_pool}", "\n\n".join(lines))
    return (
        {}
        if _deliver(context, notification, {"status": "BRAKED", "cluster": seen.cluster})
        else {"NotificationsLost": 1}
    )


def _deliver(context: Context, notification: Notification, attributes: dict[str, str]) -> bool:
    try:
        context.topic.notify(notification.subject, notification.message, attributes)
    except AwsError as error:
        if is_retryable(error):
            raise
        # A topic that refuses us must not hold up the events behind this one.
        log.error("The notification '%s' was not delivered: %s", notification.subject, error)
        return False
    return True
