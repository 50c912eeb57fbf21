"""One pass over the pods of the nodes that are being drained: take leases, journal, and send."""

from dataclasses import dataclass, field
from itertools import compress

from poolkeeper.domain.inventory.needs import CORDON
from poolkeeper.domain.inventory.workloads import Pod, workload_by_owner
from poolkeeper.domain.rollout.drain import PodAction, blocker_for, pod_blocker
from poolkeeper.domain.rollout.floor import Tally, count
from poolkeeper.domain.rollout.journal import MovedWorkload
from poolkeeper.domain.rollout.moves import BudgetShut, Go, Stay
from poolkeeper.domain.rollout.risks import forced_out
from poolkeeper.kube.cluster import Kube, in_parallel
from poolkeeper.services.rollout.step import Leaving, Step
from poolkeeper.services.rollout.verdicts import Look, Verdict, look_at_pods
from poolkeeper.store.leases import LEASE_SECONDS, free_lease, take_lease

BLOCKERS_PER_NODE = 3
MOST_MOVED_WORKLOADS = 300
_EVICTIONS_PER_PASS = 500
# Each takes two writes, and all must be over well within the lease.
_LEASES_PER_PASS = 100
_NODES_REPORTED_FULL = 100
# The scheduler hears of a node's change and of a new pod by separate watches.
_SCHEDULER_LAG = 0.25
# A pod that may take longer than this to stop is not worth a function's constant attention.
_LONGEST_ALERT = 600
_LEASED = Stay("another operation, or an earlier pod, is having its turn with the workload", "Wait")


@dataclass
class DrainPass:
    step: Step
    kube: Kube
    nodes: list[Leaving]
    knocks: bool  # Whether it also sends the evictions that a budget is sure to refuse.
    _look: Look = field(init=False)
    _forced: dict[str, Tally] = field(default_factory=dict)  # By uid, the workloads whose pods this pass forces.

    def run(self) -> bool:
        """Tries what can be tried now, and notes what cannot. Returns whether a pod was set moving."""
        run, table = self.step.run, self.step.run.context.store.table
        self._look = look_at_pods(self.step, self.nodes, self.step.read_cluster())
        leases, began = filter(None, (verdict.lease for verdict in self._look.verdicts)), run.now
        wanted = list(dict.fromkeys(leases))[:_LEASES_PER_PASS]
        held = set(compress(wanted, in_parallel(lambda uid: take_lease(table, uid, run.operation.id), wanted)))
        if held:
            # Only a look that was taken under the lease is sure to show what other operations have evicted.
            self._look = look_at_pods(self.step, self.nodes, self._look.reading.with_fresh_pods(run.now))
        usable = {None, *held} if run.now < began + LEASE_SECONDS / 2 else {None}
        progress = self._carry_out([v if v.lease in usable else v._replace(move=_LEASED) for v in self._look.verdicts])
        # After a failure an eviction may still be on its way, so the leases are then left to expire.
        in_parallel(lambda uid: free_lease(table, uid, run.operation.id), held)
        return progress

    def _carry_out(self, verdicts: list[Verdict]) -> bool:
        left = [verdict for verdict in verdicts if verdict.action is not PodAction.STAYS]
        for node, retirement in self.nodes:
            retirement.blockers = []
            if not retirement.pods_recorded:
                retirement.pods_recorded = True
                self.step.record(node, "draining", (one.pod for one in left if one.retirement is retirement))
        sends, self.step.must_stay_alert = [], False
        for verdict in left:
            retirement, pod, action, move = verdict
            if isinstance(move, Stay):
                retirement.blockers.append(pod_blocker(pod, retirement.name, move.reason, move.remedy))
            elif action is PodAction.HELD or (isinstance(move, BudgetShut) and not (move.knock and self.knocks)):
                self._block(verdict)
            elif action is not PodAction.LEAVING:
                sends.append(verdict)
        going = (v.pod for v in left if v.is_going)
        if self._look.careful and (tolerant := [pod for pod in going if pod.needs.tolerates(CORDON)]):
            self._report_nodes_full(tolerant)
        moved = self._send(sends[:_EVICTIONS_PER_PASS]) if sends else []
        self._update_retirements(left, moved)
        return bool(moved)

    def _update_retirements(self, left: list[Verdict], moved: list[Verdict]) -> None:
        # A workload without a budget goes at the pace that we set, which must not count against the drain.
        paced = {v.lease for v in moved if isinstance(v.move, Go) and v.move.has_place and v.lease}
        for _, retirement in self.nodes:
            own = [v for v in left if v.retirement is retirement and v.action is not PodAction.RETURNED]
            jobs = [isinstance(verdict.move, Stay) and verdict.move.for_job for verdict in own]
            waits_for_jobs = bool(jobs) and all(jobs)
            turns = (v.move.workload if isinstance(v.move, Stay) else v.lease for v in own)
            # A pod that came after the cordon must not keep the drain alive.
            fresh = any(verdict.pod.created_at >= int(retirement.cordoned_at) for verdict in own)
            goes_on = (retirement.waits_for_jobs and not waits_for_jobs) or not (fresh or paced.isdisjoint(turns))
            if goes_on and not self.step.operation.options.drain.force:
                retirement.since = self.step.run.now
            retirement.waits_for_jobs, retirement.seen_empty = waits_for_jobs, not (own or retirement.blockers)
            del retirement.blockers[BLOCKERS_PER_NODE:]

    def _report_nodes_full(self, tolerant: list[Pod]) -> None:
        """Each kubelet takes that back within seconds, and so it is repeated until the successors have been made."""
        # A ReplicaSet makes a successor at once. A StatefulSet does so when the old pod has stopped, whenever that is.
        stateful = [pod for pod in tolerant if pod.owner and pod.owner.kind == "StatefulSet"]
        self.step.must_stay_alert = any(pod.grace_seconds <= _LONGEST_ALERT for pod in stateful)
        names = [one.node.name for one in self.step.leaving() if one.node.kube]
        if evicts := any(pod.active for pod in tolerant):
            names += [node.name for node in self._look.reading.nodes.values() if node.marks.cordon or node.ending]
        if evicts or stateful:
            in_parallel(self.kube.report_full, list(dict.fromkeys(names))[:_NODES_REPORTED_FULL])
        if evicts:
            self.step.run.context.clock.sleep(_SCHEDULER_LAG)

    def _send(self, verdicts: list[Verdict]) -> list[Verdict]:
        """Returns those whose pods are on their way."""
        run = self.step.run
        for verdict in verdicts:
            self._journal(verdict)
        run.begin_changes()
        run.recheck()

        def send(verdict: Verdict) -> str | None:
            if isinstance(verdict.move, Go) and verdict.move.detachment:
                return self.kube.detach(verdict.pod, verdict.move.detachment)
            if isinstance(verdict.move, Go) and verdict.move.gives_back:
                return self.kube.restore(verdict.pod)
            if verdict.action is PodAction.DELETE:
                self.kube.delete(verdict.pod)
                return None
            return self.kube.evict(verdict.pod, dry_run=verdict.action is PodAction.RETURNED)

        moved = []
        for verdict, refusal in zip(verdicts, in_parallel(send, verdicts), strict=True):
            if refusal:
                self._block(verdict, refusal)
            elif verdict.action is not PodAction.RETURNED:
                moved.append(verdict)
        return moved

    def _journal(self, verdict: Verdict) -> None:
        (retirement, pod, action, move), operation, now = verdict, self.step.operation, self.step.run.now
        if action is PodAction.DELETE:
            why = "it was forced" if pod.ready or not operation.abort else "the change that is being undone broke it"
            self.step.run.note("PodDeleted", f"Deleting {pod} from {retirement.name} whatever its budgets say: {why}")
        if (action is PodAction.RETURNED and not move) or isinstance(move, BudgetShut):
            return
        move = move if isinstance(move, Go) else self._unchecked_move(pod)
        operation.record_move(str(move.workload), move.risk)
        operation.journal.has_detached |= move.detachment is not None
        watches = operation.journal.moved_workloads
        if self._look.careful and pod.owner and (pod.owner.uid in watches or len(watches) < MOST_MOVED_WORKLOADS):
            first = MovedWorkload(
                namespace=pod.namespace, owner=str(pod.owner), since=now, last_seen_leaving=now, replicas=move.replicas
            )
            watch = watches.setdefault(pod.owner.uid, first)
            watch.last_seen_leaving = now
            if watch is first or move.was_down or not move.has_place:
                watch.lacking = max(watch.lacking, move.lacking)

    def _unchecked_move(self, pod: Pod) -> Go:
        if not self._look.careful:
            workload = workload_by_owner(pod)
            return Go(workload, 0, 0, risk=forced_out(workload, "AWS is ending its node"))
        reading, timeout = self._look.reading, self.step.operation.options.health.timeout
        workload = reading.workload(pod)
        if not (tally := self._forced.get(workload.uid)):
            tally = self._forced[workload.uid] = count(workload, reading.pods_of(workload), self.step.run.now, timeout)
        risk = forced_out(workload, "it was forced") if pod.ready else None
        # Replicas that had no node before, or were not Ready when a pod had to be forced, are not the new nodes' doing.
        unplaced = (self.step.journal.unplaced or {}).get(pod.owner.uid if pod.owner else "", 0)
        return Go(workload, tally.replicas, max(unplaced, tally.replicas - tally.ready), risk=risk)

    def _block(self, verdict: Verdict, refusal: str = "") -> None:
        (retirement, pod, _, move), options = verdict, self.step.operation.options.drain
        if isinstance(move, Go) and move.detachment:
            reason = f"its successor cannot start first, because our patch of the pod was refused: {refusal}"
            blocker = pod_blocker(
                pod, retirement.name, reason, "Remove what refuses it, or set successorFirst to never"
            )
        else:
            blocker = blocker_for(pod, retirement.name, self._look.reading.budgets_covering(pod), options, refusal)
        retirement.blockers.append(blocker)
