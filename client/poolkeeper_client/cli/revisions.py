"""`poolkeeper pool history` and `pool rollback`."""

from typing import TYPE_CHECKING, Annotated, cast

import typer

from poolkeeper_client.bodies import RollbackRequest
from poolkeeper_client.cli.arguments import ClusterName, PoolName
from poolkeeper_client.cli.connection import Connection, PlanConnection
from poolkeeper_client.cli.option_flags import RolloutFlags
from poolkeeper_client.cli.overlay import overlay
from poolkeeper_client.cli.plans import change_lines
from poolkeeper_client.cli.tables import spell
from poolkeeper_client.cli.terminal import show, show_json, tell
from poolkeeper_client.cli.work import Work, WorkFlags

if TYPE_CHECKING:
    from poolkeeper_client.models import Revision


def history(cluster: ClusterName, name: PoolName, api: Connection) -> None:
    """Show a pool's last 20 revisions, newest first: who changed what, when and why."""
    revisions = list(api.client.list_revisions(cluster, name))
    if api.output == "json":
        show_json({"revisions": [revision.wire() for revision in revisions]})
        return
    for place, revision in enumerate(revisions):
        if place:
            show()
        _show_revision(revision, is_current=not place)
    if not revisions:
        tell("The pool has no revision yet. Its first is made when its creation succeeds.")
    elif len(revisions) > 1:
        before = revisions[1].revision
        tell()
        tell(f"To return to revision {before}: {api.command('pool', 'rollback', cluster, name, '--revision', before)}")


def _show_revision(found: "Revision", is_current: bool) -> None:
    show(f"Revision {found.revision}{' (current)' if is_current else ''}, {spell(found.created_at)}", "bold")
    for heading, value in {"By": found.requested_by, "Reason": found.reason, "Operation": found.operation_id}.items():
        if value:
            show(f"  {heading:<9}  {value}")
    lines = [line for change in found.changes for line in change_lines(change, pool_is_new=found.revision == 1)]
    for place, line in enumerate(lines):
        show(f"  {'' if place else 'Changes':<9}  {line}")


def rollback(
    cluster: ClusterName,
    name: PoolName,
    *,
    revision: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="From `pool history`. By default, the one before the current."),
    ] = None,
    options: RolloutFlags,
    flags: WorkFlags,
    api: PlanConnection,
) -> None:
    """Return a pool to an earlier revision, image included. Its size stays. Shows the plan and asks first."""
    body = cast(RollbackRequest, options.over(overlay({}, {"revision": revision})))
    goal = f"revision {revision}" if revision else "its previous revision"
    work = Work(
        cluster,
        plan=lambda: api.client.plan_rollback(cluster, name, body),
        start=lambda terms: api.client.rollback_pool(cluster, name, body, **terms),
        pool=name,
        question=f"Return pool {name} of cluster {cluster} to {goal}?",
        if_unchanged="No field changes, and no node is replaced.",
    )
    flags.carry_out(work, api)
