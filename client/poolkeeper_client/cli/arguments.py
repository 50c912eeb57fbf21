"""The arguments that many commands take, and how a shell completes them."""

from collections.abc import Callable, Iterable
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from poolkeeper_client.cli.times import seconds
from poolkeeper_client.errors import PoolkeeperError

if TYPE_CHECKING:
    from poolkeeper_client.client import Client

_SUGGESTIONS = 100
_LONGEST_REASON = 500


def _completing(find: Callable[["Client", str], Iterable[str]]) -> Callable[[typer.Context, str], list[str]]:
    def complete(ctx: typer.Context, incomplete: str) -> list[str]:
        from poolkeeper_client.calls import aws_session
        from poolkeeper_client.client import Client
        from poolkeeper_client.transport import Retries

        # Someone is waiting at a prompt: one quick try, and no complaint.
        try:
            session, once = aws_session(ctx.params.get("profile")), Retries(attempts=1, read_timeout=3)
            with Client(ctx.params.get("api_url"), session=session, retries=once) as client:
                names = list(islice(find(client, ctx.params.get("cluster") or ""), _SUGGESTIONS))
        except PoolkeeperError:
            return []
        return [name for name in names if name.startswith(incomplete) and _is_one_word(name)]

    return complete


def _is_one_word(name: str) -> bool:
    return all(character.isalnum() or character in "-_." for character in name)


def _reason(text: str) -> str:
    if not text.strip() or len(text) > _LONGEST_REASON:
        raise typer.BadParameter(f"a reason has 1 to {_LONGEST_REASON} characters, and this has {len(text.strip())}")
    return text


_clusters = _completing(lambda client, _: (cluster.name for cluster in client.list_clusters()))
_pools = _completing(lambda client, cluster: (pool.name for pool in client.list_pools(cluster)))
_operations = _completing(lambda client, cluster: (operation.id for operation in client.list_operations(cluster)))
_campaigns = _completing(lambda client, _: (campaign.id for campaign in client.list_campaigns()))

ClusterName = Annotated[str, typer.Argument(metavar="CLUSTER", help="The cluster's name.", autocompletion=_clusters)]
AnyCluster = Annotated[
    str | None, typer.Argument(metavar="CLUSTER", help="By default, all clusters.", autocompletion=_clusters)
]
PoolName = Annotated[str, typer.Argument(metavar="NAME", help="The pool's name.", autocompletion=_pools)]
ClusterOrOperation = Annotated[
    str | None, typer.Argument(metavar="CLUSTER", help="You may leave it out.", autocompletion=_clusters)
]
OperationId = Annotated[
    str | None,
    typer.Argument(
        metavar="ID", help="The operation's id, or its first 6 or more characters.", autocompletion=_operations
    ),
]
CampaignId = Annotated[str, typer.Argument(metavar="ID", help="The campaign's id.", autocompletion=_campaigns)]
File = Annotated[
    Path | None,
    typer.Option(
        "--file", "-f", metavar="FILE", help="The request's body, as YAML or JSON; - for stdin. Flags override it."
    ),
]
Limit = Annotated[int, typer.Option(min=0, metavar="N", help="Show the newest N; 0 for all.")]
IdempotencyKey = Annotated[
    str | None, typer.Option(metavar="KEY", help="Sent again with this key, the request starts nothing new.")
]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")]
NoWait = Annotated[bool, typer.Option("--no-wait", help="Return once the request is accepted.")]
Reason = Annotated[str | None, typer.Option(metavar="TEXT", parser=_reason, help="Why. It is kept with your name.")]
RequiredReason = Annotated[str, typer.Option(metavar="TEXT", parser=_reason, help="Why. Whoever is refused reads it.")]
WaitForLock = Annotated[
    int | None,
    typer.Option(metavar="SECONDS", parser=seconds, help="Wait this long for another operation to end; else exit 5."),
]
FailOnRisk = Annotated[
    bool, typer.Option("--fail-on-risk", help="Exit 1, and start nothing, if there is a blocker or a workload at risk.")
]
