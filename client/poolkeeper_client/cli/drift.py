"""`poolkeeper cluster drift` and `pool drift`."""

from typing import TYPE_CHECKING

import typer

from poolkeeper_client.cli import exits
from poolkeeper_client.cli.arguments import ClusterName, PoolName
from poolkeeper_client.cli.connection import Connection
from poolkeeper_client.cli.failures import Failure
from poolkeeper_client.cli.plans import drift_lines
from poolkeeper_client.cli.terminal import show, tell

if TYPE_CHECKING:
    from poolkeeper_client.models import DriftReport


def cluster_drift(cluster: ClusterName, api: Connection) -> None:
    """Compare every pool with what AWS and Kubernetes have now. Exits 6 if they differ."""
    _report(cluster, api.client.get_drift(cluster), api)


def pool_drift(cluster: ClusterName, name: PoolName, api: Connection) -> None:
    """Compare a pool with what AWS and Kubernetes have now. Exits 6 if they differ."""
    _report(cluster, api.client.get_drift(cluster, name), api)


def _report(cluster: str, found: "DriftReport", api: Connection) -> None:
    if found.unchecked and not found.drift:
        api.show_unless_json(found, _show)
        detail = f"No drift was found, but these pools were not compared: {', '.join(found.unchecked)}."
        raise Failure("DriftUnknown", detail, **found.wire())
    api.show(found, _show)
    for pool in dict.fromkeys(each.node_pool for each in found.drift if not each.remedy):
        tell(f"To mend pool {pool}, apply its document, or run: {api.command('pool', 'repair', cluster, pool)}")
    if found.drift:
        raise typer.Exit(exits.DRIFT)


def _show(found: "DriftReport") -> None:
    for line in drift_lines(found.drift):
        show(line)
    for pool, why in (found.unchecked or {}).items():
        show(f"{pool}: not compared. {why}", "yellow")
    if not (found.drift or found.unchecked):
        show("No drift.", "green")
