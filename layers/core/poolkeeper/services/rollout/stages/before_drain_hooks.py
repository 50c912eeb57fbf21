"""Waiting for the answers to the hooks at `before-drain`. The node is cordoned, and still has its pods."""

from poolkeeper.services.rollout.hooks import forget_hooks, passes_hooks
from poolkeeper.services.rollout.step import Leaving, Step

NAME = "before_drain_hooks"
SHOWN_AS = "deregistering"


def advance(step: Step, nodes: list[Leaving]) -> list[Leaving]:
    return [one for one in nodes if passes_hooks(step, one.node, "before-drain", one.retirement.cordoned_at)]


def undo(step: Step, nodes: list[Leaving]) -> None:
    forget_hooks(step)
