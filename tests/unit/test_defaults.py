"""What a pool gets unasked: subnets, security groups, reserved memory and the autoscaler's hints."""

from dataclasses import replace

import pytest

from poolkeeper.domain.pool.facts import NodeNetwork, Subnet
from poolkeeper.stacks.boot.kubelet import kubelet_config
from poolkeeper.stacks.tags import group_tags
from tests.support.samples import FOUNDATION, PLANE, ZONES, FakeCatalog, refusals, resolved, spec

SMALL = {"size": 1, "instanceType": "m5.large"}
ROUTED = Subnet("subnet-n", "vpc-1", ZONES[0], True, 100)
CLUSTERS_OWN = PLANE.security_group_id


def catalog(*isolated, **more):
    networks = [replace(one, isolated=one.id.removeprefix("subnet-") in isolated) for one in FakeCatalog().networks]
    return FakeCatalog(networks=(*networks, ROUTED), **more)


EVERY_PRIVATE = ("a1", "a2", "b1", "c1")


@pytest.mark.parametrize(
    ("around", "chosen"),
    [
        (catalog(), ["a1", "b1", "c1"]),
        (catalog("a1", "c1"), ["a2", "b1"]),
        (catalog("a1", "c1", registry_endpoint=True), ["a2", "b1", "c1"]),
        (catalog(*EVERY_PRIVATE, tagged_subnets=("subnet-n",)), ["n"]),
    ],
    ids=["all-routed", "some-isolated", "with-endpoints", "only-the-control-planes-are-isolated"],
)
def test_the_default_subnets_are_those_from_which_a_node_can_join(around, chosen):
    assert resolved(SMALL, catalog=around).spec.subnet_ids == [f"subnet-{name}" for name in chosen]


def test_between_isolated_and_public_subnets_the_request_must_choose():
    around = catalog(*EVERY_PRIVATE)
    assert refusals({}, catalog=around)[0].startswith("privateNetworking: is required, because the cluster's private")
    private = resolved(SMALL | {"privateNetworking": True}, catalog=around)
    assert [warning.code for warning in private.warnings] == ["SubnetsIsolated"]


def groups_of(body, current=None, **around):
    return FOUNDATION.security_groups_for(resolved(SMALL | body, current, catalog=FakeCatalog(**around)).spec)


@pytest.mark.parametrize(
    ("body", "nodes", "expected"),
    [
        ({}, [], [CLUSTERS_OWN]),
        ({"securityGroups": ["sg-2"]}, [], [CLUSTERS_OWN, "sg-2"]),
        ({"securityGroups": ["sg-1"]}, [], ["sg-1"]),
        ({}, [NodeNetwork(frozenset({"sg-1"}), frozenset({"sg-1"}))], ["sg-1"]),
        ({}, [NodeNetwork(frozenset({"sg-1"}), frozenset({CLUSTERS_OWN}))], [CLUSTERS_OWN]),
    ],
    ids=["plain", "another-named", "tagged-one-named", "nodes-live-in-a-tagged-one", "those-nodes-admit-the-clusters"],
)
def test_a_node_has_one_group_with_the_clusters_tag_which_the_other_nodes_admit(body, nodes, expected):
    assert groups_of(body, tagged_groups=("sg-1",), present_nodes=nodes) == expected


def test_two_groups_with_the_clusters_tag_are_refused():
    [refusal] = refusals({"securityGroups": ["sg-1", "sg-2"]}, catalog=FakeCatalog(tagged_groups=("sg-1", "sg-2")))
    assert "sg-1 and sg-2 have the cluster's tag" in refusal


@pytest.mark.parametrize(
    ("fields", "memory"),
    [
        ({}, None),
        ({"maxPods": 10}, None),
        ({"maxPods": 110}, "1465Mi"),
        ({"maxPods": 110, "imageFamily": "ubuntu2404"}, "1465Mi"),
        ({"maxPods": 110, "imageFamily": "bottlerocket"}, None),
        ({"maxPods": 110, "kubelet": {"kubeReserved": {"memory": "2Gi"}}}, "2Gi"),
    ],
)
def test_the_kubelets_reserved_memory_follows_a_raised_pod_limit(fields, memory):
    assert kubelet_config(spec(instanceType="t3.medium", **fields)).get("kubeReserved", {}).get("memory") == memory


def test_a_pool_from_before_that_rule_gets_it_with_its_next_roll_and_not_sooner():
    old = spec(instanceType="t3.medium", maxPods=110).model_copy(update={"reserved": None})
    assert spec(old, labels={"a": "b"}).config_hash == old.config_hash
    assert spec(old, image="ami-2").reserved == {"memory": "1465Mi"}


@pytest.mark.parametrize(
    ("fields", "hints"),
    [
        (
            {"imageFamily": "windows2022", "instanceType": "t3.medium"},
            {
                "resources/vpc.amazonaws.com/PrivateIPv4Address": "5",
                "label/node.kubernetes.io/windows-build": "10.0.20348",
            },
        ),
        (
            {"instanceType": "inf2.xlarge"},
            {"resources/aws.amazon.com/neuron": "1", "resources/aws.amazon.com/neuroncore": "2"},
        ),
    ],
)
def test_cluster_autoscaler_is_told_what_it_cannot_tell_from_an_empty_group(fields, hints):
    pool = spec(size=0, autoscaling={"enabled": True, "minSize": 0, "maxSize": 3}, **fields)
    tags = {key.partition("node-template/")[2]: value for key, value in group_tags(pool, "demo", "demo").items()}
    assert tags.items() >= hints.items()
