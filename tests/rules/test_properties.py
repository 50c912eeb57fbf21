"""Random pools, paces, crashes and autoscaler moves, through the real admission and the real steps."""

import random
from dataclasses import replace

from hypothesis import given, settings
from hypothesis import strategies as st

from poolkeeper.domain.rollout.engine import Member, NodeLoad, Situation, Wait, next_actions
from tests.fakes.kube_api import is_ready
from tests.fakes.world import World
from tests.support.samples import options
from tests.support.workloads import budget, deployment, stateful_set

SEEDED = settings(max_examples=30, derandomize=True, deadline=None, database=None)
ELASTIC = {"autoscaling": {"enabled": True, "minSize": 1, "maxSize": 60}}

sizes = st.integers(1, 12)
seeds = st.integers(0, 2**32).map(random.Random)
paces = st.fixed_dictionaries(
    {"maxSurge": st.integers(0, 5), "maxUnavailable": st.integers(0, 3), "maxBatchSize": st.integers(0, 4)}
)


def pool_of(size, dice, elastic=True):
    world = World()
    world.create("web", size, **ELASTIC if elastic else {})
    world.groups.boot_seconds = lambda: dice.randint(5, 40)
    world.crashes = lambda: dice.random() < 0.05
    return world


def finish(world, operation, disturb=lambda step: None, expect="SUCCEEDED"):
    """Holds every step to the pace."""
    pace, step, chosen, instances = operation.pace, 0, set(), set(world.groups.machines)

    def check():
        nonlocal step, instances
        journal, live = world.read(operation).journal, world.groups.live()
        assert sum(not found.ending for found in journal.retirements.values()) <= pace.batch
        if journal.size is not None and any(
            node.epoch is not None and i not in instances for i, node in journal.joining.items()
        ):
            assert len({*(m.member.id for m in live), *journal.retirements}) <= journal.size + pace.surge
        ready = {m.member.id for m in live if m.name in world.kube.nodes and is_ready(world.kube.nodes[m.name])}
        if (journal.retirements.keys() - chosen) & ready:
            assert len(ready - journal.retirements.keys()) >= journal.size - pace.unavailable
        chosen.update(journal.retirements)
        instances = set(world.groups.machines)
        disturb(step := step + 1)

    world.each_step = check
    ended = world.finish(operation, expect)
    world.each_step = lambda: None
    return ended


@SEEDED
@given(sizes, sizes, paces, st.booleans(), st.booleans(), st.booleans(), seeds)
def test_a_roll_or_a_resize_ends_with_the_asked_nodes(size, wanted, pace, elastic, roll, zonal, dice):
    world, image = pool_of(size, dice, elastic), "ami-2" if roll else "ami-1"
    # A shrink may empty a zone, where a pod with a volume rightly stops it.
    if zonal and wanted >= size:
        world.deploy(stateful_set("db", size, zonal_volume=True))
    finish(world, world.start("update", "web", size=wanted, image=image, options=pace | {"health": {"soak": 0}}))
    assert world.images("web") == [image] * wanted
    world.assert_tidy("web", wanted)
    assert world.kube.killed == []


@settings(SEEDED, max_examples=15)
@given(st.integers(2, 8), st.integers(1, 4), seeds)
def test_a_budget_holds_whatever_crashes(size, surge, dice):
    world = pool_of(size, dice)
    world.deploy(deployment("shop", 2 * size, starts_in=dice.randint(1, 20)), budget("shop", maxUnavailable=1))
    finish(world, world.start("update", "web", image="ami-2", options={"maxSurge": surge}))
    assert (world.fewest_ready("shop"), world.kube.killed, world.kube.api.deleted) == (2 * size - 1, [], [])


@SEEDED
@given(sizes, paces, seeds)
def test_what_the_autoscaler_does_during_a_roll_stays_and_dead_nodes_are_replaced(size, pace, dice):
    world, expected = pool_of(size, dice), size
    roll, group = (
        world.start("update", "web", image="ami-2", options=pace | {"health": {"soak": 0}}),
        world.group("web"),
    )

    def disturb(step):
        nonlocal expected
        journal = world.read(roll).journal
        free = sorted({machine.member.id for machine in world.groups.live()} - journal.retirements.keys())
        choice = dice.random() if step < 30 and free and journal.size is not None else 1
        if choice < 0.1:
            group.desired += 1
            expected += 1
        elif choice < 0.2:
            world.groups.end(victim := dice.choice(free), hook=False)
            # An autoscaler removes registered nodes, never an instance that has only just been launched.
            is_new = victim in journal.joining or journal.pending_launch
            if choice < 0.15 and not is_new and expected > 1 and group.desired > group.min_size:
                group.desired -= 1
                expected -= 1

    finish(world, roll, disturb)
    world.assert_tidy("web", expected)
    assert world.images("web") == ["ami-2"] * expected


@SEEDED
@given(sizes, paces, st.integers(0, 30), seeds)
def test_a_stale_write_of_the_desired_size_costs_no_node(size, pace, moment, dice):
    world = pool_of(size, dice)
    world.deploy(deployment("shop", size))

    def disturb(step):
        if step == moment:
            world.group("web").desired = min(world.group("web").desired, size)

    finish(world, world.start("update", "web", image="ami-2", options=pace | {"maxUnavailable": 0}), disturb)
    world.assert_tidy("web", size)
    assert world.kube.killed == []


@SEEDED
@given(sizes, sizes, paces, st.booleans(), st.booleans(), st.integers(1, 25), seeds)
def test_turning_back_at_any_moment_leaves_no_surge(size, wanted, pace, elastic, rollback, moment, dice):
    world = pool_of(size, dice, elastic)
    roll = world.start("update", "web", size=wanted, image="ami-2", options=pace)

    def disturb(step):
        if step == moment and world.read(roll).can_turn_back:
            world.cancel(roll, rollback)

    ended, images = finish(world, roll, disturb, expect=None), world.images("web")
    assert ended.status == ("SUCCEEDED" if ended.work.direction == "forward" else "CANCELLED")
    if ended.work.direction == "rollback":
        assert images == ["ami-1"] * size
    assert min(size, wanted) <= len(images) <= max(size, wanted)
    world.assert_tidy("web", len(images))


@SEEDED
@given(sizes, paces, seeds)
def test_a_delete_leaves_no_node_and_no_group(size, pace, dice):
    world = pool_of(size, dice)
    world.deploy(stateful_set("db", size, zonal_volume=True))
    finish(world, world.start("delete", "web", options=pace))
    assert (world.groups.live(), world.groups.groups, world.store.pool("demo", "web")) == ([], {}, None)
    assert world.kube.killed == []


ZONES = ("a", "b")
few, flags = st.integers(0, 3), st.booleans()
loads = st.none() | st.builds(NodeLoad, few, flags, flags)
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


@settings(SEEDED, max_examples=300)
@given(situations, paces)
def test_a_pool_that_must_wait_without_its_pods_must_wait_with_them(now, asked):
    """A step relies on this to read no pods while it waits."""
    pace = options(**asked).pace(now.size)
    empty = replace(now, members=tuple(replace(member, load=NodeLoad()) for member in now.members))
    actions = next_actions(empty, pace)
    if all(isinstance(action, Wait) for action in actions):
        assert next_actions(now, pace) == actions
