"""A managed pool: EKS owns the Auto Scaling group, and we add and retire its nodes as if it were ours.

EKS's own ways of replacing, shrinking and deleting ignore budgets, so it is never given a reason to use one.
"""

from dataclasses import replace

from poolkeeper.aws.eks import NodeGroup
from poolkeeper.domain import limits
from poolkeeper.domain.cluster.records import ObservedStatus, Pool
from poolkeeper.domain.inventory.drift import Drift, differences
from poolkeeper.domain.inventory.nodes import Group
from poolkeeper.domain.names import AUTOSCALER_TAG, POOL_LABEL
from poolkeeper.domain.pool.spec import PoolSpec
from poolkeeper.services.execution.converge import StackWork
from poolkeeper.services.execution.run import Outcome, PoolRun
from poolkeeper.services.kinds.auto_scaling import GroupDriver
from poolkeeper.services.kinds.driver import foundation_of
from poolkeeper.stacks.managed import TAINT_EFFECTS, managed_template, with_first_size
from poolkeeper.stacks.tags import group_tags, shared_tags


class Managed(GroupDriver):
    def node_group(self) -> NodeGroup | None:
        return self.aws.node_groups(self.cluster.eks_name).describe(self.ref.node_group_name)

    def group(self) -> Group | None:
        """EKS chooses the group's name, which is looked up once and then kept in the reference."""
        if not self.ref.group and (found := self.node_group()):
            self.ref.group = found.group
        return super().group()

    def with_health(self, found: ObservedStatus) -> ObservedStatus:
        """A degraded group leaves its pool READY, because the remedy is often an update."""
        health = group.health if (group := self.node_group()) else None
        if found.status != "READY":
            return replace(found, node_group=health)
        if not health:
            return replace(found, status="ERROR", message="Its node group was deleted outside Poolkeeper.")
        return replace(found, message=health.complaint or found.message, node_group=health)

    def status_without_event(self, pool: Pool) -> ObservedStatus | None:
        """EKS sends no event when a node group's health changes."""
        return self.with_health(ObservedStatus("READY", "", pool.stack_status)) if pool.status == "READY" else None

    def drift(self, spec: PoolSpec, group: Group) -> list[Drift]:
        found, known = super().drift(spec, group), self.node_group()
        if known and not spec.adopted:
            resource = f"node group {self.ref.node_group_name}"
            found += differences(spec, resource, _labels_of(spec), known.labels, "labels.")
            lost = {taint["key"]: f"{taint.get('value', '')}:{taint['effect']}" for taint in _lost_taints(spec, known)}
            found += differences(spec, resource, lost, {}, "taints.")
        return found

    def own_repair(self) -> str | None:
        repairs = (known := self.node_group()) and known.repairs_nodes
        return (
            f"EKS's own repair is on for node group {self.ref.node_group_name}; turn one of the two off"
            if repairs
            else None
        )

    def _restore_node_group(self, run: PoolRun, spec: PoolSpec) -> Outcome | None:
        """CloudFormation sends only what has changed in its template, and so never undoes a change by hand."""
        if not (known := self.node_group()):
            return None
        labels = {key: value for key, value in _labels_of(spec).items() if known.labels.get(key) != value}
        if not (labels or _lost_taints(spec, known)) and not known.busy:
            return None
        if not known.busy:
            run.recheck()
            self.aws.node_groups(self.cluster.eks_name).restore(
                self.ref.node_group_name, labels, _lost_taints(spec, known)
            )
        run.operation.status_message = f"Waiting for EKS to update node group {self.ref.node_group_name}"
        return run.poll()

    def converge(self, run: PoolRun, spec: PoolSpec, bounds: tuple[int, int], purpose: str) -> Outcome | None:
        if run.operation.work.intent == "repair" and (waiting := self._restore_node_group(run, spec)):
            return waiting
        work = StackWork(run, self.ref, purpose)
        template = managed_template(self.ref.name, spec, bounds, foundation_of(run, spec), work.deployed)
        if work.stack and not work.stack.busy and work.deployed != template and (waiting := self._tell_eks(run)):
            return waiting
        return work.converge(template, first=with_first_size(template), repair=run.operation.work.intent == "repair")

    def reopen(self, run: PoolRun, group: Group, goal: PoolSpec) -> None:
        """EKS passes no tags on to its group, and always offers the group to Cluster Autoscaler."""
        groups, work, names = self.aws.groups, run.operation.work, (self.cluster.name, self.cluster.eks_name)
        self.allow_launches(run, group)
        wanted, inherited = group_tags(goal, *names), shared_tags(goal, *names)
        lacking = {key: value for key, value in wanted.items() if group.tags.get(key) != value}
        earlier = {key for spec in (work.before, work.after) if spec for key in group_tags(spec, *names)}
        unwanted = sorted(({AUTOSCALER_TAG} | earlier) & set(group.tags) - set(wanted))
        if lacking or unwanted:
            run.begin_changes()
        for key in unwanted:
            groups.untag(group.name, key)
        groups.tag(group.name, {k: v for k, v in lacking.items() if k in inherited}, propagate=True)
        groups.tag(group.name, {k: v for k, v in lacking.items() if k not in inherited})

    def _tell_eks(self, run: PoolRun) -> Outcome | None:
        """EKS judges an update by its own desired size, which lags, and may write that over the group's."""
        if not (known := self.node_group()) or not (group := self.group()):
            return None
        run.operation.began = True
        self.protect(run, group)
        name, desired = self.ref.node_group_name, min(max(group.desired, group.live), group.max_size)
        if not known.busy:
            if known.desired == desired:
                return None
            run.recheck()
            high = max(1, desired, min(group.max_size, limits.MANAGED_NODES))
            self.aws.node_groups(self.cluster.eks_name).set_sizes(name, group.min_size, desired, high)
        run.operation.status_message = f"Waiting for EKS to learn the size of node group {name}"
        return run.poll()


def _labels_of(spec: PoolSpec) -> dict[str, str]:
    return spec.labels | {POOL_LABEL: spec.name}


def _lost_taints(spec: PoolSpec, known: NodeGroup) -> list[dict[str, str]]:
    has = {(taint["key"], taint.get("value") or "", taint["effect"]) for taint in known.taints}
    lost = (taint for taint in spec.taints if (taint.key, taint.value, TAINT_EFFECTS[taint.effect]) not in has)
    return [
        {"key": one.key, "effect": TAINT_EFFECTS[one.effect]} | ({"value": one.value} if one.value else {})
        for one in lost
    ]
