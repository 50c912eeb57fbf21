"""Which of a pool's nodes are unhealthy, which of those are due for repair, and when it is safer to repair none."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from poolkeeper.domain.errors import some_of
from poolkeeper.domain.inventory.nodes import InstanceTrouble, Node
from poolkeeper.domain.pool.repair_fields import NodeRepair, RepairCondition

_AGENTS_CONDITIONS = ("KernelReady", "NetworkingReady", "ContainerRuntimeReady", "StorageReady")
# A failed accelerator wastes much money, and does not come back by itself.
_ACCELERATOR_SECONDS = 600


class Ailment(NamedTuple):
    node: Node
    what: str
    due_at: float  # When it has lasted long enough to be repaired.
    is_down: bool = True  # False for a node that still works, and is only to be retired by AWS.

    def __str__(self) -> str:
        return f"{self.node.name} {self.what}"


def ailments_of(
    nodes: Sequence[Node], troubles: Mapping[str, InstanceTrouble], repair: NodeRepair, join_timeout: int, now: float
) -> list[Ailment]:
    """Of each unhealthy node, the one that is due first. A node that is still joining has none."""
    found = (
        sorted(_of_node(node, troubles.get(node.id), repair, join_timeout, now), key=lambda one: one.due_at)
        for node in nodes
    )
    return [its[0] for its in found if its]


def _of_node(
    node: Node, trouble: InstanceTrouble | None, repair: NodeRepair, join_timeout: int, now: float
) -> Iterator[Ailment]:
    if trouble and trouble.impaired_since is not None:
        yield Ailment(node, "fails EC2's status checks", trouble.impaired_since + repair.after)
    if trouble and trouble.retires:
        yield Ailment(node, "is scheduled for retirement", 0, is_down=False)
    joins_by = node.instance.launched_at + join_timeout if node.instance else math.inf
    if not node.kube:
        yield from [Ailment(node, "has not joined the cluster", joins_by)] if now > joins_by else []
        return
    ready = node.kube.conditions.get("Ready")
    # Every node starts NotReady, and one that has been Ready since has changed that condition later.
    is_starting = now < joins_by and (
        not ready or (ready.status == "False" and ready.since <= node.kube.created_at + 1)
    )
    if not is_starting and (not ready or ready.status != "True"):
        yield Ailment(node, "is NotReady", (ready.since if ready else node.kube.created_at) + repair.after)
    for wanted in _conditions(repair):
        if (found := node.kube.conditions.get(wanted.type)) and found.status == wanted.status:
            what = f"has {wanted.type}={found.status}" + (f" ({found.reason[:60]})" if found.reason else "")
            yield Ailment(node, what, found.since + (wanted.after or repair.after))


def _conditions(repair: NodeRepair) -> list[RepairCondition]:
    if repair.conditions is not None:
        return repair.conditions
    accelerator = RepairCondition(type="AcceleratedHardwareReady", after=min(repair.after, _ACCELERATOR_SECONDS))
    return [accelerator, *(RepairCondition(type=name) for name in _AGENTS_CONDITIONS)]


def brake(ailments: Sequence[Ailment], nodes: Sequence[Node], repair: NodeRepair) -> str | None:
    """Many nodes that fail together have a common cause, which their replacements would meet too."""
    down, amount = [one.node for one in ailments if one.is_down], repair.max_unhealthy
    most = amount if isinstance(amount, int) else int(amount[:-1]) * len(nodes) // 100
    in_zone, down_in_zone = (Counter(node.member.zone for node in group) for group in (nodes, down))
    if lost := sorted(zone for zone, count in down_in_zone.items() if 1 < count == in_zone[zone]):
        return f"every node in {some_of(lost)} is unhealthy"
    if len(down) > max(most, 1):
        return f"{len(down)} of {len(nodes)} nodes are unhealthy, which is more than maxUnhealthy ({amount})"
    return None
