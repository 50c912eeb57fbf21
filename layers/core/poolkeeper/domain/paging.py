"""`limit` and `nextToken`."""

import base64
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from poolkeeper.domain import limits
from poolkeeper.domain.errors import Invalid
from poolkeeper.domain.sizes import as_many_as_fit, wire_bytes

T = TypeVar("T")


@dataclass(frozen=True)
class Paging:
    limit: int = limits.PAGE
    after: str | None = None

    @classmethod
    def read(cls, limit: str | None, token: str | None) -> "Paging":
        if limit is not None and not (re.fullmatch("[0-9]{1,3}", limit) and 1 <= int(limit) <= limits.PAGE):
            raise Invalid.of("limit", f"must be a number from 1 to {limits.PAGE}")
        try:
            after = base64.urlsafe_b64decode(token + "==").decode() if token else None
        except ValueError:
            after = ""
        if after is not None and not re.fullmatch("[A-Za-z0-9_. -]{1,200}", after):
            raise Invalid.of("nextToken", "is not a token that this list gave out")
        return cls(int(limit or limits.PAGE), after)

    def cut(self, ordered: Sequence[T], key: Callable[[T], str]) -> tuple[list[T], str | None]:
        rest = [item for item in ordered if key(item) > (self.after or "")]
        return rest[: self.limit], token_for(key(rest[self.limit - 1])) if len(rest) > self.limit else None


class PageFiller(Generic[T]):
    """Takes entries until the page is full, by their count or by their bytes. It always takes the first."""

    def __init__(self, limit: int) -> None:
        self.entries: list[T] = []
        self.last_key: str | None = None
        self.room = limit
        self._bytes = 0

    def add(self, entry: T, key: str) -> bool:
        self._bytes += wire_bytes(entry)
        if not self.room or (self.entries and self._bytes > limits.PAGE_BYTES):
            return False
        self.entries.append(entry)
        self.last_key, self.room = key, self.room - 1
        return True


def token_for(after: str | None) -> str | None:
    return base64.urlsafe_b64encode(after.encode()).decode().rstrip("=") if after else None


def all_pages(read_page: Callable[[str | None], tuple[list[T], str | None]]) -> list[T]:
    """Reads a list to its end. `read_page` takes the key to go on after, and returns a page and the next key."""
    found, after = read_page(None)
    while after:
        page, after = read_page(after)
        found = found + page
    return found


def fit_page(entries: Sequence[T], key: Callable[[T], str], token: str | None) -> tuple[list[T], str | None]:
    """Ends a page early if its entries are large, with the token that goes on from there."""
    page = list(as_many_as_fit(entries, limits.PAGE_BYTES))
    return page, token if len(page) == len(entries) else token_for(key(page[-1]))
