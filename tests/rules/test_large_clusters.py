"""In a large cluster, work grows with the pool, every rule still binds, and what takes too long is unknown."""

import random
import threading
from dataclasses import replace
from unittest.mock import patch

import pytest

from poolkeeper.domain import limits
from poolkeeper.domain.errors import OutOfTime
from poolkeeper.domain.placement import placement as placement_module
from poolkeeper.domain.placement.placement import Placement
from poolkeeper.domain.pool.scaling_fields import BuiltIn
from poolkeeper.domain.scaling.load import decide
from poolkeeper.kube.api import KubeApi
from poolkeeper.kube.cluster import Kube
from poolkeeper.kube.reading import LazyReading
from poolkeeper.services.kinds.drivers import read_inventory
from poolkeeper.services.scaling.load import look
from poolkeeper.store.scaling import ScalingMemory
from tests.benchmarks.placement import CLUSTERS, QUESTIONS, read_cluster
from tests.benchmarks.reads import roll_among
from tests.fakes.clock import FakeClock
from tests.fakes.crowd import Crowd, CrowdedApi, surround
from tests.support.workloads import ZONE, apart, bare_pod, deployment, local_volume, outcomes

POOL = "poolkeeper.io/pool"
LARGE = 60  # More nodes than a small cluster has.


def test_a_roll_reads_no_more_in_a_cluster_that_is_five_times_as_large():
    small, large = (roll_among(Crowd(nodes)) for nodes in (LARGE, 3 * LARGE))
    assert large.bytes.total() < 1.01 * small.bytes.total()
    assert large.lists.keys().isdisjoint({"pods", "nodes", "poddisruptionbudgets"})


def test_a_plan_does_not_list_a_namespace_for_a_pod_without_an_owner(world):
    world.create("web", 1)
    world.deploy(bare_pod("debug"))
    api = surround(world, Crowd(LARGE))
    with patch.object(api, "items", wraps=api.items) as listed:
        assert outcomes(world.plan("update", "web", image="ami-2")) == {"Pod/debug": "blocked"}
    assert not any(call.args[0].endswith("default/pods") for call in listed.call_args_list)


@pytest.mark.parametrize("slots", CLUSTERS.values())
@pytest.mark.parametrize("question", QUESTIONS)
def test_the_nodes_that_are_asked_grow_in_step_with_the_cluster(question, slots):
    def asked(nodes):
        with patch.object(Placement, "_unfit", autospec=True, side_effect=Placement._unfit) as unfit:
            QUESTIONS[question](*read_cluster(nodes, slots))
        return unfit.call_count

    assert asked(400) < 6 * asked(100)


@pytest.mark.parametrize("seed", range(10))
def test_what_a_placement_remembers_never_changes_whether_a_pod_has_a_place(seed):
    dice, (reading, _) = random.Random(seed), read_cluster(20, 11)
    placement, template = Placement(reading), next(iter(reading.nodes.values()))
    with patch.object(placement_module, "_SHORTLISTS_KEPT", 5):
        for turn in range(60):
            name = dice.choice(sorted(placement.nodes))
            pods = placement.pods_on(name)
            for pod in dice.sample(pods, min(2, len(pods))):
                afresh = placement.copy()
                places = [one for one in afresh.nodes if afresh.find(pod, among=[one]).node]
                found = placement.find(pod).node
                assert found in (places or [None])
                placement.move(pod, found)
                if found:
                    placement.rotate(found)
            before = {one: (node, placement.pods_on(one)) for one, node in placement.nodes.items()}
            match dice.randrange(6):
                case 0:
                    placement.add_node(
                        replace(template, name=f"new {turn}", allocatable=template.allocatable | {"pods": 2})
                    )
                case 1:
                    placement.remove_node(name)
                case _ if not placement.empty(name, placement.pods_on(name)):
                    assert before == {one: (node, placement.pods_on(one)) for one, node in placement.nodes.items()}


def place_of(world, app):
    kube = Kube(CrowdedApi(world.kube.api, Crowd(LARGE)))
    [pod] = kube.pods_in("default", f"app={app}")
    return Placement(LazyReading(kube, world.clock.now()), "web").find(pod).node


def test_a_pod_that_its_own_pool_cannot_hold_is_placed_on_another(world):
    world.create("web", 1)
    world.deploy(deployment("shop", 1))
    assert place_of(world, "shop").startswith("crowd-")


@pytest.mark.parametrize("whose", ["shop", "guard"])
def test_an_anti_affinity_by_zone_binds_across_pools(world, whose):
    world.create("web", 2, availabilityZones=["eu-west-1a", "eu-west-1b"])
    rules = {
        app: {"affinity": apart(other, ZONE)} if app == whose else {}
        for app, other in (("shop", "guard"), ("guard", "shop"))
    }
    world.deploy(deployment("shop", 1, nodeSelector={POOL: "web"}, **rules["shop"]))
    assert place_of(world, "shop")
    [other_zone] = {
        node["metadata"]["labels"][ZONE] for name, node in world.kube.nodes.items() if name != world.node_of("shop")
    }
    world.create("guarded", 1, availabilityZones=[other_zone])
    world.deploy(deployment("guard", 1, nodeSelector={POOL: "guarded"}, **rules["guard"]))
    assert place_of(world, "shop") is None


def test_a_plan_heeds_an_anti_affinity_by_a_label_that_the_new_nodes_get(world):
    world.create("web", 1, labels={"rack": "2"})
    world.create("guarded", 1, labels={"rack": "1"})
    world.deploy(
        deployment("shop", 2, nodeSelector={POOL: "web"}),
        deployment("guard", 1, nodeSelector={POOL: "guarded"}, affinity=apart("shop", "rack")),
    )
    surround(world, Crowd(LARGE))
    assert outcomes(world.plan("update", "web", image="ami-2")) == {}
    assert outcomes(world.plan("update", "web", image="ami-2", labels={"rack": "1"})) == {"Deployment/shop": "downtime"}


def with_slow_workloads(world, seconds):
    call = world.kube.api.call

    def slowly(method, path, *more, **terms):
        world.clock._now += seconds * ("/deployments/" in path)
        return call(method, path, *more, **terms)

    return patch.object(world.kube.api, "call", slowly)


def test_a_plan_that_runs_out_of_time_calls_its_workloads_unknown_and_still_sees_local_data(world):
    world.create("web", 2)
    world.deploy(deployment("shop", 2), deployment("search", 2))
    world.kube.apply(local_volume("data", world.names()[0]))
    with with_slow_workloads(world, limits.FORECAST_SECONDS + 1):
        plan = world.plan("update", "web", image="ami-2")
    unknown = dict.fromkeys(("Deployment/shop", "Deployment/search"), "unknown")
    assert (outcomes(plan), plan.workloads.safe) == (unknown | {"PersistentVolumeClaim/data": "blocked"}, 0)
    assert {"NotPredicted", "DataLoss"} <= {finding.code for finding in plan.warnings + plan.blockers}


def test_the_built_in_autoscaler_removes_no_node_that_it_had_no_time_to_judge(world):
    world.create("web", 3, autoscaling={"enabled": True, "minSize": 1, "maxSize": 3})
    world.deploy(deployment("shop", 3))
    pool, cluster, kube = world.store.pool("demo", "web"), world.store.cluster("demo"), world.context.kube(None)

    def decision():
        inventory = read_inventory(world.context, cluster, "web", pool.stacks, kube)
        return decide(BuiltIn(), look(pool.spec, inventory, kube, ScalingMemory(), world.clock.now()))

    assert decision().taint
    with with_slow_workloads(world, 31):
        late = decision()
    assert late.taint == [] and "Where some pods would fit is unknown" in late.reason


def test_a_call_that_hangs_is_given_up_when_the_caller_must_be_answered():
    clock, released = FakeClock(), threading.Event()
    api = KubeApi(lambda *_: (released.wait(), b"{}"), lambda: "", clock, lambda: clock.now() + 0.01)
    try:
        with pytest.raises(OutOfTime, match="has not answered in time"):
            api.call("GET", "/version")
    finally:
        released.set()
