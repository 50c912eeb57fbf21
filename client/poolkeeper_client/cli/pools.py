"""`poolkeeper pool`."""

from pathlib import Path
from typing import Annotated, cast

import typer

from poolkeeper_client.bodies import CreateRequest, OptionsRequest, RequestOptions, UpdateRequest
from poolkeeper_client.cli import details, rows
from poolkeeper_client.cli.arguments import AnyCluster, ClusterName, File, Limit, PoolName
from poolkeeper_client.cli.connection import Connection, PlanConnection
from poolkeeper_client.cli.documents import Document, read_document, read_source
from poolkeeper_client.cli.grouping import command, group
from poolkeeper_client.cli.option_flags import DrainFlags, HealthFlags, JoinFlags, RolloutFlags
from poolkeeper_client.cli.overlay import map_at, overlay
from poolkeeper_client.cli.pool_flags import ChangeFlags, PoolFlags
from poolkeeper_client.cli.terminal import can_ask, show_json, tell
from poolkeeper_client.cli.work import Work, WorkFlags
from poolkeeper_client.errors import UsageError

app = group("Create, change and delete node pools, and look at them.")


@command(app, "create")
def create(
    cluster: ClusterName,
    name: Annotated[str | None, typer.Argument(metavar="NAME", help="The pool's name, unless the file has it.")] = None,
    *,
    file: File = None,
    fields: PoolFlags,
    options: JoinFlags,
    flags: WorkFlags,
    api: PlanConnection,
) -> None:
    """Create a pool, or all the pools under `nodePools` in a file."""
    source = read_source(file, CreateRequest)
    document = source.document
    if batch := map_at(document, "nodePools"):
        if name is not None:
            raise UsageError("The file names its pools under nodePools. Leave NAME out.")
        document["nodePools"] = {each: _batch_member(map_at(batch, each), fields, options) for each in batch}
    else:
        document = overlay(fields.over(document), {"name": name})
        if name is None and not file:
            raise UsageError("Give the pool a NAME, or describe it with -f FILE.")
    body = cast(CreateRequest, options.over(document))
    work = Work(
        cluster,
        plan=lambda: api.client.plan_create(cluster, body),
        start=lambda terms: api.client.create_pool(cluster, body, **terms),
        source=source,
    )
    flags.carry_out(work, api)


def _batch_member(pool: Document, fields: PoolFlags, options: JoinFlags) -> Document:
    # A pool's own options take the place of the batch's, so the flags must reach both.
    return fields.over(options.over(pool) if "options" in pool else pool)


@command(app, "list")
def list_pools(cluster: AnyCluster = None, *, api: Connection) -> None:
    """List the pools of a cluster, with live sizes, or those of all clusters."""
    api.show_list("nodePools", api.client.list_pools(cluster), rows.pool, "There are no pools.")
    if not cluster and api.output == "text" and can_ask():
        tell("For live sizes and Ready nodes, name a cluster.", "dim")


@command(app, "get")
def get(cluster: ClusterName, name: PoolName, api: Connection) -> None:
    """Show a pool."""
    api.show(api.client.get_pool(cluster, name), details.pool)


@command(app, "update")
def update(
    cluster: ClusterName,
    name: PoolName,
    *,
    file: File = None,
    fields: ChangeFlags,
    options: RolloutFlags,
    flags: WorkFlags,
    api: PlanConnection,
) -> None:
    """Change a pool. Shows the plan and asks first.

    Flags for labels, taints, tags, files and limits keep the pool's other entries. A map or a list in a file
    replaces the pool's whole.
    """
    source = read_source(file, UpdateRequest)
    readings: list[Document] = []

    def read_pool() -> Document:
        readings.append(api.client.get_pool(cluster, name).wire())
        return readings[-1]

    def refresh() -> bool:
        """The operation that held the lock may have set labels or tags, which the first reading would undo."""
        if readings:
            body.update(cast(UpdateRequest, options.over(fields.over_pool(source.document, read_pool))))
        return not (readings and readings[-1].get("operationId"))

    document = fields.over_pool(source.document, read_pool)
    if not document.keys() - {"name", "options", "reason"}:
        raise UsageError("Name something to change, with flags such as --size or --image, or with -f FILE.")
    body = cast(UpdateRequest, options.over(document))
    work = Work(
        cluster,
        plan=lambda: api.client.plan_update(cluster, name, body),
        start=lambda terms: api.client.update_pool(cluster, name, body, **terms),
        pool=name,
        question=f"Update pool {name} of cluster {cluster}?",
        refresh=refresh,
        if_unchanged="No field changes, and no node is replaced.",
        source=source,
    )
    flags.carry_out(work, api)


@command(app, "delete")
def delete(
    cluster: ClusterName,
    name: PoolName,
    *,
    file: File = None,
    options: HealthFlags,
    flags: WorkFlags,
    api: PlanConnection,
) -> None:
    """Drain a pool's nodes and delete it. Shows the plan and asks first."""
    chosen = _options_alone(file, options, flags)
    work = Work(
        cluster,
        plan=lambda: api.client.plan_delete(cluster, name, chosen),
        start=lambda terms: api.client.delete_pool(cluster, name, chosen, **terms),
        pool=name,
        question=f"Drain and delete pool {name} of cluster {cluster}?",
        if_nothing=f"Cluster {cluster} has no pool {name}, so there is nothing to delete.",
    )
    flags.carry_out(work, api)


@command(app, "repair")
def repair(
    cluster: ClusterName,
    name: PoolName,
    *,
    file: File = None,
    options: HealthFlags,
    flags: WorkFlags,
    api: PlanConnection,
) -> None:
    """Continue a failed rollback, retry a failed delete, and undo drift."""
    chosen = _options_alone(file, options, flags)
    work = Work(
        cluster,
        plan=lambda: api.client.plan_repair(cluster, name, chosen),
        start=lambda terms: api.client.repair_pool(cluster, name, chosen, **terms),
        pool=name,
    )
    flags.carry_out(work, api)


def _options_alone(file: Path | None, options: DrainFlags, flags: WorkFlags) -> RequestOptions:
    """A reason in the file becomes that of `flags`, unless they have one."""
    document = options.over(read_document(file, OptionsRequest))
    in_file = document.pop("reason", None)
    flags.reason = flags.reason or in_file
    if others := sorted(document.keys() - {"options"}):
        raise UsageError(f"This command takes only `options` and `reason` from a file, not {', '.join(others)}.")
    return cast(RequestOptions, map_at(document, "options"))


@command(app, "nodes")
def nodes(cluster: ClusterName, name: PoolName, api: Connection) -> None:
    """List a pool's nodes."""
    api.show_list("nodes", api.client.list_nodes(cluster, name), rows.node, "The pool has no nodes.")


@command(app, "stack")
def stack(
    cluster: ClusterName,
    name: PoolName,
    *,
    template: Annotated[bool, typer.Option("--template", help="Print only the template, as JSON.")] = False,
    api: Connection,
) -> None:
    """Show a pool's CloudFormation stack."""
    found = api.client.get_stack(cluster, name)
    if template:
        show_json(found.template)
    else:
        api.show(found, details.stack)


@command(app, "events")
def events(
    cluster: ClusterName,
    name: PoolName,
    *,
    cloudtrail: Annotated[bool, typer.Option("--cloudtrail", help="Add who changed the stack.")] = False,
    limit: Limit = 100,
    api: Connection,
) -> None:
    """Show a pool's stack events and scaling activities, newest first."""
    api.show(api.client.get_pool_history(cluster, name, cloudtrail=cloudtrail, limit=limit or None), details.history)
