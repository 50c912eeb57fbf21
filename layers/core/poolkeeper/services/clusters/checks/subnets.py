"""Whether nodes in the subnets that a pool gets by default can reach EKS, EC2 and a registry.

A proxy or another VPC's endpoints may carry that traffic unseen, so nothing here is a failure.
"""

from poolkeeper.aws.account import Account
from poolkeeper.aws.routes import ANYWHERE
from poolkeeper.domain.cluster.address import ClusterAddress
from poolkeeper.domain.cluster.checks import Verdict, passed, warning
from poolkeeper.domain.pool.facts import ControlPlane, Subnet
from poolkeeper.services.context import Context


def check_subnets(context: Context, at: ClusterAddress, plane: ControlPlane) -> Verdict:
    aws = context.aws_in(at.region, at.role_arn)
    catalog = aws.catalog()
    subnets = list(catalog.subnets(plane.subnet_ids).values())
    chosen = [subnet for subnet in subnets if subnet.private] or subnets
    isolated = [subnet for subnet in chosen if subnet.isolated]
    unaddressed = [subnet for subnet in chosen if not (subnet.private or subnet.assigns_public_addresses)]
    if not (isolated or unaddressed):
        return passed(f"{_named(chosen)}, which pools use by default, have a default route")
    if catalog.has_registry_endpoint(plane.vpc_id):
        return passed(f"nodes in {_named(isolated or unaddressed)} reach ECR through the VPC's endpoint")
    if isolated == chosen:
        # A control plane is often given isolated subnets, and pools then take those that are tagged for nodes.
        tagged = catalog.subnets_for_nodes(plane.vpc_id)
        if routed := [subnet for subnet in tagged if subnet.private and not subnet.isolated]:
            return passed(f"the cluster's own subnets have no default route, so pools use {_named(routed)}")
    if isolated:
        effect = "nodes there would not join" if isolated == chosen else "pools leave them out unless they name them"
        message = f"there is no default route in {_named(isolated)}, and the VPC has no endpoint for ECR, so {effect}"
        return warning(message, _route_remedy(aws, at, plane, isolated))
    commands = " and ".join(
        f"`aws ec2 modify-subnet-attribute --region {at.region} --subnet-id {subnet.id} --map-public-ip-on-launch`"
        for subnet in unaddressed
    )
    message = f"nodes in the public {_named(unaddressed)} get no public address, so they cannot use its gateway"
    return warning(message, f"Run {commands}")


def _route_remedy(aws: Account, at: ClusterAddress, plane: ControlPlane, isolated: list[Subnet]) -> str:
    gateway = aws.routes.nat_gateway(plane.vpc_id)
    commands = " and ".join(
        f"`aws ec2 {'replace' if table.has_default_route else 'create'}-route --region {at.region} "
        f"--route-table-id {table.id} --destination-cidr-block {ANYWHERE} --nat-gateway-id {gateway or 'NAT_GATEWAY'}`"
        for table in aws.routes.tables_of(plane.vpc_id, [subnet.id for subnet in isolated])
    )
    first = "" if gateway else "make a NAT gateway in a public subnet, and "
    return f"Unless nodes reach AWS through a proxy or shared endpoints, {first}run {commands}"


def _named(subnets: list[Subnet]) -> str:
    return ", ".join(sorted(subnet.id for subnet in subnets))
