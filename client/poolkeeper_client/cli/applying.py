"""`poolkeeper apply`, of one cluster or of several in order."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

import typer

from poolkeeper_client.cli import details
from poolkeeper_client.cli.arguments import FailOnRisk, IdempotencyKey, NoWait, Reason, WaitForLock, Yes
from poolkeeper_client.cli.cluster_files import DocumentFlags
from poolkeeper_client.cli.connection import Connection
from poolkeeper_client.cli.documents import Document, Source
from poolkeeper_client.cli.failures import ClusterFailure, Failure, in_words
from poolkeeper_client.cli.following import followed
from poolkeeper_client.cli.plans import show_plan, summary
from poolkeeper_client.cli.review import obstacle_in
from poolkeeper_client.cli.tables import show_rows
from poolkeeper_client.cli.terminal import show_json, tell
from poolkeeper_client.cli.work import Work, WorkFlags, confirm, is_settled
from poolkeeper_client.cluster_bodies import ClusterDocument
from poolkeeper_client.errors import PoolkeeperError, UsageError

if TYPE_CHECKING:
    from poolkeeper_client.models import Operation, Plan

_UNASKED = "Add --yes, or save the plan with `plan --out` and give it as --plan."


@dataclass
class _Target:
    """One cluster to apply. `result` becomes applied, unchanged or stopped once its turn has come."""

    work: Work
    flags: WorkFlags
    plan: "Plan | None" = None
    result: str = "skipped"
    operation: "Operation | None" = None

    def wire(self) -> Document:
        operation = {"operationId": self.operation.id} if self.operation else {}
        return {"cluster": self.work.cluster, "result": self.result, **operation}


def apply(
    *,
    files: DocumentFlags,
    plan: Annotated[
        Path | None, typer.Option("--plan", metavar="PLAN", help="Carry out what `plan --out` saved, or refuse.")
    ] = None,
    idempotency_key: IdempotencyKey = None,
    no_wait: NoWait = False,
    yes: Yes = False,
    reason: Reason = None,
    wait_for_lock: WaitForLock = None,
    fail_on_risk: FailOnRisk = False,
    api: Connection,
) -> None:
    """Make clusters as their documents say, one after another.

    It stops at the first that does not succeed. Run again while one is under way, it follows the same operation.
    """
    flags = WorkFlags(False, None, idempotency_key, no_wait, yes, reason, wait_for_lock, fail_on_risk)
    if plan and files != DocumentFlags():
        raise UsageError("A saved plan has its documents and values. Give --plan or -f, not both.")
    if plan:
        targets, several = _saved(plan, flags, api)
    else:
        sources = files.read()
        targets, several = [_Target(_work(source, api), flags) for source in sources], files.are_several(sources)
    if not several:
        targets[0].flags.carry_out(targets[0].work, api)
    elif no_wait:
        raise UsageError("Several clusters are applied in order, which --no-wait cannot do. Choose one with --cluster.")
    else:
        _apply_in_order(targets, api, asking=not (yes or plan))


def _saved(file: Path, flags: WorkFlags, api: Connection) -> tuple[list[_Target], bool]:
    from poolkeeper_client.cli.saved_plans import SavedPlans, load_plans

    saved = load_plans(file)
    targets = []
    for each in saved.clusters if isinstance(saved, SavedPlans) else [saved]:
        own = replace(flags, plan=each.plan.id, idempotency_key=flags.idempotency_key or each.idempotency_key)
        targets.append(_Target(_work(Source(each.document, str(file)), api), own, each.plan))
    return targets, isinstance(saved, SavedPlans)


def _work(source: Source, api: Connection) -> Work:
    document = cast(ClusterDocument, source.document)
    return Work(
        document["name"],
        plan=lambda: api.client.plan_apply(document),
        start=lambda terms: api.client.apply(document, **terms),
        question=f"Apply this to cluster {document['name']}?",
        unasked=_UNASKED,
        source=source,
    )


def _apply_in_order(targets: list[_Target], api: Connection, asking: bool) -> None:
    # All are planned before any is changed, so that a mistake in the last document does not leave the job half done.
    for target in targets:
        with _stopping_at(target, targets, api):
            _plan(target)
    if asking and (changing := [each.work.cluster for each in targets if each.plan and each.plan.tasks != []]):
        confirm(f"Apply this to {', then '.join(changing)}?", _UNASKED)
    for target in targets:
        assert target.plan
        if is_settled(target.plan):
            target.result = "unchanged"
            continue
        with _stopping_at(target, targets, api):
            target.operation = target.flags.send(target.work, api, target.plan.id if asking else target.flags.plan)
            assert target.operation
            api.show_unless_json(followed(target.operation, api), details.outcome)
            target.result = "applied"
    if api.output == "json":
        show_json({"clusters": [target.wire() for target in targets]})
    else:
        _show_results(targets)


def _plan(target: _Target) -> None:
    with target.work.source.locating():
        plan = target.plan = target.plan or target.work.plan()
    assert plan
    tell(f"Cluster {target.work.cluster}: {summary(plan)}", "bold")
    if not is_settled(plan):
        show_plan(plan, tell)
    if obstacle := obstacle_in(target.work.cluster, plan, target.flags.fail_on_risk):
        if target.flags.plan and obstacle.code == "WouldHarm":
            obstacle.add_note("A saved plan cannot be changed. Give that flag to `plan --out`.")
        raise obstacle


@contextmanager
def _stopping_at(target: _Target, targets: list[_Target], api: Connection) -> Iterator[None]:
    try:
        yield
    except (PoolkeeperError, KeyboardInterrupt) as error:
        cause = error if isinstance(error, PoolkeeperError) else Failure("Interrupted", "The command was interrupted.")
        target.result = "stopped"
        for line in in_words(cause):
            tell(line, "red")
        if api.output != "json":
            _show_results(targets)
        raise ClusterFailure(cause, cluster=target.work.cluster, clusters=[each.wire() for each in targets]) from None


def _show_results(targets: list[_Target]) -> None:
    show_rows(
        [
            {"CLUSTER": each.work.cluster, "RESULT": each.result, "OPERATION": each.operation and each.operation.id}
            for each in targets
        ]
    )
