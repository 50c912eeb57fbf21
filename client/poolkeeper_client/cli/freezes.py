"""`poolkeeper cluster freeze` and `unfreeze`."""

from datetime import datetime
from typing import Annotated

import typer

from poolkeeper_client.cli import details
from poolkeeper_client.cli.arguments import ClusterName, Reason, RequiredReason
from poolkeeper_client.cli.connection import Connection
from poolkeeper_client.cli.terminal import show, show_json, tell
from poolkeeper_client.cli.times import later_moment


def freeze(
    cluster: ClusterName,
    *,
    until: Annotated[
        datetime, typer.Option(metavar="WHEN", parser=later_moment, help="Such as 12h, 3d, a date or a time.")
    ],
    reason: RequiredReason,
    api: Connection,
) -> None:
    """Refuse changes to a cluster for a time, and hold those under way. Growth, repair and evacuation go on."""
    made = api.client.freeze_cluster(cluster, until, reason=reason)
    api.show(made, lambda found: show(f"Cluster {cluster} is frozen {details.freeze(found)}"))
    tell(f"To lift it earlier: {api.command('cluster', 'unfreeze', cluster)}")


def unfreeze(cluster: ClusterName, *, reason: Reason = None, api: Connection) -> None:
    """Lift a cluster's freeze. The work that it held goes on."""
    api.client.unfreeze_cluster(cluster, reason=reason)
    if api.output == "json":
        show_json({})
    else:
        show(f"Cluster {cluster} is not frozen.")
