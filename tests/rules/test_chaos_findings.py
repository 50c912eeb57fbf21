"""Faults that the chaos run or the real scheduler has shown. Each test moves to its subject's file once it passes."""

import pytest

from poolkeeper.domain.placement.placement import Placement
from poolkeeper.kube.cluster import Kube
from poolkeeper.kube.reading import LazyReading
from tests.support.workloads import apart, deployment

pytestmark = pytest.mark.xfail(strict=True, raises=AssertionError)


def test_an_anti_affinity_by_any_label_binds_from_a_node_that_has_not_been_read(world):
    world.create("web", 1, labels={"rack": "2"}, availabilityZones=["eu-west-1a"])
    world.deploy(deployment("shop", 1))
    for pool in ("guarded", "beside"):
        world.create(pool, 1, labels={"rack": "1"}, availabilityZones=["eu-west-1a"])
    world.deploy(deployment("guard", 1, nodeSelector={"poolkeeper.io/pool": "guarded"}, affinity=apart("shop", "rack")))
    kube, [beside] = Kube(world.kube.api), world.machines("beside")
    [shop] = kube.pods_in("default", "app=shop")

    assert Placement(LazyReading(kube, world.clock.now())).find(shop, among=[beside.name]).node is None
