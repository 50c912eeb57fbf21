"""Planning a document's manifests."""

from typing import Any

from poolkeeper.domain.errors import Invalid, Violation
from poolkeeper.domain.facts import ControlPlane
from poolkeeper.domain.manifests import FOUNDATIONS, Address, KeptManifest, Manifest, digest_of, in_order
from poolkeeper.domain.plan import Change, Finding
from poolkeeper.domain.plan_size import shortened
from poolkeeper.domain.records import Cluster
from poolkeeper.domain.tasks import Proposal
from poolkeeper.services.chores.document_access import document_api, explained, require_rights
from poolkeeper.services.chores.manifest_trials import Trial, try_out
from poolkeeper.services.context import Context

LEDGER = "manifests"
_SECONDS = 10
_FIELDS_SHOWN = 10
_VALUE_CHARACTERS = 200


def kept_of(cluster: Cluster) -> dict[str, KeptManifest]:
    return {key: KeptManifest.model_validate(kept) for key, kept in cluster.ledger.get(LEDGER, {}).items()}


def propose_manifests(
    context: Context, cluster: Cluster, plane: ControlPlane | None, asked: list[Manifest], prune: bool
) -> Proposal | None:
    if not asked:
        return None
    require_rights(context, "manifests")
    kept, api = kept_of(cluster), document_api(context, cluster) if plane else None
    first = "the first apply makes the role that may try them"
    trials = (
        try_out(api, context.clock, asked, _SECONDS) if api else [Trial(manifest, untried=first) for manifest in asked]
    )
    if invalid := [
        Violation(field=f"manifests[{index}]", message=explained(trial.address, trial.refusal))
        for index, trial in enumerate(trials)
        if trial.refusal and trial.refusal.cause == "invalid"
    ]:
        raise Invalid(invalid)

    # All of them, so that the plan's id does not hang on how far the dry run got.
    proposal = Proposal("manifests", f"Apply {len(asked)} manifests", {"apply": in_order(asked)})
    for trial in trials:
        proposal.changes += _changes(trial, kept.get(trial.address.key))
        if trial.refusal:
            found = Finding(code="ManifestRefused", message=explained(trial.address, trial.refusal))
            # Any other refusal may be for want of an object that the document brings.
            (proposal.blockers if trial.refusal.cause in ("no-right", "unknown-kind") else proposal.warnings).append(
                found
            )
    if untried := [trial for trial in trials if trial.untried]:
        message = (
            f"{len(untried)} manifests have had no dry run yet, such as {untried[0].address}: {untried[0].untried}. "
            "They get one before they are applied."
        )
        proposal.warnings.append(Finding(code="ManifestsNotTried", message=message))
    return proposal if proposal.changes else None


def propose_manifest_removals(
    context: Context, cluster: Cluster, asked: list[Manifest], accounts: list[Manifest]
) -> Proposal | None:
    """`accounts` are the objects of the service accounts that stay."""
    if not (left_out := _left_out(cluster, asked)):
        return None
    require_rights(context, "manifests")
    if doomed := [
        Violation(
            field="manifests", message=f"pruning {kept.address} would delete {Address.of(held)}; keep both, or neither"
        )
        for kept in left_out
        if kept.made and (held := next((one for one in (*asked, *accounts) if kept.address.holds(one)), None))
    ]:
        raise Invalid(doomed)
    payload = {"remove": [kept.address.key for kept in left_out]}
    proposal = Proposal("manifests", f"Remove {len(left_out)} manifests", payload, removes=True)
    for kept in left_out:
        proposal.changes.append(_change(kept.address, "", "applied", None if kept.made else "left as it is"))
        if kept.made and kept.address.kind in FOUNDATIONS:
            message = f"With {kept.address}, Kubernetes deletes every object of it, whoever made them."
            proposal.warnings.append(Finding(code="DeletesOtherObjects", message=message))
    return proposal


def kept_manifests(cluster: Cluster, asked: list[Manifest]) -> list[Finding]:
    """For a document that does not prune."""
    return [
        Finding(code="ManifestNotInDocument", message=f"{kept.address} is not in the document, and is kept.")
        for kept in _left_out(cluster, asked)
    ]


def _left_out(cluster: Cluster, asked: list[Manifest]) -> list[KeptManifest]:
    wanted = {Address.of(manifest).key for manifest in asked}
    others = (kept for key, kept in sorted(kept_of(cluster).items()) if key not in wanted)
    return sorted(others, key=lambda kept: -kept.address.stage)


def _changes(trial: Trial, kept: KeptManifest | None) -> list[Change]:
    address, as_last_time = trial.address, bool(kept and kept.digest == digest_of(trial.manifest))
    if trial.untried or trial.refusal:
        unchanged = as_last_time and not trial.refusal
        return [] if unchanged else [_change(address, "", "applied" if kept else None, "as in the document")]
    if not trial.live:
        return [_change(address, "", None, "created")]
    if not trial.differences:
        return [] if kept and kept.digest else [_change(address, "", "unmanaged", "as in the document")]
    # Or whoever may plan could read any object, by naming it.
    ours = kept and address.kind != "Secret"
    return [
        _change(
            address, path, _short(before) if ours else "(not shown)", _short(after) if ours else "as in the document"
        )
        for path, before, after in trial.differences[:_FIELDS_SHOWN]
    ]


def _change(address: Address, path: str, before: Any, after: Any) -> Change:
    return Change(field=f"manifests[{address}]{path}", before=before, after=after, effect="in-place")


def _short(value: Any) -> Any:
    return shortened(value, _VALUE_CHARACTERS)
