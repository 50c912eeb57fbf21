"""A document's sections beside its pools, and the chores that each of them needs."""

from poolkeeper.domain.document import ClusterDocument
from poolkeeper.domain.errors import Invalid
from poolkeeper.domain.service_accounts import object_of
from poolkeeper.domain.tasks import Proposal
from poolkeeper.services.apply.site import Site
from poolkeeper.services.chores.addons import propose_addons
from poolkeeper.services.chores.control_plane import propose_control_plane
from poolkeeper.services.chores.manifest_plans import kept_manifests, propose_manifest_removals, propose_manifests
from poolkeeper.services.chores.service_account_plans import (
    kept_service_accounts,
    propose_service_account_removals,
    propose_service_accounts,
)
from poolkeeper.services.chores.version import propose_version
from poolkeeper.services.context import Context
from poolkeeper.services.service_accounts import accounts_of


def propose_foundation(site: Site, document: ClusterDocument, registration: Proposal | None) -> list[Proposal]:
    """What pools stand on, in order."""
    around = site.planner.context, site.planner.cluster, site.plane
    found, version = [], document.version
    with site.gathering():
        if document.control_plane and (made := propose_control_plane(*around, document.control_plane, version)):
            found.append(made)
            version = version if site.plane else made.payload["version"]
            site.new_zones = None if site.plane else made.payload["settings"].get("vpc", {}).get("availabilityZones")
    found += filter(None, [registration])
    with site.gathering():
        if site.plane and version not in (None, site.plane.version):
            require_cluster_rights(site.planner.context, "version")
        if site.plane and version:
            found += filter(None, [propose_version(site.planner.context, site.planner.cluster, site.plane, version)])
    if site.plane or not site.violations:
        with site.gathering():
            if document.addons:
                require_cluster_rights(site.planner.context, "addons")
            if site.planner.context.settings.manage_clusters:
                found += filter(None, [propose_addons(*around, document.addons, version, bool(document.control_plane))])
    return found


def propose_contents(site: Site, document: ClusterDocument) -> list[Proposal]:
    """What is put into the cluster, in order."""
    cluster, prune = site.planner.cluster, bool(document.prune)
    around = site.planner.context, cluster, site.plane
    found: list[Proposal | None] = []
    if (accounts := document.service_accounts) is not None:
        with site.gathering():
            found.append(propose_service_accounts(*around, accounts, prune))
            found.append(propose_service_account_removals(*around, accounts, prune))
            site.warnings += [] if prune else kept_service_accounts(cluster, accounts)
    if (manifests := document.manifests) is not None:
        with site.gathering():
            found.append(propose_manifests(*around, manifests, prune))
            if prune:
                staying = [kept.spec for kept in accounts_of(cluster).values()] if accounts is None else accounts
                objects = [object_of(account, None) for account in staying]
                found.append(propose_manifest_removals(site.planner.context, cluster, manifests, objects))
            else:
                site.warnings += kept_manifests(cluster, manifests)
    return [*filter(None, found)]


def require_cluster_rights(context: Context, field: str) -> None:
    if not context.settings.manage_clusters:
        raise Invalid.of(
            field, "this deployment may not change clusters themselves; deploy it with ManageClusters=true"
        )
