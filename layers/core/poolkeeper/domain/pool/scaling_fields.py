"""The fields by which a pool scales itself: its schedules and the built-in autoscaler."""

import re
from collections.abc import Sequence
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, Field, PlainValidator, model_validator

from poolkeeper.domain import limits
from poolkeeper.domain.errors import Complaints
from poolkeeper.domain.model import Input, like
from poolkeeper.domain.pool.kinds import Kind, traits_of

MOST_SCHEDULES = 20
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


def _cron(text: str) -> str:
    scheduler_expression(text)
    return " ".join(text.split())


def _time_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, OSError, ValueError):
        raise ValueError("is not in the IANA time zone database, as Europe/Berlin is") from None
    return name


def _size(value: object) -> object:
    if value == "previous" or (type(value) is int and 0 <= value <= limits.NODES_PER_POOL):
        return value
    raise ValueError(f"must be a number from 0 to {limits.NODES_PER_POOL}, or 'previous'")


_Size = int | Literal["previous"]
_Zone = Annotated[str, like(r"UTC|[A-Z][A-Za-z]{1,15}(/[A-Z][A-Za-z0-9_+-]{1,20}){1,2}", "Europe/Berlin, or be UTC")]
Cron = Annotated[str, Field(max_length=200), AfterValidator(_cron)]
TimeZone = Annotated[_Zone, AfterValidator(_time_zone)]
_Percent = Annotated[int, Field(ge=1, le=1000)]
_Rate = Annotated[int, Field(ge=0, le=100)]
_Seconds = Annotated[int, Field(ge=1, le=limits.SECONDS)]


class Schedule(Input):
    name: Annotated[str, like(r"[a-z0-9][a-z0-9-]{0,29}", "night")]
    cron: Cron
    time_zone: TimeZone = "UTC"
    size: Annotated[_Size, PlainValidator(_size, json_schema_input_type=_Size)]


def _distinct(schedules: list[Schedule]) -> list[Schedule]:
    if len({schedule.name for schedule in schedules}) < len(schedules):
        raise ValueError("two schedules have the same name")
    if schedules and all(schedule.size == "previous" for schedule in schedules):
        raise ValueError("'previous' needs another schedule that sets a size")
    return schedules


Schedules = Annotated[list[Schedule], Field(max_length=MOST_SCHEDULES), AfterValidator(_distinct)]


class BuiltIn(Input):
    """Thresholds are requests as a percentage of what the nodes can hold. Periods are seconds."""

    enabled: bool = True
    scale_up_threshold: _Percent = 70
    taint_upper_threshold: _Percent = 40
    taint_lower_threshold: _Percent = 10
    slow_removal_rate: _Rate = 2
    fast_removal_rate: _Rate = 5
    soft_grace_period: _Seconds = 60
    hard_grace_period: _Seconds = 600
    cool_down: _Seconds = 120
    scale_on_starve: bool = False
    max_node_age: Annotated[int, Field(ge=0, le=366 * 86400)] = 0
    dry_mode: bool = False
    unhealthy_node_grace_period: _Seconds | None = Field(
        None, description="Turns the health check on: a node that is not Ready this long after its launch is unhealthy"
    )
    health_check_newest_nodes_percent: Annotated[int, Field(ge=1, le=100)] | None = Field(
        None, description="100 if absent"
    )
    max_unhealthy_nodes_percent: Annotated[int, Field(ge=0, le=99)] | None = Field(None, description="0 if absent")

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if not self.taint_lower_threshold < self.taint_upper_threshold < self.scale_up_threshold:
            raise ValueError("needs taintLowerThreshold < taintUpperThreshold < scaleUpThreshold")
        if self.slow_removal_rate > self.fast_removal_rate:
            raise ValueError("needs slowRemovalRate <= fastRemovalRate")
        shares = self.health_check_newest_nodes_percent, self.max_unhealthy_nodes_percent
        if not self.unhealthy_node_grace_period and shares != (None, None):
            raise ValueError("needs unhealthyNodeGracePeriod, which turns the health check on")
        if self.soft_grace_period >= self.hard_grace_period:
            raise ValueError("needs softGracePeriod < hardGracePeriod")
        return self


def check_schedules(schedules: Sequence[Schedule], kind: Kind, bounds: tuple[int, int] | None) -> Complaints:
    """`bounds` is None unless the pool is autoscaled."""
    if schedules and traits_of(kind).provisions_for_pods:
        yield "schedules", "a Karpenter pool has no size to set; schedule its workloads, and its nodes follow"
        return
    low, high = bounds or (0, traits_of(kind).most_nodes)
    for index, schedule in enumerate(schedules):
        if isinstance(schedule.size, int) and not low <= schedule.size <= high:
            yield f"schedules[{index}].size", f"{schedule.size} is outside the pool's bounds, {low} to {high}"


def scheduler_expression(cron: str) -> str:
    """Turns cron's five fields into EventBridge Scheduler's six, or raises ValueError.

    Every value is written out, because Scheduler numbers the days of the week from 1.
    """
    minutes, hours, days, months, weekdays = cron_values(cron)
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


def cron_values(cron: str) -> list[list[int]]:
    texts = cron.upper().split()
    if len(texts) != len(_FIELDS):
        raise ValueError("must have five fields, from minute to day of the week, such as '0 20 * * MON-FRI'")
    return [_values(text, *field) for text, field in zip(texts, _FIELDS, strict=True)]


def _values(text: str, what: str, low: int, high: int, names: tuple[str, ...]) -> list[int]:
    """Returns the values that a cron field names. The list is empty for `*`."""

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
