"""The default runs and the sweep leave nothing out."""

from tests.chaos import script
from tests.chaos.crash_points import Point, points_of
from tests.chaos.sweep import lives_for
from tests.chaos.unattended import UNATTENDED


def test_a_seed_always_stands_for_the_same_script():
    assert script.script_for(7) == script.script_for(7) != script.script_for(8)


def test_two_hundred_seeds_take_every_step_twist_door_and_fault():
    scripts = [script.script_for(seed) for seed in range(1, 201)]
    rounds = [each for one in scripts for each in one.rounds]
    steps = [step for each in rounds for step in each.steps]
    assert {step.kind for step in steps} == {"create", "batch", *script.CHANGES}
    assert {step.twist for step in steps} == {*script.TWISTS, *script.AUTOSCALER_TWISTS}
    assert {one.unattended for one in scripts} == {"", *UNATTENDED}
    assert {step.door for step in steps} == {"https", "event", "console"}
    assert {pool["kind"] for one in scripts for pool in one.pools.values()} == set(script.POOL_KINDS)
    faults = {fault["kind"] for holder in (*scripts, *rounds) for fault in holder.faults}
    assert faults == {"events", "throttle", "crash", "slow-stacks", "kube-unreachable", *script.OBSTACLES}


def test_each_mutating_call_is_a_crash_point():
    calls = [{"function": name, "mutating": name != "Read"} for name in ("A", "Read", "B", "A")]
    assert points_of("roll", calls) == [Point("roll", "A", 1), Point("roll", "A", 2), Point("roll", "B", 1)]


def test_the_sweep_gives_each_point_to_exactly_one_life():
    counts = {"create": 3, "roll": 20, "rollback": 31, "delete": 4}
    points = [Point(kind, "A", call) for kind, count in counts.items() for call in range(1, count + 1)]
    shared = [point for life in lives_for(points) for point in life]
    assert sorted(shared, key=str) == sorted(points, key=str)
