"""What people are told, and what is counted, when an operation's status changes."""

from dataclasses import dataclass

from poolkeeper.domain.operation.operation import Operation


@dataclass(frozen=True)
class Notification:
    subject: str
    message: str


def notification_of(operation: Operation) -> Notification | None:
    # A parent only repeats what its children have said, unless a task was refused before it had one.
    refused = any(task.status == "FAILED" and not task.operation_id for task in operation.tasks or [])
    if operation.status not in ("PAUSED", "FAILED") or (operation.children and not (refused and operation.finished)):
        return None
    cluster, pool = operation.cluster, operation.node_pool
    subject = f"Poolkeeper {operation.status}: {operation.type} {f'{cluster}/{pool}' if pool else cluster}"
    if operation.status == "PAUSED":
        remedy = f"To give up and go back instead: poolkeeper operation cancel {cluster} {operation.id} --rollback"
    elif pool:
        remedy = (
            f"Mend the cause and send the request again. AWS's own account: poolkeeper pool events {cluster} {pool}"
        )
    else:
        remedy = f"Mend the cause and send the request again. To test the set-up: poolkeeper cluster check {cluster}"
    lines = [
        operation.status_message,
        remedy,
        f"What happened: poolkeeper operation events {cluster} {operation.id}",
        f"Requested by {operation.requested_by}" + (f", because: {operation.reason}" if operation.reason else ""),
    ]
    return Notification(subject, "\n\n".join(lines))


def measures_of(operation: Operation) -> dict[str, float]:
    if operation.children or operation.status in ("PENDING", "RUNNING"):
        return {}
    found: dict[str, float] = {f"Operations{operation.status.capitalize()}": 1}
    if operation.finished_at:
        found["OperationSeconds"] = (operation.finished_at - operation.created_at).total_seconds()
    return found
