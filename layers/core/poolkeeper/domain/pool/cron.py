"""Cron's five fields, as EventBridge Scheduler's six."""

import re

_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_DAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
_FIELDS = (
    ("minute", 0, 59, ()),
    ("hour", 0, 23, ()),
    ("day of the month", 1, 31, ()),
    ("month", 1, 12, _MONTHS),
    ("day of the week", 0, 7, _DAYS),
)
_PART = re.compile(r"(?:\*|(\w{1,3})(?:-(\w{1,3}))?)(?:/([1-9][0-9]?))?", re.ASCII)
_LONGEST_MONTHS = (31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)
_EXPRESSION_CHARACTERS = 256


def scheduler_expression(cron: str) -> str:
    """Every value is written out, because Scheduler numbers the days of the week from 1. Raises ValueError."""
    texts = cron.upper().split()
    if len(texts) != len(_FIELDS):
        raise ValueError("must have five fields, from minute to day of the week, such as '0 20 * * MON-FRI'")
    minutes, hours, days, months, weekdays = (_values(text, *field) for text, field in zip(texts, _FIELDS, strict=True))
    if days and weekdays:
        raise ValueError("can name days of the month or days of the week, but not both")
    if days and months and days[0] > max(_LONGEST_MONTHS[month - 1] for month in months):
        raise ValueError("names a date that never comes")
    week = ",".join(_DAYS[day] for day in sorted({day % 7 for day in weekdays}))
    minute, hour, day, month = (",".join(map(str, values)) or "*" for values in (minutes, hours, days, months))
    expression = f"cron({minute} {hour} {'?' if week else day} {month} {week or '?'} *)"
    if len(expression) > _EXPRESSION_CHARACTERS:
        raise ValueError("names too many times; use * for a field that takes every value")
    return expression


def _values(text: str, what: str, low: int, high: int, names: tuple[str, ...]) -> list[int]:
    """Empty for every value."""

    def number(word: str) -> int:
        value = names.index(word) + low if word in names else int(word) if word.isdecimal() else -1
        if not low <= value <= high:
            raise ValueError(f"{word} is no {what}, which goes from {low} to {high}")
        return value

    values: set[int] = set()
    for part in [] if text == "*" else text.split(","):
        if not (found := _PART.fullmatch(part)):
            raise ValueError(f"{part[:20]!r} is no {what}, range or step")
        first = number(found[1]) if found[1] else low
        last = number(found[2]) if found[2] else high if found[3] or not found[1] else first
        last = 7 if names is _DAYS and last == 0 < first else last
        if last < first:
            raise ValueError(f"the range {part} runs backwards")
        values.update(range(first, last + 1, int(found[3] or 1)))
    return sorted(values)
