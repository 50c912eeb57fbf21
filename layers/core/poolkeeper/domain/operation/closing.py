"""The message with which an operation ends."""

from collections import Counter

from poolkeeper.domain.operation.operation import Operation
from poolkeeper.domain.operation.parent import Batch, TaskParent
from poolkeeper.domain.operation.pool import PoolOperation


def closing_words(operation: Operation) -> str:
    if not operation.abort:
        return "Nothing to change" if operation.tasks == [] else "Done"
    return f"{operation.abort.message} {_what_is_left(operation)}".strip()


def _what_is_left(operation: Operation) -> str:
    match operation:
        case TaskParent(tasks=tasks) if tasks:
            counts = Counter(task.status.lower() for task in tasks)
            tally = ", ".join(f"{count} {status}" for status, count in counts.items())
            return f"Tasks: {tally}. Sending the same request again does what is still undone."
        case Batch(children=children):
            made = ", ".join(str(child.node_pool) for child in children or [] if child.status == "SUCCEEDED")
            return f"These pools were created, and stay: {made}." if made else ""
        case PoolOperation(unlocked=None):
            return _of_pool(operation)
    return ""


def _of_pool(operation: PoolOperation) -> str:
    work = operation.work
    if operation.gave_up:
        verb = "repair" if work.before or work.goal else "delete"
        return f"When the cause is gone, run: poolkeeper pool {verb} {operation.cluster} {operation.node_pool}"
    if not work.before:
        return "What had been created was removed."
    if not operation.began:
        return "Nothing had been changed."
    nothing_earlier = work.roll and work.goal and work.after and work.goal.config_hash == work.after.config_hash
    if work.direction == "rollback" and nothing_earlier:
        return "The pool has no earlier configuration to return to; update it to a good one."
    if work.intent == "delete":
        return "The pool stays, and its nodes take pods again."
    if work.direction == "rollback" and operation.type == "scale":
        return "The pool is back at its earlier size, and keeps its configuration."
    if work.direction == "stop" and not (work.roll or work.retire):
        return "The pool stays at the size that it had reached."
    if work.direction == "stop":
        return _where_it_stopped(operation)
    return "The pool was rolled back." if work.direction == "rollback" else ""


def _where_it_stopped(operation: PoolOperation) -> str:
    if operation.work.retire:
        return "The named nodes that had not ended stay, and take pods again."
    return (
        "The pool keeps the new configuration, and the nodes that were not replaced stay outdated. Send the request "
        f"again to go on, or go back with: poolkeeper pool rollback {operation.cluster} {operation.node_pool}"
    )
