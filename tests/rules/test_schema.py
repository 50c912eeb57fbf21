"""Schemathesis against the OpenAPI document: no 5xx, and no reply that the document does not describe."""

import io
import random
from collections import Counter
from pathlib import Path

import pytest
import requests
import schemathesis
import urllib3
from hypothesis import HealthCheck, Phase, given, seed, settings
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.errors import FailureGroup
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_headers_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from tests.fakes.served import URL, ServedWorld
from tests.support.box import CLUSTER
from tests.support.samples import PLANE

SEED = 1
EXAMPLES = 12  # for each route and mode; three times as many where there is a body
SCHEMA = schemathesis.openapi.from_path(Path(__file__).parents[2] / "docs" / "openapi.json")
ROUTES = {found.ok().label: found.ok() for found in SCHEMA.get_all_operations()}
CHECKS = [
    not_a_server_error,
    status_code_conformance,
    content_type_conformance,
    response_headers_conformance,
    response_schema_conformance,
]
SMALL_POOL = {"size": 1, "instanceType": "m5.large"}
# It changes nothing, because no request that is generated names its stage.
CAMPAIGN = {"image": "latest", "stages": [{"name": "never-approved", "clusters": {}, "approval": True}]}
# Chance alone would never get these past validation.
NEEDED = {
    "PUT /v1/clusters/{cluster}": {"region": "eu-west-1"},
    "POST /v1/clusters/{cluster}/nodepools": {"name": "fresh", **SMALL_POOL},
}


# The fakes lack the adapters behind these, so `tests/e2e/test_schema.py` asks them in the sandbox.
NEED_THE_SANDBOX = [
    "GET /v1/clusters/{cluster}/adoptable",
    "POST /v1/clusters/{cluster}/check",
    "POST /v1/clusters/{cluster}/nodepools/{pool}/adopt",
    "GET /v1/clusters/{cluster}/nodepools/{pool}/events",
    "POST /v1/clusters/{cluster}/nodepools/{pool}/logs",
    "GET /v1/clusters/{cluster}/nodepools/{pool}/stack",
]


class InProcess(requests.adapters.HTTPAdapter):
    def __init__(self, world):
        super().__init__()
        self.world = world

    def send(self, request, **_):
        data = request.body.encode() if isinstance(request.body, str) else request.body
        status, headers, body = self.world.send(request.method, request.url, request.headers, data)
        return self.build_response(
            request, urllib3.HTTPResponse(io.BytesIO(body), headers, status, preload_content=False)
        )


def aim(case, dice, real):
    """Mostly at things that exist, so that requests get past 404. `real` lists them by the path's parameter."""
    for name in case.path_parameters or {}:
        if dice.random() < 0.85:
            case.path_parameters[name] = dice.choice(real[name])
    if dice.random() < 0.6:
        case.query = {name: value for name, value in (case.query or {}).items() if name not in ("nextToken", "plan")}
    if isinstance(case.body, dict) and dice.random() < 0.6:
        case.body = case.body | NEEDED.get(case.operation.label, {})
    # The first request that is carried out holds its pool, and all later ones would only meet a 409.
    if "dryRun" in case.operation.query and dice.random() < 0.85:
        case.query = (case.query or {}) | {"dryRun": "true"}


def assert_described(label, url, session, real):
    route, statuses, dice = ROUTES[label], Counter(), random.Random(SEED)

    @seed(SEED)
    @settings(
        max_examples=2 * EXAMPLES * (3 if route.body else 1),
        phases=[Phase.generate],  # the API has state, so a shrunk example would not meet what the first one met
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(route.as_strategy(GenerationMode.POSITIVE) | route.as_strategy(GenerationMode.NEGATIVE))
    def ask(case):
        aim(case, dice, real)
        response = case.call(base_url=url, session=session)
        statuses[response.status_code] += 1
        try:
            case.validate_response(response, checks=CHECKS)
        except FailureGroup as failure:
            failures.append(failure)

    failures = []
    ask()
    print(dict(statuses))
    if failures:
        raise failures[0]
    # No hook waits here, so the operation's own 404 is as far as an answer to one gets.
    assert statuses.keys() - {400, 403} - (set() if "/hooks/" in label else {404}), (
        f"no request reached anything that exists: {statuses}"
    )


@pytest.fixture
def world():
    """Pool `web` is at rest, pool `held` is in a rollout whose nodes never join, and a release has come out."""
    world = ServedWorld()
    world.aws.eks.describe = lambda name: PLANE if name == "demo" else None
    world.most_machines = 6  # A generated size may be 5,000.
    world.do("create", nodePools={"web": SMALL_POOL, "held": SMALL_POOL})
    world.groups.images["ami-2"] = "never-joins"
    roll = world.start("update", "held", image="ami-2")
    world.until(lambda: world.events(roll, "Launched"))
    world.publish_release()
    return world


@pytest.mark.parametrize("label", [label for label in ROUTES if label not in NEED_THE_SANDBOX])
def test_every_reply_is_one_that_the_document_describes(world, label):
    ended, *_, running = (operation.id for operation in world.operations("test"))
    campaign = world.api("POST", "/v1/campaigns", CAMPAIGN)[1]["campaign"]["id"]
    world.wait(5)
    real = {"cluster": ["demo"], "pool": ["web", "web", "web", "held"], "node": world.names("held")[:1]}
    real |= {"id": [campaign] if "/campaigns/" in label else [running, ended], "hook": ["unknown"]}
    with requests.Session() as session:
        session.trust_env = False
        session.mount(URL, InProcess(world))
        assert_described(label, URL, session, real)
    assert [cluster["name"] for cluster in world.get("/v1/clusters")["clusters"]] == ["demo"]

    # Whatever was accepted can be cancelled, and then ends. The fakes cannot run a registration.
    if label != "PUT /v1/clusters/{cluster}":
        world.wait(30)
        world.api("POST", "/v1/fleet/resume")
        for _, operation in world.store.unfinished_operations():
            world.api("POST", f"{CLUSTER}/operations/{operation}/cancel", {"rollback": True})
        world.until(lambda: not list(world.store.unfinished_operations()), 3600)
