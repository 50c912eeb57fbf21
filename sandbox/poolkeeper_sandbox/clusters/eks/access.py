"""Access entries and access policies, with the rules that EKS applies to them."""

import threading
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from fnmatch import fnmatchcase
from typing import Any

from moto.eks.exceptions import (
    InvalidParameterException,
    InvalidRequestException,
    ResourceInUseException,
    ResourceNotFoundException,
)
from moto.eks.models import eks_backends

from poolkeeper_sandbox.clusters.eks.principals import PRINCIPAL_ARN, principal_id
from poolkeeper_sandbox.compute.timeline import now

POLICY_PREFIX = "arn:aws:eks::aws:cluster-access-policy/"
CLUSTER_ADMIN = f"{POLICY_PREFIX}AmazonEKSClusterAdminPolicy"
POLICIES = {f"{POLICY_PREFIX}AmazonEKS{name}Policy" for name in ("ClusterAdmin", "Admin", "AdminView", "Edit", "View")}
RESERVED_PREFIXES = ("system:", "eks:", "aws:", "amazon:", "iam:")
NODE_USERNAMES = {
    "EC2_LINUX": "system:node:{{EC2PrivateDNSName}}",
    "EC2_WINDOWS": "system:node:{{EC2PrivateDNSName}}",
    "EC2": "system:node:{{SessionName}}",
    "FARGATE_LINUX": "system:node:{{SessionName}}",
    "HYBRID_LINUX": "system:node:{{SessionName}}",
    "HYPERPOD_LINUX": "system:node:hyperpod-{{SessionName}}",
}

_lock = threading.Lock()


@dataclass(frozen=True)
class Association:
    policy_arn: str
    access_scope: Mapping[str, Any]
    associated_at: datetime = field(default_factory=now)
    modified_at: datetime = field(default_factory=now)


@dataclass
class AccessEntry:
    """Named as in the EKS API, because moto serializes by attribute name."""

    cluster_name: str
    principal_arn: str
    principal_id: str
    access_entry_arn: str
    type: str
    tags: dict[str, str]
    request_token: str | None
    username: str = ""
    kubernetes_groups: list[str] = field(default_factory=list)
    policies: dict[str, Association] = field(default_factory=dict)
    created_at: datetime = field(default_factory=now)
    modified_at: datetime = field(default_factory=now)

    def identify_as(self, username: str | None, groups: Sequence[str]) -> None:
        if self.type != "STANDARD":
            if username or groups:
                raise InvalidParameterException(
                    f"Setting kubernetesGroups or username is not allowed when the type is {self.type}."
                )
            self.username, self.kubernetes_groups = NODE_USERNAMES[self.type], ["system:nodes"]
            return
        for name in (*groups, username or ""):
            if name.startswith(RESERVED_PREFIXES):
                raise InvalidParameterException(f"The name {name} is invalid, it starts with a reserved prefix.")
        self.username = username or _default_username(self.principal_arn)
        self.kubernetes_groups = list(groups)
        self.modified_at = now()

    def associate(self, policy_arn: str, scope: Mapping[str, Any]) -> Association:
        if self.type not in ("STANDARD", "EC2"):
            raise InvalidParameterException(
                'This operation can only be performed on Access Entries with a type of "STANDARD".'
            )
        if policy_arn not in POLICIES:
            raise ResourceNotFoundException("The specified policyArn could not be found.")
        namespaces = list(scope.get("namespaces") or [])
        if scope.get("type") != ("namespace" if namespaces else "cluster"):
            raise InvalidParameterException("accessScope must be of type cluster, or namespace with namespaces.")
        association = Association(policy_arn, {"type": scope["type"], "namespaces": namespaces})
        self.policies[policy_arn] = association
        return association

    def disassociate(self, policy_arn: str) -> None:
        if self.policies.pop(policy_arn, None) is None:
            raise ResourceNotFoundException("The specified policyArn is not associated with the access entry.")

    def administers(self, namespace: str) -> bool:
        """The namespace is empty for what belongs to the whole cluster."""
        if (association := self.policies.get(CLUSTER_ADMIN)) is None:
            return False
        patterns = association.access_scope["namespaces"]
        return not patterns or (bool(namespace) and any(fnmatchcase(namespace, pattern) for pattern in patterns))


class AccessEntries:
    """The entries of one cluster. They are kept on moto's cluster, so that they end with it."""

    def __init__(self, account: str, region: str, cluster_name: str) -> None:
        self._cluster = eks_backends[account][region].describe_cluster(cluster_name)
        if self._cluster.access_config["authenticationMode"] == "CONFIG_MAP":
            raise InvalidRequestException(
                "The cluster's authentication mode must be set to one of [API, API_AND_CONFIG_MAP] "
                "to perform this operation."
            )
        self._entries: dict[str, AccessEntry] = vars(self._cluster).setdefault("access_entries", {})

    def draft(
        self, principal_arn: str, entry_type: str, tags: Mapping[str, str], request_token: str | None = None
    ) -> AccessEntry:
        if entry_type != "STANDARD" and entry_type not in NODE_USERNAMES:
            raise InvalidParameterException(f"The type must be one of STANDARD, {', '.join(NODE_USERNAMES)}.")
        parts, unique_id = PRINCIPAL_ARN.fullmatch(principal_arn), principal_id(principal_arn)
        if parts is None or unique_id is None:
            raise InvalidParameterException("The specified principalArn is invalid: invalid principal.")
        if entry_type != "STANDARD" and (parts["kind"] != "role" or f":{parts['account']}:" not in self._cluster.arn):
            raise InvalidParameterException(f"An entry of type {entry_type} needs a role of the cluster's account.")
        prefix = self._cluster.arn.replace(":cluster/", ":access-entry/")
        arn = f"{prefix}/{parts['kind']}/{parts['account']}/{parts['name']}/{uuid.uuid4()}"
        return AccessEntry(self._cluster.name, principal_arn, unique_id, arn, entry_type, dict(tags), request_token)

    def add(self, entry: AccessEntry) -> AccessEntry:
        with _lock:
            stored = self._entries.setdefault(entry.principal_arn, entry)
        is_retry = entry.request_token is not None and entry.request_token == stored.request_token
        if stored is not entry and not is_retry:
            raise ResourceInUseException("The specified access entry resource is already in use on this cluster.")
        return stored

    def get(self, principal_arn: str) -> AccessEntry:
        if (entry := self._entries.get(principal_arn)) is None:
            raise ResourceNotFoundException(
                "The specified principalArn could not be found. "
                "You can view your available access entries with 'list-access-entries'."
            )
        return entry

    def all(self) -> list[AccessEntry]:
        return list(self._entries.values())

    def delete(self, principal_arn: str) -> None:
        with _lock:
            del self._entries[self.get(principal_arn).principal_arn]


@dataclass(frozen=True)
class ClusterId:
    account: str
    region: str
    name: str

    def entry_for(self, principal_arn: str) -> AccessEntry | None:
        """An entry is tied to its principal's unique id, so a role that was re-created is a stranger."""
        try:
            entry = AccessEntries(self.account, self.region, self.name).get(principal_arn)
        except (ResourceNotFoundException, InvalidRequestException):
            return None
        return entry if entry.principal_id == principal_id(principal_arn) else None


def _default_username(principal_arn: str) -> str:
    parts = PRINCIPAL_ARN.fullmatch(principal_arn)
    if parts is None or parts["kind"] == "user":
        return principal_arn
    return f"arn:aws:sts::{parts['account']}:assumed-role/{parts['name']}/{{{{SessionName}}}}"
