"""The stack of an EKS cluster that a document creates, with its VPC if the document asks for one."""

import copy
from ipaddress import IPv4Network
from typing import Any

from poolkeeper.domain.cluster.control_plane import ANYWHERE, ControlPlaneInput, VpcInput
from poolkeeper.domain.cluster.records import Cluster
from poolkeeper.domain.names import CLUSTER_TAG
from poolkeeper.stacks.iam import RoleRules, allow, arn_of, policy
from poolkeeper.stacks.template import Resource, Template, resource, tag_list, template_of

PART = "control-plane"
CLUSTER, ROLE = "Cluster", "ClusterRole"
# The second gives addresses to Windows pods, and interfaces to pods that have security groups.
_POLICIES = ("AmazonEKSClusterPolicy", "AmazonEKSVPCResourceController")
# EKS takes one kind of change at a time.
_KINDS_OF_CHANGE = (
    (("Logging",),),
    tuple(("ResourcesVpcConfig", name) for name in ("EndpointPublicAccess", "PublicAccessCidrs")),
    tuple(("ResourcesVpcConfig", name) for name in ("SubnetIds", "SecurityGroupIds")),
)


def stack_name(cluster: Cluster) -> str:
    stem, _, unique = cluster.stack.name.rpartition("-")
    return f"{stem}-eks-{unique}"


def control_plane_template(
    cluster: Cluster, asked: ControlPlaneInput, version: str, partition: str, rules: RoleRules
) -> Template:
    """`version` is never a way to upgrade: upgrades go through EKS, where no rollback can undo them."""
    resources, subnets = network(cluster.eks_name, asked.vpc) if asked.vpc else ({}, [])
    resources[ROLE] = cluster_role(cluster, asked, partition, rules)
    properties: dict[str, Any] = {
        "Name": cluster.eks_name,
        "Version": version,
        "RoleArn": arn_of(ROLE),
        # The creator is CloudFormation's role, which must not be a way to cluster admin.
        "AccessConfig": {"AuthenticationMode": "API", "BootstrapClusterCreatorAdminPermissions": False},
        "BootstrapSelfManagedAddons": False,
        "ResourcesVpcConfig": {
            "SubnetIds": asked.subnet_ids or subnets,
            "SecurityGroupIds": asked.security_group_ids or [],
            "EndpointPrivateAccess": True,
            "EndpointPublicAccess": bool(asked.public_access),
            "PublicAccessCidrs": asked.public_access_cidrs or [ANYWHERE],
        },
        "Logging": {"ClusterLogging": {"EnabledTypes": [{"Type": kind} for kind in asked.logging or []]}},
        "Tags": tag_list({**(asked.tags or {}), CLUSTER_TAG: cluster.name}),
    }
    if asked.service_cidr:
        properties["KubernetesNetworkConfig"] = {"ServiceIpv4Cidr": asked.service_cidr}
    if asked.secrets_key_arn:
        properties["EncryptionConfig"] = [{"Provider": {"KeyArn": asked.secrets_key_arn}, "Resources": ["secrets"]}]
    resources[CLUSTER] = resource("EKS::Cluster", **properties)
    template = template_of(f"The EKS control plane of cluster {cluster.name}.", resources, ClusterArn=arn_of(CLUSTER))
    return template | {"Metadata": {"ControlPlane": asked.wire()}}


def cluster_role(cluster: Cluster, asked: ControlPlaneInput, partition: str, rules: RoleRules) -> Resource:
    trust = allow(Principal={"Service": "eks.amazonaws.com"}, Action=["sts:AssumeRole", "sts:TagSession"])
    rights: dict[str, Any] = {"ManagedPolicyArns": [f"arn:{partition}:iam::aws:policy/{name}" for name in _POLICIES]}
    if asked.secrets_key_arn:
        # EKS calls KMS as this role, and AWS does not say that its grant on the key is enough for that.
        use = allow(Action=["kms:Decrypt", "kms:Encrypt", "kms:ListGrants"], Resource=asked.secrets_key_arn)
        rights["Policies"] = [{"PolicyName": "secrets", "PolicyDocument": policy(use)}]
    return rules.role(policy(trust), {CLUSTER_TAG: cluster.name}, **rights)


def role_policies(role: Resource) -> list[str]:
    """The names of the role's managed and inline policies."""
    given = role["Properties"]
    managed = [arn.rpartition("/")[2] for arn in given.get("ManagedPolicyArns", [])]
    return [*managed, *(each["PolicyName"] for each in given.get("Policies", []))]


def applied_settings(deployed: Template) -> ControlPlaneInput | None:
    found = deployed.get("Metadata", {}).get("ControlPlane")
    return None if found is None else ControlPlaneInput.model_validate(found)


def deployed_version(deployed: Template) -> str | None:
    return str(_properties(deployed)["Version"]) if applied_settings(deployed) else None


def next_step(deployed: Template, goal: Template) -> Template:
    """The goal, unless it holds several kinds of change: then the deployed template with the first of them."""
    if not applied_settings(deployed):
        return goal
    due = [kind for kind in _KINDS_OF_CHANGE if any(_at(deployed, path) != _at(goal, path) for path in kind)]
    if len(due) < 2:
        return goal
    step = copy.deepcopy(deployed)
    _properties(step)["Version"] = _properties(goal)["Version"]
    for path in due[0]:
        _at(step, path[:-1])[path[-1]] = _at(goal, path)
    return step


def _properties(template: Template) -> Any:
    return template["Resources"][CLUSTER]["Properties"]


def _at(template: Template, path: tuple[str, ...]) -> Any:
    value = _properties(template)
    for name in path:
        value = value[name]
    return value


def network(name: str, vpc: VpcInput) -> tuple[dict[str, Resource], list[dict[str, str]]]:
    """Returns a new VPC's resources, and references to its subnets.

    Each zone gets a large private subnet behind NAT, and a small public one.
    """
    zones = vpc.availability_zones or []
    in_vpc: dict[str, Any] = {"VpcId": _ref("Vpc")}
    eighths = list(IPv4Network(vpc.cidr).subnets(3))
    small = list(eighths[4].subnets(2) if len(zones) <= 4 else eighths[7].subnets(3))
    resources: dict[str, Resource] = {}

    def add(logical_id: str, kind: str, after: str | None = None, **properties: Any) -> None:
        resources[logical_id] = resource(f"EC2::{kind}", **properties)
        if after:
            resources[logical_id]["DependsOn"] = [after]

    def tags(suffix: str, **more: str) -> list[dict[str, Any]]:
        return tag_list({"Name": f"{name}{suffix}", **more})

    add("Vpc", "VPC", CidrBlock=vpc.cidr, EnableDnsSupport=True, EnableDnsHostnames=True, Tags=tags(""))
    add("Gateway", "InternetGateway", Tags=tags(""))
    add("Attachment", "VPCGatewayAttachment", InternetGatewayId=_ref("Gateway"), **in_vpc)
    add("PublicRoutes", "RouteTable", **in_vpc)
    outward: dict[str, Any] = {"DestinationCidrBlock": ANYWHERE}
    add("PublicRoute", "Route", "Attachment", RouteTableId=_ref("PublicRoutes"), GatewayId=_ref("Gateway"), **outward)
    for n, zone in enumerate(zones):
        for kind, block, role, table in (
            ("Private", eighths[n], "internal-elb", f"PrivateRoutes{n}"),
            ("Public", small[n], "elb", "PublicRoutes"),
        ):
            marks = tags(f"-{kind.lower()}-{zone}", **{f"kubernetes.io/role/{role}": "1"})
            place: dict[str, Any] = {"CidrBlock": str(block), "AvailabilityZone": zone, **in_vpc}
            add(f"{kind}{n}", "Subnet", MapPublicIpOnLaunch=kind == "Public", Tags=marks, **place)
            add(f"{kind}Link{n}", "SubnetRouteTableAssociation", SubnetId=_ref(f"{kind}{n}"), RouteTableId=_ref(table))
        nat = n if vpc.nat_gateways == "per-zone" else 0
        if nat == n:
            add(f"Address{n}", "EIP", "Attachment", Domain="vpc")
            allocation = {"Fn::GetAtt": [f"Address{n}", "AllocationId"]}
            add(f"Nat{n}", "NatGateway", AllocationId=allocation, SubnetId=_ref(f"Public{n}"))
        # A table for each zone from the start, so that more gateways later change only routes.
        add(f"PrivateRoutes{n}", "RouteTable", **in_vpc)
        way = {"RouteTableId": _ref(f"PrivateRoutes{n}"), "NatGatewayId": _ref(f"Nat{nat}"), **outward}
        add(f"PrivateRoute{n}", "Route", **way)
    return resources, [_ref(f"{kind}{n}") for kind in ("Private", "Public") for n in range(len(zones))]


def _ref(logical_id: str) -> dict[str, str]:
    return {"Ref": logical_id}
