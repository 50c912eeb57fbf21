"""A VPC for a new cluster: in each zone a large private subnet behind NAT, and a small public one."""

from ipaddress import IPv4Network
from typing import Any

from poolkeeper.domain.cluster.control_plane import ANYWHERE, VpcInput
from poolkeeper.stacks.template import tag_list

Resources = dict[str, dict[str, Any]]


def network(name: str, vpc: VpcInput) -> tuple[Resources, list[dict[str, str]]]:
    """The resources, and references to the subnets."""
    zones = vpc.availability_zones or []
    in_vpc: dict[str, Any] = {"VpcId": _ref("Vpc")}
    eighths = list(IPv4Network(vpc.cidr).subnets(3))
    small = list(eighths[4].subnets(2) if len(zones) <= 4 else eighths[7].subnets(3))
    resources: Resources = {}

    def add(logical_id: str, kind: str, after: str | None = None, **properties: Any) -> None:
        resources[logical_id] = {"Type": f"AWS::EC2::{kind}", "Properties": properties}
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
