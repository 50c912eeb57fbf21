"""The flags of every command that calls the API: where it is, and how to print its answer."""

import os
import shlex
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Literal, TypeVar

import typer

from poolkeeper_client.cli.help import flags_under
from poolkeeper_client.cli.tables import show_rows
from poolkeeper_client.cli.terminal import show_json, tell

if TYPE_CHECKING:
    from poolkeeper_client.client import Client
    from poolkeeper_client.models import Model

M = TypeVar("M", bound="Model")

_flag = flags_under("API")
_NOTICEABLE_SECONDS = 2

PlanOutput = Annotated[
    Literal["text", "json", "markdown"],
    typer.Option("--output", "-o", help="Markdown is for a plan, as a pull request's comment.", rich_help_panel="API"),
]


@dataclass
class Connection:
    output: Annotated[
        Literal["text", "json"],
        typer.Option(
            "--output", "-o", help="With json, stdout is one object, even after a failure.", rich_help_panel="API"
        ),
    ] = "text"
    api_url: Annotated[str | None, _flag("The stack's ApiUrl.", "URL", envvar="POOLKEEPER_API_URL")] = None
    profile: Annotated[str | None, _flag("The AWS profile to sign with.", "NAME")] = None

    @cached_property
    def client(self) -> "Client":
        from poolkeeper_client.calls import aws_session
        from poolkeeper_client.client import Client
        from poolkeeper_client.transport import Retries

        return Client(self.api_url, session=aws_session(self.profile), retries=Retries(sleep=_wait_to_retry))

    def command(self, *words: object) -> str:
        """A command to paste, which reaches the same API in the same way as this one."""
        own_url = None if self.api_url == os.environ.get("POOLKEEPER_API_URL") else self.api_url
        flags = [word for pair in (("--api-url", own_url), ("--profile", self.profile)) if pair[1] for word in pair]
        return shlex.join(map(str, ["poolkeeper", *words, *flags]))

    def show(self, found: M, as_text: Callable[[M], None]) -> None:
        if self.output == "json":
            show_json(found.wire())
        else:
            as_text(found)

    def show_unless_json(self, found: M, as_text: Callable[[M], None]) -> None:
        """For the result of a command that is about to fail. In JSON, the problem carries it."""
        if self.output != "json":
            as_text(found)

    def show_list(self, key: str, found: Iterable[M], as_row: Callable[[M], dict[str, object]], if_none: str) -> None:
        if self.output == "json":
            show_json({key: [item.wire() for item in found]})
        else:
            show_rows([as_row(item) for item in found], if_none)


@dataclass
class PlanConnection(Connection):
    """For the commands that can show a plan."""

    output: PlanOutput = "text"  # type: ignore[assignment]


def _wait_to_retry(seconds: float) -> None:
    if seconds >= _NOTICEABLE_SECONDS:
        tell(f"The API is overloaded or does not answer. Trying again in {seconds:.0f} s.", "dim")
    time.sleep(seconds)
