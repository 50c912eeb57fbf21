"""What a deployment's parameters allow beyond the defaults: others' roles and groups, and a document's rights."""

import json
from contextlib import closing
from pathlib import Path

import pytest
import yaml

from tests.e2e.test_nodes import SMALL, instance_of
from tests.e2e.test_workloads import ACCOUNTS, ROLE_ANNOTATION, document, plan, refusals, thing
from tests.support.box import CLUSTER, ENDED, POOLS, QUICK, running_box
from tests.support.firewall import faults_of_network
from tests.support.kube import Kube, is_ready
from tests.support.waiting import until

ALLOWED = {
    "AllowedNodeRoles": "arn:aws:iam::*:role/team/*,arn:aws:iam::*:role/*-node-group-*",
    "AllowedNodePolicies": "arn:aws:iam::*:policy/team/*",
    "ExtraNodeActions": "sqs:SendMessage",
    "AdoptableGroups": "eks-*,batch-*",
    "DocumentRights": "granted",
}
CNI = "/apis/apps/v1/namespaces/kube-system/daemonsets/aws-node"
THEIRS = "/v1/clusters/theirs"
FLOORS = {
    "coredns": 1,
    "ebs-csi-controller": 1,
    "metrics-server": 1,
    "cluster-autoscaler": 1,
    "aws-load-balancer-controller": 1,
}


@pytest.fixture(scope="module")
def shared_box(tmp_path_factory):
    with running_box(tmp_path_factory.mktemp("sandbox"), **ALLOWED) as box:
        yield box


def test_a_pool_is_launched_with_what_the_account_offers_and_the_deployment_allows(box):
    iam, ec2, zone = box.aws("iam"), box.aws("ec2"), f"{box.info['region']}a"
    trust = {"Effect": "Allow", "Principal": {"Service": "ec2.amazonaws.com"}, "Action": "sts:AssumeRole"}
    rights = {"Effect": "Allow", "Action": "sqs:SendMessage", "Resource": "*"}
    trust, rights = (json.dumps({"Version": "2012-10-17", "Statement": [one]}) for one in (trust, rights))
    role = iam.create_role(RoleName="mine", Path="/team/", AssumeRolePolicyDocument=trust)["Role"]["Arn"]
    policy = iam.create_policy(PolicyName="queue", Path="/team/", PolicyDocument=rights)["Policy"]["Arn"]
    missing = {
        "keyName": "ops",
        "placementGroup": "near",
        "capacityReservation": "cr-0123456789abcdef0",
        "nodeRoleArn": role,
    }
    status, problem = box.api("POST", POOLS, SMALL | missing | {"name": "mine"})
    assert (status, {found["field"] for found in problem["violations"]}) == (422, set(missing))

    profile = iam.create_instance_profile(InstanceProfileName="mine")["InstanceProfile"]["Arn"]
    iam.add_role_to_instance_profile(InstanceProfileName="mine", RoleName="mine")
    box.aws("eks").create_access_entry(clusterName="demo", principalArn=role, type="EC2_LINUX")
    ec2.create_key_pair(KeyName="ops", KeyType="ed25519")
    ec2.create_placement_group(GroupName="near", Strategy="cluster")
    reservation = ec2.create_capacity_reservation(
        InstanceType="t3.medium", InstancePlatform="Linux/UNIX", AvailabilityZone=zone, InstanceCount=1
    )["CapacityReservation"]["CapacityReservationId"]
    vpc = box.aws("eks").describe_cluster(name="demo")["cluster"]["resourcesVpcConfig"]["vpcId"]
    [targets] = box.aws("elbv2").create_target_group(
        Name="web", Protocol="TCP", Port=80, VpcId=vpc, TargetType="instance"
    )["TargetGroups"]
    at_once = [{"Key": "deregistration_delay.timeout_seconds", "Value": "0"}]
    box.aws("elbv2").modify_target_group_attributes(TargetGroupArn=targets["TargetGroupArn"], Attributes=at_once)
    [container] = box.kube.call("GET", CNI)["spec"]["template"]["spec"]["containers"]
    container["env"] = [{"name": "AWS_VPC_K8S_CNI_CUSTOM_NETWORK_CFG", "value": "true"}]
    box.kube.call("PATCH", CNI, {"spec": {"template": {"spec": {"containers": [container]}}}})

    common = {"size": 1, "availabilityZones": [zone]}
    mine = {"instanceType": "t3.medium", "keyName": "ops", "capacityReservation": reservation, "nodeRoleArn": role}
    mine |= {
        "targetGroupArns": [targets["TargetGroupArn"]],
        "additionalVolumes": [{"deviceName": "/dev/xvdf", "size": 9}],
    }
    fast = {"instanceType": "c5n.18xlarge", "efa": True, "placementGroup": "near", "nodePolicyArns": [policy]}
    box.do("POST", POOLS, {"nodePools": {"mine": common | mine, "fast": common | fast}})

    instance = instance_of(box, "mine")
    assert (instance["KeyName"], instance["IamInstanceProfile"]["Arn"]) == ("ops", profile)
    assert box.kube.nodes("mine")[0]["status"]["capacity"]["pods"] == "12"
    assert box.group(f"{POOLS}/mine")["TargetGroupARNs"] == mine["targetGroupArns"]
    instance = instance_of(box, "fast")
    assert instance["Placement"]["GroupName"] == "near"
    own = iam.get_instance_profile(InstanceProfileName=instance["IamInstanceProfile"]["Arn"].rpartition("/")[2])
    attached = iam.list_attached_role_policies(RoleName=own["InstanceProfile"]["Roles"][0]["RoleName"])
    assert policy in [found["PolicyArn"] for found in attached["AttachedPolicies"]]

    box.do("DELETE", f"{POOLS}/mine")
    assert role in box.aws("eks").list_access_entries(clusterName="demo")["accessEntries"]


def test_with_granted_rights_a_document_can_do_only_what_the_cluster_allows(box):
    for manifest in yaml.safe_load_all((Path(__file__).parents[2] / "templates/document-role.yaml").read_text()):
        box.kube.call("POST", f"/apis/{manifest['apiVersion']}/{manifest['kind'].lower()}s", manifest)
    assert "WorkloadBoundary" in refusals(box, document(serviceAccounts=ACCOUNTS[:1]))["serviceAccounts[0]"]
    theirs = ACCOUNTS[2] | {"namespace": "new"}
    body = document(serviceAccounts=[theirs], manifests=[thing("v1", "ConfigMap", "settings")])
    assert "Grant that to the group" in box.do("POST", f"{CLUSTER}/apply", body, expect="FAILED")["statusMessage"]
    marks = box.kube.call("GET", "/api/v1/namespaces/new/serviceaccounts/theirs")["metadata"]
    assert marks["annotations"] == {ROLE_ANNOTATION: theirs["roleArn"]}
    assert [blocker["code"] for blocker in plan(box, body)["blockers"]] == ["ManifestRefused"]


def test_a_typical_cluster_made_by_terraform_is_adopted_and_rolled_unattended_and_stays_one_network(box):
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
