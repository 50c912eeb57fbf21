"""A step has a minute and no deadline of its own, so its work must not be the square of a pool's nodes or pods."""

import random
import sys
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import patch

import pytest

from poolkeeper.domain.inventory.drift import drift_of_nodes
from poolkeeper.domain.inventory.nodes import GroupMember, Node, PoolInventory
from poolkeeper.domain.operation.pool import Growth
from poolkeeper.domain.placement.placement import Placement
from poolkeeper.domain.pool.options import Options
from poolkeeper.domain.rollout.journal import JoiningNode, Journal
from poolkeeper.domain.rollout.keepers import LocalVolumes
from poolkeeper.domain.rollout.moves import Mover, Terms
from poolkeeper.kube.reading import LazyReading
from poolkeeper.services.rollout import drain_pass
from poolkeeper.services.rollout.unlocked import growth
from poolkeeper.services.scaling.load import look
from poolkeeper.store.scaling import ScalingMemory
from tests.fakes.crowd import Crowd, surround
from tests.fakes.world import World
from tests.support.samples import spec
from tests.support.workloads import HOST, ZONE, apart, budget, deployment, local_volume

POOL = "poolkeeper.io/pool"
SPREAD = {"topologyKey": ZONE, "maxSkew": 5, "whenUnsatisfiable": "DoNotSchedule"}
RULES = {
    "none": {},
    "anti-affinity": {"affinity": apart("app-0")},
    "spread": {"topologySpreadConstraints": [SPREAD | {"labelSelector": {"matchLabels": {"app": "app-0"}}}]},
}


def lines_run_by(work):
    """Unlike time, they are the same in every run."""
    lines, earlier = 0, sys.gettrace()

    def count(frame, event, argument):
        nonlocal lines
        lines += 1
        return count

    sys.settrace(count)
    try:
        work()
    finally:
        sys.settrace(earlier)
    return lines


def assert_linear(prepare, size=40):
    """`prepare` takes a size, and returns the work. Four times the size would cost sixteen times if it were square."""
    small, large = (lines_run_by(prepare(count)) for count in (size, 4 * size))
    assert large < 5 * small


def read(world, crowd):
    surround(world, crowd)
    return LazyReading(world.context.kube(None), world.clock.now())


@pytest.mark.parametrize("source", ["local", "hostPath"])
def test_each_node_is_not_compared_with_every_local_volume(source):
    def prepare(count):
        world, crowd = World(), Crowd(count)
        for name in crowd.objects["nodes"]:
            volume = local_volume(f"data-{name}", name)
            if source == "hostPath":
                volume["spec"] = {key: volume["spec"][key] for key in ("claimRef", "accessModes")} | {source: {}}
            world.kube.apply(volume)
        reading = read(world, crowd)
        reading.read_all_pods()
        local, nodes = LocalVolumes(reading), reading.nodes.values()
        assert {len(local.on(node)) for node in nodes} == {source == "local"}
        return lambda: [local.blocker(node) for node in nodes]

    assert_linear(prepare)


def test_the_plan_of_a_shrink_does_not_compare_the_nodes_that_hold_data_with_each_other(world):
    world.create("web", 20)
    world.kube.apply(*(local_volume(f"data-{name}", name) for name in world.names()))
    with patch.object(Node, "__eq__", autospec=True, side_effect=Node.__eq__) as compared:
        assert len(world.plan("scale", "web", size=19).nodes_to_retire) == 1
    assert compared.call_count <= 20


def one_workload(world, count, pending, **pod):
    """It has a pod on each of `count` nodes, and `pending` more that are new. Ten further nodes are empty."""
    crowd = Crowd(count + 10, 0, pool_of=lambda number: "web")
    nodes = [*list(crowd.objects["nodes"])[:count], *[""] * pending]
    crowd.add_workload(0, nodes, deployment("app-0", len(nodes), **pod))
    crowd.objects["poddisruptionbudgets"].clear()
    refused = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
    for one in list(crowd.objects["pods"].values())[count:]:
        one["metadata"]["creationTimestamp"] = world.kube.api.timestamp()
        one["status"] = {"phase": "Pending", "conditions": [refused]}
    return crowd


@pytest.mark.parametrize("patience", [None, 120], ids=["roll", "shrink"])
@pytest.mark.parametrize("rule", RULES)
def test_a_drain_does_not_compare_a_burst_of_pending_pods_with_each_other(rule, patience):
    def prepare(count):
        world = World()
        reading = read(world, one_workload(world, count, count, **RULES[rule]))
        reading.read_all_pods()
        [pod] = reading.pods_on("crowd-0")
        terms = Terms(Options(), world.clock.now(), "id", {}, {pod.owner.uid: count}, pool="web")
        mover = Mover(reading, replace(terms, patience=patience, closed_pool="web"), [])
        return lambda: mover.decide(pod, True, False)

    assert_linear(prepare, 150)


def test_the_built_in_autoscaler_does_not_try_each_pending_pod_on_every_node():
    def prepare(count):
        world = World()
        reading = read(world, one_workload(world, count, count, nodeSelector={POOL: "web", "disk": "none"}))
        nodes = {name: Node("web", GroupMember(name, "a"), None, node) for name, node in reading.nodes.items()}
        kube, now = world.context.kube(None), world.clock.now()
        return lambda: look(spec(), PoolInventory({}, nodes), kube, ScalingMemory(), now)

    assert_linear(prepare, 110)


def test_a_drain_counts_the_pods_of_a_topology_spread_once_and_not_for_each_pod_that_it_moves():
    def prepare(count):
        world, crowd = World(), Crowd(20, 0, slots=1000, pool_of=lambda number: "web")
        crowd.add_workload(0, list(crowd.objects["nodes"]) * count, deployment("app-0", 20 * count, **RULES["spread"]))
        crowd.objects["poddisruptionbudgets"].clear()
        reading = read(world, crowd)
        pods, mover = reading.pods_on("crowd-0"), Mover(reading, Terms(Options(), world.clock.now(), "id", {}, {}), [])
        reading.read_workloads(pods)
        return lambda: [mover.has_place(pod) for pod in pods]

    assert_linear(prepare, 10)


def test_a_drain_counts_a_workload_once_and_not_for_each_pod_that_it_forces(world):
    world.create("web", 1)
    world.deploy(deployment("shop", 20), budget("shop", minAvailable=20))
    with patch.object(drain_pass, "count", wraps=drain_pass.count) as counted:
        delete = world.do("delete", "web", options={"drain": {"force": True, "timeout": 1}})
    assert (len(world.events(delete, "PodDeleted")), counted.call_count) == (20, 1)


@pytest.mark.parametrize("taints", [[], [{"key": "lifted", "effect": "NoSchedule"}]])
def test_drift_does_not_compare_each_node_with_every_other(taints):
    def prepare(count):
        found = read(World(), Crowd(count, 0, pool_of=lambda number: "web")).nodes
        nodes, pool = [Node("web", GroupMember(name, "a"), None, found[name]) for name in found], spec(taints=taints)
        return lambda: list(drift_of_nodes(pool, nodes, "web", 0))

    assert_linear(prepare, 100)


def test_a_growth_does_not_go_through_all_nodes_for_each_that_joins():
    def prepare(count):
        live = [Node("web", GroupMember(f"i-{number}", "a")) for number in range(count)]
        journal, state = Journal(), Growth(launched=[node.id for node in live])
        journal.joining = {f"i-{2 * number}": JoiningNode(zone="a", since=0, seen=True) for number in range(count)}
        step = SimpleNamespace(journal=journal, inventory=SimpleNamespace(live=live))
        return lambda: growth._follow_replacements(step, state)

    assert_linear(prepare)


@pytest.mark.parametrize("key", [ZONE, HOST])
@pytest.mark.parametrize("seed", range(3))
def test_the_remembered_counts_of_a_spread_follow_moves_and_nodes(world, key, seed):
    dice, crowd = random.Random(seed), Crowd(6, 0, slots=100)
    rule = RULES["spread"]["topologySpreadConstraints"][0] | {"topologyKey": key, "maxSkew": 1}
    nodes = dice.choices(list(crowd.objects["nodes"]), k=12)
    crowd.add_workload(0, nodes, deployment("app-0", 12, topologySpreadConstraints=[rule]))
    placement = Placement(read(world, crowd))

    def places(asked, pod):
        return [asked.find(pod, beside, [name]).node for name in placement.nodes for beside in (False, True)]

    for turn in range(30):
        name = dice.choice([name for name in placement.nodes if placement.pods_on(name)])
        pod, other = placement.pods_on(name)[0], dice.choice(list(placement.nodes))
        with placement.supposing() as keep:
            match dice.randrange(4):
                case 0:
                    placement.add_node(replace(placement.nodes[other], name=f"new {turn}"))
                case 1 if other != name:
                    placement.remove_node(other)
                case _:
                    placement.move(pod, other)
                    if turn % 2:
                        keep()
            assert places(placement, pod) == places(placement.copy(), pod)
        assert places(placement, pod) == places(placement.copy(), pod)
