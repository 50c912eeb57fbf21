"""`poolkeeper cluster node`: what a node is, or what happened to it."""

from typing import TYPE_CHECKING, Annotated

import typer

from poolkeeper_client.cli import details
from poolkeeper_client.cli.arguments import ClusterName
from poolkeeper_client.cli.connection import Connection
from poolkeeper_client.cli.plans import counted
from poolkeeper_client.cli.tables import spell
from poolkeeper_client.cli.terminal import show, tell

if TYPE_CHECKING:
    from poolkeeper_client.models import FoundNode

_CAUSES = {
    "roll": "a rollout replaced it with an up-to-date node",
    "replacement": "it was replaced with another node",
    "shrink": "the pool shrank",
    "rollback": "the change that launched it was rolled back",
    "delete": "it or its pool was deleted",
    "evacuation": "AWS was about to take the instance away",
}
_HISTORY = {"gone", "launched_at", "launched_by", "retired_at", "retired_by", "requested_by", "reason", "cause"}
_ONLY_WHILE_ALIVE = {"ready", "cordoned", "outdated"}


def node(
    cluster: ClusterName,
    node: Annotated[str, typer.Argument(metavar="NODE", help="An instance id, provider id or node name.")],
    api: Connection,
) -> None:
    """Show a node, even one that is gone: when it came, who retired it and why, and which pods moved."""
    found = api.client.find_node(cluster, node)
    api.show(found, _show_node)
    if api.output == "text" and (operation := found.retired_by or found.launched_by):
        tell(f"For every step: {api.command('operation', 'events', cluster, operation)}")


def _show_node(found: "FoundNode") -> None:
    details.record(found, leave_out={*_HISTORY, "moved_pods", *(_ONLY_WHILE_ALIVE if found.gone else ())})
    show()
    if found.launched_at or found.launched_by:
        show(f"Launched{_when_and_by(found.launched_at, found.launched_by)}.")
    if found.retired_at or found.retired_by:
        cause = f": {_CAUSES.get(found.cause, found.cause)}" if found.cause else ""
        show(
            f"{'Retired' if found.gone else 'Being retired'}{_when_and_by(found.retired_at, found.retired_by)}{cause}."
        )
    elif found.gone:
        show("It is gone, and no operation of Poolkeeper's retired it.")
    for heading, value in {"Requested by": found.requested_by, "Reason": found.reason}.items():
        if value:
            show(f"  {heading}: {value}")
    if found.moved_pods:
        show(f"  {counted(len(found.moved_pods), 'pod')} moved:")
        for pod in found.moved_pods:
            show(f"    {pod}")


def _when_and_by(at: object, operation: str | None) -> str:
    return (f" at {spell(at)}" if at else "") + (f" by operation {operation}" if operation else "")
