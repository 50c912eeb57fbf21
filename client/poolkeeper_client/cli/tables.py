"""Values in columns. In a pipe a row is one whole line, for grep and awk; on a terminal it is made to fit."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import TypeVar

from rich.text import Text

from poolkeeper_client.cli.terminal import console, plain, show, status_colour, tell, width_of

Row = Mapping[str, object]
T = TypeVar("T")

_PROSE = ("MESSAGE", "REASON", "OBSTACLE")
# What a narrow terminal does without, in this order.
_SPARE = ("IMAGE", "LAUNCHED", "CREATED", "KIND", "CAPACITY", "ACCOUNT", "EKS-NAME", "SOURCE", "DIGEST", "GROUP")
_SPARE_AT_LAST = (
    "KUBELET",
    "NEWEST",
    "SUPPORT-ENDS",
    "OLDEST",
    "OUTDATED",
    "LABELS",
    "PROGRESS",
    "BY",
    "TYPES",
    "TYPE",
    "ZONE",
    "INSTANCE",
)
_GAP = 2


def show_rows(rows: Sequence[Row], if_none: str = "") -> None:
    if not rows:
        tell(if_none)
        return
    columns = {heading: [spell(row[heading]) for row in rows] for heading in rows[0]}
    room = width_of(console())
    beneath, hidden = _make_fit(columns, room)
    if not _fits(columns, room):
        _show_one_by_one(rows)
        return
    widths = [_width(heading, cells) for heading, cells in columns.items()]
    _show_line([plain(heading, "bold") for heading in columns], widths)
    for cells, prose in zip(zip(*columns.values(), strict=True), beneath, strict=True):
        _show_line([plain(cell, status_colour(cell)) for cell in cells], widths)
        if prose != "-":
            show(f"  {prose}", "dim")
    if hidden:
        tell(f"No room for {', '.join(hidden)}; a pipe gets all.", "dim")


def _make_fit(columns: dict[str, list[str]], room: int | None) -> tuple[list[str], list[str]]:
    """Takes columns out. Returns the text that goes beneath each row, and the headings of what is not shown."""
    beneath, hidden = ["-"] * len(next(iter(columns.values()))), []
    empty = [heading for heading, cells in columns.items() if set(cells) == {"-"}]
    for heading in (*empty, *_PROSE, *_SPARE, *_SPARE_AT_LAST):
        if _fits(columns, room):
            break
        if cells := columns.pop(heading, None):
            if heading in _PROSE:
                beneath = [_joined(*both) for both in zip(beneath, cells, strict=True)]
            elif heading not in empty:
                hidden.append(heading)
    return beneath, hidden


def _joined(first: str, second: str) -> str:
    return " | ".join(text for text in (first, second) if text != "-") or "-"


def _fits(columns: dict[str, list[str]], room: int | None) -> bool:
    return room is None or sum(_width(*column) + _GAP for column in columns.items()) - _GAP <= room


def _show_one_by_one(rows: Sequence[Row]) -> None:
    for number, row in enumerate(rows):
        if number:
            show()
        show_fields({heading: value for heading, value in row.items() if spell(value) != "-"})


def _width(heading: str, cells: list[str]) -> int:
    return max(plain(cell).cell_len for cell in (heading, *cells))


def _show_line(cells: list[Text], widths: list[int]) -> None:
    for cell, width in zip(cells[:-1], widths, strict=False):
        cell.pad_right(width - cell.cell_len + _GAP)
    console().print(Text("").join(cells), soft_wrap=True)


def show_fields(fields: Row) -> None:
    width = max(map(len, fields), default=0)
    for name, value in fields.items():
        show(f"{name:<{width}}  {spell(value)}", status_colour(spell(value)))


def spell(value: object) -> str:
    match value:
        case bool():
            return "yes" if value else "no"
        case datetime():
            return value.astimezone().strftime("%Y-%m-%d %H:%M:%S")
        case {"key": key, "effect": effect, **rest}:
            return f"{key}={rest['value']}:{effect}" if rest.get("value") else f"{key}:{effect}"
        case dict() if value:
            return ", ".join(f"{key}={_spell_inner(inner)}" for key, inner in value.items())
        case list() if value:
            return ", ".join(map(spell, value))
        case None | "" | dict() | list():
            return "-"
    return str(value)


def with_name(image: T, release: str | None) -> T | str:
    return f"{image} [{release}]" if image and release else image


def _spell_inner(value: object) -> str:
    return f"({spell(value)})" if isinstance(value, dict | list) else "" if value == "" else spell(value)
