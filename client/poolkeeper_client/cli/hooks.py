"""`poolkeeper operation hook`."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from poolkeeper_client.cli import details
from poolkeeper_client.cli.arguments import Reason
from poolkeeper_client.cli.connection import Connection
from poolkeeper_client.cli.operation_names import OperationName
from poolkeeper_client.cli.terminal import show, tell
from poolkeeper_client.errors import NotFound, UsageError

if TYPE_CHECKING:
    from poolkeeper_client.models import Operation


def hook(
    name: OperationName,
    hook_id: Annotated[
        str | None, typer.Argument(metavar="HOOK", help="The hook's id, from its event or `operation get`.")
    ] = None,
    *,
    go_on: Annotated[bool, typer.Option("--continue", help="Let the node go on.")] = False,
    abort: Annotated[bool, typer.Option("--abort", help="Refuse, and stop the operation.")] = False,
    reason: Reason = None,
    api: Connection,
) -> None:
    """Answer a hook for which a node waits."""
    if go_on == abort:
        raise UsageError("Give either --continue or --abort.")
    if hook_id is None:
        name, hook_id = OperationName(name.cluster), name.operation_id
    if hook_id is None:
        raise UsageError("Give the operation's ID and the hook's, which `operation get` shows.")
    result: Literal["continue", "abort"] = "continue" if go_on else "abort"
    operation = _answer(*name.locate(api), hook_id, result, reason, api)
    api.show(operation, lambda found: show(f"{details.title(found)}: hook {hook_id} was answered with {result}."))
    if operation.status == "PAUSED":
        tell(f"The operation is still paused. To go on: {details.command_for(api, 'resume', operation)}")


def _answer(
    cluster: str,
    operation_id: str,
    hook_id: str,
    result: Literal["continue", "abort"],
    reason: str | None,
    api: Connection,
) -> "Operation":
    """An apply shows the hooks of the operations that it started, and those take the answers."""
    try:
        return api.client.answer_hook(cluster, operation_id, hook_id, result, reason=reason)
    except NotFound as error:
        if error.problem.code != "HookNotFound":
            raise
        pending = api.client.get_operation(cluster, operation_id).pending_hooks or []
        if not (child := next((each.operation_id for each in pending if each.id == hook_id), None)):
            raise
    return api.client.answer_hook(cluster, child, hook_id, result, reason=reason)
