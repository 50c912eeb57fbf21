"""Faults of the serverless services: unreliable events, late stream records, throttled calls and functions that die."""

import random
import threading
from typing import Any

from poolkeeper_sandbox.fault_fields import check_fault_fields, fault_number

_LONGEST_REORDERING_SECONDS = 0.6
_FIELDS = {
    "events": {"drop", "duplicate", "reorder", "seed"},
    "throttle": {"rate", "seed"},
    "crash": {"rate", "seed"},
    "crash-at": {"call", "function"},
    "old-records": {"seconds"},
}


def _dice(fault: dict[str, Any]) -> random.Random:
    seed = fault.get("seed")
    if seed is None:
        return random.Random()
    if type(seed) is not int:
        raise ValueError("seed must be an integer")
    # Faults that share a seed must not strike the same calls.
    return random.Random(f"{fault['kind']}:{seed}")


class Faults:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._chances: dict[str, tuple[float, random.Random]] = {}
        self._shuffle: random.Random | None = None
        self._calls_until_crash = 0
        self._counted_function: str | None = None
        # How much older than it is a stream's record seems to Lambda, as after an outage of that length.
        self.record_delay = 0.0

    def add_fault(self, fault: dict[str, Any]) -> bool:
        """False if the kind is not one of these. A fault replaces an earlier one of its kind."""
        kind = fault["kind"]
        if kind not in _FIELDS:
            return False
        check_fault_fields(fault, _FIELDS[kind])
        with self._lock:
            if kind == "events":
                self._disturb_events(fault)
            elif kind == "crash-at":
                self._count_down(fault)
            elif kind == "old-records":
                self.record_delay = fault_number(fault, "seconds")
            else:
                self._chances[kind] = fault_number(fault, "rate", most=1), _dice(fault)
        return True

    def clear_faults(self) -> None:
        with self._lock:
            self._chances.clear()
            self._shuffle = None
            self.record_delay = 0
            self._calls_until_crash = 0

    def delivery_delays(self) -> list[float]:
        """For one event of an AWS service: after how many seconds each copy arrives."""
        with self._lock:
            copies = 0 if self._strikes("drop") else 2 if self._strikes("duplicate") else 1
            shuffle = self._shuffle
            return [shuffle.uniform(0, _LONGEST_REORDERING_SECONDS) if shuffle else 0 for _ in range(copies)]

    def throttles(self) -> bool:
        with self._lock:
            return self._strikes("throttle")

    def crashes_by_chance(self) -> bool:
        with self._lock:
            return self._strikes("crash")

    def crashes_by_count(self, function: str) -> bool:
        """Counts one mutating call."""
        with self._lock:
            if self._counted_function not in (None, function):
                return False
            self._calls_until_crash -= 1
            return self._calls_until_crash == 0

    def _count_down(self, fault: dict[str, Any]) -> None:
        if type(fault.get("call")) is not int or fault["call"] < 1:
            raise ValueError("call must be an integer, 1 or more")
        if not isinstance(fault.get("function", ""), str):
            raise ValueError("function must be a logical id of the template")
        self._calls_until_crash, self._counted_function = fault["call"], fault.get("function")

    def _disturb_events(self, fault: dict[str, Any]) -> None:
        drop, duplicate = (fault_number(fault, name, most=1, default=0) for name in ("drop", "duplicate"))
        dice = _dice(fault)
        reorder = fault.get("reorder", False)
        if not isinstance(reorder, bool):
            raise ValueError("reorder must be true or false")
        self._chances.update(drop=(drop, dice), duplicate=(duplicate, dice))
        self._shuffle = dice if reorder else None

    def _strikes(self, name: str) -> bool:
        if name not in self._chances:
            return False
        rate, dice = self._chances[name]
        return dice.random() < rate
