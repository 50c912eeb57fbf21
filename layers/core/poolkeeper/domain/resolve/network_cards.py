"""Which interface each network card of an EFA pool's instances gets."""

from collections.abc import Sequence

from poolkeeper.domain.pool.facts import InstanceType, NetworkCard
from poolkeeper.domain.pool.spec import NetworkInterface, usual_efa_interfaces


def efa_layout(types: Sequence[InstanceType]) -> list[NetworkInterface]:
    """One launch template serves all the types, so each interface must fit that card of every one of them."""
    wanted = min((kind.efa_interfaces for kind in types), default=0)
    layout: list[NetworkInterface] = []
    for index, cards in enumerate(zip(*map(_cards_of, types), strict=False)):
        shared = frozenset.intersection(*(card.interface_types for card in cards))
        # The primary interface carries the node's address, which an efa-only one does not have.
        choices = ("efa", "efa-only") if index else ("efa", "interface")
        chosen = next((choice for choice in choices if choice in shared), None)
        if chosen and sum(interface.is_efa for interface in layout) < wanted:
            device = 1 if index and all(card.interfaces > 1 for card in cards) else 0
            layout.append(NetworkInterface(card=index, device=device, type=chosen))
    return layout


def unusual_layout(types: Sequence[InstanceType]) -> list[NetworkInterface] | None:
    """None for the usual one, so that the config hash of such a pool does not depend on it."""
    layout = efa_layout(types)
    return None if layout == usual_efa_interfaces(min(kind.efa_interfaces for kind in types)) else layout


def _cards_of(kind: InstanceType) -> Sequence[NetworkCard]:
    return kind.network_cards or [NetworkCard()] * kind.efa_interfaces
