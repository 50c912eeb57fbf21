"""The wiring of node repair and drift. Their rules are tested on the fakes."""

import pytest

from tests.support import kinds
from tests.support.box import CLUSTER
from tests.support.waiting import until

FIELDS = {"labels": {"team": "shop"}, "nodeRepair": {"enabled": True, "after": 1}}


def edit_launch_template(box, pool):
    name = box.get(pool)["autoScalingGroupName"]
    found = box.aws("ec2").describe_launch_template_versions(LaunchTemplateName=name, Versions=["$Latest"])
    data = found["LaunchTemplateVersions"][0]["LaunchTemplateData"] | {"InstanceType": "m5.xlarge"}
    made = box.aws("ec2").create_launch_template_version(LaunchTemplateName=name, LaunchTemplateData=data)
    version = {"LaunchTemplateName": name, "Version": str(made["LaunchTemplateVersion"]["VersionNumber"])}
    box.aws("autoscaling").update_auto_scaling_group(AutoScalingGroupName=name, LaunchTemplate=version)


def edit_node_group(box, pool):
    name = box.get(pool)["nodeGroup"]["name"]
    box.aws("eks").update_nodegroup_config(
        clusterName="demo", nodegroupName=name, labels={"addOrUpdateLabels": {"team": "other"}}
    )
    until(
        lambda: (
            box.aws("eks").describe_nodegroup(clusterName="demo", nodegroupName=name)["nodegroup"]["status"] == "ACTIVE"
        )
    )


def edit_node_pool(box, pool):
    patch = {"spec": {"template": {"metadata": {"labels": {"team": "other"}}}}}
    box.kube.call("PATCH", f"{kinds.NODE_POOLS}/web", patch)


def assert_drift_until_repaired(box, web, edit, actual):
    assert box.get(f"{CLUSTER}/drift") == {"drift": []}
    edit(box, web)
    drift = box.get(f"{web}/drift")["drift"]
    assert actual in [one.get("actual") for one in drift]
    assert box.api("POST", f"{web}/repair?dryRun=true")[1]["plan"]["drift"] == drift
    box.do("POST", f"{web}/repair")
    assert box.get(f"{CLUSTER}/drift") == {"drift": []}
    kinds.assert_tidy(box, web, 1)


def test_a_self_managed_pool_is_mended_of_drift_and_the_pod_of_a_silent_node_comes_back_with_its_volume(box):
    web = box.create("web", 1, **FIELDS)
    assert_drift_until_repaired(box, web, edit_launch_template, ["m5.xlarge"])

    template = {"metadata": {"labels": {"app": "db"}}, "spec": {"containers": [{"name": "db", "image": "db"}]}}
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    spec = {"selector": {"matchLabels": {"app": "db"}}, "template": template, "serviceName": "db", "replicas": 1}
    box.kube.create(
        "statefulsets", "db", spec | {"volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}]}
    )
    box.kube.await_ready("db", 1)
    [dead], [stuck] = box.machines(), box.kube.pods("db")
    box.fault("silent-node", instanceId=dead)
    until(lambda: stuck["metadata"]["uid"] not in [pod["metadata"]["uid"] for pod in box.kube.pods("db")], seconds=240)
    assert dead not in box.machines()
    box.kube.await_ready("db", 1)
    until(lambda: "operationId" not in box.get(web), "the repair to end")
    box.assert_tidy(web, 1)


@pytest.mark.parametrize(("kind", "edit"), [("managed", edit_node_group), ("karpenter", edit_node_pool)])
def test_a_pool_is_mended_of_drift_and_of_a_node_that_fails_its_status_checks(box, published, kind, edit):
    web = kinds.create(box, kind, "web", 1, **FIELDS)
    assert_drift_until_repaired(box, web, edit, "other")

    shop, [sick] = box.kube.serve("shop", 2, 1, "web"), box.machines()
    box.fault("impaired", instanceId=sick)
    until(lambda: sick not in box.machines(), "the sick node to end", seconds=240, lasting=True)
    [repair] = box.get(f"{CLUSTER}/operations?type=repair-nodes&node={sick}")["operations"]
    assert "fails EC2's status checks" in box.wait(f"{CLUSTER}/operations/{repair['id']}")["reason"]
    kinds.assert_tidy(box, web, 1)
    until(lambda: box.get(web)["health"] == "HEALTHY", "the pool to be healthy again")
    until(lambda: "DEGRADED" in [event["health"] for event in published("Node Pool Health Change")], "the event")
    assert shop.fewest >= 1
