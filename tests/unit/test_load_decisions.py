"""The built-in autoscaler's decision, and the fields that set it and the schedules."""

from dataclasses import replace

import pytest
from pydantic import TypeAdapter, ValidationError

from poolkeeper.domain.pool.scaling_fields import BuiltIn, Schedules, check_schedules, scheduler_expression
from poolkeeper.domain.scaling.load import Demand, Host, PoolLoad, decide

NOW = 1_000_000
HALF_USED = {"taintLowerThreshold": 40, "taintUpperThreshold": 60, "fastRemovalRate": 4}


def amounts(cpu, memory=0, gpus=0):
    return {"millicpu": cpu, "memoryMib": memory, "gpus": gpus}


def hosts(count, *size):
    """n0 is the oldest, by an hour each."""
    return [Host(f"n{n}", amounts(*size), NOW - 3600 * (count - n)) for n in range(count)]


def pods(count, *size, on=()):
    return [Demand(amounts(*size), on[n % len(on)].name if on else None) for n in range(count)]


def decision(nodes, demands, settings=None, bounds=(0, 100), **more):
    return decide(BuiltIn.model_validate(settings or {}), PoolLoad(nodes, demands, bounds, NOW, **more))


@pytest.mark.parametrize(
    ("nodes", "demands", "settings", "delta"),
    [
        (hosts(2, 1000, 1000), pods(10, 500), {}, 6),
        (hosts(10, 2000, 8000), pods(40, 500, 1000), {"scaleUpThreshold": 50}, 10),
        (hosts(10, 2000, 8000), pods(40, 100, 2000), {"scaleUpThreshold": 50}, 10),
        (hosts(10, 2000, 8000), pods(40, 500, 1000), {}, 5),
        (hosts(10, 2000, 8000), pods(60, 500, 1000), {}, 12),
        (hosts(10, 1500, 5000), pods(100, 500, 600), {}, 38),
        (hosts(10, 2000, 8000), [], HALF_USED, -4),
        (hosts(10, 2000, 8000), pods(10, 1000, 1000), HALF_USED, -2),
        (hosts(10, 1000, 1000), pods(10, 700), {}, 0),
        (hosts(2, 64000, 1000, 4), pods(14, 100, 1, 1), {}, 3),
    ],
)
def test_the_delta_brings_the_fullest_resource_to_the_threshold(nodes, demands, settings, delta):
    assert decision(nodes, demands, settings).delta == delta


def test_from_zero_it_goes_by_the_last_node_that_it_saw_or_launches_one():
    assert decision([], pods(9, 200), node_size=amounts(1000, 1000)).launch == 3
    assert decision([], pods(40, 200, 800), node_size=amounts(2000, 8000)).launch == 6
    assert decision([], pods(9, 200)).launch == 1
    assert not decision([], []).acts


def test_an_old_node_at_the_minimum_gets_a_successor_and_is_then_the_one_to_go():
    ageing = {"maxNodeAge": 2 * 3600}
    assert decision(hosts(3, 1000), [], ageing, (3, 10)).launch == 1
    assert decision(hosts(4, 1000), [], ageing, (3, 10)).taint == ["n0"]


def test_it_does_not_scale_while_too_many_of_the_newest_nodes_are_not_ready():
    nodes, readiness = hosts(4, 1000), [(NOW - 9000, True), (NOW - 8000, True), (NOW - 700, True), (NOW - 650, False)]

    def delta(**settings):
        return decision(nodes, pods(10, 500), settings, readiness=readiness).delta

    grace = {"unhealthyNodeGracePeriod": 600}
    assert delta() == delta(unhealthyNodeGracePeriod=660) == delta(**grace, maxUnhealthyNodesPercent=25) == 4
    assert delta(**grace) == delta(**grace, maxUnhealthyNodesPercent=25, healthCheckNewestNodesPercent=50) == 0


def test_a_node_with_the_force_removal_taint_goes_as_soon_as_it_is_empty():
    nodes = hosts(4, 1000)
    nodes[:2] = [replace(node, forced_out=True) for node in nodes[:2]]
    assert decision(nodes, pods(3, 400, on=nodes[1:])).remove == ["n0"]


def test_the_bounds_outrank_the_load():
    assert decision(hosts(11, 2000, 8000), pods(40, 500, 1000), {"scaleUpThreshold": 80}, (5, 10)).delta == -1
    assert decision(hosts(2, 1000), pods(50, 1000), bounds=(0, 5)).launch == 3
    assert decision(hosts(6, 1000), [], bounds=(4, 10)).taint == ["n0", "n1"]
    assert decision(hosts(1, 1000), pods(1, 1)).taint == []


def test_it_untaints_the_newest_and_counts_what_is_coming_before_it_launches():
    nodes = [replace(host, tainted_at=NOW) if host.name < "n2" else host for host in hosts(4, 1000)]
    assert (found := decision(nodes, pods(2, 1000))).untaint == ["n1"] and not found.launch
    assert (found := decision(nodes, pods(5, 1000), coming=1)).untaint == ["n1", "n0"] and found.launch == 3


def test_nothing_moves_during_the_cool_down_even_below_the_minimum():
    assert not decision(hosts(1, 1000), pods(9, 1000), bounds=(3, 9), cools_until=NOW + 1).acts


def test_a_tainted_node_goes_when_empty_past_the_soft_grace_or_in_any_case_past_the_hard_one():
    ages = {"n0": 61, "n1": 59, "n2": 61, "n3": 601, "n4": 601}
    nodes = [replace(host, tainted_at=NOW - ages[host.name], kept=host.name == "n4") for host in hosts(5, 1000)]
    nodes.append(Host("busy", amounts(1000), NOW))
    assert decision(nodes, pods(2, 300, on=nodes[2:4])).remove == ["n0", "n3"]


@pytest.mark.parametrize(
    "settings", [{"taintUpperThreshold": 70}, {"slowRemovalRate": 6}, {"softGracePeriod": 600}, {"coolDown": 0}]
)
def test_settings_that_contradict_each_other_are_refused(settings):
    with pytest.raises(ValidationError):
        BuiltIn.model_validate(settings)


@pytest.mark.parametrize(
    ("cron", "expression"),
    [
        ("0 20 * * mon-fri", "cron(0 20 ? * MON,TUE,WED,THU,FRI *)"),
        ("*/20 7 * * 1", "cron(0,20,40 7 ? * MON *)"),
        ("0 0 * * SAT-SUN", "cron(0 0 ? * SUN,SAT *)"),
        ("0 0 * * 0,7", "cron(0 0 ? * SUN *)"),
        ("30 6 1,15 jan-feb *", "cron(30 6 1,15 1,2 ? *)"),
        ("* * * * *", "cron(* * * * ? *)"),
    ],
)
def test_cron_becomes_schedulers_own_form(cron, expression):
    assert scheduler_expression(cron) == expression


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"cron": "0 20 ? * MON *"}, "five fields"),
        ({"cron": "60 * * * *"}, "no minute"),
        ({"cron": "0 0 1 * MON"}, "not both"),
        ({"cron": "0 0 30 2 *"}, "never comes"),
        ({"cron": "0 22-6 * * *"}, "backwards"),
        ({"timeZone": "Europe/Atlantis"}, "IANA"),
        ({"size": True}, "or 'previous'"),
        ({"size": "previous"}, "needs another schedule"),
    ],
)
def test_a_schedule_that_could_not_run_is_refused(fields, words):
    with pytest.raises(ValidationError, match=words):
        TypeAdapter(Schedules).validate_python([{"name": "night", "cron": "0 20 * * *", "size": 0} | fields])


def test_a_schedule_keeps_to_the_bounds_and_karpenter_takes_none():
    night = TypeAdapter(Schedules).validate_python([{"name": "night", "cron": "0 20 * * *", "size": 0}])
    assert [field for field, _ in check_schedules(night, "managed", (1, 5))] == ["schedules[0].size"]
    assert [field for field, _ in check_schedules(night, "karpenter", None)] == ["schedules"]
    assert list(check_schedules(night, "self-managed", None)) == []
