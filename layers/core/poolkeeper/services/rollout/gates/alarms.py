"""The CloudWatch alarms that `options.health` names."""

from poolkeeper.domain.rollout.answers import Answer, Fail, Hold, Pass, Pause
from poolkeeper.services.rollout.step import Step


def alarms(step: Step) -> Answer:
    firing = [name for name in step.operation.options.health.alarms if step.alarms.get(name) == "ALARM"]
    return Fail(f"Alarm {', '.join(firing)} fired.", step.new_instances()) if firing else Pass()


def health_gates(step: Step) -> Answer:
    journal, health, now = step.journal, step.operation.options.health, step.run.now
    if not (closed := ", ".join(name for name in health.gates if step.alarms.get(name) != "OK")):
        journal.gate_closed_since = None
        return Pass()
    journal.gate_closed_since = journal.gate_closed_since or now
    if now > journal.gate_closed_since + health.timeout:
        return Pause(f"The gate {closed} was not OK within {health.timeout} s. Wait until it is.")
    return Hold(f"Waiting for gate {closed} to be OK")
