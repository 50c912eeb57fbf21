"""What the nodes that may go next are running, and which nodes may not go at all."""

from collections import defaultdict
from collections.abc import Collection
from itertools import zip_longest

from poolkeeper.domain.inventory.nodes import Node, PoolInventory
from poolkeeper.domain.inventory.workloads import Pod
from poolkeeper.domain.operation.pool import PoolOperation
from poolkeeper.domain.rollout.drain import blocker_for, is_drained, load_of
from poolkeeper.domain.rollout.engine import NodeLoad
from poolkeeper.domain.rollout.journal import Blocker
from poolkeeper.domain.rollout.keepers import LocalVolumes, protection_of
from poolkeeper.services.rollout.step import Step

# Each takes a request, so in a larger pool the choice is made among this many, from every zone.
_CANDIDATES = 150
MOST_BLOCKED = 100


def read_keepers(step: Step) -> dict[str, Blocker]:
    """They are worked out at every step, so a node is free to go as soon as its data or its protection has."""
    operation, nodes = step.operation, _choosable(step.operation, step.inventory)
    surplus = (node for node in nodes if not operation.work.must_go(node))
    keepers = {node.id: protection_of(node, step.journal.protected_before) for node in surplus}
    if any(node.kube for node in nodes):
        # This is read even where its loss is accepted, so that a role that is out of date stops us before any launch.
        local = LocalVolumes(step.reading)
        if "DataLoss" not in operation.options.accept:
            keepers |= {node.id: found for node in nodes if node.kube and (found := local.blocker(node.kube))}
    return {instance: blocker for instance, blocker in keepers.items() if blocker}


def read_loads(step: Step, keepers: Collection[str]) -> dict[str, NodeLoad]:
    operation, journal, options = step.operation, step.journal, step.operation.options.drain
    by_zone = defaultdict(list)
    for node in _choosable(operation, step.inventory):
        if node.id not in keepers:
            by_zone[node.member.zone].append(node)
    candidates = [node for row in zip_longest(*by_zone.values()) for node in row if node][:_CANDIDATES]
    loads = {node.id: NodeLoad() for node in candidates}
    if not (registered := [node for node in candidates if node.kube]):
        return loads
    reading = step.reading
    reading.read_pods_on(node.name for node in registered)
    known = {name for blockers in journal.blocked.values() for blocker in blockers for name in blocker.budgets}

    def is_shut_in(pod: Pod) -> bool:
        return any(str(budget) in known and not budget.allowed for budget in reading.budgets_covering(pod))

    for node in registered:
        pods = [pod for pod in reading.pods_on(node.name) if is_drained(pod, options)]
        stuck = next(filter(is_shut_in, pods), None) if known else None
        if stuck and len(journal.blocked) < MOST_BLOCKED:
            # That budget has outlasted a whole drain timeout; there is no need to sit it out on every node.
            journal.blocked[node.id] = [blocker_for(stuck, node.name, reading.budgets_covering(stuck), options)]
        loads[node.id] = load_of(pods, reading, options, operation.force_pods)
    return loads


def _choosable(operation: PoolOperation, inventory: PoolInventory) -> list[Node]:
    journal, must_go, planned = operation.journal, operation.work.must_go, operation.plan.nodes_to_retire
    staying = [node for node in inventory.live if node.id not in journal.retirements]
    surplus = sum(not must_go(node) or operation.skips(node) for node in staying) > (journal.size or 0)
    free = (n for n in staying if (surplus or must_go(n)) and n.id not in journal.blocked and not operation.skips(n))
    return sorted(free, key=lambda n: (not must_go(n), n.ready, n.name not in planned, not operation.is_new(n), n.id))
