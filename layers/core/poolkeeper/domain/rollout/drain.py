"""What to do with each pod of a node that is being drained."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import Enum, auto

from poolkeeper.domain.inventory.needs import CORDON
from poolkeeper.domain.inventory.reading import Reading
from poolkeeper.domain.inventory.workloads import Budget, Pod
from poolkeeper.domain.pool.options import Drain
from poolkeeper.domain.rollout.engine import NodeLoad
from poolkeeper.domain.rollout.floor import why_eviction_fails_job
from poolkeeper.domain.rollout.journal import Blocker
from poolkeeper.domain.rollout.risks import job_is_waited_for
from poolkeeper.domain.rollout.successors import mode_for, why_no_second_copy
from poolkeeper.domain.selectors import matches, parse_selector

# A kubelet needs a moment past the grace period to report that a pod has stopped.
_STOPPING_SLACK = 30
# And the scheduler needs one to see a cordon.
_BINDING_SLACK = 10
_USUAL_GRACE = 60
_LATEST_TIME = 2**33


class PodAction(Enum):
    STAYS = auto()  # ends with the node
    EVICT = auto()
    DELETE = auto()  # past its budget: forced, or broken by the change that is being rolled back
    LEAVING = auto()
    RETURNED = auto()  # came back despite the cordon; ends with the node once its budget would allow an eviction
    HELD = auto()


@dataclass(frozen=True)
class DrainState:
    options: Drain
    now: float
    cordoned_at: float
    node_ready: bool = True
    overdue: bool = False
    forced: Collection[str] = ()
    undoing: bool = False
    node_is_dead: bool = False  # Repair has found it so for long enough.


def action_for(pod: Pod, drain: DrainState) -> PodAction:
    if not is_drained(pod, drain.options):
        return PodAction.STAYS
    # Its budget counts it as lost already, and might never let it go. Only the instance's end proves it stopped.
    if drain.node_is_dead and not pod.ready:
        return PodAction.STAYS
    forced = str(pod) in drain.forced or (drain.overdue and drain.options.force)
    if pod.gone_by is not None:
        # A node that does not answer never reports its pods stopped; ending the instance stops them.
        late = drain.now > _stops_by(pod, pod.gone_by, drain.options)
        if (not drain.node_ready and (forced or drain.now > pod.gone_by)) or (forced and late):
            return PodAction.STAYS
        return PodAction.HELD if late else PodAction.LEAVING
    # A pod that names its node comes back too, without a toleration.
    slack = 0 if pod.needs.tolerates(CORDON) else _BINDING_SLACK
    if pod.owner and pod.created_at >= int(drain.cordoned_at) + slack:
        return PodAction.STAYS if forced else PodAction.RETURNED
    # A Job's pod may only be in its init containers, and deleting it would use up a retry all the same.
    restartable = pod.owner and pod.owner.kind != "Job"
    broken = restartable and not pod.ready and (pod.has_crashed or not hold_on(pod, drain.options))
    if forced or (drain.undoing and broken):
        return PodAction.DELETE
    return PodAction.HELD if hold_on(pod, drain.options) else PodAction.EVICT


def _stops_by(pod: Pod, gone_by: float, options: Drain) -> float:
    """A usual grace period is always honoured. A longer one counts only as far as `drain.timeout`."""
    if pod.grace_seconds > max(options.timeout, _USUAL_GRACE):
        return gone_by - pod.grace_seconds + options.timeout
    return gone_by + _STOPPING_SLACK


def is_drained(pod: Pod, options: Drain) -> bool:
    return pod.is_workload and matches(parse_selector(options.pod_selector), pod.labels)


def hold_on(pod: Pod, options: Drain) -> tuple[str, str] | None:
    """Why a pod is not evicted even if its budgets allow it, and the remedy."""
    if pod.gone_by is not None:
        if pod.grace_seconds > max(options.timeout, _USUAL_GRACE):
            return f"it is still stopping, and may take {pod.grace_seconds} s", "Let it stop, or raise drain.timeout"
        return "it was deleted but has not stopped", "Look at its finalizers and its kubelet"
    if pod.protected_until == math.inf:
        return "it is annotated not to be disrupted", "Let it finish or remove the annotation"
    if pod.protected_until:
        until = datetime.fromtimestamp(min(pod.protected_until, _LATEST_TIME), UTC)
        return f"it is annotated not to be disrupted until {until:%Y-%m-%d %H:%M} UTC", "Wait, or raise drain.timeout"
    if not pod.owner:
        return "no controller would start it again", "Delete it or name it in forcePods"
    if options.wait_for_jobs and pod.owner.kind == "Job":
        return "its job is still running", "Let it finish or raise drain.timeout"
    return None


def blocker_for(pod: Pod, node: str, budgets: Sequence[Budget], options: Drain, refusal: str = "") -> Blocker:
    covering = [budget for budget in budgets if budget.covers(pod)]
    if held := hold_on(pod, options):
        reason, remedy = held
    elif len(covering) > 1:
        reason = f"budgets {' and '.join(map(str, covering))} both cover it, and Kubernetes evicts no such pod"
        remedy = "Leave one budget that selects it"
    elif covering and (not covering[0].allowed or not refusal):
        budget = covering[0]
        reason = (
            f"budget {budget} needs {budget.required} of {budget.expected} replicas Ready, and has {budget.healthy}"
        )
        unready = "Mend the replicas that are not Ready, or give those that are Pending a node"
        remedy = "Add a replica or relax the budget" if budget.never_opens else unready
    else:
        reason, remedy = f"the eviction was refused: {refusal[:300]}", "Remove what refuses it"
    return pod_blocker(pod, node, reason, remedy, covering)


def pod_blocker(pod: Pod, node: str, reason: str, remedy: str, budgets: Sequence[Budget] = ()) -> Blocker:
    owner, names = str(pod.owner) if pod.owner else None, [str(budget) for budget in budgets]
    return Blocker(node=node, pod=str(pod), owner=owner, budgets=names, reason=reason[:600], remedy=remedy)


def will_block(pod: Pod, reading: Reading, options: Drain) -> Blocker | None:
    """What would keep the pod on its node for as long as nothing changes."""
    if not is_drained(pod, options) or pod.gone_by is not None:
        return None
    if pod.owner and pod.owner.kind == "Job" and (why := why_eviction_fails_job(pod, reading.workload(pod))):
        return pod_blocker(pod, pod.node or "", *job_is_waited_for(why))
    covering = reading.budgets_covering(pod)
    shut = any(budget.never_opens for budget in covering)
    if shut and mode_for(pod, options) == "always":
        shut = bool(why_no_second_copy(pod, reading.workload(pod), reading, options))
    blocks = hold_on(pod, options) or len(covering) > 1 or shut
    return blocker_for(pod, pod.node or "", covering, options) if blocks else None


def load_of(pods: Iterable[Pod], reading: Reading, options: Drain, forced: Collection[str] = ()) -> NodeLoad:
    moved = [pod for pod in pods if is_drained(pod, options)]
    volumes = (reading.volumes.get(claim) for pod in moved for claim in pod.claims)
    return NodeLoad(
        pods=len(moved),
        pinned=any(volume and all(volume.node_selectors) for volume in volumes),
        blocked=any(will_block(pod, reading, options) for pod in moved if str(pod) not in forced),
    )
