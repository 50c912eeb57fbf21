"""Gives a cluster the security groups and node groups that terraform-aws-modules/eks makes at its defaults."""

import base64
import json
import time
from collections.abc import Callable
from typing import Any

from moto.eks.models import eks_backends
from moto.iam.models import iam_backends

from poolkeeper_sandbox.clusters.eks.access import ClusterId
from poolkeeper_sandbox.compute.calls import Document, tag_list
from poolkeeper_sandbox.compute.resources.iam import load_if_aws_managed

NODES = 3
_NODE_POLICIES = ("AmazonEKSWorkerNodePolicy", "AmazonEC2ContainerRegistryReadOnly", "AmazonEKS_CNI_Policy")
_BETWEEN_NODES = (("tcp", 53, 53), ("udp", 53, 53), ("tcp", 1025, 65535))
# The kubelet, and the usual ports of webhooks.
_FROM_THE_API = (443, 4443, 6443, 8443, 9443, 10250)


class TerraformModule:
    """Its nodes do not have EKS's own security group. Each name ends in a timestamp, and there is no stack."""

    def __init__(self, cluster: ClusterId, client: Callable[[str], Any]) -> None:
        self._id = cluster
        self._ec2, self._eks, self._iam, self._ssm, self._groups = map(
            client, ("ec2", "eks", "iam", "ssm", "autoscaling")
        )
        self._plane = self._eks.describe_cluster(name=cluster.name)["cluster"]
        self._subnets = self._plane["resourcesVpcConfig"]["subnetIds"][:2]
        self._suffix = time.strftime("%Y%m%d%H%M%S", time.gmtime()) + "000000000001"
        self._owned = {f"kubernetes.io/cluster/{cluster.name}": "owned"}

    def apply(self) -> None:
        node_group = self._security_groups()
        self._managed_group("general", node_group)
        self._self_managed_group("batch", node_group)

    def _security_groups(self) -> str:
        api, nodes = self._security_group("cluster", {}), self._security_group("node", self._owned)
        self._admit(api, nodes, "tcp", 443, 443)
        for protocol, low, high in _BETWEEN_NODES:
            self._admit(nodes, nodes, protocol, low, high)
        for port in _FROM_THE_API:
            self._admit(nodes, api, "tcp", port, port)
        record = eks_backends[self._id.account][self._id.region].describe_cluster(self._id.name)
        record.resources_vpc_config["securityGroupIds"] = [api]
        return nodes

    def _security_group(self, part: str, tags: dict[str, str]) -> str:
        name, vpc = f"{self._id.name}-{part}", self._plane["resourcesVpcConfig"]["vpcId"]
        made = self._ec2.create_security_group(GroupName=f"{name}-{self._suffix}", Description=name, VpcId=vpc)
        self._ec2.create_tags(Resources=[made["GroupId"]], Tags=tag_list(tags | {"Name": name}))
        return str(made["GroupId"])

    def _admit(self, group: str, source: str, protocol: str, low: int, high: int) -> None:
        rule = {"IpProtocol": protocol, "FromPort": low, "ToPort": high, "UserIdGroupPairs": [{"GroupId": source}]}
        self._ec2.authorize_security_group_ingress(GroupId=group, IpPermissions=[rule])

    def _managed_group(self, name: str, node_group: str) -> None:
        self._eks.create_nodegroup(
            clusterName=self._id.name,
            nodegroupName=f"{name}-{self._suffix}",
            nodeRole=self._role(f"{name}-eks-node-group")["Arn"],
            subnets=self._subnets,
            amiType="AL2023_x86_64_STANDARD",
            instanceTypes=["m5.large"],
            launchTemplate={"id": self._template(name, node_group, {}), "version": "1"},
            scalingConfig={"minSize": 1, "desiredSize": NODES - 1, "maxSize": 3},
            tags={"Name": name},
        )

    def _self_managed_group(self, name: str, node_group: str) -> None:
        role = self._role(f"{name}-node-group")
        profile = self._iam.create_instance_profile(InstanceProfileName=role["RoleName"])["InstanceProfile"]
        self._iam.add_role_to_instance_profile(InstanceProfileName=role["RoleName"], RoleName=role["RoleName"])
        self._eks.create_access_entry(clusterName=self._id.name, principalArn=role["Arn"], type="EC2_LINUX")
        image = f"/aws/service/eks/optimized-ami/{self._plane['version']}/amazon-linux-2023/x86_64/standard"
        data = {
            "ImageId": self._ssm.get_parameter(Name=f"{image}/recommended/image_id")["Parameter"]["Value"],
            "InstanceType": "m5.large",
            "IamInstanceProfile": {"Arn": profile["Arn"]},
            "UserData": base64.b64encode(self._user_data().encode()).decode(),
        }
        tags = self._owned | {"Name": name, f"k8s.io/cluster/{self._id.name}": "owned"}
        self._groups.create_auto_scaling_group(
            AutoScalingGroupName=f"{name}-{self._suffix}",
            MinSize=1,
            DesiredCapacity=1,
            MaxSize=3,
            VPCZoneIdentifier=",".join(self._subnets),
            LaunchTemplate={"LaunchTemplateId": self._template(name, node_group, data), "Version": "1"},
            Tags=[tag | {"PropagateAtLaunch": True} for tag in tag_list(tags)],
        )

    def _user_data(self) -> str:
        cluster = {
            "name": self._id.name,
            "apiServerEndpoint": self._plane["endpoint"],
            "certificateAuthority": self._plane["certificateAuthority"]["data"],
            "cidr": self._plane["kubernetesNetworkConfig"]["serviceIpv4Cidr"],
        }
        config = json.dumps({"apiVersion": "node.eks.aws/v1alpha1", "kind": "NodeConfig", "spec": {"cluster": cluster}})
        head = 'Content-Type: multipart/mixed; boundary="MIMEBOUNDARY"\nMIME-Version: 1.0\r\n\r\n'
        part = "Content-Transfer-Encoding: 7bit\r\nContent-Type: application/node.eks.aws\r\nMime-Version: 1.0\r\n\r\n"
        return f"{head}--MIMEBOUNDARY\r\n{part}---\n{config}\n\r\n--MIMEBOUNDARY--\r\n"

    def _template(self, name: str, node_group: str, more: Document) -> str:
        tagged = [{"ResourceType": kind, "Tags": tag_list({"Name": name})} for kind in ("instance", "volume")]
        metadata = {"HttpEndpoint": "enabled", "HttpTokens": "required", "HttpPutResponseHopLimit": 1}
        data = {"SecurityGroupIds": [node_group], "MetadataOptions": metadata, "TagSpecifications": tagged} | more
        made = self._ec2.create_launch_template(LaunchTemplateName=self._unique(name), LaunchTemplateData=data)
        return str(made["LaunchTemplate"]["LaunchTemplateId"])

    def _role(self, prefix: str) -> Document:
        trust = {"Effect": "Allow", "Principal": {"Service": "ec2.amazonaws.com"}, "Action": "sts:AssumeRole"}
        document, name = json.dumps({"Version": "2012-10-17", "Statement": [trust]}), self._unique(prefix)
        role: Document = self._iam.create_role(RoleName=name, AssumeRolePolicyDocument=document)["Role"]
        for policy in _NODE_POLICIES:
            load_if_aws_managed(iam_backends[self._id.account]["aws"], arn := f"arn:aws:iam::aws:policy/{policy}")
            self._iam.attach_role_policy(RoleName=name, PolicyArn=arn)
        return role

    def _unique(self, prefix: str) -> str:
        return f"{prefix}-{self._suffix}"
