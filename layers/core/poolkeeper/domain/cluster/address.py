"""Where a cluster is, and the command that registers it there."""

from dataclasses import dataclass

from poolkeeper.domain.cluster.records import Cluster


@dataclass(frozen=True)
class ClusterAddress:
    """Where a cluster is, and the way to it."""

    eks_name: str
    region: str
    account: str
    role_arn: str | None
    relay_arn: str | None


def registered_at(cluster: Cluster) -> ClusterAddress:
    return ClusterAddress(
        cluster.eks_name, cluster.region, cluster.account, cluster.role_arn, cluster.relay_function_arn
    )


def register_command(name: str, at: ClusterAddress) -> str:
    flags = {"eks-name": at.eks_name != name and at.eks_name, "role-arn": at.role_arn, "relay-arn": at.relay_arn}
    given = "".join(f" --{flag} {value}" for flag, value in flags.items() if value)
    return f"poolkeeper cluster register {name} --region {at.region}{given}"
