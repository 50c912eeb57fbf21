"""What an operation tells of its nodes while it runs."""

from poolkeeper.domain.operation.operation import NodeStage, Progress
from poolkeeper.domain.rollout.answers import Hold
from poolkeeper.domain.rollout.engine import Situation
from poolkeeper.domain.rollout.risks import risk
from poolkeeper.services.rollout.pipeline import shown_stage
from poolkeeper.services.rollout.step import Step


def report(step: Step, now: Situation) -> None:
    operation, journal, nodes = step.operation, step.journal, step.inventory.nodes
    stages = [
        NodeStage(instance_id=instance, name=retirement.name, zone=retirement.zone, stage=shown_stage(retirement))
        for instance, retirement in journal.retirements.items()
    ]
    for instance, joining in journal.joining.items():
        kube = nodes[instance].kube if instance in nodes else None
        stage = "launched" if not kube else "ready" if kube.ready else "registered"
        stages.append(NodeStage(instance_id=instance, name=kube.name if kube else None, zone=joining.zone, stage=stage))
    operation.nodes = stages[:100]

    if operation.work.direction != "forward":
        return  # Progress stays where the operation turned back.
    old = sum(member.old and not member.exempt for member in now.members)
    to_go = old + max(0, len(now.members) - old - now.size) + now.moving + now.ending
    if to_go or journal.retired:
        operation.progress = Progress(done=journal.retired, total=journal.retired + to_go)
    elif journal.launches or not operation.work.before:
        operation.progress = Progress(done=sum(member.ready for member in now.members), total=now.size)


def report_wait(step: Step, hold: Hold | None = None) -> None:
    """Names the first pod that holds up a drain, or else what the step has said, with the time at which it gives up."""
    operation, journal = step.operation, step.journal
    blocked = (found for found in journal.retirements.values() if found.blockers and found.under_way)
    if first := min(blocked, key=step.deadline, default=None):
        operation.wait_for(f"Waiting: {first.blockers[0]}", step.deadline(first))
    elif call := next((call for call in journal.hooks.values() if call.deadline and not call.result), None):
        operation.wait_for(
            f"Waiting: hook {call.name} of {call.node} has no answer",
            call.deadline.timestamp() if call.deadline else None,
        )
    elif operation.status_message.startswith("Waiting: "):
        operation.status_message = "Retiring nodes"  # The pod that it named has moved in this step.
    elif journal.joining:
        since = min(node.since for node in journal.joining.values())
        operation.wait_for(operation.status_message, since + operation.options.join_timeout)
    else:
        operation.wait_for(operation.status_message, hold.until if hold else None)


def report_unrecovered(step: Step) -> None:
    """At the end, for the workloads whose moved pods are neither back nor on their way."""
    for uid, recovery in step.recoveries.items():
        if recovery.unschedulable or recovery.excused:
            workload = step.moved_workload(uid)
            state = "had no node" if recovery.unschedulable else "was not Ready"
            reason = f"a moved pod {state} when the operation ended"
            step.operation.record_move(str(workload), risk(workload, "downtime", reason, "Look at its pods' events"))
