"""EKS clusters, with their access entries, issuers, managed node groups, versions and add-ons."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from poolkeeper.aws.clients import Adapter, paged
from poolkeeper.aws.errors import tolerating
from poolkeeper.domain.cluster.addons import Addon, AddonOffer
from poolkeeper.domain.cluster.records import HealthIssue, NodeGroupStatus
from poolkeeper.domain.ids import digest
from poolkeeper.domain.pool.facts import ControlPlane

# EKS puts no control plane in these.
_ZONES_WITHOUT_EKS = ("use1-az3", "usw1-az2", "cac1-az3")


@dataclass(frozen=True)
class Issuer:
    url: str
    provider_arn: str
    audiences: list[str] | None  # None while IAM has no provider


@dataclass(frozen=True)
class AddonSettings:
    role_arn: str | None = None  # An update that does not name the add-on's role takes it away.
    pod_identities: dict[str, str] | None = None  # Roles by service account. None leaves them as they are.
    configuration: dict[str, Any] | None = None  # None leaves it as it is.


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
    labels: Mapping[str, str] = field(default_factory=dict)
    taints: tuple[Any, ...] = ()  # As EKS writes them.
    repairs_nodes: bool = False

    @property
    def busy(self) -> bool:
        return self.health.status in ("CREATING", "UPDATING")


@dataclass
class NodeGroups(Adapter):
    _cluster: str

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
                labels=found.get("labels") or {},
                taints=tuple(found.get("taints") or []),
                repairs_nodes=found.get("nodeRepairConfig", {}).get("enabled", False),
            )
        return None

    def set_sizes(self, name: str, low: int, desired: int, high: int) -> None:
        # EKS refuses while another update is running, which the next read will show.
        with tolerating("ResourceInUseException"):
            sizes: Any = {"minSize": low, "desiredSize": desired, "maxSize": high}
            self._eks.update_nodegroup_config(clusterName=self._cluster, nodegroupName=name, scalingConfig=sizes)

    def restore(self, name: str, labels: Mapping[str, str], taints: list[Any]) -> None:
        """Adds these, or gives them their values again."""
        asked: Any = {"labels": {"addOrUpdateLabels": labels}} if labels else {}
        asked |= {"taints": {"addOrUpdateTaints": taints}} if taints else {}
        with tolerating("ResourceInUseException"):
            self._eks.update_nodegroup_config(clusterName=self._cluster, nodegroupName=name, **asked)


def described_node_groups(eks: Any, cluster: str) -> Iterator[Any]:
    """Leaves out a group that goes between the list and its description."""
    for name in paged(eks, "list_nodegroups", "nodegroups", clusterName=cluster):
        with tolerating("ResourceNotFoundException"):
            yield eks.describe_nodegroup(clusterName=cluster, nodegroupName=name)["nodegroup"]


@dataclass
class Upgrades(Adapter):
    _cluster: str

    def versions(self) -> dict[str, bool]:
        """Returns the supported Kubernetes versions, and whether each is the default."""
        return {
            each["clusterVersion"]: each.get("defaultVersion", False)
            for each in paged(self._eks, "describe_cluster_versions", "clusterVersions")
            if each.get("versionStatus") != "UNSUPPORTED"
        }

    def support_ends(self) -> dict[str, datetime]:
        """By Kubernetes version, when its standard support ends."""
        versions = paged(self._eks, "describe_cluster_versions", "clusterVersions", includeAll=True)
        return {
            one["clusterVersion"]: one["endOfStandardSupportDate"]
            for one in versions
            if "endOfStandardSupportDate" in one
        }

    def insights(self, version: str, status: str) -> list[str]:
        wanted = {"categories": ["UPGRADE_READINESS"], "kubernetesVersions": [version], "statuses": [status]}
        found = paged(self._eks, "list_insights", "insights", clusterName=self._cluster, filter=wanted)
        return [f"{each['name']}: {each['insightStatus'].get('reason', '').rstrip('.')}" for each in found]

    def node_groups(self) -> dict[str, tuple[str, str]]:
        """Each managed group's Kubernetes version and node role."""
        with tolerating("ResourceNotFoundException"):
            groups = described_node_groups(self._eks, self._cluster)
            return {group["nodegroupName"]: (group.get("version", ""), group["nodeRole"]) for group in groups}
        return {}

    def start(self, version: str, force: bool, token: str) -> str:
        asked: Any = {"name": self._cluster, "version": version, "force": force, "clientRequestToken": _token(token)}
        return self._eks.update_cluster_version(**asked)["update"]["id"]

    def progress(self, update_id: str, addon: str | None = None) -> tuple[str, str]:
        """Returns the update's status and its errors."""
        of_addon: Any = {"addonName": addon} if addon else {}
        update = self._eks.describe_update(name=self._cluster, updateId=update_id, **of_addon)["update"]
        errors = (f"{each.get('errorCode')}: {each.get('errorMessage')}" for each in update.get("errors", []))
        return update["status"], "; ".join(errors)

    def addons(self) -> dict[str, Addon]:
        names = paged(self._eks, "list_addons", "addons", clusterName=self._cluster)
        return {name: found for name in names if (found := self.addon(name))}

    def addon(self, name: str) -> Addon | None:
        with tolerating("ResourceNotFoundException"):
            addon = self._eks.describe_addon(clusterName=self._cluster, addonName=name)["addon"]
            issues = (f"{each['code']}: {each.get('message')}" for each in addon.get("health", {}).get("issues", []))
            return Addon(
                version=addon["addonVersion"],
                status=addon["status"],
                issues="; ".join(issues),
                role_arn=addon.get("serviceAccountRoleArn"),
                configuration=addon.get("configurationValues") or "",
                association_ids=tuple(arn.rpartition("/")[2] for arn in addon.get("podIdentityAssociations", [])),
            )
        return None

    def pod_identities(self, addon: Addon) -> dict[str, str]:
        """The role of each service account, in the associations that the add-on owns."""
        found = {}
        for one in addon.association_ids:
            with tolerating("ResourceNotFoundException"):
                reply = self._eks.describe_pod_identity_association(clusterName=self._cluster, associationId=one)
                found[reply["association"]["serviceAccount"]] = reply["association"]["roleArn"]
        return found

    def recommended_policies(self, name: str, version: str) -> dict[str, list[str]]:
        """By service account. An add-on that cannot use Pod Identity has none."""
        reply = self._eks.describe_addon_configuration(addonName=name, addonVersion=version)
        found = reply.get("podIdentityConfiguration", [])
        return {each["serviceAccount"]: each.get("recommendedManagedPolicies", []) for each in found}

    def offer(self, name: str, version: str) -> AddonOffer | None:
        addons = paged(self._eks, "describe_addon_versions", "addons", addonName=name, kubernetesVersion=version)
        releases = [release for addon in addons for release in addon["addonVersions"]]
        defaults = {
            release["addonVersion"]: fit.get("defaultVersion", False)
            for release in releases
            for fit in release["compatibilities"]
            if fit["clusterVersion"] == version
        }
        needing = frozenset(release["addonVersion"] for release in releases if release.get("requiresIamPermissions"))
        return AddonOffer(tuple(defaults), max(defaults, key=defaults.__getitem__), needing) if defaults else None

    def create_addon(self, name: str, version: str, settings: AddonSettings, token: str) -> None:
        with tolerating("ResourceInUseException"):
            # What someone has installed and changed by hand is never overwritten.
            self._eks.create_addon(**self._addon_request(name, version, settings, token), resolveConflicts="NONE")

    def update_addon(self, name: str, version: str, settings: AddonSettings, token: str) -> str:
        asked = self._addon_request(name, version, settings, f"{token} {version}")
        return self._eks.update_addon(**asked, resolveConflicts="PRESERVE")["update"]["id"]

    def _addon_request(self, name: str, version: str, settings: AddonSettings, token: str) -> dict[str, Any]:
        asked: dict[str, Any] = {"clusterName": self._cluster, "addonName": name, "addonVersion": version}
        if settings.role_arn:
            asked["serviceAccountRoleArn"] = settings.role_arn
        if settings.configuration is not None:
            asked["configurationValues"] = json.dumps(settings.configuration)
        if (roles := settings.pod_identities) is not None:
            asked["podIdentityAssociations"] = [{"serviceAccount": one, "roleArn": roles[one]} for one in roles]
        return asked | {"clientRequestToken": _token(f"{token} {name}")}

    def control_plane_zones(self) -> list[str]:
        zones = self._ec2.describe_availability_zones()["AvailabilityZones"]
        return sorted(
            zone["ZoneName"]
            for zone in zones
            if (zone["State"], zone.get("ZoneType", "availability-zone")) == ("available", "availability-zone")
            and zone["ZoneId"] not in _ZONES_WITHOUT_EKS
        )


def _token(text: str) -> str:
    """EKS takes 33 to 126 characters, though its API reference does not say so."""
    return digest(text, 40)
