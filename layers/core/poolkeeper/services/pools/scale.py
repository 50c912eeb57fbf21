"""Drafting a change of size, and the removal of named nodes."""

from poolkeeper.domain import limits
from poolkeeper.domain.cluster.records import Pool
from poolkeeper.domain.errors import Conflict, Invalid, Violation
from poolkeeper.domain.inventory.nodes import Node
from poolkeeper.domain.operation.operation import OperationType
from poolkeeper.domain.parsing import Document, parse
from poolkeeper.domain.plan.description import describe_work
from poolkeeper.domain.plan.plan import Change, Plan, plan_id, without_live_size
from poolkeeper.domain.pool.options import Options, OptionsInput
from poolkeeper.domain.pool.spec import PoolSpec
from poolkeeper.domain.rollout.work import Aside, Work
from poolkeeper.domain.scaling.requests import DeleteNodesRequest, ScaleRequest
from poolkeeper.services.kinds.inventory import read_groups
from poolkeeper.services.planning.planner import Planner, refuse_if_busy
from poolkeeper.services.planning.request import Draft
from poolkeeper.services.pools.update import LivePool, read_live

_HOLDERS_THAT_ALLOW_GROWTH = ("create", "update", "repair", "scale", "delete-nodes")


def draft_scale(planner: Planner, name: str, body: Document, new_id: str) -> Draft:
    asked, pool = parse(ScaleRequest, body), planner.context.require_pool(planner.cluster.name, name)
    if pool.spec.kind == "karpenter":
        raise Invalid.of("size", "Karpenter launches what pending pods need; bound it with karpenter.limits")
    if pool.operation_id:
        return _grow_beside(planner, pool, asked, new_id)
    live_pool = _look(planner, pool)
    before = live_pool.before
    size = _target(asked, before.size, before)
    if asked.unfulfilled_only:
        return _withdraw(planner, live_pool, asked, size, new_id)
    work = _work(planner, live_pool, size)
    work.shortage = "undo" if asked.all_or_nothing else "keep"
    return _draft(planner, "scale", live_pool, work, _options(before, asked.options), asked.wire(), new_id)


def draft_delete_nodes(planner: Planner, name: str, body: Document, new_id: str) -> Draft:
    asked, pool = parse(DeleteNodesRequest, body), planner.context.require_pool(planner.cluster.name, name)
    refuse_if_busy(pool)
    live_pool = _look(planner, pool)
    known = {alias: node.id for node in live_pool.inventory.live for alias in _names_of(node)}
    unread = " Kubernetes does not answer, so name nodes by instance id." if live_pool.warnings else ""
    if foreign := [
        Violation(field=f"nodes[{index}]", message=f"{node} is not a node of pool {name}.{unread}")
        for index, node in enumerate(asked.nodes)
        if node not in known
    ]:
        raise Invalid(foreign)
    before, going = live_pool.before, sorted({known[node] for node in asked.nodes})
    size = before.size if asked.replace else max(0, before.size - len(going))
    if size < (least := before.autoscaling.min_size if before.autoscaling.enabled else 1) and not asked.replace:
        raise Invalid.of("nodes", f"would leave {size}, and the minimum is {least}. Lower it, or ask for replace")
    work = _work(planner, live_pool, size)
    work.retire, work.resize = going, not asked.replace
    return _draft(planner, "delete-nodes", live_pool, work, _options(before, asked.options), [going, size], new_id)


def draft_evacuation(planner: Planner, name: str, body: Document, new_id: str) -> Draft:
    """No door offers this: the body is an `Aside`, from an event of AWS's."""
    pool, aside = planner.context.require_pool(planner.cluster.name, name), Aside.model_validate(body)
    holder = planner.context.store.operation(pool.cluster, pool.operation_id) if pool.operation_id else None
    stacks = holder.work.stacks if holder else pool.stacks
    work = Work(before=pool.spec, stacks=stacks, aside=aside, turned_at=planner.now.timestamp())
    plan = Plan(id=plan_id(body), nodes_to_retire=[aside.instance or ""], steps=[f"Drain {aside.instance}"])
    options = _options(pool.spec, None)
    options.drain.pod_selector, options.drain.wait_for_jobs = "", False
    return Draft(new_id, "evacuate", pool, work, plan, options)


def _names_of(node: Node) -> set[str]:
    return {node.id, node.name, node.kube.provider_id if node.kube else f"aws:///{node.member.zone}/{node.id}"}


def _options(spec: PoolSpec, asked: OptionsInput | None) -> Options:
    return Options().overridden(spec.default_options, asked)


def _look(planner: Planner, pool: Pool) -> LivePool:
    if not pool.stack or pool.status == "DELETED":
        raise Conflict("NodePoolHasNoStack", f"Pool {pool.name} is {pool.status}, without a stack. Create it again.")
    if pool.status == "ERROR" and pool.stack.is_stack:
        raise Conflict("NodePoolNeedsRepair", f"Pool {pool.name} is in ERROR: {pool.status_message} Repair it first.")
    return read_live(planner, pool)


def _target(asked: ScaleRequest, current: int, spec: PoolSpec) -> int:
    field, size = ("delta", current + (asked.delta or 0)) if asked.size is None else ("size", asked.size)
    most = limits.MANAGED_NODES if spec.kind == "managed" else limits.NODES_PER_POOL
    low, high = spec.bounds if spec.autoscaling.enabled else (0, most)
    if not low <= size <= high:
        raise Invalid.of(field, f"would take the pool from {current} to {size}, outside its bounds, {low} to {high}")
    if asked.unfulfilled_only and size > current:
        raise Invalid.of("unfulfilledOnly", f"is for shrinking, and {size} is more than {current}")
    if asked.all_or_nothing and size < current:
        raise Invalid.of("allOrNothing", f"is for growing, and {size} is less than {current}")
    return size


def _work(planner: Planner, live_pool: LivePool, size: int) -> Work:
    pool = live_pool.pool
    assert pool.stack
    return Work(
        before=live_pool.before,
        after=live_pool.before.holding(size),
        before_stack=pool.stack.name,
        after_stack=pool.stack.name,
        stacks=pool.stacks,
        identity_stack=pool.identity_stack,
        resize=True,
        turned_at=planner.now.timestamp(),
    )


def _size_change(spec: PoolSpec, before: int, after: int) -> list[Change]:
    change = Change(node_pool=spec.name, field="size", before=before, after=after, effect="in-place")
    return [change] if before != after and spec.kind != "karpenter" else []


def _draft(
    planner: Planner, kind: OperationType, live_pool: LivePool, work: Work, options: Options, asked: object, new_id: str
) -> Draft:
    assert work.after
    plan = Plan(
        id=plan_id(kind, work.after_stack, without_live_size(live_pool.before), asked, options.wire()),
        changes=_size_change(work.after, live_pool.before.size, work.after.size),
        warnings=live_pool.warnings,
    )
    leaving, launching = describe_work(plan, work, live_pool.inventory, options)
    plan.steps = [step for step in plan.steps if not step.startswith("Replace ")]  # there is no canary
    plan.steps += [f"Replace {plan.nodes_to_replace} of the nodes"] if plan.nodes_to_replace else []
    planner.forecast.capacity(plan, work.after, launching)
    planner.forecast.drains(plan, work, live_pool.inventory, options, leaving, launching)
    live_pool.pool.status, live_pool.pool.status_message = "UPDATING", ""
    return Draft(new_id, kind, live_pool.pool, work, plan, options)


def _withdraw(planner: Planner, live_pool: LivePool, asked: ScaleRequest, size: int, new_id: str) -> Draft:
    before, launched = live_pool.before, sum(group.live for group in live_pool.inventory.groups.values())
    if not before.autoscaling.enabled:
        raise Invalid.of("unfulfilledOnly", "is for a pool with autoscaling bounds; scale this one to what it has")
    if size < min(launched, before.size):
        message = f"can withdraw {max(0, before.size - launched)} at most: {launched} of {before.size} have launched"
        raise Invalid.of("unfulfilledOnly", message)
    work = _work(planner, live_pool, size)
    work.aside = Aside(job="withdraw")
    plan = Plan(id=plan_id("withdraw", work.after_stack, asked.wire()), changes=_size_change(before, before.size, size))
    plan.steps.append("Lower the desired size, but not below what has launched")
    return Draft(new_id, "scale", live_pool.pool, work, plan, _options(before, asked.options))


def _grow_beside(planner: Planner, pool: Pool, asked: ScaleRequest, new_id: str) -> Draft:
    context, cluster = planner.context, planner.cluster
    holder = context.require_operation(cluster.name, pool.operation_id or "")
    goal, ref, journal = holder.work.goal, holder.work.goal_stack, holder.journal
    groups = read_groups(context, cluster, holder.work.stacks) if holder.type in _HOLDERS_THAT_ALLOW_GROWTH else {}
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
    if fixed and not holder.paused:
        message = f"Pool {pool.name} has a fixed size, and operation {holder.id} is running. Pause it, or wait for it."
        raise Conflict("OperationInProgress", message)
    work = Work(
        before=goal.holding(current),
        after=goal.holding(size),
        before_stack=ref.name,
        after_stack=ref.name,
        stacks=[ref],
        shortage="undo" if asked.all_or_nothing else "keep",
        aside=Aside(job="grow", holder=holder.id if fixed else None),
        turned_at=planner.now.timestamp(),
    )
    plan = Plan(id=plan_id("grow", ref.name, asked.wire()), changes=_size_change(goal, current, size))
    plan.steps.append(f"Launch {size - current} more beside operation {holder.id}, and wait until they are Ready")
    planner.forecast.capacity(plan, goal, size - current)
    return Draft(new_id, "scale", pool, work, plan, _options(goal, asked.options))
