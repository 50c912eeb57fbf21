"""Whether the pods that a rollout moved have come back healthy."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from poolkeeper.domain.inventory.workloads import Pod
from poolkeeper.domain.rollout.journal import MovedWorkload

# If no successor has appeared by then, the workload was scaled down or deleted meanwhile.
_SUCCESSOR_GRACE = 20


@dataclass(frozen=True)
class Recovery:
    healthy_since: float | None = None
    struggling: bool = False  # a successor is not Ready
    failure: str | None = None


def judge(
    watch: MovedWorkload,
    pods: Sequence[Pod],
    leaving: Collection[str],
    timeout: int,
    began: float,
    now: float,
    soaking: bool,
) -> Recovery:
    """`pods` are the workload's, `leaving` the nodes being drained, and `began` when the timers last restarted."""
    running = [pod for pod in pods if not pod.finished]
    successors = [
        pod for pod in running if pod.created_at >= int(watch.since) and pod.gone_by is None and pod.node not in leaving
    ]
    for pod in successors:
        # In a soak, turning Ready only after the deadline is how a pod looks that crashes between two of our looks.
        healthy_at = now if pod.ready_since is None else pod.ready_since if soaking else 0
        if healthy_at > max(pod.created_at + 1, began) + timeout:
            where = f"on {pod.node}" if pod.node else "unscheduled"
            trouble = pod.trouble or "it keeps losing readiness"
            return Recovery(failure=f"pod {pod} ({watch.owner}, {where}) was not healthy within {timeout} s: {trouble}")

    unready = [pod.created_at for pod in successors if not pod.ready]
    if successors and not soaking:
        # A pod that has been Ready has passed; a later blip of it, hours into a roll, is not the roll's doing.
        watch.since = min(unready) if unready else max(pod.created_at for pod in successors) + 1
        watch.proved = not unready
    if still_leaving := any(pod.node in leaving for pod in running):
        watch.last_seen_leaving = now
    if unready or still_leaving:
        return Recovery(struggling=bool(unready))
    if successors:
        return Recovery(healthy_since=max(pod.ready_since or 0 for pod in successors))
    settled = watch.proved or now > watch.last_seen_leaving + _SUCCESSOR_GRACE
    return Recovery(healthy_since=watch.since if settled else None)
