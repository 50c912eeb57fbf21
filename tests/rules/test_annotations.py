"""What the annotations of Cluster Autoscaler and Karpenter mean for a drain."""

import pytest

from poolkeeper.domain.scaling.room import Room
from poolkeeper.kube.reading import LazyReading
from tests.support.workloads import deployment, job

UNSAFE = {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}


@pytest.fixture
def web(world):
    world.create("web", 1)
    return world


def test_cluster_autoscalers_own_pod_blocks_no_roll(web):
    web.deploy(deployment("cluster-autoscaler", 1, annotations=UNSAFE))
    roll = web.finish(web.start("update", "web", image="ami-2"), seconds=600)
    assert ([warning.code for warning in roll.plan.warnings], roll.plan.blockers) == (["MovedThoughAnnotated"], [])
    assert web.fewest_ready("cluster-autoscaler") == 1


def test_a_pod_that_can_finish_is_waited_for(web):
    web.deploy(job("report", runs_for=600, retries=5, annotations=UNSAFE))
    web.do("update", "web", image="ami-2")
    assert web.kube.api.evicted == []


def test_the_built_in_autoscaler_leaves_such_a_pods_node(web):
    web.deploy(deployment("cache", 1, annotations=UNSAFE))
    [annotated] = web.names()
    web.do("scale", "web", size=2)
    room = Room(LazyReading(web.context.kube(None), web.clock.now()), web.store.pool("demo", "web").spec)
    assert {name: room.can_go(name) for name in web.names()} == {name: name != annotated for name in web.names()}


@pytest.mark.parametrize(("value", "least", "most"), [("10m", 600, 700), ("0.1h30s", 390, 490), ("soon", 0, 300)])
def test_karpenters_annotation_holds_for_its_duration_from_the_pods_start(web, value, least, most):
    began = web.clock.now()
    web.deploy(deployment("shop", 1, annotations={"karpenter.sh/do-not-disrupt": value}))
    web.start("update", "web", image="ami-2")
    web.until(lambda: web.kube.api.evicted or web.detached())
    assert least <= web.clock.now() - began < most
