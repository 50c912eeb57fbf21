"""Plans as a pull request's comment.

Whatever comes from a document, a cluster or the API goes into code, where GitHub reads no markup, link or mention.
"""

from __future__ import annotations

import html
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from poolkeeper_client.cli.failures import ClusterFailure, Failure, in_words
from poolkeeper_client.cli.plans import counted, has_risks, has_work, show_risks, show_work, summary
from poolkeeper_client.cli.terminal import plain

if TYPE_CHECKING:
    from poolkeeper_client.errors import PoolkeeperError
    from poolkeeper_client.models import Plan

    Outcome = tuple[str, Plan | PoolkeeperError]

# GitHub takes 65,536 characters. Counting bytes is safe however it counts, and the rest is for a pipeline's words.
_MOST_BYTES = 64_000
_LONGEST_LINE = 1_000
_LONGEST_NAME = 130
_NOTE_BYTES = 200


@dataclass
class _Fold:
    """One <details> element. `title` is HTML, and `lines` are text."""

    title: str
    lines: list[str]
    needs_attention: bool = False

    def __post_init__(self) -> None:
        self.lines = [_shortened(line, _LONGEST_LINE) for line in self.lines]

    def written(self, room: int) -> str:
        """`room` is for the lines, in bytes."""
        kept = []
        for line in self.lines:
            if (room := room - _size(line) - 1) < 0:
                break
            kept.append(line)
        fence, left_out = _fence("\n".join(self.lines), 3), len(self.lines) - len(kept)
        note = f"Left out to fit into a comment: {counted(left_out, 'line')}. The text output has them all.\n\n"
        code = "\n".join([f"{fence}text", *kept, fence])
        return f"<details><summary>{self.title}</summary>\n\n{code}\n\n{note if left_out else ''}</details>"


def show_plans(outcomes: Sequence[Outcome]) -> None:
    print(comment(outcomes), flush=True)


def show_failure(error: PoolkeeperError) -> None:
    """So that the comment says why there is no plan. The command's own verdicts come after a plan that was shown."""
    if not isinstance(error, Failure | ClusterFailure):
        print(_fitted("**Poolkeeper could not make a plan.**", [_Fold("Why", in_words(error))]), flush=True)


def comment(outcomes: Sequence[Outcome]) -> str:
    """Each outcome is the name of what was planned, with its plan or with the error that came instead."""
    if len(outcomes) == 1:
        [(name, found)] = outcomes
        name = _shortened(name, _LONGEST_NAME)
        headline = f"**Plan for {_fence(name, 1)} {name} {_fence(name, 1)}:** {_verdict(found)}."
        return _fitted(headline, [_fold("Details", found)])
    folds = [
        _fold(f"<code>{html.escape(_shortened(name, _LONGEST_NAME))}</code>: {_verdict(found)}", found)
        for name, found in outcomes
    ]
    plans = [found for _, found in outcomes if not isinstance(found, Exception)]
    changing = sum(map(has_work, plans))
    counts = {
        "to change": changing,
        "unchanged": len(plans) - changing,
        "with risks": sum(map(has_risks, plans)),
        "could not be planned": len(outcomes) - len(plans),
    }
    told = ", ".join(f"{count} {words}" for words, count in counts.items() if count)
    return _fitted(f"**Plan for {len(outcomes)} clusters:** {told}.", folds)


def _verdict(found: Plan | PoolkeeperError) -> str:
    return "could not be planned" if isinstance(found, Exception) else summary(found)


def _fold(title: str, found: Plan | PoolkeeperError) -> _Fold:
    if isinstance(found, Exception):
        return _Fold(title, in_words(found), needs_attention=True)
    lines = [f"Plan {found.id}"]
    # The risks come first, because the end is what gets cut.
    for part in (show_risks, show_work):
        part(found, lambda line, _style: lines.append(line))
    return _Fold(title, lines, has_risks(found))


def _fitted(headline: str, folds: list[_Fold]) -> str:
    room = _MOST_BYTES - _size(headline) - _NOTE_BYTES
    kept = []
    for place, fold in sorted(enumerate(folds), key=lambda each: not each[1].needs_attention):
        if room < _MOST_BYTES // 2:
            break
        room -= _size(fold.written(0)) + 2
        kept.append(place)
    # Each fold has an equal share, and what a short one does not need goes to the longer ones.
    needs = {place: sum(_size(line) + 1 for line in folds[place].lines) for place in kept}
    shares: dict[int, int] = {}
    for place in sorted(kept, key=needs.__getitem__):
        shares[place] = min(needs[place], room // (len(kept) - len(shares)))
        room -= shares[place]
    parts = [headline, *(folds[place].written(shares[place]) for place in sorted(kept))]
    if left_out := len(folds) - len(kept):
        parts.append(f"Left out to fit into a comment: {counted(left_out, 'cluster')}. The text output has them all.")
    return "\n\n".join(parts)


def _fence(text: str, shortest: int) -> str:
    """Longer than any run of backticks in the text, which therefore cannot close it."""
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", text))])


def _shortened(text: str, longest: int) -> str:
    line = plain(text).plain
    return line if len(line) <= longest else f"{line[:longest]} [cut]"


def _size(text: str) -> int:
    return len(text.encode())
