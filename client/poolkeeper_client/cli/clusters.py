"""`poolkeeper cluster`."""

from dataclasses import dataclass
from typing import Annotated, cast

import typer

from poolkeeper_client.bodies import CheckRequest, RegisterRequest
from poolkeeper_client.cli import details, rows
from poolkeeper_client.cli.arguments import ClusterName, File, WaitForLock, Yes
from poolkeeper_client.cli.cluster_flags import FleetFlags
from poolkeeper_client.cli.connection import Connection, PlanConnection
from poolkeeper_client.cli.documents import Document, read_document, read_source
from poolkeeper_client.cli.failures import Failure
from poolkeeper_client.cli.grouping import command, group
from poolkeeper_client.cli.locks import when_unlocked
from poolkeeper_client.cli.overlay import overlay
from poolkeeper_client.cli.terminal import show, show_json
from poolkeeper_client.cli.work import Work, WorkFlags, confirm
from poolkeeper_client.errors import NotFound, UsageError

app = group("Register, check, upgrade and look at EKS clusters.")


@dataclass
class AddressFlags:
    region: Annotated[str | None, typer.Option(metavar="NAME", help="The cluster's region.")] = None
    eks_name: Annotated[str | None, typer.Option(metavar="NAME", help="Its name in EKS, if that differs.")] = None
    role_arn: Annotated[
        str | None, typer.Option(metavar="ARN", help="For another account: the target-account template's role.")
    ] = None
    relay_arn: Annotated[
        str | None, typer.Option(metavar="ARN", help="For a private endpoint: the relay function; '' for none.")
    ] = None

    def over(self, body: Document) -> Document:
        way = {"roleArn": self.role_arn, "relayFunctionArn": self.relay_arn}
        return overlay(body, {"region": self.region, "eksName": self.eks_name, **way})


@command(app, "register")
def register(
    cluster: ClusterName,
    *,
    address: AddressFlags,
    encrypted_files: Annotated[
        bool, typer.Option("--encrypted-files", help="Make the KMS keys that nodes' encrypted files need, for good.")
    ] = False,
    successor_first: Annotated[
        bool | None,
        typer.Option(help="Install the confined right to patch pods, which moves them without a gap; or remove it."),
    ] = None,
    deletion_protection: Annotated[bool | None, typer.Option(help="Refuse to forget or decommission it.")] = None,
    fleet: FleetFlags,
    file: File = None,
    flags: WorkFlags,
    api: PlanConnection,
) -> None:
    """Register an EKS cluster. Registering it again replaces what you give, and keeps the rest."""
    source = read_source(file, RegisterRequest)
    choices = {
        "encryptedFiles": encrypted_files or None,
        "successorFirst": successor_first,
        "deletionProtection": deletion_protection,
    }
    document = overlay(address.over(source.document), choices)
    if not document.get("region"):
        raise UsageError("Give the cluster's region, with --region or in the file.")
    body = cast(RegisterRequest, fleet.over(document, lambda: _labels_of(cluster, api)))
    work = Work(
        cluster,
        plan=lambda: api.client.plan_register(cluster, body),
        start=lambda terms: api.client.register_cluster(cluster, body, **terms),
        source=source,
    )
    flags.carry_out(work, api)


def _labels_of(cluster: str, api: Connection) -> dict[str, str]:
    try:
        return api.client.get_cluster(cluster).labels
    except NotFound:
        return {}


@command(app, "check")
def check(cluster: ClusterName, *, address: AddressFlags, file: File = None, api: Connection) -> None:
    """Test every link to a cluster, and name the remedy for each failure. It need not be registered."""
    # The file is the one for `register`, of which these fields have no part in this.
    unused = (
        "defaults",
        "encryptedFiles",
        "successorFirst",
        "deletionProtection",
        "labels",
        "maintenanceWindows",
        "reason",
    )
    document = address.over(read_document(file, RegisterRequest))
    body = cast(CheckRequest, {name: value for name, value in document.items() if name not in unused})
    report = api.client.check_cluster(cluster, body)
    if not report.ok:
        api.show_unless_json(report, details.checks)
        failed = ", ".join(each.name for each in report.checks if each.status == "failed")
        raise Failure(
            "CheckFailed", f"These checks of cluster {cluster} failed: {failed}.", shown=True, **report.wire()
        )
    api.show(report, details.checks)


@command(app, "list")
def list_clusters(api: Connection) -> None:
    """List the registered clusters."""
    api.show_list("clusters", api.client.list_clusters(), rows.cluster, "No cluster is registered.")


@command(app, "get")
def get(cluster: ClusterName, api: Connection) -> None:
    """Show a cluster."""
    api.show(api.client.get_cluster(cluster), details.cluster)


@command(app, "stacks")
def stacks(cluster: ClusterName, api: Connection) -> None:
    """List the CloudFormation stacks of a cluster and its pools."""
    api.show_list("stacks", api.client.list_stacks(cluster), rows.stack, "The cluster has no stacks.")


@command(app, "service-accounts")
def service_accounts(cluster: ClusterName, api: Connection) -> None:
    """List the service accounts that the cluster's document made."""
    found = api.client.list_service_accounts(cluster)
    api.show_list(
        "serviceAccounts", found, rows.service_account, "The cluster has no service accounts that Poolkeeper made."
    )


@command(app, "forget")
def forget(cluster: ClusterName, *, yes: Yes = False, wait_for_lock: WaitForLock = None, api: Connection) -> None:
    """Forget a cluster that has no pools. Nothing in AWS is touched."""
    if not yes:
        confirm(f"Forget cluster {cluster} and its defaults?", "Add --yes.")
    when_unlocked(lambda: api.client.forget_cluster(cluster), wait_for_lock)
    if api.output == "json":
        show_json({})
    else:
        show(f"Cluster {cluster} is not registered any more.")
