"""What every command that starts work does: plan, ask, send, follow."""

import shlex
import time
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated

import typer

from poolkeeper_client.cli import details, exits, rows
from poolkeeper_client.cli.arguments import IdempotencyKey, NoWait, Yes
from poolkeeper_client.cli.connection import Connection
from poolkeeper_client.cli.documents import Source
from poolkeeper_client.cli.plans import flags_to_accept, show_plan
from poolkeeper_client.cli.terminal import agrees, can_ask, show_json, tell
from poolkeeper_client.errors import PoolkeeperError, Unavailable, Unreachable, UsageError

if TYPE_CHECKING:
    from poolkeeper_client.calls import Terms
    from poolkeeper_client.models import Operation, Plan

_CHILDREN_READ = 3


@dataclass(frozen=True)
class Work:
    """One request, to be planned or sent. Either call gives None when there is nothing to do."""

    cluster: str
    plan: Callable[[], "Plan | None"]
    start: Callable[["Terms"], "Operation | None"]
    question: str | None = None
    needs_asking: Callable[["Plan"], bool] = lambda plan: True
    if_nothing: str = "There is nothing to do."
    if_unchanged: str = ""
    unasked: str | None = None  # the way out, where there is no terminal to ask on
    source: Source = field(default_factory=Source)


@dataclass
class WorkFlags:
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the plan and change nothing.")] = False
    plan: Annotated[
        str | None, typer.Option(metavar="ID", help="Carry out the plan of a dry run without asking, or refuse.")
    ] = None
    idempotency_key: IdempotencyKey = None
    no_wait: NoWait = False
    yes: Yes = False

    def carry_out(self, work: Work, api: Connection) -> None:
        with work.source.locating():
            self._carry_out(work, api)

    def _carry_out(self, work: Work, api: Connection) -> None:
        if self.plan == "":
            raise UsageError("--plan is empty. It takes the id that --dry-run prints.")
        if self.dry_run and self.plan:
            raise UsageError("--dry-run makes a plan and --plan carries one out. Give one of them.")
        approved = self.plan
        asking = work.question and not (self.yes or self.plan)
        if self.dry_run or asking:
            if not (plan := work.plan()):
                return _nothing_to_do(work, api)
            if work.if_unchanged and not (plan.changes or plan.nodes_to_retire):
                tell(work.if_unchanged)
            if self.dry_run or plan.tasks == []:
                return api.show(plan, show_plan)
            show_plan(plan, tell)
            if flags_to_accept(plan):
                tell("Nothing was changed.")
                raise typer.Exit(exits.FAILED)
            if work.needs_asking(plan):
                confirm(work.question or "", work.unasked or f"Add --yes, or --plan {plan.id} to carry out this plan.")
            approved = plan.id

        key = str(uuid.uuid4()) if self.idempotency_key is None else self.idempotency_key
        if not (operation := _start(work, approved, key)):
            return _nothing_to_do(work, api)
        if not asking:
            show_plan(operation.plan, tell)
        return see_through(operation, api, wait=not self.no_wait)


def confirm(question: str, way_out: str) -> None:
    if not can_ask():
        raise UsageError(f"Nothing was changed: this needs confirming, and there is no terminal to ask on. {way_out}")
    if not agrees(question):
        tell("Nothing was changed.")
        raise typer.Exit(exits.FAILED)


def see_through(operation: "Operation", api: Connection, wait: bool = True, wanted: str = "SUCCEEDED") -> None:
    """Ends the command, with the exit code of the operation's status. `wanted` counts as success."""
    if wait and not operation.at_rest:
        operation = _follow(operation, api)
    api.show(operation, details.outcome)
    details.advice(operation)
    raise typer.Exit(exits.for_status(operation.status, wanted) if operation.at_rest else exits.DONE)


def _start(work: Work, plan: str | None, key: str) -> "Operation | None":
    look = shlex.join(["poolkeeper", "operation", "list", work.cluster])
    doubt = f"The request may have been accepted. Look with: {look}"
    try:
        return work.start({"plan": plan, "idempotency_key": key})
    except KeyboardInterrupt:
        tell(doubt, "yellow")
        raise typer.Exit(exits.INTERRUPTED) from None
    except (Unreachable, Unavailable) as error:
        again = shlex.join([*(["--plan", plan] if plan and not work.unasked else []), "--idempotency-key", key])
        error.add_note(doubt)
        error.add_note(f"It is safe to send it again with: {again}")
        raise


def _follow(operation: "Operation", api: Connection) -> "Operation":
    from poolkeeper_client.cli.progress import follow

    goes_on = f"The operation goes on. To follow it: {details.command_for('watch', operation)}"
    try:
        tell(details.title(operation), "bold")
        return follow(_with_children(operation, api) if operation.tasks else api.client.watch(operation))
    except KeyboardInterrupt:
        tell()  # past the terminal's ^C
        tell(goes_on, "yellow")
        tell(f"To stop it: {details.command_for('cancel', operation)}", "yellow")
        raise typer.Exit(exits.INTERRUPTED) from None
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


def _nothing_to_do(work: Work, api: Connection) -> None:
    tell(work.if_nothing)
    if api.output == "json":
        show_json({})
