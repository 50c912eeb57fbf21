"""The planners of a request on a whole cluster and of its pools, and drafting a pool's task when its turn comes."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from poolkeeper.domain import limits
from poolkeeper.domain.cluster.records import Pool
from poolkeeper.domain.document.document import check_pool
from poolkeeper.domain.errors import Conflict, Finding, Invalid, Violation
from poolkeeper.domain.inventory.drift import Drift
from poolkeeper.domain.paging import all_pages
from poolkeeper.domain.parsing import Document
from poolkeeper.domain.plan.harm import refuse_harm
from poolkeeper.domain.plan.plan import Change, Plan, plan_id, without_live_size
from poolkeeper.domain.plan.tasks import Proposal, TaskTree
from poolkeeper.domain.pool.facts import ControlPlane
from poolkeeper.domain.pool.families import ImageFamily, image_parameter
from poolkeeper.domain.pool.kinds import traits_of
from poolkeeper.domain.pool.options import OptionsInput, merged_options
from poolkeeper.domain.pool.releases import RELEASE, is_image_id
from poolkeeper.domain.pool.requests import PoolRequest
from poolkeeper.domain.pool.spec import PoolSpec
from poolkeeper.domain.resolve.defaults import as_declared, with_defaults
from poolkeeper.domain.resolve.file_rules import refuse_inline_secrets
from poolkeeper.domain.resolve.hardware import image_by_rule, instance_types
from poolkeeper.domain.resolve.resolution import Resolution
from poolkeeper.domain.resolve.vanished import LASTING_WARNINGS
from poolkeeper.domain.versions import minor
from poolkeeper.kube.snapshot import Snapshot, once
from poolkeeper.services.planning.drafts import Intake, PoolDraft
from poolkeeper.services.planning.planner import Planner, refuse_if_busy
from poolkeeper.services.pools.create import draft_create
from poolkeeper.services.pools.update import (
    LivePool,
    draft_change,
    draft_delete,
    draft_mending,
    draft_removal,
    draft_repair,
    read_drift_of,
    read_live,
)
from poolkeeper.stacks.foundation import ClusterFoundation
from poolkeeper.store.scaling import recall

_NO_ID = "planned"
_THREADS = 8
_DRIFT_THREADS = 4  # CloudFormation's request rates are low.


@dataclass
class DocumentPlanner:
    planner: Planner
    plane: ControlPlane | None
    tree: TaskTree = field(default_factory=TaskTree)
    violations: list[Violation] = field(default_factory=list)
    blockers: list[Finding] = field(default_factory=list)
    warnings: list[Finding] = field(default_factory=list)
    drift: list[Drift] | None = None
    new_zones: list[str] | None = None  # of a VPC that the request makes

    def __post_init__(self) -> None:
        live = self.planner.kube
        self.planner.kube = once(lambda: Snapshot(live(), self.planner.deadline))
        if self.planner.looks_ahead:
            self.tree.is_under_way = self.planner.outlook.is_under_way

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
        pools = {pool.name: pool for pool in all_pages(lambda after: store.pools(cluster, after, 100))}
        return self.planner.outlook.after_all(pools) if self.planner.looks_ahead else pools

    def read_live(self, pools: Sequence[Pool]) -> dict[str, LivePool]:
        # The first pool is read alone, as that makes the clients that the rest share.
        live_pools = [read_live(self.planner, pool) for pool in pools[:1]]
        with ThreadPoolExecutor(_THREADS) as threads:
            live_pools += threads.map(lambda pool: read_live(self.planner, pool), pools[1:])
        return {live_pool.pool.name: live_pool for live_pool in live_pools}

    def read_drift(self, live_pools: Sequence[LivePool]) -> dict[str, list[Drift]]:
        with ThreadPoolExecutor(_DRIFT_THREADS) as threads:
            found = list(threads.map(lambda live_pool: read_drift_of(self.planner, live_pool), live_pools))
        self.drift = [one for of_pool in found for one in of_pool[: limits.DRIFT_PER_POOL]]
        return {live_pool.pool.name: of_pool for live_pool, of_pool in zip(live_pools, found, strict=True)}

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
    warnings: list[Finding] = field(default_factory=list)  # They stand whether or not their pool has a task.
    releases: Mapping[ImageFamily, str] = field(default_factory=dict)  # For the pools that follow a new version.
    _proposed: list[tuple[Proposal, Plan]] = field(default_factory=list)

    def create(self, name: str, asked: PoolRequest) -> Proposal:
        body = self._with_options(asked.wire())
        resolved = self.planner.read(body, name, None)
        if not (spec := resolved.resolution.spec) or resolved.resolution.violations:
            raise Invalid(resolved.resolution.violations)
        payload = {"spec": spec.wire(), "options": body["options"]}
        return self._propose(draft_create(self.planner, resolved, _NO_ID), f"Create pool {name}", payload)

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
        if files := [file["path"] for file in body.get("files", [])]:
            changes.append(Change(node_pool=name, field="files", before=None, after=files, effect="new-nodes"))
        return Proposal(
            "create", f"Create pool {name}", {"fields": body}, changes, node_pool=name, image=shown.get("image")
        )

    def change(self, live_pool: LivePool, asked: PoolRequest | None, new_image: bool) -> Proposal | None:
        """Without `asked`, only the image changes."""
        pool, before = live_pool.pool, live_pool.before
        body, base, follows_schedules = Document(), before, bool(before.schedules)
        if asked:
            image = self.planner.catalog.image(base.image)
            body, base = as_declared(asked, self.planner.cluster.defaults, base, image.size_gib if image else 0)
            size = body.get("size")
            if follows_schedules := bool(body.get("schedules")) and self._schedules_own_size(pool, size):
                body.pop("size", None)
                base = base.model_copy(update={"named_size": size})
        body = self._with_options(body | ({"image": self._new_image(before)} if new_image else {}))
        resolved = self.planner.read(body, pool.name, base)
        named = asked.wire().keys() if asked else ()
        draft = draft_change(self.planner, live_pool, resolved, _NO_ID, rolls=True, resize=False, named=named)
        after = draft.work.after
        assert after
        if asked and not asked.image and after.image == before.image:
            self.warnings.extend(self._image_kept(after))
        if not draft.plan.changes and not draft.work.roll and before.named_size in (None, after.named_size):
            lasting = [warning for warning in draft.plan.warnings if warning.code in LASTING_WARNINGS]
            self.warnings.extend(_of_pool(pool.name, lasting))
            return None
        verb = "Roll" if draft.work.is_rollout else "Change"
        payload = {"spec": _at_any_size(after), "options": body["options"], "base": base_of(pool)}
        payload |= {"named": sorted(named)} if before.adopted else {}
        if follows_schedules and not after.autoscaling.enabled:
            payload |= {"spec": after.holding(0).wire(), "keepsSize": True}
        return self._propose(draft, f"{verb} pool {pool.name}", payload)

    def _new_image(self, spec: PoolSpec) -> str:
        cluster, version = self.planner.cluster, self.planner.foundation.control_plane.version
        own = image_by_rule(
            cluster.defaults, spec.image_family, (spec.architecture, spec.accelerator), cluster.region, version
        )
        return f"{RELEASE}{release}" if not own and (release := self.releases.get(spec.image_family)) else "latest"

    def _schedules_own_size(self, pool: Pool, size: int | None) -> bool:
        """A document that names the size that it named before must not undo what a schedule has done since."""
        spec = pool.spec
        if not spec.schedules or spec.autoscaling.enabled or size is None or spec.named_size not in (None, size):
            return False
        return size == spec.size or recall(self.planner.context.store.table, pool).scheduled_size == spec.size

    def _image_kept(self, spec: PoolSpec) -> list[Finding]:
        planner, hardware = self.planner, (spec.architecture, spec.accelerator)
        cluster, version = planner.cluster, planner.foundation.control_plane.version
        usual = cluster.defaults.image if is_image_id(cluster.defaults.image) else None
        usual = usual or image_by_rule(cluster.defaults, spec.image_family, hardware, cluster.region, version)
        usual = usual or planner.catalog.recommended_image(image_parameter(spec.image_family, version, *hardware))
        if usual == spec.image:
            return []
        image = planner.catalog.image(spec.image)
        message = (
            f"Pool {spec.name} keeps image {spec.image}{f' ({image.name})' if image else ''}, because the document "
            "names none. To move it on, name another, or `latest`."
        )
        return [Finding(code="ImageKept", message=message)]

    def repair(self, live_pool: LivePool) -> Proposal | None:
        """A NodePool that is not ready is mended by the change itself."""
        pool = live_pool.pool
        if pool.status == "ERROR" and pool.spec.traits.has_stack:
            return Proposal("repair", f"Repair pool {pool.name}", node_pool=pool.name)
        return None

    def mend(self, live_pool: LivePool, drift: Sequence[Drift], after: Proposal | None) -> Proposal | None:
        """`after` is the pool's change, if that runs first. The task reads the drift again when its turn comes."""
        pool = live_pool.pool
        stays = (
            f"{one.field} of {one.resource} has drifted, and stays so. {one.remedy}." for one in drift if one.remedy
        )
        self.warnings.extend(_of_pool(pool.name, [Finding(code="DriftStays", message=message) for message in stays]))
        if after:
            live_pool, drift = _left_to_mend(live_pool, drift, after)
        if all(one.remedy for one in drift):
            return None
        body = self._with_options({})
        draft = draft_mending(self.planner, live_pool, body, _NO_ID, drift)
        return self._propose(draft, f"Mend the drift of pool {pool.name}", body)

    def delete(self, live_pool: LivePool, pruned: bool) -> Proposal:
        body = self._with_options({})
        draft = draft_removal(self.planner, live_pool, body, _NO_ID, pruned)
        summary = f"Drain and delete pool {live_pool.pool.name}"
        proposal = self._propose(draft, summary, body | {"pruned": True} if pruned else body)
        proposal.removes = True
        return proposal

    @contextmanager
    def together(self) -> Iterator[None]:
        """The proposals that are made within it are judged at its end, by the state in which all leave the cluster."""
        with self.planner.forecast.together():
            yield
        for proposal, plan in self._proposed:
            _take_findings(proposal, plan)

    def _propose(self, draft: PoolDraft, summary: str, payload: Document) -> Proposal:
        work = draft.work
        proposal = Proposal(draft.type, summary, payload, draft.plan.changes, node_pool=draft.pool.name)
        proposal.rolls = work.is_rollout
        had, has = (frozenset(spec.labels.items() if spec else ()) for spec in (work.before, work.after))
        proposal.gives_labels, proposal.drops_labels = has - had, had - has
        if work.after and (not work.before or work.before.image != work.after.image):
            proposal.image = work.after.image
        self._proposed.append((proposal, draft.plan))
        _take_findings(proposal, draft.plan)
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


def _left_to_mend(live_pool: LivePool, drift: Sequence[Drift], change: Proposal) -> tuple[LivePool, Sequence[Drift]]:
    """The change sets the pool's size, and its plan has the nodes that come and go for that, or for its roll."""
    if any(one.field == "size" or one.field.startswith("autoscaling") for one in change.changes):
        drift = [one for one in drift if not one.is_of_size]
    if change.rolls and any(one.effect in ("roll", "replace") for one in change.changes):
        drift = [one for one in drift if not one.replaces]
    spec = live_pool.pool.spec.holding(len(live_pool.inventory.live))
    return live_pool._replace(pool=live_pool.pool.model_copy(update={"spec": spec}), before=spec), drift


def base_of(pool: Pool) -> str:
    """Tells whether a pool is still what a task was planned against."""
    return plan_id(without_live_size(pool.spec))


def _at_any_size(spec: PoolSpec) -> Document:
    """An autoscaler's move between the plan and its turn changes neither the plan's id nor its outcome."""
    return spec.wire() | ({"size": spec.autoscaling.min_size} if spec.autoscaling.enabled else {})


def _of_pool(name: str | None, findings: list[Finding]) -> list[Finding]:
    return [one.model_copy(update={"message": f"Pool {name}: {one.message}"}) for one in findings]


def _take_findings(proposal: Proposal, plan: Plan) -> None:
    proposal.blockers = _of_pool(proposal.node_pool, plan.blockers)
    proposal.warnings = _of_pool(proposal.node_pool, plan.warnings)
    proposal.nodes_to_replace, proposal.nodes_to_retire = plan.nodes_to_replace, plan.nodes_to_retire
    proposal.workloads = plan.workloads


def needs_new_image(
    planning: DocumentPlanner, spec: PoolSpec, asked: PoolRequest | None, version: str | None, upgrading: bool
) -> bool:
    """An image whose version cannot be told, or that the document names, is the user's to change."""
    if not version or (asked and asked.image and not is_image_id(asked.image)):
        return False
    named = asked.image if asked else None
    image = planning.planner.catalog.image(named or spec.image)
    recorded = spec.image_kubernetes_version if named in (None, spec.image) else None
    made_for = image.kubernetes_version if image else recorded
    if made_for and minor(made_for) >= minor(version):
        return False
    if named:
        if made_for:
            message = f"Pool {spec.name} stays on {made_for}, as the document names image {named}."
            planning.warnings.append(Finding(code="ImagePinned", message=message))
        elif upgrading and named == spec.image:
            _block(planning, spec, version, is_gone=not image)
        return False
    if made_for:
        return True
    if not upgrading:
        return False
    cluster, hardware = planning.planner.cluster, (spec.architecture, spec.accelerator)
    if image_by_rule(cluster.defaults, spec.image_family, hardware, cluster.region, version):
        return True
    _block(planning, spec, version, is_gone=not image)
    return False


def _block(planning: DocumentPlanner, spec: PoolSpec, version: str, is_gone: bool) -> None:
    runs = f"image {spec.image}, which no longer exists" if is_gone else f"the custom image {spec.image}"
    message = (
        f"Pool {spec.name} runs {runs}, and is not rolled. "
        f"Name an image for {version} in the pool, or in the cluster's defaults.images."
    )
    message += " For the newest published image, give the pool image: latest." if is_gone else ""
    planning.blockers.append(Finding(code="CustomImage", message=message))


def draft_pool_task(intake: Intake) -> PoolDraft | None:
    """Returns None if there is nothing left to do."""
    planner, task, payload, new_id = intake.planner(), intake.request.task, intake.request.body, intake.id
    assert task and task.node_pool
    name = task.node_pool
    if task.type == "delete":
        draft = draft_delete(planner, name, {"options": payload["options"]}, new_id, "pruned" in payload)
        if draft and draft.work.pruned:
            refuse_harm(draft.plan)  # Only now is it known where the document's other tasks have left the pods.
        return draft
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
    elif "keepsSize" in payload:
        planned = planned.holding(live_pool.before.size)
    resolved = planner.read(body, name, planned)
    resize = not planned.autoscaling.enabled
    return draft_change(planner, live_pool, resolved, new_id, rolls=True, resize=resize, named=payload.get("named", ()))
