"""The API's routes as methods."""

import time
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from itertools import islice
from typing import Literal, Unpack

from poolkeeper_client import models
from poolkeeper_client.bodies import (
    AdoptRequest,
    CreateRequest,
    DeleteNodesRequest,
    PoolRequest,
    RequestOptions,
    ResumeRequest,
    RollbackRequest,
    ScaleRequest,
    UpdateRequest,
)
from poolkeeper_client.calls import Path, Terms, operation_in, parse, plan_in
from poolkeeper_client.cluster_calls import ClusterCalls
from poolkeeper_client.errors import UsageError, WaitTimeout
from poolkeeper_client.fleet_calls import FleetCalls
from poolkeeper_client.models import Operation, Plan
from poolkeeper_client.transport import Query

DELETE_PARAMETERS = {
    "maxSurge": "maxSurge",
    "maxUnavailable": "maxUnavailable",
    "maxBatchSize": "maxBatchSize",
    "joinTimeout": "joinTimeout",
    "drain.timeout": "drainTimeout",
    "drain.force": "force",
    "drain.failOnError": "failOnError",
    "drain.podSelector": "podSelector",
    "drain.waitForJobs": "waitForJobs",
    "drain.jobTimeout": "jobTimeout",
    "drain.successorFirst": "successorFirst",
    "health.soak": "healthSoak",
    "health.timeout": "healthTimeout",
    "health.alarms": "healthAlarms",
    "health.gates": "healthGates",
    "onFailure": "onFailure",
    "accept": "accept",
    "inWindow": "inWindow",
}


class Client(ClusterCalls, FleetCalls):
    """Methods that start work return at once with the operation; `wait` or `watch` follow it."""

    def list_pools(self, cluster: str | None = None) -> Iterator[models.Pool]:
        """Without a cluster: the pools of all clusters, as stored, without live figures."""
        return self._list(models.Pool, "nodePools", ["nodepools"] if cluster is None else _pools(cluster))

    def get_pool(self, cluster: str, pool: str) -> models.Pool:
        return self._get(models.Pool, _pools(cluster, pool))

    def list_nodes(self, cluster: str, pool: str) -> Iterator[models.Node]:
        return self._list(models.Node, "nodes", _pools(cluster, pool, "nodes"))

    def collect_logs(self, cluster: str, pool: str, nodes: Sequence[str] = ()) -> models.LogCollection:
        """Starts to collect from these nodes, or from all. `poolkeeper_client.logs` makes an archive of it."""
        body = {"nodes": list(nodes)} if nodes else {}
        return parse(models.LogCollection, self._transport.send("POST", _pools(cluster, pool, "logs"), {}, body))

    def get_logs(self, cluster: str, pool: str, collection: str) -> models.LogCollection:
        return self._get(models.LogCollection, _pools(cluster, pool, "logs", collection))

    def list_node_logs(self, cluster: str, pool: str, collection: str) -> Iterator[models.NodeLogs]:
        return self._list(models.NodeLogs, "nodes", _pools(cluster, pool, "logs", collection))

    def get_stack(self, cluster: str, pool: str) -> models.Stack:
        return self._get(models.Stack, _pools(cluster, pool, "stack"))

    def get_pool_history(
        self, cluster: str, pool: str, *, cloudtrail: bool = False, limit: int | None = None
    ) -> models.PoolHistory:
        """The newest `limit` stack events and scaling activities, or all of them."""
        pages = self._pages(_pools(cluster, pool, "events"), {"cloudtrail": cloudtrail or None})
        history = parse(models.PoolHistory, next(pages))
        later = (event for page in pages for event in parse(models.PoolHistory, page).events)
        history.events = history.events[:limit]
        history.events += islice(later, None if limit is None else limit - len(history.events))
        return history

    def create_pool(self, cluster: str, body: CreateRequest, **terms: Unpack[Terms]) -> Operation:
        """With `nodePools`, all are accepted or none, as one operation with `children`."""
        return operation_in(self._start("POST", _pools(cluster), body, {}, terms))

    def plan_create(self, cluster: str, body: CreateRequest) -> Plan:
        return self._dry_run("POST", _pools(cluster), body)

    def update_pool(
        self, cluster: str, pool: str, body: PoolRequest | UpdateRequest, **terms: Unpack[Terms]
    ) -> Operation:
        return operation_in(self._start("PATCH", _pools(cluster, pool), body, {}, terms))

    def plan_update(self, cluster: str, pool: str, body: PoolRequest | UpdateRequest) -> Plan:
        # A route of its own, which IAM can grant to those who may change nothing.
        return plan_in(self._transport.send("POST", _pools(cluster, pool, "plan"), {}, body))

    def delete_pool(
        self, cluster: str, pool: str, options: RequestOptions | None = None, **terms: Unpack[Terms]
    ) -> Operation | None:
        """None if there is no such pool."""
        reply = self._start("DELETE", _pools(cluster, pool), None, _delete_query(options or {}), terms)
        return None if reply is None else operation_in(reply)

    def plan_delete(self, cluster: str, pool: str, options: RequestOptions | None = None) -> Plan | None:
        """None if there is no such pool."""
        reply = self._transport.send("DELETE", _pools(cluster, pool), {**_delete_query(options or {}), "dryRun": True})
        return None if reply is None else plan_in(reply)

    def repair_pool(
        self, cluster: str, pool: str, options: RequestOptions | None = None, **terms: Unpack[Terms]
    ) -> Operation:
        return operation_in(self._start("POST", _pools(cluster, pool, "repair"), {"options": options or {}}, {}, terms))

    def plan_repair(self, cluster: str, pool: str, options: RequestOptions | None = None) -> Plan:
        path = _pools(cluster, pool, "repair")
        return self._dry_run("POST", path, {"options": options or {}})

    def list_revisions(self, cluster: str, pool: str) -> Iterator[models.Revision]:
        """The pool's last 20 specs, newest first."""
        return self._list(models.Revision, "revisions", _pools(cluster, pool, "revisions"))

    def rollback_pool(
        self, cluster: str, pool: str, body: RollbackRequest | None = None, **terms: Unpack[Terms]
    ) -> Operation:
        """An update to an earlier revision, image included. The live size is left alone."""
        return operation_in(self._start("POST", _pools(cluster, pool, "rollback"), body or {}, {}, terms))

    def plan_rollback(self, cluster: str, pool: str, body: RollbackRequest | None = None) -> Plan:
        return self._dry_run("POST", _pools(cluster, pool, "rollback"), body or {})

    def scale_pool(self, cluster: str, pool: str, body: ScaleRequest, **terms: Unpack[Terms]) -> Operation:
        return operation_in(self._start("POST", _pools(cluster, pool, "scale"), body, {}, terms))

    def plan_scale(self, cluster: str, pool: str, body: ScaleRequest) -> Plan:
        return self._dry_run("POST", _pools(cluster, pool, "scale"), body)

    def delete_nodes(self, cluster: str, pool: str, body: DeleteNodesRequest, **terms: Unpack[Terms]) -> Operation:
        return operation_in(self._start("POST", _pools(cluster, pool, "nodes", "delete"), body, {}, terms))

    def plan_delete_nodes(self, cluster: str, pool: str, body: DeleteNodesRequest) -> Plan:
        return self._dry_run("POST", _pools(cluster, pool, "nodes", "delete"), body)

    def adopt_pool(self, cluster: str, pool: str, body: AdoptRequest, **terms: Unpack[Terms]) -> Operation:
        return operation_in(self._start("POST", _pools(cluster, pool, "adopt"), body, {}, terms))

    def plan_adopt(self, cluster: str, pool: str, body: AdoptRequest) -> Plan:
        return self._dry_run("POST", _pools(cluster, pool, "adopt"), body)

    def release_pool(self, cluster: str, pool: str, **terms: Unpack[Terms]) -> Operation:
        return operation_in(self._start("POST", _pools(cluster, pool, "release"), None, {}, terms))

    def plan_release(self, cluster: str, pool: str) -> Plan:
        return self._dry_run("POST", _pools(cluster, pool, "release"))

    def list_decisions(self, cluster: str, pool: str) -> Iterator[models.Decision]:
        """Of the built-in autoscaler, newest first."""
        return self._list(models.Decision, "decisions", _pools(cluster, pool, "decisions"))

    def list_operations(
        self,
        cluster: str | None = None,
        *,
        status: str | None = None,
        pool: str | None = None,
        since: datetime | None = None,
        requested_by: str | None = None,
        type: str | None = None,
        node: str | None = None,
    ) -> Iterator[Operation]:
        """Newest first. Without a cluster: those of all clusters.

        `requested_by` is any part of the caller, and `node` a name or instance id. A `since` without a zone is local.
        """
        path = ["operations"] if cluster is None else _operations(cluster)
        query = {"status": status, "nodePool": pool, "requestedBy": requested_by, "type": type, "node": node}
        return self._list(Operation, "operations", path, {**query, "since": since and since.astimezone().isoformat()})

    def get_operation(self, cluster: str, operation_id: str) -> Operation:
        return self._get(Operation, _operations(cluster, operation_id))

    def find_operation(self, id_or_prefix: str) -> Operation:
        """In any cluster. A prefix has at least 6 characters; if several ids begin with it, Conflict is raised."""
        return self._get(Operation, ["operations", id_or_prefix])

    def list_operation_events(
        self, cluster: str, operation_id: str, *, children: bool = False
    ) -> Iterator[models.OperationEvent]:
        """Oldest first. With `children`, the events of each child follow, one child after another."""
        path = _operations(cluster, operation_id, "events")
        return self._list(models.OperationEvent, "events", path, {"children": children or None})

    def pause_operation(self, cluster: str, operation_id: str, *, reason: str | None = None) -> Operation:
        path = _operations(cluster, operation_id, "pause")
        return operation_in(self._start("POST", path, None, {}, {"reason": reason}))

    def resume_operation(
        self, cluster: str, operation_id: str, body: ResumeRequest | None = None, *, reason: str | None = None
    ) -> Operation:
        path = _operations(cluster, operation_id, "resume")
        return operation_in(self._start("POST", path, body or {}, {}, {"reason": reason}))

    def cancel_operation(
        self, cluster: str, operation_id: str, *, rollback: bool = False, reason: str | None = None
    ) -> Operation:
        path = _operations(cluster, operation_id, "cancel")
        return operation_in(self._start("POST", path, {"rollback": rollback}, {}, {"reason": reason}))

    def answer_hook(
        self,
        cluster: str,
        operation_id: str,
        hook_id: str,
        result: Literal["continue", "abort"],
        *,
        reason: str | None = None,
    ) -> Operation:
        """The same answer again changes nothing. Once the node has moved on, NotFound is raised."""
        path = _operations(cluster, operation_id, "hooks", hook_id)
        return operation_in(self._start("POST", path, {"result": result}, {}, {"reason": reason}))

    def watch(self, operation: Operation, *, timeout: float | None = None, interval: float = 1) -> Iterator[Operation]:
        """Yields the operation, and again whenever it changes, until it has ended or is paused."""
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        yield operation
        while not operation.at_rest:
            if (left := deadline - time.monotonic()) <= 0:
                raise WaitTimeout(operation)
            time.sleep(min(interval, left))
            if (latest := self.get_operation(operation.cluster, operation.id)) != operation:
                yield (operation := latest)

    def wait(self, operation: Operation, *, timeout: float | None = None, interval: float = 1) -> Operation:
        """The operation once it has ended or is paused. A failure is not raised: look at `status`."""
        for latest in self.watch(operation, timeout=timeout, interval=interval):
            operation = latest
        return operation


def _pools(cluster: str, *rest: str) -> Path:
    return ["clusters", cluster, "nodepools", *rest]


def _operations(cluster: str, *rest: str) -> Path:
    return ["clusters", cluster, "operations", *rest]


def _delete_query(options: Mapping[str, object]) -> Query:
    flat: dict[str, object] = {}
    for name, value in options.items():
        flat |= {f"{name}.{part}": inner for part, inner in value.items()} if isinstance(value, dict) else {name: value}
    given = {name: value for name, value in flat.items() if value is not None}
    if unknown := sorted(given.keys() - DELETE_PARAMETERS.keys()):
        raise UsageError(f"A delete does not take {', '.join(unknown)}. It takes {', '.join(DELETE_PARAMETERS)}.")
    for name, items in given.items():
        if isinstance(items, list):
            if any("," in str(item) for item in items):
                raise UsageError(f"A delete cannot carry a comma in {name}. Put it into the pool's defaultOptions.")
            # A lone comma is the empty list, which lifts the pool's own alarms.
            given[name] = ",".join(map(str, items)) or (None if name == "accept" else ",")
    return {DELETE_PARAMETERS[name]: value for name, value in given.items()}
