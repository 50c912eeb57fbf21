"""The status of a pool that no operation holds, from its stack, its node group or its NodePool."""

from dataclasses import dataclass, replace

from poolkeeper.aws.errors import AwsError, is_retryable
from poolkeeper.domain.cluster.records import Cluster, NodeGroupStatus, Pool, StackRef
from poolkeeper.domain.errors import Unreachable
from poolkeeper.domain.names import node_group_name
from poolkeeper.domain.status import Status, status_of, tells_of_failure
from poolkeeper.kube.karpenter import KarpenterApi
from poolkeeper.services.context import Context


@dataclass(frozen=True)
class ObservedStatus:
    status: Status
    message: str = ""
    source: str | None = None  # what the status was derived from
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


def read_standing(context: Context, cluster: Cluster, ref: StackRef) -> ObservedStatus:
    try:
        if not ref.is_stack:
            return _of_node_pool(context.karpenter(cluster), ref)
        found = _of_adopted(context, cluster, ref) if ref.adopted else _of_stack(context, cluster, ref)
        return with_node_group(context, cluster, ref, found) if ref.kind == "managed" else found
    except Unreachable as error:
        return ObservedStatus("UNKNOWN", f"Its NodePool cannot be read: {error}")
    except AwsError as error:
        if is_retryable(error):
            raise
        return ObservedStatus("UNKNOWN", f"Its stack cannot be read: {error}")


def with_node_group(context: Context, cluster: Cluster, ref: StackRef, found: ObservedStatus) -> ObservedStatus:
    """A degraded group leaves its pool READY, because the remedy is often an update."""
    name = (ref.adopted and ref.adopted.node_group_name) or node_group_name(ref.name)
    group = context.aws(cluster).node_groups(cluster.eks_name).describe(name)
    if found.status != "READY":
        return replace(found, node_group=group.health if group else None)
    if not group:
        return replace(found, status="ERROR", message="Its node group was deleted outside Poolkeeper.", node_group=None)
    return replace(found, message=group.health.complaint or found.message, node_group=group.health)


def _of_adopted(context: Context, cluster: Cluster, ref: StackRef) -> ObservedStatus:
    if context.aws(cluster).groups.describe([ref.name]):
        return ObservedStatus("READY", source="Adopted")
    return ObservedStatus("DELETED", "Its adopted group was deleted outside Poolkeeper.", "Gone")


def _of_stack(context: Context, cluster: Cluster, ref: StackRef) -> ObservedStatus:
    stacks = context.aws(cluster).stacks
    # CloudFormation forgets a deleted stack after 90 days.
    if not (stack := stacks.describe(ref.id or ref.name)) or stack.status == "DELETE_COMPLETE":
        return ObservedStatus("DELETED", "Its stack was deleted outside Poolkeeper.", "DELETE_COMPLETE")
    status = status_of(stack.status)
    if tells_of_failure(stack.status):
        return ObservedStatus(status, f"Its stack is {stack.status}: {stacks.first_failure(stack)}", stack.status)
    return ObservedStatus(status, "" if status == "READY" else f"Its stack is {stack.status}.", stack.status)


def _of_node_pool(karpenter: KarpenterApi, ref: StackRef) -> ObservedStatus:
    if not (found := karpenter.get("NodePool", ref.name)) or found.deleting:
        return ObservedStatus("DELETED", "Its NodePool was deleted outside Poolkeeper.", "Gone")
    if found.failing:
        cause = karpenter.get("EC2NodeClass", ref.name)
        trouble = cause.trouble if cause and cause.failing else found.trouble
        return ObservedStatus("ERROR", f"Its NodePool is not ready: {trouble}", "NotReady")
    return ObservedStatus("READY", source="Ready")
