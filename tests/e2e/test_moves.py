"""The wiring of moving pods, against real controllers. The rules themselves are proved on the fakes."""

from tests.support.box import CLUSTER, QUICK
from tests.support.kube import path_of
from tests.support.waiting import until
from tests.support.workloads import TIMING, deployment, job, stateful_set


def test_a_single_replica_never_stops_a_job_without_retries_finishes_and_a_volume_detaches(box):
    web = box.create("web", 1)
    things = deployment("alone", 1, starts_in=2), stateful_set("db", 1, zonal_volume=True), job("train", 3600)
    for made in things:
        box.kube.create(f"{made['kind'].lower()}s", made["metadata"]["name"], made["spec"])
    for made in things:
        box.kube.await_ready(made["metadata"]["name"], 1)
    alone, [instance] = box.kube.watch_pods("alone"), box.machines()
    box.fault("slow-detach", seconds=2)

    operation = box.start("PATCH", web, {"image": box.image(), "options": QUICK})
    until(lambda: "train" in box.get(operation)["statusMessage"], "the roll to wait for the job")
    [pod] = box.kube.pods("train")
    finished = {"metadata": {"annotations": {f"{TIMING}/finish-after": "0"}}}
    box.kube.call("PATCH", path_of("pods", pod["metadata"]["name"]), finished)
    roll = box.wait(operation)

    foretold = {found["workload"]: found["outcome"] for found in roll["plan"]["workloads"]["atRisk"]}
    assert foretold == {"default/Job/train": "blocked", "default/StatefulSet/db": "downtime"}
    assert [found["workload"] for found in roll["workloads"]["atRisk"]] == ["default/StatefulSet/db"]
    assert (alone.fewest, roll["workloads"]["safe"]) == (1, 1)
    assert box.kube.call("GET", f"{path_of('jobs')}/train")["status"]["succeeded"] == 1
    stuck = box.kube.call("GET", "/api/v1/namespaces/default/events?fieldSelector=reason%3DVolumeStuck")["items"]
    assert [event["message"] for event in stuck if instance in event["message"]] == []


def test_under_the_released_role_a_delete_pauses_until_the_cluster_is_registered_again(box):
    web, role = box.create("web", 1), "/apis/rbac.authorization.k8s.io/v1/clusterroles/poolkeeper"
    installed = box.kube.call("GET", role)
    rules = [rule for rule in installed["rules"] if rule["resources"] != ["persistentvolumes"]]
    box.kube.call("PUT", role, installed | {"rules": rules})

    delete = box.start("DELETE", web)

    assert "poolkeeper cluster register demo --region us-east-1" in box.wait(delete, "PAUSED")["statusMessage"]
    box.do("PUT", CLUSTER, {"region": "us-east-1"})
    box.api("POST", f"{delete}/resume")
    box.wait(delete)
