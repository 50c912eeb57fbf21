"""A cluster's whole life from a document, and whatever else ends in a decommission."""

import json
from contextlib import closing
from pathlib import Path

import pytest

from poolkeeper.domain.names import cluster_stack_name
from tests.support.box import QUICK, running_box
from tests.support.eksctl import STACKS, run_eksctl
from tests.support.kube import Kube
from tests.support.waiting import until

NAME, REGION = "life", "us-east-1"
CLUSTER = f"/v1/clusters/{NAME}"
DEMO, DRIVER = "/v1/clusters/demo", "aws-ebs-csi-driver"
OWNED = {"Key": f"kubernetes.io/cluster/{NAME}", "Value": "owned"}


@pytest.fixture(scope="module")
def shared_box(tmp_path_factory):
    allowed = {"DecommissionClusters": "true", "WorkloadBoundary": "workloads"}
    with running_box(tmp_path_factory.mktemp("sandbox"), **allowed) as box:
        yield box


@pytest.fixture
def registered_again(box):
    """A decommission leaves cluster demo in EKS, because Poolkeeper did not create it."""
    yield
    box.do("PUT", DEMO, {"region": REGION})


def inventory(box):
    ec2, elb = box.aws("ec2"), box.aws("elbv2")
    stacks = box.aws("cloudformation").describe_stacks()["Stacks"]
    return {
        "stacks": {stack["StackName"] for stack in stacks},
        "clusters": set(box.aws("eks").list_clusters()["clusters"]),
        "roles": {role["RoleName"] for role in box.aws("iam").list_roles()["Roles"]},
        "buckets": {bucket["Name"] for bucket in box.aws("s3").list_buckets()["Buckets"]},
        "vpcs": {vpc["VpcId"] for vpc in ec2.describe_vpcs()["Vpcs"]},
        "groups": {group["GroupId"] for group in ec2.describe_security_groups()["SecurityGroups"]},
        "addresses": {address["AllocationId"] for address in ec2.describe_addresses()["Addresses"]},
        "volumes": {volume["VolumeId"] for volume in ec2.describe_volumes()["Volumes"]},
        "balancers": {each["LoadBalancerArn"] for each in elb.describe_load_balancers()["LoadBalancers"]},
        "machines": set(box.machines()),
    }


def addons(box):
    eks = box.aws("eks")
    names = eks.list_addons(clusterName=NAME)["addons"]
    return {name: eks.describe_addon(clusterName=NAME, addonName=name)["addon"]["addonVersion"] for name in names}


def version_and_logging(box):
    cluster = box.aws("eks").describe_cluster(name=NAME)["cluster"]
    return cluster["version"], cluster["logging"]["clusterLogging"][0]["types"]


def install_with_role(box, addon, role):
    eks, arn = box.aws("eks"), f"arn:aws:iam::123456789012:role/{role}"
    eks.create_addon(clusterName=NAME, addonName=addon, serviceAccountRoleArn=arn)
    until(lambda: eks.describe_addon(clusterName=NAME, addonName=addon)["addon"]["status"] == "ACTIVE", addon)
    return arn


def new_stack(box, name, resources, tags, ending="CREATE_COMPLETE", **more):
    stacks = box.aws("cloudformation")
    stacks.create_stack(
        StackName=name,
        TemplateBody=json.dumps({"Resources": resources}),
        Tags=[{"Key": key, "Value": value} for key, value in tags.items()],
        Capabilities=["CAPABILITY_IAM"],
        **more,
    )
    until(lambda: stacks.describe_stacks(StackName=name)["Stacks"][0]["StackStatus"] == ending, name)
    return {
        each["LogicalResourceId"]: each.get("PhysicalResourceId")
        for each in stacks.describe_stack_resources(StackName=name)["StackResources"]
    }


def new_volume(box):
    tags = [{"ResourceType": "volume", "Tags": [OWNED]}]
    return box.aws("ec2").create_volume(Size=1, AvailabilityZone=f"{REGION}a", TagSpecifications=tags)["VolumeId"]


def leave_what_controllers_leave(box, kube, network):
    ec2 = box.aws("ec2")
    service = {"metadata": {"name": "front"}, "spec": {"type": "LoadBalancer", "ports": [{"port": 80}]}}
    kube.call("POST", "/api/v1/namespaces/default/services", service)
    group = ec2.create_security_group(GroupName="k8s-elb-1", Description="Front", VpcId=network["vpcId"])["GroupId"]
    ec2.create_tags(Resources=[group], Tags=[OWNED])
    rule = {"IpProtocol": "tcp", "FromPort": 80, "ToPort": 80, "UserIdGroupPairs": [{"GroupId": group}]}
    ec2.authorize_security_group_ingress(GroupId=network["clusterSecurityGroupId"], IpPermissions=[rule])
    source = {"Key": "kubernetes.io/service-name", "Value": "default/front"}
    box.aws("elbv2").create_load_balancer(Name="front", Subnets=network["subnetIds"][-2:], Tags=[OWNED, source])
    leaked = ec2.create_network_interface(SubnetId=network["subnetIds"][0], Groups=[network["clusterSecurityGroupId"]])
    made_for = {"Key": "node.k8s.amazonaws.com/instance_id", "Value": "i-0123456789abcdef0"}
    ec2.create_tags(Resources=[leaked["NetworkInterface"]["NetworkInterfaceId"]], Tags=[made_for])
    volumes = {policy: new_volume(box) for policy in ("Delete", "Retain")}
    for policy, volume in volumes.items():
        spec = {
            "capacity": {"storage": "1Gi"},
            "accessModes": ["ReadWriteOnce"],
            "persistentVolumeReclaimPolicy": policy,
        }
        spec["csi"] = {"driver": "ebs.csi.aws.com", "volumeHandle": volume}
        kube.call("POST", "/api/v1/persistentvolumes", {"metadata": {"name": volume}, "spec": spec})
    return volumes.values()


def leave_an_eksctl_node_group(box, subnet):
    """With one node. The stack and its group have one name."""
    name = f"eksctl-{NAME}-nodegroup-old"
    launch = {"LaunchTemplateData": {"ImageId": box.image(), "InstanceType": "m5.large"}}
    group = {"AutoScalingGroupName": name, "MinSize": "0", "MaxSize": "1", "DesiredCapacity": "1"}
    group |= {"VPCZoneIdentifier": [subnet], "LaunchTemplate": {"LaunchTemplateId": {"Ref": "Launch"}, "Version": "1"}}
    resources = {
        "Launch": {"Type": "AWS::EC2::LaunchTemplate", "Properties": launch},
        "NodeGroup": {"Type": "AWS::AutoScaling::AutoScalingGroup", "Properties": group},
    }
    tags = {"alpha.eksctl.io/cluster-name": NAME, "alpha.eksctl.io/nodegroup-name": "old"}
    new_stack(box, name, resources, tags, EnableTerminationProtection=True)
    return name


def test_a_cluster_is_made_changed_upgraded_and_decommissioned_and_nothing_is_left(box):
    before, eks = inventory(box), box.aws("eks")
    pools = {"web": {"instanceType": "m5.large", "size": 1}}
    document = {"name": NAME, "region": REGION, "version": "1.34", "controlPlane": {}, "nodePools": pools}

    def refusal(method, path, body):
        status, problem = box.api(method, path, body)
        assert status == 422, problem
        return {violation["field"] for violation in problem["violations"]}

    def plan(method, path, body):
        status, reply = box.api(method, f"{path}?dryRun=true", body)
        assert status == 200, reply
        return reply["plan"]

    slips = {"instanceType": "m5.enormous", "size": 1, "availabilityZones": [f"{REGION}f"], "labels": {"a": "b c"}}
    assert refusal("POST", f"{CLUSTER}/apply", document | {"nodePools": {"x": slips}}) == {
        f"nodePools.x.{field}" for field in ("instanceType", "availabilityZones", "labels.a")
    }
    box.do("POST", f"{CLUSTER}/apply", document)
    assert addons(box).keys() == {"vpc-cni", "kube-proxy", "coredns"}
    assert plan("POST", f"{CLUSTER}/apply", document)["changes"] == []

    pinned = addons(box)["coredns"].replace(".0-", ".1-")
    document |= {
        "controlPlane": {"logging": ["audit"], "vpc": {"natGateways": "per-zone"}},
        "addons": {"coredns": pinned},
    }
    box.do("POST", f"{CLUSTER}/apply", document)
    cluster, old_addons = eks.describe_cluster(name=NAME)["cluster"], addons(box)
    assert (cluster["logging"]["clusterLogging"][0]["types"], old_addons["coredns"]) == (["audit"], pinned)
    assert len(inventory(box)["addresses"] - before["addresses"]) == 3
    shrunk = document | {"controlPlane": {"vpc": {"cidr": "10.1.0.0/16"}}}
    assert refusal("POST", f"{CLUSTER}/apply", shrunk) == {"controlPlane.vpc.cidr", "controlPlane.vpc.natGateways"}

    demo = Path(box.info["clusters"]["demo"]["kubeconfig"])
    kubeconfig = demo.parent.with_name(demo.parent.name.replace("demo", NAME)) / demo.name
    with closing(Kube(box.info["kubectl"], kubeconfig)) as kube:
        shop, upgrade = kube.serve("shop", 2, 1, "web"), {"version": "1.35", "options": QUICK}
        assert [refusal("PATCH", CLUSTER, {"version": wrong}) for wrong in ("1.33", "1.36")] == [{"version"}] * 2
        install_with_role(box, "aws-ebs-csi-driver", "unheard-of")
        assert [blocker["code"] for blocker in plan("PATCH", CLUSTER, upgrade)["blockers"]] == ["AddonRoleNotAllowed"]
        driver = {"clusterName": NAME, "addonName": "aws-ebs-csi-driver"}
        eks.delete_addon(**driver)
        role = install_with_role(box, "aws-ebs-csi-driver", "AmazonEKS_EBS_CSI_DriverRole")
        old_addons = addons(box)
        box.fault("upgrade-insight")
        assert [blocker["code"] for blocker in plan("PATCH", CLUSTER, upgrade)["blockers"]] == ["UpgradeInsight"]
        assert "Deprecated API" in box.do("PATCH", CLUSTER, upgrade, expect="FAILED")["statusMessage"]
        box.do("PATCH", CLUSTER, upgrade | {"force": True})
        assert [node["status"]["nodeInfo"]["kubeletVersion"][:5] for node in kube.nodes("web")] == ["v1.35"]
        assert (box.get(CLUSTER)["version"], shop.fewest >= 1) == ("1.35", True)
        assert {name for name, version in addons(box).items() if version == old_addons[name]} == {"coredns"}
        assert eks.describe_addon(**driver)["addon"]["serviceAccountRoleArn"] == role
        assert plan("PATCH", CLUSTER, upgrade)["changes"] == []

        # The stack's template still has the first version, and AWS does not object to that here.
        settings = document["controlPlane"] | {"logging": ["api"], "tags": {"team": "shop"}}
        box.do("POST", f"{CLUSTER}/apply", document | {"version": "1.35", "controlPlane": settings})
        assert version_and_logging(box) == ("1.35", ["api"])
        volume, retained = leave_what_controllers_leave(box, kube, cluster["resourcesVpcConfig"])
        kube.clear()

    asked = {"confirm": NAME, "removeVolumes": True}
    foreign = leave_an_eksctl_node_group(box, cluster["resourcesVpcConfig"]["subnetIds"][0])
    assert "ForeignNodes" in [blocker["code"] for blocker in plan("POST", f"{CLUSTER}/decommission", asked)["blockers"]]
    box.aws("autoscaling").set_desired_capacity(AutoScalingGroupName=foreign, DesiredCapacity=0)
    until(lambda: len(box.machines()) == len(before["machines"]) + 1, "eksctl's node to go")
    listed = " ".join(str(change.get("from")) for change in plan("POST", f"{CLUSTER}/decommission", asked)["changes"])
    assert all(
        thing in listed for thing in (volume, foreign, "Service/default/front", cluster["resourcesVpcConfig"]["vpcId"])
    )
    assert listed.count("volume vol-") == 1, "the nodes' own volumes go with them"
    decommission = box.start("POST", f"{CLUSTER}/decommission", asked)
    unlisted = new_volume(box)
    assert unlisted in box.wait(decommission, expect="FAILED")["statusMessage"]
    before["volumes"] |= {unlisted, retained}
    assert inventory(box) == before

    box.do("POST", f"{CLUSTER}/decommission", asked)
    assert (inventory(box), box.api("GET", CLUSTER)[0]) == (before, 404)


def give_the_role_of_the_last_release(box, name):
    stacks, only = box.aws("cloudformation"), "arn:aws:iam::aws:policy/AmazonEKSClusterPolicy"
    template = stacks.get_template(StackName=name)["TemplateBody"]
    template["Resources"]["ClusterRole"]["Properties"] |= {"ManagedPolicyArns": [only], "PermissionsBoundary": only}
    stacks.update_stack(StackName=name, TemplateBody=json.dumps(template), Capabilities=["CAPABILITY_IAM"])
    until(lambda: stacks.describe_stacks(StackName=name)["Stacks"][0]["StackStatus"] == "UPDATE_COMPLETE", "the role")


def test_a_control_plane_gets_past_a_failed_first_stack_an_old_role_a_stale_version_and_a_late_load_balancer(box):
    before, eks = inventory(box), box.aws("eks")
    subnets = eks.describe_cluster(name="demo")["cluster"]["resourcesVpcConfig"]["subnetIds"]
    cluster = {"Name": NAME, "Version": "1.35", "RoleArn": "arn:aws:iam::123456789012:role/gone"}
    doomed = {"VpcId": "vpc-00000000", "CidrBlock": "10.9.0.0/24", "AvailabilityZone": f"{REGION}a"}
    resources = {
        "Cluster": {
            "Type": "AWS::EKS::Cluster",
            "Properties": cluster | {"ResourcesVpcConfig": {"SubnetIds": subnets}},
        },
        "Subnet": {"Type": "AWS::EC2::Subnet", "Properties": doomed, "DependsOn": "Cluster"},
    }
    stem, _, unique = cluster_stack_name(box.info["stackName"], NAME, NAME).rpartition("-")
    new_stack(
        box, f"{stem}-eks-{unique}", resources, {"poolkeeper.io/cluster": NAME}, "CREATE_FAILED", DisableRollback=True
    )

    document = {"name": NAME, "region": REGION, "version": "1.34", "controlPlane": {"subnetIds": subnets}}
    box.do("POST", f"{CLUSTER}/apply", document)
    assert (eks.describe_cluster(name=NAME)["cluster"]["version"], len(addons(box))) == ("1.34", 3)

    give_the_role_of_the_last_release(box, f"{stem}-eks-{unique}")
    changes = box.api("POST", f"{CLUSTER}/apply?dryRun=true", document)[1]["plan"]["changes"]
    assert "controlPlane.role" in [change["field"] for change in changes]

    # After the upgrade, AWS objects to the first version, which the stack's template still has.
    box.do("PATCH", CLUSTER, {"version": "1.35"})
    box.fault("stale-cluster-version")
    settings = {"subnetIds": subnets, "logging": ["audit"], "tags": {"team": "shop"}}
    box.do("POST", f"{CLUSTER}/apply", document | {"version": "1.35", "controlPlane": settings})
    assert version_and_logging(box) == ("1.35", ["audit"])
    role = eks.describe_cluster(name=NAME)["cluster"]["roleArn"].rpartition("/")[2]
    attached = box.aws("iam").list_attached_role_policies(RoleName=role)["AttachedPolicies"]
    assert "AmazonEKSVPCResourceController" in [policy["PolicyName"] for policy in attached]

    # While the plan's one step before the identity is held up, a controller makes a load balancer.
    empty = {"Group": {"Type": "AWS::EC2::SecurityGroup", "Properties": {"GroupDescription": "Nodes"}}}
    tags = {"alpha.eksctl.io/cluster-name": NAME, "alpha.eksctl.io/nodegroup-name": "empty"}
    new_stack(box, f"eksctl-{NAME}-nodegroup-empty", empty, tags)
    box.fault("slow-stacks", seconds=5)
    decommission = box.start("POST", f"{CLUSTER}/decommission", {"confirm": NAME})
    box.aws("elbv2").create_load_balancer(Name="late", Subnets=subnets[:2], Tags=[OWNED])
    assert "/late/" in box.wait(decommission, expect="FAILED")["statusMessage"]
    box.control("DELETE", "/faults")
    box.do("POST", f"{CLUSTER}/decommission", {"confirm": NAME})
    assert inventory(box) == before


def test_a_decommission_spares_a_stack_whose_role_is_in_use_and_one_that_is_only_named_like_eksctls(box):
    ec2, ours = box.aws("ec2"), {"alpha.eksctl.io/cluster-name": "demo"}
    trust = {"Effect": "Allow", "Principal": {"Service": "ec2.amazonaws.com"}, "Action": "sts:AssumeRole"}
    role = {"Role": {"Type": "AWS::IAM::Role", "Properties": {"AssumeRolePolicyDocument": {"Statement": [trust]}}}}
    profile = {"Profile": {"Type": "AWS::IAM::InstanceProfile", "Properties": {"Roles": [{"Ref": "Role"}]}}}
    lender, names = "eksctl-demo-nodegroup-lender", ("EKS-demo-VPC", "EKS-demo-ServiceRole")
    lent = new_stack(box, lender, role | profile, ours | {"alpha.eksctl.io/nodegroup-name": "lender"})
    new_stack(box, names[0], role, {})
    deprecated = new_stack(box, names[1], role, ours)
    subnet = ec2.describe_subnets()["Subnets"][0]["SubnetId"]
    launch = {"ImageId": box.image(), "InstanceType": "m5.large", "SubnetId": subnet, "MinCount": 1, "MaxCount": 1}
    borrower = ec2.run_instances(**launch, IamInstanceProfile={"Name": lent["Profile"]})["Instances"][0]["InstanceId"]

    def dry_run():
        plan = box.api("POST", "/v1/clusters/demo/decommission?dryRun=true", {"confirm": "demo"})[1]["plan"]
        going = [change["from"] for change in plan["changes"] if change["field"] == "eksctl-stacks"]
        return going, {warning["code"]: warning["message"] for warning in plan["warnings"]}

    going, warnings = dry_run()
    assert (going, borrower in warnings["ForeignNodes"], names[1] in warnings["StacksKept"]) == ([], True, True)
    ec2.terminate_instances(InstanceIds=[borrower])
    going, _ = dry_run()
    assert [thing for thing in going if thing.startswith("stack ")] == [f"stack {lender}", f"stack {names[1]}"]
    assert f"AWS::IAM::Role {deprecated['Role']}" in going
    for name in (lender, *names):
        box.aws("cloudformation").delete_stack(StackName=name)
    until(lambda: not inventory(box)["stacks"] & {lender, *names}, "the stacks to go")


@pytest.mark.usefixtures("registered_again")
def test_a_decommission_takes_eksctls_stacks_only_once_their_groups_are_adopted(box):
    run_eksctl(box)

    def going():
        plan = box.api("POST", f"{DEMO}/decommission?dryRun=true", {"confirm": "demo"})[1]["plan"]
        things = [str(change.get("from")) for change in plan["changes"]]
        return {name for name, stack in STACKS.items() if f"stack {stack}" in things}

    assert going() == set()
    for name in STACKS:
        box.do("POST", f"{DEMO}/nodepools/{name}/adopt")
    assert going() == STACKS.keys()
    box.do("POST", f"{DEMO}/decommission", {"confirm": "demo"})
    left = [stack["StackName"] for stack in box.aws("cloudformation").describe_stacks()["Stacks"]]
    groups = box.aws("autoscaling").describe_auto_scaling_groups()["AutoScalingGroups"]
    assert (left, groups, box.machines()) == ([box.info["stackName"]], [], {})
    assert box.aws("eks").describe_cluster(name="demo")["cluster"]["status"] == "ACTIVE"


@pytest.mark.usefixtures("registered_again")
def test_an_addon_that_calls_aws_gets_a_role_and_the_apply_waits_for_its_health(box):
    eks, iam = box.aws("eks"), box.aws("iam")

    def addon(name):
        return eks.describe_addon(clusterName="demo", addonName=name)["addon"]

    def made_roles():
        return [role["RoleName"] for role in iam.list_roles()["Roles"] if "poolkeeper-workload" in role["RoleName"]]

    asked = {DRIVER: {"rights": "elsewhere"}, "coredns": {"configuration": {"replicaCount": 3}}}
    document = {"name": "demo", "addons": asked, "nodePools": {"web": {"instanceType": "m5.large", "size": 1}}}
    apply, coredns = (
        box.start("POST", f"{DEMO}/apply", document),
        "/apis/apps/v1/namespaces/kube-system/deployments/coredns",
    )

    def last_task_says():
        children = box.get(apply).get("children")
        return box.get(f"{DEMO}/operations/{children[-1]['id']}")["statusMessage"] if children else ""

    until(lambda: last_task_says() == f"Waiting for add-ons {DRIVER} to be healthy", seconds=240, lasting=True)
    box.api("POST", f"{apply}/cancel")
    box.wait(apply, "CANCELLED")
    assert (addon(DRIVER)["status"], box.kube.call("GET", coredns)["status"]["readyReplicas"]) == ("DEGRADED", 3)

    asked[DRIVER] = {"rights": "recommended"}
    box.fault("slow-stacks", seconds=0)  # The role's stack is then complete before its task begins to wait.
    box.do("POST", f"{DEMO}/apply", document)
    [role] = made_roles()
    [policy] = iam.list_attached_role_policies(RoleName=role)["AttachedPolicies"]
    assert (policy["PolicyName"], addon(DRIVER)["status"]) == ("AmazonEBSCSIDriverPolicy", "ACTIVE")
    assert box.get(DEMO)["addons"][DRIVER] == {"version": "default", "rights": "recommended"}
    assert box.api("POST", f"{DEMO}/plan", document)[1]["plan"]["changes"] == []

    asked["coredns"] = {"configuration": {"replicaCount": "many"}}
    assert "schema validation" in box.do("POST", f"{DEMO}/apply", document, expect="FAILED")["statusMessage"]
    box.do("POST", f"{DEMO}/decommission", {"confirm": "demo"})
    assert made_roles() == []
