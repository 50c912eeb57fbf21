"""Waiting for the answers to the hooks at `after-drain`. The node is empty, and its instance still runs."""

from poolkeeper.services.rollout.hooks import forget_hooks, passes_hooks
from poolkeeper.services.rollout.step import Leaving, Step

NAME = "after_drain_hooks"
SHOWN_AS = "detaching"


def advance(step: Step, nodes: list[Leaving]) -> list[Leaving]:
    return [one for one in nodes if passes_hooks(step, one.node, "after-drain", one.retirement.cordoned_at)]


def undo(step: Step, nodes: list[Leaving]) -> None:
    forget_hooks(step)
