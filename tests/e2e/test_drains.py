"""The wiring of drains that block, and of steering them. Their rules are in tests/rules."""

from tests.support.box import ELASTIC
from tests.support.kube import path_of, pod_template
from tests.support.waiting import until

DISCOVERY_TAG = "k8s.io/cluster-autoscaler/enabled"


def test_a_blocked_node_can_be_skipped(box):
    web = box.create("web", 1, autoscaling=ELASTIC)
    ledger = box.kube.serve("ledger", 1, 1, "web")
    options = {"drain": {"timeout": 1}, "health": {"soak": 3600}}  # no pod moves, so nothing soaks
    operation = box.start("PATCH", web, {"image": box.image(), "options": options})
    paused = box.wait(operation, "PAUSED")
    [blocker], [pod] = paused["blockedBy"], box.kube.pods("ledger")
    assert (blocker["pod"], blocker["budgets"]) == (f"default/{pod['metadata']['name']}", ["default/ledger-pdb"])
    assert [found["id"] for found in box.get("/v1/operations?status=PAUSED")["operations"]] == [paused["id"]]
    assert [member["ProtectedFromScaleIn"] for member in box.group(web)["Instances"]] == [True, True]

    box.api("POST", f"{operation}/resume", {"skipNodes": [blocker["node"]]})
    box.wait(operation)
    assert [(node["name"], node["outdated"]) for node in box.get(f"{web}/nodes")["nodes"]] == [(blocker["node"], True)]
    assert ledger.fewest == 1
    box.assert_tidy(web, 1)


def test_a_delete_pauses_at_a_silent_api_server_and_at_blocked_pods_until_it_is_cancelled_or_forced(box):
    web = box.create("web", 1, autoscaling=ELASTIC)
    box.kube.serve("twice", 2, 1, "web")
    box.kube.budget("second-pdb", "twice", 1)
    before = box.machines()
    box.fault("kube-unreachable")
    operation = box.start("DELETE", f"{web}?joinTimeout=2&drainTimeout=1")
    assert "Kubernetes API cannot be used" in box.wait(operation, "PAUSED")["statusMessage"]
    assert (box.machines(), "readyNodes" in box.get(web)) == (before, False)
    box.control("DELETE", "/faults")

    box.api("POST", f"{operation}/resume")
    assert "second-pdb" in box.wait(operation, "PAUSED")["statusMessage"]
    group = box.group(web)
    assert "Launch" in {process["ProcessName"] for process in group["SuspendedProcesses"]}
    assert DISCOVERY_TAG not in {tag["Key"] for tag in group["Tags"]}
    # The function dies once it has stored the cancel, so the sweeper must wake the execution.
    box.fault("crash-at", call=1, function="ApiWriteFunction")
    assert box.send("POST", f"{operation}/cancel").status >= 500
    until(lambda: box.get(operation)["status"] == "CANCELLED", "the cancel", lasting=True)
    assert DISCOVERY_TAG in {tag["Key"] for tag in box.group(web)["Tags"]}
    box.assert_tidy(web, 1)

    operation = box.start("DELETE", f"{web}?drainTimeout=0")
    pods = [blocker["pod"] for blocker in box.wait(operation, "PAUSED")["blockedBy"]]
    box.api("POST", f"{operation}/resume", {"forcePods": pods})
    box.wait(operation)
    [resumed] = box.events(operation, "Resumed")
    assert (resumed["by"][:4], len(box.events(operation, "PodDeleted"))) == ("arn:", 2)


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
