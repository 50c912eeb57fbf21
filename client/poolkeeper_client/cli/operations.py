"""`poolkeeper operation`."""

import time
from datetime import datetime
from itertools import islice
from typing import Annotated, cast

import typer

from poolkeeper_client.bodies import ResumeRequest
from poolkeeper_client.cli import details, rows
from poolkeeper_client.cli.arguments import AnyCluster, File, Limit, NoWait, Reason
from poolkeeper_client.cli.connection import Connection
from poolkeeper_client.cli.documents import read_document
from poolkeeper_client.cli.failures import Failure
from poolkeeper_client.cli.following import see_through
from poolkeeper_client.cli.grouping import command, group
from poolkeeper_client.cli.operation_names import OperationName
from poolkeeper_client.cli.option_flags import HealthFlags
from poolkeeper_client.cli.overlay import listed, overlay
from poolkeeper_client.cli.terminal import show_json, tell
from poolkeeper_client.cli.times import moment
from poolkeeper_client.errors import UsageError

app = group("Follow, pause, resume and cancel operations, and answer their hooks.")


@command(app, "list")
def list_operations(
    cluster: AnyCluster = None,
    *,
    status: Annotated[
        str | None,
        typer.Option("--status", metavar="STATUS", help="PENDING, RUNNING, PAUSED, SUCCEEDED, FAILED or CANCELLED."),
    ] = None,
    pool: Annotated[str | None, typer.Option(metavar="NAME", help="Only this pool's.")] = None,
    since: Annotated[
        datetime | None, typer.Option(metavar="WHEN", parser=moment, help="Such as 2h, 7d, a date or a time.")
    ] = None,
    requested_by: Annotated[str | None, typer.Option(metavar="TEXT", help="Any part of the caller's ARN.")] = None,
    kind: Annotated[str | None, typer.Option("--type", metavar="TYPE", help="Such as update, apply or scale.")] = None,
    node: Annotated[
        str | None, typer.Option("--node", metavar="NODE", help="Those that launched or retired it; a name or an id.")
    ] = None,
    limit: Limit = 50,
    api: Connection,
) -> None:
    """List operations, newest first."""
    filters = {"status": status, "pool": pool, "requested-by": requested_by, "type": kind, "node": node}
    if empty := [flag for flag, value in filters.items() if value == ""]:
        raise UsageError(f"--{empty[0]} is empty.")
    matching = api.client.list_operations(
        cluster,
        status=status and status.upper(),
        pool=pool,
        since=since,
        requested_by=requested_by,
        type=kind,
        node=node and node.rpartition("/")[2],
    )
    found = list(islice(matching, limit + 1 if limit else None))
    if_none = "No operation matches." if since or any(filters.values()) else "There are no operations."
    api.show_list("operations", found[: limit or None], rows.operation, if_none)
    if 0 < limit < len(found):
        tell(f"These are the newest {limit}; --limit 0 shows all.")


@command(app, "get")
def get(name: OperationName, api: Connection) -> None:
    """Show an operation, its plan, who steered it, and what blocks it."""
    found = name.read(api)
    api.show(found, details.operation)
    if (found.status == "PAUSED" or found.pending_hooks) and api.output == "text":
        details.next_commands(found, api)


@command(app, "events")
def events(
    name: OperationName,
    *,
    children: Annotated[bool, typer.Option(help="Include the events of the operations that it started.")] = True,
    api: Connection,
) -> None:
    """Show what an operation did, oldest first, with its evidence."""
    operation = name.read(api)
    with_children = children and bool(operation.children or operation.tasks)
    grouped = api.client.list_operation_events(operation.cluster, operation.id, children=with_children)
    found = sorted(grouped, key=lambda event: event.at)
    if api.output == "json":
        show_json({"events": [event.wire() for event in found]})
    else:
        details.operation_events(found, operation.id)


@command(app, "watch")
def watch(name: OperationName, api: Connection) -> None:
    """Follow an operation until it ends or pauses."""
    see_through(name.read(api), api)


@command(app, "fleet")
def fleet(api: Connection) -> None:
    """Show whether the whole fleet is paused, and what is under way."""
    api.show(api.client.get_fleet(), details.fleet)


@command(app, "pause")
def pause(
    name: OperationName,
    *,
    whole_fleet: Annotated[bool, typer.Option("--all", help="In every cluster, later operations too.")] = False,
    reason: Reason = None,
    no_wait: NoWait = False,
    api: Connection,
) -> None:
    """Pause an operation before its next eviction. It keeps its pool's lock."""
    if one := _one_or_all(name, whole_fleet, api):
        see_through(api.client.pause_operation(*one, reason=reason), api, not no_wait, wanted="PAUSED")
        return
    state = api.client.pause_fleet(reason=reason)
    tell(f"No operation will retire another node. To go on: {api.command('operation', 'resume', '--all')}")
    while not no_wait and state.paused and any(each.motion == "stopping" for each in state.operations):
        time.sleep(1)
        state = api.client.get_fleet()
    if not state.paused:
        api.show_unless_json(state, details.fleet)
        raise Failure("FleetResumed", "Somebody resumed the fleet before it had come to rest.", **state.wire())
    api.show(state, details.fleet)


@command(app, "resume")
def resume(
    name: OperationName,
    *,
    whole_fleet: Annotated[bool, typer.Option("--all", help="End `pause --all`, and resume what it paused.")] = False,
    skip_node: Annotated[
        list[str] | None, typer.Option(metavar="NODE", help="Leave this node as it is. Repeatable.")
    ] = None,
    force_pod: Annotated[
        list[str] | None, typer.Option(metavar="NAMESPACE/NAME", help="Delete this pod despite its budget. Repeatable.")
    ] = None,
    file: File = None,
    options: HealthFlags,
    reason: Reason = None,
    no_wait: NoWait = False,
    api: Connection,
) -> None:
    """Resume a paused operation, with other options if you give any."""
    named = {"skipNodes": listed(skip_node), "forcePods": listed(force_pod)}
    body = cast(ResumeRequest, overlay(options.over(read_document(file, ResumeRequest)), named))
    if one := _one_or_all(name, whole_fleet, api):
        see_through(api.client.resume_operation(*one, body, reason=reason), api, not no_wait)
    elif body:
        raise UsageError("Options are for one operation. Name it, or give --all alone.")
    else:
        api.show(api.client.resume_fleet(reason=reason), details.fleet)


def _one_or_all(name: OperationName, whole_fleet: bool, api: Connection) -> tuple[str, str] | None:
    if whole_fleet == (name.cluster is not None):
        raise UsageError("Give either an operation's ID, or --all, which stands for every cluster.")
    return None if whole_fleet else name.locate(api)


@command(app, "cancel")
def cancel(
    name: OperationName,
    *,
    rollback: Annotated[bool, typer.Option("--rollback", help="Also undo what it has changed so far.")] = False,
    reason: Reason = None,
    no_wait: NoWait = False,
    api: Connection,
) -> None:
    """Cancel an operation: its nodes are uncordoned and any surge is removed."""
    operation = api.client.cancel_operation(*name.locate(api), rollback=rollback, reason=reason)
    see_through(operation, api, not no_wait, wanted="CANCELLED")
