"""What sets the kinds of pool apart. Rules ask for a trait, and never for a kind's name."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from poolkeeper.domain import limits

Kind = Literal["self-managed", "managed", "karpenter"]
Effect = Literal["in-place", "new-nodes", "roll", "replace", "delete"]

DEFAULT_KIND: Kind = "self-managed"


@dataclass(frozen=True)
class KindTraits:
    # Its nodes are in an Auto Scaling group that a stack of ours makes. Otherwise Kubernetes objects describe them.
    has_stack: bool = True
    # EKS owns that group through a managed node group, which also has the instance types and the role.
    in_node_group: bool = False
    # A controller in the cluster picks the instance types and launches what pending pods need, so the pool has no size.
    provisions_for_pods: bool = False
    most_nodes: int = limits.NODES_PER_POOL
    takes_spot_price: bool = False
    # Nothing else drains a node that someone ends, so our termination hook is on by default.
    needs_termination_hook: bool = False
    # Its owner puts the pool's labels on each node, so the user data must not.
    labelled_by_owner: bool = True
    # Its owner takes this taint off a node when it has labelled it.
    boot_taint: str | None = None
    tags_added_by_owner: int = 4
    # The outputs of the cluster's stack that name this kind's node role and instance profile begin with it.
    output_prefix: str = ""
    # Where a change to a field has another effect than the usual one.
    effects: Mapping[Effect, Effect] = field(default_factory=dict)


KINDS: Mapping[Kind, KindTraits] = {
    "self-managed": KindTraits(
        takes_spot_price=True, needs_termination_hook=True, labelled_by_owner=False, tags_added_by_owner=0
    ),
    "managed": KindTraits(
        in_node_group=True,
        most_nodes=limits.MANAGED_NODES,
        output_prefix="Managed",
        # A new launch template version would start EKS's own roll, which ignores budgets.
        effects={"new-nodes": "replace", "roll": "replace"},
    ),
    "karpenter": KindTraits(
        has_stack=False,
        provisions_for_pods=True,
        boot_taint="karpenter.sh/unregistered",
        output_prefix="Karpenter",
        effects={"replace": "roll"},
    ),
}


def traits_of(kind: Kind | None) -> KindTraits:
    return KINDS[kind or DEFAULT_KIND]
