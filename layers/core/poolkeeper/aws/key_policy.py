"""Whether a key's policy and grants let a role launch instances whose volumes are under that key."""

from collections.abc import Mapping, Set
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

LAUNCH_OPERATIONS = (
    *("CreateGrant", "Decrypt", "DescribeKey"),
    *("GenerateDataKeyWithoutPlaintext", "ReEncryptFrom", "ReEncryptTo"),
)
_COMPARISONS = ("StringEquals", "StringLike", "ArnEquals", "ArnLike", "Bool")


@dataclass(frozen=True)
class KeyPolicy:
    _document: Any
    _granted: Mapping[str, Set[str]]  # The operations of the key's grants, by grantee.
    _region: str

    def admits(self, role_arn: str, has_own_rights: bool) -> bool | None:
        """None if the answer hangs on a condition that is not known here.

        A statement that names only the account admits a role only if the role has KMS rights of its own.
        """
        answers = [self._allows(role_arn, has_own_rights, operation) for operation in LAUNCH_OPERATIONS]
        return False if False in answers else None if None in answers else True

    def denies(self, role_arn: str) -> bool:
        """Whether a statement certainly denies the role, which no grant can outweigh."""
        return any(True in self._matches("Deny", role_arn, True, operation) for operation in LAUNCH_OPERATIONS)

    def _allows(self, role_arn: str, has_own_rights: bool, operation: str) -> bool | None:
        denials = self._matches("Deny", role_arn, True, operation)
        permits = self._matches("Allow", role_arn, has_own_rights, operation)
        permits.add(operation in self._granted.get(role_arn, ()))
        if True in denials or permits == {False}:
            return False
        return True if True in permits and None not in denials else None

    def _matches(self, effect: str, role_arn: str, by_account: bool, operation: str) -> set[bool | None]:
        """For the statements of this effect that concern the role and the operation, whether their conditions hold."""
        _, partition, _, _, account, _ = role_arn.split(":", 5)
        names = {"*", role_arn, *((account, f"arn:{partition}:iam::{account}:root") if by_account else ())}
        known = {
            "aws:principalarn": role_arn,
            "aws:principalaccount": account,
            "kms:calleraccount": account,
            "kms:viaservice": f"ec2.{self._region}.amazonaws.com",
        } | ({"kms:grantisforawsresource": "true"} if operation == "CreateGrant" else {})
        return {
            _conditions_hold(statement.get("Condition", {}), known)
            for statement in _listed(self._document.get("Statement", []))
            if statement["Effect"] == effect and _names(statement, names) and _covers(statement, f"kms:{operation}")
        }


def _names(statement: Any, names: Set[str]) -> bool:
    principal = statement.get("Principal") or statement.get("NotPrincipal", {})
    named = not names.isdisjoint(_listed(principal if isinstance(principal, str) else principal.get("AWS", [])))
    return named != ("NotPrincipal" in statement)


def _covers(statement: Any, action: str) -> bool:
    patterns = _listed(statement.get("Action") or statement.get("NotAction", []))
    return any(fnmatchcase(action.lower(), pattern.lower()) for pattern in patterns) != ("NotAction" in statement)


def _conditions_hold(conditions: Any, known: Mapping[str, str]) -> bool | None:
    answers = [
        _holds(operator, known.get(key.lower()), wanted)
        for operator, tests in conditions.items()
        for key, wanted in tests.items()
    ]
    return False if False in answers else None if None in answers else True


def _holds(operator: str, value: str | None, wanted: Any) -> bool | None:
    if value is None or operator.removesuffix("IfExists").replace("Not", "") not in _COMPARISONS:
        return None
    patterns = (str(each).lower() if isinstance(each, bool) else str(each) for each in _listed(wanted))
    return any(fnmatchcase(value, pattern) for pattern in patterns) != ("Not" in operator)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
