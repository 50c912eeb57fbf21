"""`poolkeeper cluster adoptable`, and `pool adopt` and `release`."""

from typing import Annotated, cast

import typer

from poolkeeper_client.bodies import AdoptRequest
from poolkeeper_client.cli import rows
from poolkeeper_client.cli.arguments import ClusterName, PoolName
from poolkeeper_client.cli.connection import Connection, PlanConnection
from poolkeeper_client.cli.overlay import overlay
from poolkeeper_client.cli.work import Work, WorkFlags


def adoptable(cluster: ClusterName, api: Connection) -> None:
    """List the groups that other tools made, and what stands in the way of adopting each."""
    api.show_list("groups", api.client.list_adoptable(cluster), rows.adoptable, "There is no group to adopt.")


def adopt(
    cluster: ClusterName,
    name: Annotated[str, typer.Argument(metavar="NAME", help="The new pool's name.")],
    *,
    group: Annotated[str | None, typer.Option(metavar="NAME", help="From `cluster adoptable`; else NAME.")] = None,
    image_family: Annotated[str | None, typer.Option(metavar="NAME", help="If the image does not tell.")] = None,
    flags: WorkFlags,
    api: PlanConnection,
) -> None:
    """Make a pool of a group that another tool made. No node is replaced."""
    body = cast(AdoptRequest, overlay({}, {"group": group, "imageFamily": image_family}))
    work = Work(
        cluster,
        plan=lambda: api.client.plan_adopt(cluster, name, body),
        start=lambda terms: api.client.adopt_pool(cluster, name, body, **terms),
        pool=name,
    )
    flags.carry_out(work, api)


def release(cluster: ClusterName, name: PoolName, *, flags: WorkFlags, api: PlanConnection) -> None:
    """Stop managing a pool, and leave it running. Shows the plan and asks first."""
    work = Work(
        cluster,
        plan=lambda: api.client.plan_release(cluster, name),
        start=lambda terms: api.client.release_pool(cluster, name, **terms),
        pool=name,
        question=f"Release pool {name} of cluster {cluster}?",
    )
    flags.carry_out(work, api)
