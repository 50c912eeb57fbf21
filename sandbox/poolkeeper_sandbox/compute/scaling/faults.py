"""How Auto Scaling may answer a launch: passing faults, and the other answer where AWS's words leave it open."""

import os
from collections import Counter
from typing import Any

from poolkeeper_sandbox.fault_fields import check_fault_fields, fault_number

_OTHER_ANSWERS = ("launches-not-counted", "no-launches-for-eks")
_SWITCHES = (*_OTHER_ANSWERS, "dies-at-launch")
_PASSING = ("launch-timeout", "launch-throttled")


class LaunchFaults:
    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self.on = set(_OTHER_ANSWERS if os.environ.get("POOLKEEPER_SANDBOX_OTHER_ANSWERS") else ())
        self._times: Counter[str] = Counter()

    def add(self, fault: dict[str, Any]) -> bool:
        kind = fault["kind"]
        if kind in _SWITCHES:
            check_fault_fields(fault, set())
            self.on.add(kind)
        elif kind in _PASSING:
            check_fault_fields(fault, {"times"})
            self._times[kind] += int(fault_number(fault, "times", default=1))
        return kind in _SWITCHES + _PASSING

    def strikes(self, kind: str) -> bool:
        if due := self._times[kind] > 0:
            self._times[kind] -= 1
        return due
