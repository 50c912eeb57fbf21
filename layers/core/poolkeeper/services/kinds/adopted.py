"""A pool that is in a group which Poolkeeper did not make, or on its way out of one.

That group is steered only through Auto Scaling and EKS. Its stack, launch template and role are never touched: an
update of the stack would set off its update policy, and others may be using the role.
"""

from poolkeeper.domain.cluster.records import StackRef
from poolkeeper.domain.errors import OperationFailed
from poolkeeper.domain.inventory.nodes import Group, PoolInventory
from poolkeeper.domain.names import AUTOSCALER_TAG, CLUSTER_TAG, POOL_LABEL, POOL_TAG
from poolkeeper.domain.pool.spec import PoolSpec
from poolkeeper.kube.cluster import in_parallel
from poolkeeper.services.execution.run import Outcome
from poolkeeper.services.kinds.managed import Managed
from poolkeeper.services.kinds.self_managed import SelfManaged

# Auto Scaling acts on a new desired capacity within about ten seconds, and a step has sixty.
_LOOKS = 25


class Adopted(SelfManaged):
    def widen(self, ref: StackRef, spec: PoolSpec) -> Outcome | None:
        if not ref.adopted:
            return super().widen(ref, spec)
        if not (group := self._group_of(ref)):
            raise OperationFailed(f"The adopted group {ref.name} was deleted. Release the pool, or delete it.")
        ours = {CLUSTER_TAG: self._run.cluster.name, POOL_TAG: spec.name}
        if not ours.items() <= group.tags.items():
            self._groups.tag(group.name, ours, propagate=True)
        pace = self._run.operation.options.pace(self._work.scale)
        low, high = self._journal.wide_bounds or self._work.wide_bounds(spec, pace, group)
        self._journal.wide_bounds = low, high
        if low < group.min_size or high > group.max_size:
            self._work.began = True
            self._run.save()
            self._groups.set_bounds(group.name, min(low, group.min_size), max(high, group.max_size))
        return None

    def narrow(self, ref: StackRef, spec: PoolSpec) -> Outcome | None:
        """`tidy` sets an adopted group's bounds."""
        if not ref.adopted:
            return super().narrow(ref, spec)
        group = self._group_of(ref)
        return self._tell_eks_bounds(ref, group, *spec.bounds) if group else None

    def remove(self, ref: StackRef) -> Outcome | None:
        """An adopted group is left empty and unable to launch, for its owner to delete."""
        if not ref.adopted:
            return super().remove(ref)
        if not (group := self._group_of(ref)):
            return None
        if group.live:
            raise OperationFailed(f"Group {ref.name} has {group.live} nodes that were not drained, so it stays.")
        if waiting := self._tell_eks_bounds(ref, group, 0, 0):
            return waiting
        if CLUSTER_TAG in group.tags:  # which is what gives us rights over it, so it goes last
            self._groups.set_bounds(group.name, 0, 1 if ref.adopted.node_group_name else 0)
            self._groups.set_desired(group.name, 0)
            for key in (POOL_TAG, CLUSTER_TAG):
                self._groups.untag(group.name, key)
        return None

    def complete_launch(self) -> bool:
        """By the desired capacity: LaunchInstances would need the right to pass a role that is not ours."""
        ref, pending = self._work.goal_stack, self._journal.pending_launch
        if not pending or "desired" not in pending.requests:
            return super().complete_launch()
        known, desired = pending.requests["known"].split(), int(pending.requests["desired"])
        assert ref
        new: list[str] = []
        for look in range(_LOOKS):
            if not (group := self._groups.describe([pending.group]).get(pending.group)):
                return self._record_launch(pending, [], "the group was deleted")
            new = [m.id for m in group.members if m.id not in known and not m.ending][: pending.count]
            if len(new) == pending.count:
                return self._record_launch(pending, new, None)
            if not look and group.desired < desired:
                self._groups.set_desired(group.name, min(desired, group.max_size))
            self._run.context.clock.sleep(1)
        assert group
        self._groups.set_desired(group.name, max(group.live, group.min_size, group.desired - pending.count + len(new)))
        cause = next((a.message for a in self._groups.activities(group.name, 1)), "Auto Scaling gave no reason")
        return self._record_launch(pending, new, cause)

    def retag(self, inventory: PoolInventory) -> None:
        """The group's own user data lacks the pool's label, so every operation puts it on the nodes that came since."""
        ref, goal = self._work.goal_stack, self._work.goal
        if not (ref and ref.adopted and goal):
            super().retag(inventory)
            return
        kube = self._run.context.kube(self._run.cluster)
        bare = [n.kube.name for n in inventory.live if n.kube and n.kube.labels.get(POOL_LABEL) != goal.name]
        in_parallel(lambda name: kube.label(name, {POOL_LABEL: goal.name}), bare)

    def _room_needed(self, inventory: PoolInventory, zone: str, count: int) -> dict[str, str]:
        ref = self._work.goal_stack
        if not (ref and ref.adopted and (group := self._group_of(ref))):
            return {}
        desired = max(group.desired, group.live) + count
        return {"desired": str(desired), "known": " ".join(member.id for member in group.members)}

    def _let_go(self, group: Group, goal: PoolSpec) -> None:
        ref, before = self._work.goal_stack, self._work.before
        if not (ref and ref.adopted):
            super()._let_go(group, goal)
            return
        if "Launch" in group.suspended and self._may_mend(group):
            self._groups.resume(group.name, "Launch")
        if before and _is_offered(before) != _is_offered(goal):
            ref.adopted.autoscaler_tag = "true" if _is_offered(goal) else None
            if _is_offered(goal):
                self._groups.tag(group.name, {f"k8s.io/cluster-autoscaler/{self._run.cluster.eks_name}": "owned"})
        if ref.adopted.autoscaler_tag is None and AUTOSCALER_TAG in group.tags:
            self._groups.untag(group.name, AUTOSCALER_TAG)
        elif ref.adopted.autoscaler_tag is not None and AUTOSCALER_TAG not in group.tags:
            self._groups.tag(group.name, {AUTOSCALER_TAG: ref.adopted.autoscaler_tag})

    def _tell_eks_bounds(self, ref: StackRef, group: Group, low: int, high: int) -> Outcome | None:
        """EKS writes its own figures over the group's at its next update, whoever makes that."""
        run, name = self._run, ref.adopted.node_group_name if ref.adopted else None
        node_groups = run.aws.node_groups(run.cluster.eks_name)
        desired = max(group.desired, group.live) if high else 0
        if not name or not low <= desired <= high or not (known := node_groups.describe(name)):
            return None
        if known.health.status not in ("ACTIVE", "DEGRADED", "UPDATING"):
            return None
        if not known.busy:
            if known.bounds == (low, max(high, 1)):
                return None
            self._protect(group)
            run.recheck()
            node_groups.set_sizes(name, low, desired, max(high, 1))
        run.operation.status_message = f"Waiting for EKS to learn the bounds of node group {name}"
        return Outcome(next="working", seconds=run.context.settings.node_poll_seconds)


def _is_offered(spec: PoolSpec) -> bool:
    """To Cluster Autoscaler."""
    return spec.autoscaling.enabled and not spec.autoscaling.built_in


class AdoptedManaged(Adopted, Managed):
    """Its next group is a managed one."""
