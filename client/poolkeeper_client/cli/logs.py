"""`poolkeeper pool logs` and `poolkeeper cluster logs`."""

import os
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from poolkeeper_client.cli.arguments import ClusterName, PoolName
from poolkeeper_client.cli.connection import Connection
from poolkeeper_client.cli.failures import Failure
from poolkeeper_client.cli.terminal import show, show_json, tell
from poolkeeper_client.errors import ApiError, UsageError

if TYPE_CHECKING:
    from poolkeeper_client.models import LogCollection

Out = Annotated[Path | None, typer.Option(metavar="FILE", help="The .tar.gz to write; by default a new one here.")]
Nodes = Annotated[
    list[str] | None, typer.Option("--node", metavar="NODE", help="By name or instance id; repeatable. Default: all.")
]


def pool_logs(cluster: ClusterName, name: PoolName, *, nodes: Nodes = None, out: Out = None, api: Connection) -> None:
    """Download the logs of a pool's nodes as one archive, with a folder per node."""
    from poolkeeper_client.logs import start_collections

    _write(
        api, out or _default_name(cluster, name), lambda _: start_collections(api.client, cluster, name, nodes or ())
    )


def cluster_logs(cluster: ClusterName, *, out: Out = None, api: Connection) -> None:
    """Download the logs of the nodes of all pools as one archive, with a folder per node."""
    from poolkeeper_client.logs import start_collections

    def start(report: list[dict[str, Any]]) -> list["LogCollection"]:
        started = []
        for pool in api.client.list_pools(cluster):
            try:
                started += start_collections(api.client, cluster, pool.name)
            except ApiError as error:
                tell(f"{pool.name}: {error}", "red")
                report.append({"nodePool": pool.name, "status": "FAILED", "message": str(error)})
        return started

    _write(api, out or _default_name(cluster), start)


def _default_name(*names: str) -> Path:
    return Path(Path(f"{'-'.join(names)}-logs-{datetime.now().astimezone():%Y%m%d-%H%M%S}.tar.gz").name)


def _write(api: Connection, path: Path, start: Callable[[list[dict[str, Any]]], list["LogCollection"]]) -> None:
    import tarfile

    from poolkeeper_client.logs import add_collection

    report: list[dict[str, Any]] = []
    try:
        # Logs can hold secrets, so only the owner may read them.
        target = open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600))  # noqa: SIM115
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}. Name another file with --out.") from error
    try:
        with target, tarfile.open(fileobj=target, mode="w:gz", compresslevel=6) as archive:
            for collection in start(report):
                tell(f"Collecting from {collection.total} nodes of pool {collection.node_pool}")
                for node in add_collection(api.client, collection, archive):
                    about = {key: value for key, value in node.wire().items() if key not in ("url", "consoleOutput")}
                    report.append({"nodePool": collection.node_pool, **about, "status": node.status})
                    if node.status == "FAILED":
                        kept = " Its console output is in the archive." if node.console_output else ""
                        tell(f"{node.name or node.instance_id}: {node.message}{kept}", "yellow")
    finally:
        if not report:
            path.unlink()
    if not report:
        raise UsageError("There are no nodes, so no archive was written.")
    result: dict[str, Any] = {"file": str(path), "nodes": report}
    collected = sum(each["status"] == "COLLECTED" for each in report)
    said = f"Wrote {path}: {collected} of {len(report)} collected."
    if api.output != "json":
        show(said)
    if collected < len(report):
        raise Failure("LogsIncomplete", said, shown=True, **result)
    if api.output == "json":
        show_json(result)
