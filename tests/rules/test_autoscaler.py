"""The built-in autoscaler, from its timer to its operations."""

import pytest

from tests.fakes.served import ServedWorld
from tests.support.box import POOLS
from tests.support.workloads import budget, deployment

OFFERED = "k8s.io/cluster-autoscaler/enabled"
BURST = deployment("burst", 3, requests={"cpu": "1100m"}, nodeSelector={"poolkeeper.io/pool": "web"})


@pytest.fixture
def world():
    return ServedWorld()


def test_a_burst_of_pods_grows_a_pool_from_zero_and_it_shrinks_again(world):
    world.create("web", 0, autoscaling={"enabled": True, "minSize": 0, "maxSize": 20, "builtIn": {}})
    world.kube.apply(BURST)
    world.until(lambda: world.kube.ready("burst") == 3, 900)
    assert len(world.machines("web")) == 3
    world.kube.api.patch("deployments", "burst", {"spec": {"replicas": 0}})
    world.until(lambda: not world.machines("web") and not world.store.pool("demo", "web").operation_id, 1800)

    decisions = world.get(f"{POOLS}/web/decisions")["decisions"][::-1]
    launches = [one for one in decisions if one["launch"] and one.get("operationId")]
    assert [(one["nodes"], one["launch"]) for one in launches] == [(0, 1), (1, 2)]
    assert launches[-1]["requested"]["millicpu"] == 3300
    assert sum(len(one["taint"]) for one in decisions) == sum(len(one["remove"]) for one in decisions) == 3
    assert {found.type for found in world.operations("autoscaler")} == {"scale", "delete-nodes"}


def test_turned_off_it_leaves_the_pool_to_cluster_autoscaler_and_deletes_its_timer(world):
    world.create("web", 0, autoscaling={"enabled": True, "minSize": 0, "maxSize": 20, "builtIn": {}})
    assert (OFFERED in world.group("web").tags, len(world.scheduler.timers)) == (False, 1)
    world.do("update", "web", autoscaling={"builtIn": {"enabled": False}})
    assert OFFERED in world.group("web").tags
    world.until(lambda: not world.scheduler.timers, 120)


def test_it_grows_a_pool_during_a_paused_rollout(world):
    world.create("web", 1, autoscaling={"enabled": True, "minSize": 1, "maxSize": 4, "builtIn": {}})
    world.deploy(deployment("ledger", 1), budget("ledger", minAvailable=1))
    roll = world.do("update", "web", image="ami-2", options={"drain": {"timeout": 30}}, expect="PAUSED")
    world.kube.apply(BURST)
    world.until(lambda: world.kube.ready("burst") == 3, 900)
    assert {world.finish(found).type for found in world.operations("autoscaler")} == {"scale"}
    assert world.read(roll).status == "PAUSED"
