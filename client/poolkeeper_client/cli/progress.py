"""Following an operation: a line for each change, and on a terminal also a live view of the nodes."""

from __future__ import annotations

import sys
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich.console import Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner
from rich.table import Table

from poolkeeper_client.cli import rows
from poolkeeper_client.cli.terminal import console, plain, write
from poolkeeper_client.cli.times import clock

if TYPE_CHECKING:
    from poolkeeper_client.models import Operation

_LIVE_ROWS = 15
_JOINING = ("launched", "registered", "ready")


@contextmanager
def live_view() -> Iterator[Live]:
    """It is started only on a terminal. Lines that are written to its console go above it."""
    screen = console(stderr=True)
    live = Live(console=screen, transient=True, refresh_per_second=8, redirect_stdout=False, redirect_stderr=False)
    try:
        # FORCE_COLOR makes Rich take a CI log for a terminal.
        if screen.is_interactive and sys.stderr.isatty():
            live.start()
        yield live
    finally:
        live.stop()


def follow(states: Iterable[Operation], advice: Callable[[Operation], list[str]] = lambda _: []) -> Operation:
    """Returns the last state. A line of `advice` is told when it first applies."""
    started, before = time.monotonic(), None
    # A message that goes back and forth is told once.
    recent: deque[str] = deque(maxlen=2)
    with live_view() as live:
        for operation in states:
            lines = [*_child_changes(before, operation), *([] if live.is_started else _node_changes(before, operation))]
            if not operation.at_rest and _headline(operation) not in recent:
                recent.append(_headline(operation))
                lines.insert(0, recent[-1])
            advised: list[str] = advice(before) if before else []
            for line in (*lines, *(line for line in advice(operation) if line not in advised)):
                write(live.console, f"  {clock(time.monotonic() - started)}  {line}")
            if live.is_started:
                live.update(_view(operation), refresh=True)
            before = operation
    assert before
    return before


def _headline(operation: Operation) -> str:
    return "  ".join(filter(None, [operation.status, rows.progress(operation), rows.message(operation)]))


def _child_changes(before: Operation | None, now: Operation) -> Iterator[str]:
    if now.tasks is not None:
        was = {task.key: (task.status, task.message) for task in (before and before.tasks) or []}
        for task in now.tasks:
            if was.get(task.key, ("WAITING", "")) != (task.status, task.message):
                yield "  " + ": ".join(filter(None, [task.summary, task.status, rows.task_message(task)]))
        return
    known = {child.id: child.status for child in (before and before.children) or []}
    yield from (f"pool {c.node_pool}: {c.status}" for c in now.children or [] if known.get(c.id) != c.status)


def _node_changes(before: Operation | None, now: Operation) -> Iterator[str]:
    known = {node.instance_id: node.stage for node in before.nodes} if before else {}
    for node in now.nodes:
        if known.get(node.instance_id) != node.stage:
            yield f"  {node.instance_id} ({', '.join(filter(None, [node.name, node.zone]))}): {node.stage}"


def _view(operation: Operation) -> RenderableType:
    parts: list[RenderableType] = [Spinner("dots", plain(_headline(operation), "bold"))]
    if total := operation.progress.total:
        bar = Table.grid(padding=(0, 2), pad_edge=True)
        bar.add_row(ProgressBar(total, operation.progress.done, width=40))
        parts.append(bar)
    nodes = Table.grid(padding=(0, 2), pad_edge=True)
    for node in operation.nodes[:_LIVE_ROWS]:
        stage = plain(node.stage, "green" if node.stage in _JOINING else "yellow")
        nodes.add_row(stage, plain(node.zone), plain(node.name or node.instance_id))
    parts.append(nodes)
    if rest := Counter(node.stage for node in operation.nodes[_LIVE_ROWS:]):
        parts.append(plain("  and " + ", ".join(f"{count} {stage}" for stage, count in rest.items()), "dim"))
    return Group(*parts)
