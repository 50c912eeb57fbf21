"""Finding operations, and reading their events."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime

from poolkeeper.domain import limits, views
from poolkeeper.domain.errors import Conflict, Invalid, NotFound
from poolkeeper.domain.operation.operation import Operation, OperationEvent, OperationView
from poolkeeper.domain.paging import PageFiller, Paging, token_for
from poolkeeper.domain.plan.plan import fitted
from poolkeeper.domain.sizes import as_many_as_fit, wire_bytes
from poolkeeper.services.context import Context
from poolkeeper.services.queries.nodes import history_of

# A filtered list reads this many pages at most, then answers with what it has and a token.
_PAGES_PER_REQUEST = 10
_PREFIX = re.compile("[0-9A-Z]{6,26}")
_UNFINISHED = ("PENDING", "RUNNING", "PAUSED")


@dataclass(frozen=True)
class OperationFilter:
    cluster: str | None = None
    status: str | None = None
    type: str | None = None
    node_pool: str | None = None
    node: str | None = None
    requested_by: str | None = None
    since: datetime | None = None

    def matches(self, operation: Operation) -> bool:
        equal = all(getattr(self, name) in (None, getattr(operation, name)) for name in ("status", "type", "node_pool"))
        return (
            equal and (self.requested_by or "").lower() in operation.requested_by.lower() and self.is_recent(operation)
        )

    def is_recent(self, operation: Operation) -> bool:
        return not self.since or operation.created_at >= self.since


def list_operations(context: Context, wanted: OperationFilter, paging: Paging) -> views.OperationList:
    """Newest first."""
    store, cluster, after = context.store, wanted.cluster, paging.after
    if cluster:
        context.require_cluster(cluster)
    page = PageFiller[OperationView](paging.limit)

    def has_taken_all(operations: Iterable[Operation]) -> bool:
        return all(page.add(_shown(operation), operation.id) for operation in operations)

    if wanted.node:
        keys = {(entry.cluster, entry.operation_id) for entry in history_of(context, cluster, wanted.node)}
        after = None if has_taken_all(_matching(context, keys, wanted, paging)) else page.last_key
    elif wanted.status in _UNFINISHED:
        unfinished = _matching(context, store.unfinished_operations(), wanted, paging)
        after = None if has_taken_all(unfinished) else page.last_key
    else:
        for _ in range(_PAGES_PER_REQUEST):
            read, after = store.operations(cluster, after, paging.limit if wanted == OperationFilter(cluster) else 100)
            if not has_taken_all(filter(wanted.matches, read)):
                after = page.last_key
                break
            after = after if all(map(wanted.is_recent, read[-1:])) else None
            if not after or not page.room:
                break
    return views.OperationList(operations=page.entries, next_token=token_for(after))


def _shown(operation: Operation) -> OperationView:
    """An earlier release may have stored a plan that is larger than a reply."""
    view = operation.view()
    if wire_bytes(view.plan) > limits.PLAN_BYTES:
        view.plan = fitted(view.plan)
    return view


def _matching(
    context: Context, keys: Iterable[tuple[str, str]], wanted: OperationFilter, paging: Paging
) -> Iterator[Operation]:
    due = (key for key in keys if wanted.cluster in (None, key[0]) and key[1] < (paging.after or "~"))
    read = (context.store.operation(*key) for key in sorted(due, key=lambda key: key[1], reverse=True))
    return filter(wanted.matches, filter(None, read))


def get_operation(context: Context, cluster: str, operation_id: str) -> OperationView:
    operation = context.require_operation(cluster, operation_id)
    # A parent hears from its children only when their status changes, and a running one may be blocked too.
    if live := [child.id for child in operation.children or [] if child.status in _UNFINISHED]:
        children = list(filter(None, (context.store.operation(cluster, child) for child in live)))
        operation.show_blockers_of(children)
        hooks = ((child, hook) for child in children for hook in child.view().pending_hooks or [])
        named = (hook.model_copy(update={"operation_id": child.id}) for child, hook in hooks)
        operation.pending_hooks = list(as_many_as_fit(named, limits.PAGE_BYTES // 2)) or None
    return _shown(operation)


def find_operation(context: Context, id_or_prefix: str) -> OperationView:
    if not _PREFIX.fullmatch(prefix := id_or_prefix.upper()):
        raise Invalid.of("id", "must be an operation's id, or at least its first 6 characters")
    if not (found := context.store.operations_beginning(prefix, 5)):
        kept = f"Operations are kept for {context.settings.retention_days} days after their end."
        raise NotFound("OperationNotFound", f"No operation's id begins with {prefix}. {kept}")
    if len(found) > 1:
        named = ", ".join(f"{its_id} in {cluster}" for cluster, its_id in found[:5])
        raise Conflict("AmbiguousOperation", f"Several ids begin with {prefix}, such as {named}. Give more of it.")
    return get_operation(context, *found[0])


def list_operation_events(
    context: Context, cluster: str, operation_id: str, paging: Paging, children: bool = False
) -> views.OperationEventList:
    """With `children`, each child's events follow the parent's own, in the order in which they were started."""
    operation = context.require_operation(cluster, operation_id)
    pools = {operation.id: None} | {child.id: child.node_pool for child in operation.children or [] if children}
    whose, _, after = (paging.after or "").rpartition(" ")
    if whose and whose not in pools:
        raise Invalid.of("nextToken", "is from another list")
    events: list[OperationEvent] = []
    for its_id in list(pools)[list(pools).index(whose or operation.id) :]:
        # The next read may bring a whole page's bytes, so it is made only while this page is all but empty.
        if len(events) == paging.limit or sum(map(wire_bytes, events)) > limits.PAGE_BYTES // 4:
            return views.OperationEventList(events=events, next_token=token_for(f"{its_id} "))
        page, more = context.store.events(its_id, after or None, paging.limit - len(events))
        origin = {} if its_id == operation.id else {"operation_id": its_id, "node_pool": pools[its_id]}
        events, after = events + [event.model_copy(update=origin) for event in page], ""
        if more:
            return views.OperationEventList(events=events, next_token=token_for(f"{its_id} {more}"))
    return views.OperationEventList(events=events)
