"""Maintenance windows. Each opens by the local clock, and stays open for its duration in real time."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Annotated
from zoneinfo import ZoneInfo

from pydantic import Field, PlainValidator

from poolkeeper.domain import limits
from poolkeeper.domain.model import Input
from poolkeeper.domain.pool.scaling_fields import Cron, TimeZone, cron_values

_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
# A change of daylight saving moves the local clock by less than this.
_SHIFT = timedelta(hours=3)


def seconds(least: int, most: int) -> PlainValidator:
    """A number of seconds, which may be written as 90m, 4h or 7d."""

    def check(value: object) -> int:
        if isinstance(value, str) and re.fullmatch("([0-9]{1,7}[dhms]){1,4}", value):
            value = sum(int(count) * _UNITS[unit] for count, unit in re.findall("([0-9]+)([dhms])", value))
        if type(value) is not int or not least <= value <= most:
            raise ValueError(
                f"must be from {least} seconds to {most // 86400} days, in seconds or such as 90m, 4h or 2d"
            )
        return value

    return PlainValidator(check, json_schema_input_type=int | str)


class Window(Input):
    cron: Cron = Field(description="When it opens")
    duration: Annotated[int, seconds(60, 7 * 86400)]
    time_zone: TimeZone = "UTC"

    def first_opening_after(self, moment: datetime) -> datetime:
        """A time that the clocks skip comes as much later as they have moved. One that they repeat comes once."""
        # Only a cluster with windows pays for this import.
        from dateutil.rrule import DAILY, rrule  # type: ignore[import-untyped]

        zone, (minutes, hours, days, months, weekdays) = ZoneInfo(self.time_zone), cron_values(self.cron)
        local_times = rrule(
            DAILY,
            dtstart=moment.astimezone(zone).replace(tzinfo=None) - _SHIFT,
            bysecond=0,
            byminute=minutes or range(60),
            byhour=hours or range(24),
            bymonthday=days or None,
            bymonth=months or None,
            byweekday=sorted({(day - 1) % 7 for day in weekdays}) or None,
        )
        openings: Iterator[datetime] = (local.replace(tzinfo=zone).astimezone(UTC) for local in local_times)
        return next(opening for opening in openings if opening > moment)


Windows = Annotated[list[Window], Field(max_length=limits.MAINTENANCE_WINDOWS)]


def closed_until(windows: Sequence[Window], now: datetime) -> datetime | None:
    """None while one is open, or if there is none."""
    openings = (window.first_opening_after(now - timedelta(seconds=window.duration)) for window in windows)
    return soonest if (soonest := min(openings, default=now)) > now else None
