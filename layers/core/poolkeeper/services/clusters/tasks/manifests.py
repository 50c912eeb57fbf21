"""Planning, applying and pruning a document's manifests."""

import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

from poolkeeper.domain.clock import Clock
from poolkeeper.domain.cluster.manifests import FOUNDATIONS, Address, KeptManifest, Manifest, differences, rests_on
from poolkeeper.domain.cluster.records import Cluster
from poolkeeper.domain.errors import Finding, Invalid, OperationFailed, Unreachable
from poolkeeper.domain.ids import digest
from poolkeeper.domain.inventory.needs import Needs
from poolkeeper.domain.operation.cluster import ManifestsState
from poolkeeper.domain.parsing import Document
from poolkeeper.domain.plan.plan import Change, shortened
from poolkeeper.domain.plan.tasks import Proposal
from poolkeeper.domain.pool.facts import ControlPlane
from poolkeeper.kube.api import KubeApi
from poolkeeper.kube.applier import Applier, Refused
from poolkeeper.kube.cluster import in_parallel
from poolkeeper.kube.contents import why_not_empty
from poolkeeper.kube.needs import read_needs
from poolkeeper.services.clusters.tasks import document_access
from poolkeeper.services.context import Context
from poolkeeper.services.execution.run import AT_ONCE, Outcome, TaskRun

T = TypeVar("T")

_STEP_SECONDS = 20
_BATCH = 20
_DELETION_SECONDS = 600
_PLANNING_SECONDS = 10
_FIELDS_SHOWN = 10
_VALUE_CHARACTERS = 200
MANAGER = "poolkeeper-manifests"


@dataclass
class Trial:
    """The API server's dry run of one manifest."""

    manifest: Manifest
    live: Manifest | None = None
    outcome: Manifest | None = None
    differences: list[tuple[str, Any, Any]] = field(default_factory=list)
    refusal: Refused | None = None
    untried: str = ""  # why it has no verdict

    @property
    def address(self) -> Address:
        return Address.of(self.manifest)

    @property
    def changes(self) -> bool:
        return bool(self.refusal or not self.live or self.differences)


def work_manifests(run: TaskRun, payload: Document) -> Outcome | None:
    if isinstance(api := document_access.open_access(run), Outcome):
        return api
    if "remove" in payload:
        return _remove(run, api, payload["remove"])
    everything: list[Manifest] = payload["apply"]
    foundations = [manifest for manifest in everything if manifest["kind"] in FOUNDATIONS]
    rest = [manifest for manifest in everything if manifest["kind"] not in FOUNDATIONS]
    # What rests on a new namespace or definition can only be tried once that is there.
    passes = [(_try, everything), (_apply, foundations), (_try, rest if foundations else []), (_apply, rest)]
    state = run.operation.state_as(ManifestsState)
    while state.passes_done < len(passes):
        step, manifests = passes[state.passes_done]
        if manifests:
            step(run, api, manifests, foundations)
        if state.applied >= len(manifests):
            state.passes_done, state.applied = state.passes_done + 1, 0
        if manifests:
            return AT_ONCE
    return None


def _try(run: TaskRun, api: KubeApi, manifests: list[Manifest], foundations: list[Manifest]) -> None:
    trials = try_out(api, run.context.clock, manifests, _STEP_SECONDS)
    for trial in trials:
        if not (refusal := trial.refusal) or refusal.cause in ("passing", "other"):
            continue
        definitions = (base for base in foundations if base["kind"] != "Namespace")
        if refusal.cause == "unknown-kind" and any(rests_on(trial.manifest, base) for base in definitions):
            raise Unreachable(f"the definition of {trial.address.kind} is not served yet")
        raise document_access.failure(run.context, trial.address, refusal)
    if waiting := [t for t in trials if t.untried and not any(rests_on(t.manifest, base) for base in foundations)]:
        raise Unreachable(f"{waiting[0].address} could not be tried: {waiting[0].untried}")
    run.operation.state_as(ManifestsState).applied = len(manifests)


def _apply(run: TaskRun, api: KubeApi, manifests: list[Manifest], _: list[Manifest]) -> None:
    applier, state = Applier(api, MANAGER), run.operation.state_as(ManifestsState)
    batch = [(Address.of(manifest), manifest) for manifest in manifests[state.applied :][:_BATCH]]
    kept = run.cluster.applied.manifests
    address = batch[0][0]
    try:
        # Who made an object is stored before it is made, as afterwards nothing tells.
        for address, _manifest in batch:
            earlier = kept.get(address.key) or KeptManifest(address=address)
            made = earlier.made or not applier.get(address)
            kept[address.key] = KeptManifest(address=address, uid=earlier.uid, made=made)
        run.save(run.cluster)
        for address, manifest in _in_time(run, batch):
            uid = applier.apply(applier.keeping_replicas(manifest, applier.get(address)))["metadata"]["uid"]
            kept[address.key].digest, kept[address.key].uid = _digest_of(manifest), uid
            state.applied += 1
    except Refused as refusal:
        run.save(run.cluster)
        raise document_access.failure(run.context, address, refusal) from None
    run.operation.status_message = f"Applied {state.applied} of {len(manifests)} manifests"
    run.save(run.cluster)


def _remove(run: TaskRun, api: KubeApi, keys: list[str]) -> Outcome | None:
    """A stage at a time, so that an operator outlives the objects that it must finalize."""
    kept, applier = run.cluster.applied.manifests, Applier(api, MANAGER)
    if not (left := [kept[key] for key in keys if key in kept]):
        return None
    staying = {(one.address.group, one.address.kind, one.address.name) for key, one in kept.items() if key not in keys}
    lingering = []
    for one in _in_time(run, [one for one in left if one.address.stage == left[0].address.stage]):
        address = one.address
        try:
            # The same object, if only a namespace that it cannot have was taken out of its manifest.
            renamed = not applier.is_namespaced(address) and (address.group, address.kind, address.name) in staying
            live = applier.get(address) if one.made and not renamed else None
            ours = bool(live and applier.has_applied(live, one.uid))
            # All else that this prune removes has gone by now, so whatever is left is someone else's.
            reason = _why_kept(api, live, (), run.now + _STEP_SECONDS) if live and ours else None
            ours = ours and not reason
            if live and ours:
                run.recheck()
                applier.delete(address, live)
                if applier.get(address):
                    lingering.append(address)
                    continue
        except Refused as refusal:
            raise document_access.failure(run.context, address, refusal) from None
        del kept[address.key]
        gone = one.made and not renamed and (ours or not live)
        run.note(
            "ManifestRemoved",
            f"{address} is {'gone' if gone else 'left as it is'}{f', because {reason}' if reason else ''}",
        )
    since = run.operation.waiting_since.setdefault(f"deletion stage {left[0].address.stage}", run.now)
    run.operation.status_message = f"Waiting for {lingering[0]} to go" if lingering else "Removing manifests"
    run.save(run.cluster)
    if lingering and run.now > since + _DELETION_SECONDS:
        remedy = "Look at its finalizers, and prune again"
        raise OperationFailed(f"{lingering[0]} was deleted, but is still there. {remedy}.")
    return run.poll(run.context.settings.node_poll_seconds if lingering else 0)


def _why_kept(api: KubeApi, live: Manifest, going: Collection[str], deadline: float) -> str | None:
    """Kubernetes deletes all that is in a namespace or of a definition, whoever made it."""
    if live["kind"] not in FOUNDATIONS or "deletionTimestamp" in live["metadata"]:
        return None
    try:
        return why_not_empty(api, live, lambda address: address.key in going, deadline)
    except Unreachable as error:
        # One broken aggregated API is enough, and must not fail every prune.
        return f"what it holds could not be listed ({error})"


def _in_time(run: TaskRun, items: Sequence[T]) -> Iterator[T]:
    deadline = run.now + _STEP_SECONDS
    for item in items:
        yield item
        if run.now > deadline:
            return


def propose_manifests(
    context: Context, cluster: Cluster, plane: ControlPlane | None, asked: list[Manifest]
) -> Proposal | None:
    if not asked:
        return None
    document_access.require_rights(context, "manifests")
    kept, api = cluster.applied.manifests, document_access.document_api(context, cluster) if plane else None
    if api:
        trials = try_out(api, context.clock, asked, _PLANNING_SECONDS)
    else:
        trials = [Trial(manifest, untried="the first apply makes the role that may try them") for manifest in asked]
    Invalid.raise_for(
        (f"manifests[{index}]", document_access.explained(trial.address, trial.refusal))
        for index, trial in enumerate(trials)
        if trial.refusal and trial.refusal.cause == "invalid"
    )

    # The payload has every manifest, so that the plan's id does not depend on how far the dry run got.
    proposal = Proposal("manifests", f"Apply {len(asked)} manifests", {"apply": in_order(asked)})
    for trial in trials:
        proposal.changes += (changes := _changes(trial, kept.get(trial.address.key)))
        if changes and (needs := _needs_of_pods(trial)):
            proposal.rewrites[trial.address.as_workload] = needs
        if trial.refusal:
            found = Finding(code="ManifestRefused", message=document_access.explained(trial.address, trial.refusal))
            # Any other refusal may be for want of an object that the document brings.
            blocks = trial.refusal.cause in ("no-right", "unknown-kind")
            (proposal.blockers if blocks else proposal.warnings).append(found)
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
    document_access.require_rights(context, "manifests")
    Invalid.raise_for(
        ("manifests", f"pruning {kept.address} would delete {Address.of(held)}; keep both, or neither")
        for kept in left_out
        if kept.made and (held := next((one for one in (*asked, *accounts) if kept.address.holds(one)), None))
    )
    payload = {"remove": [kept.address.key for kept in left_out]}
    proposal = Proposal("manifests", f"Remove {len(left_out)} manifests", payload, removes=True)
    api, deadline = document_access.document_api(context, cluster), context.clock.now() + _PLANNING_SECONDS
    going = {kept.address.key for kept in left_out if kept.made}
    for kept in left_out:
        address, reason = kept.address, None
        if api and kept.made and address.kind in FOUNDATIONS:
            with suppress(Refused, Unreachable):  # It is looked at again before it is deleted.
                live = Applier(api, MANAGER).get(address)
                reason = _why_kept(api, live, going, deadline) if live else None
        if reason:
            proposal.warnings.append(Finding(code="ManifestKept", message=f"{address} stays, because {reason}."))
        if kept.made and not reason:
            proposal.changes.append(
                Change(field=f"manifests[{address}]", before="applied", after=None, effect="delete")
            )
            proposal.rewrites[address.as_workload] = None
        else:
            proposal.changes.append(_change(address, "", "applied", "left as it is"))
    return proposal


def kept_manifests(cluster: Cluster, asked: list[Manifest]) -> list[Finding]:
    """Warns of the manifests that a document leaves out but does not prune."""
    messages = (f"{kept.address} is not in the document, and is kept." for kept in _left_out(cluster, asked))
    return [Finding(code="ManifestNotInDocument", message=message) for message in messages]


def _left_out(cluster: Cluster, asked: list[Manifest]) -> list[KeptManifest]:
    wanted = {Address.of(manifest).key for manifest in asked}
    others = (kept for key, kept in sorted(cluster.applied.manifests.items()) if key not in wanted)
    return sorted(others, key=lambda kept: -kept.address.stage)


def _changes(trial: Trial, kept: KeptManifest | None) -> list[Change]:
    address, as_last_time = trial.address, bool(kept and kept.digest == _digest_of(trial.manifest))
    if trial.untried or trial.refusal:
        unchanged = as_last_time and not trial.refusal
        return [] if unchanged else [_change(address, "", "applied" if kept else None, "as in the document")]
    if not trial.live:
        return [_change(address, "", None, "created")]
    if not trial.differences:
        return [] if kept and kept.digest else [_change(address, "", "unmanaged", "as in the document")]
    # Values are shown only of our own objects, or whoever may plan could read any object by naming it.
    shown = trial.differences[:_FIELDS_SHOWN]
    if not kept or address.kind == "Secret":
        return [_change(address, path, "(not shown)", "as in the document") for path, _, _ in shown]
    return [_change(address, path, *(shortened(value, _VALUE_CHARACTERS) for value in pair)) for path, *pair in shown]


def _needs_of_pods(trial: Trial) -> Needs | None:
    """Only the API server's own result is known to be well formed."""
    if not trial.outcome or trial.address.group not in ("apps", "batch"):
        return None
    spec = trial.outcome.get("spec", {})
    template = spec.get("jobTemplate", {}).get("spec", spec).get("template")
    return read_needs(template["spec"], trial.address.namespace, {}) if template else None


def _change(address: Address, path: str, before: Any, after: Any) -> Change:
    return Change(field=f"manifests[{address}]{path}", before=before, after=after, effect="in-place")


def try_out(api: KubeApi, clock: Clock, manifests: list[Manifest], seconds: float) -> list[Trial]:
    """Dry-runs each manifest. Nothing is stored, so what needs a new namespace or CRD cannot be tried."""
    applier, deadline = Applier(api, MANAGER), clock.now() + seconds
    trials = [Trial(manifest) for manifest in manifests]
    foundations = [trial for trial in trials if trial.address.kind in FOUNDATIONS]
    unreachable: list[str] = []

    def attempt(trial: Trial) -> None:
        if trial.untried:
            return
        if unreachable or clock.now() > deadline:
            trial.untried = unreachable[0] if unreachable else "there was no time left"
            return
        try:
            trial.live = applier.get(trial.address)
            trial.outcome = applier.apply(applier.keeping_replicas(trial.manifest, trial.live), dry_run=True)
            trial.differences = differences(trial.live, trial.outcome) if trial.live else []
        except Refused as refusal:
            trial.refusal = refusal
        except Unreachable as error:
            trial.untried = str(error)
            unreachable.append(trial.untried)

    in_parallel(attempt, foundations)
    coming = [one for one in foundations if not one.live or (one.changes and one.address.kind != "Namespace")]
    rest = [trial for trial in trials if trial.address.kind not in FOUNDATIONS]
    for trial in rest:
        if base := next((one for one in coming if rests_on(trial.manifest, one.manifest)), None):
            trial.untried = f"{base.address} comes first"
    in_parallel(attempt, rest)
    return trials


def _digest_of(manifest: Manifest) -> str:
    return digest(json.dumps(manifest, sort_keys=True), 16)


def in_order(manifests: Iterable[Manifest]) -> list[Manifest]:
    return sorted(manifests, key=lambda manifest: Address.of(manifest).stage)
