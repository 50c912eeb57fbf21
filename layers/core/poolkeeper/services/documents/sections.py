"""A document's sections beside its pools, and the cluster tasks that each of them needs."""

from poolkeeper.domain.cluster.service_accounts import object_of
from poolkeeper.domain.document.document import ClusterDocument
from poolkeeper.domain.errors import Invalid
from poolkeeper.domain.plan.tasks import Proposal
from poolkeeper.services.clusters.service_accounts import accounts_of
from poolkeeper.services.clusters.tasks.addons import propose_addons
from poolkeeper.services.clusters.tasks.control_plane import propose_control_plane
from poolkeeper.services.clusters.tasks.manifests import kept_manifests, propose_manifest_removals, propose_manifests
from poolkeeper.services.clusters.tasks.service_accounts import (
    kept_service_accounts,
    propose_service_account_removals,
    propose_service_accounts,
)
from poolkeeper.services.clusters.tasks.version import propose_version
from poolkeeper.services.context import Context
from poolkeeper.services.documents.planner import DocumentPlanner


def propose_foundation(
    planning: DocumentPlanner, document: ClusterDocument, registration: Proposal | None
) -> list[Proposal]:
    """What pools stand on, in order."""
    around = planning.planner.context, planning.planner.cluster, planning.plane
    found, version = [], document.version
    with planning.gathering():
        if document.control_plane and (made := propose_control_plane(*around, document.control_plane, version)):
            found.append(made)
            version = version if planning.plane else made.payload["version"]
            planning.new_zones = (
                None if planning.plane else made.payload["settings"].get("vpc", {}).get("availabilityZones")
            )
    found += filter(None, [registration])
    with planning.gathering():
        if planning.plane and version not in (None, planning.plane.version):
            require_cluster_rights(planning.planner.context, "version")
        if planning.plane and version:
            found += filter(
                None, [propose_version(planning.planner.context, planning.planner.cluster, planning.plane, version)]
            )
    if planning.plane or not planning.violations:
        with planning.gathering():
            if document.addons:
                require_cluster_rights(planning.planner.context, "addons")
            if planning.planner.context.settings.manage_clusters:
                found += filter(None, [propose_addons(*around, document.addons, version, bool(document.control_plane))])
    return found


def propose_contents(planning: DocumentPlanner, document: ClusterDocument) -> list[Proposal]:
    """What is put into the cluster, in order."""
    cluster, prune = planning.planner.cluster, bool(document.prune)
    around = planning.planner.context, cluster, planning.plane
    found: list[Proposal | None] = []
    if (accounts := document.service_accounts) is not None:
        with planning.gathering():
            found.append(propose_service_accounts(*around, accounts, prune))
            found.append(propose_service_account_removals(*around, accounts, prune))
            planning.warnings += [] if prune else kept_service_accounts(cluster, accounts)
    if (manifests := document.manifests) is not None:
        with planning.gathering():
            found.append(propose_manifests(*around, manifests, prune))
            if prune:
                staying = [kept.spec for kept in accounts_of(cluster).values()] if accounts is None else accounts
                objects = [object_of(account, None) for account in staying]
                found.append(propose_manifest_removals(planning.planner.context, cluster, manifests, objects))
            else:
                planning.warnings += kept_manifests(cluster, manifests)
    return [*filter(None, found)]


def require_cluster_rights(context: Context, field: str) -> None:
    if not context.settings.manage_clusters:
        raise Invalid.of(
            field, "this deployment may not change clusters themselves; deploy it with ManageClusters=true"
        )
