"""Clusters as people have them: made by Terraform, and running the usual system workloads."""

from contextlib import closing

from tests.support.box import ENDED, QUICK, running_box
from tests.support.firewall import faults_of_network
from tests.support.kube import Kube, is_ready
from tests.support.waiting import until

THEIRS = "/v1/clusters/theirs"
FLOORS = {
    "coredns": 1,
    "ebs-csi-controller": 1,
    "metrics-server": 1,
    "cluster-autoscaler": 1,
    "aws-load-balancer-controller": 1,
}


def test_a_typical_cluster_made_by_terraform_is_adopted_and_rolled_unattended_and_stays_one_network(tmp_path):
    allowed = {"AdoptableGroups": "eks-*,batch-*", "AllowedNodeRoles": "arn:aws:iam::*:role/*-node-group-*"}
    with running_box(tmp_path, **allowed) as box:
        made = box.control("POST", "/clusters", {"name": "theirs", "madeBy": "terraform"})
        box.fault("typical-workloads", cluster="theirs")
        launched = {}

        def carry_out(method, path, body):
            def has_ended():
                for name, instance in box.instances().items():
                    launched.setdefault(name, {group["GroupId"] for group in instance["SecurityGroups"]})
                return box.get(operation)["status"] in (*ENDED, "PAUSED")

            operation = box.start(method, path, body)
            until(has_ended, f"{method} {path}", seconds=240, lasting=True)
            box.wait(operation)

        carry_out("PUT", THEIRS, {"region": box.info["region"]})
        groups = box.get(f"{THEIRS}/adoptable")["groups"]
        assert sorted((group["kind"], group["size"], group.get("obstacle")) for group in groups) == [
            ("managed", 2, None),
            ("self-managed", 1, None),
        ]
        with closing(Kube(box.info["kubectl"], made["kubeconfig"])) as kube:
            system = "/api/v1/namespaces/kube-system/pods?labelSelector=app.kubernetes.io/name"
            until(lambda: sum(map(is_ready, kube.call("GET", system)["items"])) == 9, "the system workloads")
            watches, old = {name: kube.watch_system_pods(name) for name in FLOORS}, box.machines().keys()
            for group in groups:
                pool = f"{THEIRS}/nodepools/{group['name'].partition('-')[0]}"
                carry_out("POST", f"{pool}/adopt", {"group": group["name"]})
                assert box.plan(pool, {"instanceType": "m6i.large"})["blockers"] == []
                carry_out("PATCH", pool, {"instanceType": "m6i.large", "options": QUICK})
            carry_out("POST", f"{THEIRS}/nodepools", {"name": "web", "size": 1, "instanceType": "m5.large"})
            assert [name for name, floor in FLOORS.items() if watches[name].fewest < floor] == []
            kube.clear()
        until(lambda: not old & box.machines().keys(), "the old nodes to go")
        assert (len(launched), faults_of_network(box, "theirs", launched)) == (7, [])

        own = box.aws("eks").describe_cluster(name="theirs")["cluster"]["resourcesVpcConfig"]["clusterSecurityGroupId"]
        assert faults_of_network(box, "theirs", launched | {"a node with EKS's own group": {own}})
