"""The flags for a cluster's labels and maintenance windows."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

import typer

from poolkeeper_client.cli.documents import Document
from poolkeeper_client.cli.overlay import listed, map_at, overlay, pairs
from poolkeeper_client.cli.times import seconds
from poolkeeper_client.errors import UsageError


@dataclass
class FleetFlags:
    label: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="Set a label, for campaigns to choose by. Repeatable.")
    ] = None
    remove_label: Annotated[list[str] | None, typer.Option(metavar="KEY", help="Remove a label. Repeatable.")] = None
    window: Annotated[
        list[str] | None,
        typer.Option(
            "--window",
            metavar="WINDOW",
            help="A maintenance window, such as '0 2 * * SAT for 4h in Europe/Berlin'; '' for none. Repeatable.",
        ),
    ] = None

    def over(self, body: Document, read_labels: Callable[[], dict[str, str]]) -> Document:
        """The API replaces the labels whole, so a flag that sets one must send the others too."""
        windows = [_window(text) for text in self.window if text] if self.window else None
        given, removed = pairs("--label", listed(self.label)), listed(self.remove_label) or []
        if given or removed:
            labels = read_labels() if body.get("labels") is None else map_at(body, "labels")
            body = body | {"labels": {key: value for key, value in labels.items() if key not in removed} | given}
        return overlay(body, {"maintenanceWindows": windows})


def _window(text: str) -> Document:
    if not (parts := re.fullmatch(r"(.+) for (\S+)(?: in (\S+))?", " ".join(text.split()))):
        example = "'0 2 * * SAT for 4h in Europe/Berlin'"
        raise UsageError(f"--window takes 'CRON for DURATION in ZONE', such as {example}, not {text!r}.")
    return {"cron": parts[1], "duration": seconds(parts[2]), "timeZone": parts[3] or "UTC"}
