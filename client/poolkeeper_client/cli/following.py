"""Following an operation until it rests, and ending the command according to how it did."""

import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from poolkeeper_client.cli import details, rows
from poolkeeper_client.cli.connection import Connection
from poolkeeper_client.cli.failures import Failure
from poolkeeper_client.cli.terminal import tell
from poolkeeper_client.errors import PoolkeeperError

if TYPE_CHECKING:
    from poolkeeper_client.models import Operation

_CHILDREN_READ = 3
_FAILURES = {"PAUSED": "OperationPaused", "CANCELLED": "OperationCancelled"}


def see_through(operation: "Operation", api: Connection, wait: bool = True, wanted: str = "SUCCEEDED") -> None:
    """Shows the result, or raises Failure. The status `wanted` counts as success."""
    operation = followed(operation, api, wait, wanted)
    api.show(operation, details.outcome)
    details.advice(operation, api)


def followed(operation: "Operation", api: Connection, wait: bool = True, wanted: str = "SUCCEEDED") -> "Operation":
    """As `see_through`, but a success is left to the caller to show."""
    if wait and not operation.at_rest:
        operation = _follow(operation, api)
    if not operation.at_rest or operation.status in (wanted, "SUCCEEDED"):
        return operation
    api.show_unless_json(operation, details.outcome)
    details.advice(operation, api)
    detail = ": ".join(filter(None, [f"{details.title(operation)} {operation.status}", rows.message(operation)]))
    raise Failure(_FAILURES.get(operation.status, "OperationFailed"), detail, shown=True, operation=operation.wire())


def _follow(operation: "Operation", api: Connection) -> "Operation":
    from poolkeeper_client.cli.progress import follow

    goes_on = f"The operation goes on. To follow it: {details.command_for(api, 'watch', operation)}"
    try:
        tell(details.title(operation), "bold")
        states = _with_children(operation, api) if operation.tasks else api.client.watch(operation)
        return follow(states, lambda state: details.hook_commands(state, api))
    except KeyboardInterrupt:
        tell()  # past the terminal's ^C
        failure = Failure("Interrupted", goes_on, operation=operation.wire())
        failure.add_note(f"To stop it: {details.command_for(api, 'cancel', operation)}")
        raise failure from None
    except PoolkeeperError as error:
        error.add_note(goes_on)
        raise


def _with_children(parent: "Operation", api: Connection) -> Iterator["Operation"]:
    """A parent knows only its tasks' statuses, so the first few that run are read for their progress and nodes."""
    yield parent
    while not parent.at_rest:
        time.sleep(1)
        parent = api.client.get_operation(parent.cluster, parent.id)
        running = [task for task in parent.tasks or [] if task.status == "RUNNING" and task.operation_id]
        for task in [] if parent.at_rest else running[:_CHILDREN_READ]:
            child = api.client.get_operation(parent.cluster, task.operation_id or "")
            task.message = " ".join(filter(None, [rows.progress(child), rows.message(child)]))
            parent.nodes = [*parent.nodes, *child.nodes]
        yield parent
