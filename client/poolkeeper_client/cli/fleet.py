"""`poolkeeper fleet`."""

from collections import Counter
from dataclasses import dataclass
from typing import Annotated, Literal

import typer

from poolkeeper_client.cli import rows
from poolkeeper_client.cli.arguments import AnyCluster
from poolkeeper_client.cli.connection import Connection
from poolkeeper_client.cli.grouping import command, group
from poolkeeper_client.cli.overlay import listed, pairs
from poolkeeper_client.cli.spreadsheets import show_csv
from poolkeeper_client.cli.terminal import tell
from poolkeeper_client.errors import UsageError

app = group("See which pools are behind or unhealthy, in every cluster.")


@dataclass
class _ReportConnection(Connection):
    output: Annotated[
        Literal["text", "json", "csv"],
        typer.Option("--output", "-o", help="JSON and CSV have every field.", rich_help_panel="API"),
    ] = "text"  # type: ignore[assignment]


@command(app, "status")
def status(
    cluster: AnyCluster = None,
    *,
    label: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="Only clusters with this label. Repeatable.")
    ] = None,
    state: Annotated[
        Literal["current", "behind", "recalled", "unknown"] | None, typer.Option(help="Only pools in this state.")
    ] = None,
    api: _ReportConnection,
) -> None:
    """Show each pool's release and health, judged by the nodes that run."""
    from poolkeeper_client.models import Observation

    labels = pairs("--label", listed(label))
    # An unset shell variable must not turn the report of one cluster into that of all.
    if cluster == "" or (label and not labels):
        raise UsageError(f"{'CLUSTER' if cluster == '' else '--label'} is empty.")
    found = list(api.client.fleet_status(cluster, labels=labels, state=state))
    if api.output == "csv":
        show_csv([str(field.alias) for field in Observation.model_fields.values()], [each.wire() for each in found])
        return
    if_none = "No pool matches." if cluster or labels or state else "There are no pools."
    api.show_list("nodePools", found, rows.observation, if_none)
    if found and api.output == "text":
        states = Counter(each.state for each in found)
        tell(f"Pools: {', '.join(f'{count} {name}' for name, count in sorted(states.items()))}.", "dim")
