"""A cluster, and what is listed of it."""

from datetime import datetime
from typing import Any

from pydantic import Field

from poolkeeper_client.models.base import Model


class Window(Model):
    cron: str
    duration: int | str
    time_zone: str = "UTC"


class Freeze(Model):
    until: datetime
    reason: str
    by: str
    at: datetime


class Cluster(Model):
    name: str
    eks_name: str
    account: str
    region: str
    role_arn: str | None = None
    relay_function_arn: str | None = None
    encrypted_files: bool = False
    successor_first: bool = True
    deletion_protection: bool = False
    labels: dict[str, str] = Field(default_factory=dict)
    maintenance_windows: list[Window] = Field(default_factory=list)
    freeze: Freeze | None = None
    control_plane: dict[str, Any] | None = None
    addons: dict[str, str | dict[str, Any]] | None = None
    version: str
    defaults: dict[str, Any] = Field(default_factory=dict)
    status: str
    status_message: str = ""
    operation_id: str | None = None
    stack_id: str | None = None
    node_role_arn: str | None = None
    access_role_arn: str | None = None
    created_at: datetime
    updated_at: datetime


class ServiceAccount(Model):
    name: str
    namespace: str
    type: str
    policy_arns: list[str] = Field(default_factory=list)
    policy: dict[str, Any] | None = None
    role_arn: str | None = None
    labels: dict[str, str] = Field(default_factory=dict)
    annotations: dict[str, str] = Field(default_factory=dict)
    tags: dict[str, str] = Field(default_factory=dict)
    effective_role_arn: str | None = None
    status: str
    status_message: str = ""
    stack_id: str | None = None


class Adoptable(Model):
    name: str
    origin: str
    kind: str
    auto_scaling_group_name: str | None = None
    node_group_name: str | None = None
    stack_name: str | None = None
    size: int | None = None
    min_size: int | None = None
    max_size: int | None = None
    obstacle: str | None = None


class Check(Model):
    """`status` is passed, warning, failed or skipped."""

    name: str
    status: str
    message: str
    remedy: str | None = None


class CheckReport(Model):
    ok: bool
    checks: list[Check]
