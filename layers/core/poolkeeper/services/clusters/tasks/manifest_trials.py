"""The API server's dry run of a document's manifests."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from poolkeeper.domain.clock import Clock
from poolkeeper.domain.cluster.manifests import FOUNDATIONS, Address, Manifest, differences, rests_on
from poolkeeper.domain.errors import Unreachable
from poolkeeper.kube.api import CONNECTIONS, KubeApi
from poolkeeper.kube.applier import Applier, Refused

MANAGER = "poolkeeper-manifests"


@dataclass
class Trial:
    manifest: Manifest
    live: Manifest | None = None
    differences: list[tuple[str, Any, Any]] = field(default_factory=list)
    refusal: Refused | None = None
    untried: str = ""  # why it has no verdict

    @property
    def address(self) -> Address:
        return Address.of(self.manifest)

    @property
    def changes(self) -> bool:
        return bool(self.refusal or not self.live or self.differences)


def try_out(api: KubeApi, clock: Clock, manifests: list[Manifest], seconds: float) -> list[Trial]:
    """In their given order. Nothing is stored, so what rests on a new namespace or definition cannot be tried."""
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
            outcome = applier.apply(trial.manifest, dry_run=True)
            trial.differences = differences(trial.live, outcome) if trial.live else []
        except Refused as refusal:
            trial.refusal = refusal
        except Unreachable as error:
            trial.untried = str(error)
            unreachable.append(trial.untried)

    with ThreadPoolExecutor(CONNECTIONS) as threads:
        list(threads.map(attempt, foundations))
        coming = [one for one in foundations if not one.live or (one.changes and one.address.kind != "Namespace")]
        rest = [trial for trial in trials if trial.address.kind not in FOUNDATIONS]
        for trial in rest:
            if base := next((one for one in coming if rests_on(trial.manifest, one.manifest)), None):
                trial.untried = f"{base.address} comes first"
        list(threads.map(attempt, rest))
    return trials
