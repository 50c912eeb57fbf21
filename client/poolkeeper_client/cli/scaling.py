"""`poolkeeper pool scale`, `delete-nodes` and `decisions`."""

from itertools import islice
from typing import Annotated, cast

import typer

from poolkeeper_client.bodies import DeleteNodesRequest, ScaleRequest
from poolkeeper_client.cli import rows
from poolkeeper_client.cli.arguments import ClusterName, Limit, PoolName
from poolkeeper_client.cli.connection import Connection, PlanConnection
from poolkeeper_client.cli.option_flags import HealthFlags
from poolkeeper_client.cli.overlay import overlay
from poolkeeper_client.cli.work import Work, WorkFlags
from poolkeeper_client.errors import UsageError


def scale(
    cluster: ClusterName,
    name: PoolName,
    *,
    size: Annotated[int | None, typer.Option(metavar="N", help="How many nodes.")] = None,
    delta: Annotated[int | None, typer.Option(metavar="N", help="How many more; negative for fewer.")] = None,
    unfulfilled_only: Annotated[
        bool, typer.Option("--unfulfilled-only", help="Withdraw only capacity that has not launched.")
    ] = False,
    all_or_nothing: Annotated[bool, typer.Option("--all-or-nothing", help="The whole increase, or none.")] = False,
    options: HealthFlags,
    flags: WorkFlags,
    api: PlanConnection,
) -> None:
    """Change a pool's size, within its bounds. Shrinking shows the plan, asks, and drains."""
    if (size is None) == (delta is None):
        raise UsageError("Give either --size or --delta.")
    manner = {"unfulfilledOnly": unfulfilled_only or None, "allOrNothing": all_or_nothing or None}
    body = cast(ScaleRequest, options.over(overlay({}, {"size": size, "delta": delta, **manner})))
    work = Work(
        cluster,
        plan=lambda: api.client.plan_scale(cluster, name, body),
        start=lambda terms: api.client.scale_pool(cluster, name, body, **terms),
        pool=name,
        question=None if unfulfilled_only or (delta or 0) > 0 else f"Drain and terminate these nodes of pool {name}?",
        needs_asking=lambda plan: (
            bool(plan.nodes_to_retire)
            or any(change.field == "size" and change.after < change.before for change in plan.changes)
        ),
    )
    flags.carry_out(work, api)


def delete_nodes(
    cluster: ClusterName,
    name: PoolName,
    nodes: Annotated[list[str], typer.Argument(metavar="NODE...", help="Instance ids, provider ids or node names.")],
    *,
    replace: Annotated[bool, typer.Option("--replace", help="Launch others first, and keep the size.")] = False,
    options: HealthFlags,
    flags: WorkFlags,
    api: PlanConnection,
) -> None:
    """Drain and terminate named nodes. Shows the plan and asks first."""
    body = cast(DeleteNodesRequest, options.over({"nodes": nodes, "replace": replace}))
    work = Work(
        cluster,
        plan=lambda: api.client.plan_delete_nodes(cluster, name, body),
        start=lambda terms: api.client.delete_nodes(cluster, name, body, **terms),
        pool=name,
        question=f"Drain and terminate {len(nodes)} of the nodes of pool {name}?",
    )
    flags.carry_out(work, api)


def decisions(cluster: ClusterName, name: PoolName, *, limit: Limit = 50, api: Connection) -> None:
    """Show what the built-in autoscaler decided, newest first."""
    found = islice(api.client.list_decisions(cluster, name), limit or None)
    api.show_list("decisions", found, rows.decision, "The built-in autoscaler has decided nothing.")
