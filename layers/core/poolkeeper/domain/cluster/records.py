"""Clusters and pools as the table holds them, and what a stack's status says about them."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from pydantic import Field

from poolkeeper.domain.adoption.groups import Adoption
from poolkeeper.domain.cluster.addons import AddonInput
from poolkeeper.domain.cluster.control_plane import ControlPlaneInput
from poolkeeper.domain.cluster.manifests import KeptManifest
from poolkeeper.domain.cluster.service_accounts import KeptAccount
from poolkeeper.domain.model import Model
from poolkeeper.domain.names import node_group_name
from poolkeeper.domain.pool.files import FileStore
from poolkeeper.domain.pool.kinds import DEFAULT_KIND, Kind, KindTraits, traits_of
from poolkeeper.domain.pool.requests import ClusterDefaults
from poolkeeper.domain.pool.spec import PoolSpec
from poolkeeper.domain.pool.windows import Window

Status = Literal["CREATING", "READY", "UPDATING", "DELETING", "DELETED", "ERROR", "UNKNOWN"]

_EXACT: dict[str, Status] = {
    "CREATE_IN_PROGRESS": "CREATING",
    "DELETE_IN_PROGRESS": "DELETING",
    "DELETE_COMPLETE": "DELETED",
    "ROLLBACK_COMPLETE": "ERROR",
}
_BY_ENDING: dict[str, Status] = {"_FAILED": "ERROR", "_COMPLETE": "READY", "_IN_PROGRESS": "UPDATING"}


def status_of(stack_status: str) -> Status:
    by_ending = (status for ending, status in _BY_ENDING.items() if stack_status.endswith(ending))
    return _EXACT.get(stack_status) or next(by_ending, "UNKNOWN")


def tells_of_failure(stack_status: str) -> bool:
    return "ROLLBACK" in stack_status or stack_status.endswith("_FAILED")


class Record(Model):
    version: int = 0  # of the stored item that this was read from; 0 if there is none


class StackRef(Model):
    """What holds a pool's nodes, or another part of a cluster.

    That is a stack of ours, a Karpenter NodePool with its EC2NodeClass, or an adopted Auto Scaling group.
    """

    name: str
    id: str | None = None
    kind: Kind = DEFAULT_KIND
    group: str | None = None  # The Auto Scaling group's name, where it is not ours to choose.
    adopted: Adoption | None = None
    counts_launches: bool | None = None  # Its group has been seen to raise its desired capacity for a LaunchInstances.

    def __str__(self) -> str:
        return f"{'stack' if self.traits.has_stack else 'NodePool and EC2NodeClass'} {self.name}"

    @property
    def traits(self) -> KindTraits:
        return traits_of(self.kind)

    @property
    def is_our_stack(self) -> bool:
        return self.traits.has_stack and not self.adopted

    @property
    def group_name(self) -> str | None:
        return self.name if self.is_our_stack and not self.traits.in_node_group else self.group

    @property
    def node_group_name(self) -> str:
        """What EKS calls it, if it is a managed node group."""
        return (self.adopted and self.adopted.node_group_name) or node_group_name(self.name)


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
    def reader_role_arn(self) -> str:
        """A cluster has one role for all until it is registered again."""
        return self.outputs.get("ReaderRoleArn", self.access_role_arn)

    @property
    def files(self) -> FileStore:
        return FileStore.from_outputs(self.outputs)

    def shared_by(self, kind: Kind) -> tuple[str, str]:
        """The node role and the instance profile that the pools of this kind share."""
        prefix = traits_of(kind).output_prefix
        return self.outputs[f"{prefix}NodeRoleArn"], self.outputs.get(f"{prefix}InstanceProfileArn", "")


class Applied(Model):
    """What a cluster's documents and upgrades have put in place."""

    control_plane: ControlPlaneInput | None = None
    addons: dict[str, str | AddonInput] = Field(default_factory=dict)  # As last asked, for an upgrade that names none.
    # The version to which the control plane has begun to move, until the add-ons have followed it.
    addons_owed: str | None = None
    pinned_images: dict[str, str] = Field(default_factory=dict)  # By pool, the image that the document names.
    document_role_arn: str | None = None
    # A decommission that is sent again may find Kubernetes gone, so it keeps which volumes may be deleted.
    disposable_volumes: list[str] | None = None
    service_accounts: dict[str, KeptAccount] = Field(default_factory=dict)
    manifests: dict[str, KeptManifest] = Field(default_factory=dict)


class Cluster(Record):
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
    extra_stacks: dict[str, StackRef] = Field(default_factory=dict)  # Those that its documents have made.
    applied: Applied = Field(default_factory=Applied)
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
    last_revision: int = 0  # While it is 0, no revision is stored, and `spec` counts as the first.
    created_at: datetime
    updated_at: datetime

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def exists(self) -> bool:
        """False after a failed create, or when its stack was deleted outside Poolkeeper."""
        return bool(self.stack) and self.status != "DELETED"

    @property
    def stacks(self) -> list[StackRef]:
        return [*filter(None, [self.stack]), *self.leftovers]


@dataclass(frozen=True)
class ObservedStatus:
    """The status of a pool or a cluster that no operation holds, from its stack, its node group or its NodePool."""

    status: Status
    message: str = ""
    source: str | None = None  # What the status was derived from.
    node_group: NodeGroupStatus | None = None

    def differs_from(self, subject: Pool | Cluster) -> bool:
        """While its sources are unchanged, a record keeps what its last operation said."""
        node_group = subject.node_group if isinstance(subject, Pool) else None
        unreadable = self.status == "UNKNOWN" != subject.status
        return unreadable or (self.source, self.node_group) != (subject.stack_status, node_group)

    def apply_to(self, subject: Pool | Cluster) -> None:
        subject.status, subject.status_message, subject.stack_status = self.status, self.message, self.source
        if isinstance(subject, Pool):
            subject.node_group = self.node_group
