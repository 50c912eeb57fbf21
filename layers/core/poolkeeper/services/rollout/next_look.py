"""When an operation next looks at its nodes. Each look costs state transitions, so it is sooner only if news is due."""

import math
from collections.abc import Iterator

from poolkeeper.domain.rollout.answers import Hold
from poolkeeper.services.rollout.step import Step

# A Job may run for hours.
_POLLS_SKIPPED_FOR_JOBS = 12


def seconds_to_next_look(step: Step, hold: Hold | None) -> int:
    settings, journal, now = step.run.context.settings, step.journal, step.run.now
    seconds = settings.boot_poll_seconds if journal.only_booting else settings.node_poll_seconds
    seconds *= _POLLS_SKIPPED_FOR_JOBS if journal.only_waits_for_jobs and not hold else 1
    # It looks when news is due, and after that at twice the interval each time.
    seconds = min([seconds, *(max(1, math.ceil(abs(due - now))) for due in _when_news_is_due(step))])
    return min(seconds, max(0, math.ceil(hold.until - now))) if hold and hold.until else seconds


def _when_news_is_due(step: Step) -> Iterator[float]:
    journal = step.journal
    yield from (retirement.since for retirement in journal.retirements.values())
    yield from (workload.last_seen_leaving for workload in journal.moved_workloads.values())
    if journal.joining and (seconds := _boot_seconds(step)) is not None:
        yield from (node.since + seconds for node in journal.joining.values())


def _boot_seconds(step: Step) -> float | None:
    """How long the youngest of the pool's Ready nodes took."""
    times = [
        (node.instance.launched_at, ready.since)
        for node in step.inventory.live
        if node.instance and node.kube and node.ready and (ready := node.kube.conditions.get("Ready"))
    ]
    launched_at, ready_at = max(times, default=(0, None))
    return None if ready_at is None else ready_at - launched_at
