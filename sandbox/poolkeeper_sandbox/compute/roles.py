"""Roles and policies as moto's IAM stores them."""

import json
from typing import Any

from moto.iam.models import iam_backends


def find_role(arn: str, account: str | None = None) -> Any:
    """By its whole ARN: with another path it is another role. With `account`, another account's role is not found."""
    parts = arn.split(":")
    if len(parts) != 6 or parts[4] not in iam_backends or account not in (None, parts[4]):
        return None
    roles = (role for partition in list(iam_backends[parts[4]].values()) for role in list(partition.roles.values()))
    return next((role for role in roles if role.arn == arn), None)


def in_force(managed_policy: Any) -> Any:
    """The document of the policy's default version."""
    return next(version.document for version in managed_policy.versions if version.is_default)


def parsed(document: Any) -> Any:
    """moto keeps some policy documents as JSON text, and some as they were given."""
    return json.loads(document) if isinstance(document, str) else document
