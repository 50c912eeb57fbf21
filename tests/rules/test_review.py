"""Faults that a review found. Each test states the promise, and fails until it is kept."""

import pytest

from poolkeeper.kube.objects import read_pod
from tests.support.workloads import (
    apart,
    budget,
    daemon_set,
    deployment,
    job,
    local_volume,
    mounts,
    outcomes,
    stateful_set,
    template,
)

EVERYTHING = [{"operator": "Exists"}]


def names(world, pool="web", image=None):
    return [machine.name for machine in world.machines(pool) if image in (None, machine.instance.image)]


def failures(world, name):
    return world.kube.api.of("jobs")[name]["status"].get("failed", 0)


def test_a_rollback_waits_for_a_job_without_retries_that_is_still_in_its_init_containers(world):
    world.create("web", 1)
    world.deploy(deployment("shop", 1, starts_in=100))
    roll = world.start("update", "web", image="ami-2")
    world.until(world.detached)
    world.kube.apply(job("train", 3000, starts_in=1500))
    world.wait(5)
    assert [world.node_of("train")] == names(world, image="ami-2")
    world.finish(world.cancel(roll, rollback=True), "CANCELLED")
    assert failures(world, "train") == 0


def test_a_delete_waits_for_a_job_without_retries_that_tolerates_the_cordon(world):
    world.create("web", 1)
    world.deploy(job("first", 600))
    delete = world.start("delete", "web")
    world.wait(100)
    world.kube.apply(job("train", 2000, tolerations=EVERYTHING))
    world.finish(delete, None)
    assert failures(world, "train") == 0


def test_a_host_path_volume_without_a_node_affinity_is_not_called_safe(world):
    world.create("web", 1)
    volume = local_volume("data", "")
    volume["spec"] |= {"hostPath": volume["spec"].pop("local"), "nodeAffinity": {"required": {}}}
    world.deploy(volume, deployment("db", 2, volumes=mounts("data")))
    assert outcomes(world.plan("update", "web", image="ami-2")) != {}


def test_a_volume_that_is_bound_while_its_node_drains_keeps_the_node(world):
    world.create("web", 1)
    [name] = names(world)
    world.deploy(job("train", 1000))
    roll = world.start("update", "web", image="ami-2")
    world.wait(500)
    world.kube.apply(local_volume("data", name))
    world.finish(roll, None)
    assert name in names(world)


def stall_a_release(world, app, pods):
    """The ReplicaSet of a release whose pods never become Ready, beside the old one."""
    old = world.kube.api.of("replicasets")[f"{app}-abc"]
    labels, made = {"app": app, "pod-template-hash": "bad"}, template(app, starts_in=10**7)
    made["metadata"]["labels"] = labels
    meta = {"name": f"{app}-bad", "labels": labels, "ownerReferences": old["metadata"]["ownerReferences"]}
    spec = {"replicas": pods, "selector": {"matchLabels": labels}, "template": made}
    world.kube.apply({"kind": "ReplicaSet", "metadata": meta, "spec": spec})
    world.wait(3600)


@pytest.mark.parametrize(("replicas", "may_detach"), [(3, True), (2, False)])
def test_the_surge_pod_of_a_stalled_release_does_not_lower_the_floor(world, replicas, may_detach):
    world.create("web", 1)
    world.kube.api.denied |= set() if may_detach else {"patch pods"}
    world.deploy(deployment("shop", replicas, starts_in=30))
    stall_a_release(world, "shop", 1)
    roll = world.do("update", "web", image="ami-2")
    assert (outcomes(roll.plan), world.fewest_ready("shop")) == ({}, replicas - 1)


def test_a_roll_stops_when_the_pods_that_it_moved_keep_dying_after_the_soak(world):
    world.create("web", 6)
    world.deploy(deployment("shop", 6, affinity=apart("shop")))

    def die_after_two_minutes():
        for name, pod in list(world.kube.pods.items()):
            since = read_pod(pod).ready_since
            if since and pod["spec"]["nodeName"] in names(world, image="ami-2") and world.clock.now() > since + 120:
                world.kube._set_ready("pods", name, False)

    world.each_step = die_after_two_minutes
    roll = world.do("update", "web", image="ami-2", expect=None)
    assert roll.status != "SUCCEEDED", f"{world.fewest_ready('shop')} of 6 were Ready; it reports {roll.workloads}"


def test_a_roll_ends_when_the_new_nodes_kubelet_keeps_throwing_the_successor_out(world):
    world.create("web", 1)
    world.deploy(deployment("shop", 3))
    world.groups.images["ami-2"] = "crashes-pods"

    def evict_for_ephemeral_storage():
        for pod in world.kube.pods_of("shop"):
            if pod["spec"].get("nodeName") in world.kube.crashing and world.clock.now() > read_pod(pod).created_at + 90:
                world.kube.delete_pod(pod, grace=0)

    world.each_step = evict_for_ephemeral_storage
    world.finish(world.start("update", "web", image="ami-2"), "FAILED", seconds=3 * 3600)


def test_an_app_that_was_crash_looping_before_fails_no_good_roll(world):
    """Without a readiness probe, a pod is Ready for a moment at each restart, which is at most 5 minutes apart."""
    world.create("web", 1)
    world.deploy(deployment("shop", 2), deployment("broken", 1, starts_in=10**7))

    def restart():
        for pod in world.kube.pods_of("broken"):
            for ready in (True, False):
                world.kube._set_ready("pods", pod["metadata"]["name"], ready)
        world.clock.after(300, restart)

    restart()
    world.wait(3600)
    world.do("update", "web", image="ami-2")


def test_a_daemon_set_that_never_ran_on_this_pool_fails_no_good_roll(world):
    """As an image for Linux on a Windows pool, or one for amd64 on Graviton."""
    world.create("other", 1)
    world.create("web", 1)
    set_ready = world.kube._set_ready

    def only_on_the_other_pool(resource, name, ready):
        works = resource != "pods" or world.kube.pods[name]["spec"]["nodeName"] in names(world, "other")
        set_ready(resource, name, ready and works)

    world.kube._set_ready = only_on_the_other_pool
    world.deploy(daemon_set("agent"))
    world.do("update", "web", image="ami-2")


def test_a_plan_does_not_count_on_a_label_that_someone_put_on_one_node(world):
    world.create("web", 2)
    world.kube.api.patch("nodes", names(world)[0], {"metadata": {"labels": {"disk": "ssd"}}})
    world.deploy(deployment("shop", 2, nodeSelector={"disk": "ssd"}))
    roll = world.do("update", "web", image="ami-2", expect="PAUSED")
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
    world.kube.api.patch("nodes", names(world)[0], {"status": {"allocatable": {resource: has}}})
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
    roll = world.do("update", "web", image="ami-2", expect=None)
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


def test_a_deployment_that_is_scaled_to_zero_in_mid_move_pauses_no_roll(world):
    world.create("web", 1)
    world.deploy(deployment("shop", 1, starts_in=100), budget("shop", maxUnavailable=1))
    roll = world.start("update", "web", image="ami-2")
    world.until(world.detached)
    world.kube.api.patch("deployments", "shop", {"spec": {"replicas": 0}})
    world.finish(roll)


def test_a_workload_that_was_deployed_broken_just_before_fails_no_good_roll(world):
    world.create("web", 1)
    world.deploy(deployment("shop", 2), deployment("broken", 1, starts_in=10**7))
    world.do("update", "web", image="ami-2")
