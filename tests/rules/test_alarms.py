"""Alarms and health gates bind everything that takes nodes away, and nothing else."""

import pytest

from poolkeeper.domain.errors import Invalid
from tests.support.samples import ZONES
from tests.support.workloads import ZONE, apart, budget, stateful_set

TAKING = {
    "shrink": lambda world, options: world.start("scale", "web", size=1, options=options),
    "delete": lambda world, options: world.start("delete", "web", options=options),
    "delete-nodes": lambda world, options: world.start("delete-nodes", "web", nodes=world.names()[:2], options=options),
    "replace": lambda world, options: world.start(
        "delete-nodes", "web", nodes=world.names()[:2], replace=True, options=options
    ),
    "roll": lambda world, options: world.start("update", "web", image="ami-2", options=options),
}


@pytest.fixture
def web(world):
    world.create("web", 3)
    world.aws.alarm_states["lag"] = "ALARM"
    return world


@pytest.mark.parametrize("way", TAKING)
def test_a_closed_gate_keeps_every_node_until_it_opens(web, way):
    before = set(web.names())
    operation = web.finish(TAKING[way](web, {"health": {"gates": ["lag"]}}), "PAUSED")
    assert before <= set(web.names()) and "lag" in operation.status_message
    web.aws.alarm_states["lag"] = "OK"
    web.finish(web.resume(operation))
    assert len(before - set(web.names())) >= 2


@pytest.mark.parametrize("way", TAKING)
def test_an_alarm_that_fires_fails_it_before_any_node_goes(web, way):
    before = web.names()
    operation = web.finish(TAKING[way](web, {"health": {"alarms": ["lag"]}}), "FAILED")
    assert "Alarm lag fired" in operation.status_message and operation.plan.blockers
    web.assert_tidy("web", 3)
    assert web.names() == before


@pytest.mark.parametrize("way", TAKING)
def test_an_alarm_that_does_not_exist_is_refused(web, way):
    with pytest.raises(Invalid, match="typo"):
        TAKING[way](web, {"health": {"gates": ["typo"]}})


def test_a_gate_is_asked_again_after_each_node_of_a_shrink(web):
    web.aws.alarm_states["lag"] = "OK"
    shrink = TAKING["shrink"](web, {"health": {"gates": ["lag"]}})
    web.until(lambda: len(web.names()) == 2)
    web.wait(10)
    web.aws.alarm_states["lag"] = "ALARM"
    web.finish(shrink, "PAUSED")
    assert len(web.names()) == 2


def test_no_alarm_holds_up_a_growth_or_a_change_in_place(web):
    options = {"health": {"gates": ["lag"], "alarms": ["lag"]}}
    web.do("scale", "web", size=5, options=options)
    web.do("update", "web", labels={"a": "b"}, options=options)
    web.assert_tidy("web", 5)


def test_an_alarm_that_has_gone_refuses_only_what_it_would_bind(web):
    web.do("update", "web", defaultOptions={"health": {"alarms": ["lag"]}})
    del web.aws.alarm_states["lag"]
    web.do("update", "web", labels={"a": "b"})
    with pytest.raises(Invalid, match="lag"):
        web.start("update", "web", image="ami-2")


def test_an_alarm_during_the_soak_rolls_the_change_back(web):
    web.aws.alarm_states["lag"] = "OK"
    roll = TAKING["roll"](web, {"health": {"soak": 600, "alarms": ["lag"]}})
    web.until(lambda: web.events(roll, "Retired"))
    web.aws.alarm_states["lag"] = "ALARM"
    assert "Alarm lag fired" in web.finish(roll, "FAILED").status_message
    assert web.images("web") == ["ami-1"] * 3
    web.assert_tidy("web", 3)


def test_a_three_zone_stateful_set_rolls_behind_a_gate(web):
    web.deploy(stateful_set("db", 3, zonal_volume=True, affinity=apart("db", ZONE)), budget("db", minAvailable=2))
    web.aws.alarm_states["lag"] = "OK"
    roll = TAKING["roll"](web, {"maxSurge": 3, "health": {"soak": 0, "gates": ["lag"]}})
    web.until(lambda: web.events(roll, "Retiring"))
    web.aws.alarm_states["lag"] = "ALARM"
    assert "gate lag" in web.finish(roll, "PAUSED").status_message
    assert web.images("web").count("ami-2") == 1
    web.aws.alarm_states["lag"] = "OK"
    web.finish(web.resume(roll, options={"health": {"timeout": 120}}))
    assert (web.fewest_ready("db"), web.images("web")) == (2, ["ami-2"] * 3)
    assert sorted(node.zone for node in web.nodes()) == list(ZONES)
