"""The routes about whole clusters."""

from collections.abc import Iterator
from datetime import datetime
from typing import Unpack

from poolkeeper_client import models
from poolkeeper_client.bodies import CheckRequest, RegisterRequest
from poolkeeper_client.calls import Calls, Terms, operation_in, parse, plan_in
from poolkeeper_client.cluster_bodies import ClusterDocument, DecommissionRequest, UpgradeRequest
from poolkeeper_client.models import Operation, Plan


class ClusterCalls(Calls):
    def list_clusters(self) -> Iterator[models.Cluster]:
        return self._list(models.Cluster, "clusters", ["clusters"])

    def get_cluster(self, cluster: str) -> models.Cluster:
        return self._get(models.Cluster, ["clusters", cluster])

    def list_stacks(self, cluster: str) -> Iterator[models.Stack]:
        return self._list(models.Stack, "stacks", ["clusters", cluster, "stacks"])

    def list_service_accounts(self, cluster: str) -> Iterator[models.ServiceAccount]:
        return self._list(models.ServiceAccount, "serviceAccounts", ["clusters", cluster, "serviceaccounts"])

    def list_adoptable(self, cluster: str) -> Iterator[models.Adoptable]:
        return self._list(models.Adoptable, "groups", ["clusters", cluster, "adoptable"])

    def find_node(self, cluster: str, node: str) -> models.FoundNode:
        """By instance id, provider id or node name. A node that has been retired is found too, with `gone`."""
        return self._get(models.FoundNode, ["clusters", cluster, "nodes", node.rpartition("/")[2]])

    def register_cluster(self, cluster: str, body: RegisterRequest, **terms: Unpack[Terms]) -> Operation:
        return operation_in(self._start("PUT", ["clusters", cluster], body, {}, terms))

    def plan_register(self, cluster: str, body: RegisterRequest) -> Plan:
        return self._dry_run("PUT", ["clusters", cluster], body)

    def check_cluster(self, cluster: str, body: CheckRequest | None = None) -> models.CheckReport:
        """Changes nothing. A cluster that is not registered needs a `region`. A failed check is not raised."""
        return parse(models.CheckReport, self._transport.send("POST", ["clusters", cluster, "check"], {}, body or {}))

    def forget_cluster(self, cluster: str) -> None:
        self._transport.send("DELETE", ["clusters", cluster], {})

    def freeze_cluster(self, cluster: str, until: datetime, *, reason: str) -> models.Freeze:
        """A time without a zone is local. A freeze can be made longer, but not shorter."""
        body = {"until": until.astimezone().isoformat(), "reason": reason}
        return parse(models.Freeze, self._transport.send("POST", ["clusters", cluster, "freeze"], {}, body))

    def unfreeze_cluster(self, cluster: str, *, reason: str | None = None) -> None:
        self._transport.send("DELETE", ["clusters", cluster, "freeze"], {"reason": reason})

    def get_drift(self, cluster: str, pool: str | None = None) -> models.DriftReport:
        """Of one pool or of all, read live."""
        return self._get(
            models.DriftReport, ["clusters", cluster, *([] if pool is None else ["nodepools", pool]), "drift"]
        )

    def apply(self, document: ClusterDocument, **terms: Unpack[Terms]) -> Operation:
        """If this document is being applied already, that operation is the answer."""
        # Pruning has a route of its own, so that IAM can withhold it.
        path = ["clusters", document["name"], "apply", *(["prune"] if document.get("prune") else [])]
        return operation_in(self._start("POST", path, document, {}, terms))

    def plan_apply(self, document: ClusterDocument) -> Plan:
        return plan_in(self._transport.send("POST", ["clusters", document["name"], "plan"], {}, document))

    def upgrade_cluster(self, cluster: str, body: UpgradeRequest, **terms: Unpack[Terms]) -> Operation:
        return operation_in(self._start("PATCH", ["clusters", cluster], body, {}, terms))

    def plan_upgrade(self, cluster: str, body: UpgradeRequest) -> Plan:
        return self._dry_run("PATCH", ["clusters", cluster], body)

    def decommission_cluster(self, cluster: str, body: DecommissionRequest, **terms: Unpack[Terms]) -> Operation:
        return operation_in(self._start("POST", ["clusters", cluster, "decommission"], body, {}, terms))

    def plan_decommission(self, cluster: str, body: DecommissionRequest) -> Plan:
        return self._dry_run("POST", ["clusters", cluster, "decommission"], body)
