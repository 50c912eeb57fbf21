"""EKS's Kubernetes versions, upgrade insights and add-ons."""

from typing import Any

from poolkeeper.aws.clients import Adapter, Clients, paged
from poolkeeper.aws.eks import described_node_groups
from poolkeeper.aws.errors import tolerating
from poolkeeper.domain.cluster.upgrades import Addon, AddonOffer
from poolkeeper.domain.ids import digest

# EKS puts no control plane in these.
_ZONES_WITHOUT_EKS = ("use1-az3", "usw1-az2", "cac1-az3")


class Upgrades(Adapter):
    def __init__(self, clients: Clients, cluster: str) -> None:
        super().__init__(clients)
        self._cluster = cluster

    def versions(self) -> dict[str, bool]:
        """Returns the supported Kubernetes versions, and whether each is the default."""
        return {
            each["clusterVersion"]: each.get("defaultVersion", False)
            for each in paged(self._eks, "describe_cluster_versions", "clusterVersions")
            if each.get("versionStatus") != "UNSUPPORTED"
        }

    def insights(self, version: str, status: str) -> list[str]:
        wanted = {"categories": ["UPGRADE_READINESS"], "kubernetesVersions": [version], "statuses": [status]}
        found = paged(self._eks, "list_insights", "insights", clusterName=self._cluster, filter=wanted)
        return [f"{each['name']}: {each['insightStatus'].get('reason', '').rstrip('.')}" for each in found]

    def node_groups(self) -> dict[str, tuple[str, str]]:
        """Each managed group's Kubernetes version and node role."""
        found = {}
        with tolerating("ResourceNotFoundException"):
            for group in described_node_groups(self._eks, self._cluster):
                found[group["nodegroupName"]] = group.get("version", ""), group["nodeRole"]
        return found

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
            return Addon(addon["addonVersion"], addon["status"], "; ".join(issues), addon.get("serviceAccountRoleArn"))
        return None

    def offer(self, name: str, version: str) -> AddonOffer | None:
        defaults = {
            release["addonVersion"]: fit.get("defaultVersion", False)
            for addon in paged(
                self._eks, "describe_addon_versions", "addons", addonName=name, kubernetesVersion=version
            )
            for release in addon["addonVersions"]
            for fit in release["compatibilities"]
            if fit["clusterVersion"] == version
        }
        return AddonOffer(tuple(defaults), max(defaults, key=defaults.__getitem__)) if defaults else None

    def create_addon(self, name: str, version: str, token: str) -> None:
        with tolerating("ResourceInUseException"):
            # What someone has installed and changed by hand is never overwritten.
            self._eks.create_addon(**self._addon_request(name, version, token), resolveConflicts="NONE")

    def update_addon(self, name: str, version: str, role_arn: str | None, token: str) -> str:
        # An update that does not name the add-on's role takes it away.
        role: Any = {"serviceAccountRoleArn": role_arn} if role_arn else {}
        reply = self._eks.update_addon(**self._addon_request(name, version, token), **role, resolveConflicts="PRESERVE")
        return reply["update"]["id"]

    def _addon_request(self, name: str, version: str, token: str) -> dict[str, Any]:
        asked = {"clusterName": self._cluster, "addonName": name, "addonVersion": version}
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
