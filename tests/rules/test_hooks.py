"""A node waits at a hook until someone answers, and the hook's event is stored with the operation."""

from itertools import count

import pytest

from poolkeeper.domain.errors import Conflict, NotFound
from poolkeeper.kube.objects import read_node
from poolkeeper.services.scaling.instance_events import Notice, on_notice
from poolkeeper.services.triggers.sweep import recover
from poolkeeper.store.hooks import PREFIX
from tests.fakes.world import World
from tests.support.workloads import deployment, stateful_set

POINTS = ("node-ready", "before-drain", "after-drain")


def hooks(*points):
    return {"hooks": [{"name": f"at-{at}", "at": at, "timeout": 600} for at in points], "health": {"soak": 0}}


def prepared(world):
    world.create("web", 1)
    world.deploy(stateful_set("db", 1))
    return world


@pytest.fixture
def web(world):
    return prepared(world)


def next_hook(world, operation):
    world.until(lambda: world.read(operation).view().pending_hooks)
    [hook] = world.read(operation).view().pending_hooks
    return hook


def timed_out(world, operation):
    """It sleeps meanwhile, and the sweeper wakes it."""
    for _ in range(20):
        world.wait(60)
        recover(world.context, "demo", operation.id)
        if world.read(operation).status == "PAUSED":
            return world.read(operation)
    raise AssertionError(world.read(operation).status_message)


def notices(world):
    return {key[1]: item["phase"] for key, item in world.store.table.items.items() if key[0].startswith(PREFIX)}


def test_a_node_waits_at_each_point_in_turn(web):
    [old], roll, states = web.names(), web.start("update", "web", image="ami-2", options=hooks(*POINTS)), []
    for _ in POINTS:
        hook = next_hook(web, roll)
        web.wait(300)
        assert hook.id in notices(web) and hook.name in web.read(roll).status_message
        states.append((hook.at, hook.node == old, read_node(web.kube.nodes[old]).cordoned, web.node_of("db") == old))
        web.answer(roll, hook.id)
    assert states == [
        ("node-ready", False, False, True),
        ("before-drain", True, True, True),
        ("after-drain", True, True, False),
    ]
    web.finish(roll, seconds=120)
    web.assert_tidy("web", 1)


@pytest.mark.parametrize("at", POINTS)
def test_an_abort_rolls_the_change_back(web, at):
    roll = web.start("update", "web", image="ami-2", options=hooks(at))
    web.answer(roll, next_hook(web, roll).id, "abort")
    while not web.read(roll).finished:
        web.wait(5)
        for hook in web.read(roll).view().pending_hooks or []:
            web.answer(roll, hook.id)
    assert (web.read(roll).status, f"Hook at-{at}" in web.read(roll).status_message) == ("FAILED", True)
    web.assert_tidy("web", 1)
    assert (web.images("web"), web.kube.ready("db"), web.kube.killed) == (["ami-1"], 1, [])


def test_a_hook_without_an_answer_pauses_and_a_resume_publishes_it_again_under_its_id(web):
    roll = web.start("update", "web", image="ami-2", options=hooks("before-drain"))
    hook = next_hook(web, roll)
    first = notices(web)[hook.id]
    assert f"operation hook demo {roll.id} {hook.id} --continue" in timed_out(web, roll).status_message
    assert hook.deadline.timestamp() <= web.clock.now() < hook.deadline.timestamp() + 120
    web.resume(roll)
    web.wait(30)
    assert (next_hook(web, roll).id, notices(web)[hook.id] != first, web.fewest_ready("db")) == (hook.id, True, 1)
    web.answer(roll, hook.id)
    web.finish(roll)


def test_an_answer_that_comes_while_the_operation_is_paused_counts(web):
    roll = web.start("update", "web", image="ami-2", options=hooks("before-drain"))
    hook = next_hook(web, roll)
    timed_out(web, roll)
    web.answer(roll, hook.id)
    web.finish(web.resume(roll))


def test_the_same_answer_may_come_twice_but_not_another(web):
    roll = web.start("update", "web", image="ami-2", options=hooks("before-drain"))
    hook = next_hook(web, roll)
    web.answer(roll, hook.id)
    web.answer(roll, hook.id)
    with pytest.raises(Conflict, match="was answered with continue by test"):
        web.answer(roll, hook.id, "abort")
    with pytest.raises(NotFound, match="waits for no hook other"):
        web.answer(roll, "other")
    assert len(web.events(web.finish(roll), "HookAnswered")) == 1


def test_a_hook_is_withdrawn_when_its_node_stays(web):
    roll = web.start("update", "web", image="ami-2", options=hooks("before-drain"))
    hook = next_hook(web, roll)
    web.cancel(roll)
    web.until(lambda: notices(web)[hook.id] == "withdrawn")
    # The new node is one too many now, and may have been given pods.
    surplus = next_hook(web, roll)
    assert surplus.node != hook.node
    web.answer(roll, surplus.id)
    ended = web.finish(roll, "CANCELLED")
    assert (notices(web)[hook.id], ended.view().pending_hooks or [], web.fewest_ready("db")) == ("withdrawn", [], 1)


def test_a_node_that_aws_is_ending_waits_for_no_hook(world):
    world.create("web", 2, defaultOptions=hooks("before-drain", "after-drain"))
    world.deploy(deployment("shop", 4))
    doomed = world.machines("web")[0]
    on_notice(world.context, Notice("interruption", "111122223333", "eu-west-1", doomed.member.id))
    world.finish(world.store.operation(*world.store.unfinished_operations()[0]), seconds=120)
    assert doomed.name not in [pod["spec"]["nodeName"] for pod in world.kube.pods_of("shop")]
    assert notices(world) == {}


def test_each_hook_has_one_id_and_is_obeyed_whichever_call_is_the_last_before_a_crash():
    def roll(crash_at):
        world, calls = prepared(World()), count(1)
        world.crashes = lambda: next(calls) == crash_at
        operation, answered = world.start("update", "web", image="ami-2", options=hooks(*POINTS)), {}
        for _ in POINTS:
            hook = next_hook(world, operation)
            assert bool(world.kube.api.evicted) == (hook.at == "after-drain") and len(world.names()) == 2
            answered[hook.id] = hook.at
            world.answer(operation, hook.id)
        world.finish(operation)
        assert (notices(world).keys(), tuple(answered.values())) == (answered.keys(), POINTS)
        return next(calls)

    total = roll(crash_at=None)
    assert total > 30
    for crash_at in range(1, total):
        roll(crash_at)


def test_a_pod_that_comes_while_a_drained_node_waits_for_its_hook_is_moved_too(web):
    [old], roll = web.names(), web.start("update", "web", image="ami-2", options=hooks("after-drain"))
    hook = next_hook(web, roll)
    web.kube.api.patch("nodes", old, {"spec": {"unschedulable": False, "taints": []}})
    web.deploy(deployment("shop", 4))
    assert old in [pod["spec"]["nodeName"] for pod in web.kube.pods_of("shop")]
    web.answer(roll, hook.id)
    web.finish(roll)
    assert (web.kube.killed, web.fewest_ready("shop") >= 3) == ([], True)


def test_a_new_node_that_falters_after_a_long_wait_for_its_hook_has_not_failed_to_join(web):
    options = {"hooks": [{"name": "check", "at": "node-ready", "timeout": 7200}]}
    roll = web.start("update", "web", image="ami-2", options=options)
    hook = next_hook(web, roll)
    for _ in range(30):
        web.wait(120)
        recover(web.context, "demo", roll.id)
    web.kube.set_ready(hook.node, False)
    web.answer(roll, hook.id)
    web.wait(60)
    web.kube.set_ready(hook.node, True)
    web.finish(roll)
