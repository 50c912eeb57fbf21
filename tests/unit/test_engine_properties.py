"""Random pools, budgets, failures, restarts and autoscaler moves, through the engine and its journal."""

import random
from dataclasses import replace

from hypothesis import given, settings
from hypothesis import strategies as st

from poolkeeper.domain.operation.operation import Abort
from poolkeeper.domain.rollout.engine import Member, NodeLoad, Situation, Wait, next_actions
from tests.support.samples import operation, spec
from tests.support.simulation import World

SEEDED = settings(max_examples=300, derandomize=True, deadline=None, database=None)
FIXED, ELASTIC = spec(), spec(autoscaling={"enabled": True, "minSize": 1, "maxSize": 60})
NEW_IMAGE = {"image": "ami-2"}

sizes = st.integers(1, 20)
seeds = st.integers(0, 2**32).map(random.Random)
budgets = st.fixed_dictionaries(
    {"maxSurge": st.integers(0, 5), "maxUnavailable": st.integers(0, 3), "maxBatchSize": st.integers(0, 4)}
)


def finish(world, disturb=lambda step: None):
    """Holds every step to the budget, and the run to an end."""
    for step in range(2000):
        disturb(step)
        if world.dice.random() < 0.2:
            world.restart()
        present = len(world.machines)
        actions = world.step(dies_before_terminating=world.dice.random() < 0.2)
        if len(world.machines) > present:
            # A machine that died by itself is no surge of ours.
            assert len({*world.live, *world.operation.journal.moves}) <= world.operation.journal.size + world.pace.surge
        assert all(left >= size - world.pace.unavailable for left, size in world.retirements)
        moving = sum(move.stage != "terminating" for move in world.operation.journal.moves.values())
        assert moving <= world.pace.batch
        if not actions:
            return [machine.config_hash for machine in world.live.values()]
        world.pass_time()
    raise AssertionError(f"the run does not end: {actions}")


@SEEDED
@given(sizes, sizes, budgets, st.booleans(), st.booleans(), st.sampled_from([0, 0.5, 1]), seeds)
def test_a_roll_or_a_resize_ends_with_the_asked_nodes(size, wanted, budget, elastic, roll, pinned, dice):
    before = (ELASTIC if elastic else FIXED).holding(size)
    after = before.holding(wanted).model_copy(update=NEW_IMAGE if roll else {})
    # A shrink may empty a zone, where a pinned pod rightly stops the run.
    world = World(operation(before, after, roll=roll, resize=True, **budget), dice, pinned if wanted >= size else 0)
    assert finish(world) == [after.config_hash] * wanted
    assert world.desired == wanted


@SEEDED
@given(sizes, budgets, seeds)
def test_what_the_autoscaler_does_during_a_roll_stays_and_dead_nodes_are_replaced(size, budget, dice):
    before = ELASTIC.holding(size)
    after = before.model_copy(update=NEW_IMAGE)
    world = World(operation(before, after, roll=True, **budget), dice)
    expected = size

    def disturb(step):
        nonlocal expected
        free = sorted(set(world.live) - set(world.operation.journal.moves))
        choice = dice.random() if step < 25 and free else 1
        if choice < 0.1:
            world.desired += 1
            expected += 1
        elif choice < 0.2:
            world.machines[dice.choice(free)].gone_at = world.now + 1
            if choice < 0.15 and expected > 1 and world.desired > world.low:
                world.desired -= 1
                expected -= 1

    assert finish(world, disturb) == [after.config_hash] * expected


@SEEDED
@given(sizes, budgets, st.integers(0, 20), seeds)
def test_a_stale_write_of_the_desired_size_costs_no_node(size, budget, moment, dice):
    before = ELASTIC.holding(size)
    world = World(operation(before, before.model_copy(update=NEW_IMAGE), roll=True, **budget), dice)

    def disturb(step):
        if step == moment:
            world.desired = min(world.desired, size)

    assert len(finish(world, disturb)) == size


@SEEDED
@given(sizes, sizes, budgets, st.booleans(), st.booleans(), st.integers(0, 15), seeds)
def test_turning_back_at_any_moment_leaves_no_surge(size, wanted, budget, elastic, rollback, moment, dice):
    before = (ELASTIC if elastic else FIXED).holding(size)
    after = before.holding(wanted).model_copy(update=NEW_IMAGE)
    world = World(operation(before, after, roll=True, resize=True, **budget), dice)

    def disturb(step):
        if step == moment:
            world.operation.turn_back(Abort(status="CANCELLED", message=""), rollback, world.now)

    hashes = finish(world, disturb)
    if world.operation.work.course == "rollback":
        assert hashes == [before.config_hash] * size
    else:
        assert min(size, wanted) <= len(hashes) <= max(size, wanted)
        assert world.operation.work.goal.clamp(len(hashes)) == len(hashes) == world.desired


@SEEDED
@given(sizes, budgets, seeds)
def test_a_delete_ends_with_no_nodes(size, budget, dice):
    assert finish(World(operation(FIXED.holding(size), None, **budget), dice, pinned_share=0.5)) == []


ZONES = ("a", "b")
few, flags = st.integers(0, 3), st.booleans()
loads = st.none() | st.builds(NodeLoad, few, flags, flags, flags)
members = st.builds(Member, st.uuids().map(str), st.sampled_from(ZONES), *[flags] * 6, loads)
situations = st.builds(
    Situation,
    size=st.integers(0, 6),
    members=st.lists(members, max_size=6).map(tuple),
    zones=st.just(ZONES),
    moving=few,
    ending=few,
    spare=st.dictionaries(st.sampled_from(ZONES), st.integers(-2, 2)),
    exhausted=st.dictionaries(st.sampled_from(ZONES), st.just("no stock")),
    canary=flags,
)


@SEEDED
@given(situations, budgets)
def test_a_pool_that_must_wait_without_its_pods_must_wait_with_them(now, budget):
    """A step relies on this to read no pods while it waits."""
    pace = operation(FIXED, FIXED, **budget).options.pace(now.size)
    empty = replace(now, members=tuple(replace(member, load=NodeLoad()) for member in now.members))
    actions = next_actions(empty, pace)
    if all(isinstance(action, Wait) for action in actions):
        assert next_actions(now, pace) == actions
