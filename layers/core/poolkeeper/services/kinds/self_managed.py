"""A self-managed pool: a stack with an Auto Scaling group, through which machines are added and retired."""

from dataclasses import replace

from poolkeeper.domain.cluster.records import StackRef
from poolkeeper.domain.errors import OperationFailed, Transient
from poolkeeper.domain.inventory.nodes import Group, PoolInventory
from poolkeeper.domain.names import AUTOSCALER_TAG
from poolkeeper.domain.pool.spec import PoolSpec
from poolkeeper.services.execution.converge import StackWork
from poolkeeper.services.execution.run import Outcome, Run
from poolkeeper.services.kinds.driver import Driver
from poolkeeper.services.kinds.identity import foundation_of
from poolkeeper.services.kinds.inventory import read_groups
from poolkeeper.stacks.pool import pool_template
from poolkeeper.stacks.tags import group_tags


class SelfManaged(Driver):
    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._groups = run.aws.groups

    def widen(self, ref: StackRef, spec: PoolSpec) -> Outcome | None:
        work, journal = self._work, self._journal
        if not journal.wide_bounds:
            live = self._group_of(ref)
            foreign = ", ".join(sorted(live.subnet_ids - set(spec.subnet_ids))) if live else None
            if foreign and not work.returns_to_group:
                raise OperationFailed(
                    f"{foreign} was added to group {ref.group_name} by hand, and a stack update would end the nodes "
                    "there undrained. Take it out of the group, or change subnetIds, which moves the pool to a new one."
                )
            journal.wide_bounds = work.wide_bounds(spec, self._run.operation.options.pace(work.scale), live)
        # A group that is returned to has its template still, and `tidy` restores its bounds.
        return None if work.returns_to_group else self._converge(ref, spec, journal.wide_bounds, "deploy")

    def narrow(self, ref: StackRef, spec: PoolSpec) -> Outcome | None:
        return None if self._work.returns_to_group else self._converge(ref, spec, spec.bounds, "settle")

    def remove(self, ref: StackRef) -> Outcome | None:
        removal = StackWork(self._run, ref, "remove")
        if removal.stack and not removal.stack.busy and (group := self._group_of(ref)) and group.live:
            raise OperationFailed(f"Stack {ref.name} has {group.live} nodes that were not drained, so it stays.")
        return removal.remove()

    def complete_launch(self) -> bool:
        """Under the same token, a launch that did happen answers with the same instances."""
        if not (pending := self._journal.pending_launch):
            return True
        return self._record_launch(
            pending, *self._groups.launch(pending.group, pending.zone, pending.count, pending.token)
        )

    def terminate(self, inventory: PoolInventory) -> None:
        due = self._due_to_end(inventory)
        for name in {inventory.groups[node.group].name for node in due}:
            self._run.recheck()
            group = self._groups.describe([name])[name]
            staying = {member.id for member in group.members if not member.ending}
            # Beyond the desired capacity, someone has lowered it for these already.
            uncounted = group.live - group.desired
            for node in (node for node in due if node.id in staying):
                if refusal := self._groups.terminate(node.id, decrement=uncounted <= 0):
                    raise Transient(f"Auto Scaling did not terminate {node.id}: {refusal}")
                uncounted -= 1

    def guard(self, inventory: PoolInventory) -> None:
        work, journal = self._work, self._journal
        goal, stack = work.goal, work.goal_stack
        for name, group in inventory.groups.items():
            if "AZRebalance" not in group.suspended:
                self._groups.suspend(group.name, "AZRebalance")
            if not stack or name != stack.name:
                self._hold(group)
        if not goal or not stack:
            return
        if stack.name not in inventory.groups:
            raise OperationFailed(f"The Auto Scaling group of stack {stack.name} does not exist.")
        group = inventory.groups[stack.name]
        self._let_go(group, goal)
        if journal.wide_bounds and (journal.wide_bounds != goal.bounds or group.max_size < goal.bounds[1]):
            self._protect(group)
            # Only as much room as is needed now: an autoscaler would fill the rest, for us to drain again.
            replacing = any(work.must_go(node) for node in inventory.live)
            surge = self._run.operation.options.pace(work.scale).surge if replacing else 0
            bounds = min(journal.wide_bounds[0], group.min_size), max(goal.bounds[1] + surge, group.live)
            if bounds != (group.min_size, group.max_size):
                self._groups.set_bounds(group.name, *bounds)
                inventory.groups[stack.name] = replace(
                    group, min_size=bounds[0], max_size=bounds[1], desired=min(group.desired, bounds[1])
                )

    def keep_evidence(self, instances: list[str]) -> None:
        super().keep_evidence(instances)
        name = self._work.goal_stack.group_name if self._work.goal_stack else None
        if name and (activities := self._groups.activities(name, 10)):
            lines = (f"{a.at:%Y-%m-%d %H:%M:%S} {a.status} {a.message}" for a in activities)
            self._run.note("ScalingActivities", f"Latest activities of {name}", detail="\n".join(lines))

    def tidy(self) -> bool:
        work, journal, given_up = self._work, self._journal, self._run.operation.given_up
        goal, stack = work.goal, work.goal_stack
        if not goal or not stack or not (group := self._group_of(stack)):
            return True
        self._let_go(group, goal)
        if not given_up and max(group.live, group.desired) > goal.bounds[1]:
            return False
        low, high = (group.min_size, max(group.max_size, group.live)) if given_up else goal.bounds
        if (group.min_size, group.max_size) != (low, high):
            self._groups.set_bounds(group.name, low, high)
        if journal.protected_before is not None:
            if group.live > group.desired:
                # A stale write lowered it, and only our protection has kept these nodes alive.
                self._groups.set_desired(group.name, group.live)
            ours = [
                m.id for m in group.members if m.protected and not m.ending and m.id not in journal.protected_before
            ]
            if not self._groups.protect(group.name, ours, False):
                raise Transient("the group changed while its protection was being lifted")
        return True

    def _converge(self, ref: StackRef, spec: PoolSpec, bounds: tuple[int, int], purpose: str) -> Outcome | None:
        run = self._run
        # A repair makes a new launch template version, which brings back a group that was pointed elsewhere by hand.
        note = f"Repaired by operation {run.operation.id}" if run.operation.type == "repair" else None
        return StackWork(run, ref, purpose).converge(
            pool_template(ref.name, spec, bounds, foundation_of(run, spec), note)
        )

    def _group_of(self, ref: StackRef) -> Group | None:
        return read_groups(self._run.context, self._run.cluster, [ref]).get(ref.name)

    def _protect(self, group: Group) -> None:
        if self._journal.protected_before is None:
            self._journal.protected_before = [member.id for member in group.members if member.protected]
            self._run.save()
        exposed = [m.id for m in group.members if m.lifecycle == "InService" and not m.protected]
        self._groups.protect(group.name, exposed, True)

    def _hold(self, group: Group) -> None:
        if group.name not in self._journal.held_groups:
            self._journal.held_groups.append(group.name)
            self._work.began = True
            self._run.save()
        if "Launch" not in group.suspended:
            self._groups.suspend(group.name, "Launch")
        if AUTOSCALER_TAG in group.tags:
            self._groups.untag(group.name, AUTOSCALER_TAG)
        if group.min_size:
            self._groups.set_bounds(group.name, 0, group.max_size)

    def _may_mend(self, group: Group) -> bool:
        return group.name in self._journal.held_groups or self._run.operation.type == "repair"

    def _let_go(self, group: Group, goal: PoolSpec) -> None:
        """Undoes `_hold`; in a repair, also what was done to the group by hand."""
        cluster = self._run.cluster
        if not self._may_mend(group):
            return
        if "Launch" in group.suspended:
            self._groups.resume(group.name, "Launch")
        wanted = group_tags(goal, cluster.name, cluster.eks_name)
        self._groups.tag(group.name, {key: value for key, value in wanted.items() if group.tags.get(key) != value})
