"""Making each node's marks and labels what the operation wants them to be now."""

from poolkeeper.domain.inventory.nodes import PoolInventory
from poolkeeper.domain.operation.survey import wanted_marks
from poolkeeper.kube.cluster import Kube, in_parallel
from poolkeeper.services.execution.run import Run

_PER_STEP = 300


def mark_nodes(run: Run, inventory: PoolInventory, kube: Kube, finishing: bool) -> bool:
    """True once every node is right. Nodes that are leaving come first, so their cordon never waits."""
    operation = run.operation
    replacing = not finishing and any(operation.work.must_go(node) for node in inventory.live)
    nodes = sorted(inventory.live, key=lambda node: node.id not in operation.journal.moves)
    wanted = [(node.kube, wanted_marks(operation, node, replacing)) for node in nodes if node.kube]
    wrong = [(node.name, marks) for node, marks in wanted if node.marks != marks]
    if wrong:
        run.save()
        run.recheck()
        in_parallel(lambda change: kube.mark(*change), wrong[:_PER_STEP])
    return len(wrong) <= _PER_STEP


def relabel_nodes(run: Run, inventory: PoolInventory, kube: Kube) -> bool:
    work = run.operation.work
    # EKS labels a managed node only some time after it has joined, and pods may be about to need that.
    if not work.goal or not (work.relabels or work.kind == "managed"):
        return True
    wanted = {key: work.goal.labels.get(key) for spec in (work.before, work.after) if spec for key in spec.labels}
    nodes = (node.kube for node in inventory.live if node.kube)
    wrong = [node.name for node in nodes if any(node.labels.get(key) != value for key, value in wanted.items())]
    if wrong:
        run.recheck()
        in_parallel(lambda name: kube.label(name, wanted), wrong[:_PER_STEP])
    return len(wrong) <= _PER_STEP
