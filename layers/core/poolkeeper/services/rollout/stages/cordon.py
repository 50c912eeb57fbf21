"""Keeping new pods off the node."""

from poolkeeper.services.rollout.marks import mark_nodes
from poolkeeper.services.rollout.step import Leaving, Step

NAME = "cordon"
SHOWN_AS = "deregistering"


def advance(step: Step, nodes: list[Leaving]) -> list[Leaving]:
    return nodes if mark_nodes(step) else []


def undo(step: Step, nodes: list[Leaving]) -> None:
    mark_nodes(step)
