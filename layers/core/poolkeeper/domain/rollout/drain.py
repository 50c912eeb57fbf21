"""What to do with each pod of a node that is being drained."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from poolkeeper.domain.inventory.workloads import CORDON, Budget, Pod
from poolkeeper.domain.pool.options import Drain
from poolkeeper.domain.rollout.journal import Blocker
from poolkeeper.domain.selectors import matches, parse_selector

# A kubelet needs a moment past the grace period to report that a pod has stopped.
_STOPPING_SLACK = 30
# And the scheduler needs one to see a cordon.
_BINDING_SLACK = 10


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


def action_for(pod: Pod, drain: DrainState) -> PodAction:
    if not is_drained(pod, drain.options):
        return PodAction.STAYS
    forced = str(pod) in drain.forced or (drain.overdue and drain.options.force)
    if pod.gone_by is not None:
        # A node that does not answer never reports its pods stopped; ending the instance stops them.
        if (not drain.node_ready and drain.now > pod.gone_by) or (forced and drain.now > pod.gone_by + _STOPPING_SLACK):
            return PodAction.STAYS
        return PodAction.HELD if drain.now > pod.gone_by + _STOPPING_SLACK else PodAction.LEAVING
    # A pod that names its node comes back too, without a toleration.
    slack = 0 if pod.needs.tolerates(CORDON) else _BINDING_SLACK
    if pod.owner and pod.created_at >= int(drain.cordoned_at) + slack:
        return PodAction.STAYS if forced else PodAction.RETURNED
    broken = pod.owner and not pod.ready and (pod.has_crashed or not hold_on(pod, drain.options))
    if forced or (drain.undoing and broken):
        return PodAction.DELETE
    return PodAction.HELD if hold_on(pod, drain.options) else PodAction.EVICT


def is_drained(pod: Pod, options: Drain) -> bool:
    return pod.is_workload and matches(parse_selector(options.pod_selector), pod.labels)


def hold_on(pod: Pod, options: Drain) -> tuple[str, str] | None:
    """Why a pod is not evicted even if its budgets allow it, and the remedy."""
    if pod.gone_by is not None:
        return "it was deleted but has not stopped", "Look at its finalizers and its kubelet"
    if pod.do_not_disrupt:
        return "it is annotated not to be disrupted", "Let it finish or remove the annotation"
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
            f"budget {budget} needs {budget.required} of {budget.expected} replicas, and {budget.healthy} are Ready"
        )
        unready = "Mend the replicas that are not Ready, or give those that are Pending a node"
        remedy = "Add a replica or relax the budget" if budget.never_opens else unready
    else:
        reason, remedy = f"the eviction was refused: {refusal[:300]}", "Remove what refuses it"
    return Blocker(
        node=node,
        pod=str(pod),
        owner=str(pod.owner) if pod.owner else None,
        budgets=[str(budget) for budget in covering],
        reason=reason,
        remedy=remedy,
    )


def will_block(pod: Pod, budgets: Sequence[Budget], options: Drain) -> bool:
    if not is_drained(pod, options) or pod.gone_by is not None:
        return False
    covering = [budget for budget in budgets if budget.covers(pod)]
    return bool(hold_on(pod, options)) or len(covering) > 1 or any(budget.never_opens for budget in covering)
