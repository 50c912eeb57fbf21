"""Schemathesis against the OpenAPI document: no 5xx, and no reply that the document does not describe."""

import random
from collections import Counter
from pathlib import Path
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

import pytest
import requests
import schemathesis
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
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

from tests.support.box import CLUSTER, ENDED, POOLS, running_box
from tests.support.waiting import until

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
    "PUT /v1/clusters/{cluster}": {"region": "us-east-1"},
    "POST /v1/clusters/{cluster}/nodepools": {"name": "fresh", **SMALL_POOL},
}


class Scene:
    """Pool `web` is at rest, and pool `held` is in a rollout that cannot end by itself."""

    def __init__(self, box):
        self.box = box
        self.session = requests.Session()
        self.session.trust_env, self.session.auth = False, self._sign
        self.registration = {field: box.get(CLUSTER)[field] for field in ("region", "eksName", "defaults")}
        self.ended = box.do("POST", POOLS, {"nodePools": {"web": SMALL_POOL, "held": SMALL_POOL}})["id"]
        self.running = self.campaign = None
        self.held_node = box.kube.nodes("held")[0]["metadata"]["name"]
        # A generated size may be 5,000.
        box.fault("quota", vcpus=12)
        self.restore()

    def restore(self):
        box = self.box
        box.api("DELETE", f"{CLUSTER}/freeze")
        self.end_operations(but=self.running)
        if not self.campaign or box.get(f"/v1/campaigns/{self.campaign}")["status"] in ENDED:
            box.control("POST", "/releases", {"behaviour": "good"})
            self.campaign = box.api("POST", "/v1/campaigns", CAMPAIGN)[1]["campaign"]["id"]
        if box.get(CLUSTER)["defaults"] != self.registration["defaults"]:
            box.do("PUT", CLUSTER, self.registration)
        if box.api("GET", f"{POOLS}/web")[0] == 404:
            box.create("web", 1)
        if "operationId" not in box.get(f"{POOLS}/held"):
            self.running = box.start("PATCH", f"{POOLS}/held", {"image": box.image("never-joins")}).rpartition("/")[2]

    def end_operations(self, but=None):
        def all_ended():
            newest = self.box.get(f"{CLUSTER}/operations?limit=40")["operations"]
            going = [found["id"] for found in newest if found["status"] not in ENDED and found["id"] != but]
            for operation in going:
                self.box.api("POST", f"{CLUSTER}/operations/{operation}/cancel", {"rollback": True})
            return not going

        until(all_ended, "the generated operations to end")

    def aim(self, case, dice):
        """Mostly at things that exist, so that requests get past 404."""
        real = {"cluster": ["demo"], "pool": ["web", "web", "web", "held"], "id": [self.running, self.ended]}
        real |= {"node": [self.held_node], "hook": ["unknown"]}
        real["id"] = [self.campaign] if "/campaigns/" in case.operation.label else real["id"]
        for name in case.path_parameters or {}:
            if dice.random() < 0.85:
                case.path_parameters[name] = dice.choice(real[name])
        if dice.random() < 0.6:
            case.query = {
                name: value for name, value in (case.query or {}).items() if name not in ("nextToken", "plan")
            }
        if isinstance(case.body, dict) and dice.random() < 0.6:
            case.body = case.body | NEEDED.get(case.operation.label, {})
        # The first request that is carried out holds its pool, and all later ones would only meet a 409.
        if "dryRun" in case.operation.query and dice.random() < 0.85:
            case.query = (case.query or {}) | {"dryRun": "true"}

    def _sign(self, request):
        parts = urlsplit(request.url)
        query = parse_qsl(parts.query, keep_blank_values=True, errors="surrogateescape")
        request.url = parts._replace(query=urlencode(query, quote_via=quote, errors="surrogateescape")).geturl()
        signed, info = AWSRequest(request.method, request.url, data=request.body), self.box.info
        keys = Credentials(info["accessKeyId"], info["secretAccessKey"])
        SigV4Auth(keys, "execute-api", info["region"]).add_auth(signed)
        request.headers.update(signed.headers)
        return request


@pytest.fixture(scope="module")
def shared_box(tmp_path_factory):
    """Generated requests leave labels, windows, freezes and campaigns behind, which no other test must meet."""
    with running_box(tmp_path_factory.mktemp("sandbox")) as box:
        yield box


@pytest.fixture(scope="module")
def scene(shared_box):
    scene = Scene(shared_box)
    yield scene
    scene.session.close()
    assert [cluster["name"] for cluster in shared_box.get("/v1/clusters")["clusters"]] == ["demo"]


@pytest.mark.parametrize("label", ROUTES)
def test_every_reply_is_one_that_the_document_describes(scene, label):
    route, statuses, dice = ROUTES[label], Counter(), random.Random(SEED)
    scene.restore()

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
        scene.aim(case, dice)
        response = case.call(base_url=scene.box.info["apiUrl"], session=scene.session)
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
