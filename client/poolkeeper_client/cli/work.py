"""What every command that starts work does: plan, ask, send, follow."""

import shlex
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated

import typer

from poolkeeper_client.cli.arguments import FailOnRisk, IdempotencyKey, NoWait, Reason, WaitForLock, Yes
from poolkeeper_client.cli.connection import Connection
from poolkeeper_client.cli.documents import Source
from poolkeeper_client.cli.failures import Failure
from poolkeeper_client.cli.following import see_through
from poolkeeper_client.cli.locks import when_unlocked
from poolkeeper_client.cli.plans import show_plan
from poolkeeper_client.cli.review import obstacle_in, review, risk_in
from poolkeeper_client.cli.terminal import agrees, can_ask, show_json, tell
from poolkeeper_client.errors import Unavailable, Unreachable, UsageError

if TYPE_CHECKING:
    from poolkeeper_client.calls import Terms
    from poolkeeper_client.models import Operation, Plan


@dataclass(frozen=True)
class Work:
    """One request, to be planned or sent. Either call gives None when there is nothing to do."""

    cluster: str
    plan: Callable[[], "Plan | None"]
    start: Callable[["Terms"], "Operation | None"]
    pool: str | None = None
    question: str | None = None
    needs_asking: Callable[["Plan"], bool] = lambda plan: True
    # After a wait for the lock, this brings the request up to date, and says whether it can be sent again.
    refresh: Callable[[], bool] = lambda: True
    if_nothing: str = "There is nothing to do."
    if_unchanged: str = ""
    unasked: str | None = None  # the way out, where there is no terminal to ask on
    source: Source = field(default_factory=Source)

    @property
    def subject(self) -> str:
        return f"{self.cluster}/{self.pool}" if self.pool else self.cluster


@dataclass
class WorkFlags:
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the plan and change nothing.")] = False
    plan: Annotated[
        str | None, typer.Option(metavar="ID", help="Carry out the plan of a dry run without asking, or refuse.")
    ] = None
    idempotency_key: IdempotencyKey = None
    no_wait: NoWait = False
    yes: Yes = False
    reason: Reason = None
    wait_for_lock: WaitForLock = None
    fail_on_risk: FailOnRisk = False

    def check(self, api: Connection) -> None:
        if self.plan == "":
            raise UsageError("--plan is empty. It takes the id that --dry-run prints.")
        if self.dry_run and self.plan:
            raise UsageError("--dry-run makes a plan and --plan carries one out. Give one of them.")
        if api.output not in ("text", "json") and not self.dry_run:
            raise UsageError(f"-o {api.output} shows a plan. Add --dry-run.")

    def carry_out(self, work: Work, api: Connection) -> None:
        self.check(api)
        approved = self.plan
        asking = work.question and not (self.yes or self.plan)
        if self.dry_run or asking:
            with work.source.locating():
                plan = when_unlocked(work.plan, self.wait_for_lock)
            if not plan:
                return _nothing_to_do(work, api)
            if work.if_unchanged and not (plan.changes or plan.nodes_to_retire):
                tell(work.if_unchanged)
            if self.dry_run or is_settled(plan):
                return review(work.subject, plan, api.output, self.fail_on_risk)
            self._approve(work, plan)
            approved = plan.id

        if not (operation := self.send(work, api, approved)):
            return _nothing_to_do(work, api)
        if not asking:
            show_plan(operation.plan, tell)
        return see_through(operation, api, wait=not self.no_wait)

    def send(self, work: Work, api: Connection, plan: str | None) -> "Operation | None":
        key = str(uuid.uuid4()) if self.idempotency_key is None else self.idempotency_key

        def attempt() -> "Operation | None":
            # A plan's id does not cover the workloads, so they are judged afresh right before each attempt.
            if self.fail_on_risk and (fresh := work.plan()) and (failure := risk_in(work.subject, fresh)):
                show_plan(fresh, tell)
                raise failure
            return _start(work, api, {"plan": plan, "idempotency_key": key, "reason": self.reason})

        with work.source.locating():
            return when_unlocked(attempt, self.wait_for_lock, work.refresh)

    def _approve(self, work: Work, plan: "Plan") -> None:
        show_plan(plan, tell)
        if obstacle := obstacle_in(work.subject, plan, self.fail_on_risk):
            raise obstacle
        if plan.tasks != [] and work.needs_asking(plan):
            confirm(work.question or "", work.unasked or f"Add --yes, or --plan {plan.id} to carry out this plan.")


def is_settled(plan: "Plan") -> bool:
    """The cluster is as its document says. A plan that is empty only thanks to running work does not prove that."""
    return plan.tasks == [] and not plan.assumes


def confirm(question: str, way_out: str) -> None:
    if not can_ask():
        raise UsageError(f"Nothing was changed: this needs confirming, and there is no terminal to ask on. {way_out}")
    if not agrees(question):
        raise Failure("NotConfirmed", "Nothing was changed.")


def _start(work: Work, api: Connection, terms: "Terms") -> "Operation | None":
    listing = api.command("operation", "list", work.cluster)
    with in_doubt(listing, str(terms["idempotency_key"]), None if work.unasked else terms["plan"]):
        return work.start(terms)


@contextmanager
def in_doubt(listing: str, idempotency_key: str, plan: str | None) -> Iterator[None]:
    """Around a request that starts work. If no answer comes, it tells how to find out what became of it."""
    doubt = f"The request may have been accepted. Look with: {listing}"
    try:
        yield
    except KeyboardInterrupt:
        raise Failure("Interrupted", doubt) from None
    except (Unreachable, Unavailable) as error:
        error.add_note(doubt)
        again = shlex.join([*(["--plan", plan] if plan else []), "--idempotency-key", idempotency_key])
        error.add_note(f"It is safe to send it again with: {again}")
        raise


def _nothing_to_do(work: Work, api: Connection) -> None:
    tell(work.if_nothing)
    if api.output == "json":
        show_json({})
    elif api.output != "text":
        print("**Plan:** nothing to do.")
