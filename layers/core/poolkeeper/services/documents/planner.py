"""The planners of a request on a whole cluster and of its pools, and drafting a pool's task when its turn comes."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from poolkeeper.domain.cluster.records import Pool
from poolkeeper.domain.document.document import check_pool
from poolkeeper.domain.errors import Conflict, Finding, Invalid, Violation
from poolkeeper.domain.paging import all_pages
from poolkeeper.domain.parsing import Document
from poolkeeper.domain.plan.plan import Change, plan_id, without_live_size
from poolkeeper.domain.plan.tasks import Proposal, TaskTree
from poolkeeper.domain.pool.facts import ControlPlane
from poolkeeper.domain.pool.kinds import traits_of
from poolkeeper.domain.pool.options import OptionsInput
from poolkeeper.domain.pool.requests import PoolRequest
from poolkeeper.domain.pool.spec import PoolSpec
from poolkeeper.domain.resolve.defaults import as_declared, with_defaults
from poolkeeper.domain.resolve.file_rules import refuse_inline_secrets
from poolkeeper.domain.resolve.hardware import image_by_rule, instance_types
from poolkeeper.domain.resolve.resolution import Resolution
from poolkeeper.domain.versions import minor
from poolkeeper.kube.snapshot import Snapshot, once
from poolkeeper.services.planning.drafts import Intake, PoolDraft
from poolkeeper.services.planning.planner import Planner, refuse_if_busy
from poolkeeper.services.pools.create import draft_create
from poolkeeper.services.pools.update import (
    LivePool,
    draft_change,
    draft_delete,
    draft_removal,
    draft_repair,
    read_live,
)
from poolkeeper.stacks.foundation import ClusterFoundation

_NO_ID = "planned"
_THREADS = 8


@dataclass
class DocumentPlanner:
    planner: Planner
    plane: ControlPlane | None
    tree: TaskTree = field(default_factory=TaskTree)
    violations: list[Violation] = field(default_factory=list)
    blockers: list[Finding] = field(default_factory=list)
    warnings: list[Finding] = field(default_factory=list)
    new_zones: list[str] | None = None  # of a VPC that the request makes

    def __post_init__(self) -> None:
        live = self.planner.kube
        self.planner.kube = once(lambda: Snapshot(live(), self.planner.deadline))

    @property
    def takes_pools(self) -> bool:
        return bool(self.plane and self.planner.cluster.identity)

    def plan_pools_for(self, version: str | None) -> None:
        """Images are chosen and judged for the version that the cluster will have by then."""
        if self.plane:
            planner, plane = self.planner, replace(self.plane, version=version or self.plane.version)
            foundation = planner.foundation if self.takes_pools else ClusterFoundation(planner.cluster.name, plane, "")
            planner.foundation = replace(foundation, control_plane=plane)

    def pools(self) -> dict[str, Pool]:
        store, cluster = self.planner.context.store, self.planner.cluster.name
        return {pool.name: pool for pool in all_pages(lambda after: store.pools(cluster, after, 100))}

    def read_live(self, pools: Sequence[Pool]) -> dict[str, LivePool]:
        # The first pool is read alone, as that makes the clients that the rest share.
        live_pools = [read_live(self.planner, pool) for pool in pools[:1]]
        with ThreadPoolExecutor(_THREADS) as threads:
            live_pools += threads.map(lambda pool: read_live(self.planner, pool), pools[1:])
        return {live_pool.pool.name: live_pool for live_pool in live_pools}

    @contextmanager
    def gathering(self, path: str = "") -> Iterator[None]:
        """Collects the violations that the block raises, so that all are reported at once."""
        try:
            yield
        except Invalid as refusal:
            for found in refusal.violations:
                self.violations.append(Violation(field=f"{path}.{found.field}".strip("."), message=found.message))


@dataclass(frozen=True)
class PoolPlanner:
    planner: Planner
    options: OptionsInput | None

    def create(self, name: str, asked: PoolRequest) -> Proposal:
        body = self._with_options(asked.wire())
        resolved = self.planner.read(body, name, None)
        if not (spec := resolved.resolution.spec) or resolved.resolution.violations:
            raise Invalid(resolved.resolution.violations)
        payload = {"spec": spec.wire(), "options": body["options"]}
        return _proposal(draft_create(self.planner, resolved, _NO_ID), f"Create pool {name}", payload)

    def create_later(self, name: str, asked: PoolRequest, resolvable: bool, zones: list[str] | None) -> Proposal:
        """For a cluster that cannot take pools yet. As much as can be known is checked, and the image is pinned.

        `zones` are those of a VPC that is yet to be made.
        """
        body = self._with_options(asked.wire())
        try:
            refuse_inline_secrets(body)
        except Invalid:
            remedy = "apply the document once without them, or name them by contentFrom"
            raise Invalid.of("files", f"encrypted content cannot wait for the cluster's key; {remedy}") from None
        shown = {field: value for field, value in body.items() if field not in ("options", "files")}
        if resolvable:
            resolution = self.planner.read(shown, name, None).resolution
            if not resolution.spec or resolution.violations:
                raise Invalid(resolution.violations)
            body["image"] = shown["image"] = resolution.spec.image
        elif violations := self._check_without_cluster(name, asked, zones):
            raise Invalid(violations)
        changes = [Change(node_pool=name, field=f, before=None, after=v, effect="new-nodes") for f, v in shown.items()]
        return Proposal("create", f"Create pool {name}", {"fields": body}, changes, node_pool=name)

    def change(self, live_pool: LivePool, asked: PoolRequest | None, new_image: bool) -> Proposal | None:
        """Without `asked`, only the image changes."""
        name, base = live_pool.pool.name, live_pool.before
        body: Document = {}
        if asked:
            image = self.planner.catalog.image(base.image)
            body, base = as_declared(asked, self.planner.cluster.defaults, base, image.size_gib if image else 0)
        body = self._with_options(body | ({"image": "latest"} if new_image else {}))
        resolved = self.planner.read(body, name, base)
        draft = draft_change(self.planner, live_pool, resolved, _NO_ID, rolls=True, resize=False)
        after = draft.work.after
        assert after
        if not draft.plan.changes and not draft.work.roll:
            return None
        verb = "Roll" if draft.work.is_rollout else "Change"
        payload = {"spec": _at_any_size(after), "options": body["options"], "base": base_of(live_pool.pool)}
        return _proposal(draft, f"{verb} pool {name}", payload)

    def repair(self, pool: Pool) -> Proposal | None:
        """A NodePool that is not ready is mended by the change itself."""
        if pool.status != "ERROR" or not pool.spec.traits.has_stack:
            return None
        return Proposal("repair", f"Repair pool {pool.name}", node_pool=pool.name)

    def delete(self, live_pool: LivePool) -> Proposal:
        body = self._with_options({})
        draft = draft_removal(self.planner, live_pool, body, _NO_ID)
        proposal = _proposal(draft, f"Drain and delete pool {live_pool.pool.name}", body)
        proposal.removes = True
        return proposal

    def _check_without_cluster(self, name: str, asked: PoolRequest, zones: list[str] | None) -> list[Violation]:
        """Finds mistakes now, and not after the quarter of an hour that the control plane takes."""
        result = Resolution(violations=check_pool(name, asked))
        fields = with_defaults(asked, self.planner.cluster.defaults)
        instance_types(fields, None, traits_of(fields.kind).provisions_for_pods, self.planner.catalog, result)
        if zones and not set(fields.availability_zones or []) <= set(zones):
            message = f"must be among controlPlane.vpc.availabilityZones: {', '.join(zones)}"
            result.complain("availabilityZones", message)
        return result.violations

    def _with_options(self, body: Document) -> Document:
        return body | {"options": merged_options(self.options.wire() if self.options else {}, body.get("options", {}))}


def merged_options(general: Document, own: Document) -> Document:
    return general | {key: general.get(key, {}) | v if isinstance(v, dict) else v for key, v in own.items()}


def base_of(pool: Pool) -> str:
    """Tells whether a pool is still what a task was planned against."""
    return plan_id(without_live_size(pool.spec))


def _at_any_size(spec: PoolSpec) -> Document:
    """An autoscaler's move between the plan and its turn changes neither the plan's id nor its outcome."""
    return spec.wire() | ({"size": spec.autoscaling.min_size} if spec.autoscaling.enabled else {})


def _proposal(draft: PoolDraft, summary: str, payload: Document) -> Proposal:
    plan, name = draft.plan, draft.pool.name

    def named(findings: list[Finding]) -> list[Finding]:
        return [Finding(code=found.code, message=f"Pool {name}: {found.message}") for found in findings]

    proposal = Proposal(draft.type, summary, payload, plan.changes, node_pool=name)
    proposal.blockers, proposal.warnings = named(plan.blockers), named(plan.warnings)
    proposal.nodes_to_replace, proposal.nodes_to_retire = plan.nodes_to_replace, plan.nodes_to_retire
    proposal.workloads = plan.workloads
    return proposal


def needs_new_image(
    planning: DocumentPlanner, spec: PoolSpec, asked: PoolRequest | None, version: str | None, upgrading: bool
) -> bool:
    """An image whose version cannot be told, or that the document names, is the user's to change."""
    if not version or (asked and asked.image == "latest"):
        return False
    named = asked.image if asked else None
    image = planning.planner.catalog.image(named or spec.image)
    made_for = image.kubernetes_version if image else None
    if made_for and minor(made_for) >= minor(version):
        return False
    if named:
        if made_for:
            message = f"Pool {spec.name} stays on {made_for}, as the document names image {named}."
            planning.warnings.append(Finding(code="ImagePinned", message=message))
        elif upgrading and named == spec.image:
            _block(planning, spec, version)
        return False
    if made_for:
        return True
    if not upgrading:
        return False
    cluster, hardware = planning.planner.cluster, (spec.architecture, spec.accelerator)
    if image_by_rule(cluster.defaults, spec.image_family, hardware, cluster.region, version):
        return True
    _block(planning, spec, version)
    return False


def _block(planning: DocumentPlanner, spec: PoolSpec, version: str) -> None:
    message = (
        f"Pool {spec.name} runs the custom image {spec.image}, and is not rolled. "
        f"Name an image for {version} in the pool, or in the cluster's defaults.images."
    )
    planning.blockers.append(Finding(code="CustomImage", message=message))


def draft_pool_task(intake: Intake) -> PoolDraft | None:
    """Returns None if there is nothing left to do."""
    planner, task, payload, new_id = intake.planner(), intake.request.task, intake.request.body, intake.id
    assert task and task.node_pool
    name = task.node_pool
    if task.type == "delete":
        return draft_delete(planner, name, payload, new_id)
    if task.type == "repair":
        return draft_repair(planner, name, payload, new_id)
    planned = PoolSpec.model_validate(payload["spec"]) if "spec" in payload else None
    body = payload.get("fields") or {"options": payload["options"]}
    if task.type == "create":
        resolved = planner.read(body, name, planned)
        if resolved.resolution.violations:
            raise Invalid(resolved.resolution.violations)
        return draft_create(planner, resolved, new_id)

    assert planned
    pool = planner.context.require_pool(planner.cluster.name, name)
    refuse_if_busy(pool)
    if base_of(pool) != payload["base"]:
        raise Conflict("PlanStale", f"Pool {name} was changed after this was planned. Apply the document again.")
    live_pool = read_live(planner, pool)
    if planned.autoscaling.enabled:
        planned.size = planned.clamp(live_pool.before.size)
    resolved = planner.read(body, name, planned)
    return draft_change(planner, live_pool, resolved, new_id, rolls=True, resize=not planned.autoscaling.enabled)
