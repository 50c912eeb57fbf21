"""A group that Poolkeeper did not make.

It is steered only through Auto Scaling and EKS. Its stack, launch template and role are never touched: an update of
the stack would set off its update policy, and others may be using the role.
"""

from collections.abc import Collection
from dataclasses import replace

from poolkeeper.domain.adoption.groups import Adoption
from poolkeeper.domain.cluster.records import ObservedStatus, Pool
from poolkeeper.domain.errors import OperationFailed
from poolkeeper.domain.inventory.drift import Drift
from poolkeeper.domain.inventory.nodes import Group, Instance, PoolInventory
from poolkeeper.domain.names import AUTOSCALER_TAG, CLUSTER_TAG, POOL_LABEL, POOL_TAG
from poolkeeper.domain.pool.spec import PoolSpec
from poolkeeper.domain.rollout.journal import Launched, PendingLaunch
from poolkeeper.kube.cluster import in_parallel
from poolkeeper.services.execution.run import Outcome, PoolRun
from poolkeeper.services.kinds.auto_scaling import GroupDriver
from poolkeeper.services.kinds.driver import Driver
from poolkeeper.services.kinds.group_launches import by_size, prepare_raise


class Adopted(Driver):
    """Wraps the driver of the pool's kind, and leaves to it whatever needs no stack or launch template of ours."""

    def __init__(self, inner: GroupDriver, adoption: Adoption) -> None:
        super().__init__(inner.context, inner.cluster, inner.ref)
        self._inner = inner
        self._adoption = adoption

    def group(self) -> Group | None:
        return self._inner.group()

    def drift(self, spec: PoolSpec, group: Group) -> list[Drift]:
        return self._inner.drift(spec, group)

    def own_repair(self) -> str | None:
        return self._inner.own_repair()

    def close(self, run: PoolRun, group: Group) -> None:
        self._inner.close(run, group)

    def guard(self, run: PoolRun, inventory: PoolInventory, goal: PoolSpec) -> None:
        self._inner.guard(run, inventory, goal)

    def unguard(self, run: PoolRun, group: Group | None, goal: PoolSpec) -> bool:
        return self._inner.unguard(run, group, goal)

    def terminate(self, run: PoolRun, group: Group, instances: Collection[str]) -> None:
        self._inner.terminate(run, group, instances)

    def observe(self, pool: str, with_kubernetes: bool) -> tuple[Group | None, dict[str, Instance]]:
        """Its instances have no tag of ours to say what they run."""
        group, instances = self._inner.observe(pool, with_kubernetes)
        return group, {i: replace(found, config_hash=self._adoption.config_hash) for i, found in instances.items()}

    def status(self) -> ObservedStatus:
        gone = ObservedStatus("DELETED", "Its adopted group was deleted outside Poolkeeper.", "Gone")
        return self._inner.with_health(ObservedStatus("READY", source="Adopted") if self.group() else gone)

    def status_without_event(self, pool: Pool) -> ObservedStatus | None:
        """No event tells of a group that is not in a stack of ours."""
        return self.status()

    def widen(self, run: PoolRun, spec: PoolSpec) -> Outcome | None:
        operation, journal = run.operation, run.operation.journal
        if not (group := self.group()):
            raise OperationFailed(f"The adopted group {self.ref.name} was deleted. Release the pool, or delete it.")
        if group.weighted:
            raise OperationFailed(f"The sizes of group {group.name} count weights. Give every type the weight 1.")
        ours = {CLUSTER_TAG: self.cluster.name, POOL_TAG: spec.name}
        if not ours.items() <= group.tags.items():
            self.aws.groups.tag(group.name, ours, propagate=True)
        low, high = journal.wide_bounds = journal.wide_bounds or operation.work.wide_bounds(spec, operation.pace, group)
        if low < group.min_size or high > group.max_size:
            run.begin_changes()
            self.aws.groups.set_bounds(group.name, min(low, group.min_size), max(high, group.max_size))
        return None

    def narrow(self, run: PoolRun, spec: PoolSpec) -> Outcome | None:
        """The group's own bounds are set by `unguard`."""
        group = self.group()
        return self._tell_eks(run, group, *spec.bounds) if group else None

    def remove(self, run: PoolRun) -> Outcome | None:
        """Leaves the group empty and unable to launch, for its owner to delete."""
        if not (group := self.group()):
            return None
        if group.live:
            raise OperationFailed(f"Group {group.name} has {group.live} nodes that were not drained, so it stays.")
        if waiting := self._tell_eks(run, group, 0, 0):
            return waiting
        if CLUSTER_TAG in group.tags:
            self.aws.groups.set_bounds(group.name, 0, 1 if self._adoption.node_group_name else 0)
            self.aws.groups.set_desired(group.name, 0)
            # The cluster's tag is what gives us rights over the group, so it goes last.
            for key in (POOL_TAG, CLUSTER_TAG):
                self.aws.groups.untag(group.name, key)
        return None

    def reopen(self, run: PoolRun, group: Group, goal: PoolSpec) -> None:
        groups, adoption, before = self.aws.groups, self._adoption, run.operation.work.before
        self._inner.allow_launches(run, group)
        if before and _has_cluster_autoscaler(before) != (offered := _has_cluster_autoscaler(goal)):
            adoption.autoscaler_tag = "true" if offered else None
            if offered:
                groups.tag(group.name, {f"k8s.io/cluster-autoscaler/{self.cluster.eks_name}": "owned"})
        if adoption.autoscaler_tag is None and AUTOSCALER_TAG in group.tags:
            groups.untag(group.name, AUTOSCALER_TAG)
        elif adoption.autoscaler_tag is not None and AUTOSCALER_TAG not in group.tags:
            groups.tag(group.name, {AUTOSCALER_TAG: adoption.autoscaler_tag})

    def prepare_launch(self, run: PoolRun, inventory: PoolInventory, launch: PendingLaunch) -> None:
        """LaunchInstances would need the right to pass a role that is not ours."""
        launch.asked_at = run.now
        if group := self.group():
            prepare_raise(group, launch)

    def complete_launch(self, run: PoolRun, launch: PendingLaunch) -> Launched | None:
        return by_size(run, launch)

    def finish_nodes(self, run: PoolRun, inventory: PoolInventory, goal: PoolSpec) -> None:
        """The group's own user data lacks the pool's label, so every operation puts it on the nodes that came since."""
        kube = self.context.kube(self.cluster)
        bare = [node.name for node in inventory.live if node.kube and node.kube.labels.get(POOL_LABEL) != goal.name]
        in_parallel(lambda name: kube.label(name, {POOL_LABEL: goal.name}), bare)

    def _tell_eks(self, run: PoolRun, group: Group, low: int, high: int) -> Outcome | None:
        """EKS writes its own figures over the group's at its next update, whoever makes that."""
        name, node_groups = self._adoption.node_group_name, self.aws.node_groups(self.cluster.eks_name)
        desired = max(group.desired, group.live) if high else 0
        if not name or not low <= desired <= high or not (known := node_groups.describe(name)):
            return None
        if known.health.status not in ("ACTIVE", "DEGRADED", "UPDATING"):
            return None
        if not known.busy:
            if known.bounds == (low, max(high, 1)):
                return None
            self._inner.protect(run, group)
            run.recheck()
            node_groups.set_sizes(name, low, desired, max(high, 1))
        run.operation.status_message = f"Waiting for EKS to learn the bounds of node group {name}"
        return run.poll()


def _has_cluster_autoscaler(spec: PoolSpec) -> bool:
    return spec.autoscaling.enabled and not spec.autoscaling.built_in
