"""Checks of the faults that the control API takes, which every part of the sandbox shares."""

import math
from collections.abc import Mapping
from typing import Any


def fault_number(fault: Mapping[str, Any], name: str, most: float = math.inf, default: float | None = None) -> float:
    value = fault.get(name, default)
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= most or value == math.inf:
        allowed = ", 0 or more" if most == math.inf else f" from 0 to {most}"
        raise ValueError(f"{fault['kind']}: {name} must be a number{allowed}")
    return value


def check_fault_fields(fault: Mapping[str, Any], fields: set[str]) -> None:
    if unknown := sorted(fault.keys() - fields - {"kind"}):
        raise ValueError(f"{fault['kind']} has no field {unknown[0]}; it takes {', '.join(sorted(fields))}")
