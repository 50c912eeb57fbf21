"""A document's service accounts: what is asked for, and what is kept of each."""

import json
from collections import Counter
from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, model_validator

from poolkeeper.domain import syntax
from poolkeeper.domain.model import Input, Model, like

ROLE_ANNOTATION = "eks.amazonaws.com/role-arn"
MOST = 100
_SECTION_BYTES = 64 * 1024  # the cluster's record holds them all
_POLICY_CHARACTERS = 10_240  # IAM's own
_STATEMENT_KEYS = ("Sid", "Effect", "Action", "NotAction", "Resource", "NotResource", "Condition")


def _each(check: Callable[[str, str], str | None]) -> AfterValidator:
    def checked(pairs: dict[str, str]) -> dict[str, str]:
        for key, value in pairs.items():
            if complaint := check(key, value):
                raise ValueError(f"{key[:100]}: {complaint}")
        return pairs

    return AfterValidator(checked)


def _annotation(key: str, _: str) -> str | None:
    return "is set by Poolkeeper; use roleArn" if key == ROLE_ANNOTATION else syntax.check_key(key)


def _policy(policy: dict[str, Any]) -> dict[str, Any]:
    """Only IAM's own shape passes, because CloudFormation would evaluate anything else."""
    statements = _listed(policy.get("Statement", []))
    if not statements or policy.keys() - {"Version", "Id", "Statement"}:
        raise ValueError("must be an IAM policy: Version, and one Statement or more")
    if policy.get("Version", "2012-10-17") not in ("2012-10-17", "2008-10-17") or not _is_text(policy.get("Id", "")):
        raise ValueError("Version must be the text '2012-10-17'")
    for number, statement in enumerate(statements):
        if complaint := _fault_in(statement):
            raise ValueError(f"Statement[{number}] {complaint}")
    text = json.dumps(policy, separators=(",", ":"))
    if "{{resolve:" in text:
        raise ValueError("CloudFormation would expand '{{resolve:' here, and has no way to escape it")
    if len(text) > _POLICY_CHARACTERS:
        raise ValueError(f"has {len(text)} characters, and IAM allows {_POLICY_CHARACTERS}; use policyArns")
    return policy


def _fault_in(statement: Any) -> str | None:
    if not isinstance(statement, dict) or statement.keys() - set(_STATEMENT_KEYS):
        return f"may have only {', '.join(_STATEMENT_KEYS)}"
    if statement.get("Effect") not in ("Allow", "Deny"):
        return "needs an Effect of Allow or Deny"
    for name in ("Action", "Resource"):
        if (name in statement) == (f"Not{name}" in statement):
            return f"needs one of {name} and Not{name}"
    conditions = statement.get("Condition", {})
    if not isinstance(conditions, dict) or not all(isinstance(tests, dict) for tests in conditions.values()):
        return "needs a Condition of operators, each with keys and values"
    keys = [key for operator, tests in conditions.items() for key in (operator, *tests)]
    values = [one for tests in conditions.values() for value in tests.values() for one in _listed(value)]
    if (
        any(key == "Ref" or key.startswith("Fn::") for key in keys)
        or not all(isinstance(value, str | int | float) for value in values)
        or not all(_is_text(value) for key, value in statement.items() if key != "Condition")
    ):
        return "must hold plain text; CloudFormation's functions are not evaluated"
    return None


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _is_text(value: Any) -> bool:
    return all(isinstance(one, str) for one in _listed(value))


_LABEL = "[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"
_IAM = "arn:aws[a-z-]*:iam::"
_PATH = "[A-Za-z0-9+=,.@_/-]{1,640}"
PolicyArn = Annotated[str, like(f"{_IAM}(aws|[0-9]{{12}}):policy/{_PATH}", "arn:aws:iam::ACCOUNT:policy/NAME")]
RoleArn = Annotated[str, like(f"{_IAM}[0-9]{{12}}:role/{_PATH}", "arn:aws:iam::ACCOUNT:role/NAME")]
AccountName = Annotated[str, Field(max_length=128), like(rf"{_LABEL}(\.{_LABEL})*", "a lower-case DNS name")]
_Labels = Annotated[dict[str, str], _each(lambda key, value: syntax.check_key(key) or syntax.check_value(value))]


class ServiceAccount(Input):
    name: AccountName
    namespace: Annotated[str, like(_LABEL, "a lower-case DNS label")] = "default"
    type: Literal["irsa", "pod-identity"] = "irsa"
    policy_arns: Annotated[list[PolicyArn], Field(max_length=10)] | None = None
    policy: Annotated[dict[str, Any], AfterValidator(_policy)] | None = None
    role_arn: RoleArn | None = None
    labels: _Labels | None = None
    annotations: Annotated[dict[str, str], _each(_annotation)] | None = None
    tags: Annotated[dict[str, str], Field(max_length=30), _each(syntax.check_tag)] | None = None

    @model_validator(mode="after")
    def _one_source_of_rights(self) -> "ServiceAccount":
        if self.role_arn and (self.policy or self.policy_arns or self.tags):
            raise ValueError("Poolkeeper never changes a role of yours: with roleArn, leave out policies and tags")
        return self

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def fields(self) -> dict[str, Any]:
        """What counts as a change: an empty list or map is as good as none."""
        return {name: value for name, value in self.wire().items() if value}


def _section(accounts: list[ServiceAccount]) -> list[ServiceAccount]:
    if twice := [key for key, count in Counter(account.key for account in accounts).items() if count > 1]:
        raise ValueError(f"names {twice[0]} twice")
    if (size := len(json.dumps([account.wire() for account in accounts]))) > _SECTION_BYTES:
        raise ValueError(f"has {size} bytes, and the limit is {_SECTION_BYTES}; move policies to policyArns")
    return accounts


ServiceAccounts = Annotated[list[ServiceAccount], Field(max_length=MOST), AfterValidator(_section)]
AccountStatus = Literal["UPDATING", "READY", "ERROR"]


class KeptAccount(Model):
    spec: ServiceAccount
    status: AccountStatus = "UPDATING"
    status_message: str = ""
    role_arn: str | None = None
    uid: str = ""
    made_object: bool = False  # else the Kubernetes object was there before, and stays


class ServiceAccountView(Model):
    name: str
    namespace: str
    type: Literal["irsa", "pod-identity"]
    policy_arns: list[str] | None = None
    policy: dict[str, Any] | None = None
    role_arn: str | None = None
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None
    tags: dict[str, str] | None = None
    effective_role_arn: str | None = Field(
        None, description="The role that its pods get: yours, or the one made for it"
    )
    status: AccountStatus
    status_message: str
    stack_id: str | None = None


class ServiceAccountList(Model):
    service_accounts: list[ServiceAccountView]
    next_token: str | None = None


def object_of(account: ServiceAccount, role_arn: str | None) -> dict[str, Any]:
    role = {ROLE_ANNOTATION: role_arn} if role_arn and account.type == "irsa" else {}
    marks = {"labels": account.labels, "annotations": {**(account.annotations or {}), **role}}
    metadata = {"name": account.name, "namespace": account.namespace} | {k: v for k, v in marks.items() if v}
    return {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}


def part_of(key: str) -> str:
    """Where a cluster's extra stacks have that of this service account."""
    return f"service-account/{key}"
