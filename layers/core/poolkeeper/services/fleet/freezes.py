"""Freezing a cluster, and lifting its freeze."""

from datetime import timedelta

from poolkeeper.domain.cluster.holds import LONGEST_FREEZE_DAYS, Freeze, FreezeRequest
from poolkeeper.domain.errors import Conflict, Invalid
from poolkeeper.domain.parsing import Document, parse, read_time
from poolkeeper.services.context import Context
from poolkeeper.services.operations.children import wake_if_due
from poolkeeper.store.freezes import read_freeze, write_freeze


def freeze_cluster(context: Context, name: str, body: Document, by: str) -> Freeze:
    """Running operations read it at their next step."""
    cluster, asked, now = context.require_cluster(name), parse(FreezeRequest, body), context.clock.timestamp()
    until = read_time("until", asked.until)
    if not now < until <= now + timedelta(days=LONGEST_FREEZE_DAYS):
        raise Invalid.of("until", f"must lie in the future, and within {LONGEST_FREEZE_DAYS} days")
    # Lifting a freeze has a grant of its own, which a shorter freeze must not get round.
    if (earlier := read_freeze(context.store.table, cluster.name)) and earlier.until > until:
        raise Conflict(
            "Frozen", f"{earlier.told(name).rstrip('.')}. A freeze can be made longer, or lifted, but not shortened."
        )
    freeze = Freeze(until=until, reason=asked.reason, by=by, at=now)
    write_freeze(context.store.table, cluster.name, freeze)
    return freeze


def lift_freeze(context: Context, name: str) -> None:
    write_freeze(context.store.table, context.require_cluster(name).name, None)
    for key in context.store.unfinished_operations():
        if key[0] == name and (operation := context.store.operation(*key)) and operation.is_held:
            wake_if_due(context, operation)
