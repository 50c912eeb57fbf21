"""Moving pods off the nodes that are being retired, through the Eviction API."""

from collections import Counter
from dataclasses import dataclass, field

from poolkeeper.domain.inventory.nodes import Node, PoolInventory
from poolkeeper.domain.inventory.workloads import Budget, Pod
from poolkeeper.domain.operation.survey import is_new
from poolkeeper.domain.rollout.drain import DrainState, PodAction, action_for, blocker_for
from poolkeeper.domain.rollout.journal import MovedWorkload, Retirement
from poolkeeper.kube.cluster import Kube, in_parallel
from poolkeeper.services.execution.run import Run

# A budget often opens within seconds, so a step keeps trying for a little while before the state machine waits.
_BURST_SECONDS = 15
_PASS_SECONDS = 0.25
_EVICTIONS_PER_PASS = 500
BLOCKERS_PER_NODE = 3
MOST_WATCHES = 300
_DETACH_SECONDS = 120


@dataclass
class _Pass:
    budgets: list[Budget]
    taken: Counter[str] = field(default_factory=Counter)
    attached: set[str] | None = None
    attempts: list[tuple[Retirement, Pod, PodAction]] = field(default_factory=list)


class Drainer:
    def __init__(self, run: Run, inventory: PoolInventory, kube: Kube | None, recovering: bool) -> None:
        self._run = run
        self._inventory = inventory
        self._kube = kube
        self._journal = run.operation.journal
        self._options = run.operation.options.drain
        # Crashing successors use a budget up. Their health is judged first, so that the true cause is named.
        self._recovering = recovering

    def drain(self) -> bool:
        """Returns whether a node became ready to end."""
        began = last_progress = self._run.now
        patience = self._run.context.settings.node_poll_seconds
        while nodes := self._in_stage("draining", "detaching"):
            if self._one_pass(nodes):
                last_progress = self._run.now
            if any(self._journal.moves[node.id].stage == "terminating" for node in nodes):
                return True
            if self._run.now > min(began + _BURST_SECONDS, last_progress + patience):
                break
            self._run.context.clock.sleep(_PASS_SECONDS)
        return False

    def overdue(self, move: Retirement) -> bool:
        return not self._recovering and self._run.now >= move.since + self._options.timeout

    def _in_stage(self, *stages: str) -> list[Node]:
        return [
            node for node in self._inventory.live if (move := self._journal.moves.get(node.id)) and move.stage in stages
        ]

    def _one_pass(self, nodes: list[Node]) -> bool:
        kube, moves = self._kube, self._journal.moves
        pods = kube.pods_on(node.name for node in nodes if node.kube) if kube else {}
        busy = any(pod.is_workload for on_node in pods.values() for pod in on_node)
        work = _Pass(kube.budgets() if kube and busy else [])
        clear = [node for node in nodes if self._sort_pods(node, pods.get(node.name, []), work)]
        work.attempts = work.attempts[:_EVICTIONS_PER_PASS]
        progress = self._act(work) if kube and work.attempts else False

        for node in nodes:
            move = moves[node.id]
            del move.blockers[BLOCKERS_PER_NODE:]
            if node not in clear or move.blockers:
                move.stage = "draining"
            elif move.stage == "draining":
                # One more look before it ends: a pod may have been bound in the moment of the cordon.
                move.stage, move.since, progress = "detaching", self._run.now, True
            elif not self._holds_volumes(node, pods.get(node.name, []), work):
                self._journal.record_termination(node.id, self._run.now)
                self._run.note("Drained", f"{move.name} is drained; terminating it", node=node.id)
        return progress

    def _sort_pods(self, node: Node, pods: list[Pod], work: _Pass) -> bool:
        """Queues what can be tried now, and notes what cannot. True if nothing has to leave any more."""
        operation, move = self._run.operation, self._journal.moves[node.id]
        failed = operation.ending is not None and operation.ending.status == "FAILED"
        replaced = operation.work.roll or operation.work.moves_group or not operation.work.before
        drain = DrainState(
            options=self._options,
            now=self._run.now,
            cordoned_at=move.cordoned_at,
            node_ready=node.ready,
            overdue=self.overdue(move),
            forced=operation.force_pods,
            undoing=(failed or operation.work.course == "rollback") and replaced and is_new(operation, node),
        )
        move.blockers, clear = [], True
        for pod in pods:
            decided = action_for(pod, drain)
            clear &= decided in (PodAction.STAYS, PodAction.RETURNED)
            if decided is PodAction.HELD or (decided is PodAction.EVICT and not _budget_is_open(pod, work)):
                move.blockers.append(blocker_for(pod, move.name, work.budgets, self._options))
            elif decided not in (PodAction.STAYS, PodAction.LEAVING):
                work.attempts.append((move, pod, decided))
        return clear

    def _act(self, work: _Pass) -> bool:
        run, kube = self._run, self._kube
        assert kube
        for move, pod, decided in work.attempts:
            if decided is PodAction.DELETE:
                why = (
                    "it was forced"
                    if pod.ready or not run.operation.ending
                    else "the change that is being undone broke it"
                )
                run.note("PodDeleted", f"Deleting {pod} from {move.name} whatever its budgets say: {why}")
            self._watch(pod)
        run.operation.work.began = True
        run.save()
        run.recheck()

        def attempt(entry: tuple[Retirement, Pod, PodAction]) -> str | None:
            _, pod, decided = entry
            if decided is PodAction.DELETE:
                kube.delete(pod)
                return None
            return kube.evict(pod, dry_run=decided is PodAction.RETURNED)

        progress = False
        for (move, pod, decided), refusal in zip(work.attempts, in_parallel(attempt, work.attempts), strict=True):
            if refusal:
                move.blockers.append(blocker_for(pod, move.name, work.budgets, self._options, refusal))
            progress |= not refusal and decided is not PodAction.RETURNED
        return progress

    def _watch(self, pod: Pod) -> None:
        """A pod that was not Ready before it moved says nothing about the new nodes."""
        watches, now = self._journal.watches, self._run.now
        if self._run.operation.work.is_rollout and pod.owner and pod.ready and len(watches) < MOST_WATCHES:
            revision = pod.labels.get("pod-template-hash") if pod.owner.kind == "ReplicaSet" else None
            selector = f"pod-template-hash={revision}" if revision else ""
            watch = MovedWorkload(
                namespace=pod.namespace, owner=str(pod.owner), selector=selector, since=now, last_seen_leaving=now
            )
            watch = watches.setdefault(pod.owner.uid, watch)
            watch.since, watch.proved = min(watch.since, now), False

    def _holds_volumes(self, node: Node, pods: list[Pod], work: _Pass) -> bool:
        """Abort an instance with a volume attached keeps its pod from starting elsewhere for minutes."""
        move = self._journal.moves[node.id]
        if not (self._kube and node.ready) or any(pod.has_claims and not pod.finished for pod in pods):
            return False  # nothing would ever unmount them
        if work.attached is None:
            work.attached = self._kube.nodes_with_volumes()
        return node.name in work.attached and self._run.now <= move.since + max(self._options.timeout, _DETACH_SECONDS)


def _budget_is_open(pod: Pod, work: _Pass) -> bool:
    """Saves the API server the evictions that it would surely refuse. It remains the judge of the rest."""
    covering = [budget for budget in work.budgets if budget.covers(pod)]
    if not pod.ready or not covering:
        return True
    work.taken[str(covering[0])] += 1
    return len(covering) == 1 and work.taken[str(covering[0])] <= covering[0].allowed
