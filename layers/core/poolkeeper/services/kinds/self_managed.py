"""A self-managed pool: a stack with an Auto Scaling group, through which nodes are added and retired."""

from poolkeeper.domain.inventory.nodes import Group
from poolkeeper.domain.pool.spec import PoolSpec
from poolkeeper.services.execution.converge import StackWork
from poolkeeper.services.execution.run import Outcome, PoolRun
from poolkeeper.services.kinds.auto_scaling import GroupDriver
from poolkeeper.services.kinds.foundation import foundation_of
from poolkeeper.stacks.pool import pool_template
from poolkeeper.stacks.tags import group_tags


class SelfManaged(GroupDriver):
    def converge(self, run: PoolRun, spec: PoolSpec, bounds: tuple[int, int], purpose: str) -> Outcome | None:
        # A repair makes a new launch template version, which brings back a group that was pointed elsewhere by hand.
        repair = run.operation.work.intent == "repair"
        note = f"Repaired by operation {run.operation.id}" if repair else None
        template = pool_template(self.ref.name, spec, bounds, foundation_of(run, spec), note)
        return StackWork(run, self.ref, purpose).converge(template, repair=repair)

    def reopen(self, run: PoolRun, group: Group, goal: PoolSpec) -> None:
        if self.allow_launches(run, group):
            wanted = group_tags(goal, self.cluster.name, self.cluster.eks_name)
            self.aws.groups.tag(group.name, {key: text for key, text in wanted.items() if group.tags.get(key) != text})
