"""Which nodes a shrink would best take. The operation prefers the nodes that its plan names."""

import heapq
from collections import defaultdict
from collections.abc import Sequence

from poolkeeper.domain.inventory.nodes import Node
from poolkeeper.domain.placement.placement import Placement
from poolkeeper.domain.pool.options import Drain
from poolkeeper.domain.rollout.drain import is_drained, load_of
from poolkeeper.domain.rollout.engine import Member, surplus_rank

# Trying a node means placing all of its pods, so only the best few are tried, and only for the first choices.
_TRIED_PER_CHOICE = 8
_CHOICES_TRIED = 30


def likely_surplus(nodes: Sequence[Node], count: int, placement: Placement, options: Drain) -> list[Node]:
    """As the engine ranks them, except that a node whose pods have a place goes before one whose pods have none."""
    by_id, reading, placement = {node.id: node for node in nodes}, placement.reading, placement.copy()
    left = {
        node.id: Member(
            node.id,
            node.member.zone,
            ready=node.ready,
            first=bool(node.kube and node.kube.cordoned),
            load=load_of(reading.pods_on(node.name), reading, options),
        )
        for node in nodes
    }
    # Only the sizes of the zones change, so the order within each is settled once, with the best last.
    zones = defaultdict[str, list[Member]](list)
    for member in sorted(left.values(), key=lambda member: surplus_rank(member, 0))[::-1]:
        zones[member.zone].append(member)
    for choice in range(min(count, len(left))):
        leading = (member for members in zones.values() for member in reversed(members[-_TRIED_PER_CHOICE:]))
        best = heapq.nsmallest(_TRIED_PER_CHOICE, leading, lambda one: surplus_rank(one, len(zones[one.zone])))
        chosen = best[0]
        for member in best if choice < _CHOICES_TRIED and count < len(nodes) else ():
            name = by_id[member.id].name
            pods = (pod for pod in placement.pods_on(name) if pod.active and is_drained(pod, options))
            if not (member.load and member.load.blocked) and placement.empty(name, pods):
                chosen = member
                break
        placement.cordon(by_id[chosen.id].name)
        members = zones[left.pop(chosen.id).zone]
        members[-_TRIED_PER_CHOICE:] = [member for member in members[-_TRIED_PER_CHOICE:] if member is not chosen]
    return [node for node in nodes if node.id not in left]
