"""Durations and points in time, as people type them."""

import re
from datetime import UTC, datetime, timedelta

import typer

_UNITS = {"w": 604_800, "d": 86_400, "h": 3600, "m": 60, "s": 1, "": 1}


def seconds(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}|([0-9]{1,9}[wdhms])+", text):
        raise typer.BadParameter(f"{text!r} is not a duration such as 90, 90s, 15m or 1h30m")
    return sum(int(number) * _UNITS[unit] for number, unit in re.findall("([0-9]+)([wdhms]?)", text))


def duration(length: int) -> str:
    """As `seconds` reads it."""
    parts = []
    for unit in "dhms":
        count, length = divmod(length, _UNITS[unit])
        parts += [f"{count}{unit}"] if count else []
    return "".join(parts) or "0s"


def age(length: int) -> str:
    """In its largest unit alone."""
    return re.split("(?<=[dhms])", duration(max(length, 0)))[0]


def clock(elapsed: float) -> str:
    minutes, rest = divmod(int(elapsed), 60)
    return f"{minutes:2}:{rest:02}"


def moment(text: str) -> datetime:
    """A duration counts back from now."""
    return _moment(text, -1)


def later_moment(text: str) -> datetime:
    """A duration counts on from now."""
    return _moment(text, 1)


def _moment(text: str, direction: int) -> datetime:
    """A date or a time without a zone is local, as the times in tables are. A bare number could mean anything."""
    try:
        if re.match(r"[0-9]{4}-", text):
            return datetime.fromisoformat(text).astimezone()
        if not text.isdecimal():
            return (datetime.now(UTC) + direction * timedelta(seconds=seconds(text))).astimezone()
    except (ValueError, OverflowError, typer.BadParameter):
        pass
    raise typer.BadParameter(f"{text!r} is not a time such as 2h, 7d, 2026-03-01 or 2026-03-01T14:30Z")
