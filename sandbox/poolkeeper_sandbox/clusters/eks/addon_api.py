"""EKS add-ons, as records: installing one puts nothing into Kubernetes."""

from collections.abc import Callable
from typing import Any

from poolkeeper_sandbox.clusters.eks.access import ClusterId
from poolkeeper_sandbox.clusters.eks.upgrade_api import record_of, replayed, updates_of
from poolkeeper_sandbox.clusters.managed.nodegroup import Update
from poolkeeper_sandbox.clusters.managed.rules import refusal
from poolkeeper_sandbox.compute.calls import AwsError, Call, Document
from poolkeeper_sandbox.compute.timeline import Timeline
from poolkeeper_sandbox.versions import VERSIONS

SETTLE_SECONDS = 0.5
# How far each add-on's minor version lies below Kubernetes'. The numbers are made up.
ADDONS = {"kube-proxy": 0, "vpc-cni": 14, "coredns": 22, "eks-pod-identity-agent": 31, "aws-ebs-csi-driver": -18}
ADDONS |= {"metrics-server": 26}
DEPLOYMENTS = ("coredns", "aws-ebs-csi-driver", "metrics-server")


def releases(addon: str, version: str) -> list[str]:
    """The newest, the default, and two that are left from the Kubernetes version before."""
    if addon not in ADDONS or version not in VERSIONS:
        return []
    minor = int(version.split(".")[1]) - ADDONS[addon]
    return [f"v1.{each}.{patch}-eksbuild.1" for each in (minor, minor - 1) for patch in (1, 0)]


def addons_of(record: Any) -> dict[str, Document]:
    addons: dict[str, Document] = vars(record).setdefault("installed_addons", {})
    return addons


class AddonApi:
    def __init__(self, timeline: Timeline, has_nodes: Callable[[ClusterId], bool]) -> None:
        self._timeline = timeline
        self._has_nodes = has_nodes

    def describe_addon_versions(self, call: Call) -> Document:
        found = []
        for name in (name for name in ADDONS if call.params.get("addonName") in (None, "", name)):
            fits: dict[str, list[Document]] = {}
            for version in (each for each in VERSIONS if call.params.get("kubernetesVersion") in (None, "", each)):
                for n, release in enumerate(releases(name, version)):
                    fits.setdefault(release, []).append({"clusterVersion": version, "defaultVersion": n == 1})
            versions = [{"addonVersion": release, "compatibilities": each} for release, each in fits.items()]
            found += [{"addonName": name, "addonVersions": versions}] if versions else []
        return {"addons": found}

    def list_addons(self, call: Call) -> Document:
        return {"addons": sorted(addons_of(record_of(call)))}

    def describe_addon(self, call: Call) -> Document:
        addon = _named(call)
        cluster = ClusterId(call.place.account, call.place.region, addon["clusterName"])
        if addon["status"] != "ACTIVE" or addon["addonName"] not in DEPLOYMENTS or self._has_nodes(cluster):
            return {"addon": addon}
        issue = {"code": "InsufficientNumberOfReplicas", "message": "no nodes available to schedule pods"}
        return {"addon": addon | {"status": "DEGRADED", "health": {"issues": [issue]}}}

    def create_addon(self, call: Call) -> Document:
        record, name = record_of(call), call.params["addonName"]
        if name in addons_of(record):
            raise AwsError("ResourceInUseException", "Addon already exists.")
        addon = {"addonName": name, "clusterName": record.name, "status": "CREATING", "health": {"issues": []}}
        addon = addons_of(record)[name] = addon | {"addonVersion": _release(call)} | _role(call)
        self._timeline.after(SETTLE_SECONDS, lambda: addon.update(status="ACTIVE"))
        return {"addon": addon}

    def update_addon(self, call: Call) -> Document:
        addon, updates = _named(call), updates_of(record_of(call), call.params["addonName"])
        if earlier := replayed(updates, call):
            return {"update": earlier.describe()}
        if addon["status"] != "ACTIVE":
            raise AwsError("ResourceInUseException", f"Addon cannot be updated as it is {addon['status']}.")
        release = _release(call)
        update = Update(
            "AddonUpdate", [{"type": "AddonVersion", "value": release}], call.params.get("clientRequestToken")
        )
        updates.append(update)
        addon["status"] = "UPDATING"

        def finish() -> None:
            addon.pop("serviceAccountRoleArn", None)  # an update that names no role takes it away
            addon.update(_role(call), status="ACTIVE", addonVersion=release)
            update.status = "Successful"

        self._timeline.after(SETTLE_SECONDS, finish)
        return {"update": update.describe()}

    def delete_addon(self, call: Call) -> Document:
        return {"addon": addons_of(record_of(call)).pop(_named(call)["addonName"]) | {"status": "DELETING"}}


def _named(call: Call) -> Document:
    if addon := addons_of(record_of(call)).get(call.params["addonName"]):
        return addon
    raise AwsError("ResourceNotFoundException", f"No addon: {call.params['addonName']} found in cluster")


def _role(call: Call) -> Document:
    return {name: value for name, value in call.params.items() if name == "serviceAccountRoleArn"}


def _release(call: Call) -> str:
    record = record_of(call)
    if record.status != "ACTIVE":
        raise AwsError("ResourceInUseException", f"Cluster {record.name} currently has an update in progress.")
    offered = releases(call.params["addonName"], record.version)
    if not offered or (wanted := call.params.get("addonVersion", offered[1])) not in offered:
        raise refusal("Addon version specified is not supported")
    return str(wanted)
