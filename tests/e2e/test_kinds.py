"""What the engine promises, for the kinds whose nodes something else would also replace."""

import pytest

from tests.support import kinds
from tests.support.box import CLUSTER, ELASTIC, POOLS, QUICK
from tests.support.kinds import NODE_CLAIMS, NODE_CLASSES, NODE_POOLS
from tests.support.waiting import until

OTHERS = pytest.mark.parametrize("kind", ["managed", "karpenter"])


def tags_of(thing):
    return {tag["Key"]: tag["Value"] for tag in thing["Tags"]}


def node_group(box, pool):
    name = box.get(pool)["nodeGroup"]["name"]
    return box.aws("eks").describe_nodegroup(clusterName="demo", nodegroupName=name)["nodegroup"]


@OTHERS
def test_a_pool_rolls_under_its_budget_and_a_bad_image_is_rolled_back(box, kind):
    web, image = kinds.create(box, kind, "web", 2), box.image()
    shop, nodes = box.kube.serve("shop", 4, 3, "web"), box.kube.watch_nodes("web")
    operation = box.start("PATCH", web, {"image": image, "options": QUICK})
    assert box.wait(operation)["progress"] == {"done": 2, "total": 2}
    assert (list(box.machines().values()), shop.fewest, nodes.fewest >= 2) == ([image] * 2, 3, True)
    assert len(shop.seen) == 8, "a pod moved more than once"
    assert box.events(operation, "CanaryPassed")
    kinds.assert_tidy(box, web, 2)

    before = box.machines()
    # At the default timeout, Karpenter gives a node up before we do.
    options = {"joinTimeout": 5} if kind == "managed" else {}
    failed = box.do("PATCH", web, {"image": box.image("never-joins"), "options": options}, "FAILED")
    assert "never registered" in failed["statusMessage"]
    assert (box.machines(), box.get(web)["image"], len(shop.seen)) == (before, image, 8)

    change = {"image": box.image("crashes-pods"), "options": {"health": {"timeout": 5}}}
    assert "CrashLoopBackOff" in box.do("PATCH", web, change, "FAILED")["statusMessage"]
    assert (list(box.machines().values()), shop.fewest) == ([image] * 2, 3)
    kinds.assert_tidy(box, web, 2)


@OTHERS
def test_a_node_outlasts_a_change_of_labels_and_tags_and_a_blocked_roll_or_delete(box, kind):
    web = kinds.create(box, kind, "web", 1, labels={"team": "a", "old": "yes"}, tags={"cost": "1", "old": "yes"})
    ledger, before = box.kube.serve("ledger", 1, 1, "web"), box.machines()
    box.do("PATCH", web, {"labels": {"team": "b"}, "tags": {"cost": "2"}})
    [node], [instance] = box.kube.nodes("web"), box.instances().values()
    assert [node["metadata"]["labels"].get(key) for key in ("team", "old")] == ["b", None]
    assert [tags_of(instance).get(key) for key in ("cost", "old")] == ["2", None]
    assert (box.machines(), box.get(f"{web}/nodes")["nodes"][0]["outdated"]) == (before, False)
    if kind == "managed":
        assert [tags_of(box.group(web)).get(key) for key in ("cost", "old")] == ["2", None]
        assert "k8s.io/cluster-autoscaler/enabled" not in tags_of(box.group(web))
        assert node_group(box, web)["launchTemplate"]["version"] == "1"

    for method, path, body in (
        ("PATCH", web, {"image": box.image(), "options": QUICK | {"drain": {"timeout": 1}}}),
        ("DELETE", f"{web}?drainTimeout=1", None),
    ):
        operation = box.start(method, path, body)
        assert "ledger-pdb" in box.wait(operation, "PAUSED")["statusMessage"]
        if kind == "karpenter":
            spec = box.kube.call("GET", f"{NODE_POOLS}/web")["spec"]
            assert spec["disruption"]["budgets"] == [{"nodes": "0"}]
            assert spec.get("limits") == ({"cpu": "0"} if method == "DELETE" else None)
        box.api("POST", f"{operation}/cancel", {"rollback": True})
        box.wait(operation, "CANCELLED")
        assert (box.machines(), ledger.fewest) == (before, 1)
        kinds.assert_tidy(box, web, 1)

    box.kube.clear()
    box.do("DELETE", web)
    assert (box.machines(), box.pool_stacks()) == ({}, [])
    assert [box.kube.call("GET", path)["items"] for path in (NODE_POOLS, NODE_CLASSES, NODE_CLAIMS)] == [[]] * 3


def test_a_managed_groups_health_shows_in_its_pool_and_eks_never_sets_its_size_while_it_has_nodes(box):
    web = box.create("web", 1, kind="managed", autoscaling=ELASTIC, labels={"team": "shop"})
    assert tags_of(box.group(web))["k8s.io/cluster-autoscaler/node-template/label/team"] == "shop"
    assert "DesiredSize" not in str(box.get(f"{web}/stack")["template"])
    assert box.api("PATCH", web, {"image": box.image(), "options": {"roll": False}})[0] == 422
    group = box.get(web)["autoScalingGroupName"]
    box.aws("autoscaling").set_desired_capacity(AutoScalingGroupName=group, DesiredCapacity=2)
    # EKS still believes in one node, and would refuse this minimum.
    box.do("PATCH", web, {"autoscaling": {"minSize": 2}})
    kinds.assert_tidy(box, web, 2)

    shop = box.kube.serve("shop", 4, 3, "web")
    operation = box.start("PATCH", web, {"autoscaling": {"minSize": 1, "maxSize": 1}})
    box.wait(operation)
    assert (shop.fewest, len(box.events(operation, "Drained"))) == (3, 1)
    assert node_group(box, web)["scalingConfig"] == {"minSize": 1, "maxSize": 1, "desiredSize": 1}
    kinds.assert_tidy(box, web, 1)

    box.fault("no-stock")
    box.aws("autoscaling").update_auto_scaling_group(AutoScalingGroupName=group, MaxSize=2, DesiredCapacity=2)
    found = until(lambda: (pool := box.get(web))["nodeGroup"]["status"] == "DEGRADED" and pool, "EKS to notice")
    assert [issue["code"] for issue in found["nodeGroup"]["issues"]] == ["AsgInstanceLaunchFailures"]
    assert (found["status"], "AsgInstanceLaunchFailures" in found["statusMessage"]) == ("READY", True)


def test_karpenter_leaves_drifted_nodes_and_its_pool_gives_up_named_nodes_but_has_no_size_to_set(box):
    web, image = kinds.create(box, "karpenter", "web", 1), box.image()
    before = box.machines()
    box.do("PATCH", web, {"image": image, "options": {"roll": False}})

    def drifted():
        [claim] = box.kube.call("GET", NODE_CLAIMS)["items"]
        return any((c["type"], c["status"]) == ("Drifted", "True") for c in claim["status"]["conditions"])

    until(drifted, "Karpenter to see the drift")
    box.kube.deploy("batch", 2, "web", cpu="1500m")  # its controller has gone round again when these have nodes
    assert sorted(node["outdated"] for node in box.get(f"{web}/nodes")["nodes"]) == [False, True]
    assert before.keys() < box.machines().keys()
    assert box.kube.call("GET", f"{NODE_POOLS}/web")["spec"]["template"]["spec"]["expireAfter"] == "Never"

    box.kube.clear()
    assert "karpenter.limits" in box.api("POST", f"{web}/scale", {"delta": 1})[1]["detail"]
    [first], [second] = before, box.machines().keys() - before.keys()
    box.do("POST", f"{web}/nodes/delete", {"nodes": [first]})
    assert list(box.machines()) == [second]
    box.do("POST", f"{web}/nodes/delete", {"nodes": [second], "replace": True})
    [third] = box.machines()
    assert third != second and box.get(f"{CLUSTER}/nodes/{third}")["nodePool"] == "web"
    kinds.assert_tidy(box, web, 1)


def test_a_karpenter_pool_moves_to_smaller_types_and_its_surge_node_has_the_label_of_a_custom_requirement(box):
    team = {"requirements": [{"key": "example.com/team", "operator": "In", "values": ["shop"]}]}
    web = kinds.create(box, "karpenter", "web", 1, instanceType="m5.xlarge", karpenter=kinds.UNCONSOLIDATED | team)
    shop = box.kube.serve("shop", 2, 1, "web", cpu="1500m")
    box.do("PATCH", web, {"instanceType": "m5.large", "options": QUICK})
    box.kube.await_ready("shop", 2)
    assert ({found["InstanceType"] for found in box.instances().values()}, shop.fewest) == ({"m5.large"}, 1)
    assert {node["metadata"]["labels"].get("example.com/team") for node in box.kube.nodes("web")} == {"shop"}
    for claim in box.kube.call("GET", NODE_CLAIMS)["items"]:
        assert "Drifted" not in [one["type"] for one in claim["status"]["conditions"] if one["status"] == "True"]


def test_the_last_pool_that_can_run_karpenter_stays_while_karpenter_has_nodes(box):
    system = box.create("system", 1)
    jobs = kinds.create(box, "karpenter", "jobs", 1)
    container = {"name": "controller", "image": "example.invalid/karpenter"}
    spec = {"containers": [container], "nodeSelector": {"poolkeeper.io/pool": "system"}}
    box.kube.create("pods", "karpenter", spec, labels={"app.kubernetes.io/name": "karpenter", "app": "karpenter"})
    box.kube.await_ready("karpenter", 1)
    status, problem = box.api("DELETE", system)
    assert (status, problem["code"]) == (409, "LastKarpenterHost")
    box.do("DELETE", jobs)
    assert box.api("DELETE", f"{system}?dryRun=true")[0] == 200


def test_a_node_pool_that_is_not_ours_is_left_alone(box):
    reference = {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "theirs"}
    theirs = {"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "jobs"}}
    box.kube.call(
        "POST", NODE_POOLS, theirs | {"spec": {"template": {"spec": {"nodeClassRef": reference, "requirements": []}}}}
    )
    status, problem = box.api("POST", POOLS, {"name": "jobs", "kind": "karpenter", "instanceType": "m5.large"})
    box.kube.call("DELETE", f"{NODE_POOLS}/jobs")
    assert (status, "not ours" in problem["detail"]) == (409, True)
