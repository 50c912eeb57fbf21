"""The words for each way in which a workload can notice a move. A plan and a finished operation use the same."""

from poolkeeper.domain.inventory.workloads import Pod, Workload
from poolkeeper.domain.placement.placement import Place
from poolkeeper.domain.rollout.floor import doubt_about
from poolkeeper.domain.rollout.outcomes import WorkloadAtRisk, WorkloadOutcome


def risk(workload: Workload, outcome: WorkloadOutcome, reason: str, remedy: str) -> WorkloadAtRisk:
    sentence = f"{reason[:1].upper()}{reason[1:400]}."
    return WorkloadAtRisk(workload=str(workload), outcome=outcome, reason=sentence, remedy=f"{remedy}.")


def usual_risk(pod: Pod, workload: Workload) -> WorkloadAtRisk | None:
    """What remains when the pod has a place, and its workload keeps its floor."""
    if workload.job:
        remedy = "Set drain.waitForJobs to let it finish"
        return risk(workload, "interrupted", "a running pod is evicted, and the Job starts it again", remedy)
    if doubt := doubt_about(pod, workload):
        return risk(workload, "unknown", f"its pods move one at a time, because {doubt}", "Watch it as it moves")
    return None


def last_pod_stops(workload: Workload, obstacle: tuple[str, str] | None) -> WorkloadAtRisk:
    why, remedy = obstacle or ("a second copy has no place beside it", "Add a replica, or room for one")
    outcome: WorkloadOutcome = "downtime" if workload.understood else "unknown"
    return risk(workload, outcome, f"its last Ready pod stops before the next one starts, because {why}", remedy)


def no_place(place: Place) -> tuple[str, str]:
    remedy = "Give it a node that it fits, or name it in forcePods"
    return f"its successor would have nowhere to run: {place.why_none}", remedy


def stranded(workload: Workload, place: Place) -> WorkloadAtRisk:
    reason = f"a pod has nowhere to run, unless an autoscaler adds a node: {place.why_none}"
    return risk(workload, "downtime", reason, "Give it a node that it fits")


def job_is_waited_for(why: str) -> tuple[str, str]:
    return f"an eviction would fail its Job for good, because {why}", "Let it finish, or raise drain.jobTimeout"


def forced_out(workload: Workload, why: str) -> WorkloadAtRisk:
    reason = f"a pod is removed without regard to its floor or its place, because {why}"
    return risk(workload, "interrupted" if workload.job else "downtime", reason, "Check that it has recovered")
