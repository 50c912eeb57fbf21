"""Measuring what we send, and cutting it to fit."""

import json
from collections.abc import Iterable, Iterator
from copy import deepcopy
from typing import Any, TypeVar

from poolkeeper.domain.model import Model

T = TypeVar("T")
_MORE = "..."
_NEVER_CUT = 256  # Ids, names and ARNs are shorter than this.


def wire_bytes(value: object) -> int:
    """As JSON within a JSON string, which is how Lambda carries a reply's body. Nothing else that we use takes more."""
    return len(json.dumps(json.dumps(value.wire() if isinstance(value, Model) else value)))


def clipped(text: str, most_bytes: int) -> str:
    while len(text) > len(_MORE) and (size := wire_bytes(text)) > most_bytes:
        text = text[: max(0, len(text) * most_bytes // size - 2 * len(_MORE))] + _MORE
    return text


def as_many_as_fit(entries: Iterable[T], most_bytes: int) -> Iterator[T]:
    """Always yields the first, so that whoever pages through them gets on."""
    used = 0
    for entry in entries:
        is_first, used = not used, used + wire_bytes(entry)
        if used > most_bytes and not is_first:
            return
        yield entry


def abridged(document: dict[str, Any], most_bytes: int) -> dict[str, Any]:
    """Halves the largest list or text until the document fits. Each field keeps its type, and ids stay whole."""
    if wire_bytes(document) <= most_bytes:
        return document
    document = deepcopy(document) | {"abridged": True}
    while wire_bytes(document) > most_bytes and _halve_largest(document):
        pass
    return document


def _halve_largest(parent: dict[str, Any]) -> bool:
    """Returns False if there is nothing left to cut."""
    for key in sorted(parent, key=lambda key: -wire_bytes(parent[key])):
        value = parent[key]
        if isinstance(value, dict) and _halve_largest(value):
            return True
        if isinstance(value, list) and value:
            parent[key] = value[: len(value) // 2]
            return True
        if isinstance(value, str) and len(value) > _NEVER_CUT:
            parent[key] = value[: len(value) // 2] + _MORE
            return True
    return False
