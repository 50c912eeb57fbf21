"""Planning the apply of a cluster document, and an upgrade, which applies only a version."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from poolkeeper.domain.cluster.records import Cluster, Pool, StackRef
from poolkeeper.domain.cluster.service_accounts import object_of
from poolkeeper.domain.document.document import REGISTRATION_FIELDS, ClusterDocument, UpgradeRequest
from poolkeeper.domain.errors import Conflict, Finding, Invalid
from poolkeeper.domain.inventory.drift import Drift
from poolkeeper.domain.names import cluster_stack_name
from poolkeeper.domain.parsing import Document, parse
from poolkeeper.domain.plan.plan import Change, Plan, fitted, plan_id, without_live_size
from poolkeeper.domain.plan.tasks import Proposal
from poolkeeper.domain.pool.kinds import traits_of
from poolkeeper.domain.pool.options import Options, OptionsInput
from poolkeeper.domain.pool.requests import ClusterDefaults, PoolRequest
from poolkeeper.domain.rollout.outcomes import Workloads
from poolkeeper.services.clusters.registration import draft_registration
from poolkeeper.services.clusters.tasks import service_accounts
from poolkeeper.services.clusters.tasks.addon_planning import AddonPlanner
from poolkeeper.services.clusters.tasks.control_plane import is_yet_to_be_made, propose_control_plane
from poolkeeper.services.clusters.tasks.manifests import kept_manifests, propose_manifest_removals, propose_manifests
from poolkeeper.services.clusters.tasks.upgrades import propose_version
from poolkeeper.services.context import Context
from poolkeeper.services.documents.planner import DocumentPlanner, PoolPlanner, needs_new_image
from poolkeeper.services.planning.drafts import Intake, TaskParentDraft, substance_digest
from poolkeeper.services.planning.planner import refuse_if_busy
from poolkeeper.services.pools.update import LivePool, read_live

_CONNECTION_FIELDS = ("roleArn", "relayFunctionArn")


@dataclass
class _Pools:
    new: list[Proposal] = field(default_factory=list)
    new_for_karpenter: list[Proposal] = field(default_factory=list)
    repairs: list[Proposal] = field(default_factory=list)
    changed: list[Proposal] = field(default_factory=list)
    mended_afterwards: list[Proposal] = field(default_factory=list)
    left_out: list[Proposal] = field(default_factory=list)


def plan_document(planning: DocumentPlanner, document: ClusterDocument, registration: Proposal | None) -> None:
    foundation, addon_health = _propose_foundation(planning, document, registration)
    contents = _propose_contents(planning, document)
    planning.plan_pools_for(document.version)
    planning.planner.forecast.rewritten = {name: new for one in contents for name, new in one.rewrites.items()}
    planner = PoolPlanner(planning.planner, document.options, planning.warnings)
    with planner.together():
        pools = _plan_pools(planning, planner, document, any(proposal.type == "manifests" for proposal in contents))

    tree = planning.tree
    tree.stage(foundation, at_once=1, vital=True)
    tree.stage([*pools.new, *(proposal for proposal in pools.repairs if not proposal.moves_nodes)])
    tree.stage([proposal for proposal in pools.repairs if proposal.moves_nodes], at_once=1)
    # A label that moves from one pool to another leaves the first only once the second has it.
    given = frozenset().union(*(proposal.gives_labels for proposal in pools.changed))
    for hands_over in (False, True):
        changed = [proposal for proposal in pools.changed if bool(proposal.drops_labels & given) == hands_over]
        tree.stage([proposal for proposal in changed if not proposal.moves_nodes])
        tree.stage([proposal for proposal in changed if proposal.moves_nodes], document.parallel_rolls or 1)
    tree.stage([proposal for proposal in pools.mended_afterwards if not proposal.moves_nodes])
    tree.stage([proposal for proposal in pools.mended_afterwards if proposal.moves_nodes], at_once=1)
    tree.stage([proposal for proposal in contents if not proposal.removes], at_once=1)
    tree.stage(pools.new_for_karpenter)
    tree.stage([*filter(None, [addon_health])])
    tree.gate()
    tree.stage([*pools.left_out, *(proposal for proposal in reversed(contents) if proposal.removes)], at_once=1)


def _plan_pools(planning: DocumentPlanner, planner: PoolPlanner, document: ClusterDocument, installs: bool) -> _Pools:
    found = _Pools()
    declared, live = document.node_pools or {}, planning.pools()
    upgrading = bool(planning.plane and document.version not in (None, planning.plane.version))
    # As with the other sections, one that is absent is not an empty one.
    prune = document.prune and document.node_pools is not None
    touched = [pool for name, pool in live.items() if name in declared or prune or document.version]
    live_pools = planning.read_live(touched) if planning.takes_pools else {}

    drift = planning.read_drift([live_pools[name] for name in sorted(declared) if name in live_pools])

    # New pools are planned first, as they are made first, so that the others' pods can count on their nodes.
    for name, asked in sorted(declared.items(), key=lambda item: (item[0] in live_pools, item[0])):
        with planning.gathering(f"nodePools.{name}"):
            if asked.name not in (None, name):
                raise Invalid.of("name", f"differs from the pool's key, {name}")
            if name in live_pools and live[name].exists:
                new_image = needs_new_image(planning, live[name].spec, asked, document.version, upgrading)
                _change(planner, live_pools[name], asked, new_image, found, drift[name])
            else:
                _create(planning, planner, name, asked, installs, found)
    for name in sorted(live.keys() - declared.keys()):
        with planning.gathering(f"nodePools.{name}"):
            if prune and name in live_pools:
                found.left_out.append(planner.delete(live_pools[name], pruned=True))
                continue
            message = f"Pool {name} is not in the document, and is kept. Only prune removes it."
            if document.prune and not prune:
                message = f"Pool {name} is kept, as the document has no nodePools. An empty one would be pruned."
            planning.warnings.append(Finding(code="PoolNotInDocument", message=message))
            readable = name in live_pools and live[name].exists
            if readable and needs_new_image(planning, live[name].spec, None, document.version, upgrading):
                _change(planner, live_pools[name], None, True, found)

    # Karpenter's nodes can only go while it has one to run on.
    found.left_out.sort(key=lambda proposal: not live[str(proposal.node_pool)].spec.traits.provisions_for_pods)
    return found


def _change(
    planner: PoolPlanner,
    live_pool: LivePool,
    asked: PoolRequest | None,
    new_image: bool,
    found: _Pools,
    drift: Sequence[Drift] = (),
) -> None:
    """The document may take over what was changed by hand, so drift is mended after its change where it can wait."""
    repair, change = planner.repair(live_pool), planner.change(live_pool, asked, new_image)
    hinders = change and _launches(change, live_pool) and any(one.may_spoil_launches for one in drift)
    first = None if repair or hinders else change
    repair = repair or planner.mend(live_pool, drift, after=first)
    if repair or change or _would_undo_running_work(planner, live_pool.pool, asked):
        refuse_if_busy(live_pool.pool)
    (found.mended_afterwards if first else found.repairs).extend(filter(None, [repair]))
    found.changed += filter(None, [change])


def _launches(change: Proposal, live_pool: LivePool) -> bool:
    sizes = (one.after for one in change.changes if one.field == "size")
    return change.rolls or any(size > len(live_pool.inventory.live) for size in sizes)


def _would_undo_running_work(pools: PoolPlanner, pool: Pool, asked: PoolRequest | None) -> bool:
    """A pool that matches the document now may be on its way to something else."""
    if not (pool.operation_id and asked):
        return False
    if not (later := pools.planner.outlook.after_holder(pool)):
        return True
    if without_live_size(later.spec) == without_live_size(pool.spec):
        return False
    return bool(PoolPlanner(pools.planner, pools.options).change(read_live(pools.planner, later), asked, False))


def _create(
    planning: DocumentPlanner, planner: PoolPlanner, name: str, asked: PoolRequest, installs: bool, found: _Pools
) -> None:
    # The document's manifests may be what installs Karpenter.
    after_manifests = installs and traits_of(asked.kind or planning.planner.cluster.defaults.kind).provisions_for_pods
    if planning.takes_pools and not after_manifests:
        found.new.append(planner.create(name, asked))
    else:
        later = planner.create_later(name, asked, resolvable=bool(planning.plane), zones=planning.new_zones)
        (found.new_for_karpenter if after_manifests else found.new).append(later)


def draft_apply(intake: Intake) -> TaskParentDraft:
    context, request, now = intake.context, intake.request, intake.now
    document = parse(ClusterDocument, request.body)
    if document.name != request.cluster:
        raise Invalid.of("name", f"is {document.name}, but the request is for cluster {request.cluster[:100]}")
    if document.prune and request.action != "prune":
        raise Invalid.of("prune", "is taken only at apply/prune, so that the right to remove can be granted apart")
    stored = context.store.cluster(request.cluster) if document.region else context.require_cluster(request.cluster)
    if stored:
        refuse_if_held(stored, request.dry_run)
    anew = bool(document.control_plane) and is_yet_to_be_made(context, stored or _unregistered(context, document, now))
    cluster, registration = _registration(intake, document, stored, anew)
    planner = intake.planner(cluster)
    planning = DocumentPlanner(planner, None if anew else context.aws(cluster).eks.describe(cluster.eks_name))
    plan_document(planning, document, registration)
    _note_pinned_images(stored or cluster, document)
    return drafted(intake, planning, stored or cluster, document.options)


def _note_pinned_images(cluster: Cluster, document: ClusterDocument) -> None:
    """A campaign leaves such a pool alone, because the document's next apply would undo its work."""
    pinned = cluster.applied.pinned_images
    for name, pool in (document.node_pools or {}).items():
        if pool.image in (None, "latest"):
            pinned.pop(name, None)
        else:
            pinned[name] = str(pool.image)
    if document.prune and document.node_pools is not None:
        cluster.applied.pinned_images = {name: pinned[name] for name in pinned if name in document.node_pools}


def refuse_if_held(cluster: Cluster, only_plans: bool = False) -> None:
    """Running work is no obstacle to a plan, unless it leaves no cluster to plan for."""
    if (holder := cluster.apply_id or cluster.operation_id) and (not only_plans or cluster.status == "DELETING"):
        message = f"Cluster {cluster.name} is held by operation {holder}. Wait for it, or cancel it."
        raise Conflict("OperationInProgress", message)


def drafted(
    intake: Intake, planning: DocumentPlanner, cluster: Cluster, options: OptionsInput | None
) -> TaskParentDraft:
    if planning.violations:
        raise Invalid(planning.violations)
    proposals = list(planning.tree.proposals.values())
    payloads = {key: proposal.payload for key, proposal in planning.tree.proposals.items()}
    plan = Plan(
        id=plan_id(intake.request.type, cluster.name, payloads),
        changes=[change for proposal in proposals for change in proposal.changes],
        nodes_to_replace=sum(proposal.nodes_to_replace for proposal in proposals),
        nodes_to_retire=[node for proposal in proposals for node in proposal.nodes_to_retire][:100],
        workloads=Workloads.total(proposal.workloads for proposal in proposals),
        steps=[proposal.summary for proposal in proposals],
        tasks=planning.tree.tasks,
        drift=planning.drift,
        blockers=planning.blockers + [blocker for proposal in proposals for blocker in proposal.blockers],
        warnings=planning.warnings + [warning for proposal in proposals for warning in proposal.warnings],
    )
    digest, settled = substance_digest(intake.context, intake.request), Options().overridden(options)
    return TaskParentDraft(intake.id, intake.request.type, fitted(plan), cluster, settled, payloads, digest)


def _registration(
    intake: Intake, document: ClusterDocument, stored: Cluster | None, anew: bool
) -> tuple[Cluster, Proposal | None]:
    """The cluster as it will be registered, and the task for that unless it is so already."""
    body = _registration_fields(document)
    for name in _CONNECTION_FIELDS:
        # Whoever may only apply must not be able to send our tokens elsewhere.
        if stored and stored.identity and body.get(name) not in (None, stored.wire().get(name)):
            raise Invalid.of(name, "differs from the cluster's; only `poolkeeper cluster register` changes it")
    was = _registration_fields(stored) if stored and stored.identity and stored.status != "ERROR" else {}
    changes = [
        Change(field=name, before=was.get(name), after=value, effect="in-place")
        for name, value in body.items()
        if (was.get(name) or None) != (value or None) and not (name == "encryptedFiles" and was.get(name))
    ]
    if stored and was and not changes:
        return stored, None
    body.setdefault("region", stored.region if stored else None)
    proposal = Proposal("register", f"Register cluster {document.name}", body, changes)
    if anew:
        return stored or _unregistered(intake.context, document, intake.now), proposal
    draft = draft_registration(replace(intake, request=replace(intake.request, action="register", body=body)))
    proposal.blockers = draft.plan.blockers
    return draft.cluster, proposal


def _registration_fields(subject: Cluster | ClusterDocument) -> Document:
    return {name: value for name, value in subject.wire().items() if name in REGISTRATION_FIELDS}


def _unregistered(context: Context, document: ClusterDocument, now: datetime) -> Cluster:
    eks_name, settings = document.eks_name or document.name, context.settings
    assert document.region
    return Cluster(
        name=document.name,
        eks_name=eks_name,
        account=document.role_arn.split(":")[4] if document.role_arn else settings.account,
        region=document.region,
        role_arn=document.role_arn,
        kubernetes_version=document.version or "",
        defaults=document.defaults or ClusterDefaults(),
        stack=StackRef(name=cluster_stack_name(settings.deployment, document.name, eks_name)),
        status="CREATING",
        created_at=now,
        updated_at=now,
    )


def _propose_foundation(
    planning: DocumentPlanner, document: ClusterDocument, registration: Proposal | None
) -> tuple[list[Proposal], Proposal | None]:
    """Returns, in order, the tasks that pools depend on, and then the check of the add-ons that depend on pools."""
    context, cluster, plane = planning.planner.context, planning.planner.cluster, planning.plane
    found: list[Proposal | None] = []
    version, asked = document.version, document.control_plane
    with planning.gathering():
        if asked and (made := propose_control_plane(context, cluster, plane, asked, version)):
            found.append(made)
            if not plane:
                version = made.payload["version"]
                planning.new_zones = made.payload["settings"].get("vpc", {}).get("availabilityZones")
    found.append(registration)
    with planning.gathering():
        if plane and version not in (None, plane.version):
            require_cluster_rights(context, "version")
        if plane and version:
            found.append(propose_version(context, cluster, plane, version))
    addons = AddonPlanner(context, cluster, plane, version, document.service_accounts or (), planning.warnings)
    if plane or not planning.violations:
        with planning.gathering():
            if document.addons:
                require_cluster_rights(context, "addons")
            if context.settings.manage_clusters:
                found.append(addons.propose(document.addons, core=bool(asked)))
    return [*filter(None, found)], addons.propose_health_check()


def _propose_contents(planning: DocumentPlanner, document: ClusterDocument) -> list[Proposal]:
    """Returns, in order, the tasks for the document's service accounts and manifests."""
    context, cluster, plane = planning.planner.context, planning.planner.cluster, planning.plane
    found: list[Proposal | None] = []
    if (accounts := document.service_accounts) is not None:
        with planning.gathering():
            found.append(service_accounts.propose_service_accounts(context, cluster, plane, accounts))
            if document.prune:
                found.append(service_accounts.propose_service_account_removals(context, cluster, accounts))
            else:
                planning.warnings += service_accounts.kept_service_accounts(cluster, accounts)
    if (manifests := document.manifests) is not None:
        with planning.gathering():
            found.append(propose_manifests(context, cluster, plane, manifests))
            if document.prune:
                kept = [account.spec for _, account in sorted(cluster.applied.service_accounts.items())]
                objects = [object_of(account, None) for account in (kept if accounts is None else accounts)]
                found.append(propose_manifest_removals(context, cluster, manifests, objects))
            else:
                planning.warnings += kept_manifests(cluster, manifests)
    return [*filter(None, found)]


def require_cluster_rights(context: Context, field: str) -> None:
    if not context.settings.manage_clusters:
        message = "this deployment may not change clusters themselves; deploy it with ManageClusters=true"
        raise Invalid.of(field, message)


def draft_upgrade(intake: Intake) -> TaskParentDraft:
    """The control plane goes first, then the add-ons, and then each pool in turn."""
    context, request = intake.context, intake.request
    cluster, asked = context.require_cluster(request.cluster), parse(UpgradeRequest, request.body)
    require_cluster_rights(context, "version")
    refuse_if_held(cluster, request.dry_run)
    planner = intake.planner(cluster)
    plane = planner.foundation.control_plane
    planning = DocumentPlanner(planner, plane)
    addons = AddonPlanner(context, cluster, plane, asked.version, warnings=planning.warnings)
    proposals = [
        propose_version(context, cluster, plane, asked.version, bool(asked.force)),
        addons.propose(asked.addons, core=False),
    ]
    planning.plan_pools_for(asked.version)
    live = (pool for pool in planning.pools().values() if pool.exists)
    behind = [pool for pool in live if needs_new_image(planning, pool.spec, None, asked.version, upgrading=True)]
    pools = PoolPlanner(planner, asked.options, releases=asked.releases or {})
    for name, live_pool in planning.read_live(behind).items():
        refuse_if_busy(live_pool.pool)
        with planning.gathering(f"nodePools.{name}"):
            proposals += [pools.repair(live_pool), pools.change(live_pool, None, new_image=True)]
    proposals.append(addons.propose_health_check())
    # An image that breaks one pool would most likely break the next.
    planning.tree.stage([*filter(None, proposals)], at_once=1, vital=True)
    return drafted(intake, planning, cluster, asked.options)
