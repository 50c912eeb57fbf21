"""What an operation gives up when it outgrows its item: only text for people, and nothing that a step decides by."""

from poolkeeper.domain.operation.operation import Operation
from poolkeeper.domain.operation.pool import PoolOperation
from poolkeeper.domain.plan.plan import shortened, shortened_plan

_LISTED = 5
_CHARACTERS = 100


def lightened(operation: Operation) -> Operation:
    """Its log still has each control and each task's failure in full."""
    light = operation.model_copy(deep=True)
    light.plan = shortened_plan(light.plan, _CHARACTERS, _LISTED)
    light.workloads = light.workloads and light.workloads.first(_LISTED)
    light.blocked_by = light.blocked_by and light.blocked_by[:_LISTED]
    for control in light.controls or []:
        control.reason, control.detail = shortened(control.reason, _CHARACTERS), None
    for task in light.tasks or []:
        task.message = shortened(task.message, _CHARACTERS)
    if isinstance(light, PoolOperation):
        journal = light.journal
        # The first blocker of each node stays, because a step asks whether there is any.
        for blockers in (*journal.blocked.values(), *(one.blockers for one in journal.retirements.values())):
            del blockers[1:]
        for call in journal.hooks.values():
            call.answer = shortened(call.answer, _CHARACTERS)
    return light
