"""One pass over the pods of the nodes that are being drained: look, decide, journal, and send."""

from dataclasses import dataclass, field, replace
from itertools import compress
from typing import NamedTuple, cast

from poolkeeper.domain.errors import MissingRight
from poolkeeper.domain.inventory.needs import CORDON
from poolkeeper.domain.inventory.workloads import Pod, workload_by_owner
from poolkeeper.domain.placement.placement import by_size
from poolkeeper.domain.rollout.drain import PodAction, action_for, blocker_for, pod_blocker
from poolkeeper.domain.rollout.floor import count
from poolkeeper.domain.rollout.journal import MovedWorkload, Retirement
from poolkeeper.domain.rollout.moves import BudgetShut, Go, Move, Mover, Stay
from poolkeeper.domain.rollout.risks import forced_out
from poolkeeper.kube.cluster import Kube, in_parallel
from poolkeeper.kube.reading import LazyReading
from poolkeeper.services.rollout.move_terms import drain_state, terms_of, time_has_run_out
from poolkeeper.services.rollout.step import Leaving, Step
from poolkeeper.store.leases import LEASE_SECONDS, free_lease, take_lease

BLOCKERS_PER_NODE = 3
MOST_MOVED_WORKLOADS = 300
_EVICTIONS_PER_PASS = 500
# Each takes two writes, and all must be over well within the lease.
_LEASES_PER_PASS = 100
_NODES_REPORTED_FULL = 100
# The scheduler hears of a node's change and of a new pod by separate watches.
_SCHEDULER_LAG = 0.25
_LONGEST_ALERT = 600
_LEASED = Stay("another operation, or an earlier pod, is having its turn with the workload", "Wait")


class _Verdict(NamedTuple):
    retirement: Retirement
    pod: Pod
    action: PodAction
    move: Move | None = None  # None for a pod whose action says all.

    @property
    def is_going(self) -> bool:
        evicted = self.action is PodAction.EVICT and isinstance(self.move, Go)
        return evicted or self.action in (PodAction.LEAVING, PodAction.DELETE)

    @property
    def lease(self) -> str | None:
        return self.move.workload.uid if isinstance(self.move, Go) and self.move.needs_lease else None


@dataclass
class DrainPass:
    step: Step
    kube: Kube
    nodes: list[Leaving]
    knocks: bool  # Whether it also sends the evictions that a budget is sure to refuse.
    _reading: LazyReading = field(init=False)
    _careful: bool = True  # False once there is no time, or no right, to look after floors and places.

    def run(self) -> bool:
        """Tries what can be tried now, and notes what cannot. Returns whether a pod was set moving."""
        run = self.step.run
        table, verdicts, began = run.context.store.table, self._look(self.step.read_cluster()), run.now
        wanted = list(dict.fromkeys(filter(None, (verdict.lease for verdict in verdicts))))[:_LEASES_PER_PASS]
        held = set(compress(wanted, in_parallel(lambda uid: take_lease(table, uid, run.operation.id), wanted)))
        # Only a look that was taken under the lease is sure to show what other operations have evicted.
        verdicts = self._look(self._reading.with_fresh_pods(run.now)) if held else verdicts
        usable = held if run.now < began + LEASE_SECONDS / 2 else set()
        progress = self._carry_out(
            [v._replace(move=_LEASED) if v.lease and v.lease not in usable else v for v in verdicts]
        )
        # After a failure an eviction may still be on its way, so the leases are then left to expire.
        in_parallel(lambda uid: free_lease(table, uid, run.operation.id), held)
        return progress

    def _look(self, reading: LazyReading) -> list[_Verdict]:
        self._reading = reading
        self._reading.read_pods_on(one.node.name for one in self.nodes if one.node.kube)
        if time_has_run_out(self.step):
            return self._judge(None)
        try:
            return self._judge(self._mover())
        except MissingRight:
            if self.step.operation.cause != "evacuation":
                raise
            return self._judge(None)

    def _pods(self) -> list[tuple[Leaving, Pod]]:
        """The largest come first, while there is most room."""
        pods = [(one, pod) for one in self.nodes if one.node.kube for pod in self._reading.pods_on(one.node.name)]
        return sorted(pods, key=lambda found: (not found[1].detachment, *by_size(found[1])))

    def _mover(self) -> Mover:
        pods = [pod for _, pod in self._pods() if pod.is_workload]
        self._reading.read_workloads(pod for pod in pods if pod.active)
        return Mover(self._reading, terms_of(self.step), [pod for pod in pods if not pod.active])

    def _judge(self, mover: Mover | None) -> list[_Verdict]:
        self._careful = mover is not None
        states, verdicts = {one.node.id: drain_state(self.step, one) for one in self.nodes}, []
        for one, pod in self._pods():
            state = states[one.node.id]
            action, move = action_for(pod, state), cast(Move | None, None)
            came_back = mover and action is PodAction.RETURNED and self._could_run_elsewhere(pod)
            if mover and came_back:
                # One that the change has broken serves no one. Without a better place, it may end with the node.
                as_new = action_for(pod, replace(state, cordoned_at=state.now + 1))
                hopeless = as_new is PodAction.DELETE and (state.overdue or not mover.has_place(pod))
                action = action if hopeless else as_new
            if mover and action is PodAction.EVICT:
                move = (mover.decide_again if came_back else mover.decide)(pod, state.node_ready, state.overdue)
                action = PodAction.RETURNED if isinstance(move, Go) and move.ends_with_node else action
            elif mover and action in (PodAction.HELD, PodAction.RETURNED) and pod.active:
                move = mover.wait_for_job(pod)
                action = PodAction.HELD if move else action
            verdicts.append(_Verdict(one.retirement, pod, action, move))
        return verdicts

    def _could_run_elsewhere(self, pod: Pod) -> bool:
        """The scheduler has put it back because it tolerates the cordon, and not because its owner wants it here."""
        workload = self._reading.workload(pod)
        return pod.needs.tolerates(CORDON) and workload.understood and not workload.names_its_node

    def _carry_out(self, verdicts: list[_Verdict]) -> bool:
        left = [verdict for verdict in verdicts if verdict.action is not PodAction.STAYS]
        for _, retirement in self.nodes:
            retirement.blockers = []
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
        if self._careful and (tolerant := [pod for pod in going if pod.needs.tolerates(CORDON)]):
            self._report_nodes_full(tolerant)
        moved = self._send(sends[:_EVICTIONS_PER_PASS]) if sends else []
        self._update_retirements(left, moved)
        return bool(moved)

    def _update_retirements(self, left: list[_Verdict], moved: list[_Verdict]) -> None:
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
            names += [node.name for node in self._reading.nodes.values() if node.marks.cordon or node.ending]
        if evicts or stateful:
            in_parallel(self.kube.report_full, list(dict.fromkeys(names))[:_NODES_REPORTED_FULL])
        if evicts:
            self.step.run.context.clock.sleep(_SCHEDULER_LAG)

    def _send(self, verdicts: list[_Verdict]) -> list[_Verdict]:
        """Returns those whose pods are on their way."""
        run = self.step.run
        for verdict in verdicts:
            self._journal(verdict)
        run.begin_changes()
        run.recheck()

        def send(verdict: _Verdict) -> str | None:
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

    def _journal(self, verdict: _Verdict) -> None:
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
        if self._careful and pod.owner and (pod.owner.uid in watches or len(watches) < MOST_MOVED_WORKLOADS):
            first = MovedWorkload(
                namespace=pod.namespace, owner=str(pod.owner), since=now, last_seen_leaving=now, replicas=move.replicas
            )
            watch = watches.setdefault(pod.owner.uid, first)
            watch.last_seen_leaving = now
            if watch is first or move.was_down or not move.has_place:
                watch.lacking = max(watch.lacking, move.lacking)

    def _unchecked_move(self, pod: Pod) -> Go:
        if not self._careful:
            workload = workload_by_owner(pod)
            return Go(workload, 0, 0, risk=forced_out(workload, "AWS is ending its node"))
        workload, now, timeout = (
            self._reading.workload(pod),
            self.step.run.now,
            self.step.operation.options.health.timeout,
        )
        tally = count(workload, self._reading.pods_of(workload), now, timeout)
        risk = forced_out(workload, "it was forced") if pod.ready else None
        return Go(workload, tally.replicas, tally.lacking, risk=risk)

    def _block(self, verdict: _Verdict, refusal: str = "") -> None:
        (retirement, pod, _, move), options = verdict, self.step.operation.options.drain
        if isinstance(move, Go) and move.detachment:
            reason = f"its successor cannot start first, because our patch of the pod was refused: {refusal}"
            blocker = pod_blocker(
                pod, retirement.name, reason, "Remove what refuses it, or set successorFirst to never"
            )
        else:
            blocker = blocker_for(pod, retirement.name, self._reading.budgets, options, refusal)
        retirement.blockers.append(blocker)
