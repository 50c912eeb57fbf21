"""Every GET. Its role can change nothing in AWS."""

from poolkeeper.runtime import cold_start

# isort: split
from typing import Any, get_args

from aws_lambda_powertools.utilities.typing import LambdaContext
from pydantic.alias_generators import to_snake

from poolkeeper.domain import limits, views
from poolkeeper.domain.adoption.groups import AdoptableList
from poolkeeper.domain.cluster.service_accounts import ServiceAccountList
from poolkeeper.domain.errors import Invalid
from poolkeeper.domain.fleet.campaign import CampaignList, CampaignView
from poolkeeper.domain.fleet.observation import FleetStatus, State
from poolkeeper.domain.inventory.drift import DriftList
from poolkeeper.domain.logs.collection import CollectionView
from poolkeeper.domain.operation.fleet_pause import FleetView
from poolkeeper.domain.operation.operation import OperationStatus, OperationType, OperationView
from poolkeeper.domain.plan.revisions import RevisionList
from poolkeeper.domain.views import DecisionList, FoundNode
from poolkeeper.runtime.http import BOOLEAN, CAMPAIGN, CLUSTER, OPERATION, PAGED, POOL, TEXT, Api, Call
from poolkeeper.runtime.logs import logger
from poolkeeper.runtime.wiring import wiring
from poolkeeper.services.execution import fleet_pause
from poolkeeper.services.pools import discovery
from poolkeeper.services.pools.logs import get_logs
from poolkeeper.services.queries import fleet, nodes, operations, records, stacks
from poolkeeper.services.queries.drift import read_drift

CHOICES = {"status": get_args(OperationStatus), "type": get_args(OperationType)}
FILTERED = {
    **PAGED,
    **{name: {"type": "string", "enum": list(choices)} for name, choices in CHOICES.items()},
    **dict.fromkeys(("nodePool", "node", "requestedBy"), TEXT),
    "since": {"type": "string", "format": "date-time"},
}
OF_FLEET = {**PAGED, "cluster": TEXT, "label": TEXT, "state": {"type": "string", "enum": list(get_args(State))}}

api = Api()


@api.route("GET", "/v1/clusters", {200: views.ClusterList}, query=PAGED)
def list_clusters(call: Call) -> views.ClusterList:
    return records.list_clusters(wiring(), call.paging)


@api.route("GET", CLUSTER, {200: views.ClusterView})
def get_cluster(call: Call) -> views.ClusterView:
    return records.get_cluster(wiring(), call.path["cluster"])


@api.route("GET", f"{CLUSTER}/stacks", {200: views.StackList}, query=PAGED)
def list_stacks(call: Call) -> views.StackList:
    return stacks.list_stacks(wiring(), call.path["cluster"], call.paging)


@api.route("GET", f"{CLUSTER}/serviceaccounts", {200: ServiceAccountList}, query=PAGED)
def list_service_accounts(call: Call) -> ServiceAccountList:
    return records.list_service_accounts(wiring(), call.path["cluster"], call.paging)


@api.route("GET", f"{CLUSTER}/adoptable", {200: AdoptableList}, query=PAGED)
def list_adoptable(call: Call) -> AdoptableList:
    return discovery.list_adoptable(wiring(), call.path["cluster"], call.paging)


@api.route("GET", f"{CLUSTER}/nodes/<node>", {200: FoundNode})
def find_node(call: Call) -> FoundNode:
    return nodes.find_node(wiring(), call.path["cluster"], call.path["node"])


@api.route("GET", f"{CLUSTER}/drift", {200: DriftList})
def get_cluster_drift(call: Call) -> DriftList:
    return read_drift(wiring(), call.path["cluster"], None)


@api.route("GET", f"{POOL}/drift", {200: DriftList})
def get_pool_drift(call: Call) -> DriftList:
    return read_drift(wiring(), call.path["cluster"], call.path["pool"])


@api.route("GET", f"{POOL}/revisions", {200: RevisionList})
def list_revisions(call: Call) -> RevisionList:
    return records.list_revisions(wiring(), call.path["cluster"], call.path["pool"])


@api.route("GET", f"{POOL}/decisions", {200: DecisionList}, query=PAGED)
def list_decisions(call: Call) -> DecisionList:
    return records.list_decisions(wiring(), call.path["cluster"], call.path["pool"], call.paging)


@api.route("GET", "/v1/nodepools", {200: views.PoolList}, query=PAGED)
def list_all_pools(call: Call) -> views.PoolList:
    return records.list_pools(wiring(), None, call.paging)


@api.route("GET", f"{CLUSTER}/nodepools", {200: views.PoolList}, query=PAGED)
def list_pools(call: Call) -> views.PoolList:
    return records.list_pools(wiring(), call.path["cluster"], call.paging)


@api.route("GET", POOL, {200: views.PoolView})
def get_pool(call: Call) -> views.PoolView:
    return records.get_pool(wiring(), call.path["cluster"], call.path["pool"])


@api.route("GET", f"{POOL}/nodes", {200: views.NodeList}, query=PAGED)
def list_nodes(call: Call) -> views.NodeList:
    return nodes.list_nodes(wiring(), call.path["cluster"], call.path["pool"], call.paging)


@api.route("GET", f"{POOL}/logs/<id>", {200: CollectionView}, query=PAGED)
def get_pool_logs(call: Call) -> CollectionView:
    return get_logs(wiring(), call.path["cluster"], call.path["pool"], call.path["id"], call.paging)


@api.route("GET", f"{POOL}/stack", {200: views.StackView})
def get_stack(call: Call) -> views.StackView:
    return stacks.get_stack(wiring(), call.path["cluster"], call.path["pool"])


@api.route("GET", f"{POOL}/events", {200: views.PoolEventList}, query={**PAGED, "cloudtrail": BOOLEAN})
def list_pool_events(call: Call) -> views.PoolEventList:
    cluster, pool = call.path["cluster"], call.path["pool"]
    return stacks.list_pool_events(wiring(), cluster, pool, call.flag("cloudtrail"), call.paging)


@api.route("GET", f"{CLUSTER}/operations", {200: views.OperationList}, query=FILTERED)
def list_operations(call: Call) -> views.OperationList:
    given = {to_snake(name): value or None for name, value in call.query.items() if name not in (*PAGED, "since")}
    for name, choices in CHOICES.items():
        if given.get(name) not in (None, *choices):
            raise Invalid.of(name, f"must be one of {', '.join(choices)}")
    wanted = operations.OperationFilter(call.path.get("cluster"), **given, since=call.time("since"))
    return operations.list_operations(wiring(), wanted, call.paging)


@api.route("GET", "/v1/operations", {200: views.OperationList}, query=FILTERED)
def list_all_operations(call: Call) -> Any:
    return list_operations(call)


@api.route("GET", "/v1/operations/<id>", {200: OperationView})
def find_operation(call: Call) -> OperationView:
    return operations.find_operation(wiring(), call.path["id"])


@api.route("GET", "/v1/fleet", {200: FleetView})
def get_fleet(_: Call) -> FleetView:
    return fleet_pause.describe_fleet(wiring())


@api.route("GET", "/v1/fleet/status", {200: FleetStatus}, query=OF_FLEET)
def get_fleet_status(call: Call) -> FleetStatus:
    if (state := call.query.get("state") or None) not in (None, *get_args(State)):
        raise Invalid.of("state", f"must be one of {', '.join(get_args(State))}")
    pairs = [pair.partition("=") for pair in call.query.get("label", "").split(",") if pair]
    if not all(key and equals for key, equals, _ in pairs) or len({key for key, _, _ in pairs}) < len(pairs):
        raise Invalid.of("label", "must be like env=prod, or several such with commas between them, each key once")
    labels = {key: value for key, _, value in pairs}
    return fleet.fleet_status(wiring(), call.query.get("cluster") or None, labels, state, call.paging)


@api.route("GET", "/v1/campaigns", {200: CampaignList}, query=PAGED)
def list_campaigns(call: Call) -> CampaignList:
    return fleet.list_campaigns(wiring(), call.paging)


@api.route("GET", CAMPAIGN, {200: CampaignView})
def get_campaign(call: Call) -> CampaignView:
    return wiring().require_campaign(call.path["id"]).view()


@api.route("GET", OPERATION, {200: OperationView})
def get_operation(call: Call) -> OperationView:
    return operations.get_operation(wiring(), call.path["cluster"], call.path["id"])


@api.route("GET", f"{OPERATION}/events", {200: views.OperationEventList}, query={**PAGED, "children": BOOLEAN})
def list_operation_events(call: Call) -> views.OperationEventList:
    return operations.list_operation_events(
        wiring(), call.path["cluster"], call.path["id"], call.paging, call.flag("children")
    )


@logger.inject_lambda_context(clear_state=True)
def handler(event: dict[str, Any], context: LambdaContext) -> dict[str, Any]:
    wiring().acting_for("api")
    wiring().answer_within(limits.KUBERNETES_SECONDS)
    return api.resolve(event, context)


cold_start.imports_are_done()
