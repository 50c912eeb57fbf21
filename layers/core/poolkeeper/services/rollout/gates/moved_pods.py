"""The pods that a roll has moved must come back healthy."""

from poolkeeper.domain.rollout.answers import Answer, Fail, Pass
from poolkeeper.services.rollout.step import Step


def moved_pods(step: Step) -> Answer:
    failure = next((recovery.failure for recovery in step.recoveries.values() if recovery.failure), None)
    return Fail(f"A moved {failure}.", step.new_instances()) if failure else Pass()
