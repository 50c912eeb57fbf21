"""Fifty nodes with a surge of ten, where a node takes 10 s to be Ready and a pod 2 s."""

from datetime import datetime
from itertools import pairwise

from tests.benchmarks.rig import DEFAULT_INTERVALS, carry_out, fresh_box, seconds_of, serve_spread
from tests.support.box import CLUSTER, QUICK

NODES, SURGE, NODE_SECONDS, POD_SECONDS = 50, 10, 10, 2
# Every wave boots and then moves its pods at once, with no canary and no time spent looking.
IDEAL = NODES // SURGE * (NODE_SECONDS + POD_SECONDS)
PODS = 2 * NODES
FLOOR = PODS - 2 * SURGE
PHASES = ("the stack's update", "the canary", "five waves", "the stack's second update")


def profile(events):
    def times(kind):
        return [datetime.fromisoformat(event["at"]).timestamp() for event in events if event["type"] == kind]

    marks = times("Accepted")[0], times("Launched")[0], times("CanaryPassed")[0], times("Retired")[-1]
    spans = pairwise((*marks, times("Succeeded")[0]))
    return "; ".join(f"{phase} {end - start:.0f} s" for phase, (start, end) in zip(PHASES, spans, strict=True))


def run():
    with fresh_box(**DEFAULT_INTERVALS) as box:
        # The old nodes take as long, because a roll expects of new nodes what it sees of the old.
        box.fault("slow-nodes", seconds=NODE_SECONDS)
        pool = box.create("web", NODES)
        app = serve_spread(box, "web", NODES, FLOOR, ready_after=POD_SECONDS)
        change = {"image": box.image(), "options": QUICK | {"maxSurge": SURGE}}
        seconds = seconds_of(carry_out, box, "PATCH", pool, change)
        pods = f"at least {app.fewest} of {PODS} pods Ready, budget {FLOOR}; {len(app.seen) / PODS - 1:.2f} moves a pod"
        yield f"{seconds:.0f} s, {seconds / IDEAL:.2f} times the ideal {IDEAL} s; {pods}"
        [roll] = box.get(f"{CLUSTER}/operations?type=update")["operations"]
        yield profile(box.events(f"{CLUSTER}/operations/{roll['id']}"))
