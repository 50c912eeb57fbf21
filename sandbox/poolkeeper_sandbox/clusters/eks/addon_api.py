"""EKS add-ons. Each puts its workloads into Kubernetes, and is as healthy as they are."""

from collections.abc import Callable
from typing import Any

import yaml

from poolkeeper_sandbox.clusters.eks.access import ClusterId
from poolkeeper_sandbox.clusters.eks.upgrade_api import record_of, replayed, updates_of
from poolkeeper_sandbox.clusters.eks.workload_identity import associations_of, new_association, objection_to_role
from poolkeeper_sandbox.clusters.managed.nodegroup import Update
from poolkeeper_sandbox.clusters.managed.rules import refusal
from poolkeeper_sandbox.clusters.plane.api import KubeApi
from poolkeeper_sandbox.clusters.workers.system_workloads import DAEMON_SETS, DEPLOYMENTS, install_daemon_set
from poolkeeper_sandbox.compute.calls import AwsError, Call, Document
from poolkeeper_sandbox.compute.timeline import Timeline
from poolkeeper_sandbox.versions import VERSIONS

SETTLE_SECONDS = 0.5
# How far each add-on's minor version lies below Kubernetes'. The numbers are made up.
ADDONS = {"kube-proxy": 0, "vpc-cni": 14, "coredns": 22, "eks-pod-identity-agent": 31, "aws-ebs-csi-driver": -18}
ADDONS |= {"metrics-server": 26}
# The service account of each add-on that calls AWS, and the policy that AWS recommends for it.
CALLERS = {
    "vpc-cni": ("aws-node", "arn:aws:iam::aws:policy/AmazonEKS_CNI_Policy"),
    "aws-ebs-csi-driver": ("ebs-csi-controller-sa", "arn:aws:iam::aws:policy/service-role/AmazonEBSCSIDriverPolicy"),
}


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
    def __init__(self, timeline: Timeline, api_of: Callable[[ClusterId], KubeApi | None]) -> None:
        self._timeline = timeline
        self._api_of = api_of

    def describe_addon_versions(self, call: Call) -> Document:
        found = []
        for name in (name for name in ADDONS if call.params.get("addonName") in (None, "", name)):
            fits: dict[str, list[Document]] = {}
            for version in (each for each in VERSIONS if call.params.get("kubernetesVersion") in (None, "", each)):
                for n, release in enumerate(releases(name, version)):
                    fits.setdefault(release, []).append({"clusterVersion": version, "defaultVersion": n == 1})
            versions = [
                {"addonVersion": release, "compatibilities": each, "requiresIamPermissions": name in CALLERS}
                for release, each in fits.items()
            ]
            found += [{"addonName": name, "addonVersions": versions}] if versions else []
        return {"addons": found}

    def list_addons(self, call: Call) -> Document:
        return {"addons": sorted(addons_of(record_of(call)))}

    def describe_addon_configuration(self, call: Call) -> Document:
        name, version = call.params["addonName"], call.params["addonVersion"]
        if not any(version in releases(name, each) for each in VERSIONS):
            raise refusal("Addon version specified is not supported")
        found = [CALLERS[name]] if name in CALLERS else []
        identities = [{"serviceAccount": account, "recommendedManagedPolicies": [arn]} for account, arn in found]
        return {"addonName": name, "addonVersion": version, "podIdentityConfiguration": identities}

    def describe_addon(self, call: Call) -> Document:
        addon = _named(call)
        api, deployment = self._api(call), DEPLOYMENTS.get(addon["addonName"])
        if addon["status"] != "ACTIVE" or not (api and deployment) or deployment.is_available(api):
            return {"addon": addon}
        message = "The add-on is unhealthy because it doesn't have the desired number of replicas."
        issue = {"code": "InsufficientNumberOfReplicas", "message": message}
        return {"addon": addon | {"status": "DEGRADED", "health": {"issues": [issue]}}}

    def create_addon(self, call: Call) -> Document:
        record, name = record_of(call), call.params["addonName"]
        if name in addons_of(record):
            raise AwsError("ResourceInUseException", "Addon already exists.")
        addon = {"addonName": name, "clusterName": record.name, "status": "CREATING", "health": {"issues": []}}
        addon["addonVersion"] = _release(call)
        _check_settings(call)
        addons_of(record)[name] = addon
        self._put_in_place(call, addon)
        self._timeline.after(SETTLE_SECONDS, lambda: addon.update(status="ACTIVE"))
        return {"addon": addon}

    def update_addon(self, call: Call) -> Document:
        addon, updates = _named(call), updates_of(record_of(call), call.params["addonName"])
        if earlier := replayed(updates, call):
            return {"update": earlier.describe()}
        if addon["status"] != "ACTIVE":
            raise AwsError("ResourceInUseException", f"Addon cannot be updated as it is {addon['status']}.")
        release = _release(call)
        _check_settings(call)
        update = Update(
            "AddonUpdate", [{"type": "AddonVersion", "value": release}], call.params.get("clientRequestToken")
        )
        updates.append(update)
        addon["status"] = "UPDATING"
        self._put_in_place(call, addon)

        def finish() -> None:
            addon.update(status="ACTIVE", addonVersion=release)
            update.status = "Successful"

        self._timeline.after(SETTLE_SECONDS, finish)
        return {"update": update.describe()}

    def delete_addon(self, call: Call) -> Document:
        addon = addons_of(record_of(call)).pop(_named(call)["addonName"])
        _associate(call, addon, [])
        if (api := self._api(call)) and (deployment := DEPLOYMENTS.get(addon["addonName"])):
            deployment.remove(api)
        return {"addon": addon | {"status": "DELETING"}}

    def _put_in_place(self, call: Call, addon: Document) -> None:
        name, given = addon["addonName"], call.params
        addon.pop("serviceAccountRoleArn", None)  # An update that names no role takes it away.
        addon.update({key: given[key] for key in ("serviceAccountRoleArn", "configurationValues") if key in given})
        if "podIdentityAssociations" in given:
            _associate(call, addon, given["podIdentityAssociations"])
        if not (api := self._api(call)):
            return
        if name in DAEMON_SETS:
            install_daemon_set(api, DAEMON_SETS[name])
        if name in DEPLOYMENTS:
            values = yaml.safe_load(addon.get("configurationValues") or "{}")
            works = name not in CALLERS or _has_credentials(call, addon)
            DEPLOYMENTS[name].install(api, works, values.get("replicaCount"))

    def _api(self, call: Call) -> KubeApi | None:
        return self._api_of(ClusterId(call.place.account, call.place.region, record_of(call).name))


def _associations(call: Call) -> dict[str, Document]:
    known = associations_of(call.place.account, call.place.region, record_of(call).name)
    assert known is not None
    return known


def _has_credentials(call: Call, addon: Document) -> bool:
    """A hop limit of 1 keeps pods from their node's role."""
    associated = CALLERS[addon["addonName"]][0] in {one["serviceAccount"] for one in _associations(call).values()}
    return "serviceAccountRoleArn" in addon or (associated and "eks-pod-identity-agent" in addons_of(record_of(call)))


def _check_settings(call: Call) -> None:
    try:
        values = yaml.safe_load(call.params.get("configurationValues") or "{}")
    except yaml.YAMLError:
        values = None
    if not isinstance(values, dict) or not isinstance(values.get("replicaCount", 1), int):
        raise refusal("ConfigurationValue provided in request is not supported: Json schema validation failed")
    for wanted in call.params.get("podIdentityAssociations", []):
        if wanted["serviceAccount"] not in CALLERS.get(call.params["addonName"], ())[:1]:
            raise refusal(f"Service account {wanted['serviceAccount']} is not supported for this addon version")
        if objection := objection_to_role(call.place, wanted["roleArn"]):
            raise refusal(objection)


def _associate(call: Call, addon: Document, wanted: list[Document]) -> None:
    known = _associations(call)
    for arn in addon.pop("podIdentityAssociations", []):
        known.pop(arn.rpartition("/")[2], None)
    for one in wanted:
        made = new_association(call.place, addon["clusterName"]) | {"namespace": "kube-system"} | one
        known[made["associationId"]] = made
        addon.setdefault("podIdentityAssociations", []).append(made["associationArn"])


def _named(call: Call) -> Document:
    if addon := addons_of(record_of(call)).get(call.params["addonName"]):
        return addon
    raise AwsError("ResourceNotFoundException", f"No addon: {call.params['addonName']} found in cluster")


def _release(call: Call) -> str:
    record = record_of(call)
    if record.status != "ACTIVE":
        raise AwsError("ResourceInUseException", f"Cluster {record.name} currently has an update in progress.")
    offered = releases(call.params["addonName"], record.version)
    if not offered or (wanted := call.params.get("addonVersion", offered[1])) not in offered:
        raise refusal("Addon version specified is not supported")
    return str(wanted)
