"""The tree of commands."""

from typing import Annotated

import typer

from poolkeeper_client.cli import (
    adopting,
    applying,
    campaigns,
    clusters,
    convert,
    drift,
    fleet,
    freezes,
    hooks,
    local,
    node_history,
    operations,
    planning,
    pools,
    revisions,
    scaling,
    whole_clusters,
)
from poolkeeper_client.cli.grouping import command, group
from poolkeeper_client.cli.logs import cluster_logs, pool_logs

app = group(
    "Create, change and delete EKS node pools without their workloads noticing.",
    epilog="Without an AWS account, begin with `poolkeeper demo`.\n\n"
    "Exit codes: 0 done, 1 failed, 2 bad usage or input, 3 paused, 4 changes found, 5 busy, 6 drift found.",
    # Rich would cut long flags short at 80 columns.
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
command(clusters.app, "logs")(cluster_logs)
command(pools.app, "logs")(pool_logs)
command(clusters.app, "export")(whole_clusters.export)
command(clusters.app, "upgrade")(whole_clusters.upgrade)
command(clusters.app, "decommission")(whole_clusters.decommission)
command(clusters.app, "adoptable")(adopting.adoptable)
command(clusters.app, "node")(node_history.node)
command(clusters.app, "freeze")(freezes.freeze)
command(clusters.app, "unfreeze")(freezes.unfreeze)
command(clusters.app, "drift")(drift.cluster_drift)
command(pools.app, "drift")(drift.pool_drift)
command(operations.app, "hook")(hooks.hook)
command(pools.app, "adopt")(adopting.adopt)
command(pools.app, "release")(adopting.release)
command(pools.app, "scale")(scaling.scale)
command(pools.app, "delete-nodes")(scaling.delete_nodes)
command(pools.app, "decisions")(scaling.decisions)
command(pools.app, "history")(revisions.history)
command(pools.app, "rollback")(revisions.rollback)
command(app, "plan")(planning.plan)
command(app, "plan show")(planning.show_saved)
command(app, "apply")(applying.apply)
command(app, "schema")(planning.schema)
command(app, "convert")(convert.convert)
app.add_typer(clusters.app, name="cluster")
app.add_typer(pools.app, name="pool")
app.add_typer(operations.app, name="operation")
app.add_typer(fleet.app, name="fleet")
app.add_typer(campaigns.app, name="campaign")
command(app, "sandbox")(local.sandbox)
command(app, "demo")(local.demo)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"poolkeeper {version('poolkeeper')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version and exit.")
    ] = False,
) -> None:
    pass
