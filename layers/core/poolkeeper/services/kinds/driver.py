"""What the rest of Poolkeeper needs of a kind of pool: its driver, and the foundation that its stacks stand on."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import replace

from poolkeeper.aws.errors import AwsError, code_of
from poolkeeper.domain.cluster.records import Cluster, ObservedStatus, Pool, StackRef
from poolkeeper.domain.errors import Transient
from poolkeeper.domain.inventory.drift import Drift
from poolkeeper.domain.inventory.nodes import Group, Instance, PoolInventory
from poolkeeper.domain.pool.facts import ControlPlane
from poolkeeper.domain.pool.kinds import Kind
from poolkeeper.domain.pool.spec import PoolSpec
from poolkeeper.domain.rollout.journal import Launched, PendingLaunch
from poolkeeper.services.context import Context
from poolkeeper.services.execution.run import Outcome, PoolRun
from poolkeeper.stacks.foundation import ClusterFoundation
from poolkeeper.stacks.tags import shared_tags


class Driver(ABC):
    """Observes and changes one holder of a pool's nodes: a stack, a NodePool or an adopted group.

    Observing needs no operation. Whatever changes something journals it first, and is safe to run twice.
    `widen`, `narrow` and `remove` take one step each, and return None when there is nothing left to do.
    """

    def __init__(self, context: Context, cluster: Cluster, ref: StackRef) -> None:
        self.context = context
        self.cluster = cluster
        self.ref = ref
        self.aws = context.aws(cluster)

    @abstractmethod
    def group(self) -> Group | None:
        """Its Auto Scaling group, if it has one."""

    @abstractmethod
    def observe(self, pool: str, with_kubernetes: bool) -> tuple[Group | None, dict[str, Instance]]:
        """Its members, and the instances that EC2 knows of them."""

    @abstractmethod
    def status(self) -> ObservedStatus: ...

    def status_without_event(self, pool: Pool) -> ObservedStatus | None:
        """The status of a pool at rest, if it can change without an event that would have told us."""
        return None

    @abstractmethod
    def drift(self, spec: PoolSpec, group: Group) -> list[Drift]:
        """Of what holds the nodes, while no operation is at work on it."""

    def own_repair(self) -> str | None:
        """Says so, if its owner replaces unhealthy nodes too. Two repairs would each end the other's replacements."""
        return None

    @abstractmethod
    def widen(self, run: PoolRun, spec: PoolSpec) -> Outcome | None:
        """Puts the configuration in place, with room for nodes to come and go."""

    @abstractmethod
    def narrow(self, run: PoolRun, spec: PoolSpec) -> Outcome | None:
        """Leaves the configuration as it is to rest."""

    @abstractmethod
    def remove(self, run: PoolRun) -> Outcome | None:
        """Refuses while it still has nodes."""

    @abstractmethod
    def close(self, run: PoolRun, group: Group) -> None:
        """Keeps others from adding nodes to a group that is going, and from ending its nodes undrained."""

    @abstractmethod
    def reopen(self, run: PoolRun, group: Group, goal: PoolSpec) -> None:
        """Undoes `close` for a group that stays, and gives it the tags that the goal asks for."""

    @abstractmethod
    def guard(self, run: PoolRun, inventory: PoolInventory, goal: PoolSpec) -> None:
        """Keeps others from ending the nodes of the group that stays undrained."""

    @abstractmethod
    def unguard(self, run: PoolRun, group: Group | None, goal: PoolSpec) -> bool:
        """Undoes `guard`. Returns False if the pool has grown past its bounds, and must be drained to fit first."""

    def prepare_launch(self, run: PoolRun, inventory: PoolInventory, launch: PendingLaunch) -> None:
        """Adds what `complete_launch` must know to a launch that is about to be journalled."""
        return

    @abstractmethod
    def complete_launch(self, run: PoolRun, launch: PendingLaunch) -> Launched | None:
        """Returns None while the result is open."""

    @abstractmethod
    def terminate(self, run: PoolRun, group: Group, instances: Collection[str]) -> None:
        """Ends those of the instances that are not ending yet."""

    def finish_nodes(self, run: PoolRun, inventory: PoolInventory, goal: PoolSpec) -> None:
        """Gives the instances that stay, and their root volumes, the goal's tags."""
        work, journal = run.operation.work, run.operation.journal
        if journal.retagged or not (work.before and work.after) or work.before.tags == work.after.tags:
            return
        tags = shared_tags(goal, self.cluster.name, self.cluster.eks_name)
        resources = [r for node in inventory.live if node.instance for r in (node.id, *node.instance.volume_ids)]
        run.begin_changes()
        try:
            self.aws.instances.retag(resources, tags, sorted({*work.before.tags, *work.after.tags} - set(tags)))
        except AwsError as error:
            if code_of(error).endswith(".NotFound"):
                raise Transient("a node ended while it was being retagged") from error
            raise
        journal.retagged = True


def foundation_of(run: PoolRun, spec: PoolSpec) -> ClusterFoundation:
    ref = run.operation.work.identity_stack
    stack = run.aws.stacks.describe(ref.id or ref.name) if ref else None
    foundation = shared_foundation(run.context, run.cluster, run.control_plane, spec.kind)
    return replace(foundation, own=stack.outputs) if stack else foundation


def shared_foundation(context: Context, cluster: Cluster, plane: ControlPlane, kind: Kind) -> ClusterFoundation:
    assert cluster.identity
    role, profile = cluster.identity.shared_by(kind)
    rules = context.settings.role_rules(cluster.account)
    return ClusterFoundation(cluster.name, plane, profile, role, rules, cluster.identity.files)
