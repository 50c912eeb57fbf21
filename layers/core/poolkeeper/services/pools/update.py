"""Drafting what is done to a pool that exists: update, repair and delete."""

from poolkeeper.domain.cluster.records import StackRef
from poolkeeper.domain.errors import Invalid
from poolkeeper.domain.names import group_name
from poolkeeper.domain.parsing import Document, parse
from poolkeeper.domain.plan.plan import Plan, changes_between, names_a_roll_field, plan_id, without_live_size
from poolkeeper.domain.pool.requests import OptionsRequest
from poolkeeper.domain.syntax import check_name
from poolkeeper.services.planning.drafts import PoolDraft
from poolkeeper.services.planning.karpenter import refuse_to_strand_karpenter
from poolkeeper.services.planning.planner import Planner, ResolvedRequest, refuse_if_busy
from poolkeeper.services.pools.live import LivePool, forecast, read_changeable, read_live, require_stack


def draft_update(planner: Planner, name: str, body: Document, new_id: str) -> PoolDraft:
    live_pool = read_changeable(planner, planner.context.require_pool(planner.cluster.name, name))
    resolved = planner.read(body, name, live_pool.before)
    rolls = names_a_roll_field(resolved.request, live_pool.before.kind)
    return draft_change(planner, live_pool, resolved, new_id, rolls, resize=resolved.request.size is not None)


def draft_change(
    planner: Planner, live_pool: LivePool, resolved: ResolvedRequest, new_id: str, rolls: bool, resize: bool
) -> PoolDraft:
    """With `rolls`, outdated nodes are replaced even if nothing changes."""
    pool, inventory, before, _ = live_pool
    name, stack = pool.name, require_stack(pool)
    request, after, options = resolved.request, resolved.resolution.spec, resolved.options
    if request.name not in (None, name):
        resolved.resolution.complain("name", "a pool cannot be renamed; create another and delete this one")
    changes = changes_between(before, after) if after else []
    replaced = [change.field for change in changes if change.effect == "replace"]
    if replaced and not options.roll:
        resolved.resolution.complain("options.roll", f"cannot be false: a change of {replaced[0]} needs a new group")
    if replaced and after and after.adopted:
        # The pool leaves its adopted group, so from here it is held to all that a group of ours needs.
        own = planner.read({}, name, after.model_copy(update={"adopted": None})).resolution
        after, resolved.resolution.violations = own.spec, resolved.resolution.violations + own.violations
    if resolved.resolution.violations or not after:
        raise Invalid(resolved.resolution.violations)

    work = live_pool.work(after, resize=resize)
    if replaced:
        work.after_stack = group_name(pool.cluster, name, new_id)
        work.stacks.append(StackRef(name=work.after_stack, kind=after.kind))
    elif options.roll and (rolls or any(c.effect == "roll" for c in changes)):
        hashes = (node.outdated(stack.name, after.config_hash) for node in inventory.live)
        work.roll = after.config_hash != before.config_hash or any(hashes)
        if work.roll and after.config_hash == before.config_hash and pool.last_rolled:
            work.fallback = before.with_nodes_of(pool.last_rolled)
    plan = Plan(
        id=plan_id(
            stack.name, without_live_size(before), without_live_size(after), request.size, work.roll, options.wire()
        ),
        changes=changes,
        blockers=resolved.blockers if work.is_rollout else [],
        warnings=resolved.resolution.warnings,
    )
    return forecast(planner, live_pool, PoolDraft(new_id, "update", plan, pool, work, options))


def draft_repair(planner: Planner, name: str, body: Document, new_id: str) -> PoolDraft:
    pool = planner.context.require_pool(planner.cluster.name, name)
    options = pool.spec.options(parse(OptionsRequest, body).options)
    refuse_if_busy(pool)
    remains = [*pool.leftovers, *filter(None, [pool.identity_stack])]
    ref = remains[0] if remains and not pool.stack else require_stack(pool)
    ours = ref.is_our_stack
    stack = planner.context.aws(planner.cluster).stacks.describe(ref.id or ref.name) if ours else None
    live_pool = read_live(planner, pool)
    # A stack that failed to go can only be deleted, so repairing it means finishing that.
    going = not pool.stack or (stack and stack.status == "DELETE_FAILED")
    after = None if going else pool.spec.holding(pool.spec.clamp(live_pool.before.size))
    plan = Plan(id=plan_id("repair", ref.name, without_live_size(after), options.wire()))
    if stack and stack.status == "UPDATE_ROLLBACK_FAILED":
        plan.steps.append("Continue the stack's rollback")
    return forecast(
        planner, live_pool, PoolDraft(new_id, "repair", plan, pool, live_pool.work(after, intent="repair"), options)
    )


def draft_delete(planner: Planner, name: str, body: Document, new_id: str) -> PoolDraft | None:
    parse(OptionsRequest, body)
    if check_name(name) or not (pool := planner.context.store.pool(planner.cluster.name, name)):
        return None
    refuse_if_busy(pool)
    live_pool = read_live(planner, pool)
    live_pool.warnings.extend(refuse_to_strand_karpenter(planner, pool, live_pool.inventory))
    return draft_removal(planner, live_pool, body, new_id)


def draft_removal(planner: Planner, live_pool: LivePool, body: Document, new_id: str) -> PoolDraft:
    pool, work = live_pool.pool, live_pool.work(None, intent="delete")
    options = pool.spec.options(parse(OptionsRequest, body).options)
    plan = Plan(id=plan_id("delete", pool.name, [stack.name for stack in pool.stacks], options.wire()))
    return forecast(planner, live_pool, PoolDraft(new_id, "delete", plan, pool, work, options))
