"""Whether a pod that is to be evicted may go now: its workload keeps its floor, and its successor has a place."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from poolkeeper.domain.inventory.reading import Reading
from poolkeeper.domain.inventory.workloads import (
    SUCCESSOR_FIRST,
    TEMPLATE_HASH,
    Budget,
    Detachment,
    KubeNode,
    Pod,
    Workload,
)
from poolkeeper.domain.names import POOL_LABEL
from poolkeeper.domain.placement.filters import demands_of
from poolkeeper.domain.placement.placement import Place, Placement, successor_of
from poolkeeper.domain.placement.reservations import Reservations
from poolkeeper.domain.pool.options import Options
from poolkeeper.domain.rollout.floor import Tally, allowance, count, why_eviction_fails_job, why_not_recreated
from poolkeeper.domain.rollout.journal import MovedWorkload
from poolkeeper.domain.rollout.outcomes import WorkloadAtRisk
from poolkeeper.domain.rollout.risks import job_is_waited_for, last_pod_stops, no_place, stranded, usual_risk
from poolkeeper.domain.rollout.successors import mode_for, why_no_second_copy
from poolkeeper.domain.selectors import LabelRequirement

# A pod that the scheduler has not answered for by then is not about to take a place.
_SCHEDULING_SECONDS = 60
# For this long after it has registered, a node that is not Ready may be an autoscaler's answer to a pending pod.
_BOOT_SECONDS = 300
_STEADY = 60


@dataclass(frozen=True)
class Terms:
    """What the operation allows."""

    options: Options
    now: float
    operation_id: str
    watches: Mapping[str, MovedWorkload]
    unplaced: Mapping[str, int]
    began_at: float = 0
    on_trial: Collection[str] = ()  # The nodes that a roll has launched.
    pool: str | None = None  # Places are looked for among its nodes first.
    # Set where losing nodes is what was asked for: how long autoscalers get before a pod goes without a place.
    patience: float | None = None
    closed_pool: str | None = None  # The pool that is to have fewer nodes, so that no autoscaler will add any to it.
    provides: Callable[[Pod, Reading], bool] = lambda pod, reading: False  # Whether Karpenter would launch it a node.
    replacement: Callable[[KubeNode], KubeNode] | None = None  # Set if it is launched only after its node has ended.


@dataclass(frozen=True)
class Stay:
    reason: str
    remedy: str
    for_job: bool = False
    workload: str = ""  # The uid of the workload whose other pods it waits for.


@dataclass(frozen=True)
class BudgetShut:
    knock: bool = False  # Some operators move a pod themselves once its eviction has been tried.


@dataclass(frozen=True)
class Go:
    workload: Workload
    replicas: int
    lacking: int
    needs_lease: bool = False  # No budget keeps another operation from taking one of its pods at the same moment.
    has_place: bool = True
    ends_with_node: bool = False
    was_down: bool = False  # It was failing before we began, so its successor need not do better.
    gives_back: bool = False  # It is detached and no longer wanted, so its ReplicaSet is to have it again.
    detachment: Detachment | None = None  # Set if its successor is to start, and the pod to stay for now.
    risk: WorkloadAtRisk | None = None


Move = Stay | BudgetShut | Go


class Mover:
    """One pass over the pods of the leaving nodes. Each answer takes the earlier ones as carried out."""

    def __init__(self, reading: Reading, terms: Terms, stopping: Sequence[Pod]) -> None:
        self._reading, self._terms, self._stopping = reading, terms, stopping
        self._tallies: dict[str, Tally] = {}
        self._taken = Counter[str]()  # By budget.
        self._waited_in_vain: dict[Hashable, bool] = {}  # By the kind of pod.

    def decide(self, pod: Pod, node_ready: bool, overdue: bool) -> Move:
        workload = self._reading.workload(pod)
        tally, covering = self._tally(pod, workload), list(self._reading.budgets_covering(pod))
        if wait := self.wait_for_job(pod):
            return wait
        go = Go(workload, tally.replicas, tally.lacking, risk=usual_risk(pod, workload))
        if not (node_ready or pod.ready):
            return self._evict(pod, go, covering)  # It is down already, and only leaving can bring it back.
        if self._was_down(pod):
            go = replace(go, was_down=True, lacking=max(tally.lacking, min(tally.unready + pod.ready, tally.replicas)))
        if workload.job or not pod.ready:
            # Another operation must not count on the same retry.
            counts_retries = bool(workload.job and workload.job.retries_left is not None)
            return self._place_and_evict(pod, replace(go, needs_lease=counts_retries), covering, overdue)
        go = replace(go, needs_lease=not any(budget.required for budget in covering))
        if pod.detachment:
            return self._after_successor(pod, pod.detachment, go, covering, overdue)
        is_last, always = tally.ready == 1, mode_for(pod, self._terms.options.drain) == "always"
        if self._is_given_up(pod, workload, overdue):
            return self._go_without_place(pod, go, covering)
        may_lose = 1 if is_last else tally.replicas if covering else allowance(pod, workload)
        if tally.missing >= max(1, may_lose) or (is_last and tally.starting):
            return self._wait_for_siblings(workload, tally)
        if always or (is_last and self._is_open(pod, covering)):
            obstacle = why_no_second_copy(pod, workload, self._reading, self._terms.options.drain)
            if not obstacle and (move := self._successor_first(pod, go)):
                return move
            go = replace(go, risk=last_pod_stops(workload, obstacle)) if is_last else go
        return self._place_and_evict(pod, go, covering, overdue)

    def decide_again(self, pod: Pod, node_ready: bool, overdue: bool) -> Move:
        """For a pod that tolerates the cordon, and that the scheduler has put back on its node."""
        workload = self._reading.workload(pod)
        if wait := self.wait_for_job(pod):
            return wait
        if not self._place(pod, workload).node and (self._terms.patience is not None or self._terms.replacement):
            # It will come back for as long as the node is there, and so never be pending for an autoscaler to see.
            tally, risk = self._tally(pod, workload), stranded(workload, self._place(pod, workload))
            return Go(workload, tally.replicas, tally.replicas, has_place=False, ends_with_node=True, risk=risk)
        if overdue:
            return Stay("it tolerates the cordon, and keeps being scheduled here again", "Narrow its tolerations")
        move = self.decide(pod, node_ready, overdue)
        return replace(move, ends_with_node=not (move.has_place or move.detachment)) if isinstance(move, Go) else move

    def has_place(self, pod: Pod) -> bool:
        return self._place(pod, self._reading.workload(pod)).node is not None

    def wait_for_job(self, pod: Pod) -> Stay | None:
        if not pod.owner or pod.owner.kind != "Job":
            return None
        workload = self._reading.workload(pod)
        why = why_eviction_fails_job(pod, workload, self._tally(pod, workload).stopping)
        return Stay(*job_is_waited_for(why), for_job=True) if why else None

    def _was_down(self, pod: Pod) -> bool:
        """Without a readiness probe, a pod in a crash loop is Ready for a moment at each restart."""
        steady = pod.ready_since is not None and not (pod.has_crashed and self._terms.now < pod.ready_since + _STEADY)
        return not steady and pod.created_at < self._terms.began_at

    def _successor_first(self, pod: Pod, go: Go) -> Move | None:
        """None if there is no room for a second copy."""
        workload, tally = go.workload, self._tallies[go.workload.uid]
        if tally.missing or tally.detached >= max(1, workload.max_surge):
            return self._wait_for_siblings(workload, tally)
        if node := self._place(pod, workload, beside_itself=True).node:
            if not self._reserve(pod, node, beside_itself=True):
                return _AFTER_OTHERS
        elif not self._may_ask_for_a_node(pod) or self._place(pod, workload).node:
            return None
        assert pod.owner
        tally.detached += 1
        ready = min(tally.available, tally.replicas)
        detachment = Detachment(
            pod.labels[TEMPLATE_HASH], self._terms.operation_id, pod.owner, workload.controller, ready
        )
        return replace(go, detachment=detachment, needs_lease=True, has_place=node is not None)

    def _after_successor(self, pod: Pod, detached: Detachment, go: Go, covering: list[Budget], overdue: bool) -> Move:
        tally = self._tallies[go.workload.uid]
        if not tally.replicas:
            return replace(go, gives_back=True)
        if tally.available > min(detached.ready_before, tally.replicas):
            return self._evict(pod, replace(go, needs_lease=True), covering)
        waiting = [other for other in self._reading.pods_of(go.workload) if other.active and not other.ready]
        if any(other.unschedulable for other in waiting) and self._is_given_up(pod, go.workload, overdue):
            return self._go_without_place(pod, go, covering)
        trouble = f" ({waiting[0].name}: {waiting[0].trouble})" if waiting else ""
        remedy = (
            f'Mend that, or annotate its pods with {SUCCESSOR_FIRST}: "false" if two copies cannot be Ready at once'
        )
        return Stay(f"its successor is not Ready yet{trouble}", remedy, workload=go.workload.uid)

    def _place_and_evict(self, pod: Pod, go: Go, covering: list[Budget], overdue: bool) -> Move:
        workload, tally = go.workload, self._tallies[go.workload.uid]
        if not self._is_open(pod, covering):
            return BudgetShut(knock=covering[0].never_opens and bool(self._place(pod, workload).node))
        place = self._place(pod, workload)
        if place.node:
            return self._evict(pod, go, covering) if self._reserve(pod, place.node) else _AFTER_OTHERS
        # A replica that had no node before we began has found one since, so this pod may take its turn without.
        spare = self._terms.unplaced.get(pod.owner.uid, 0) if pod.owner else 0
        if spare and not tally.missing and (tally.available if pod.ready else tally.running) > tally.replicas - spare:
            return self._evict(
                pod,
                replace(go, lacking=max(go.lacking, spare), has_place=False, risk=usual_risk(pod, workload)),
                covering,
            )
        if self._is_given_up(pod, workload, overdue):
            return self._go_without_place(pod, go, covering)
        if self._may_ask_for_a_node(pod) or self._fits_once_its_node_has_gone(pod):
            return self._evict(pod, replace(go, has_place=False), covering)
        return Stay(*no_place(place))

    def _go_without_place(self, pod: Pod, go: Go, covering: list[Budget]) -> Move:
        tally = self._tallies[go.workload.uid]
        if pod.ready and (tally.starting or self._reservations.has_any_of(pod.owner)):
            return self._wait_for_siblings(go.workload, tally)
        risk = stranded(go.workload, self._place(pod, go.workload))
        return self._evict(pod, replace(go, has_place=False, risk=risk), covering)

    def _evict(self, pod: Pod, go: Go, covering: list[Budget]) -> Move:
        if not self._is_open(pod, covering):
            return BudgetShut()
        self._taken.update(str(budget) for budget in covering if pod.ready)
        self._tallies[go.workload.uid].lose(pod)
        return go

    def _is_open(self, pod: Pod, covering: list[Budget]) -> bool:
        """Saves the API server the evictions that it would surely refuse. It remains the judge of the rest."""
        if not pod.ready or not covering:
            return True
        return len(covering) == 1 and self._taken[str(covering[0])] < covering[0].allowed

    def _wait_for_siblings(self, workload: Workload, tally: Tally) -> Stay:
        waiting = next((pod for pod in self._reading.pods_of(workload) if pod.active and not pod.ready), None)
        trouble = f" ({waiting.name}: {waiting.trouble})" if waiting else ""
        reason = f"only {tally.available} of its workload's {tally.replicas} pods are available{trouble}"
        return Stay(reason, "Mend the others, or name it in forcePods", workload=workload.uid)

    def _tally(self, pod: Pod, workload: Workload) -> Tally:
        if workload.uid not in self._tallies:
            terms, pods, owner = self._terms, self._reading.pods_of(workload), pod.owner.uid if pod.owner else ""
            unplaced = terms.unplaced.get(owner, 0)
            if any(other.unschedulable and self._no_node_will_come(other) for other in pods):
                unplaced = len(pods)
            watch = terms.watches.get(owner)
            self._tallies[workload.uid] = count(
                workload, pods, terms.now, terms.options.health.timeout, unplaced, watch, terms.on_trial
            )
        return self._tallies[workload.uid]

    def _may_ask_for_a_node(self, pod: Pod) -> bool:
        """Autoscalers add nodes only for pods that are pending, so one has to be."""
        if self._terms.patience is not None:
            return True
        workload = self._reading.workload(pod)
        recreated = not why_not_recreated(pod, workload, self._reading.pods_of(workload))
        return recreated and self._terms.provides(pod, self._reading)

    def _is_given_up(self, pod: Pod, workload: Workload, overdue: bool) -> bool:
        """Whether it has no place, and the request has accepted that."""
        accepted = (overdue and self._terms.patience is not None) or self._no_node_will_come(pod)
        return accepted and not self._place(pod, workload).node

    def _no_node_will_come(self, pod: Pod) -> bool:
        terms = self._terms
        if terms.replacement:
            return self._fits_on_replacement(pod, terms.replacement)
        if terms.patience is None:
            return False
        only_here = LabelRequirement(POOL_LABEL, "In", (terms.closed_pool or "",))
        if all(only_here in selector for selector in pod.needs.node_selectors):
            return True
        kind = pod.owner, pod.needs.node_selectors, pod.needs.tolerations, frozenset(pod.needs.resources.items())
        if kind not in self._waited_in_vain:
            self._waited_in_vain[kind] = self._has_waited_in_vain(pod, terms.now - terms.patience)
        return self._waited_in_vain[kind]

    def _has_waited_in_vain(self, pod: Pod, since: float) -> bool:
        """Whether a pod like this one has been pending since then, and no node is on its way."""
        waited = (other for other in self._reading.pending if other.unschedulable and other.created_at < since)
        if not any(other.owner == pod.owner or _is_easier_to_place(other, pod) for other in waited):
            return False
        now = self._terms.now
        return not any(not n.ready and now < n.created_at + _BOOT_SECONDS for n in self._reading.nodes.values())

    def _fits_on_replacement(self, pod: Pod, replacement: Callable[[KubeNode], KubeNode]) -> bool:
        self._placement.include([pod.node] if pod.node else [])
        if not (old := self._placement.nodes.get(pod.node or "")):
            return True  # It was moved already.
        with self._placement.supposing():
            self._placement.remove_node(old.name)
            self._placement.add_node(new := replacement(old))
            return bool(self._placement.find(pod, among=[new.name]).node)

    def _fits_once_its_node_has_gone(self, pod: Pod) -> bool:
        """A cordoned node still counts in a topology spread, so a pod may have a place only once it has ended."""
        if not pod.needs.spreads or not pod.node:
            return False
        if any(
            other.is_workload and other.active and not other.needs.spreads for other in self._reading.pods_on(pod.node)
        ):
            return False
        self._placement.read_all_nodes()
        with self._placement.supposing():
            self._placement.remove_node(pod.node)
            return bool(self._placement.find(pod).node)

    def _place(self, pod: Pod, workload: Workload, beside_itself: bool = False) -> Place:
        if why := why_not_recreated(pod, workload, self._reading.pods_of(workload)):
            return Place(None, why)
        return self._placement.find(successor_of(pod, workload), beside_itself)

    def _reserve(self, pod: Pod, node: str, beside_itself: bool = False) -> bool:
        successor = successor_of(pod, self._reading.workload(pod))
        if admitted := self._reservations.admit(successor, node, beside_itself):
            self._reservations.add(successor, node)
        return admitted

    @cached_property
    def _placement(self) -> Placement:
        return Placement(self._reading, self._terms.pool)

    @cached_property
    def _reservations(self) -> Reservations:
        """A StatefulSet makes a successor only when the old pod has stopped, so that one holds the place till then."""
        reservations, since = Reservations(self._placement), self._terms.now - _SCHEDULING_SECONDS
        pending = [pod for pod in self._reading.pending if pod.active and not pod.gated and pod.created_at > since]
        # A reservation does not change the placement, so one search serves all of an owner's pods that are alike.
        places: dict[Hashable, str | None] = {}
        for pod in (*pending, *(p for p in self._stopping if p.owner and p.owner.kind == "StatefulSet")):
            rules = pod.needs.affinity, pod.needs.anti_affinity, pod.needs.spreads
            if (kind := (pod.owner or pod.uid, pod.node, demands_of(pod, self._reading), rules)) not in places:
                places[kind] = self._placement.find(pod).node
            if node := places[kind]:
                reservations.add(pod, node)
        return reservations


_AFTER_OTHERS = Stay("other pods are being scheduled first, which could take its place", "Wait, or add room")


def _is_easier_to_place(other: Pod, pod: Pod) -> bool:
    """If no autoscaler has found a node for the other, none will for this pod."""
    asks, more = other.needs, pod.needs
    plain = not (other.claims or asks.affinity or asks.anti_affinity or asks.spreads or asks.unknown)
    alike = (asks.node_selectors, asks.tolerations) == (more.node_selectors, more.tolerations)
    return plain and alike and all(amount <= more.resources.get(name, 0) for name, amount in asks.resources.items())
