"""Moving the node's pods off it, through the Eviction API."""

from poolkeeper.services.rollout.detached_pods import restore_pods
from poolkeeper.services.rollout.drain_pass import DrainPass
from poolkeeper.services.rollout.step import Leaving, Step

NAME = "move_pods"
SHOWN_AS = "draining"
# A budget often opens within seconds, so a step keeps trying for a little while before the state machine waits.
_BURST_SECONDS = 15
# A pass reads every workload that has a pod on its nodes, and must be over well within the function's minute.
_NODES_PER_PASS = 10
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 2


def advance(step: Step, nodes: list[Leaving]) -> list[Leaving]:
    """A node must be seen empty twice, because a pod may have been bound in the moment of the cordon."""
    if not step.kube:
        return nodes
    run, pause, is_first = step.run, _FIRST_PAUSE, True
    began = last_progress = run.now
    while True:
        in_turn = _next_in_turn(nodes, run.now)
        seen_empty = [one for one in in_turn if one.retirement.seen_empty]
        if progress := DrainPass(step, step.kube, in_turn, knocks=is_first).run():
            step.pods_have_moved()
        if through := [one for one in seen_empty if one.retirement.seen_empty]:
            return through
        if progress or step.must_stay_alert or any(one.retirement.seen_empty for one in nodes):
            last_progress, pause = run.now, _FIRST_PAUSE
        over = min(began + _BURST_SECONDS, last_progress + run.context.settings.node_poll_seconds)
        if run.now > over or all(one.retirement.waits_for_jobs for one in nodes):
            return []
        run.context.clock.sleep(pause)
        pause, is_first = min(pause * 2, _LONGEST_PAUSE), False


def _next_in_turn(nodes: list[Leaving], now: float) -> list[Leaving]:
    if len(nodes) <= _NODES_PER_PASS:
        return nodes
    in_turn = sorted(nodes, key=lambda one: (not one.retirement.seen_empty, one.retirement.looked_at))[:_NODES_PER_PASS]
    for one in in_turn:
        one.retirement.looked_at = now
    return in_turn


def undo(step: Step, nodes: list[Leaving]) -> None:
    """Pods that have moved stay where they are, and those that wait for a successor return to their ReplicaSet."""
    if step.kube and step.journal.has_detached:
        names = {one.node.name for one in nodes}
        restore_pods(step.kube, lambda pod: pod.node in names)
