"""Judges trust policies and bus policies, which decide whether one account may act in another."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from poolkeeper_sandbox.compute.roles import in_force, parsed
from poolkeeper_sandbox.serverless.account import ORGANIZATION

Statement = dict[str, Any]
Values = Mapping[str, str | list[str]]


def _is_like(value: str, pattern: str) -> bool:
    return bool(re.fullmatch(re.escape(pattern).replace(r"\*", ".*").replace(r"\?", "."), value, re.DOTALL))


_TESTS: dict[str, Callable[[str, str], bool]] = {
    "StringEquals": str.__eq__,
    "StringEqualsIgnoreCase": lambda value, wanted: value.lower() == wanted.lower(),
    "StringLike": _is_like,
    "ArnEquals": _is_like,
    "ArnLike": _is_like,
    "Bool": lambda value, wanted: value == wanted.lower(),
}


@dataclass(frozen=True)
class Ask:
    """`principal` is the ARN of a role or user, or the name of a service."""

    principal: str
    action: str
    resource: str
    values: Values = field(default_factory=dict)

    @property
    def account(self) -> str | None:
        return self.principal.split(":")[4] if self.principal.startswith("arn:") else None

    def context(self) -> dict[str, list[str]]:
        who = {
            "aws:PrincipalArn": self.principal,
            "aws:PrincipalAccount": self.account,
            "aws:PrincipalOrgID": ORGANIZATION,
        }
        known = {**(who if self.account else {}), **self.values}
        return {key.lower(): _listed(value) for key, value in known.items() if value}


def statements_of(document: Any) -> list[Statement]:
    found = (parsed(document) or {}).get("Statement", [])
    return found if isinstance(found, list) else [found]


def granted_to(role: Any) -> list[Statement]:
    documents = [*role.policies.values(), *map(in_force, role.managed_policies.values())]
    return [statement for document in documents for statement in statements_of(document)]


def trusts(role: Any, ask: Ask) -> bool:
    return role is not None and allows(statements_of(role.assume_role_policy_document), ask)


def allows(statements: Iterable[Statement], ask: Ask) -> bool:
    return effects(statements, ask) == {"Allow"}


def effects(statements: Iterable[Statement], ask: Ask) -> set[str]:
    return {each["Effect"] for each in statements if concerns(each, ask) and _conditions_hold(each, ask.context())}


def concerns(statement: Statement, ask: Ask) -> bool:
    """Whether it applies, its conditions aside."""

    def covers(element: str, matches: Callable[[str], bool]) -> bool:
        if f"Not{element}" in statement:
            return not any(map(matches, _listed(statement[f"Not{element}"])))
        return any(map(matches, _listed(statement.get(element, "*"))))

    return (
        covers("Action", lambda pattern: _is_like(ask.action.lower(), pattern.lower()))
        and covers("Resource", lambda pattern: _is_like(ask.resource, pattern))
        and _names(statement.get("Principal", "*"), ask)
    )


def _names(principal: Any, ask: Ask) -> bool:
    if principal == "*":
        return True
    if not ask.account:
        return ask.principal in _listed(principal.get("Service", []))
    ours = {"*", ask.principal, ask.account, f"arn:aws:iam::{ask.account}:root"}
    return bool(ours & set(_listed(principal.get("AWS", []))))


def _conditions_hold(statement: Statement, context: dict[str, list[str]]) -> bool:
    return all(
        _holds(operator, context.get(key.lower(), []), _listed(wanted))
        for operator, keys in statement.get("Condition", {}).items()
        for key, wanted in keys.items()
    )


def _holds(operator: str, values: list[str], wanted: list[str]) -> bool:
    quantifier, _, name = operator.rpartition(":")
    if name == "Null":
        return (wanted[0].lower() == "true") != bool(values)
    negated = "Not" in name
    if not (test := _TESTS.get(name.removesuffix("IfExists").replace("Not", ""))):
        raise ValueError(f"the sandbox cannot judge the condition operator {operator}")
    if not values:
        return name.endswith("IfExists") or quantifier == "ForAllValues" or (negated and not quantifier)
    results = [any(test(value, each) for each in wanted) != negated for value in values]
    return all(results) if quantifier == "ForAllValues" else any(results)


def _listed(value: Any) -> list[str]:
    return [json.dumps(each) if isinstance(each, bool) else str(each) for each in _items(value)]


def _items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
