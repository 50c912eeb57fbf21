"""EKS's versions, upgrade insights and control plane upgrades. Only the version that a cluster reports changes."""

from datetime import UTC, datetime, timedelta
from typing import Any

from moto.eks import urls
from moto.eks.models import eks_backends
from moto.eks.responses import EKSResponse

from poolkeeper_sandbox.clusters.managed.nodegroup import Update
from poolkeeper_sandbox.clusters.managed.rules import refusal
from poolkeeper_sandbox.compute.calls import AwsError, Call, Document
from poolkeeper_sandbox.compute.timeline import Timeline
from poolkeeper_sandbox.versions import KUBERNETES_VERSION, VERSIONS

UPGRADE_SECONDS = 2.0
_END_OF_1_34 = datetime(2026, 12, 2, tzinfo=UTC)


def install_upgrade_routes() -> None:
    """Must precede the first EKS request, when moto builds its routes."""
    of_cluster = ("insights", "addons", "addons/(?P<addonName>[^/]+)", "addons/(?P<addonName>[^/]+)/update")
    paths = (
        "cluster-versions",
        "addons/supported-versions",
        "addons/configuration-schemas",
        *(f"clusters/(?P<name>[^/]+)/{p}" for p in of_cluster),
    )
    urls.url_paths.update({f"{{0}}/{path}$": EKSResponse.dispatch for path in paths})


def record_of(call: Call) -> Any:
    name = call.params.get("clusterName") or call.params["name"]
    return eks_backends[call.place.account][call.place.region].describe_cluster(name)


def updates_of(record: Any, addon: str | None = None) -> list[Update]:
    updates: dict[str | None, list[Update]] = vars(record).setdefault("updates", {})
    return updates.setdefault(addon, [])


def replayed(updates: list[Update], call: Call) -> Update | None:
    token = call.params.get("clientRequestToken")
    if token and not 33 <= len(token) <= 126:
        raise refusal("The client request token parameter must be between 33 and 126 characters.")
    return next((update for update in updates if token and update.token == token), None)


def _next_version(record: Any) -> str:
    return f"1.{int(record.version.split('.')[1]) + 1}"


class UpgradeApi:
    def __init__(self, timeline: Timeline) -> None:
        self.insight_status = "PASSING"
        self._timeline = timeline

    def describe_cluster_versions(self, call: Call) -> Document:
        described = [
            {
                "clusterVersion": version,
                "clusterType": "eks",
                "defaultVersion": version == KUBERNETES_VERSION,
                "versionStatus": "STANDARD_SUPPORT" if version == VERSIONS[-1] else "EXTENDED_SUPPORT",
                # EKS brings a version about every four months, and supports it for fourteen.
                "endOfStandardSupportDate": _END_OF_1_34 + timedelta(days=120 * (int(version[2:]) - 34)),
            }
            for version in call.params.get("clusterVersions") or reversed(VERSIONS)
            if version in VERSIONS
        ]
        return {"clusterVersions": described}

    def list_insights(self, call: Call) -> Document:
        version, status, wanted = _next_version(record_of(call)), self.insight_status, call.params.get("filter", {})
        reason = f"{'No d' if status == 'PASSING' else 'D'}eprecated API usage detected within the last 30 days."
        insight = {
            "id": f"deprecated-apis-{version}",
            "name": f"Deprecated APIs removed in Kubernetes v{version}",
            "category": "UPGRADE_READINESS",
            "kubernetesVersion": version,
            "insightStatus": {"status": status, "reason": reason},
        }
        facts = {"categories": "UPGRADE_READINESS", "kubernetesVersions": version, "statuses": status}
        return {"insights": [insight] if all(facts[name] in values for name, values in wanted.items()) else []}

    def update_cluster_version(self, call: Call) -> Document:
        record, version = record_of(call), call.params["version"]
        if earlier := replayed(updates_of(record), call):
            return {"update": earlier.describe()}
        if record.status != "ACTIVE":
            raise AwsError("ResourceInUseException", f"Cluster {record.name} currently has an update in progress.")
        if version not in VERSIONS or version != _next_version(record):
            raise refusal(f"Unsupported Kubernetes minor version update from {record.version} to {version}")
        if behind := [name for name, group in record.nodegroups.items() if group.settings["version"] != record.version]:
            problem = (
                f"Nodegroups [{', '.join(behind)}] must be updated to match cluster version {record.version} first"
            )
            raise refusal(problem)
        if self.insight_status == "ERROR" and not call.params.get("force"):
            raise AwsError("InvalidStateException", "The cluster has failing upgrade readiness insights.")
        update = Update("VersionUpdate", [{"type": "Version", "value": version}], call.params.get("clientRequestToken"))
        updates_of(record).append(update)

        def begin() -> None:
            record.status = "UPDATING"

        def finish() -> None:
            record.status, record.version, update.status = "ACTIVE", version, "Successful"

        # For a moment the cluster is still described as ACTIVE.
        self._timeline.after(UPGRADE_SECONDS / 4, begin)
        self._timeline.after(UPGRADE_SECONDS, finish)
        return {"update": update.describe()}
