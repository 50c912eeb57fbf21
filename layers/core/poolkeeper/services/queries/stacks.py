"""Reading stacks, and what happened to them."""

from itertools import islice

from poolkeeper.aws.cloudformation import Stack
from poolkeeper.domain import views
from poolkeeper.domain.cluster.records import Pool, StackRef, tells_of_failure
from poolkeeper.domain.errors import NotFound
from poolkeeper.domain.paging import Paging, all_pages, fit_page
from poolkeeper.services.context import Context

_RECENT_EVENTS = 300


def get_stack(context: Context, cluster_name: str, name: str) -> views.StackView:
    cluster, pool = context.require_cluster(cluster_name), context.require_pool(cluster_name, name)
    stacks, ref = context.aws(cluster).stacks, _main_stack(pool)
    if pool.stack and pool.stack.adopted:
        raise NotFound("StackNotFound", f"Pool {name} is in an adopted group, and has no stack until it is rolled.")
    if not ref or not (stack := stacks.describe(ref.id or ref.name)):
        raise NotFound("StackNotFound", f"The {pool.spec.kind} pool {name} is {pool.status} and has no stack.")
    view = _view(stack, name)
    view.resources, view.template = stacks.resources(stack.id), stacks.template(stack.id)
    return view


def list_stacks(context: Context, cluster_name: str, paging: Paging) -> views.StackList:
    cluster = context.require_cluster(cluster_name)
    refs: list[tuple[str | None, StackRef]] = [(None, cluster.stack)]
    for pool in all_pages(lambda after: context.store.pools(cluster_name, after, 100)):
        refs += [(pool.name, ref) for ref in (*pool.stacks, pool.identity_stack) if ref and ref.is_our_stack]
    page, token = paging.cut(sorted(refs, key=lambda entry: entry[1].name), lambda entry: entry[1].name)
    found = ((pool, context.aws(cluster).stacks.describe(ref.id or ref.name)) for pool, ref in page)
    shown, token = fit_page([_view(stack, pool) for pool, stack in found if stack], lambda view: view.name, token)
    return views.StackList(stacks=shown, next_token=token)


def list_pool_events(
    context: Context, cluster_name: str, name: str, cloudtrail: bool, paging: Paging
) -> views.PoolEventList:
    cluster, pool = context.require_cluster(cluster_name), context.require_pool(cluster_name, name)
    stacks, ref = context.aws(cluster).stacks, _main_stack(pool)
    if pool.stack and pool.stack.adopted:
        return _page(context.aws(cluster).groups.activities(pool.stack.name, 100), None, paging)
    if not ref or not (stack := stacks.describe(ref.id or ref.name)):
        return views.PoolEventList(events=[])
    events = [
        views.PoolEvent(at=event.at, source="stack", resource=event.resource, status=event.status, message=event.reason)
        for event in islice(stacks.events(stack.id), _RECENT_EVENTS)
    ]
    failed = (e for e in reversed(events) if e.status.endswith("_FAILED"))
    failure = stacks.first_failure(stack) if tells_of_failure(stack.status) else None
    if not pool.stack:
        failure = next((f"{event.resource}: {event.message}" for event in failed), None)
    if ref.group_name:
        events += context.aws(cluster).groups.activities(ref.group_name, 100)
    if cloudtrail:
        events += context.aws(cluster).cloudtrail.changes_to(stack.id)
    return _page(events, failure, paging)


def _page(events: list[views.PoolEvent], failure: str | None, paging: Paging) -> views.PoolEventList:
    # Counted from the oldest, so that a token stays good when newer events arrive.
    events.reverse()
    events.sort(key=lambda event: event.at)
    numbered = [(f"{10**14 - int(e.at.timestamp() * 1000)}-{10**6 - n}", e) for n, e in enumerate(events, 1)]
    page, token = paging.cut(numbered[::-1], lambda entry: entry[0])
    keys = {id(event): key for key, event in page}
    shown, token = fit_page([event for _, event in page], lambda event: keys[id(event)], token)
    return views.PoolEventList(events=shown, failure=failure, next_token=token)


def _main_stack(pool: Pool) -> StackRef | None:
    return next((ref for ref in (pool.stack, pool.last_stack) if ref and ref.is_our_stack), None)


def _view(stack: Stack, pool: str | None) -> views.StackView:
    return views.StackView(
        stack_id=stack.id,
        name=stack.name,
        node_pool=pool,
        status=stack.status,
        status_reason=stack.reason or None,
        outputs=stack.outputs,
    )
