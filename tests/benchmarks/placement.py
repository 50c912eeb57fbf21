"""Judging whether the pods of 200 nodes fit in a cluster of 2,000, and the same at ten times the size."""

import gc
import time

from poolkeeper.domain.names import POOL_LABEL
from poolkeeper.domain.placement.placement import Placement
from poolkeeper.domain.plan.rehearsal import Rehearsal
from poolkeeper.domain.pool.options import Options
from poolkeeper.domain.scaling.room import Room
from poolkeeper.kube.cluster import Kube
from poolkeeper.kube.reading import LazyReading
from tests.fakes.clock import FakeClock
from tests.fakes.crowd import Crowd, CrowdedApi
from tests.fakes.kube_api import FakeKubeApi
from tests.support.samples import operation, spec

GOAL_SECONDS = 1
PODS_PER_NODE = 10


def read_cluster(nodes, slots):
    """Every tenth node is the pool's. All is read beforehand, so that only the judging is timed."""
    clock = FakeClock()
    crowd = Crowd(nodes, PODS_PER_NODE, slots, pool_of=lambda number: "others" if number % 10 else "web")
    reading = LazyReading(Kube(CrowdedApi(FakeKubeApi(clock, lambda: None), crowd)), clock.now())
    reading.read_all_pods()
    pool = [node for node in reading.nodes.values() if node.labels[POOL_LABEL] == "web"]
    for pod in (pod for node in pool for pod in reading.pods_on(node.name)):
        reading.workload(pod)
        reading.budgets_covering(pod)
    return reading, pool


def ask_autoscaler(reading, pool):
    room = Room(reading, spec())
    return f"{sum(room.can_go(node.name) for node in pool):,} can go"


def rehearse(reading, pool, after):
    work = operation(spec(size=len(pool)), after, roll=bool(after)).work
    rehearsal = Rehearsal(Placement(reading), work, Options(), None, FakeClock().now(), lambda: None)
    rehearsal.retire(pool, launching=len(pool) if after else 0)
    return f"{len(rehearsal.homeless):,} pods without a place"


QUESTIONS = {
    "the built-in autoscaler": ask_autoscaler,
    "the plan of a roll": lambda reading, pool: rehearse(reading, pool, spec(size=len(pool))),
    "the plan of a delete": lambda reading, pool: rehearse(reading, pool, None),
}
# With one slot left on each node, the room runs out just before the last pods have moved.
CLUSTERS = {"with room": 3 * PODS_PER_NODE, "nearly full": PODS_PER_NODE + 1, "full": PODS_PER_NODE}


def judge_all(nodes, slots):
    cluster = read_cluster(nodes, slots)
    for question, ask in QUESTIONS.items():
        gc.collect()
        began = time.process_time()
        answer = ask(*cluster)
        yield question, time.process_time() - began, answer


def run():
    for cluster, slots in CLUSTERS.items():
        small, large = (list(judge_all(nodes, slots)) for nodes in (2_000, 20_000))
        for (question, seconds, answer), (_, tenfold, _) in zip(small, large, strict=True):
            yield (
                f"{cluster}, {question}: {seconds:.2f} s of processor time (goal {GOAL_SECONDS} s; {answer}); "
                f"at ten times the size {tenfold:.2f} s, {tenfold / seconds:.1f} times as long"
            )
