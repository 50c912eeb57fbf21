"""The fleet-wide pause, for an operation that was admitted after it or that its writes have missed."""

from poolkeeper.domain.rollout.answers import Answer, Pass, Pause
from poolkeeper.services.execution.fleet_pause import check_fleet_pause
from poolkeeper.services.rollout.step import Step


def fleet_pause(step: Step) -> Answer:
    check_fleet_pause(step.run)
    by = step.operation.pause_requested_by
    return Pause(f"{by} asked for it.") if by else Pass()
