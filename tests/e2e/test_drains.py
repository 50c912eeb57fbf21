"""Drains that block, and the people who steer them."""

import pytest

from tests.support.box import ELASTIC, QUICK
from tests.support.kube import path_of, pod_template
from tests.support.waiting import until

IMPATIENT = QUICK | {"drain": {"timeout": 1}}


def blocked_roll(box, size=2, **options):
    web = box.create("web", size)
    ledger, image = box.kube.serve("ledger", 1, 1, "web"), box.image()
    return web, ledger, image, box.start("PATCH", web, {"image": image, "options": IMPATIENT | options})


def test_a_blocked_drain_carries_on_then_pauses_and_a_named_pod_can_be_forced(box):
    web, ledger, image, operation = blocked_roll(box)
    paused = box.wait(operation, "PAUSED")
    [blocker], [pod] = paused["blockedBy"], box.kube.pods("ledger")
    assert (blocker["pod"], blocker["budgets"]) == (f"default/{pod['metadata']['name']}", ["default/ledger-pdb"])
    assert all(
        words in paused["statusMessage"]
        for words in ("ReplicaSet ledger", "Add a replica", "poolkeeper operation resume demo")
    )
    assert (paused["progress"], ledger.fewest) == ({"done": 1, "total": 2}, 1)
    assert [found["id"] for found in box.get("/v1/operations?status=PAUSED")["operations"]] == [paused["id"]]

    box.api("POST", f"{operation}/resume", {"forcePods": [blocker["pod"]]})
    box.wait(operation)
    [resumed], [deleted] = box.events(operation, "Resumed"), box.events(operation, "PodDeleted")
    assert (resumed["by"][:4], blocker["pod"] in resumed["detail"], blocker["pod"] in deleted["message"]) == (
        "arn:",
        True,
        True,
    )
    assert list(box.machines().values()) == [image] * 2
    box.assert_tidy(web, 2)


def test_a_blocked_node_can_be_skipped(box):
    web, ledger, _, operation = blocked_roll(box, size=1, health={"soak": 3600})  # no pod moves, so nothing soaks
    node = box.wait(operation, "PAUSED")["blockedBy"][0]["node"]
    box.api("POST", f"{operation}/resume", {"skipNodes": [node]})
    box.wait(operation)
    assert [(found["name"], found["outdated"]) for found in box.get(f"{web}/nodes")["nodes"]] == [(node, True)]
    assert ledger.fewest == 1
    box.assert_tidy(web, 1)


def test_fail_on_error_ends_the_operation_and_removes_the_surge(box):
    web, ledger, _, operation = blocked_roll(box, size=1, drain={"timeout": 1, "failOnError": True})
    assert "ledger-pdb" in box.wait(operation, "FAILED")["statusMessage"]
    assert ledger.fewest == 1
    box.assert_tidy(web, 1)


@pytest.mark.parametrize("rollback", [False, True])
def test_a_cancel_in_the_middle_of_a_drain_undoes_ours_and_keeps_their_cordon(box, rollback):
    web = box.create("web", 2)
    ledger, good, image = box.kube.serve("ledger", 1, 1, "web"), box.get(web)["image"], box.image()
    theirs = box.kube.pods("ledger")[0]["spec"]["nodeName"]
    box.kube.patch_node(theirs, {"spec": {"unschedulable": True}})
    operation = box.start("PATCH", web, {"image": image, "options": QUICK})
    until(lambda: "ledger-pdb" in box.get(operation)["statusMessage"])

    box.api("POST", f"{operation}/cancel", {"rollback": rollback})
    box.wait(operation, "CANCELLED")
    assert sorted(box.machines().values()) == sorted([good, good if rollback else image])
    assert (box.get(web)["image"], ledger.fewest) == (good if rollback else image, 1)
    assert [node["name"] for node in box.get(f"{web}/nodes")["nodes"] if node["cordoned"]] == [theirs]
    box.kube.patch_node(theirs, {"spec": {"unschedulable": None}})
    box.assert_tidy(web, 2)


def test_a_pool_that_is_being_deleted_cannot_grow_and_a_cancel_gives_it_back(box):
    web = box.create("web", 1, autoscaling=ELASTIC)
    box.kube.serve("ledger", 1, 1, "web")
    operation = box.start("DELETE", f"{web}?drainTimeout=1")
    box.wait(operation, "PAUSED")
    group = box.group(web)
    assert "Launch" in {process["ProcessName"] for process in group["SuspendedProcesses"]}
    assert "k8s.io/cluster-autoscaler/enabled" not in {tag["Key"] for tag in group["Tags"]}
    box.api("POST", f"{operation}/cancel")
    box.wait(operation, "CANCELLED")
    assert "k8s.io/cluster-autoscaler/enabled" in {tag["Key"] for tag in box.group(web)["Tags"]}
    box.assert_tidy(web, 1)


def test_pods_that_must_not_be_evicted_are_predicted_named_and_only_forced_on_request(box):
    web = box.create("web", 1)
    box.kube.create("pods", "bare", pod_template("bare", "web")["spec"], labels={"app": "bare"})
    box.kube.deploy("precious", 1, "web", annotations={"karpenter.sh/do-not-disrupt": "true"})
    box.kube.serve("twice", 2, 1, "web")
    box.kube.budget("second-pdb", "twice", 1)
    box.kube.deploy("cache", 1, "web", volumes=[{"name": "scratch", "emptyDir": {}}])
    change = {"image": box.image(), "options": IMPATIENT}
    plan = box.plan(web, change)
    for words in (
        "no controller would start it again",
        "annotated not to be disrupted",
        "default/second-pdb and default/twice-pdb",
    ):
        assert any(words in blocker["message"] for blocker in plan["blockers"])
    assert [warning["code"] for warning in plan["warnings"]] == ["EmptyDirLost"]

    operation = box.start("PATCH", web, change)
    box.wait(operation, "PAUSED")
    assert (box.events(operation, "PodDeleted"), len(box.kube.pods("bare"))) == ([], 1)
    box.api("POST", f"{operation}/resume", {"options": {"drain": {"force": True}}})
    box.wait(operation)
    assert len(box.events(operation, "PodDeleted")) == 4


def test_a_job_is_waited_for_and_a_pod_that_returns_does_not_block(box):
    web = box.create("web", 1)
    [node] = box.kube.nodes("web")
    box.kube.deploy("sticky", 1, None, nodeName=node["metadata"]["name"], tolerations=[{"operator": "Exists"}])
    box.kube.create("jobs", "report", {"template": pod_template("report", "web", restartPolicy="Never")})
    box.kube.await_ready("report", 1)
    operation = box.start("DELETE", f"{web}?waitForJobs=true")
    until(lambda: "its job is still running" in box.get(operation)["statusMessage"])
    [pod] = box.kube.pods("report")
    box.kube.call(
        "PATCH",
        path_of("pods", pod["metadata"]["name"]),
        {"metadata": {"annotations": {"sandbox.poolkeeper.io/finish-after": "0"}}},
    )
    until(lambda: box.events(operation, "Drained"))
    box.kube.delete("deployments", "sticky")
    box.wait(operation)
    assert box.kube.call("GET", path_of("jobs", "report"))["status"]["succeeded"] == 1


def test_an_api_server_that_does_not_answer_is_never_taken_for_drained(box):
    web = box.create("web", 1)
    box.kube.deploy("shop", 1, "web")
    before = box.machines()
    box.fault("kube-unreachable")
    operation = box.start("DELETE", f"{web}?joinTimeout=2")
    assert "Kubernetes API cannot be used" in box.wait(operation, "PAUSED")["statusMessage"]
    assert (box.machines(), "readyNodes" in box.get(web)) == (before, False)
    box.control("DELETE", "/faults")
    box.api("POST", f"{operation}/resume")
    box.wait(operation)


def test_a_node_that_stops_answering_is_retired(box):
    web, image = box.create("web", 1), box.image()
    box.kube.deploy("shop", 1, "web", terminationGracePeriodSeconds=1)
    box.fault("silent-node", instanceId=next(iter(box.machines())))
    box.do("PATCH", web, {"image": image, "options": QUICK})
    assert list(box.machines().values()) == [image]
    box.kube.await_ready("shop", 1)


def test_a_node_without_the_pools_label_is_still_drained(box):
    web = box.create("web", 1)
    box.kube.serve("ledger", 1, 1, None)
    box.kube.patch_node(
        box.kube.nodes("web")[0]["metadata"]["name"], {"metadata": {"labels": {"poolkeeper.io/pool": None}}}
    )
    assert "ledger-pdb" in box.do("DELETE", f"{web}?drainTimeout=1", expect="PAUSED")["statusMessage"]


def test_a_new_node_counts_only_once_its_daemon_sets_run(box):
    web = box.create("web", 1)
    template = pod_template("agent", None)
    box.kube.create(
        "daemonsets",
        "agent",
        {"selector": {"matchLabels": {"app": "agent"}}, "updateStrategy": {"type": "OnDelete"}, "template": template},
    )
    box.kube.await_ready("agent", 1)
    slow = {"metadata": {"annotations": {"sandbox.poolkeeper.io/ready-after": "3600"}}}
    box.kube.call("PATCH", path_of("daemonsets", "agent"), {"spec": {"template": slow}})
    before = box.machines()
    failed = box.do("PATCH", web, {"image": box.image(), "options": {"joinTimeout": 8}}, "FAILED")
    assert "is Ready, but its DaemonSet default/agent is not" in failed["statusMessage"]
    assert box.machines() == before
