"""Kubernetes label selectors, as budgets, node affinities and `drain.podSelector` use them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from poolkeeper.domain import syntax

_SET = re.compile(r"(\S+)\s+(in|notin)\s*\((.*)\)")
_EQUALITY = re.compile(r"([^=!\s]+)\s*(==|=|!=)\s*(\S*)")


@dataclass(frozen=True)
class LabelRequirement:
    key: str
    operator: str
    values: tuple[str, ...] = ()

    def holds(self, labels: Mapping[str, str]) -> bool:
        value = labels.get(self.key)
        if self.operator in ("Gt", "Lt"):
            try:
                difference = int(value or "") - int(self.values[0])
            except ValueError:
                return False
            return difference > 0 if self.operator == "Gt" else difference < 0
        found = value in self.values if self.operator in ("In", "NotIn") else value is not None
        return found == (self.operator in ("In", "Exists"))


Selector = tuple[LabelRequirement, ...]


def matches(selector: Selector, labels: Mapping[str, str]) -> bool:
    return all(requirement.holds(labels) for requirement in selector)


def parse_selector(text: str) -> Selector:
    """Reads kubectl's `-l` syntax."""
    if not text.strip():
        return ()
    return tuple(_requirement(part.strip()) for part in re.split(r",(?![^(]*\))", text))


def _requirement(text: str) -> LabelRequirement:
    if found := _SET.fullmatch(text):
        values = tuple(value.strip() for value in found[3].split(","))
        requirement = LabelRequirement(found[1], "In" if found[2] == "in" else "NotIn", values)
    elif found := _EQUALITY.fullmatch(text):
        requirement = LabelRequirement(found[1], "NotIn" if found[2] == "!=" else "In", (found[3],))
    else:
        requirement = LabelRequirement(text.removeprefix("!"), "DoesNotExist" if text.startswith("!") else "Exists")
    if syntax.check_key(requirement.key) or any(map(syntax.check_value, requirement.values)):
        raise ValueError(f"{text!r} is not a label requirement such as app=web, tier!=db or env in (a,b)")
    return requirement


def format_selector(selector: Selector) -> str:
    """Writes the syntax that `parse_selector` and the Kubernetes API read."""
    forms = {"In": "{} in ({})", "NotIn": "{} notin ({})", "Exists": "{}", "DoesNotExist": "!{}"}
    return ",".join(forms[r.operator].format(r.key, ",".join(r.values)) for r in selector)
