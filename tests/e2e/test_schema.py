"""The OpenAPI document against the deployed API. Most routes get their generated requests on the fakes."""

import re
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

import pytest
import requests
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from tests.rules.test_schema import NEED_THE_SANDBOX, ROUTES, SMALL_POOL, assert_described
from tests.support.box import POOLS

# These hand a caller's text to DynamoDB and to EC2, which refuse more than the fakes do.
REACH_AWS = [
    "GET /v1/clusters/{cluster}/operations",
    "GET /v1/clusters/{cluster}/nodes/{node}",
    "POST /v1/clusters/{cluster}/nodepools/{pool}/plan",
]


class Scene:
    """One pool, which none of the routes that are asked here can change."""

    def __init__(self, box):
        self.box = box
        self.session = requests.Session()
        self.session.trust_env, self.session.auth = False, self._sign
        box.do("POST", POOLS, {"name": "web", **SMALL_POOL})
        self.real = {"cluster": ["demo"], "pool": ["web"], "node": [box.kube.nodes("web")[0]["metadata"]["name"]]}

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
def scene(shared_box):
    try:
        scene = Scene(shared_box)
        with scene.session:
            yield scene
    finally:
        shared_box.reset()


@pytest.mark.parametrize("label", NEED_THE_SANDBOX + REACH_AWS)
def test_every_reply_is_one_that_the_document_describes(scene, label):
    assert_described(label, scene.box.info["apiUrl"], scene.session, scene.real)


def test_the_gateway_leads_every_route_to_the_function_that_serves_it(shared_box):
    for label in ROUTES:
        method, path = re.sub(r"\{\w+\}", "absent", label).split()
        status, problem = shared_box.api(method, f"{path}?nonesuch=1")
        assert (status, "is not a query parameter of this route" in problem["detail"]) == (422, True), label
