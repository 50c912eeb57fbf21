"""Which pods have their successor started first, and for which a second copy would be unsafe or could not start."""

from poolkeeper.domain.inventory.reading import Reading
from poolkeeper.domain.inventory.workloads import SUCCESSOR_FIRST, TEMPLATE_HASH, Pod, Workload
from poolkeeper.domain.pool.options import Drain, SuccessorFirst
from poolkeeper.domain.selectors import matches


def mode_for(pod: Pod, options: Drain) -> SuccessorFirst:
    return options.successor_first if pod.successor_first is None else "always" if pod.successor_first else "never"


def why_no_second_copy(pod: Pod, workload: Workload, reading: Reading, options: Drain) -> tuple[str, str] | None:
    """The reason and the remedy. Whether a node has room for the copy is for the placement to say."""
    replica = "Add a replica"
    if workload.controller.kind != "Deployment" or TEMPLATE_HASH not in pod.labels:
        return f"a {workload.controller.kind} cannot start a pod's successor first", replica
    if mode_for(pod, options) == "never":
        return "starting its successor first is turned off", f"{replica}, or leave successorFirst at its default"
    if not workload.max_surge and not pod.successor_first:
        remedy = f'{replica}, or annotate its pods with {SUCCESSOR_FIRST}: "true" if two copies may run'
        return "its own releases never run an extra copy", remedy
    for claim in pod.claims:
        if (volume := reading.volumes.get(claim)) and volume.single_writer:
            return f"only one node can mount its claim {claim}", "Move it at a quiet time, or use a shared volume"
    services = reading.services_selecting(pod.namespace, TEMPLATE_HASH)
    by_hash = [f"Service {name}" for name, selector in services.items() if matches(selector, pod.labels)]
    budgets = reading.budgets_covering(pod)
    by_hash += [f"budget {b}" for b in budgets if any(r.key == TEMPLATE_HASH for r in b.selector or ())]
    if by_hash:
        return f"{by_hash[0]} selects it by {TEMPLATE_HASH}", f"{replica}, or select it by other labels"
    for quota in reading.quotas(pod.namespace):
        if lacking := quota.lacks(pod.needs):
            return f"quota {quota.name} has too little {lacking} for a second copy", "Raise the quota"
    if workload.cannot_create_pods:
        return "its ReplicaSet cannot create pods now", "Look at its ReplicaFailure condition"
    if not reading.may_detach:
        return "the cluster does not let Poolkeeper patch pods", f"{replica}, or register it with successorFirst"
    return None
