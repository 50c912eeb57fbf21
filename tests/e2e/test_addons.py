"""Add-ons with rights and configuration values, and a manifest beside them."""

from tests.support.box import CLUSTER, running_box

APPLY, DRIVER = f"{CLUSTER}/apply", "aws-ebs-csi-driver"
DEPLOYMENTS = "/apis/apps/v1/namespaces/kube-system/deployments"


def test_an_addon_that_calls_aws_gets_a_role_and_the_apply_waits_for_its_health(tmp_path):
    with running_box(tmp_path, WorkloadBoundary="workloads", DecommissionClusters="true") as box:
        eks, iam = box.aws("eks"), box.aws("iam")

        def addon(name):
            return eks.describe_addon(clusterName="demo", addonName=name)["addon"]

        def made_roles():
            return [role["RoleName"] for role in iam.list_roles()["Roles"] if "poolkeeper-workload" in role["RoleName"]]

        addons = {DRIVER: {"rights": "elsewhere"}, "coredns": {"configuration": {"replicaCount": 3}}}
        document = {"name": "demo", "addons": addons, "nodePools": {"web": {"instanceType": "m5.large", "size": 1}}}
        assert f"Add-on {DRIVER} is DEGRADED" in box.do("POST", APPLY, document, expect="FAILED")["statusMessage"]
        assert box.kube.call("GET", f"{DEPLOYMENTS}/coredns")["status"]["readyReplicas"] == 3

        addons[DRIVER] = {"rights": "recommended"}
        box.do("POST", APPLY, document)
        [role] = made_roles()
        [policy] = iam.list_attached_role_policies(RoleName=role)["AttachedPolicies"]
        assert (policy["PolicyName"], addon(DRIVER)["status"]) == ("AmazonEBSCSIDriverPolicy", "ACTIVE")
        assert box.get(CLUSTER)["addons"][DRIVER] == {"version": "default", "rights": "recommended"}
        assert box.api("POST", f"{CLUSTER}/plan", document)[1]["plan"]["changes"] == []

        addons["coredns"] = {"configuration": {"replicaCount": "many"}}
        assert "schema validation" in box.do("POST", APPLY, document, expect="FAILED")["statusMessage"]
        box.do("POST", f"{CLUSTER}/decommission", {"confirm": "demo"})
        assert made_roles() == []
