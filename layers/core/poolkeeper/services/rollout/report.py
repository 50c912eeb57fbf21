"""What an operation tells of its nodes while it runs."""

from poolkeeper.domain.inventory.nodes import PoolInventory
from poolkeeper.domain.operation.operation import NodeStage, Operation, Progress
from poolkeeper.domain.rollout.engine import Situation


def report(operation: Operation, inventory: PoolInventory, now: Situation) -> None:
    journal, stages = operation.journal, []
    for instance, move in journal.moves.items():
        stage = "deregistering" if move.stage == "chosen" else move.stage
        stages.append(NodeStage(instance_id=instance, name=move.name, zone=move.zone, stage=stage))
    for instance, joining_node in journal.joining.items():
        kube = inventory.nodes[instance].kube if instance in inventory.nodes else None
        stage_of_joiner = "launched" if not kube else "ready" if kube.ready else "registered"
        stages.append(
            NodeStage(
                instance_id=instance, name=kube.name if kube else None, zone=joining_node.zone, stage=stage_of_joiner
            )
        )
    operation.nodes = stages[:100]

    if operation.work.course != "forward":
        return  # progress stays where the operation turned back
    old = sum(member.old and not member.exempt for member in now.members)
    to_go = old + max(0, len(now.members) - old - now.size) + now.moving + now.ending
    if to_go or journal.retired:
        operation.progress = Progress(done=journal.retired, total=journal.retired + to_go)
    elif journal.launches or not operation.work.before:
        operation.progress = Progress(done=sum(member.ready for member in now.members), total=now.size)
