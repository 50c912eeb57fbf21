"""The one way off a node. Whoever retires a node, for whatever cause, runs these stages behind these gates.

An operation only chooses nodes. Which gates and stages do not bind its cause is in `domain/rollout/causes.py`.
"""

from collections.abc import Callable
from typing import Protocol

from poolkeeper.domain.rollout.answers import Answer, Pass
from poolkeeper.domain.rollout.causes import binds
from poolkeeper.domain.rollout.journal import Retirement
from poolkeeper.services.rollout.gates.alarms import alarms, health_gates
from poolkeeper.services.rollout.gates.fleet_pause import fleet_pause
from poolkeeper.services.rollout.gates.holds import holds
from poolkeeper.services.rollout.gates.hooks import hooks
from poolkeeper.services.rollout.gates.moved_pods import moved_pods
from poolkeeper.services.rollout.gates.new_nodes import new_nodes
from poolkeeper.services.rollout.gates.soak import soak
from poolkeeper.services.rollout.stages import (
    after_drain_hooks,
    before_drain_hooks,
    cordon,
    detach_volumes,
    keep_data,
    keep_late_data,
    leave_load_balancers,
    move_pods,
    terminate,
)
from poolkeeper.services.rollout.step import Leaving, Step


class Stage(Protocol):
    """A module. Both of its functions are safe to run twice."""

    NAME: str  # The journal stores it, so it changes only with a migration.
    SHOWN_AS: str

    def advance(self, step: Step, nodes: list[Leaving]) -> list[Leaving]:
        """Works on the nodes that are in this stage, and returns those that are through it."""

    def undo(self, step: Step, nodes: list[Leaving]) -> None:
        """Takes the stage back for nodes that stay after all, whether or not they had reached it."""


STAGES: tuple[Stage, ...] = (
    cordon,
    keep_data,
    before_drain_hooks,
    leave_load_balancers,
    move_pods,
    detach_volumes,
    after_drain_hooks,
    keep_late_data,
    terminate,
)
# The first answer that is not a pass counts, so the gates that can fail come before those that hold.
GATES: tuple[Callable[[Step], Answer], ...] = (
    fleet_pause,
    new_nodes,
    hooks,
    alarms,
    moved_pods,
    soak,
    holds,
    health_gates,
)


def ask_gates(step: Step) -> Answer:
    step.forget_recovered()
    answers = (gate(step) for gate in GATES if binds(gate.__name__, step.operation.cause))
    return next((answer for answer in answers if not isinstance(answer, Pass)), Pass())


def advance(step: Step) -> list[Leaving]:
    """Takes each node as far as it can go now. Returns those that are through every stage that binds the cause."""
    cause = step.operation.cause
    stages = [stage for stage in STAGES if binds(stage.NAME, cause)]
    # A node that someone else has begun to end is left to the evacuation that their notice starts.
    nodes = [one for one in step.leaving() if cause == "evacuation" or not one.node.member.ending]
    through: list[Leaving] = []
    for stage in stages:
        for one in through:
            one.retirement.enter(stage.NAME, step.run.now)
        here = [o for o in nodes if o.retirement.under_way and (o.retirement.stage or stages[0].NAME) == stage.NAME]
        through = stage.advance(step, here) if here else []
    return through


def timed_out(step: Step) -> list[Leaving]:
    """The nodes that something has blocked for longer than `drain.timeout`. With `drain.force`, none is given up."""
    blocked = (one for one in step.leaving() if one.retirement.under_way and one.retirement.blockers)
    return [] if step.operation.options.drain.force else [one for one in blocked if step.is_overdue(one.retirement)]


def bring_back(step: Step) -> bool:
    """Undoes every stage for the nodes that stay after all. Returns whether there were any."""
    returning = [one for one in step.leaving() if one.retirement.returning]
    for stage in reversed(STAGES) if returning else ():
        stage.undo(step, returning)
    for one in returning:
        del step.journal.retirements[one.node.id]
    return bool(returning)


def shown_stage(retirement: Retirement) -> str:
    stage = next((stage for stage in STAGES if retirement.stage == stage.NAME), STAGES[0])
    return "returning" if retirement.returning else stage.SHOWN_AS
