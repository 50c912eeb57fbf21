"""Drafting the adoption of a group that Poolkeeper did not make, and the release of a pool."""

import re
from dataclasses import replace

from poolkeeper.domain.adoption.boot import Loss, read_boot
from poolkeeper.domain.adoption.derivation import Derived, family_of
from poolkeeper.domain.adoption.groups import Adoption, AdoptRequest
from poolkeeper.domain.cluster.records import Pool, StackRef
from poolkeeper.domain.errors import Conflict, Finding, Invalid
from poolkeeper.domain.inventory.nodes import Group
from poolkeeper.domain.names import AUTOSCALER_TAG, POOL_LABEL
from poolkeeper.domain.parsing import Document, parse
from poolkeeper.domain.plan.plan import Plan, as_new, plan_id, without_live_size
from poolkeeper.domain.pool.spec import PoolSpec
from poolkeeper.domain.rollout.work import Work
from poolkeeper.domain.syntax import check_name
from poolkeeper.services.planning.drafts import PoolDraft
from poolkeeper.services.planning.planner import Planner, refuse_if_busy
from poolkeeper.services.pools.carry_over import derive_pool
from poolkeeper.services.pools.discovery import Candidate, candidates

# Without these a pool would not be the group that it stands for.
_ESSENTIAL = {
    *("kind", "size", "autoscaling"),
    *("instanceTypes", "image", "imageFamily", "subnetIds", "capacityType", "taints"),
}


def draft_adopt(planner: Planner, name: str, body: Document, new_id: str) -> PoolDraft:
    asked, cluster, store = parse(AdoptRequest, body), planner.cluster, planner.context.store
    if complaint := check_name(name):
        raise Invalid.of("nodePool", f"the name {complaint}")
    if earlier := store.pool(cluster.name, name):
        refuse_if_busy(earlier)
        raise Conflict("NodePoolExists", f"Cluster {cluster.name} has a pool {name} already. Choose another name.")
    found, group = _find(planner, asked.group or name)
    derived = _derive(planner, found, group, asked)
    spec = _resolve(planner, name, derived)
    adoption = Adoption(
        **found.view.model_dump(include={"origin", "node_group_name", "stack_name"}),
        config_hash=spec.config_hash,
        autoscaler_tag=group.tags.get(AUTOSCALER_TAG),
        rebalanced="AZRebalance" not in group.suspended,
        not_carried_over=[loss.what for loss in derived.left_out],
    )
    ref = StackRef(name=group.name, group=group.name, kind=spec.kind, adopted=adoption)
    plan = Plan(
        id=plan_id("adopt", group.name, without_live_size(spec)),
        changes=as_new(spec, "in-place"),
        steps=[
            f"Tag group {group.name} as pool {name}, and stop its zone rebalancing, which ends nodes undrained",
            f"Label its {group.live} nodes {POOL_LABEL}={name}; none is replaced",
        ],
        warnings=_warnings(spec, adoption),
    )
    now = planner.now
    pool = Pool(cluster=cluster.name, spec=spec, stack=ref, status="UPDATING", created_at=now, updated_at=now)
    work = Work(intent="adopt", before=spec, after=spec, before_stack=ref.name, after_stack=ref.name, stacks=[ref])
    claim = replace(store.own_stack(cluster, ref.name, name), condition="attribute_not_exists(pk)")
    return PoolDraft(new_id, "adopt", plan, pool, work, spec.options(), also=[claim])


def draft_release(planner: Planner, name: str, body: Document, new_id: str) -> PoolDraft:
    Invalid.raise_for((field, "is not a known field; a release has none") for field in body)
    pool = planner.context.require_pool(planner.cluster.name, name)
    refuse_if_busy(pool)
    if pool.spec.files or (pool.last_rolled and pool.last_rolled.files):
        message = f"Pool {name}'s files would go with it, and new nodes fail to boot. Remove them first."
        raise Conflict("NodePoolHasFiles", message)
    refs = [*pool.stacks, *filter(None, [pool.identity_stack])]
    plan = Plan(id=plan_id("release", name, [ref.name for ref in refs]))
    for ref in refs:
        if ref.adopted:
            plan.steps.append(f"Take Poolkeeper's tags and label off group {ref.name} and its nodes")
        else:
            plan.steps.append(f"Leave {ref} to you")
    plan.steps.append(f"Forget pool {name}; its nodes keep running")
    if not all(ref.adopted for ref in refs) and not pool.spec.node_role_arn and not pool.spec.own_role:
        message = f"The nodes' role is in stack {planner.cluster.stack.name}, which must stay for as long as they run."
        plan.warnings.append(Finding(code="RoleStaysShared", message=message))
    pool.status, pool.status_message = "UPDATING", ""
    # With no stacks to work on, no node can move, and the record goes when the operation ends.
    work = Work(intent="release", before=pool.spec, after=pool.spec, committed=True)
    return PoolDraft(new_id, "release", plan, pool, work)


def _find(planner: Planner, name: str) -> tuple[Candidate, Group]:
    every = candidates(planner.context, planner.cluster)
    if not (named := [found for found in every if name in found.view.names]):
        others = ", ".join(sorted(found.view.name for found in every)[:20]) or "none"
        raise Invalid.of("group", f"the cluster has no group {name} that is not a pool's already; it has: {others}")
    if len(named) > 1:
        groups = ", ".join(str(found.view.auto_scaling_group_name or found.view.stack_name) for found in named)
        raise Invalid.of("group", f"{name} stands for several groups; name one of {groups}")
    if named[0].view.obstacle or not named[0].group:
        raise Conflict("GroupNotAdoptable", f"Group {name} cannot be adopted: {named[0].view.obstacle}.")
    return named[0], named[0].group


def _derive(planner: Planner, found: Candidate, group: Group, asked: AdoptRequest) -> Derived:
    aws = planner.context.aws(planner.cluster)
    if not (launching := aws.discovery.launch_settings(group.name)):
        raise Conflict("GroupNotAdoptable", f"The launch template of group {group.name} was deleted. Give it one.")
    running = (instance.image for instance in aws.instances.of_groups([group.name]).values())
    image_id = launching.image or next(running, None)
    if not image_id or not (image := planner.catalog.image(image_id)):
        remedy = "Point its launch template at one that exists; that replaces no node"
        raise Conflict("GroupNotAdoptable", f"The image of group {group.name} cannot be found. {remedy}.")
    boot = read_boot(launching.user_data)
    if not (family := asked.image_family or family_of(image) or boot.family):
        raise Invalid.of("imageFamily", f"is required, because the name of {image.id}, {image.name}, does not tell it")
    return derive_pool(planner, group, found.node_group, launching, boot, image, family)


def _resolve(planner: Planner, name: str, derived: Derived) -> PoolSpec:
    """What a pool cannot have is left out and named, unless the pool would be another without it."""
    while True:
        resolution = planner.read(derived.body, name, None, adopted=True).resolution
        if resolution.spec and not resolution.violations:
            return resolution.spec
        faulty = {re.split(r"[.\[]", found.field)[0]: found for found in resolution.violations}
        if not (optional := set(faulty) & set(derived.body) - _ESSENTIAL):
            raise Invalid(resolution.violations, "GroupNotAdoptable")
        for field in sorted(optional):
            del derived.body[field]
            what = "its role" if field == "nodeRoleArn" else f"its {field}"
            derived.left_out.append(Loss(f"{what} ({faulty[field].field}: {faulty[field].message})"))


def _warnings(spec: PoolSpec, adoption: Adoption) -> list[Finding]:
    found = [
        ("NotCarriedOver", f"The first roll must replace or give up {what}.") for what in adoption.not_carried_over
    ]
    if spec.image_family == "al2":
        found.append(("AmazonLinux2", "It runs Amazon Linux 2, so its first roll must name imageFamily: al2023."))
    if spec.autoscaling.enabled and adoption.autoscaler_tag is None:
        found.append(("AutoscalerTags", "Its bounds differ, so after the first roll Cluster Autoscaler may resize it."))
    if adoption.stack_name:
        risk = "that can reset the size and end nodes undrained"
        found.append(("StackStaysYours", f"Do not update stack {adoption.stack_name} from now on: {risk}."))
    return [Finding(code=code, message=message) for code, message in found]
