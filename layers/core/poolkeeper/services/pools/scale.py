"""Drafting a change of size, and the removal of named nodes."""

from poolkeeper.domain.cluster.records import Pool
from poolkeeper.domain.errors import Conflict, Invalid
from poolkeeper.domain.inventory.nodes import Node
from poolkeeper.domain.operation.operation import OperationType
from poolkeeper.domain.operation.pool import Evacuation, Growth, Replacement, Withdrawal
from poolkeeper.domain.parsing import Document, parse
from poolkeeper.domain.plan.plan import Change, Plan, plan_id, without_live_size
from poolkeeper.domain.pool.options import Options
from poolkeeper.domain.pool.spec import PoolSpec
from poolkeeper.domain.rollout.work import Work
from poolkeeper.domain.scaling.requests import DeleteNodesRequest, ScaleRequest
from poolkeeper.services.kinds.drivers import read_groups
from poolkeeper.services.planning.drafts import PoolDraft
from poolkeeper.services.planning.planner import Planner, refuse_if_busy
from poolkeeper.services.pools.update import LivePool, forecast, read_changeable


def draft_scale(planner: Planner, name: str, body: Document, new_id: str) -> PoolDraft:
    asked, pool = parse(ScaleRequest, body), planner.context.require_pool(planner.cluster.name, name)
    if pool.spec.traits.provisions_for_pods:
        raise Invalid.of("size", "Karpenter launches what pending pods need; bound it with karpenter.limits")
    if pool.operation_id:
        return _grow_unlocked(planner, pool, asked, new_id)
    live_pool = read_changeable(planner, pool)
    before = live_pool.before
    size = _target(asked, before.size, before)
    if asked.unfulfilled_only:
        return _withdraw(planner, live_pool, asked, size, new_id)
    work = live_pool.work(before.holding(size), resize=True)
    work.on_shortage = "undo" if asked.all_or_nothing else "keep"
    return _draft(planner, "scale", live_pool, work, before.options(asked.options), asked.wire(), new_id)


def draft_delete_nodes(planner: Planner, name: str, body: Document, new_id: str) -> PoolDraft:
    asked, pool = parse(DeleteNodesRequest, body), planner.context.require_pool(planner.cluster.name, name)
    live_pool = read_changeable(planner, pool)
    known = {alias: node.id for node in live_pool.inventory.live for alias in _names_of(node)}
    unread = " Kubernetes does not answer, so name nodes by instance id." if live_pool.warnings else ""
    foreign = ((index, node) for index, node in enumerate(asked.nodes) if node not in known)
    Invalid.raise_for((f"nodes[{index}]", f"{node} is not a node of pool {name}.{unread}") for index, node in foreign)
    before, going = live_pool.before, sorted({known[node] for node in asked.nodes})
    size = before.size if asked.replace else max(0, before.size - len(going))
    if size < (least := before.autoscaling.min_size if before.autoscaling.enabled else 1) and not asked.replace:
        raise Invalid.of("nodes", f"would leave {size}, and the minimum is {least}. Lower it, or ask for replace")
    work = live_pool.work(before.holding(size), resize=True)
    work.retire, work.resize = going, not asked.replace
    draft = _draft(planner, "delete-nodes", live_pool, work, before.options(asked.options), [going, size], new_id)
    draft.mends = not live_pool.warnings and not any(live_pool.inventory.nodes[instance].ready for instance in going)
    return draft


def draft_node_repair(planner: Planner, name: str, body: Document, new_id: str) -> PoolDraft:
    """No door offers this. Beside an operation that holds the pool, it takes no lock."""
    pool, going = planner.context.require_pool(planner.cluster.name, name), list(body["nodes"])
    holder = planner.context.store.holder(pool)
    options = repair_options(pool.spec)
    if holder:
        (spec, ref), stacks, how = holder.work.launching, holder.work.stacks, f"beside operation {holder.id}"
    elif _is_grown_by_hand(live_pool := read_changeable(planner, pool)):
        # With the lock it would bring the pool back to its spec, and so retire healthy nodes that no one has named.
        spec, ref, stacks, how = pool.spec, pool.stack, pool.stacks, "and leave the group's size as it is"
    else:
        work = live_pool.work(live_pool.before.holding(live_pool.before.size), retire=going, repairs_nodes=True)
        options.max_surge, options.max_unavailable = len(going), 0
        draft = _draft(planner, "repair-nodes", live_pool, work, options, going, new_id)
        draft.mends = True
        return draft
    if not (spec and ref):
        refuse_if_busy(pool)
    assert spec and ref
    work = Work(before=spec, after=spec, before_stack=ref.name, after_stack=ref.name, stacks=stacks)
    work.retire, work.repairs_nodes = going, True
    steps = [f"Replace {len(going)} of the nodes {how}"]
    plan = Plan(
        id=plan_id("repair-nodes", going), nodes_to_replace=len(going), nodes_to_retire=going[:100], steps=steps
    )
    return PoolDraft(new_id, "repair-nodes", plan, pool, work, options, Replacement(), mends=True)


def repair_options(spec: PoolSpec) -> Options:
    """A repair fails where another would pause, never forces the pods of a node that works, and heeds no alarm."""
    options = spec.options()
    options.on_failure, options.health.alarms, options.health.gates = "rollback", [], []
    options.drain.fail_on_error, options.drain.force, options.drain.pod_selector = True, False, ""
    return options


def _is_grown_by_hand(live_pool: LivePool) -> bool:
    spec, groups = live_pool.pool.spec, live_pool.inventory.groups.values()
    return not spec.traits.provisions_for_pods and sum(group.desired for group in groups) > spec.bounds[1]


def draft_evacuation(planner: Planner, name: str, body: Document, new_id: str) -> PoolDraft:
    """No door offers this. The body names the instance, and as its job the notice that AWS sent about it."""
    pool = planner.context.require_pool(planner.cluster.name, name)
    evacuation = Evacuation(instance=body["instance"], notice=body["job"])
    holder = planner.context.store.holder(pool)
    stacks = holder.work.stacks if holder else pool.stacks
    work = Work(before=pool.spec, stacks=stacks)
    plan = Plan(id=plan_id(body), nodes_to_retire=[evacuation.instance], steps=[f"Drain {evacuation.instance}"])
    options = pool.spec.options()
    options.drain.pod_selector, options.drain.wait_for_jobs = "", False
    return PoolDraft(new_id, "evacuate", plan, pool, work, options, evacuation)


def _names_of(node: Node) -> set[str]:
    return {node.id, node.name, node.kube.provider_id if node.kube else f"aws:///{node.member.zone}/{node.id}"}


def _target(asked: ScaleRequest, current: int, spec: PoolSpec) -> int:
    field, size = ("delta", current + (asked.delta or 0)) if asked.size is None else ("size", asked.size)
    most = spec.traits.most_nodes
    low, high = spec.bounds if spec.autoscaling.enabled else (0, most)
    if not low <= size <= high:
        raise Invalid.of(field, f"would take the pool from {current} to {size}, outside its bounds, {low} to {high}")
    if asked.unfulfilled_only and size > current:
        raise Invalid.of("unfulfilledOnly", f"is for shrinking, and {size} is more than {current}")
    if asked.all_or_nothing and size < current:
        raise Invalid.of("allOrNothing", f"is for growing, and {size} is less than {current}")
    return size


def _size_change(spec: PoolSpec, before: int, after: int) -> list[Change]:
    change = Change(node_pool=spec.name, field="size", before=before, after=after, effect="in-place")
    return [change] if before != after and not spec.traits.provisions_for_pods else []


def _draft(
    planner: Planner, kind: OperationType, live_pool: LivePool, work: Work, options: Options, asked: object, new_id: str
) -> PoolDraft:
    assert work.after
    plan = Plan(
        id=plan_id(kind, work.after_stack, without_live_size(live_pool.before), asked, options.wire()),
        changes=_size_change(work.after, live_pool.before.size, work.after.size),
    )
    return forecast(planner, live_pool, PoolDraft(new_id, kind, plan, live_pool.pool, work, options))


def _withdraw(planner: Planner, live_pool: LivePool, asked: ScaleRequest, size: int, new_id: str) -> PoolDraft:
    before, launched = live_pool.before, sum(group.live for group in live_pool.inventory.groups.values())
    if not before.autoscaling.enabled:
        raise Invalid.of("unfulfilledOnly", "is for a pool with autoscaling bounds; scale this one to what it has")
    if size < min(launched, before.size):
        message = f"can withdraw {max(0, before.size - launched)} at most: {launched} of {before.size} have launched"
        raise Invalid.of("unfulfilledOnly", message)
    work = live_pool.work(before.holding(size), resize=True)
    plan = Plan(id=plan_id("withdraw", work.after_stack, asked.wire()), changes=_size_change(before, before.size, size))
    plan.steps.append("Lower the desired size, but not below what has launched")
    return PoolDraft(
        new_id, "scale", plan, live_pool.pool, work, before.options(asked.options), Withdrawal(), mends=True
    )


def _grow_unlocked(planner: Planner, pool: Pool, asked: ScaleRequest, new_id: str) -> PoolDraft:
    context, cluster = planner.context, planner.cluster
    if not (holder := context.store.holder(pool)):
        refuse_if_busy(pool)
    assert holder
    (goal, ref), journal = holder.work.launching, holder.journal
    groups = read_groups(context, cluster, holder.work.stacks) if holder.work.allows_growth else {}
    if not goal or not ref or ref.name not in groups or asked.unfulfilled_only:
        refuse_if_busy(pool)
    assert goal and ref
    current = goal.clamp(sum(group.desired for group in groups.values()) - journal.net + journal.delta)
    if holder.work.resize and journal.size is None:
        refuse_if_busy(pool)  # it has yet to count the nodes, and would take ours for part of its own size
    size = _target(asked, current, goal)
    fixed = not goal.autoscaling.enabled
    if size <= current:
        refuse_if_busy(pool)
    if fixed and not holder.rests:
        message = f"Pool {pool.name} has a fixed size, and operation {holder.id} is running. Pause it, or wait for it."
        raise Conflict("OperationInProgress", message)
    work = Work(
        before=goal.holding(current),
        after=goal.holding(size),
        before_stack=ref.name,
        after_stack=ref.name,
        stacks=[ref],
        on_shortage="undo" if asked.all_or_nothing else "keep",
    )
    plan = Plan(id=plan_id("grow", ref.name, asked.wire()), changes=_size_change(goal, current, size))
    plan.steps.append(f"Launch {size - current} more beside operation {holder.id}, and wait until they are Ready")
    planner.forecast.capacity(plan, goal, size - current)
    growth = Growth(holder=holder.id if fixed else None)
    return PoolDraft(new_id, "scale", plan, pool, work, goal.options(asked.options), growth)
