"""Moving the node's pods off it, through the Eviction API."""

from collections import Counter
from typing import NamedTuple

from poolkeeper.domain.inventory.workloads import Budget, Pod
from poolkeeper.domain.rollout.causes import binds
from poolkeeper.domain.rollout.drain import DrainState, PodAction, action_for, blocker_for
from poolkeeper.domain.rollout.journal import MovedWorkload, Retirement
from poolkeeper.kube.cluster import Kube, in_parallel
from poolkeeper.services.rollout.step import Leaving, Step

NAME = "move_pods"
SHOWN_AS = "draining"

# A budget often opens within seconds, so a step keeps trying for a little while before the state machine waits.
_BURST_SECONDS = 15
_PASS_SECONDS = 0.25
_EVICTIONS_PER_PASS = 500
BLOCKERS_PER_NODE = 3
MOST_MOVED_WORKLOADS = 300


class _Attempt(NamedTuple):
    retirement: Retirement
    pod: Pod
    action: PodAction


def advance(step: Step, nodes: list[Leaving]) -> list[Leaving]:
    """A node must be seen empty twice, because a pod may have been bound in the moment of the cordon."""
    run = step.run
    began = last_progress = run.now
    while True:
        seen_empty = [one for one in nodes if one.retirement.seen_empty]
        progress = _one_pass(step, nodes)
        if through := [one for one in seen_empty if one.retirement.seen_empty]:
            return through
        if progress or any(one.retirement.seen_empty for one in nodes):
            last_progress = run.now
        if run.now > min(began + _BURST_SECONDS, last_progress + run.context.settings.node_poll_seconds):
            return []
        run.context.clock.sleep(_PASS_SECONDS)


def undo(step: Step, nodes: list[Leaving]) -> None:
    """Pods that have moved stay where they are."""


def drain_state(step: Step, one: Leaving) -> DrainState:
    operation, work = step.operation, step.operation.work
    failed = operation.abort is not None and operation.abort.status == "FAILED"
    replaced = work.roll or work.moves_group or not work.before
    return DrainState(
        options=operation.options.drain,
        now=step.run.now,
        cordoned_at=one.retirement.cordoned_at,
        node_ready=one.node.ready,
        overdue=step.is_overdue(one.retirement),
        forced=operation.force_pods,
        undoing=(failed or work.direction == "rollback") and replaced and operation.is_new(one.node),
    )


def _one_pass(step: Step, nodes: list[Leaving]) -> bool:
    """Tries what can be tried now, and notes what cannot. Returns whether a pod was made to leave."""
    kube, options = step.kube, step.operation.options.drain
    pods = step.pods_on(one.node for one in nodes)
    budgets = kube.budgets() if kube and any(pod.is_workload for found in pods.values() for pod in found) else []
    attempts, taken = list[_Attempt](), Counter[str]()
    for one in nodes:
        retirement, state = one.retirement, drain_state(step, one)
        retirement.blockers, retirement.seen_empty = [], True
        for pod in pods[one.node.id]:
            action = action_for(pod, state)
            retirement.seen_empty &= action in (PodAction.STAYS, PodAction.RETURNED)
            if action is PodAction.HELD or (action is PodAction.EVICT and not _budget_is_open(pod, budgets, taken)):
                retirement.blockers.append(blocker_for(pod, retirement.name, budgets, options))
            elif action not in (PodAction.STAYS, PodAction.LEAVING):
                attempts.append(_Attempt(retirement, pod, action))
    progress = _attempt(step, kube, attempts[:_EVICTIONS_PER_PASS], budgets) if kube and attempts else False
    for _, retirement in nodes:
        del retirement.blockers[BLOCKERS_PER_NODE:]
        retirement.seen_empty &= not retirement.blockers
    return progress


def _attempt(step: Step, kube: Kube, attempts: list[_Attempt], budgets: list[Budget]) -> bool:
    run, operation = step.run, step.operation
    for retirement, pod, action in attempts:
        if action is PodAction.DELETE:
            why = "it was forced" if pod.ready or not operation.abort else "the change that is being undone broke it"
            run.note("PodDeleted", f"Deleting {pod} from {retirement.name} whatever its budgets say: {why}")
        _watch(step, pod)
    run.begin_changes()
    run.recheck()

    def send(attempt: _Attempt) -> str | None:
        if attempt.action is PodAction.DELETE:
            kube.delete(attempt.pod)
            return None
        return kube.evict(attempt.pod, dry_run=attempt.action is PodAction.RETURNED)

    progress = False
    for (retirement, pod, action), refusal in zip(attempts, in_parallel(send, attempts), strict=True):
        if refusal:
            retirement.blockers.append(blocker_for(pod, retirement.name, budgets, operation.options.drain, refusal))
        progress |= not refusal and action is not PodAction.RETURNED
    return progress


def _watch(step: Step, pod: Pod) -> None:
    """A pod that was not Ready before it moved says nothing about the new nodes."""
    moved, now = step.journal.moved_workloads, step.run.now
    if binds("moved_pods", step.operation.cause) and pod.owner and pod.ready and len(moved) < MOST_MOVED_WORKLOADS:
        revision = pod.labels.get("pod-template-hash") if pod.owner.kind == "ReplicaSet" else None
        selector = f"pod-template-hash={revision}" if revision else ""
        new = MovedWorkload(
            namespace=pod.namespace, owner=str(pod.owner), selector=selector, since=now, last_seen_leaving=now
        )
        workload = moved.setdefault(pod.owner.uid, new)
        workload.since, workload.proved = min(workload.since, now), False


def _budget_is_open(pod: Pod, budgets: list[Budget], taken: Counter[str]) -> bool:
    """Saves the API server the evictions that it would surely refuse. It remains the judge of the rest."""
    covering = [budget for budget in budgets if budget.covers(pod)]
    if not pod.ready or not covering:
        return True
    taken[str(covering[0])] += 1
    return len(covering) == 1 and taken[str(covering[0])] <= covering[0].allowed
