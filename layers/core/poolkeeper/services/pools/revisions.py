"""Recording a pool's revisions, listing them, and drafting the return to one."""

from poolkeeper.domain.cluster.records import Pool
from poolkeeper.domain.errors import Conflict, Finding, Invalid
from poolkeeper.domain.operation.pool import PoolOperation
from poolkeeper.domain.parsing import Document, parse
from poolkeeper.domain.plan.revisions import Revision, changes_of_configuration, fields_to_restore, first_revision
from poolkeeper.domain.pool.requests import ClusterDefaults, PoolRequest, RollbackRequest
from poolkeeper.domain.pool.spec import PoolSpec
from poolkeeper.domain.resolve.defaults import as_declared
from poolkeeper.services.planning.drafts import PoolDraft
from poolkeeper.services.planning.planner import Planner
from poolkeeper.services.pools.update import draft_change, read_changeable
from poolkeeper.store.revisions import read_revisions, revision_writes
from poolkeeper.store.table import Write


def record_revision(pool: Pool, earlier: PoolSpec, operation: PoolOperation) -> list[Write]:
    """Returns what to write with the pool, which the operation has just left with its `spec`."""
    is_new = not operation.work.before and not operation.abort
    changes = changes_of_configuration(earlier, pool.spec)
    if not (is_new or changes):
        return []
    writes = [] if is_new or pool.last_revision else revision_writes(pool, first_revision(pool, earlier))
    pool.last_revision += 2 if writes else 1
    who = operation.model_dump(include={"requested_by", "reason"})
    revision = Revision(
        revision=pool.last_revision,
        created_at=pool.updated_at,
        operation_id=operation.id,
        changes=changes,
        spec=pool.spec,
        **who,
    )
    return [*writes, *revision_writes(pool, revision)]


def draft_rollback(planner: Planner, name: str, body: Document, new_id: str) -> PoolDraft:
    """It is an update like any other, so it is judged by today's rules, allow-lists and workloads."""
    asked = parse(RollbackRequest, body)
    # Which revision is the one before is open while an operation holds the pool, so not even a plan looks ahead.
    live_pool = read_changeable(planner, planner.context.require_pool(planner.cluster.name, name))
    revision, live = _chosen(planner, live_pool.pool, asked.revision), live_pool.before
    try:
        declared = parse(PoolRequest, fields_to_restore(revision.spec, live))
        fields, base = as_declared(declared, ClusterDefaults(), live, 0)
        resolved = planner.read(fields | ({"options": body["options"]} if asked.options else {}), name, base)
        draft = draft_change(planner, live_pool, resolved, new_id, rolls=True, resize=False, named=fields.keys())
    except Invalid as refusal:
        for violation in (one for one in refusal.violations if not one.field.startswith("options")):
            violation.message += (
                f" (as revision {revision.revision} has it; send an update that says what to use instead)"
            )
        raise Invalid(refusal.violations) from None
    assert draft.work.after
    _refuse_other_files(revision, draft.work.after)
    if revision.spec.autoscaling.enabled and draft.work.after.bounds != revision.spec.bounds:
        (low, high), size = revision.spec.bounds, live.size
        message = f"The bounds were {low} to {high}, and are widened to hold the {size} nodes that the pool has now."
        draft.plan.warnings.append(Finding(code="BoundsWidened", message=message))
    draft.type = "rollback"
    draft.plan.steps.insert(0, f"Return to revision {revision.revision} of {revision.created_at:%Y-%m-%d %H:%M} UTC")
    return draft


def _chosen(planner: Planner, pool: Pool, number: int | None) -> Revision:
    kept = read_revisions(planner.context.store.table, pool)
    if number is None and not kept[1:]:
        raise Conflict("NoEarlierRevision", f"Pool {pool.name} has had only the configuration that it has now.")
    if not (found := next((one for one in kept if one.revision == number), None) if number else kept[1]):
        raise Invalid.of("revision", f"is not kept; pool {pool.name} has {kept[-1].revision} to {kept[0].revision}")
    return found


def _refuse_other_files(revision: Revision, restored: PoolSpec) -> None:
    """A file's content goes when the pool stops using it, and its source may have changed since."""
    now = {file.path: file.digest for file in restored.files or []}
    Invalid.raise_for(
        ("revision", f"had other content in {file.path} than its source has now; send an update with that file")
        for file in revision.spec.files or []
        if now.get(file.path) != file.digest
    )
