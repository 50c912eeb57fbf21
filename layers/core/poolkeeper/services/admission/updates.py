"""Drafting what is done to a pool that exists: update, repair and delete."""

from typing import NamedTuple

from poolkeeper.domain.errors import Conflict, Invalid, Unreachable
from poolkeeper.domain.fleet import Fleet
from poolkeeper.domain.names import group_name
from poolkeeper.domain.operation import OperationType
from poolkeeper.domain.options import Options
from poolkeeper.domain.parsing import Document, parse
from poolkeeper.domain.plan import Finding, Plan, changes_between, names_a_roll_field, plan_id, without_live_size
from poolkeeper.domain.planning import describe_work
from poolkeeper.domain.records import Pool, StackRef
from poolkeeper.domain.requests import OptionsRequest
from poolkeeper.domain.spec import PoolSpec
from poolkeeper.domain.syntax import check_name
from poolkeeper.domain.work import Work
from poolkeeper.services.admission.karpenter import refuse_to_strand_karpenter
from poolkeeper.services.admission.planner import Planner, Reading, refuse_if_busy
from poolkeeper.services.admission.request import Draft
from poolkeeper.services.fleets import read_fleet


class Sight(NamedTuple):
    """A pool as it is now."""

    pool: Pool
    fleet: Fleet
    before: PoolSpec  # at the live size
    warnings: list[Finding]  # if Kubernetes could not be read


def draft_update(planner: Planner, name: str, body: Document, new_id: str) -> Draft:
    pool = planner.context.require_pool(planner.cluster.name, name)
    refuse_if_busy(pool)
    stack = _require_stack(pool)
    # A NodePool that is not ready is mended by an update, such as to an image that exists.
    if pool.status == "ERROR" and stack.is_stack:
        raise Conflict("NodePoolNeedsRepair", f"Pool {name} is in ERROR: {pool.status_message} Repair it first.")
    sight = look_at(planner, pool)
    reading = planner.read(body, name, sight.before)
    rolls = names_a_roll_field(reading.request, pool.spec.kind)
    return draft_change(planner, sight, reading, new_id, rolls, resize=reading.request.size is not None)


def draft_change(planner: Planner, sight: Sight, reading: Reading, new_id: str, rolls: bool, resize: bool) -> Draft:
    """With `rolls`, outdated nodes are replaced even if nothing changes."""
    pool, fleet, before, warnings = sight
    name, stack = pool.name, _require_stack(pool)
    request, after, options = reading.request, reading.resolution.spec, reading.options
    if request.name not in (None, name):
        reading.resolution.complain("name", "a pool cannot be renamed; create another and delete this one")
    changes = changes_between(before, after) if after else []
    replaced = [change.field for change in changes if change.effect == "replace"]
    if replaced and not options.roll:
        reading.resolution.complain("options.roll", f"cannot be false: a change of {replaced[0]} needs a new group")
    if replaced and after and after.foreign:
        # The pool leaves its adopted group, so from here it is held to all that a group of ours needs.
        own = planner.read({}, name, after.model_copy(update={"foreign": None})).resolution
        after, reading.resolution.violations = own.spec, reading.resolution.violations + own.violations
    if reading.resolution.violations or not after:
        raise Invalid(reading.resolution.violations)

    work = _work(planner, pool, before, after)
    work.resize = resize
    if replaced:
        work.after_stack = group_name(pool.cluster, name, new_id)
        work.stacks.append(StackRef(name=work.after_stack, kind=after.kind))
    elif options.roll and (rolls or any(c.effect == "roll" for c in changes)):
        hashes = (node.outdated(stack.name, after.config_hash) for node in fleet.live)
        work.roll = after.config_hash != before.config_hash or any(hashes)
        if work.roll and after.config_hash == before.config_hash and pool.last_rolled:
            work.fallback = before.with_nodes_of(pool.last_rolled)
    plan = Plan(
        id=plan_id(
            stack.name, without_live_size(before), without_live_size(after), request.size, work.roll, options.wire()
        ),
        changes=changes,
        blockers=reading.blockers if work.is_rollout else [],
        warnings=warnings + reading.resolution.warnings,
    )
    return _draft(planner, "update", pool, work, fleet, plan, options, new_id)


def draft_repair(planner: Planner, name: str, body: Document, new_id: str) -> Draft:
    pool = planner.context.require_pool(planner.cluster.name, name)
    options = _options(pool, body)
    refuse_if_busy(pool)
    remains = [*pool.leftovers, *filter(None, [pool.identity_stack])]
    ref = remains[0] if remains and not pool.stack else _require_stack(pool)
    ours = ref.is_stack and not ref.adopted
    stack = planner.context.aws(planner.cluster).stacks.describe(ref.id or ref.name) if ours else None
    _, fleet, before, warnings = look_at(planner, pool)
    # A stack that failed to go can only be deleted, so repairing it means finishing that.
    going = not pool.stack or (stack and stack.status == "DELETE_FAILED")
    after = None if going else pool.spec.holding(pool.spec.clamp(before.size))
    plan = Plan(id=plan_id("repair", ref.name, without_live_size(after), options.wire()), warnings=warnings)
    if stack and stack.status == "UPDATE_ROLLBACK_FAILED":
        plan.steps.append("Continue the stack's rollback")
    return _draft(planner, "repair", pool, _work(planner, pool, before, after), fleet, plan, options, new_id)


def draft_delete(planner: Planner, name: str, body: Document, new_id: str) -> Draft | None:
    parse(OptionsRequest, body)
    if check_name(name) or not (pool := planner.context.store.pool(planner.cluster.name, name)):
        return None
    refuse_if_busy(pool)
    sight = look_at(planner, pool)
    sight.warnings.extend(refuse_to_strand_karpenter(planner, pool, sight.fleet))
    return draft_removal(planner, sight, body, new_id)


def draft_removal(planner: Planner, sight: Sight, body: Document, new_id: str) -> Draft:
    pool, fleet, before, warnings = sight
    options = _options(pool, body)
    plan = Plan(
        id=plan_id("delete", pool.name, [stack.name for stack in pool.stacks], options.wire()), warnings=warnings
    )
    return _draft(planner, "delete", pool, _work(planner, pool, before, None), fleet, plan, options, new_id)


def _options(pool: Pool, body: Document) -> Options:
    return Options().overridden(pool.spec.default_options, parse(OptionsRequest, body).options)


def _require_stack(pool: Pool) -> StackRef:
    if not pool.stack or pool.status == "DELETED":
        raise Conflict("NodePoolHasNoStack", f"Pool {pool.name} is {pool.status}, without a stack. Create it again.")
    return pool.stack


def look_at(planner: Planner, pool: Pool) -> Sight:
    context, cluster, warnings = planner.context, planner.cluster, []
    try:
        fleet = read_fleet(context, cluster, pool.name, pool.stacks, planner.kube())
    except Unreachable as error:
        fleet = read_fleet(context, cluster, pool.name, pool.stacks, None)
        warnings.append(Finding(code="ClusterUnreachable", message=f"No node moves until Kubernetes answers: {error}"))
    group = fleet.groups.get(pool.stack.name) if pool.stack else None
    size = group.desired if group and pool.spec.autoscaling.enabled else pool.spec.size
    return Sight(pool, fleet, pool.spec.model_copy(update={"size": size}), warnings)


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
    fleet: Fleet,
    plan: Plan,
    options: Options,
    new_id: str,
) -> Draft:
    leaving, launching = describe_work(plan, work, fleet, options)
    if work.after:
        surge = options.window(work.scale).surge
        growth = launching - len(leaving)
        planner.forecast.capacity(plan, work.after, max(growth, 0) + min(surge, plan.nodes_to_replace))
    planner.forecast.drains(plan, work, fleet, options, leaving, launching)
    pool.status, pool.status_message = "UPDATING" if work.after else "DELETING", ""
    return Draft(new_id, kind, pool, work, plan, options)
