"""The pods that a roll has moved must come back healthy."""

from poolkeeper.domain.rollout.answers import Answer, Fail, Pass
from poolkeeper.services.rollout.step import Step


def moved_pods(step: Step) -> Answer:
    for owner, recovery in step.recoveries.items():
        if recovery.failure:
            return Fail(f"A moved {recovery.failure}.", step.new_instances())
        # During a soak a healthy workload is watched further, because it may yet crash.
        if recovery.healthy_since is not None and step.journal.soak_since is None:
            del step.journal.moved_workloads[owner]
    return Pass()
