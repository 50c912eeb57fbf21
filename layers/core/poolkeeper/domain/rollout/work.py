"""What an operation is to achieve for one pool, and in which direction it is heading."""

from typing import Literal

from pydantic import Field

from poolkeeper.domain.cluster.records import StackRef
from poolkeeper.domain.inventory.nodes import Group, Node
from poolkeeper.domain.model import Model
from poolkeeper.domain.pool.kinds import KindTraits
from poolkeeper.domain.pool.options import Pace
from poolkeeper.domain.pool.spec import PoolSpec, Taint

Direction = Literal["forward", "rollback", "stop"]
# A repair also undoes what was done by hand. A release and a delete deploy nothing.
Intent = Literal["change", "repair", "adopt", "release", "delete"]


class Work(Model):
    intent: Intent = "change"
    before: PoolSpec | None = None  # It has the live size at admission.
    after: PoolSpec | None = None
    # What a rollback returns to if an earlier operation applied the change, and this one only rolls it.
    fallback: PoolSpec | None = None
    before_stack: str | None = None
    after_stack: str | None = None
    stacks: list[StackRef] = Field(default_factory=list)  # All that the operation touches and has not removed.
    removed: StackRef | None = None  # The one that it removed last.
    identity_stack: StackRef | None = None
    roll: bool = False
    trial: bool = False  # The pool is to be empty, so one node is launched only to prove the change.
    pruned: bool = False  # A document deletes the pool by leaving it out, which is no request to stop its pods.
    unrolled_taints: list[str] = Field(default_factory=list)  # The keys of those that the old nodes never had.
    resize: bool = False  # The request named a size.
    retire: list[str] = Field(default_factory=list)  # The instances that it named, replaced unless it resizes.
    repairs_nodes: bool = False  # Those instances are unhealthy.
    on_shortage: Literal["keep", "undo"] | None = None  # What a scale does when EC2 gives only part of an increase.

    direction: Direction = "forward"
    stop_size: int | None = None
    deployed_epoch: int | None = None  # A stack that was deployed in an earlier epoch has to be looked at again.
    withheld: bool = False  # It waits with its change unproven, so the pool launches what it did before.
    committed: bool = False  # The nodes are as asked, and there is no way back.

    @property
    def traits(self) -> KindTraits:
        spec = self.after or self.before
        assert spec
        return spec.traits

    @property
    def allows_growth(self) -> bool:
        """Whether a scale may add nodes while this work holds the pool."""
        return self.intent in ("change", "repair")

    @property
    def moves_group(self) -> bool:
        return bool(self.before_stack and self.after_stack and self.before_stack != self.after_stack)

    @property
    def returns_to_group(self) -> bool:
        return self.moves_group and self.direction != "forward"

    @property
    def goal(self) -> PoolSpec | None:
        if not self.goal_stack:
            return None
        if self.direction != "stop":
            return self.after if self.direction == "forward" else self.fallback or self.before
        spec = self.after or self.before
        return spec.holding(self.stop_size) if spec and self.stop_size is not None else spec

    @property
    def goal_stack(self) -> StackRef | None:
        name = {"forward": self.after_stack, "rollback": self.before_stack}.get(
            self.direction, self.after_stack or self.before_stack
        )
        return next((stack for stack in self.stacks if stack.name == name), None)

    @property
    def launching(self) -> tuple[PoolSpec | None, StackRef | None]:
        """What a node that is added now should be, and where."""
        if not (self.withheld and self.before):
            return self.goal, self.goal_stack
        return self.fallback or self.before, next((ref for ref in self.stacks if ref.name == self.before_stack), None)

    @property
    def is_rollout(self) -> bool:
        return self.direction == "forward" and (self.roll or self.moves_group) and not self.committed

    @property
    def relabels(self) -> bool:
        return bool(self.before and self.after and self.before.labels != self.after.labels)

    @property
    def asks_for_fewer_nodes(self) -> bool:
        """Whether any pod that finds no place is left so because the pool was asked to shrink, or to go."""
        return not (self.is_rollout or self.pruned or (self.retire and not self.resize))

    @property
    def may_shut_pods_out(self) -> bool:
        """Whether it takes a label from the nodes or gives them a taint, which nothing checks once it has begun."""
        if not (self.before and self.after):
            return self.pruned
        return bool(self.new_taints) or not self.before.labels.items() <= self.after.labels.items()

    @property
    def as_nodes_were_launched(self) -> PoolSpec | None:
        """A taint that was applied without a roll must not pass for one that a controller has lifted."""
        if not (self.before and self.unrolled_taints):
            return self.before
        taints = [taint for taint in self.before.taints if taint.key not in self.unrolled_taints]
        return self.before.model_copy(update={"taints": taints})

    @property
    def new_taints(self) -> list[Taint]:
        before = self.as_nodes_were_launched
        return [taint for taint in self.after.taints if taint not in before.taints] if before and self.after else []

    @property
    def reference_size(self) -> int:
        """The size that percentages refer to."""
        return max(spec.size for spec in (self.before, self.after) if spec) if self.before or self.after else 0

    def must_go(self, node: Node) -> bool:
        stack = self.goal_stack
        if not stack or node.group != stack.name:
            return True
        if self.retire:
            return self.direction == "forward" and node.id in self.retire
        if not node.instance or not self.after or not self.before:
            return False  # EC2 does not describe it yet, or there is nothing to compare with
        if self.direction == "rollback":
            return node.instance.config_hash == self.after.config_hash != (self.fallback or self.before).config_hash
        return self.direction == "forward" and self.roll and node.instance.config_hash != self.after.config_hash

    def wide_bounds(self, goal: PoolSpec, pace: Pace, live: Group | None) -> tuple[int, int]:
        """Bounds that let nodes come and go. Never narrower than the live ones: that would end nodes undrained."""
        low, high = goal.bounds
        if self.roll or self.moves_group or (self.retire and not self.resize):
            low, high = max(0, low - pace.unavailable), high + max(pace.surge, self.trial)
        if self.moves_group or not self.before:
            # CloudFormation would wait for a minimum for hours, and not say what EC2 answers.
            low = 0
        return (min(low, live.min_size), max(high, live.max_size)) if live else (low, high)
