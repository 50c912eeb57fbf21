"""A managed pool: EKS owns the Auto Scaling group, and we add and retire its machines as if it were ours.

EKS's own ways of replacing, shrinking and deleting ignore budgets, so it is never given a reason to use one.
"""

from poolkeeper.domain import limits
from poolkeeper.domain.cluster.records import StackRef
from poolkeeper.domain.inventory.nodes import Group
from poolkeeper.domain.names import AUTOSCALER_TAG, node_group_name
from poolkeeper.domain.pool.spec import PoolSpec
from poolkeeper.services.execution.converge import StackWork
from poolkeeper.services.execution.run import Outcome
from poolkeeper.services.kinds.identity import foundation_of
from poolkeeper.services.kinds.self_managed import SelfManaged
from poolkeeper.stacks.managed import managed_template, with_first_size
from poolkeeper.stacks.tags import group_tags, shared_tags


class Managed(SelfManaged):
    def _converge(self, ref: StackRef, spec: PoolSpec, bounds: tuple[int, int], purpose: str) -> Outcome | None:
        work = StackWork(self._run, ref, purpose)
        template = managed_template(ref.name, spec, bounds, foundation_of(self._run, spec), work.deployed)
        if work.stack and not work.stack.busy and work.deployed != template and (waiting := self._tell_eks(ref)):
            return waiting
        return work.converge(template, first=with_first_size(template))

    def _tell_eks(self, ref: StackRef) -> Outcome | None:
        """An update is judged by EKS's own desired size, which lags, and may write that over the group's."""
        run, name = self._run, node_group_name(ref.name)
        node_groups = run.aws.node_groups(run.cluster.eks_name)
        if not (known := node_groups.describe(name)) or not (group := self._group_of(ref)):
            return None
        self._work.began = True
        self._protect(group)
        desired = min(max(group.desired, group.live), group.max_size)
        if not known.busy:
            if known.desired == desired:
                return None
            run.recheck()
            high = max(1, desired, min(group.max_size, limits.MANAGED_NODES))
            node_groups.set_sizes(name, group.min_size, desired, high)
        run.operation.status_message = f"Waiting for EKS to learn the size of node group {name}"
        return Outcome(next="working", seconds=run.context.settings.node_poll_seconds)

    def _let_go(self, group: Group, goal: PoolSpec) -> None:
        """EKS passes no tags on to its group, and always offers it to Cluster Autoscaler."""
        names = self._run.cluster.name, self._run.cluster.eks_name
        if "Launch" in group.suspended and self._may_mend(group):
            self._groups.resume(group.name, "Launch")
        wanted, inherited = group_tags(goal, *names), shared_tags(goal, *names)
        lacking = {key: value for key, value in wanted.items() if group.tags.get(key) != value}
        earlier = {key for spec in (self._work.before, self._work.after) if spec for key in group_tags(spec, *names)}
        unwanted = sorted(({AUTOSCALER_TAG} | earlier) & set(group.tags) - set(wanted))
        if lacking or unwanted:
            self._work.began = True
            self._run.save()
        for key in unwanted:
            self._groups.untag(group.name, key)
        self._groups.tag(group.name, {k: v for k, v in lacking.items() if k in inherited}, propagate=True)
        self._groups.tag(group.name, {k: v for k, v in lacking.items() if k not in inherited})
