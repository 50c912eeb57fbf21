"""The service accounts that a cluster's documents have made."""

from poolkeeper.domain.cluster.records import Cluster
from poolkeeper.domain.cluster.service_accounts import KeptAccount, ServiceAccountList, ServiceAccountView
from poolkeeper.domain.paging import Paging
from poolkeeper.services.context import Context

OIDC_PART = "oidc-provider"


def accounts_of(cluster: Cluster) -> dict[str, KeptAccount]:
    return dict(sorted(cluster.applied.service_accounts.items()))


def part_of(key: str) -> str:
    return f"service-account/{key}"


def list_service_accounts(context: Context, cluster_name: str, paging: Paging) -> ServiceAccountList:
    cluster = context.require_cluster(cluster_name)
    page, token = paging.cut(sorted(accounts_of(cluster).values(), key=_place), _place)
    views = [
        ServiceAccountView(
            **kept.spec.model_dump(),
            effective_role_arn=kept.role_arn,
            status=kept.status,
            status_message=kept.status_message,
            stack_id=ref.id if (ref := cluster.extra_stacks.get(part_of(kept.spec.key))) else None,
        )
        for kept in page
    ]
    # An operation that was cancelled, or gave up, has said no more about them.
    for view in views:
        if view.status == "UPDATING" and not cluster.operation_id:
            view.status, view.status_message = "ERROR", "Its last change did not finish. Apply the document again."
    return ServiceAccountList(service_accounts=views, next_token=token)


def _place(kept: KeptAccount) -> str:
    return f"{kept.spec.namespace} {kept.spec.name}"
