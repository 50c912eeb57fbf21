"""What the nodes that may go next are running."""

from collections import defaultdict
from itertools import zip_longest

from poolkeeper.domain.inventory.nodes import Node, PoolInventory
from poolkeeper.domain.operation.survey import is_new
from poolkeeper.domain.rollout.drain import blocker_for, is_drained, will_block
from poolkeeper.domain.rollout.engine import NodeLoad
from poolkeeper.kube.cluster import Kube
from poolkeeper.services.execution.run import Run

# One request per node; in a larger pool the choice is made among this many, from every zone.
_CANDIDATES = 150
MOST_SET_ASIDE = 100


def read_loads(run: Run, inventory: PoolInventory, kube: Kube | None) -> dict[str, NodeLoad]:
    operation, journal = run.operation, run.operation.journal
    candidates = _candidates(run, inventory)
    pods = kube.pods_on(node.name for node in candidates if node.kube) if kube else {}
    options = operation.options.drain
    moved = {node.id: [pod for pod in pods.get(node.name, []) if is_drained(pod, options)] for node in candidates}
    budgets = kube.budgets() if kube and any(moved.values()) else []
    known = {name for blockers in journal.set_aside.values() for blocker in blockers for name in blocker.budgets}
    shut = [budget for budget in budgets if str(budget) in known and not budget.allowed]

    loads = {}
    for node in candidates:
        stuck = next((pod for pod in moved[node.id] if any(budget.covers(pod) for budget in shut)), None)
        if stuck and len(journal.set_aside) < MOST_SET_ASIDE:
            # That budget has outlasted a whole drain timeout; there is no need to sit it out on every node.
            journal.set_aside[node.id] = [blocker_for(stuck, node.name, budgets, options)]
        on_the_move = (pod for pod in moved[node.id] if pod.owner and pod.owner.uid in journal.watches)
        loads[node.id] = NodeLoad(
            pods=len(moved[node.id]),
            pinned=bool(node.kube and node.kube.has_volumes) and any(pod.has_claims for pod in moved[node.id]),
            blocked=any(
                will_block(pod, budgets, options) for pod in moved[node.id] if str(pod) not in operation.force_pods
            ),
            must_wait=any(not any(budget.covers(pod) for budget in budgets) for pod in on_the_move),
        )
    return loads


def _candidates(run: Run, inventory: PoolInventory) -> list[Node]:
    operation, journal = run.operation, run.operation.journal
    staying = [node for node in inventory.live if node.id not in journal.moves]
    skipped = set(operation.skip_nodes)
    surplus = sum(not operation.work.must_go(n) or bool({n.id, n.name} & skipped) for n in staying) > (
        journal.size or 0
    )
    by_zone = defaultdict(list)
    for node in sorted(staying, key=lambda n: (not operation.work.must_go(n), n.ready, not is_new(operation, n), n.id)):
        if (
            (surplus or operation.work.must_go(node))
            and node.id not in journal.set_aside
            and not {node.id, node.name} & skipped
        ):
            by_zone[node.member.zone].append(node)
    return [node for row in zip_longest(*by_zone.values()) for node in row if node][:_CANDIDATES]
