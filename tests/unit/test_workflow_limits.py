"""Long and large operations stay within Step Functions' and DynamoDB's limits."""

import json
import random
from pathlib import Path

from poolkeeper.domain.inventory.workloads import Budget, Owner, Pod
from poolkeeper.domain.operation.operation import Operation
from poolkeeper.domain.pool.options import Drain
from poolkeeper.domain.rollout.drain import blocker_for
from poolkeeper.domain.rollout.engine import MAX_JOINING, MAX_MOVING
from poolkeeper.domain.rollout.journal import MovedWorkload, Target
from poolkeeper.domain.rollout.outcomes import WorkloadAtRisk, Workloads
from poolkeeper.services.execution.run import Job, Outcome
from poolkeeper.services.operations.failure import explain
from poolkeeper.services.rollout.drain_pass import BLOCKERS_PER_NODE, MOST_MOVED_WORKLOADS
from poolkeeper.services.rollout.loads import MOST_BLOCKED
from poolkeeper.store.items import read, record_item
from tests.fakes.world import World
from tests.support.samples import operation, spec

HISTORY, PAYLOAD, ITEM = 25_000, 256 * 1024, 400 * 1024
DAY = 24 * 3600
# Entered, scheduled, started, submitted, succeeded and exited, at the most.
EVENTS = {"Task": 6, "Choice": 2, "Wait": 2}


def states(name):
    return json.loads(Path(f"statemachines/{name}.asl.json").read_text())["States"]


def events_of(machine, *names):
    return sum(EVENTS[machine[name]["Type"]] for name in names)


def histories(steps):
    """The longest history of a child and of its parent, if every step needs five retries."""
    child, parent = states("move_nodes"), states("update_node_pool")
    leave = child["What next?"]["Choices"][0]
    assert child[leave["Next"]]["Type"] == "Succeed"
    per_child = int(leave["Condition"].removeprefix("{% $steps >= ").removesuffix(" %}"))
    per_step = events_of(child, "Launch, drain, terminate", "What next?", "Paused") + 5 * 3
    return per_child * per_step, (steps // per_child + 1) * events_of(parent, "Roll nodes", "Nodes right?") + 100


def item_bytes(record):
    return sum(len(name) + len(str(value).encode()) for name, value in record_item(record, DAY).items())


def test_a_drain_that_is_blocked_for_a_day_fits_the_history_at_the_fastest_poll():
    assert max(histories(steps=DAY)) < HISTORY


def test_a_roll_of_1000_nodes_fits_the_history_the_payload_and_the_item():
    world, sizes = World(), []
    world.create("web", 1000, labels={f"label-{n}": "v" * 63 for n in range(20)})
    roll, first_step = world.start("update", "web", image="ami-2"), world.workflows.steps
    world.each_step = lambda: sizes.append(item_bytes(world.read(roll)))
    assert world.finish(roll).progress.done == 1000
    assert max(sizes) < ITEM
    # One node at a time, each taking a quarter of an hour at the default poll, is far slower than this run.
    assert max(histories(steps=max(world.workflows.steps - first_step, 1000 * 900 // 5))) < HISTORY
    job = Job(cluster="c" * 63, operation_id=roll.id, execution=roll.execution_arn)
    failure = Outcome(next="finished", message=explain("OperationFailed", "x" * 100_000))
    assert len(json.dumps([job.wire(), failure.wire()])) < PAYLOAD


def test_the_fullest_journal_fits_an_item():
    dice = random.Random(1)

    def text(length):
        return dice.randbytes(length // 2).hex()

    def blockers(node):
        owner, budget = Owner("StatefulSet", text(40), ""), Budget("shop", text(40), (), required=1, expected=1)
        pods = (Pod("shop", text(60), owner=owner) for _ in range(BLOCKERS_PER_NODE))
        return [blocker_for(pod, node, [budget], Drain()) for pod in pods]

    pool = spec(
        size=5000, labels={text(60): text(60) for _ in range(100)}, tags={text(100): text(200) for _ in range(40)}
    )
    record, now = operation(pool, pool), 1798200000.123456
    journal, groups = record.journal, [text(130) for _ in range(10)]
    journal.record_launch("ap-southeast-2a", [text(19) for _ in range(MAX_JOINING)], now)
    for _ in range(MAX_MOVING):
        journal.record_choice(instance := text(19), text(50), "ap-southeast-2a", None, now)
        journal.retirements[instance].blockers = blockers(journal.retirements[instance].name)
        journal.retirements[instance].targets = [Target(group_arn=group, port=30000) for group in groups]
    journal.blocked = {text(19): blockers(text(50)) for _ in range(MOST_BLOCKED + MAX_MOVING)}
    for _ in range(MOST_MOVED_WORKLOADS):
        journal.moved_workloads[text(36)] = MovedWorkload(
            namespace="shop", owner=text(70), since=now, last_seen_leaving=now, replicas=1000
        )
    journal.unplaced, journal.unharmed = {text(36): 1000 for _ in range(200)}, [text(6) for _ in range(3000)]
    risks = [
        WorkloadAtRisk(workload=text(90), outcome="downtime", reason=text(400), remedy=text(120)) for _ in range(999)
    ]
    record.workloads = record.plan.workloads = Workloads.of(3000, risks)
    assert item_bytes(record) < ITEM
    assert read(Operation, record_item(record, DAY)).journal == journal
