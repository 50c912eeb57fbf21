"""A pool that exists: reading it as it is now, and drafting its update, repair or deletion."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from poolkeeper.aws.errors import AWS_FAILURES
from poolkeeper.domain import limits
from poolkeeper.domain.cluster.protection import refuse_to_delete_pool
from poolkeeper.domain.cluster.records import Pool, StackRef
from poolkeeper.domain.errors import Conflict, Finding, Invalid, Unreachable, Violation
from poolkeeper.domain.inventory.drift import Drift
from poolkeeper.domain.inventory.nodes import PoolInventory
from poolkeeper.domain.names import POOL_LABEL, group_name
from poolkeeper.domain.parsing import Document, parse
from poolkeeper.domain.plan.description import describe_work
from poolkeeper.domain.plan.plan import Change, Plan, changes_between, names_a_roll_field, plan_id, without_live_size
from poolkeeper.domain.pool.requests import OptionsRequest
from poolkeeper.domain.pool.spec import PoolSpec
from poolkeeper.domain.rollout.work import Work
from poolkeeper.services.kinds.drift import drift_of
from poolkeeper.services.kinds.drivers import driver_for, read_inventory
from poolkeeper.services.planning.drafts import PoolDraft
from poolkeeper.services.planning.planner import Planner, ResolvedRequest, refuse_if_busy
from poolkeeper.services.pools.carry_over import judge_move

_KARPENTER = "app.kubernetes.io/name=karpenter"


class LivePool(NamedTuple):
    pool: Pool
    inventory: PoolInventory
    before: PoolSpec  # It has the live size.
    warnings: list[Finding]  # They say if Kubernetes could not be read.

    def work(self, after: PoolSpec | None, **more: Any) -> Work:
        stack = self.pool.stack.name if self.pool.stack else None
        more = {"stacks": self.pool.stacks, "identity_stack": self.pool.identity_stack} | more
        return Work(before=self.before, after=after, before_stack=stack, after_stack=stack if after else None, **more)


def read_live(planner: Planner, pool: Pool) -> LivePool:
    context, cluster, warnings = planner.context, planner.cluster, []
    is_changing = planner.outlook.is_changing(pool)
    stacks = planner.outlook.stacks_now(pool) if is_changing else pool.stacks
    try:
        inventory = read_inventory(context, cluster, pool.name, stacks, planner.kube())
    except Unreachable as error:
        inventory = read_inventory(context, cluster, pool.name, stacks, None)
        warnings.append(Finding(code="ClusterUnreachable", message=f"No node moves until Kubernetes answers: {error}"))
    if is_changing:
        inventory = planner.outlook.nodes_then(pool, inventory)
    group = inventory.groups.get(pool.stack.name) if pool.stack else None
    size = group.desired if group and pool.spec.autoscaling.enabled else pool.spec.size
    return LivePool(pool, inventory, pool.spec.model_copy(update={"size": size}), warnings)


def read_changeable(planner: Planner, pool: Pool) -> LivePool:
    refuse_if_busy(pool)
    # A NodePool that is not ready is mended by an update, such as to an image that exists.
    if require_stack(pool).traits.has_stack and pool.status == "ERROR":
        raise Conflict("NodePoolNeedsRepair", f"Pool {pool.name} is in ERROR: {pool.status_message} Repair it first.")
    return read_live(planner, pool)


def require_stack(pool: Pool) -> StackRef:
    if not pool.stack or pool.status == "DELETED":
        raise Conflict("NodePoolHasNoStack", f"Pool {pool.name} is {pool.status}, without a stack. Create it again.")
    return pool.stack


def forecast(planner: Planner, live: LivePool, draft: PoolDraft) -> PoolDraft:
    """Completes the plan with the steps, and with what is likely to get in their way."""
    plan, work, options = draft.plan, draft.work, draft.options
    plan.warnings[:0] = live.warnings
    leaving, launching = describe_work(plan, work, live.inventory, options)
    if leaving or work.is_rollout or len(live.inventory.live) > (work.after.size if work.after else 0):
        unknown, firing = planner.check_alarms(options)
        if unknown:
            raise Invalid(unknown)
        plan.blockers[:0] = firing
    if work.after:
        surge = min(options.pace(work.reference_size).surge, plan.nodes_to_replace) or work.trial
        planner.forecast.capacity(plan, work.after, max(launching - len(leaving), 0) + surge)
    planner.forecast.drains(plan, work, live.inventory, options, leaving, launching)
    live.pool.status, live.pool.status_message = "UPDATING" if work.after else "DELETING", ""
    return draft


def draft_update(planner: Planner, name: str, body: Document, new_id: str) -> PoolDraft:
    live_pool = read_changeable(planner, planner.require_pool(name))
    resolved = planner.read(body, name, live_pool.before)
    rolls = names_a_roll_field(resolved.request, live_pool.before.kind)
    resize, named = resolved.request.size is not None, resolved.request.wire().keys()
    return draft_change(planner, live_pool, resolved, new_id, rolls, resize, named)


def draft_change(
    planner: Planner,
    live_pool: LivePool,
    resolved: ResolvedRequest,
    new_id: str,
    rolls: bool,
    resize: bool,
    named: Collection[str],
) -> PoolDraft:
    """With `rolls`, outdated nodes are replaced even if nothing changes. `named` has the fields that the user gave."""
    pool, inventory, before, _ = live_pool
    name, stack = pool.name, require_stack(pool)
    request, after, options = resolved.request, resolved.resolution.spec, resolved.options
    if request.name not in (None, name):
        resolved.resolution.complain("name", "a pool cannot be renamed; create another and delete this one")
    after = after and after.sparing_nodes_of(before)
    changes = changes_between(_with_image_name(planner, before), after) if after else []
    replaced = [change.field for change in changes if change.effect == "replace"]
    if replaced and not options.roll and (inventory.live or (after and after.size)):
        resolved.resolution.complain("options.roll", f"cannot be false: a change of {replaced[0]} needs a new group")
    if replaced and after and after.adopted:
        # The pool leaves its adopted group, so from here it is held to all that a group of ours needs.
        own = planner.read({}, name, after.model_copy(update={"adopted": None})).resolution
        after, resolved.resolution.violations = own.spec, resolved.resolution.violations + own.violations
    if after and after.node_repair and not before.node_repair and not replaced:
        refuse_second_repair(planner, stack, resolved)
    if resolved.resolution.violations or not after:
        raise Invalid(resolved.resolution.violations)

    work = live_pool.work(after, resize=resize)
    if replaced:
        work.after_stack = group_name(pool.cluster, name, new_id)
        work.stacks.append(StackRef(name=work.after_stack, kind=after.kind))
    elif options.roll and (rolls or any(c.effect == "roll" for c in changes)):
        hashes = (node.outdated(stack.name, after.config_hash) for node in inventory.live)
        unproved = pool.last_rolled is not None and not after.size and not inventory.live
        work.roll = after.config_hash != before.config_hash or any(hashes) or unproved
        if work.roll and after.config_hash == before.config_hash and pool.last_rolled:
            work.fallback = before.with_nodes_of(pool.last_rolled)
    work.trial = work.is_rollout and not after.size and options.roll
    if work.is_rollout and pool.last_rolled:
        work.unrolled_taints = [taint.key for taint in before.taints if taint not in pool.last_rolled.taints]
    specs = without_live_size(before), without_live_size(after)
    plan = Plan(
        id=plan_id(stack.name, *specs, request.size, work.roll, options.wire()),
        changes=changes,
        warnings=resolved.resolution.warnings,
    )
    draft = PoolDraft(new_id, "update", plan, pool, work, options)
    if replaced:
        judge_move(planner, draft, inventory.groups.get(stack.name), named)
    return forecast(planner, live_pool, draft)


def refuse_second_repair(planner: Planner, stack: StackRef, resolved: ResolvedRequest) -> None:
    with suppress(Unreachable):  # Repair looks again before it acts.
        if other := driver_for(planner.context, planner.cluster, stack).own_repair():
            raise Invalid([*resolved.resolution.violations, Violation(field="nodeRepair", message=other)])


def _with_image_name(planner: Planner, spec: PoolSpec) -> PoolSpec:
    """A pool records the name with its next change."""
    image = None if spec.image_name else planner.catalog.image(spec.image)
    return spec.model_copy(update={"image_name": image.name}) if image else spec


def draft_repair(planner: Planner, name: str, body: Document, new_id: str) -> PoolDraft:
    pool = planner.context.require_pool(planner.cluster.name, name)
    parse(OptionsRequest, body)
    refuse_if_busy(pool)
    live_pool = read_live(planner, pool)
    return draft_mending(planner, live_pool, body, new_id, read_drift_of(planner, live_pool))


def draft_mending(
    planner: Planner, live_pool: LivePool, body: Document, new_id: str, drift: Sequence[Drift]
) -> PoolDraft:
    pool = live_pool.pool
    options = pool.spec.options(parse(OptionsRequest, body).options)
    remains = [*pool.leftovers, *filter(None, [pool.identity_stack])]
    ref = remains[0] if remains and not pool.stack else require_stack(pool)
    ours = ref.is_our_stack
    stack = planner.context.aws(planner.cluster).stacks.describe(ref.id or ref.name) if ours else None
    # A stack that failed to go can only be deleted, so repairing it means finishing that.
    going = not pool.stack or (stack and stack.status == "DELETE_FAILED")
    after = None if going else pool.spec.holding(pool.spec.clamp(live_pool.before.size))
    plan = Plan(id=plan_id("repair", ref.name, without_live_size(after), options.wire()))
    if stack and stack.status == "UPDATE_ROLLBACK_FAILED":
        plan.steps.append("Continue the stack's rollback")
    plan.drift = list(drift[: limits.DRIFT_PER_POOL]) or None
    work = live_pool.work(after, intent="repair", retire=sorted({one.replaces for one in drift if one.replaces}))
    draft = forecast(planner, live_pool, PoolDraft(new_id, "repair", plan, pool, work, options))
    # A freeze lets a pool out of ERROR, but not take healthy nodes away.
    draft.mends = pool.status == "ERROR" or not (
        work.retire or len(live_pool.inventory.live) > (after.size if after else 0)
    )
    return draft


def read_drift_of(planner: Planner, live_pool: LivePool) -> list[Drift]:
    """What cannot be read is a warning, because drift must not stand in the way of a change."""
    pool = live_pool.pool
    if planner.outlook.is_changing(pool) or planner.outlook.will_create(pool.name) or live_pool.warnings:
        return []
    try:
        if planner.context.clock.now() < planner.deadline:
            return drift_of(planner.context, planner.cluster, pool, live_pool.inventory)
        why: object = "there was no time left"
    except (Unreachable, *AWS_FAILURES) as error:
        why = error
    live_pool.warnings.append(Finding(code="NotPredicted", message=f"Could not look for drift: {why}"))
    return []


def draft_delete(planner: Planner, name: str, body: Document, new_id: str, pruned: bool = False) -> PoolDraft | None:
    parse(OptionsRequest, body)
    if not (pool := planner.pool(name)):
        return None
    refuse_if_busy(pool)
    live_pool = read_live(planner, pool)
    live_pool.warnings.extend(_refuse_to_strand_karpenter(planner, pool, live_pool.inventory))
    return draft_removal(planner, live_pool, body, new_id, pruned)


def draft_removal(planner: Planner, live_pool: LivePool, body: Document, new_id: str, pruned: bool) -> PoolDraft:
    pool, work = live_pool.pool, live_pool.work(None, intent="delete", pruned=pruned)
    refuse_to_delete_pool(pool)
    options = pool.spec.options(parse(OptionsRequest, body).options)
    plan = Plan(id=plan_id("delete", pool.name, [stack.name for stack in pool.stacks], options.wire()))
    nodes = len(live_pool.inventory.live)
    was = f"{pool.spec.kind}, with {nodes} node{'' if nodes == 1 else 's'}"
    plan.changes = [Change(node_pool=pool.name, field="nodePool", before=was, after=None, effect="delete")]
    return forecast(planner, live_pool, PoolDraft(new_id, "delete", plan, pool, work, options))


def _refuse_to_strand_karpenter(planner: Planner, pool: Pool, inventory: PoolInventory) -> list[Finding]:
    """Without its controller, no NodeClaim can launch or end. Returns a warning if that could not be checked."""
    ours = {node.name for node in inventory.live if node.kube}
    if not ours:
        return []
    try:
        kube = planner.context.kube(planner.cluster)
        controllers = [pod for pod in kube.pods_labelled(_KARPENTER) if pod.node in ours and not pod.finished]
        if not controllers or not planner.context.karpenter(planner.cluster).has_claims():
            return []
        others = [node for node in kube.nodes(f"{POOL_LABEL}!={pool.name}") if node.ready and not node.cordoned]
    except Unreachable as error:
        return [Finding(code="NotPredicted", message=f"Could not check where Karpenter runs: {error}")]
    if not any(pod.needs.accepts(node.labels, node.taints) for pod in controllers for node in others):
        raise Conflict(
            "LastKarpenterHost",
            f"Pool {pool.name} has the only nodes that can run Karpenter ({controllers[0]}), and Karpenter has nodes "
            "to look after. Give it a node in another pool, or delete its pools first.",
        )
    return []
