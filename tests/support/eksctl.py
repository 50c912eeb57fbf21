"""Node groups as eksctl makes them, for adoption."""

import base64
import gzip
import json

from tests.support.kube import is_ready
from tests.support.waiting import until

TRUST = {"Effect": "Allow", "Principal": {"Service": "ec2.amazonaws.com"}, "Action": "sts:AssumeRole"}
NODE_POLICIES = ("AmazonEKSWorkerNodePolicy", "AmazonEC2ContainerRegistryPullOnly", "AmazonEKS_CNI_Policy")
ROLE = {
    "Type": "AWS::IAM::Role",
    "Properties": {
        "AssumeRolePolicyDocument": {"Version": "2012-10-17", "Statement": [TRUST]},
        "ManagedPolicyArns": [f"arn:aws:iam::aws:policy/{name}" for name in NODE_POLICIES],
    },
}
ROLE_ARN = {"Fn::GetAtt": ["NodeInstanceRole", "Arn"]}
TEMPLATE = {"Ref": "LaunchTemplate"}
DISK = {"DeviceName": "/dev/xvda", "Ebs": {"VolumeSize": 80, "VolumeType": "gp3", "Iops": 3000, "Throughput": 125}}
DATA = {"BlockDeviceMappings": [DISK], "MetadataOptions": {"HttpTokens": "required", "HttpPutResponseHopLimit": 2}}
STACKS = {name: f"eksctl-demo-nodegroup-{name}" for name in ("old", "mng")}


def tag_list(tags, **extra):
    return [{"Key": key, "Value": value, **extra} for key, value in sorted(tags.items())]


def resource(kind, **properties):
    return {"Type": f"AWS::{kind}", "Properties": properties}


def self_managed(box, plane, subnets):
    parameter = "/aws/service/eks/optimized-ami/1.32/amazon-linux-2/recommended/image_id"
    flags = "--node-labels=alpha.eksctl.io/nodegroup-name=old,team=shop --register-with-taints=slow=:PreferNoSchedule"
    script = f"#!/bin/bash\n/etc/eks/bootstrap.sh demo --kubelet-extra-args '{flags}'\n"
    data = DATA | {
        "ImageId": box.aws("ssm").get_parameter(Name=parameter)["Parameter"]["Value"],
        "InstanceType": "m5.large",
        "IamInstanceProfile": {"Arn": {"Fn::GetAtt": ["NodeInstanceProfile", "Arn"]}},
        "NetworkInterfaces": [{"DeviceIndex": 0, "Groups": [plane["clusterSecurityGroupId"], {"Ref": "SG"}]}],
        "UserData": base64.b64encode(gzip.compress(script.encode())).decode(),
    }
    owned = {"kubernetes.io/cluster/demo": "owned"}
    group = resource(
        "AutoScaling::AutoScalingGroup",
        MinSize="2",
        MaxSize="2",
        VPCZoneIdentifier=subnets,
        LaunchTemplate={
            "LaunchTemplateId": TEMPLATE,
            "Version": {"Fn::GetAtt": ["LaunchTemplate", "LatestVersionNumber"]},
        },
        Tags=tag_list(owned | {"Name": "demo-old-Node", "cost-centre": "42"}, PropagateAtLaunch=True),
    )
    return {
        "NodeInstanceProfile": resource("IAM::InstanceProfile", Roles=[{"Ref": "NodeInstanceRole"}]),
        "AccessEntry": resource("EKS::AccessEntry", ClusterName="demo", PrincipalArn=ROLE_ARN, Type="EC2_LINUX"),
        "SG": resource("EC2::SecurityGroup", GroupDescription="Nodes", VpcId=plane["vpcId"], Tags=tag_list(owned)),
        "LaunchTemplate": resource("EC2::LaunchTemplate", LaunchTemplateData=data),
        "NodeGroup": group | {"DependsOn": "AccessEntry"},
    }


def managed(subnets):
    group = resource(
        "EKS::Nodegroup",
        ClusterName="demo",
        NodegroupName="mng",
        NodeRole=ROLE_ARN,
        Subnets=subnets,
        AmiType="AL2023_x86_64_STANDARD",
        InstanceTypes=["m5.large"],
        LaunchTemplate={"Id": TEMPLATE},
        ScalingConfig={"MinSize": 1, "DesiredSize": 1, "MaxSize": 3},
        Labels={"alpha.eksctl.io/nodegroup-name": "mng", "team": "shop"},
    )
    return {"LaunchTemplate": resource("EC2::LaunchTemplate", LaunchTemplateData=DATA), "ManagedNodeGroup": group}


def history(box):
    return [box.aws("cloudformation").describe_stack_events(StackName=name)["StackEvents"] for name in STACKS.values()]


def run_eksctl(box):
    stacks = box.aws("cloudformation")
    plane = box.aws("eks").describe_cluster(name="demo")["cluster"]["resourcesVpcConfig"]
    subnets = plane["subnetIds"][:1]
    legacy = {"eksctl.cluster.k8s.io/v1alpha1/cluster-name": "demo", "eksctl.io/v1alpha2/nodegroup-name": "old"}
    current = {"cluster-name": "demo", "nodegroup-name": "mng", "nodegroup-type": "managed"}
    made = {
        "old": (self_managed(box, plane, subnets), legacy),
        "mng": (managed(subnets), {f"alpha.eksctl.io/{key}": value for key, value in current.items()}),
    }
    for name, (resources, tags) in made.items():
        body = json.dumps({"Resources": {"NodeInstanceRole": ROLE, **resources}})
        stacks.create_stack(
            StackName=STACKS[name], TemplateBody=body, Tags=tag_list(tags), Capabilities=["CAPABILITY_IAM"]
        )

    def statuses():
        return {stacks.describe_stacks(StackName=name)["Stacks"][0]["StackStatus"] for name in STACKS.values()}

    until(lambda: "CREATE_IN_PROGRESS" not in statuses(), "the stacks", seconds=240)
    assert statuses() == {"CREATE_COMPLETE"}, history(box)
    until(lambda: sum(map(is_ready, box.kube.call("GET", "/api/v1/nodes")["items"])) == 3, "their nodes")
