"""One look at the pods of the nodes that are being drained, and what is to happen to each."""

from dataclasses import replace
from typing import NamedTuple

from poolkeeper.domain.errors import MissingRight
from poolkeeper.domain.inventory.needs import CORDON
from poolkeeper.domain.inventory.workloads import Pod, Workload
from poolkeeper.domain.placement.placement import by_size
from poolkeeper.domain.rollout.drain import DrainState, PodAction, action_for
from poolkeeper.domain.rollout.journal import Retirement
from poolkeeper.domain.rollout.moves import Go, Move, Mover
from poolkeeper.kube.reading import LazyReading
from poolkeeper.services.rollout.move_terms import drain_state, terms_of, time_has_run_out
from poolkeeper.services.rollout.step import Leaving, Step


class Verdict(NamedTuple):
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


class Look(NamedTuple):
    reading: LazyReading
    verdicts: list[Verdict]
    careful: bool  # False if there was no time, or no right, to look after floors and places.


def look_at_pods(step: Step, nodes: list[Leaving], reading: LazyReading) -> Look:
    registered = [one for one in nodes if one.node.kube]
    reading.read_pods_on(one.node.name for one in registered)
    states = {one.node.id: drain_state(step, one) for one in registered}
    pods = [(one.retirement, pod, states[one.node.id]) for one in registered for pod in reading.pods_on(one.node.name)]
    # Moves that have begun come first, and then the largest pods, while there is most room.
    pods.sort(key=lambda found: (not found[1].detachment, *by_size(found[1])))
    try:
        if not time_has_run_out(step):
            moving = [pod for _, pod, _ in pods if pod.is_workload]
            reading.read_workloads(pod for pod in moving if pod.active)
            mover = Mover(reading, terms_of(step), stopping=[pod for pod in moving if not pod.active])
            verdicts = [Verdict(node, pod, *_judge(pod, state, mover, reading)) for node, pod, state in pods]
            return Look(reading, verdicts, careful=True)
    except MissingRight:
        if step.operation.cause != "evacuation":
            raise
    return Look(reading, [Verdict(node, pod, action_for(pod, state)) for node, pod, state in pods], careful=False)


def _judge(pod: Pod, state: DrainState, mover: Mover, reading: LazyReading) -> tuple[PodAction, Move | None]:
    action, decide = action_for(pod, state), mover.decide
    if action is PodAction.RETURNED and _could_run_elsewhere(pod, reading.workload(pod)):
        as_new, decide = action_for(pod, replace(state, cordoned_at=state.now + 1)), mover.decide_again
        # One that the change has broken serves no one. Without a better place, it may end with the node.
        if as_new is not PodAction.DELETE or (not state.overdue and mover.has_place(pod)):
            action = as_new
    if action is PodAction.EVICT:
        move = decide(pod, state.node_ready, state.overdue)
        return PodAction.RETURNED if isinstance(move, Go) and move.ends_with_node else action, move
    if action in (PodAction.HELD, PodAction.RETURNED) and pod.active and (wait := mover.wait_for_job(pod)):
        return PodAction.HELD, wait
    return action, None


def _could_run_elsewhere(pod: Pod, workload: Workload) -> bool:
    """The scheduler has put it back because it tolerates the cordon, and not because its owner wants it here."""
    return pod.needs.tolerates(CORDON) and workload.understood and not workload.names_its_node
