"""Following a campaign: a line for each change, and on a terminal also a live view of its stages."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from rich.console import Group, RenderableType
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner
from rich.table import Table

from poolkeeper_client.cli import campaign_views as views
from poolkeeper_client.cli.progress import live_view
from poolkeeper_client.cli.terminal import plain, status_colour, write
from poolkeeper_client.cli.times import clock

if TYPE_CHECKING:
    from poolkeeper_client.models import Campaign

_LIVE_TARGETS = 10


def follow_campaign(states: Iterable[Campaign]) -> Campaign:
    """Returns the last state."""
    started, last = time.monotonic(), None
    told: dict[str, str] = {}
    with live_view() as live:
        for last in states:
            for subject, line in _lines(last):
                if told.get(subject) != line:
                    told[subject] = line
                    write(live.console, f"  {clock(time.monotonic() - started)}  {line}")
            if live.is_started:
                live.update(_view(last), refresh=True)
    assert last
    return last


def _lines(campaign: Campaign) -> Iterator[tuple[str, str]]:
    """How each thing stands that has begun, under a key of its own. A stage's end comes after its targets."""
    # Only the campaign's message tells that the whole fleet is paused.
    if campaign.status_message.startswith("Waiting"):
        yield "", campaign.status_message
    for stage in (stage for stage in campaign.stages if stage.status != "WAITING"):
        own = [(stage.name, f"Stage {stage.name}: {views.stage_status(stage)}")]
        targets = [
            (
                f"{stage.name} {each.name}",
                "  " + "  ".join(filter(None, [f"{each.name}: {each.status}", each.operation_id, each.reason])),
            )
            for each in stage.targets or []
            if each.status != "WAITING" or each.reason
        ]
        yield from own + targets if stage.status == "RUNNING" else targets + own


def _view(campaign: Campaign) -> RenderableType:
    stages, targets = (Table.grid(padding=(0, 2), pad_edge=True) for _ in range(2))
    for stage in campaign.stages:
        done, total = views.ended(stage), views.total(stage)
        status = plain(views.stage_status(stage), status_colour(stage.status))
        stages.add_row(plain(stage.name), ProgressBar(total, done, width=20), plain(f"{done}/{total}"), status)
    everyone = (each for stage in campaign.stages for each in stage.targets or [])
    under_way = [each for each in everyone if each.status in ("PENDING", "RUNNING", "PAUSED")]
    for each in under_way[:_LIVE_TARGETS]:
        targets.add_row(plain(each.status, status_colour(each.status)), plain(each.name))
    if left_out := under_way[_LIVE_TARGETS:]:
        targets.add_row("", plain(f"and {len(left_out)} more", "dim"))
    return Group(Spinner("dots", plain(views.message(campaign) or campaign.status, "bold")), stages, targets)
