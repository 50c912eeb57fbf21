"""Clusters and pools as the table holds them."""

from datetime import datetime
from typing import Any

from pydantic import Field

from poolkeeper.domain.adoption.groups import Adoption
from poolkeeper.domain.model import Model
from poolkeeper.domain.pool.files import FileStore
from poolkeeper.domain.pool.requests import ClusterDefaults, Kind
from poolkeeper.domain.pool.spec import PoolSpec
from poolkeeper.domain.status import Status


class Record(Model):
    version: int = 0  # of the stored item that this was read from; 0 if there is none


class StackRef(Model):
    """A stack of ours. For a Karpenter pool, the NodePool and the EC2NodeClass of this name stand in its place."""

    name: str
    id: str | None = None
    kind: Kind = "self-managed"
    group: str | None = None  # the name that EKS gave a managed group's Auto Scaling group
    adopted: Adoption | None = None  # then this is no stack, but another's Auto Scaling group of this name

    @property
    def is_stack(self) -> bool:
        return self.kind != "karpenter"

    @property
    def group_name(self) -> str | None:
        return self.name if self.kind == "self-managed" else self.group


class HealthIssue(Model):
    code: str
    message: str


class NodeGroupStatus(Model):
    """What EKS says of a managed pool's group."""

    name: str
    status: str
    issues: list[HealthIssue] = Field(default_factory=list)

    @property
    def complaint(self) -> str:
        if self.status in ("ACTIVE", "UPDATING") and not self.issues:
            return ""
        issues = "; ".join(f"{issue.code}: {issue.message.rstrip('.')}" for issue in self.issues)
        return f"EKS reports its node group as {self.status}{f': {issues}' if issues else ''}."


class Identity(Model):
    """The outputs of a cluster's stack."""

    node_role_arn: str
    instance_profile_arn: str
    access_role_arn: str
    outputs: dict[str, str] = Field(default_factory=dict)

    @classmethod
    def from_outputs(cls, outputs: dict[str, str]) -> "Identity":
        return cls(
            node_role_arn=outputs["NodeRoleArn"],
            instance_profile_arn=outputs["InstanceProfileArn"],
            access_role_arn=outputs["AccessRoleArn"],
            outputs=outputs,
        )

    @property
    def files(self) -> FileStore | None:
        return FileStore.from_outputs(self.outputs)

    def shared_by(self, kind: Kind) -> tuple[str, str]:
        """The role and the instance profile. Empty if the stack is older than the kind."""
        if kind == "self-managed":
            return self.node_role_arn, self.instance_profile_arn
        prefix = kind.capitalize()
        return self.outputs.get(f"{prefix}NodeRoleArn", ""), self.outputs.get(f"{prefix}InstanceProfileArn", "")


class Cluster(Record):
    name: str
    eks_name: str
    account: str
    region: str
    role_arn: str | None = None
    relay_function_arn: str | None = None
    encrypted_files: bool = False
    kubernetes_version: str
    defaults: ClusterDefaults = Field(default_factory=ClusterDefaults)
    stack: StackRef
    identity: Identity | None = None
    owes_admin: bool = False  # a registration failed to give it back, so the next one must
    status: Status
    status_message: str = ""
    stack_status: str | None = None
    operation_id: str | None = None
    apply_id: str | None = None  # an apply, an upgrade or a decommission, whose children take the lock above in turn
    parts: dict[str, StackRef] = Field(default_factory=dict)  # its further stacks
    ledger: dict[str, Any] = Field(default_factory=dict)  # what its chores must remember
    created_at: datetime
    updated_at: datetime


class Pool(Record):
    cluster: str
    spec: PoolSpec  # what is applied; a change in flight is in its operation
    last_rolled: PoolSpec | None = None  # what the outdated nodes run, until a roll of `spec` has finished
    stack: StackRef | None = None
    identity_stack: StackRef | None = None  # its own role or security group, which outlive its groups
    leftovers: list[StackRef] = Field(default_factory=list)  # stacks that a failed operation could not remove
    last_stack: StackRef | None = None  # of a create that failed: deleted, but its events can still be read
    status: Status
    status_message: str = ""
    stack_status: str | None = None  # what `status` was last derived from
    node_group: NodeGroupStatus | None = None
    operation_id: str | None = None  # the lock
    created_at: datetime
    updated_at: datetime

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def stacks(self) -> list[StackRef]:
        return [*filter(None, [self.stack]), *self.leftovers]
