"""Constraints on a Kubernetes minor version: `1.34`, `~1.34`, `>=1.33, <1.36`, `*`."""

import operator
import re
from collections.abc import Callable

MAX_SKEW = 3  # How many minor versions a kubelet may be behind the control plane.

Minor = tuple[int, int]

_CLAUSE = re.compile(r"(>=|<=|>|<|~|==?)?\s*v?([0-9]{1,3}\.[0-9]{1,3})(\.([0-9]{1,3}|x|\*))?")
_COMPARE: dict[str, Callable[[Minor, Minor], bool]] = {
    ">=": operator.ge,
    "<=": operator.le,
    ">": operator.gt,
    "<": operator.lt,
}


def minor(version: str) -> Minor:
    parts = version.removeprefix("v").split(".")
    return int(parts[0]), int(parts[1])


def satisfies(version: str, constraint: str) -> bool:
    if constraint.strip() == "*":
        return True
    verdicts = []
    for clause in constraint.split(","):
        if not (found := _CLAUSE.fullmatch(clause.strip())):
            raise ValueError("must be a version constraint such as '1.34', '~1.34' or '>=1.33, <1.36'")
        verdicts.append(_COMPARE.get(found[1], operator.eq)(minor(version), minor(found[2])))
    return all(verdicts)
