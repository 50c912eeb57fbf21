"""Every way off a node runs the same stages behind the same gates."""

from itertools import count
from types import SimpleNamespace
from typing import get_args

import pytest

from poolkeeper.domain.rollout.answers import Hold, Pass, Pause
from poolkeeper.domain.rollout.causes import EXEMPT, Cause
from poolkeeper.kube.objects import read_node
from poolkeeper.services.execution.fleet_pause import pause_fleet, resume_fleet
from poolkeeper.services.rollout import pipeline
from poolkeeper.services.scaling.instance_events import Notice, on_notice
from tests.fakes.world import World
from tests.support.workloads import apart, budget, deployment, stateful_set

ELASTIC = {"enabled": True, "minSize": 1, "maxSize": 10}
ORDER = ["cordon", "keep_data", "before_drain_hooks", "leave_load_balancers", "move_pods", "detach_volumes"]
ORDER += ["after_drain_hooks", "keep_late_data", "terminate"]


def first_node(world):
    return world.machines("web")[0].member.id


def rollback(world):
    roll = world.start("update", "web", image="ami-2")
    world.until(lambda: world.events(roll, "NodeReady"))
    return world.cancel(roll, rollback=True)


def rollback_of_growth(world):
    holder = world.start("update", "web", image="ami-2")
    world.until(lambda: world.events(holder, "Launched"))
    world.finish(world.pause(holder), "PAUSED")
    growth = world.start("scale", "web", delta=1)
    world.until(lambda: world.events(growth, "Launched"))
    return world.cancel(growth, rollback=True)


def evacuation(world):
    on_notice(world.context, Notice("interruption", "111122223333", "eu-west-1", first_node(world)))
    return world.store.operation(*world.store.unfinished_operations()[0])


WAYS_OFF = {
    "roll": lambda world: world.start("update", "web", image="ami-2"),
    "replacement": lambda world: world.start("delete-nodes", "web", nodes=[first_node(world)], replace=True),
    "shrink": lambda world: world.start("scale", "web", size=1),
    "delete": lambda world: world.start("delete", "web"),
    "rollback": rollback,
    "rollback of a growth": rollback_of_growth,
    "repair": lambda world: world.start("repair-nodes", "web", nodes=[first_node(world)]),
    "evacuation": evacuation,
}


@pytest.fixture
def web(world):
    world.create("web", 2, autoscaling=ELASTIC)
    world.aws.clients = SimpleNamespace(region="eu-west-1")
    return world


def spy_on_stages(monkeypatch):
    seen = []

    def spy(stage):
        def advance(step, nodes):
            seen.extend((step.operation.cause, stage.NAME) for _ in nodes if not step.operation.paused)
            return stage.advance(step, nodes)

        return SimpleNamespace(NAME=stage.NAME, SHOWN_AS=stage.SHOWN_AS, advance=advance, undo=stage.undo)

    monkeypatch.setattr(pipeline, "STAGES", tuple(map(spy, pipeline.STAGES)))
    return seen


@pytest.mark.parametrize("way", WAYS_OFF)
def test_every_cause_goes_through_the_stages_that_bind_it_in_order(web, monkeypatch, way):
    seen, cause = spy_on_stages(monkeypatch), way.split()[0]
    web.finish(WAYS_OFF[way](web), "CANCELLED" if cause == "rollback" else "SUCCEEDED")
    expected = ["cordon", "leave_load_balancers", "move_pods", "detach_volumes"] if cause == "evacuation" else ORDER
    assert list(dict.fromkeys(name for its, name in seen if its == cause)) == expected


@pytest.mark.parametrize("way", WAYS_OFF)
def test_a_new_gate_binds_every_cause(web, monkeypatch, way):
    operation = WAYS_OFF[way](web)
    before = {machine.member.id for machine in web.groups.live()}

    def change_freeze(step):
        return Pause("It is Friday.")

    monkeypatch.setattr(pipeline, "GATES", (*pipeline.GATES, change_freeze))
    web.wait(100)
    found = web.read(operation)
    assert (found.status, "It is Friday." in found.status_message) == (
        "RUNNING" if way == "evacuation" else "PAUSED",
        True,
    )
    assert before <= {machine.member.id for machine in web.groups.live()}


def test_a_hold_says_why_and_ends_at_its_time(web, monkeypatch):
    opens = web.clock.now() + 601

    def window(step):
        return Hold("The window is shut", opens) if step.run.now < opens else Pass()

    monkeypatch.setattr(pipeline, "GATES", (*pipeline.GATES, window))
    shrink = web.start("scale", "web", size=1)
    web.wait(300)
    assert (web.read(shrink).status, web.read(shrink).status_message) == ("RUNNING", "The window is shut")
    [retiring] = web.events(web.finish(shrink), "Retiring")
    assert opens <= retiring.at.timestamp() < opens + 2


def test_the_table_of_causes_names_only_gates_and_stages_that_exist():
    names = {gate.__name__ for gate in pipeline.GATES} | {stage.NAME for stage in pipeline.STAGES}
    assert set(EXEMPT) == set(get_args(Cause))
    # The canary is the pace of a roll's first node, which the soak gate enforces.
    assert set().union(*EXEMPT.values()) <= names | {"canary"}


def test_the_fleets_pause_holds_a_roll_that_starts_later_but_not_an_evacuation(web):
    web.deploy(deployment("shop", 2))
    doomed = web.machines("web")[0].name
    pause_fleet(web.context, "test")
    web.finish(evacuation(web))
    assert doomed not in [pod["spec"]["nodeName"] for pod in web.kube.pods_of("shop")]
    roll = web.finish(web.start("update", "web", image="ami-2"), "PAUSED")
    assert roll.held_by_fleet and set(web.images("web")) == {"ami-1"}
    resume_fleet(web.context, "test")
    web.finish(roll)


def test_a_node_leaves_its_load_balancer_before_its_pods_go_and_returns_on_a_cancel(web):
    web.deploy(deployment("shop", 4), budget("shop", minAvailable=4))
    targets = web.aws.load_balancers.states = {("shop", m.member.id): "healthy" for m in web.machines("web")}
    before, shrink = dict(targets), web.start("scale", "web", size=1)
    web.until(lambda: "draining" in targets.values())
    assert [node.stage for node in web.read(shrink).nodes] == ["deregistering"]
    web.until(lambda: [node.stage for node in web.read(shrink).nodes] == ["draining"])
    assert len(targets) == 1
    web.finish(web.cancel(shrink, rollback=True), "CANCELLED")
    assert targets == before
    web.assert_tidy("web", 2)


def test_an_instance_ends_only_when_its_volumes_have_detached(web):
    web.deploy(stateful_set("db", 2, zonal_volume=True))
    stranded, remove_node = [], web.kube.remove_node

    def remove(node):
        stranded.extend(name for name in web.kube.api.of("volumeattachments") if name.endswith(node))
        remove_node(node)

    web.kube.remove_node = remove
    web.do("update", "web", image="ami-2")
    assert (stranded, web.images("web")) == ([], ["ami-2"] * 2)


def test_a_node_that_is_uncordoned_just_before_its_termination_is_drained_again(web):
    shrink = web.start("scale", "web", size=1)

    def dies_after_deciding():
        decided = [found.name for found in web.read(shrink).journal.retirements.values() if found.ending]
        if decided and not web.kube.pods:
            web.kube.api.patch("nodes", decided[0], {"spec": {"unschedulable": None}})
            web.kube.apply(deployment("shop", 2, affinity=apart("shop")))
            return True
        return False

    web.crashes = dies_after_deciding
    web.finish(shrink)
    assert (web.kube.killed, bool(web.kube.api.evicted)) == ([], True)
    web.assert_tidy("web", 1)


def test_a_growth_whose_rollback_is_blocked_gives_its_nodes_back(web):
    holder = web.start("update", "web", image="ami-2")
    web.until(lambda: web.events(holder, "Launched"))
    web.finish(web.pause(holder), "PAUSED")
    growth = web.start("scale", "web", delta=1, options={"drain": {"timeout": 30}})
    web.until(lambda: web.events(growth, "Launched"))
    web.finish(web.pause(growth), "PAUSED")
    web.wait(60)
    web.deploy(deployment("shop", 8), budget("shop", minAvailable=8))
    assert "could not be drained stay" in web.finish(web.cancel(growth, rollback=True), "FAILED").status_message
    assert not any(read_node(node).ending for node in web.kube.nodes.values())
    assert web.fewest_ready("shop") == 8


def test_a_roll_of_50_nodes_survives_a_crash_after_every_step(world):
    world.create("web", 50)
    world.deploy(deployment("shop", 100), budget("shop", maxUnavailable="10%"))
    world.workflows.repeats_steps = True
    world.do("update", "web", image="ami-2")
    assert (world.images("web"), world.groups.most_instances) == (["ami-2"] * 50, 55)
    assert (world.fewest_ready("shop"), len(world.kube.api.evicted)) == (90, 100)
    world.assert_tidy("web", 50)


@pytest.mark.parametrize("behaviour", ["good", "crashes-pods"])
def test_a_roll_ends_the_same_whichever_call_is_the_last_before_a_crash(behaviour):
    def roll(crash_at):
        world, calls = World(), count(1)
        world.create("web", 1)
        world.deploy(deployment("shop", 2), budget("shop", maxUnavailable=1))
        world.groups.images["ami-2"], world.crashes = behaviour, lambda: next(calls) == crash_at
        options = {"health": {"soak": 0, "timeout": 10}}
        world.do(
            "update", "web", image="ami-2", options=options, expect="SUCCEEDED" if behaviour == "good" else "FAILED"
        )
        world.assert_tidy("web", 1)
        assert (world.images("web"), world.fewest_ready("shop")) == (["ami-2" if behaviour == "good" else "ami-1"], 1)
        return next(calls)

    total = roll(crash_at=None)
    assert total > 30
    for crash_at in range(1, total):
        roll(crash_at)


def test_load_balancers_are_asked_and_told_once_for_all_the_nodes_that_leave(world):
    world.create("web", 6)
    balancers = world.aws.load_balancers
    balancers.states = {("shop", machine.member.id): "healthy" for machine in world.machines("web")}
    world.do("scale", "web", size=1, options={"maxBatchSize": 5})
    assert set(balancers.calls) == {("health_of", 5), ("deregister", 5)}
    assert balancers.calls.count(("deregister", 5)) == 1


def test_an_interruption_starts_the_replacement_and_takes_the_node_out_of_its_load_balancer_at_once(web):
    web.deploy(deployment("shop", 4))
    balancers, doomed, began = web.aws.load_balancers, web.machines("web")[0], web.clock.now()
    balancers.states, balancers.delay = {("shop", m.member.id): "healthy" for m in web.machines("web")}, 300
    warned = evacuation(web)
    web.until(lambda: len(web.machines("web")) == 3 and balancers.states["shop", doomed.member.id] == "draining")
    assert web.clock.now() - began <= 6 and web.kube.api.evicted == []
    web.finish(warned, seconds=110)
    web.groups.end(doomed.member.id)
    web.assert_tidy("web", 2)
    assert (web.kube.killed, web.fewest_ready("shop")) == ([], 3)


@pytest.mark.parametrize("detach_seconds", [0, 300])
@pytest.mark.parametrize("delay", [30, 60, 150])
@pytest.mark.parametrize("victim", [0, -1], ids=["oldest", "still-booting"])
@pytest.mark.parametrize("change", [{"image": "ami-2"}, {"capacityType": "spot"}], ids=["in-its-group", "to-another"])
def test_an_interruption_during_a_roll_leaves_the_pool_at_its_size(world, change, victim, delay, detach_seconds):
    world.create("web", 3, autoscaling=ELASTIC)
    world.deploy(deployment("shop", 4), budget("shop", minAvailable=3))
    world.groups.detach_seconds = detach_seconds
    roll = world.start("update", "web", **change)
    world.wait(delay)
    doomed = world.machines("web")[victim].member.id
    on_notice(world.context, Notice("interruption", "111122223333", "eu-west-1", doomed))
    world.wait(120)
    if doomed in world.groups.machines:
        world.groups.end(doomed, hook=False)
    world.finish(roll)
    world.assert_tidy("web", 3)
    assert (world.kube.killed, world.fewest_ready("shop") >= 3) == ([], True)
