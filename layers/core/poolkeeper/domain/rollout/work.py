"""What an operation is to achieve for one pool, and which way it is heading."""

from typing import Literal

from pydantic import Field

from poolkeeper.domain.cluster.records import StackRef
from poolkeeper.domain.inventory.nodes import Group, Node
from poolkeeper.domain.model import Model
from poolkeeper.domain.pool.options import Pace
from poolkeeper.domain.pool.requests import Kind
from poolkeeper.domain.pool.spec import PoolSpec

Course = Literal["forward", "rollback", "stop"]


class Aside(Model):
    """Work that takes no lock and touches no stack, and so can run beside the operation that holds the pool."""

    job: Literal["grow", "withdraw", "interruption", "termination"]
    instance: str | None = None  # the one that is about to end
    holder: str | None = None  # the paused operation of a fixed pool that grows, which must learn the new size


class Work(Model):
    before: PoolSpec | None = None  # with the live size at admission
    after: PoolSpec | None = None
    # What a rollback returns to if an earlier operation applied the change, and this one only rolls it.
    fallback: PoolSpec | None = None
    before_stack: str | None = None
    after_stack: str | None = None
    stacks: list[StackRef] = Field(default_factory=list)  # all that it touches and has not removed
    removed: StackRef | None = None  # the last one
    identity_stack: StackRef | None = None
    roll: bool = False
    resize: bool = False  # the request named a size
    retire: list[str] = Field(default_factory=list)  # instances that the request named; replaced unless it resizes
    shortage: Literal["keep", "undo"] | None = None  # what a scale does with the part of an increase that EC2 gave
    aside: Aside | None = None

    course: Course = "forward"
    stop_size: int | None = None
    # Counts changes of course and resumes. A stack deployed in an earlier turn has to be looked at again.
    turn: int = 0
    turned_at: float
    deployed_turn: int | None = None
    began: bool = False  # a stack or a node may have changed
    committed: bool = False  # the nodes are as asked; there is no way back

    @property
    def kind(self) -> Kind:
        spec = self.after or self.before
        assert spec
        return spec.kind

    @property
    def moves_group(self) -> bool:
        return bool(self.before_stack and self.after_stack and self.before_stack != self.after_stack)

    @property
    def returns_to_group(self) -> bool:
        return self.moves_group and self.course != "forward"

    @property
    def goal(self) -> PoolSpec | None:
        if not self.goal_stack:
            return None
        if self.course != "stop":
            return self.after if self.course == "forward" else self.fallback or self.before
        spec = self.after or self.before
        return spec.holding(self.stop_size) if spec and self.stop_size is not None else spec

    @property
    def goal_stack(self) -> StackRef | None:
        name = {"forward": self.after_stack, "rollback": self.before_stack}.get(
            self.course, self.after_stack or self.before_stack
        )
        return next((stack for stack in self.stacks if stack.name == name), None)

    @property
    def is_rollout(self) -> bool:
        return self.course == "forward" and (self.roll or self.moves_group) and not self.committed

    @property
    def relabels(self) -> bool:
        return bool(self.before and self.after and self.before.labels != self.after.labels)

    @property
    def scale(self) -> int:
        """The size that percentages refer to."""
        return max(spec.size for spec in (self.before, self.after) if spec) if self.before or self.after else 0

    def must_go(self, node: Node) -> bool:
        stack = self.goal_stack
        if not stack or node.group != stack.name:
            return True
        if self.retire:
            return self.course == "forward" and node.id in self.retire
        if not node.instance or not self.after or not self.before:
            return False  # EC2 does not describe it yet, or there is nothing to compare with
        if self.course == "rollback":
            return node.instance.config_hash == self.after.config_hash != (self.fallback or self.before).config_hash
        return self.course == "forward" and self.roll and node.instance.config_hash != self.after.config_hash

    def wide_bounds(self, goal: PoolSpec, pace: Pace, live: Group | None) -> tuple[int, int]:
        """Bounds that let nodes come and go. Never narrower than the live ones: that would end nodes undrained."""
        low, high = goal.bounds
        if self.roll or self.moves_group or (self.retire and not self.resize):
            low, high = max(0, low - pace.unavailable), high + pace.surge
        if self.moves_group or not self.before:
            # CloudFormation would wait for a minimum for hours, and not say what EC2 answers.
            low = 0
        return (min(low, live.min_size), max(high, live.max_size)) if live else (low, high)
