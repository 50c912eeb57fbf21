"""What stands between Poolkeeper and a cluster, each with its remedy. Registration and `cluster check` share them."""

import re
from dataclasses import dataclass

from poolkeeper.domain.cluster.address import ClusterAddress
from poolkeeper.domain.cluster.records import Cluster
from poolkeeper.domain.errors import Unreachable
from poolkeeper.domain.pool.facts import ControlPlane
from poolkeeper.services.context import Context
from poolkeeper.services.settings import Settings


@dataclass(frozen=True)
class Obstacle:
    field: str
    cause: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.cause}. {self.remedy}"


def address_of(
    settings: Settings, name: str, region: str, given: dict[str, object], known: Cluster | None
) -> ClusterAddress:
    """`given` is a valid request's body. What it leaves out is kept, and an empty ARN takes the stored one away."""

    def chosen(field: str, stored: str | None) -> str | None:
        return stored if given.get(field) is None else str(given[field] or "") or None

    role_arn = chosen("roleArn", known.role_arn if known else None)
    return ClusterAddress(
        eks_name=str(given.get("eksName") or (known.eks_name if known else name)),
        region=region,
        account=role_arn.split(":")[4] if role_arn else settings.account,
        role_arn=role_arn,
        relay_arn=chosen("relayFunctionArn", known.relay_function_arn if known else None),
    )


def in_address(context: Context, at: ClusterAddress) -> list[Obstacle]:
    partition, found = context.settings.partition, []
    if at.region not in context.eks_regions():
        cause = f"EKS has no region {at.region} in partition {partition}"
        found.append(Obstacle("region", cause, "Check it; another partition needs a deployment of its own"))
    if at.role_arn and not at.role_arn.startswith(f"arn:{partition}:"):
        cause = f"no role outside partition {partition} can be assumed from here"
        found.append(Obstacle("roleArn", cause, "Another partition needs a deployment of its own"))
    if at.relay_arn and not at.relay_arn.startswith(f"arn:{partition}:lambda:{at.region}:{at.account}:"):
        remedy = f"Deploy templates/relay.yaml in account {at.account}, region {at.region}"
        found.append(Obstacle("relayFunctionArn", "the relay is not in the cluster's account and region", remedy))
    return found


def refused_role(settings: Settings, at: ClusterAddress, error: Exception) -> Obstacle:
    remedy = (
        f"Deploy templates/target-account.yaml in account {at.account} for deployment {settings.deployment} of account "
        f"{settings.account}, with this deployment's ExternalId output, and give its role's ARN, path included"
    )
    return Obstacle("roleArn", str(error), remedy)


def in_cluster(at: ClusterAddress, plane: ControlPlane | None) -> Obstacle | None:
    if not plane:
        cause = f"EKS has no cluster {at.eks_name} in {at.region} of account {at.account}"
        return Obstacle("eksName", cause, "Check eksName and region; a cluster in another account needs a roleArn")
    if plane.status not in ("ACTIVE", "UPDATING"):
        return Obstacle("eksName", f"the cluster is {plane.status}", "Register it when it is ACTIVE")
    if not (plane.endpoint and plane.vpc_id and plane.security_group_id and plane.service_cidr):
        cause = "EKS reports no endpoint, VPC, cluster security group or service range"
        return Obstacle("eksName", cause, "Nodes need all four, which a cluster that is only connected to EKS lacks")
    return None


def in_authentication(at: ClusterAddress, plane: ControlPlane) -> Obstacle | None:
    if plane.authentication_mode != "CONFIG_MAP":
        return None
    remedy = (
        f"Enable them, which cannot be undone: aws eks update-cluster-config --region {at.region} --name {at.eks_name} "
        "--access-config authenticationMode=API_AND_CONFIG_MAP"
    )
    return Obstacle("eksName", "the cluster does not take access entries", remedy)


def in_network(context: Context, at: ClusterAddress, plane: ControlPlane) -> Obstacle | None:
    if not at.relay_arn and not plane.public_endpoint:
        cause = "the cluster's API endpoint is private, where Poolkeeper's functions cannot reach it"
        return Obstacle("relayFunctionArn", cause, f"Give it a relay: {_relay_command(at, plane)}")
    try:
        context.knock(context.aws_in(at.region, at.role_arn), plane, at.relay_arn)
    except Unreachable as error:
        if at.relay_arn:
            remedy = (
                "The endpoint's private access must be on, and the relay in the cluster's VPC, with a security group "
                f"that the endpoint admits on port 443: {_relay_command(at, plane)}"
            )
        else:
            remedy = (
                "Lambda has no fixed addresses, so an endpoint that admits only some needs its private access on, "
                f"and a relay: {_relay_command(at, plane)}"
            )
        return Obstacle("relayFunctionArn", str(error), remedy)
    return None


def _relay_command(at: ClusterAddress, plane: ControlPlane) -> str:
    name = re.sub("[^A-Za-z0-9]", "-", at.eks_name)[:47]
    return (
        f"in account {at.account}, run `aws cloudformation deploy --region {at.region} "
        f"--template-file templates/relay.yaml --stack-name relay-{name} --capabilities CAPABILITY_IAM "
        f"--parameter-overrides Name={name} Endpoint={plane.endpoint} SubnetIds={','.join(plane.subnet_ids[:16])} "
        f"SecurityGroupIds={plane.security_group_id}`, and give its output as relayFunctionArn"
    )
