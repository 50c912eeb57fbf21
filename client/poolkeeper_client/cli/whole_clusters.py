"""`poolkeeper cluster export`, `upgrade` and `decommission`."""

import sys
from typing import Annotated, cast

import typer

from poolkeeper_client.cli.arguments import ClusterName, FailOnRisk, File, IdempotencyKey, NoWait, Reason, WaitForLock
from poolkeeper_client.cli.connection import Connection, PlanConnection
from poolkeeper_client.cli.documents import read_source
from poolkeeper_client.cli.failures import Failure
from poolkeeper_client.cli.option_flags import DrainFlags, RolloutFlags
from poolkeeper_client.cli.overlay import listed, overlay, pairs
from poolkeeper_client.cli.plans import show_plan
from poolkeeper_client.cli.review import obstacle_in
from poolkeeper_client.cli.terminal import can_ask, show_json, show_yaml, tell
from poolkeeper_client.cli.values import escaped
from poolkeeper_client.cli.work import Work, WorkFlags
from poolkeeper_client.cluster_bodies import DecommissionRequest, UpgradeRequest
from poolkeeper_client.errors import UsageError


def export(
    cluster: ClusterName,
    *,
    images: Annotated[bool, typer.Option(help="Name each pool's AMI. Without, `version` can move them.")] = True,
    api: Connection,
) -> None:
    """Print the cluster document of a live cluster."""
    from poolkeeper_client.export import document_of

    found, pools = api.client.get_cluster(cluster), []
    for pool in api.client.list_pools(cluster):
        if pool.status in ("DELETING", "DELETED"):
            tell(f"Pool {pool.name} is {pool.status}, and is left out.", "yellow")
            continue
        if pool.operation_id:
            tell(
                f"Pool {pool.name} is being changed by operation {pool.operation_id}. It is exported as it was before.",
                "yellow",
            )
        pools.append(pool)
    document = escaped(document_of(found, pools, api.client.list_service_accounts(cluster), images))
    tell("Manifests are not kept, so none are exported. A document without that section leaves them alone.")
    if api.output == "json":
        show_json(document)
    else:
        show_yaml(document)


def upgrade(
    cluster: ClusterName,
    *,
    version: Annotated[str | None, typer.Option(metavar="1.NN", help="The Kubernetes version to go to.")] = None,
    addon: Annotated[list[str] | None, typer.Option(metavar="NAME=VERSION", help="Pin an add-on. Repeatable.")] = None,
    release: Annotated[
        list[str] | None,
        typer.Option(metavar="FAMILY=NAME", help="Roll to this release, not to the newest. Repeatable."),
    ] = None,
    ignore_insights: Annotated[bool, typer.Option("--ignore-insights", help="Go on although EKS objects.")] = False,
    file: File = None,
    options: RolloutFlags,
    flags: WorkFlags,
    api: PlanConnection,
) -> None:
    """Upgrade the control plane, the add-ons and each pool in turn. Run again, it finishes what is left."""
    source = read_source(file, UpgradeRequest)
    given = {
        "version": version,
        "addons": pairs("--addon", addon),
        "releases": pairs("--release", listed(release)),
        "force": ignore_insights or None,
    }
    body = cast(UpgradeRequest, overlay(options.over(source.document), given))
    if not body.get("version"):
        raise UsageError("Give the Kubernetes version, with --version or in the file.")
    work = Work(
        cluster,
        plan=lambda: api.client.plan_upgrade(cluster, body),
        start=lambda terms: api.client.upgrade_cluster(cluster, body, **terms),
        question=f"Upgrade cluster {cluster} to {body['version']}?",
        source=source,
    )
    flags.carry_out(work, api)


def decommission(
    cluster: ClusterName,
    *,
    confirm: Annotated[str | None, typer.Option(metavar="CLUSTER", help="Its name again; else you are asked.")] = None,
    remove_volumes: Annotated[bool, typer.Option("--remove-volumes", help="Delete its EBS volumes too.")] = False,
    options: DrainFlags,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List all that would go, and change nothing.")] = False,
    plan: Annotated[str | None, typer.Option(metavar="ID", help="Remove what that dry run listed, or refuse.")] = None,
    idempotency_key: IdempotencyKey = None,
    no_wait: NoWait = False,
    reason: Reason = None,
    wait_for_lock: WaitForLock = None,
    fail_on_risk: FailOnRisk = False,
    api: PlanConnection,
) -> None:
    """Remove a cluster's load balancers, pools and roles, and its control plane if Poolkeeper made it."""
    if confirm not in (None, cluster):
        raise UsageError(f"Nothing was changed: --confirm says {confirm!r}, and the cluster is {cluster}.")
    body = cast(DecommissionRequest, options.over({"confirm": cluster, "removeVolumes": remove_volumes}))
    flags = WorkFlags(
        dry_run, plan, idempotency_key, no_wait, reason=reason, wait_for_lock=wait_for_lock, fail_on_risk=fail_on_risk
    )
    flags.check(api)
    if not (confirm or dry_run):
        found = api.client.plan_decommission(cluster, body)
        show_plan(found, tell)
        if obstacle := obstacle_in(cluster, found, fail_on_risk):
            raise obstacle
        _ask_for_name(cluster)
        flags.plan = found.id if plan is None else plan
    work = Work(
        cluster,
        plan=lambda: api.client.plan_decommission(cluster, body),
        start=lambda terms: api.client.decommission_cluster(cluster, body, **terms),
    )
    flags.carry_out(work, api)


def _ask_for_name(cluster: str) -> None:
    if not can_ask():
        raise UsageError(f"Nothing was changed: there is no terminal to ask on. Add --confirm {cluster}.")
    tell("This cannot be undone. Type the cluster's name to go on:", "bold")
    if sys.stdin.readline().strip() != cluster:
        raise Failure("NotConfirmed", "Nothing was changed: that is not the cluster's name.")
