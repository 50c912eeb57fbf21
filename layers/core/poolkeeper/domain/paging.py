"""`limit` and `nextToken`."""

import base64
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from poolkeeper.domain import limits
from poolkeeper.domain.errors import Invalid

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


def token_for(after: str | None) -> str | None:
    return base64.urlsafe_b64encode(after.encode()).decode().rstrip("=") if after else None


def all_pages(read_page: Callable[[str | None], tuple[list[T], str | None]]) -> list[T]:
    """Reads a list to its end. `read_page` takes the key to go on after, and returns a page and the next key."""
    found, after = read_page(None)
    while after:
        page, after = read_page(after)
        found = found + page
    return found
