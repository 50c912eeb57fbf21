"""No pod is evicted that has nowhere to go, unless that is what the request asks for."""

import pytest

from poolkeeper.domain.placement.placement import Placement
from poolkeeper.kube.cluster import Kube
from poolkeeper.kube.reading import LazyReading
from poolkeeper.services.operations.admit import admit
from poolkeeper.services.planning.request import Request
from tests.support.samples import kind
from tests.support.workloads import apart, daemon_set, deployment, outcomes, stateful_set

STARTUP = {"key": "node.cilium.io/agent-not-ready", "value": "true", "effect": "NoSchedule"}
HERE = {"poolkeeper.io/pool": "web"}


@pytest.mark.parametrize(
    ("change", "pod", "why"),
    [
        ({"taints": [{"key": "new", "value": "x", "effect": "NoSchedule"}]}, {}, "has the taint new"),
        ({"labels": {}, "image": "ami-2"}, {"nodeSelector": {"role": "web"}}, "node selector"),
        ({"instanceType": "m5.large"}, {"requests": {"cpu": "3"}}, "too little cpu"),
    ],
)
def test_a_roll_pauses_before_it_evicts_a_pod_that_no_node_would_take(world, change, pod, why):
    world.create("web", 2, labels={"role": "web"}, instanceType="c5.9xlarge")
    world.deploy(deployment("shop", 2, **pod, affinity=apart("shop")))
    assert why in world.refused("update", "web", **change)["default/Deployment/shop"]
    roll = world.do_unjudged("update", "web", expect="PAUSED", **change)
    assert why in roll.status_message and world.kube.api.evicted == []
    assert outcomes(roll.plan) == {"Deployment/shop": "downtime"}


def lift_startup_taints(world, unless_image=None):
    for machine in world.machines("web"):
        if machine.name in world.kube.nodes and machine.instance.image != unless_image:
            taints = [taint for taint in world.kube.nodes[machine.name]["spec"]["taints"] if taint != STARTUP]
            world.kube.api.patch("nodes", machine.name, {"spec": {"taints": taints}})


def test_a_node_whose_startup_taint_stays_has_not_joined(world):
    world.create("web", 1, taints=[STARTUP])
    world.each_step = lambda: lift_startup_taints(world, unless_image="ami-2")
    world.each_step()
    world.deploy(deployment("shop", 2))
    roll = world.do("update", "web", image="ami-2", expect="FAILED")
    assert "its taint node.cilium.io/agent-not-ready has not been lifted" in roll.status_message
    assert (world.kube.api.evicted, outcomes(roll.plan)) == ([], {})


def test_a_node_has_joined_only_once_its_devices_are_registered(world):
    def register_device():
        for name in world.kube.nodes:
            world.kube.api.patch("nodes", name, {"status": {"allocatable": {"example.com/fpga": "1"}}})

    world.create("web", 1)
    register_device()
    world.deploy(stateful_set("encoder", 1, requests={"example.com/fpga": "1"}))
    roll = world.start("update", "web", image="ami-2")
    world.wait(400)
    assert world.events(roll, "NodeReady") == []
    register_device()
    world.finish(roll)


def test_a_daemon_set_that_is_broken_everywhere_fails_no_new_pool(world):
    world.create("web", 1)
    world.deploy(daemon_set("agent", starts_in=10**7))
    assert world.do("create", name="extra", size=1, instanceType="m5.large").status == "SUCCEEDED"


def test_two_evictions_do_not_count_on_the_same_room(world):
    world.create("web", 2)
    world.deploy(stateful_set("a", 1, requests={"cpu": "1500m"}, stops_in=20))
    world.deploy(stateful_set("b", 1, requests={"cpu": "1500m"}, stops_in=20))
    world.create("other", 1)
    options = {"maxBatchSize": 2, "drain": {"failOnError": True}}
    request = Request("scale", "demo", "test", "web", {"size": 0, "options": options}, initiator="automation")
    world.finish(admit(world.context, request), "FAILED")
    assert world.kube.ready("a") == world.kube.ready("b") == 1


@pytest.mark.parametrize(("pod", "seconds"), [({}, 400), ({"nodeSelector": HERE}, 100)], ids=["free", "tied-to-pool"])
def test_a_scale_to_nothing_goes_ahead_and_says_who_went_down(world, pod, seconds):
    world.create("web", 2)
    world.deploy(deployment("alone", 1, **pod), deployment("shop", 4, **pod), stateful_set("db", 2, **pod))
    scale = world.finish(world.start("scale", "web", size=0), seconds=seconds)
    expected = dict.fromkeys(["Deployment/alone", "Deployment/shop", "StatefulSet/db"], "downtime")
    assert outcomes(scale) == outcomes(scale.plan) == expected
    assert world.kube.killed == []


def test_a_delete_gives_an_autoscaler_the_time_to_answer(world):
    world.create("web", 1)
    world.create("other", 0, autoscaling={"enabled": True, "minSize": 0, "maxSize": 5})
    world.deploy(deployment("alone", 1), deployment("shop", 4))
    delete = world.start("delete", "web")
    world.until(lambda: any("nodeName" not in pod["spec"] for pod in world.kube.pods.values()))
    world.group("other").desired = 1
    assert outcomes(world.finish(delete)) == {}
    assert (world.fewest_ready("alone"), world.fewest_ready("shop")) == (1, 3)


def test_a_roll_without_surge_goes_ahead_and_its_plan_says_who_waits(world):
    world.create("web", 1)
    world.deploy(deployment("shop", 3))
    roll = world.do("update", "web", image="ami-2", options={"maxSurge": 0, "maxUnavailable": 1})
    assert outcomes(roll.plan) == outcomes(roll) == {"Deployment/shop": "downtime"}
    assert world.kube.ready("shop") == 3


def test_a_shrink_takes_the_node_whose_pods_have_a_place(world):
    world.create("web", 3)
    world.deploy(stateful_set("db", 1, zonal_volume=True))
    full = world.node_of("db")
    world.deploy(deployment("shop", 4))
    scale = world.do("scale", "web", size=1)
    assert ([machine.name for machine in world.machines("web")], outcomes(scale.plan)) == ([full], {})


def test_a_plan_names_who_would_lose_their_nodes_to_a_change_of_labels(world):
    world.create("web", 2, labels={"role": "web"})
    picky = {"nodeSelector": {"role": "web"}}
    world.deploy(deployment("picky", 2, **picky), daemon_set("agent", **picky), deployment("shop", 2))
    plan = world.plan("update", "web", labels={"other": "x"})
    assert outcomes(plan) == {"Deployment/picky": "downtime", "DaemonSet/agent": "downtime"}
    assert [blocker.code for blocker in plan.blockers] == ["PodsWouldNotFit"] * 2


@pytest.mark.parametrize(("cpu", "blockers"), [("930m", []), ("931m", ["PodsWouldNotFit"])])
def test_pods_fit_where_there_is_room_left(world, cpu, blockers):
    world.create("other", 1)
    world.deploy(deployment("there", 1, requests={"cpu": "1"}))
    world.create("web", 1)
    world.deploy(deployment("here", 1, requests={"cpu": cpu}))
    assert [blocker.code for blocker in world.plan("delete", "web").blockers] == blockers


def test_a_new_nodes_daemon_sets_take_their_share_of_it(world):
    world.create("web", 1, instanceType="c5.9xlarge")
    world.deploy(deployment("shop", 1, requests={"cpu": "1500m"}))
    assert outcomes(world.plan("update", "web", instanceType="m5.large")) == {}
    world.deploy(daemon_set("agent", requests={"cpu": "500m"}))
    assert outcomes(world.plan("update", "web", instanceType="m5.large")) == {"Deployment/shop": "downtime"}


def test_pods_must_suit_the_new_nodes_processor(world):
    world.create("web", 1)
    world.deploy(deployment("shop", 2, nodeSelector={"kubernetes.io/arch": "amd64"}))
    assert outcomes(world.plan("update", "web", instanceType="m7g.large")) == {"Deployment/shop": "downtime"}


def test_a_volume_needs_room_in_its_own_zone(world):
    world.create("web", 1, availabilityZones=["eu-west-1a"])
    world.deploy(stateful_set("db", 2, zonal_volume=True))
    assert world.plan("update", "web", image="ami-2").blockers == []
    moved = world.plan("update", "web", availabilityZones=["eu-west-1b"])
    assert {blocker.code for blocker in moved.blockers} == {"NoRoomInZone", "PodsWouldNotFit"}


def test_an_anti_affinity_by_any_label_binds_from_a_node_that_has_not_been_read(world):
    world.create("web", 1, labels={"rack": "2"}, availabilityZones=["eu-west-1a"])
    world.deploy(deployment("shop", 1))
    for pool in ("guarded", "beside"):
        world.create(pool, 1, labels={"rack": "1"}, availabilityZones=["eu-west-1a"])
    world.deploy(deployment("guard", 1, nodeSelector={"poolkeeper.io/pool": "guarded"}, affinity=apart("shop", "rack")))
    kube, [beside] = Kube(world.kube.api), world.machines("beside")
    [shop] = kube.pods_in("default", "app=shop")

    assert Placement(LazyReading(kube, world.clock.now())).find(shop, among=[beside.name]).node is None


def test_a_daemon_set_that_never_ran_on_this_pool_fails_no_good_roll(world):
    """As an image for Linux on a Windows pool, or one for amd64 on Graviton."""
    world.create("other", 1)
    world.create("web", 1)
    set_ready = world.kube._set_ready

    def only_on_the_other_pool(resource, name, ready):
        works = resource != "pods" or world.kube.pods[name]["spec"]["nodeName"] in world.names("other")
        set_ready(resource, name, ready and works)

    world.kube._set_ready = only_on_the_other_pool
    world.deploy(daemon_set("agent"))
    world.do("update", "web", image="ami-2")


def test_a_plan_does_not_count_on_a_label_that_someone_put_on_one_node(world):
    world.create("web", 2)
    world.kube.api.patch("nodes", world.names()[0], {"metadata": {"labels": {"disk": "ssd"}}})
    world.deploy(deployment("shop", 2, nodeSelector={"disk": "ssd"}))
    roll = world.do_unjudged("update", "web", image="ami-2", expect="PAUSED")
    assert outcomes(roll.plan) != {}


@pytest.mark.parametrize(
    ("resource", "has", "asks", "change"),
    [
        ("vpc.amazonaws.com/pod-eni", "54", "1", {"instanceType": "m5.large"}),
        ("ephemeral-storage", "180Gi", "60Gi", {"volumeSize": 40}),
    ],
)
def test_a_plan_does_not_count_on_what_only_the_old_nodes_have(world, resource, has, asks, change):
    """An m5.large has 9 branch interfaces, and a disk of 40 GiB holds no pod that asks for 60."""
    world.create("web", 1, instanceType="c5.9xlarge", volumeSize=200)
    world.kube.api.patch("nodes", world.names()[0], {"status": {"allocatable": {resource: has}}})
    world.deploy(deployment("shop", 12 if "/" in resource else 2, requests={resource: asks}))
    assert outcomes(world.plan("update", "web", **change)) != {}


def test_a_daemon_set_with_only_limits_takes_its_share_of_a_new_node(world):
    """The API server copies limits to requests in a pod, but not in a template."""
    world.create("web", 1, instanceType="c5.9xlarge")
    agent = daemon_set("agent")
    agent["spec"]["template"]["spec"]["containers"][0]["resources"] = {"limits": {"cpu": "500m"}}
    world.deploy(deployment("shop", 1, requests={"cpu": "1500m"}), agent)
    assert outcomes(world.plan("update", "web", instanceType="m5.large")) == {"Deployment/shop": "downtime"}


def test_a_deployment_that_cannot_create_pods_is_not_called_safe(world):
    """As when its service account has gone, or Pod Security now refuses its template."""
    world.create("web", 1)
    world.deploy(deployment("shop", 2))
    world.kube._create_pod = lambda *_: None
    failure = {"conditions": [{"type": "ReplicaFailure", "status": "True", "reason": "FailedCreate"}]}
    world.kube.api.patch("deployments", "shop", {"spec": {"replicas": 3}, "status": failure})
    roll = world.do_unjudged("update", "web", image="ami-2", expect=None)
    assert outcomes(roll.plan) != {} or world.kube.ready("shop") == 2


def test_a_drain_of_many_nodes_does_not_list_every_pod_of_the_cluster_at_every_look(world):
    world.create("web", 30, availabilityZones=["eu-west-1a"])
    world.deploy(stateful_set("db", 2), deployment("shop", 30))
    world.create("other", 75, availabilityZones=["eu-west-1a"])
    delete = world.start("delete", "web", options={"maxBatchSize": 30})
    kube, lists = world.context.kube(None), []
    all_pods = kube.all_pods
    kube.all_pods = lambda deadline: lists.append(deadline) or all_pods(deadline)
    world.finish(delete)
    assert len(lists) <= 2


SMALL = {"size": 1, "instanceType": "m5.large"}
ELASTIC = {"enabled": True, "minSize": 0, "maxSize": 3}


@pytest.mark.parametrize(
    ("pools", "expected"),
    [
        ({}, {"Deployment/shop": "downtime"}),
        ({"b": SMALL | {"tags": {"team": "shop"}}}, {}),
        ({"renamed": SMALL}, {}),
        ({"renamed": SMALL | {"taints": [{"key": "k", "effect": "NoSchedule"}]}}, {"Deployment/shop": "downtime"}),
        ({"renamed": SMALL | {"size": 0, "autoscaling": ELASTIC}}, {"Deployment/shop": "downtime"}),
        ({"renamed": SMALL | {"size": 0, "autoscaling": ELASTIC | {"builtIn": {}}}}, {"Deployment/shop": "unknown"}),
    ],
    ids=["both-go", "one-stays", "new-pool", "new-pool-is-tainted", "nothing-grows-the-new-pool", "new-pool-will-grow"],
)
def test_a_documents_plan_judges_its_pools_together(world, pools, expected):
    world.create("a", 1)
    world.deploy(deployment("shop", 2))
    world.create("b", 1)
    assert outcomes(world.plan("prune", name="demo", nodePools=pools, prune=True)) == expected


def test_a_roll_pauses_at_a_deployment_whose_template_names_its_node(world):
    world.create("web", 1)
    world.deploy(deployment("sticky", 1))
    world.kube.api.patch("deployments", "sticky", {"spec": {"template": {"spec": {"nodeName": world.names()[0]}}}})
    roll = world.do_unjudged("update", "web", image="ami-2", expect="PAUSED")
    assert "its template names this node" in roll.status_message
    assert outcomes(roll.plan) == {"Deployment/sticky": "downtime"}


@pytest.mark.parametrize("key", ["karpenter.sh/unregistered", "readiness.k8s.io/NetworkReady"])
def test_a_node_has_not_joined_while_a_controller_keeps_it_closed(world, key):
    add_node, closed = world.kube.add_node, {"key": key, "effect": "NoExecute"}
    world.kube.add_node = lambda name, instance, labels, taints, room: add_node(name, instance, labels, [closed], room)
    assert "never became Ready" in world.do("create", name="web", expect="FAILED", **SMALL).status_message


def test_a_node_of_another_type_has_joined_only_once_it_has_the_pools_accelerator(world):
    world.aws.catalog().types += (kind("g6.xlarge", accelerator="nvidia", vcpus=4),)
    world.create("web", 1, instanceType="g5.xlarge")
    world.kube.api.patch("nodes", world.names()[0], {"status": {"allocatable": {"nvidia.com/gpu": "1"}}})
    world.deploy(stateful_set("model", 1, requests={"nvidia.com/gpu": "1"}))
    roll = world.do_unjudged("update", "web", instanceType="g6.xlarge", expect="FAILED")
    assert ("it has no nvidia.com/gpu yet" in roll.status_message, world.kube.api.evicted) == (True, [])


@pytest.mark.parametrize(("policy", "status"), [("Parallel", "SUCCEEDED"), ("OrderedReady", "PAUSED")])
def test_only_a_parallel_stateful_set_restarts_a_pod_while_an_earlier_one_is_broken(world, policy, status):
    world.create("web", 2)
    database = stateful_set("db", 3)
    database["spec"]["podManagementPolicy"] = policy
    world.deploy(database)
    world.kube.api.patch("pods", "db-0", {"status": {"conditions": []}})
    world.wait(3600)
    node = world.kube.pods["db-1"]["spec"]["nodeName"]
    world.do_unjudged("delete-nodes", "web", nodes=[node], replace=True, expect=status)
    assert ("db-1" in world.kube.api.evicted) == (policy == "Parallel")
