"""Drafting the creation of one pool or of a batch."""

from poolkeeper.domain import limits
from poolkeeper.domain.cluster.records import Pool, StackRef
from poolkeeper.domain.errors import Conflict, Finding, Invalid, Unavailable, Unreachable, Violation
from poolkeeper.domain.ids import operation_id
from poolkeeper.domain.names import group_name
from poolkeeper.domain.parsing import Document, parse_what_is_valid, under
from poolkeeper.domain.plan.plan import Plan, as_new, plan_id
from poolkeeper.domain.pool.requests import PoolRequest
from poolkeeper.domain.rollout.work import Work
from poolkeeper.domain.syntax import check_name
from poolkeeper.kube.karpenter import POOL_OBJECTS
from poolkeeper.services.planning.drafts import BatchDraft, PoolDraft
from poolkeeper.services.planning.planner import Planner, ResolvedRequest, refuse_if_busy
from poolkeeper.services.pools.update import refuse_second_repair


def draft_creates(planner: Planner, body: Document, new_id: str) -> PoolDraft | BatchDraft:
    batch, rest = body.get("nodePools"), {key: value for key, value in body.items() if key != "nodePools"}
    if batch in (None, {}):
        resolved = planner.read(rest, str(rest.get("name")), None)
        if rest.get("name") in (None, ""):
            resolved.resolution.complain("name", "is required")
        if resolved.resolution.violations:
            raise Invalid(resolved.resolution.violations)
        return draft_create(planner, resolved, new_id)

    if not isinstance(batch, dict):
        raise Invalid.of("nodePools", "must be an object, with a pool under each name")
    if len(batch) > limits.POOLS_PER_BATCH:
        raise Invalid.of("nodePools", f"has {len(batch)} pools; a batch takes at most {limits.POOLS_PER_BATCH}")
    shared, violations, _ = parse_what_is_valid(PoolRequest, rest)
    resolved_pools = []
    for name, fields in sorted(batch.items()):
        path = f"nodePools.{name[:100]}"
        if complaint := check_name(name):
            violations.append(Violation(field=path, message=f"the name {complaint}"))
        if not isinstance(fields, dict):
            violations.append(Violation(field=path, message="must be an object"))
            continue
        options = fields.get("options") or (shared.options and shared.options.wire())
        resolved_pools.append(planner.read({**fields, "options": options, "name": None}, name, None))
        violations += under(path, resolved_pools[-1].resolution.violations)
    if violations:
        raise Invalid(violations)
    drafts = [draft_create(planner, resolved, operation_id(planner.now)) for resolved in resolved_pools]
    plans = [draft.plan for draft in drafts]
    plan = Plan(
        id=plan_id(sorted(plan.id for plan in plans)),
        changes=[change for plan in plans for change in plan.changes],
        steps=[step for plan in plans for step in plan.steps],
        blockers=[blocker for plan in plans for blocker in plan.blockers],
        warnings=_overridden(shared) + [warning for plan in plans for warning in plan.warnings],
    )
    return BatchDraft(new_id, "create-many", plan, drafts)


def _overridden(shared: PoolRequest) -> list[Finding]:
    def is_set(value: object) -> bool:
        return any(map(is_set, value.values())) if isinstance(value, dict) else bool(value)

    names = ", ".join(name for name, value in shared.wire().items() if name != "options" and is_set(value))
    return [Finding(code="FieldsOverridden", message=f"nodePools takes the place of: {names}.")] if names else []


def draft_create(planner: Planner, resolved: ResolvedRequest, new_id: str) -> PoolDraft:
    spec, cluster, now = resolved.resolution.spec, planner.cluster.name, planner.now
    assert spec
    pool = Pool(cluster=cluster, spec=spec, status="CREATING", created_at=now, updated_at=now)
    if earlier := planner.pool(spec.name):
        refuse_if_busy(earlier)
        if earlier.exists and not planner.outlook.will_delete(spec.name):
            raise Conflict("NodePoolExists", f"Cluster {cluster} has a pool {spec.name} already. Update or delete it.")
        if earlier.spec.kind != spec.kind and (earlier.stacks or earlier.identity_stack):
            raise Conflict("NodePoolExists", f"Parts of the {earlier.spec.kind} pool {spec.name} are left. Delete it.")
        pool.version, pool.identity_stack, pool.last_revision = (
            earlier.version,
            earlier.identity_stack,
            earlier.last_revision,
        )
        pool.leftovers = [ref for ref in earlier.stacks if ref.traits.has_stack]

    stack = StackRef(name=group_name(cluster, spec.name, new_id), kind=spec.kind)
    steps = [f"Create the stack of pool {spec.name}", f"Launch its nodes ({spec.size}), and wait until they are Ready"]
    if not stack.traits.has_stack:
        stack.name = spec.name
        _require_karpenter(planner, spec.name)
        if spec.node_repair:
            refuse_second_repair(planner, stack, resolved)
        steps = [f"Apply EC2NodeClass and NodePool {stack.name}, and wait until Karpenter finds them ready"]
    pool.stack = stack
    plan = Plan(
        id=plan_id("create", cluster, spec.wire(), resolved.options.wire()),
        changes=as_new(spec, "new-nodes"),
        steps=steps,
        warnings=resolved.resolution.warnings,
    )
    planner.forecast.capacity(plan, spec, spec.size)
    work = Work(after=spec, after_stack=stack.name, stacks=pool.stacks)
    work.resize, work.identity_stack = stack.traits.has_stack, pool.identity_stack
    planner.forecast.grows(work, spec.size)
    return PoolDraft(new_id, "create", plan, pool, work, resolved.options)


def _require_karpenter(planner: Planner, name: str) -> None:
    cluster = planner.cluster
    try:
        karpenter = planner.context.karpenter(cluster)
        if not karpenter.installed():
            raise Invalid.of("kind", f"Karpenter 1 is not installed in cluster {cluster.name}", "KarpenterNotInstalled")
        if not karpenter.allows_us():
            cause = f"Poolkeeper's ClusterRole in {cluster.name} does not cover Karpenter"
            raise Conflict("ClusterNotReady", f"{cause}. Register the cluster again.")
        for kind in POOL_OBJECTS:
            if (found := karpenter.get(kind, name)) and found.owner != (cluster.name, name):
                raise Conflict("NodePoolExists", f"The cluster has a {kind} {name} that is not ours. Use another name.")
    except Unreachable as error:
        raise Unavailable("ClusterUnreachable", f"The Kubernetes API cannot be used: {error}") from error
