"""A freeze, or closed maintenance windows."""

from poolkeeper.domain.rollout.answers import Answer, Hold, Pass
from poolkeeper.services.execution.holds import hold_on
from poolkeeper.services.rollout.step import Step


def holds(step: Step) -> Answer:
    """An operation that has no node left to take only tidies up, which nothing is served by holding."""
    operation, journal = step.operation, step.journal
    staying = [node for node in step.inventory.live if node.id not in journal.retirements]
    has_old = any(operation.work.must_go(node) and not operation.skips(node) for node in staying)
    if not (has_old or len(staying) > (journal.size or 0)):
        return Pass()
    hold = hold_on(step.run.context, operation, step.run.cluster)
    return Hold(hold.why, hold.until.timestamp(), lasts=True) if hold else Pass()
