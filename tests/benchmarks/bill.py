"""The AWS bill, from what is counted at the default intervals and in real time. It takes half an hour."""

import math
import time

from poolkeeper_sandbox.serverless.events import SCHEDULE_SPEEDUP
from tests.benchmarks.growth import BATCH
from tests.benchmarks.meter import Meter
from tests.benchmarks.rig import DEFAULT_INTERVALS, TEMPLATE, carry_out, fresh_box, serve_spread
from tests.benchmarks.status import EMPTY
from tests.support.box import POOLS
from tests.support.waiting import until

STACK_SECONDS, NODE_SECONDS, POD_SECONDS = 30, 60, 20
SWEEPS_A_MONTH = 730 * 60
# List prices in us-east-1, in dollars, with no free tier.
TRANSITION, INVOCATION, GB_SECOND, TRACE = 25e-6, 0.2e-6, 13.3334e-6, 5e-6
WRITE_UNIT, READ_UNIT, EVENT, API_REQUEST, LOG_BYTE = 0.625e-6, 0.125e-6, 1e-6, 3.5e-6, 0.5 / 2**30
METRIC_HOUR = 0.30 / 730
STEPS = {name for name, r in TEMPLATE["Resources"].items() if "/step_" in r.get("Properties", {}).get("CodeUri", "")}
MONTHLY = {"AWS::CloudWatch::Alarm": 0.10, "AWS::CloudWatch::Dashboard": 3.00}


def table_cost(call):
    """An estimate, with a request's size for that of its items, and every write taken to reach both indexes."""
    if not call["mutating"]:
        return READ_UNIT * math.ceil(call["received"] / 4096)
    copies = 2 + (call["action"] == "TransactWriteItems")
    return WRITE_UNIT * (copies * math.ceil(call["sent"] / 1024) + 1)


def costs(used):
    # A step belongs to its execution's trace.
    traces = used.executions + sum(invocation.function not in STEPS for invocation in used.invocations)
    return {
        "Step Functions": TRANSITION * used.transitions,
        "Lambda": sum(INVOCATION + GB_SECOND * i.seconds * i.size_mb / 1024 for i in used.invocations),
        "DynamoDB": sum(table_cost(call) for call in used.calls if call["service"] == "dynamodb"),
        "the rest": EVENT * sum(call["action"] == "PutEvents" for call in used.calls)
        + API_REQUEST * sum(invocation.function.startswith("Api") for invocation in used.invocations)
        + LOG_BYTE * used.log_bytes
        + TRACE * traces,
    }


def in_words(parts, digits):
    each = ", ".join(f"{name} {dollars:.{digits}f}" for name, dollars in parts.items())
    return f"${sum(parts.values()):.{digits}f} ({each})"


def priced(box, method, path, body):
    """Without the sweeper, which runs anyway, and without whoever watches."""
    meter, began = Meter(box), time.monotonic()
    carry_out(box, method, path, body, poll_seconds=5)
    minutes = (time.monotonic() - began) / 60
    used = meter.read(lambda function: function not in ("ApiReadFunction", "SweepFunction"))
    counts = f"{minutes:.1f} min, {used.transitions} transitions, {len(used.invocations)} invocations"
    return f"{in_words(costs(used), 4)}; {counts}"


def idle():
    # The sandbox's schedules run faster than the clock, so a pool falls due as much sooner.
    schedule, seconds = (TEMPLATE["Parameters"][name]["Default"] for name in ("ObserveSchedule", "ObserveSeconds"))
    with fresh_box(ObserveSchedule=schedule, ObserveSeconds=seconds // SCHEDULE_SPEEDUP) as box:
        for first in range(0, 100, BATCH):
            carry_out(box, "POST", POOLS, {"nodePools": {f"p{n:03}": EMPTY for n in range(first, first + BATCH)}})

        def after_sweeps(count):
            meter = Meter(box)

            def swept():
                time.sleep(5)
                return len(meter.read(lambda function: function == "SweepFunction").invocations) >= count

            until(swept, seconds=600)
            return meter.read()

        after_sweeps(2)  # the creates' last events have passed by then
        used = after_sweeps(30)
    months = sum(invocation.function == "SweepFunction" for invocation in used.invocations) / SWEEPS_A_MONTH
    parts = {name: dollars / months for name, dollars in costs(used).items()}
    for kind, price in MONTHLY.items():
        parts[kind.rpartition(":")[2]] = price * sum(r["Type"] == kind for r in TEMPLATE["Resources"].values())
    return in_words(parts, 2)


def run():
    yield f"a month at rest with 100 pools: {idle()}"
    yield f"each hour in which any operation succeeds: ${2 * METRIC_HOUR:.4f} for two custom metrics"
    with fresh_box(**DEFAULT_INTERVALS) as box:
        pool = box.create("web", 100)
        serve_spread(box, "web", 100, "90%", ready_after=POD_SECONDS)
        box.fault("slow-stacks", seconds=STACK_SECONDS)
        box.fault("slow-nodes", seconds=NODE_SECONDS)
        three = {"name": "new", "size": 3, "instanceType": "m5.large"}
        yield f"a create of 3 nodes: {priced(box, 'POST', POOLS, three)}"
        yield f"a roll of 100 nodes: {priced(box, 'PATCH', pool, {'image': box.image()})}"
