"""The CloudWatch alarms that `options.health` names."""

from poolkeeper.domain.rollout.answers import Answer, Fail, Hold, Pass, Pause
from poolkeeper.services.rollout.step import Step


def alarms(step: Step) -> Answer:
    if not _applies(step):
        return Pass()
    firing = [name for name in step.operation.options.health.alarms if step.alarms.get(name) == "ALARM"]
    return Fail(f"Alarm {', '.join(firing)} fired.", step.new_instances()) if firing else Pass()


def health_gates(step: Step) -> Answer:
    journal, health, now = step.journal, step.operation.options.health, step.run.now
    gates = health.gates if _applies(step) else []
    if not (closed := ", ".join(name for name in gates if step.alarms.get(name) != "OK")):
        journal.gate_closed_since = None
        return Pass()
    journal.gate_closed_since = journal.gate_closed_since or now
    if now > journal.gate_closed_since + health.timeout:
        why = f"The gate {closed} was not OK within {health.timeout} s."
        # No one would resume what no one has started.
        return Pause(f"{why} Wait until it is.") if step.operation.initiator == "person" else Fail(why)
    return Hold(f"Waiting for gate {closed} to be OK")


def _applies(step: Step) -> bool:
    """Once a delete or a shrink has no node left to take, there is nothing to hold back or to undo."""
    operation, journal = step.operation, step.journal
    if not operation.takes_nodes_away:
        return False
    live = step.inventory.live
    return operation.cause == "roll" or len(live) > (journal.size or 0) or any(map(operation.work.must_go, live))
