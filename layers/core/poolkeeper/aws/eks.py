"""EKS clusters, with their access entries, OpenID Connect issuers and managed node groups."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from poolkeeper.aws.clients import Adapter, Clients, paged
from poolkeeper.aws.errors import tolerating
from poolkeeper.domain.cluster.records import HealthIssue, NodeGroupStatus
from poolkeeper.domain.pool.facts import ControlPlane


@dataclass(frozen=True)
class Issuer:
    url: str
    provider_arn: str
    audiences: list[str] | None  # None while IAM has no provider


@dataclass(frozen=True)
class AccessEntry:
    groups: list[str]
    policy_arns: list[str]


class Eks(Adapter):
    def describe(self, name: str) -> ControlPlane | None:
        with tolerating("ResourceNotFoundException"):
            cluster = self._eks.describe_cluster(name=name)["cluster"]
            # A cluster that is being created, or only connected to EKS, lacks most of these.
            vpc, network = cluster.get("resourcesVpcConfig", {}), cluster.get("kubernetesNetworkConfig", {})
            ipv6 = network.get("ipFamily") == "ipv6"
            return ControlPlane(
                name=cluster["name"],
                arn=cluster["arn"],
                status=cluster["status"],
                version=cluster.get("version", ""),
                endpoint=cluster.get("endpoint", ""),
                certificate_authority=cluster.get("certificateAuthority", {}).get("data", ""),
                service_cidr=network.get("serviceIpv6Cidr", "") if ipv6 else network.get("serviceIpv4Cidr", ""),
                ipv6=ipv6,
                vpc_id=vpc.get("vpcId", ""),
                subnet_ids=tuple(vpc.get("subnetIds", [])),
                security_group_id=vpc.get("clusterSecurityGroupId", ""),
                authentication_mode=cluster.get("accessConfig", {}).get("authenticationMode", "CONFIG_MAP"),
                public_endpoint=vpc.get("endpointPublicAccess", True),
            )
        return None

    def lend_admin(self, cluster: str, role_arn: str) -> None:
        self._eks.associate_access_policy(**_admin_policy(cluster, role_arn), accessScope={"type": "cluster"})

    def revoke_admin(self, cluster: str, role_arn: str) -> None:
        with tolerating("ResourceNotFoundException"):
            self._eks.disassociate_access_policy(**_admin_policy(cluster, role_arn))

    def issuer_of(self, eks_name: str) -> Issuer:
        cluster = self._eks.describe_cluster(name=eks_name)["cluster"]
        url = cluster["identity"]["oidc"]["issuer"]
        _, partition, _, _, account, _ = cluster["arn"].split(":", 5)
        arn = f"arn:{partition}:iam::{account}:oidc-provider/{url.removeprefix('https://')}"
        with tolerating("NoSuchEntity"):
            found = self._iam.get_open_id_connect_provider(OpenIDConnectProviderArn=arn)
            return Issuer(url, arn, found.get("ClientIDList", []))
        return Issuer(url, arn, None)

    def access_entry(self, eks_name: str, role_arn: str) -> AccessEntry | None:
        which: Any = {"clusterName": eks_name, "principalArn": role_arn}
        with tolerating("ResourceNotFoundException"):
            groups = self._eks.describe_access_entry(**which)["accessEntry"].get("kubernetesGroups", [])
            policies = paged(self._eks, "list_associated_access_policies", "associatedAccessPolicies", **which)
            return AccessEntry(groups, [policy["policyArn"] for policy in policies])
        return None


def _admin_policy(cluster: str, role_arn: str) -> dict[str, Any]:
    policy = f"arn:{role_arn.split(':')[1]}:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy"
    return {"clusterName": cluster, "principalArn": role_arn, "policyArn": policy}


@dataclass(frozen=True)
class NodeGroup:
    health: NodeGroupStatus
    group: str | None  # its Auto Scaling group, once EKS has made it
    desired: int  # as EKS last saw it
    bounds: tuple[int, int] = (0, 0)

    @property
    def busy(self) -> bool:
        return self.health.status in ("CREATING", "UPDATING")


class NodeGroups(Adapter):
    def __init__(self, clients: Clients, cluster: str) -> None:
        super().__init__(clients)
        self._cluster = cluster

    def describe(self, name: str) -> NodeGroup | None:
        with tolerating("ResourceNotFoundException"):
            found = self._eks.describe_nodegroup(clusterName=self._cluster, nodegroupName=name)["nodegroup"]
            issues = [
                HealthIssue(code=issue.get("code", "Unknown"), message=issue.get("message", "")[:500])
                for issue in found.get("health", {}).get("issues", [])[:10]
            ]
            sizes = found.get("scalingConfig", {})
            return NodeGroup(
                health=NodeGroupStatus(name=name, status=found["status"], issues=issues),
                group=next((group["name"] for group in found.get("resources", {}).get("autoScalingGroups", [])), None),
                desired=sizes.get("desiredSize", 0),
                bounds=(sizes.get("minSize", 0), sizes.get("maxSize", 0)),
            )
        return None

    def set_sizes(self, name: str, low: int, desired: int, high: int) -> None:
        # EKS refuses while another update is running, which the next read will show.
        with tolerating("ResourceInUseException"):
            sizes: Any = {"minSize": low, "desiredSize": desired, "maxSize": high}
            self._eks.update_nodegroup_config(clusterName=self._cluster, nodegroupName=name, scalingConfig=sizes)


def described_node_groups(eks: Any, cluster: str) -> Iterator[Any]:
    """Leaves out a group that goes between the list and its description."""
    for name in paged(eks, "list_nodegroups", "nodegroups", clusterName=cluster):
        with tolerating("ResourceNotFoundException"):
            yield eks.describe_nodegroup(clusterName=cluster, nodegroupName=name)["nodegroup"]
