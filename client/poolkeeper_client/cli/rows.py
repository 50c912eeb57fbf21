"""What each list shows of its items."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from poolkeeper_client.cli.tables import spell, with_name
from poolkeeper_client.cli.times import age

if TYPE_CHECKING:
    from poolkeeper_client import models

Row = dict[str, object]


def cluster(found: models.Cluster) -> Row:
    return {
        "NAME": found.name,
        "STATUS": found.status,
        "REGION": found.region,
        "VERSION": found.version,
        "EKS-NAME": found.eks_name,
        "ACCOUNT": found.account,
        "LABELS": ",".join(f"{key}={value}" for key, value in found.labels.items()),
        "MESSAGE": found.status_message,
    }


def service_account(found: models.ServiceAccount) -> Row:
    return {
        "NAMESPACE": found.namespace,
        "NAME": found.name,
        "TYPE": found.type,
        "STATUS": found.status,
        "ROLE": found.effective_role_arn,
        "MESSAGE": found.status_message,
    }


def adoptable(found: models.Adoptable) -> Row:
    return {
        "NAME": found.name,
        "ORIGIN": found.origin,
        "KIND": found.kind,
        "SIZE": found.size,
        "BOUNDS": None if found.max_size is None else f"{found.min_size}-{found.max_size}",
        "GROUP": found.auto_scaling_group_name,
        "OBSTACLE": found.obstacle,
    }


def decision(found: models.Decision) -> Row:
    return {
        "TIME": found.at,
        "NODES": found.nodes,
        "USED": None if found.utilisation is None else f"{found.utilisation:.0f}%",
        "LAUNCH": found.launch,
        "TAINT": len(found.taint),
        "UNTAINT": len(found.untaint),
        "REMOVE": len(found.remove),
        "DRY": found.dry_mode,
        "REASON": found.reason,
    }


def stack(found: models.Stack) -> Row:
    return {"NAME": found.name, "POOL": found.node_pool, "STATUS": found.status, "REASON": found.status_reason}


def resource(found: models.StackResource) -> Row:
    return {
        "RESOURCE": found.logical_id,
        "TYPE": found.type,
        "STATUS": found.status,
        "ID": found.physical_id,
        "REASON": found.reason,
    }


def pool(found: models.Pool) -> Row:
    bounds = found.autoscaling
    return {
        "CLUSTER": found.cluster,
        "NAME": found.name,
        "STATUS": found.status,
        "SIZE": found.size,
        "READY": found.ready_nodes,
        "BOUNDS": f"{bounds.min_size}-{bounds.max_size}" if bounds and bounds.enabled else None,
        "TYPES": ",".join(found.instance_types),
        "CAPACITY": found.capacity_type,
        "IMAGE": _image(found),
        "KIND": found.kind,
        "HEALTH": None if found.health == "UNKNOWN" and not found.observed_at else found.health,
        "OUTDATED": found.outdated_nodes,
        "MESSAGE": _sentences(found.status_message, found.health_reason, found.repair),
    }


def observation(found: models.Observation) -> Row:
    return {
        "CLUSTER": found.cluster,
        "POOL": found.node_pool,
        "STATE": found.state,
        "RELEASE": found.release,
        "NEWEST": found.newest_release,
        "BEHIND": f"{found.days_behind}d" if found.days_behind else None,
        "NODES": found.nodes,
        "OUTDATED": found.outdated_nodes,
        "OLDEST": None if found.oldest_node_age is None else age(found.oldest_node_age),
        "KUBELET": ",".join(found.kubelet_versions or []),
        "SUPPORT-ENDS": found.support_ends_at and found.support_ends_at.date(),
        "HEALTH": found.health,
        "REASON": _sentences(found.reason, found.health_reason, found.repair),
    }


def _sentences(*texts: str | None) -> str:
    return " | ".join(filter(None, texts))


def _image(found: models.Pool) -> str | None:
    image = with_name(found.image, found.image_name)
    if not found.last_rolled_image or found.launched_nodes == 0:
        return image
    older = "" if found.last_rolled_image == found.image else f"; older nodes run {found.last_rolled_image}"
    return f"{image} (not rolled{older})"


def requirement(found: dict[str, Any]) -> Row:
    return {
        "REQUIREMENT": found.get("key"),
        "OPERATOR": found.get("operator"),
        "MIN-VALUES": found.get("minValues"),
        "VALUES": found.get("values"),
    }


def volume(found: models.Volume) -> Row:
    return {
        "VOLUME": found.device_name,
        "GIB": found.size,
        "TYPE": found.type,
        "IOPS": found.iops,
        "THROUGHPUT": found.throughput,
    }


def file(found: models.File) -> Row:
    return {
        "FILE": found.path,
        "PERMISSIONS": found.permissions,
        "ENCRYPTED": found.encrypted,
        "DIGEST": found.digest[:12],
        "FROM": found.content_from,
    }


def node(found: models.Node) -> Row:
    return {
        "INSTANCE": found.instance_id,
        "NAME": found.name,
        "ZONE": found.zone,
        "TYPE": found.instance_type,
        "IMAGE": found.image and with_name(found.image, found.image_name),
        "READY": found.ready,
        "CORDONED": found.cordoned,
        "OUTDATED": found.outdated,
        "LAUNCHED": found.launched_at,
    }


def pool_event(found: models.PoolEvent) -> Row:
    return {
        "TIME": found.at,
        "SOURCE": found.source,
        "RESOURCE": found.resource,
        "STATUS": found.status,
        "MESSAGE": found.message,
    }


def operation(found: models.Operation) -> Row:
    return {
        "ID": found.id,
        "CLUSTER": found.cluster,
        "POOL": found.node_pool,
        "TYPE": found.type,
        "STATUS": found.status,
        "PROGRESS": progress(found),
        "CREATED": found.created_at,
        "BY": caller(found.requested_by),
        "MESSAGE": message(found),
        "REASON": found.reason,
    }


def caller(arn: str) -> str:
    """The part of an ARN that tells callers apart, such as deployer/ada."""
    return arn.partition("/")[2] or arn if arn.startswith("arn:") else arn


def control(found: models.Control) -> Row:
    return {"TIME": found.at, "ACTION": found.action, "BY": found.by, "MESSAGE": found.detail, "REASON": found.reason}


def pending_hook(found: models.PendingHook) -> Row:
    return {"HOOK": found.id, "NAME": found.name, "AT": found.at, "NODE": found.node, "DEADLINE": found.deadline}


def task(found: models.Task) -> Row:
    return {
        "STATUS": found.status,
        "OPERATION": found.operation_id,
        "TASK": found.summary,
        "MESSAGE": task_message(found),
    }


def task_message(found: models.Task) -> str:
    return found.message.removeprefix("Paused: ")


def fleet_operation(found: models.FleetOperation) -> Row:
    return {
        "ID": found.id,
        "CLUSTER": found.cluster,
        "POOL": found.node_pool,
        "TYPE": found.type,
        "STATUS": found.status,
        "MOTION": found.motion,
    }


def message(found: models.Operation) -> str:
    """What it says beyond its status."""
    said = "" if found.status_message == "Done" else found.status_message.removeprefix("Paused: ")
    if not found.waiting_for or found.at_rest:
        return said
    reason, until = found.waiting_for.reason, found.waiting_for.until
    # A status message may tell of the wait already, and the reason is then not said twice.
    told = said if reason in said else " ".join(filter(None, [said, f"[waiting: {reason}]"]))
    return f"{told} [until {spell(until)}]" if until else told


def progress(found: models.Operation) -> str:
    return f"{found.progress.done}/{found.progress.total}" if found.progress.total else ""
