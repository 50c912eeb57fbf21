"""What `cluster check` is asked, and what it answers."""

from typing import Annotated, Literal

from pydantic import Field

from poolkeeper.domain.model import Input, Model, Unset
from poolkeeper.domain.pool.requests import EksName, Region, RelayArn, TargetRoleArn

Topic = Literal[
    "role",
    "permissions",
    "cluster",
    "authentication",
    "network",
    "registration",
    "rbac",
    "events",
    "ebs-key",
    "linked-roles",
    "quotas",
    "subnets",
]


class CheckRequest(Input):
    """What is left out is taken from the registration, if there is one."""

    region: Annotated[Region | None, Unset] = None
    eks_name: Annotated[EksName | None, Unset] = None
    role_arn: Annotated[TargetRoleArn | None, Unset] = None
    relay_function_arn: Annotated[RelayArn | None, Unset] = None


class Verdict(Model):
    status: Literal["passed", "warning", "failed", "skipped"]
    message: str
    remedy: str | None = None


class Check(Verdict):
    name: Topic


class CheckReport(Model):
    ok: bool = Field(description="No check failed. Work goes on in spite of a warning")
    checks: list[Check]


def passed(message: str) -> Verdict:
    return Verdict(status="passed", message=message)


def skipped(message: str) -> Verdict:
    return Verdict(status="skipped", message=message)


def warning(message: str, remedy: str) -> Verdict:
    return Verdict(status="warning", message=message, remedy=remedy)


def failed(message: str, remedy: str) -> Verdict:
    return Verdict(status="failed", message=message, remedy=remedy)
