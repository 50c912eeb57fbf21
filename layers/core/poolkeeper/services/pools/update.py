"""Drafting what is done to a pool that exists: update, repair and delete."""

from typing import NamedTuple

from poolkeeper.domain.cluster.records import Pool, StackRef
from poolkeeper.domain.errors import Conflict, Finding, Invalid, Unreachable
from poolkeeper.domain.inventory.nodes import PoolInventory
from poolkeeper.domain.names import group_name
from poolkeeper.domain.operation.operation import OperationType
from poolkeeper.domain.parsing import Document, parse
from poolkeeper.domain.plan.description import describe_work
from poolkeeper.domain.plan.plan import Plan, changes_between, names_a_roll_field, plan_id, without_live_size
from poolkeeper.domain.pool.options import Options
from poolkeeper.domain.pool.requests import OptionsRequest
from poolkeeper.domain.pool.spec import PoolSpec
from poolkeeper.domain.rollout.work import Work
from poolkeeper.domain.syntax import check_name
from poolkeeper.services.kinds.inventory import read_inventory
from poolkeeper.services.planning.karpenter import refuse_to_strand_karpenter
from poolkeeper.services.planning.planner import Planner, ResolvedRequest, refuse_if_busy
from poolkeeper.services.planning.request import Draft


class LivePool(NamedTuple):
    """A pool as it is now."""

    pool: Pool
    inventory: PoolInventory
    before: PoolSpec  # at the live size
    warnings: list[Finding]  # if Kubernetes could not be read


def draft_update(planner: Planner, name: str, body: Document, new_id: str) -> Draft:
    pool = planner.context.require_pool(planner.cluster.name, name)
    refuse_if_busy(pool)
    stack = _require_stack(pool)
    # A NodePool that is not ready is mended by an update, such as to an image that exists.
    if pool.status == "ERROR" and stack.is_stack:
        raise Conflict("NodePoolNeedsRepair", f"Pool {name} is in ERROR: {pool.status_message} Repair it first.")
    live_pool = read_live(planner, pool)
    resolved = planner.read(body, name, live_pool.before)
    rolls = names_a_roll_field(resolved.request, pool.spec.kind)
    return draft_change(planner, live_pool, resolved, new_id, rolls, resize=resolved.request.size is not None)


def draft_change(
    planner: Planner, live_pool: LivePool, resolved: ResolvedRequest, new_id: str, rolls: bool, resize: bool
) -> Draft:
    """With `rolls`, outdated nodes are replaced even if nothing changes."""
    pool, inventory, before, warnings = live_pool
    name, stack = pool.name, _require_stack(pool)
    request, after, options = resolved.request, resolved.resolution.spec, resolved.options
    if request.name not in (None, name):
        resolved.resolution.complain("name", "a pool cannot be renamed; create another and delete this one")
    changes = changes_between(before, after) if after else []
    replaced = [change.field for change in changes if change.effect == "replace"]
    if replaced and not options.roll:
        resolved.resolution.complain("options.roll", f"cannot be false: a change of {replaced[0]} needs a new group")
    if replaced and after and after.foreign:
        # The pool leaves its adopted group, so from here it is held to all that a group of ours needs.
        own = planner.read({}, name, after.model_copy(update={"foreign": None})).resolution
        after, resolved.resolution.violations = own.spec, resolved.resolution.violations + own.violations
    if resolved.resolution.violations or not after:
        raise Invalid(resolved.resolution.violations)

    work = _work(planner, pool, before, after)
    work.resize = resize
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
        warnings=warnings + resolved.resolution.warnings,
    )
    return _draft(planner, "update", pool, work, inventory, plan, options, new_id)


def draft_repair(planner: Planner, name: str, body: Document, new_id: str) -> Draft:
    pool = planner.context.require_pool(planner.cluster.name, name)
    options = _options(pool, body)
    refuse_if_busy(pool)
    remains = [*pool.leftovers, *filter(None, [pool.identity_stack])]
    ref = remains[0] if remains and not pool.stack else _require_stack(pool)
    ours = ref.is_stack and not ref.adopted
    stack = planner.context.aws(planner.cluster).stacks.describe(ref.id or ref.name) if ours else None
    _, inventory, before, warnings = read_live(planner, pool)
    # A stack that failed to go can only be deleted, so repairing it means finishing that.
    going = not pool.stack or (stack and stack.status == "DELETE_FAILED")
    after = None if going else pool.spec.holding(pool.spec.clamp(before.size))
    plan = Plan(id=plan_id("repair", ref.name, without_live_size(after), options.wire()), warnings=warnings)
    if stack and stack.status == "UPDATE_ROLLBACK_FAILED":
        plan.steps.append("Continue the stack's rollback")
    return _draft(planner, "repair", pool, _work(planner, pool, before, after), inventory, plan, options, new_id)


def draft_delete(planner: Planner, name: str, body: Document, new_id: str) -> Draft | None:
    parse(OptionsRequest, body)
    if check_name(name) or not (pool := planner.context.store.pool(planner.cluster.name, name)):
        return None
    refuse_if_busy(pool)
    live_pool = read_live(planner, pool)
    live_pool.warnings.extend(refuse_to_strand_karpenter(planner, pool, live_pool.inventory))
    return draft_removal(planner, live_pool, body, new_id)


def draft_removal(planner: Planner, live_pool: LivePool, body: Document, new_id: str) -> Draft:
    pool, inventory, before, warnings = live_pool
    options = _options(pool, body)
    plan = Plan(
        id=plan_id("delete", pool.name, [stack.name for stack in pool.stacks], options.wire()), warnings=warnings
    )
    return _draft(planner, "delete", pool, _work(planner, pool, before, None), inventory, plan, options, new_id)


def _options(pool: Pool, body: Document) -> Options:
    return Options().overridden(pool.spec.default_options, parse(OptionsRequest, body).options)


def _require_stack(pool: Pool) -> StackRef:
    if not pool.stack or pool.status == "DELETED":
        raise Conflict("NodePoolHasNoStack", f"Pool {pool.name} is {pool.status}, without a stack. Create it again.")
    return pool.stack


def read_live(planner: Planner, pool: Pool) -> LivePool:
    context, cluster, warnings = planner.context, planner.cluster, []
    try:
        inventory = read_inventory(context, cluster, pool.name, pool.stacks, planner.kube())
    except Unreachable as error:
        inventory = read_inventory(context, cluster, pool.name, pool.stacks, None)
        warnings.append(Finding(code="ClusterUnreachable", message=f"No node moves until Kubernetes answers: {error}"))
    group = inventory.groups.get(pool.stack.name) if pool.stack else None
    size = group.desired if group and pool.spec.autoscaling.enabled else pool.spec.size
    return LivePool(pool, inventory, pool.spec.model_copy(update={"size": size}), warnings)


def _work(planner: Planner, pool: Pool, before: PoolSpec, after: PoolSpec | None) -> Work:
    stack = pool.stack.name if pool.stack else None
    return Work(
        before=before,
        after=after,
        before_stack=stack,
        after_stack=stack if after else None,
        stacks=pool.stacks,
        identity_stack=pool.identity_stack,
        turned_at=planner.now.timestamp(),
    )


def _draft(
    planner: Planner,
    kind: OperationType,
    pool: Pool,
    work: Work,
    inventory: PoolInventory,
    plan: Plan,
    options: Options,
    new_id: str,
) -> Draft:
    leaving, launching = describe_work(plan, work, inventory, options)
    if work.after:
        surge = options.pace(work.scale).surge
        growth = launching - len(leaving)
        planner.forecast.capacity(plan, work.after, max(growth, 0) + min(surge, plan.nodes_to_replace))
    planner.forecast.drains(plan, work, inventory, options, leaving, launching)
    pool.status, pool.status_message = "UPDATING" if work.after else "DELETING", ""
    return Draft(new_id, kind, pool, work, plan, options)
