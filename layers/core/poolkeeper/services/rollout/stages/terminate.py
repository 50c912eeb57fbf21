"""Ending the node's instance. Its retirement stays in the journal until the instance has gone."""

from poolkeeper.services.rollout.dead_nodes import free_stuck_pods, note_dead_nodes
from poolkeeper.services.rollout.step import Leaving, Step

NAME = "terminate"
SHOWN_AS = "terminating"


def advance(step: Step, nodes: list[Leaving]) -> list[Leaving]:
    for node, retirement in nodes:
        step.journal.record_termination(node.id)
        step.record(node, "retired")
        step.run.note("Drained", f"{retirement.name} is drained; terminating it", node=node.id)
    note_dead_nodes(step, [one.node for one in nodes])
    step.run.save()
    carry_out(step)
    return nodes


def undo(step: Step, nodes: list[Leaving]) -> None:
    """A node whose termination has been decided is never kept."""


def carry_out(step: Step) -> None:
    """Makes the calls that the journal has decided on. Every step does, since the last may have died before them."""
    free_stuck_pods(step)
    for driver, group in step.groups():
        if ending := {member.id for member in group.members if step.journal.is_ending(member.id)}:
            driver.terminate(step.run, group, ending)
