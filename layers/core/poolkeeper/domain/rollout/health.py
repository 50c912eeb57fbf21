"""Whether a workload whose pods were moved has as many Ready pods again as it had."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from poolkeeper.domain.inventory.workloads import Pod
from poolkeeper.domain.rollout.journal import MovedWorkload

# If no successor has appeared by then, a workload without a replica count wants none.
_SUCCESSOR_GRACE = 20


@dataclass(frozen=True)
class Recovery:
    healthy_since: float | None = None
    starting: bool = False  # A successor has a node, and is not Ready yet.
    unschedulable: bool = False
    failure: str | None = None  # It has not recovered in time, and our nodes are the cause.
    excused: bool = False  # It has not recovered in time, for a cause that is not ours.
    settled: bool = False  # It is healthy, and none of its pods is still trying to become Ready.


@dataclass(frozen=True)
class Judge:
    now: float
    began: float  # When the timers last restarted.
    timeout: int
    leaving: Collection[str]  # The nodes that are being drained.
    ours: Collection[str]  # The nodes with the configuration that is on trial.
    soaking: bool = False
    nodes_are_coming: bool = False
    accepts_pending: bool = False  # The request has accepted that pods are left without a node.

    def recovery(self, watch: MovedWorkload, owner: str, replicas: int | None, pods: Sequence[Pod]) -> Recovery:
        """`pods` are all of the workload's. Only those of the `owner` that we moved can be held against us."""
        active = [pod for pod in pods if pod.active and not pod.detachment]
        own = (pod for pod in active if pod.owner and pod.owner.uid == owner and pod.node not in self.leaving)
        successors = [pod for pod in own if pod.created_at >= int(watch.since)]
        unready = [pod for pod in successors if not pod.ready]
        if any(pod.node in self.leaving and not pod.finished and (pod.gone_by or pod.detachment) for pod in pods):
            watch.last_seen_leaving = self.now
        if self.nodes_are_coming and not all(pod.node for pod in unready):
            watch.last_seen_leaving = self.now
        waited = self.now - max(watch.last_seen_leaving, self.began)
        # Successors that keep being replaced are each young, so the workload as a whole has a deadline too.
        overdue = waited > 2 * self.timeout
        lacks = sum(pod.ready for pod in active) < watch.had(len(active) if replicas is None else replicas)
        if self.accepts_pending and not self.nodes_are_coming and unready and all(p.unschedulable for p in unready):
            return Recovery(excused=True)
        for pod in successors:
            matters = not watch.lacking if pod.ready else lacks
            if matters and (self._is_late(pod) or (overdue and not pod.ready)) and self._is_our_fault(pod):
                where = f"on {pod.node}" if pod.node else "unscheduled"
                trouble = pod.trouble or "it keeps losing readiness"
                failure = f"pod {pod} ({watch.owner}, {where}) was not healthy within {self.timeout} s: {trouble}"
                return Recovery(failure=failure)
        if successors and not self.soaking:
            # A pod that has been Ready has passed; a later blip of it, hours into a roll, is not the roll's doing.
            watch.since = min((p.created_at for p in unready), default=max(p.created_at for p in successors) + 1)
        if lacks and not overdue and (in_time := [pod for pod in unready if not self._is_late(pod)]):
            return Recovery(starting=any(pod.node for pod in in_time), unschedulable=not all(p.node for p in in_time))
        if lacks:
            return Recovery(excused=bool(unready) or waited > self.timeout)
        if replicas is None and len(active) < (watch.replicas or 0) and waited <= _SUCCESSOR_GRACE:
            return Recovery()
        healthy_since = max((pod.ready_since or 0 for pod in successors), default=min(watch.since, self.now))
        return Recovery(healthy_since=healthy_since, settled=not unready)

    def _is_late(self, pod: Pod) -> bool:
        if not pod.node and self.nodes_are_coming:
            return False
        # In a soak, turning Ready only after the deadline is how a pod looks that crashes between two of our looks.
        healthy_at = self.now if pod.ready_since is None else pod.ready_since if self.soaking else 0
        return healthy_at > max(pod.created_at + 1, pod.bound_at + 1, self.began) + self.timeout

    def _is_our_fault(self, pod: Pod) -> bool:
        return pod.node in self.ours if pod.node else not self.accepts_pending
