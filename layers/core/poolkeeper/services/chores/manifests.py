"""Applying and pruning a document's manifests."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

from poolkeeper.domain.errors import OperationFailed, Unreachable
from poolkeeper.domain.manifests import FOUNDATIONS, Address, KeptManifest, Manifest, digest_of, rests_on
from poolkeeper.kube.api import KubeApi
from poolkeeper.kube.applier import Applier, Refused
from poolkeeper.services.chores.document_access import failure, open_access
from poolkeeper.services.chores.manifest_plans import LEDGER, kept_of
from poolkeeper.services.chores.manifest_trials import MANAGER, try_out
from poolkeeper.services.steps.run import Outcome, Run

T = TypeVar("T")

_STEP_SECONDS = 20
_BATCH = 20
_DELETION_SECONDS = 600


def work_manifests(run: Run, payload: dict[str, Any]) -> Outcome | None:
    if isinstance(api := open_access(run), Outcome):
        return api
    if "remove" in payload:
        return _remove(run, Applier(api, MANAGER), payload["remove"])
    everything: list[Manifest] = payload["apply"]
    foundations = [manifest for manifest in everything if manifest["kind"] in FOUNDATIONS]
    rest = [manifest for manifest in everything if manifest["kind"] not in FOUNDATIONS]
    # What rests on a new namespace or definition can only be tried once that is there.
    stages = [(_try, everything), (_apply, foundations), (_try, rest if foundations else []), (_apply, rest)]
    memo = run.operation.memo
    while (stage := memo.get("stage", 0)) < len(stages):
        step, manifests = stages[stage]
        if manifests:
            step(run, api, manifests, foundations)
        if memo.get("next", 0) >= len(manifests):
            memo["stage"], memo["next"] = stage + 1, 0
        if manifests:
            return Outcome(next="working")
    return None


def _try(run: Run, api: KubeApi, manifests: list[Manifest], foundations: list[Manifest]) -> None:
    trials = try_out(api, run.context.clock, manifests, _STEP_SECONDS)
    for trial in trials:
        if not (refusal := trial.refusal) or refusal.cause in ("passing", "other"):
            continue
        definitions = (base for base in foundations if base["kind"] != "Namespace")
        if refusal.cause == "unknown-kind" and any(rests_on(trial.manifest, base) for base in definitions):
            raise Unreachable(f"the definition of {trial.address.kind} is not served yet")
        raise failure(run.context, trial.address, refusal)
    if waiting := [t for t in trials if t.untried and not any(rests_on(t.manifest, base) for base in foundations)]:
        raise Unreachable(f"{waiting[0].address} could not be tried: {waiting[0].untried}")
    run.operation.memo["next"] = len(manifests)


def _apply(run: Run, api: KubeApi, manifests: list[Manifest], _: list[Manifest]) -> None:
    applier, memo = Applier(api, MANAGER), run.operation.memo
    batch = [(Address.of(manifest), manifest) for manifest in manifests[memo.get("next", 0) :][:_BATCH]]
    kept, ledger = kept_of(run.cluster), run.cluster.ledger.setdefault(LEDGER, {})
    address = batch[0][0]
    try:
        # Who made an object is stored before it is made, as afterwards nothing tells.
        for address, _manifest in batch:
            earlier = kept.get(address.key) or KeptManifest(address=address)
            made = earlier.made or not applier.get(address)
            kept[address.key] = KeptManifest(address=address, uid=earlier.uid, made=made)
            ledger[address.key] = kept[address.key].wire()
        run.save(run.cluster)
        for address, manifest in _in_time(run, batch):
            uid = applier.apply(manifest)["metadata"]["uid"]
            ledger[address.key] |= {"digest": digest_of(manifest), "uid": uid}
            memo["next"] = memo.get("next", 0) + 1
    except Refused as refusal:
        run.save(run.cluster)
        raise failure(run.context, address, refusal) from None
    run.operation.status_message = f"Applied {memo['next']} of {len(manifests)} manifests"
    run.save(run.cluster)


def _remove(run: Run, applier: Applier, keys: list[str]) -> Outcome | None:
    """A stage at a time, so that an operator outlives the objects that it must finalize."""
    kept = kept_of(run.cluster)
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
            if live and ours:
                run.recheck()
                applier.delete(address, live)
                if applier.get(address):
                    lingering.append(address)
                    continue
        except Refused as refusal:
            raise failure(run.context, address, refusal) from None
        del run.cluster.ledger[LEDGER][address.key]
        gone = one.made and not renamed and (ours or not live)
        run.note("ManifestRemoved", f"{address} is {'gone' if gone else 'left as it is'}")
    since = run.operation.memo.setdefault(f"deleting{left[0].address.stage}", run.now)
    run.operation.status_message = f"Waiting for {lingering[0]} to go" if lingering else "Removing manifests"
    run.save(run.cluster)
    if lingering and run.now > since + _DELETION_SECONDS:
        raise OperationFailed(
            f"{lingering[0]} was deleted, but is still there. Look at its finalizers, and prune again."
        )
    return Outcome(next="working", seconds=run.context.settings.node_poll_seconds if lingering else 0)


def _in_time(run: Run, items: Sequence[T]) -> Iterator[T]:
    deadline = run.now + _STEP_SECONDS
    for item in items:
        yield item
        if run.now > deadline:
            return
