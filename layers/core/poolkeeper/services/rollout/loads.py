"""What the nodes that may go next are running."""

from collections import defaultdict
from itertools import zip_longest

from poolkeeper.domain.inventory.nodes import Node, PoolInventory
from poolkeeper.domain.operation.pool import PoolOperation
from poolkeeper.domain.rollout.drain import blocker_for, is_drained, will_block
from poolkeeper.domain.rollout.engine import NodeLoad
from poolkeeper.services.rollout.step import Step

# Each takes a request, so in a larger pool the choice is made among this many, from every zone.
_CANDIDATES = 150
MOST_BLOCKED = 100


def read_loads(step: Step) -> dict[str, NodeLoad]:
    operation, journal, kube = step.operation, step.journal, step.kube
    candidates = _candidates(operation, step.inventory)
    pods = step.pods_on(candidates)
    options = operation.options.drain
    moved = {node.id: [pod for pod in pods[node.id] if is_drained(pod, options)] for node in candidates}
    budgets = kube.budgets() if kube and any(moved.values()) else []
    known = {name for blockers in journal.blocked.values() for blocker in blockers for name in blocker.budgets}
    shut = [budget for budget in budgets if str(budget) in known and not budget.allowed]

    loads = {}
    for node in candidates:
        stuck = next((pod for pod in moved[node.id] if any(budget.covers(pod) for budget in shut)), None)
        if stuck and len(journal.blocked) < MOST_BLOCKED:
            # That budget has outlasted a whole drain timeout; there is no need to sit it out on every node.
            journal.blocked[node.id] = [blocker_for(stuck, node.name, budgets, options)]
        on_the_move = (pod for pod in moved[node.id] if pod.owner and pod.owner.uid in journal.moved_workloads)
        loads[node.id] = NodeLoad(
            pods=len(moved[node.id]),
            pinned=bool(node.kube and node.kube.has_volumes) and any(pod.has_claims for pod in moved[node.id]),
            blocked=any(
                will_block(pod, budgets, options) for pod in moved[node.id] if str(pod) not in operation.force_pods
            ),
            must_wait=any(not any(budget.covers(pod) for budget in budgets) for pod in on_the_move),
        )
    return loads


def _candidates(operation: PoolOperation, inventory: PoolInventory) -> list[Node]:
    journal, must_go = operation.journal, operation.work.must_go
    staying = [node for node in inventory.live if node.id not in journal.retirements]
    surplus = sum(not must_go(node) or operation.skips(node) for node in staying) > (journal.size or 0)
    by_zone = defaultdict(list)
    for node in sorted(staying, key=lambda n: (not must_go(n), n.ready, not operation.is_new(n), n.id)):
        if (surplus or must_go(node)) and node.id not in journal.blocked and not operation.skips(node):
            by_zone[node.member.zone].append(node)
    return [node for row in zip_longest(*by_zone.values()) for node in row if node][:_CANDIDATES]
