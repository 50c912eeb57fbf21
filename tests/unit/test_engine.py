from dataclasses import replace
from itertools import count

from poolkeeper.domain.pool.options import Pace
from poolkeeper.domain.rollout.engine import Launch, Member, NodeLoad, Retire, Situation, Stuck, Wait, next_actions

SURGE = Pace(surge=1, unavailable=0, batch=1)
TERMINATE_FIRST = Pace(surge=0, unavailable=1, batch=1)
_numbers = count()


def new(zone="a", ready=True, pods=0, **fields):
    return Member(f"i-{next(_numbers):04}", zone, ready=ready, joining=not ready, load=NodeLoad(pods=pods), **fields)


def old(zone="a", ready=True, **load):
    return Member(f"i-{next(_numbers):04}", zone, old=True, ready=ready, load=NodeLoad(**load))


def pool(size, *members, **fields):
    return Situation(size, members, ("a", "b", "c"), **fields)


def retired(actions):
    return [action.id for action in actions if isinstance(action, Retire)]


def test_a_pool_that_is_right_needs_nothing():
    assert next_actions(pool(2, new(), new()), SURGE) == []


def test_a_replacement_is_launched_first_in_the_old_nodes_zone():
    assert next_actions(pool(2, new("a"), old("b")), SURGE) == [Launch("b", 1)]


def test_no_node_is_drained_until_its_replacement_is_ready():
    assert next_actions(pool(2, old(), old(), new(ready=False)), SURGE) == [Wait("1 new node is not Ready")]


def test_one_slow_node_does_not_hold_up_the_others():
    waiting = old()
    pace = Pace(surge=2, unavailable=0, batch=2)
    assert retired(next_actions(pool(3, waiting, new(), new(), new(), moving=1), pace)) == [waiting.id]


def test_an_instance_that_is_still_ending_counts_as_surge():
    assert next_actions(pool(2, old(), new(), ending=1), SURGE) == [Wait("1 node is being retired")]


def test_without_surge_a_node_ends_first_and_is_replaced_in_its_zone():
    first = old("c")
    assert next_actions(pool(2, first, old("b")), TERMINATE_FIRST) == [Retire(first.id, claims="c")]
    assert next_actions(pool(2, old("b"), spare={"c": -1}), TERMINATE_FIRST) == [Launch("c", 1)]


def test_nothing_more_is_retired_while_a_replacement_cannot_launch():
    now = pool(3, old(), old(), exhausted=dict.fromkeys("abc", "VcpuLimitExceeded"))
    [stuck] = next_actions(now, Pace(surge=0, unavailable=2, batch=2))
    assert stuck == Stuck("NoCapacity", "EC2 launched no node in a, b, c: VcpuLimitExceeded")


def test_another_zone_is_tried_unless_a_volume_pins_the_pods():
    assert next_actions(pool(1, old("a"), exhausted={"a": "no stock"}), SURGE) == [Launch("b", 1)]
    [stuck] = next_actions(pool(1, old("a", pinned=True), exhausted={"a": "no stock"}), SURGE)
    assert stuck.code == "NoCapacity"


def test_a_pinned_pod_waits_for_a_ready_node_in_its_own_zone():
    now = pool(
        3,
        old("a", pinned=True),
        old("a", pinned=True),
        new("b"),
        new("b"),
        new("a", ready=False),
        spare={"a": 1, "b": 1},
    )
    assert retired(next_actions(now, Pace(surge=2, unavailable=0, batch=2))) == []


def test_a_pinned_pod_is_not_drained_out_of_a_zone_that_the_pool_leaves():
    [stuck] = next_actions(pool(1, old("d", pinned=True), new("a"), spare={"a": 1}), SURGE)
    assert stuck.code == "NoRoomInZone"


def test_a_shrink_keeps_zones_even_and_then_takes_the_emptiest():
    busy, light, lone = new("a", pods=9), new("a", pods=2), new("b", pods=0)
    assert retired(next_actions(pool(2, busy, light, lone), SURGE)) == [light.id]


def test_a_shrink_takes_a_broken_node_before_any_other():
    broken = replace(new("b"), ready=False)
    assert retired(next_actions(pool(2, new("a"), new("a"), broken), SURGE)) == [broken.id]


def test_nodes_that_all_seem_unready_are_not_ended_unreplaced():
    assert next_actions(pool(2, old(ready=False), old(ready=False)), SURGE) == [Launch("a", 1)]


def test_the_canary_is_a_node_that_runs_something():
    idle, working = old(pods=0), old(pods=3)
    assert retired(next_actions(pool(2, idle, working, new(), canary=True), SURGE)) == [working.id]


def test_a_blocked_node_lets_the_others_go_first_and_then_stops_the_roll():
    blocked, free = replace(old(), timed_out=True), old()
    assert retired(next_actions(pool(2, blocked, free, new()), SURGE)) == [free.id]
    assert next_actions(pool(2, blocked, new()), SURGE)[0].code == "Blocked"


def test_a_skipped_node_stays_and_its_replacement_goes():
    spare = new(first=True)
    assert retired(next_actions(pool(2, replace(old(), exempt=True), new(), spare), SURGE)) == [spare.id]


def test_a_hold_stops_the_window_but_not_a_missing_nodes_replacement():
    assert next_actions(pool(2, old(), new(), hold="soaking"), SURGE) == [Wait("soaking")]
    assert next_actions(pool(2, old("b"), hold="soaking", spare={"a": -1}), TERMINATE_FIRST) == [Launch("a", 1)]


def test_growth_evens_the_zones_out():
    assert next_actions(pool(5, new("a"), new("a")), SURGE) == [Launch("b", 2), Launch("c", 1)]


def test_an_autoscalers_node_is_not_waited_for_when_ec2_refuses_every_zone():
    now = pool(3, old(), old(), promised=1, exhausted=dict.fromkeys("abc", "VcpuLimitExceeded"))
    assert [stuck.code for stuck in next_actions(now, SURGE)] == ["NoCapacity"]
    assert next_actions(replace(now, members=(new(), new())), SURGE) == [Wait("1 new node is not Ready")]
