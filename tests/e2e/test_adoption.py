"""Moving in from eksctl, and out again."""

import subprocess
import sys

from tests.support.box import CLUSTER, POOLS, QUICK, running_box
from tests.support.eksctl import history, run_eksctl

EKSCTLS_MANAGED = "arn:aws:iam::123456789012:role/eksctl-demo-nodegroup-mng-*"


def decommission_plan(box):
    return box.api("POST", f"{CLUSTER}/decommission?dryRun=true", {"confirm": "demo"})[1]["plan"]


def test_eksctls_groups_are_adopted_as_they_are_rolled_under_a_budget_and_released(tmp_path):
    with running_box(tmp_path, DecommissionClusters="true", AllowedNodeRoles=EKSCTLS_MANAGED) as box:
        eks = box.aws("eks")

        def adoptable():
            return {group["name"]: group for group in box.get(f"{CLUSTER}/adoptable")["groups"]}

        run_eksctl(box)
        watch = box.kube.serve("shop", 3, 2, None, nodeSelector={"team": "shop"})
        machines, untouched = box.machines(), history(box)
        found = {name: (group["origin"], group["kind"], group["size"]) for name, group in adoptable().items()}
        assert found == {"old": ("eksctl", "self-managed", 2), "mng": ("eksctl", "managed", 1)}

        old, mng = f"{POOLS}/web", f"{POOLS}/mng"
        status, dry = box.api("POST", f"{old}/adopt?dryRun=true", {"group": "old"})
        assert (status, box.get(POOLS)["nodePools"]) == (200, []), dry
        assert {"AmazonLinux2", "NotCarriedOver"} <= {warning["code"] for warning in dry["plan"]["warnings"]}
        box.do("POST", f"{old}/adopt?plan={dry['plan']['id']}", {"group": "old"})
        box.do("POST", f"{mng}/adopt")
        assert (box.api("POST", f"{POOLS}/twin/adopt", {"group": "old"})[0], adoptable()) == (422, {})
        pool = box.get(old)
        expected = {
            "imageFamily": "al2",
            "labels": {"alpha.eksctl.io/nodegroup-name": "old", "team": "shop"},
            "taints": [{"key": "slow", "value": "", "effect": "PreferNoSchedule"}],
            "tags": {"cost-centre": "42"},
            "volumeSize": 80,
            "metadataHopLimit": 2,
            "securityGroups": [],
            "readyNodes": 2,
        }
        assert {field: pool[field] for field in expected} == expected
        for path, count in ((old, 2), (mng, 1)):
            plan = box.plan(path, box.get(path))
            assert (plan["changes"], plan["nodesToReplace"]) == ([], 0)
            assert [node["outdated"] for node in box.get(f"{path}/nodes")["nodes"]] == [False] * count
            assert len(box.kube.nodes(path.rpartition("/")[2])) == count
        export = [sys.executable, "-m", "poolkeeper_client", "cluster", "export", "demo", "-o", "json"]
        exported = subprocess.run(export, env=box.environment, capture_output=True, check=True).stdout
        status, planned = box.api("POST", f"{CLUSTER}/plan", exported)
        assert (status, planned.get("plan", planned).get("changes"), box.machines()) == (200, [], machines), planned

        # An adopted group is resized where it is, and can be handed back as it was found.
        box.do("PATCH", mng, {"size": 2, "autoscaling": {"maxSize": 4}})
        assert len(box.kube.nodes("mng")) == 2
        sizes = eks.describe_nodegroup(clusterName="demo", nodegroupName="mng")["nodegroup"]["scalingConfig"]
        assert sizes == {"minSize": 1, "desiredSize": 2, "maxSize": 4}
        names = {"AutoScalingGroupNames": [box.get(mng)["autoScalingGroupName"]]}
        box.do("POST", f"{mng}/release")
        [group] = box.aws("autoscaling").describe_auto_scaling_groups(**names)["AutoScalingGroups"]
        assert (group["SuspendedProcesses"], box.kube.nodes("mng"), "poolkeeper" in str(group["Tags"])) == (
            [],
            [],
            False,
        )
        box.do("POST", f"{mng}/adopt")

        status, problem = box.api("PATCH", old, {"labels": {"team": "shop"}})
        assert (status, "Use imageFamily al2023" in problem["detail"]) == (422, True)
        # The deployment allows the managed group's role, and not this one's.
        status, problem = box.api("PATCH", old, {"imageFamily": "al2023"})
        lost = [violation["field"].split()[1] for violation in problem["violations"]]
        assert (status, problem["code"], lost) == (409, "WouldHarm", ["security", "role"]), problem
        accept = {"accept": ["NotCarriedOver"]}
        bad = {"imageFamily": "al2023", "image": box.image("never-joins"), "options": {"joinTimeout": 3} | accept}
        box.do("PATCH", old, bad, expect="FAILED")
        group, pool = box.group(old), box.get(old)
        assert (pool["imageFamily"], pool["status"], group["MinSize"], group["DesiredCapacity"]) == (
            "al2",
            "READY",
            2,
            2,
        )
        assert [process["ProcessName"] for process in group["SuspendedProcesses"]] == ["AZRebalance"]
        box.do("PATCH", old, {"imageFamily": "al2023", "options": QUICK | accept})
        box.do("PATCH", mng, {"instanceType": "c5.large", "options": QUICK})
        rolled = box.machines()
        assert "eksctl-demo-nodegroup-mng" in box.get(mng)["nodeRoleArn"]
        assert (len(rolled), rolled.keys() & machines.keys(), watch.fewest >= 2) == (4, set(), True)
        assert [("adopted" in box.get(path), box.get(path)["readyNodes"]) for path in (old, mng)] == [(False, 2)] * 2
        assert [group["size"] for group in adoptable().values()] == [0, 0]

        for path in (old, mng):
            box.do("POST", f"{path}/release")
        assert (box.get(POOLS)["nodePools"], box.machines(), history(box)) == ([], rolled, untouched)
        assert sorted(group["size"] for group in adoptable().values()) == [0, 0, 2, 2]
        assert [blocker["code"] for blocker in decommission_plan(box)["blockers"]] == ["RolesInUse"]
