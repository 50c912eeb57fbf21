"""The client has models of its own; these tests hold them against docs/openapi.json."""

import json
import re
import types
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints, is_typeddict

import pytest

from poolkeeper_client import bodies, campaign_bodies, cluster_bodies, models
from poolkeeper_client.client import DELETE_PARAMETERS
from poolkeeper_client.errors import NotFound

API = json.loads((Path(__file__).parents[3] / "docs/openapi.json").read_text())
SCHEMAS = API["components"]["schemas"]
REPLIES = {
    "ClusterView": models.Cluster,
    "PoolView": models.Pool,
    "NodeView": models.Node,
    "StackView": models.Stack,
    "PoolEventList": models.PoolHistory,
    "OperationView": models.Operation,
    "OperationEvent": models.OperationEvent,
    "CheckReport": models.CheckReport,
    "FleetView": models.Fleet,
    "CollectionView": models.LogCollection,
    "FoundNode": models.FoundNode,
    "RevisionView": models.Revision,
    "Decision": models.Decision,
    "Adoptable": models.Adoptable,
    "ServiceAccountView": models.ServiceAccount,
    "Observation": models.Observation,
    "CampaignView": models.Campaign,
    "Freeze": models.Freeze,
    "DriftList": models.DriftReport,
    "Problem": models.Problem,
}
JSON_TYPES = {
    str: "string",
    datetime: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    types.NoneType: "null",
}


def choices(schema):
    schema = SCHEMAS[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema
    if "anyOf" in schema:
        return [choice for each in schema["anyOf"] for choice in choices(each)]
    return [] if schema.get("type") == "null" else [schema]


def alternatives(hint):
    union = get_origin(hint) in (Union, types.UnionType)
    return [each for each in (get_args(hint) if union else [hint]) if each is not types.NoneType]


def differences(hint, schema, path):
    if hint is Any:
        return
    ours, theirs = alternatives(hint), choices(schema)
    if len(ours) != len(theirs):
        yield f"{path}: {hint} is not {theirs}"
    for mine, other in zip(ours, theirs, strict=False):
        yield from single_differences(mine, other, path)


def single_differences(hint, schema, path):
    if get_origin(hint) is Literal:
        if set(get_args(hint)) != set(schema.get("enum") or [schema["const"]]):
            yield f"{path}: the values differ"
    elif get_origin(hint) is list:
        yield from differences(get_args(hint)[0], schema["items"], f"{path}[]")
    elif get_origin(hint) is dict:
        yield from differences(get_args(hint)[1], schema.get("additionalProperties"), f"{path}.*")
    elif hint in JSON_TYPES:
        if JSON_TYPES[hint] != schema["type"]:
            yield f"{path}: {hint} is not {schema['type']}"
    else:
        yield from object_differences(hint, schema, path)


def object_differences(hint, schema, path):
    # A field that can only be null is one that the server does not support yet.
    theirs = {name: each for name, each in schema["properties"].items() if choices(each) and name != "nextToken"}
    required = set(schema.get("required", []))
    if is_typeddict(hint):
        ours, wrongly_required = get_type_hints(hint), hint.__required_keys__ ^ required
    else:
        fields = {field.alias: field for field in hint.model_fields.values()}
        ours = {name: field.annotation for name, field in fields.items()}
        wrongly_required = {name for name, field in fields.items() if field.is_required()} - required
    yield from (f"{path}.{name}: only one side has it" for name in ours.keys() ^ theirs.keys())
    yield from (f"{path}.{name}: only one side requires it" for name in wrongly_required)
    for name in ours.keys() & theirs.keys():
        yield from differences(ours[name], theirs[name], f"{path}.{name}")


@pytest.mark.parametrize("name", REPLIES)
def test_a_reply_model_has_the_documented_fields_and_types(name):
    assert list(differences(REPLIES[name], SCHEMAS[name], name)) == []


@pytest.mark.parametrize(
    "name",
    [
        "RegisterRequest",
        "CheckRequest",
        "ScaleRequest",
        "DeleteNodesRequest",
        "AdoptRequest",
        "CreateRequest",
        "PoolRequest",
        "UpdateRequest",
        "OptionsRequest",
        "ResumeRequest",
        "RollbackRequest",
    ],
)
def test_a_request_body_has_the_documented_fields_and_types(name):
    assert list(differences(getattr(bodies, name), SCHEMAS[name], name)) == []


@pytest.mark.parametrize("name", ["ClusterDocument", "UpgradeRequest", "DecommissionRequest"])
def test_a_body_about_a_whole_cluster_has_the_documented_fields_and_types(name):
    assert list(differences(getattr(cluster_bodies, name), SCHEMAS[name], name)) == []


def test_a_campaigns_request_has_the_documented_fields_and_types():
    assert list(differences(campaign_bodies.CampaignRequest, SCHEMAS["CampaignRequest"], "CampaignRequest")) == []


def query_names(route):
    return {parameter["name"] for parameter in route.get("parameters", []) if parameter["in"] == "query"}


def test_a_delete_can_send_every_option_that_the_route_takes():
    route = API["paths"]["/v1/clusters/{cluster}/nodepools/{pool}"]["delete"]
    assert {*DELETE_PARAMETERS.values(), "dryRun", "plan", "reason"} == query_names(route)


def test_the_client_calls_every_route_with_only_documented_parameters(client, server):
    c, p, o = "{cluster}", "{pool}", "{id}"
    filters = dict.fromkeys(("status", "pool", "requested_by", "type", "node"), "x") | {"since": datetime.now(UTC)}
    calls = [
        lambda: list(client.list_clusters()),
        lambda: client.get_cluster(c),
        lambda: list(client.list_stacks(c)),
        lambda: client.register_cluster(c, {}, plan="x"),
        lambda: client.plan_register(c, {}),
        lambda: client.check_cluster(c),
        lambda: client.forget_cluster(c),
        lambda: client.apply({"name": c}, plan="x"),
        lambda: client.apply({"name": c, "prune": True}),
        lambda: client.plan_apply({"name": c}),
        lambda: client.upgrade_cluster(c, {}, plan="x"),
        lambda: client.plan_upgrade(c, {}),
        lambda: client.decommission_cluster(c, {}, plan="x"),
        lambda: client.plan_decommission(c, {}),
        lambda: list(client.list_service_accounts(c)),
        lambda: list(client.list_adoptable(c)),
        lambda: list(client.list_decisions(c, p)),
        lambda: client.find_node(c, "{node}"),
        lambda: client.scale_pool(c, p, {}, plan="x"),
        lambda: client.plan_scale(c, p, {}),
        lambda: client.delete_nodes(c, p, {}, plan="x"),
        lambda: client.plan_delete_nodes(c, p, {}),
        lambda: client.adopt_pool(c, p, {}, plan="x"),
        lambda: client.plan_adopt(c, p, {}),
        lambda: client.release_pool(c, p, plan="x"),
        lambda: client.plan_release(c, p),
        lambda: list(client.list_revisions(c, p)),
        lambda: client.rollback_pool(c, p, plan="x"),
        lambda: client.plan_rollback(c, p),
        lambda: client.find_operation(o),
        lambda: client.answer_hook(c, o, "{hook}", "continue"),
        lambda: client.freeze_cluster(c, datetime.now(UTC), reason="x"),
        lambda: client.unfreeze_cluster(c, reason="x"),
        lambda: client.get_drift(c),
        lambda: client.get_drift(c, p),
        lambda: list(client.fleet_status(c, labels={"env": "prod"}, state="behind")),
        lambda: client.start_campaign({}, plan="x"),
        lambda: client.plan_campaign({}),
        lambda: list(client.list_campaigns()),
        lambda: client.get_campaign(o),
        lambda: client.approve_campaign(o, "x"),
        lambda: client.pause_campaign(o),
        lambda: client.resume_campaign(o),
        lambda: client.cancel_campaign(o),
        client.get_fleet,
        client.pause_fleet,
        client.resume_fleet,
        lambda: list(client.list_pools()),
        lambda: list(client.list_pools(c)),
        lambda: client.get_pool(c, p),
        lambda: list(client.list_nodes(c, p)),
        lambda: client.get_stack(c, p),
        lambda: client.collect_logs(c, p),
        lambda: client.get_logs(c, p, o),
        lambda: list(client.list_node_logs(c, p, o)),
        lambda: client.get_pool_history(c, p, cloudtrail=True),
        lambda: client.create_pool(c, {}, plan="x"),
        lambda: client.plan_create(c, {}),
        lambda: client.update_pool(c, p, {}, plan="x"),
        lambda: client.plan_update(c, p, {}),
        lambda: client.delete_pool(c, p, plan="x", reason="x"),
        lambda: client.plan_delete(c, p),
        lambda: client.repair_pool(c, p, plan="x"),
        lambda: client.plan_repair(c, p),
        lambda: list(client.list_operations(**filters)),
        lambda: list(client.list_operations(c, **filters)),
        lambda: client.get_operation(c, o),
        lambda: list(client.list_operation_events(c, o, children=True)),
        lambda: client.pause_operation(c, o),
        lambda: client.resume_operation(c, o),
        lambda: client.cancel_operation(c, o),
    ]
    for call in calls:
        with suppress(NotFound):
            call()
    routes = {f"{verb.upper()} {path}": route for path, verbs in API["paths"].items() for verb, route in verbs.items()}
    sent = [(re.sub(r"%7B(\w+)%7D", r"{\1}", request.route), request.query) for request in server.requests]
    assert {route for route, _ in sent} == routes.keys()
    assert [(route, query) for route, query in sent if query.keys() - query_names(routes[route])] == []
