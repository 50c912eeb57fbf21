"""One step of a chore: work on the cluster itself."""

from collections.abc import Callable
from typing import Any

from poolkeeper.services.clusters.tasks import (
    addons,
    control_plane,
    decommission,
    eksctl_stacks,
    manifests,
    service_accounts,
    version,
)
from poolkeeper.services.execution.run import Outcome, Run
from poolkeeper.services.pools.stacks import release_slot
from poolkeeper.store.payloads import read_payloads

_WORK: dict[str, Callable[[Run, dict[str, Any]], Outcome | None]] = {
    "control-plane": control_plane.work_control_plane,
    "version": version.work_version,
    "addons": addons.work_addons,
    "service-accounts": service_accounts.work_service_accounts,
    "oidc-provider": service_accounts.work_oidc_provider,
    "manifests": manifests.work_manifests,
    "load-balancers": decommission.work_load_balancers,
    "eksctl-stacks": eksctl_stacks.work_eksctl_stacks,
    "identity": decommission.work_identity,
    "remove-control-plane": control_plane.work_remove_control_plane,
    "volumes": decommission.work_volumes,
}


def advance_chore(run: Run) -> Outcome:
    operation, outcome = run.operation, None
    if not operation.ending:
        assert operation.parent and operation.task
        payload = read_payloads(run.context.store.table, operation.parent)[operation.task]
        outcome = _WORK[operation.type](run, payload)
    if outcome is None:
        release_slot(run)
    run.save()
    return outcome or Outcome(next="done")
