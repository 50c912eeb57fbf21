"""Reading a part of an eksctl file in such a way that whatever is not read gets named."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

T = TypeVar("T")
Document = dict[str, Any]

_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


@dataclass(frozen=True)
class Note:
    path: str
    message: str


class Malformed(Exception):
    def __init__(self, path: str, message: str) -> None:
        super().__init__(message)
        self.path = path


class Section:
    def __init__(self, fields: object, path: str = "", notes: list[Note] | None = None) -> None:
        if not isinstance(fields, dict):
            raise Malformed(path, "must be a map of fields")
        self.path = path
        self.notes: list[Note] = [] if notes is None else notes
        self._unread = {key: value for key, value in fields.items() if value is not None}
        self._inner: list[Section] = []

    def __contains__(self, key: str) -> bool:
        return key in self._unread

    def names(self) -> list[str]:
        return list(self._unread)

    def at(self, key: str) -> str:
        return ".".join(filter(None, [self.path, key]))

    def note(self, key: str, message: str) -> None:
        self.notes.append(Note(self.at(key), message))

    def drop(self, key: str, why: str) -> None:
        if self._unread.pop(key, None) not in (None, [], {}, ""):
            self.note(key, f"left out: {why}")

    def raw(self, key: str) -> Any:
        return self._unread.pop(key, None)

    def peek(self, key: str) -> Any:
        return self._unread.get(key)

    def text(self, key: str) -> str | None:
        value = self.raw(key)
        return None if value is None else _text(value, self.at(key)) or None

    def number(self, key: str) -> int | None:
        if (text := self.text(key)) and not re.fullmatch("[0-9]{1,9}", text):
            raise Malformed(self.at(key), "must be a whole number")
        return int(text) if text else None

    def flag(self, key: str) -> bool | None:
        if (text := self.text(key)) and text.lower() not in _BOOLEANS:
            raise Malformed(self.at(key), "must be true or false")
        return _BOOLEANS[text.lower()] if text else None

    def texts(self, key: str) -> list[str]:
        return [_text(value, f"{self.at(key)}[{n}]") for n, value in enumerate(self._typed(key, list, "a list"))]

    def pairs(self, key: str) -> dict[str, str]:
        found = self._typed(key, dict, "a map")
        return {name: "" if value is None else _text(value, f"{self.at(key)}.{name}") for name, value in found.items()}

    def section(self, key: str) -> "Section":
        return self._enter(self._typed(key, dict, "a map of fields"), self.at(key))

    def sections(self, key: str) -> list["Section"]:
        return [self._enter(item, f"{self.at(key)}[{n}]") for n, item in enumerate(self._typed(key, list, "a list"))]

    def is_list(self, key: str) -> bool:
        return isinstance(self._unread.get(key), list)

    def matching(self, key: str, values: list[str | None] | list[str], pattern: str, what: str) -> list[str]:
        """Examples and templates hold placeholders, which would make the whole document invalid."""
        for value in values:
            if value and not re.fullmatch(pattern, value):
                self.note(key, f"left out: {value} is not {what}")
        return [value for value in values if value and re.fullmatch(pattern, value)]

    def one_matching(self, key: str, pattern: str, what: str) -> str | None:
        return next(iter(self.matching(key, [self.text(key)], pattern, what)), None)

    def unread(self) -> Iterator[Note]:
        yield from (Note(self.at(key), "left out: Poolkeeper has no counterpart") for key in self._unread)
        for inner in self._inner:
            yield from inner.unread()

    def _enter(self, fields: object, path: str) -> "Section":
        self._inner.append(Section(fields, path, self.notes))
        return self._inner[-1]

    def _typed(self, key: str, kind: type[T], what: str) -> T:
        if (value := self.raw(key)) is not None and not isinstance(value, kind):
            raise Malformed(self.at(key), f"must be {what}")
        return value or kind()


def present(fields: Document) -> Document:
    return {name: value for name, value in fields.items() if value not in (None, "", [], {})}


def _text(value: object, path: str) -> str:
    if isinstance(value, dict | list) or value is None:
        raise Malformed(path, "must be a single value")
    return str(value).lower() if isinstance(value, bool) else str(value)
