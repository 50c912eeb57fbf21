"""Waiting for the answers to the hooks at `after-drain`. The node is empty, and its instance still runs."""

from poolkeeper.services.rollout.hooks import forget_hooks, passes_hooks
from poolkeeper.services.rollout.stages.detach_volumes import has_arrived
from poolkeeper.services.rollout.step import Leaving, Step

NAME = "after_drain_hooks"
SHOWN_AS = "detaching"


def advance(step: Step, nodes: list[Leaving]) -> list[Leaving]:
    answered = [one for one in nodes if passes_hooks(step, one.node, "after-drain", one.retirement.cordoned_at)]
    # An answer may take hours, in which a pod may tolerate the cordon, or someone may lift it.
    waited = [one for one in answered if one.node.id in {call.instance_id for call in step.journal.hooks.values()}]
    pods = step.pods_on(one.node for one in waited)
    for one in waited:
        if any(has_arrived(step, one, pod) for pod in pods[one.node.id]):
            one.retirement.start_over(step.run.now)
    return [one for one in answered if one.retirement.stage == NAME]


def undo(step: Step, nodes: list[Leaving]) -> None:
    forget_hooks(step)
