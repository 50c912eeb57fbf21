"""A hook that was answered with `abort`, or not in time."""

from poolkeeper.domain.rollout.answers import Answer, Fail, Pass, Pause
from poolkeeper.services.rollout.hooks import forget_hooks
from poolkeeper.services.rollout.step import Step


def hooks(step: Step) -> Answer:
    forget_hooks(step)
    operation = step.operation
    for its_id, call in step.journal.hooks.items():
        if call.result == "abort":
            return Fail(f"Hook {call.name} of {call.node} was aborted by {call.answer.rstrip('.')}.")
        if not call.result and call.deadline and step.run.now > call.deadline.timestamp():
            why = f"Hook {call.name} of {call.node} was not answered in time."
            answer = f"poolkeeper operation hook {operation.cluster} {operation.id} {its_id} --continue"
            # No one would resume what no one has started.
            return (
                Pause(f"{why} A resume publishes it again; or first answer it with `{answer}`.")
                if operation.initiator == "person"
                else Fail(why)
            )
    return Pass()
