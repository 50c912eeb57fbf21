"""How many of a workload's pods may be missing at once, where no budget says: as many as in its own release."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from poolkeeper.domain.inventory.reading import Reading
from poolkeeper.domain.inventory.workloads import Pod, Workload
from poolkeeper.domain.rollout.journal import MovedWorkload

_MOST_UNPLACED = 200


@dataclass
class Tally:
    """A workload's pods, counted. A pass updates it as it decides on evictions."""

    replicas: int
    lacking: int  # Replicas that are not Ready for reasons that are not ours, and that we do not wait for.
    ready: int
    available: int  # Ready for minReadySeconds.
    running: int  # They have a node, and are not stopping.
    starting: int  # They have a node, and should be Ready soon.
    unready: int
    detached: int
    stopping: int

    @property
    def missing(self) -> int:
        return max(0, self.replicas - self.lacking - self.available)

    def lose(self, pod: Pod) -> None:
        self.ready -= pod.ready
        self.available -= pod.ready
        self.running -= 1
        self.stopping += 1
        self.detached -= pod.detachment is not None


def count(
    workload: Workload,
    pods: Sequence[Pod],
    now: float,
    start_timeout: int,
    unplaced: int = 0,
    watch: MovedWorkload | None = None,
    on_trial: Collection[str] = (),
) -> Tally:
    """Up to `unplaced` pods without a node are not waited for, nor is one that has not been Ready for a long time.

    That does not go for a pod on a node that is `on_trial`, because the change may be what has broken it.
    """
    active = [pod for pod in pods if pod.active]
    stopping, detached = sum(not pod.finished for pod in pods) - len(active), sum(bool(p.detachment) for p in active)
    unready = [pod for pod in active if not pod.ready]
    hopeless = [pod for pod in unready if now > pod.unready_since + start_timeout]
    written_off = min(sum(pod.unschedulable for pod in unready), unplaced)
    broken = sum(not pod.unschedulable and pod.node not in on_trial for pod in hopeless)
    lacking = broken + max(written_off, sum(pod.unschedulable for pod in hopeless))
    replicas = workload.replicas
    if replicas is None:
        replicas = max(len(active) + stopping, (watch and watch.replicas) or 0)
    elif workload.cannot_create_pods or (workload.starts_in_order and lacking):
        lacking += max(0, replicas - len(active) - stopping)
    # The extra pods of a release that has stalled stand in for no replica.
    lacking = max(0, lacking - max(0, len(active) - detached - replicas))
    if watch:
        # What we have moved must come back, however long it takes.
        had = min(watch.had(replicas), replicas - written_off)
        lacking = min(max(lacking, watch.lacking), replicas - had)
    ready = [pod.ready_since for pod in active if pod.ready_since is not None]
    return Tally(
        replicas=replicas,
        lacking=lacking,
        ready=len(ready),
        available=sum(not workload.min_ready_seconds or now >= at + workload.min_ready_seconds for at in ready),
        running=sum(pod.node is not None for pod in active),
        starting=sum(pod.node is not None for pod in unready) - sum(pod.node is not None for pod in hopeless),
        unready=len(unready),
        detached=detached,
        stopping=stopping,
    )


def allowance(pod: Pod, workload: Workload) -> int:
    return 1 if doubt_about(pod, workload) else workload.max_unavailable


def doubt_about(pod: Pod, workload: Workload) -> str:
    """Why we cannot tell how the pod's move will turn out."""
    if not workload.understood:
        return f"what {workload.controller} does about an evicted pod is not known"
    if pod.has_host_path:
        return "it has a hostPath volume, whose files stay behind on the old node"
    return pod.needs.unknown


def why_eviction_fails_job(pod: Pod, workload: Workload, also_stopping: int = 0) -> str:
    """A pod that is stopping may not have been counted as failed yet."""
    if not (job := workload.job):
        return ""
    spent = job.retries_left is not None and job.retries_left <= also_stopping
    spent |= job.retries_per_index is not None and pod.index_failures >= job.retries_per_index
    return job.fails_on_eviction or ("it has no retry left" if spent else "")


def why_not_recreated(pod: Pod, workload: Workload, pods: Sequence[Pod]) -> str:
    """Why no successor would run, whatever room there is."""
    if workload.names_its_node:
        return "its template names this node"
    if workload.pods_are_refused:
        return "the API server refuses its new pods, as its ReplicaFailure condition says"
    if not workload.starts_in_order:
        return ""
    # Names differ only in their ordinals, so the shorter or else the lesser name has the lower one.
    before = (other for other in pods if (len(other.name), other.name) < (len(pod.name), pod.name))
    broken = next((other for other in before if other.active and not other.ready), None)
    return f"its StatefulSet starts it again only once {broken.name} is Ready" if broken else ""


def unplaced_pods(reading: Reading) -> dict[str, int]:
    """By their owner's uid. Only workloads with a replica count are held to one."""
    counts = Counter[str]()
    for pod in reading.pending:
        if pod.unschedulable and pod.owner and pod.owner.kind in ("ReplicaSet", "StatefulSet"):
            counts[pod.owner.uid] += 1
            if pod.owner.kind == "StatefulSet" and (workload := reading.workload(pod)).starts_in_order:
                # It makes none of its later pods while this one has no node.
                placed = sum(other.active and other.node is not None for other in reading.pods_of(workload))
                counts[pod.owner.uid] = max(1, (workload.replicas or 0) - placed)
    return dict(counts.most_common(_MOST_UNPLACED))
