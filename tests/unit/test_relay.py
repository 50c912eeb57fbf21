"""The code in templates/relay.yaml, driven by the product's own client, against a TLS server on loopback."""

import base64
import gzip
import io
import json
import os
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import pytest
import yaml

from poolkeeper.aws.relay import Relay
from poolkeeper.domain.errors import ReplyTooLarge, Unreachable
from poolkeeper.kube.api import Direct, KubeApi
from poolkeeper_sandbox.clusters.plane.certificates import Authority, key_pem, new_key

TEMPLATE = yaml.load((Path(__file__).parents[2] / "templates/relay.yaml").read_text(), yaml.BaseLoader)
TOKEN = "k8s-aws-v1.c2VjcmV0"
LAMBDA_PAYLOAD_BYTES = 6 * 1024 * 1024


class ApiServer(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self, directory):
        super().__init__(("127.0.0.1", 0), Handler)
        authority, key = Authority(), new_key()
        (directory / "server.pem").write_bytes(key_pem(key) + authority.certify_server(key))
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(directory / "server.pem")
        self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url, self.authority = f"https://127.0.0.1:{self.server_port}", base64.b64encode(authority.pem).decode()
        self.seen, self.keeps_alive = [], True
        self.answer = lambda path: (200, {}, b"{}")
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append((self.command, self.path, self.headers["Authorization"], body))
        status, headers, data = self.server.answer(self.path)
        self.send_response(status)
        for name, value in {"Content-Length": len(data), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)
        self.close_connection = not self.server.keeps_alive

    do_POST = do_GET

    def log_message(self, *_):
        pass


class Lambda:
    """Stands in for both the clients and the service."""

    def __init__(self):
        self.module = {}
        exec(TEMPLATE["Resources"]["Relay"]["Properties"]["Code"]["ZipFile"], self.module)

    def get(self, _service):
        return self

    def invoke(self, FunctionName, Payload):
        payload = json.dumps(self.module["handler"](json.loads(Payload), None)).encode()
        assert len(payload) <= LAMBDA_PAYLOAD_BYTES
        return {"Payload": io.BytesIO(payload)}


@pytest.fixture
def server(tmp_path, monkeypatch):
    with ApiServer(tmp_path) as running:
        monkeypatch.setenv("ENDPOINT", running.url)
        yield running
        running.shutdown()


def through_relay(server, token=TOKEN, endpoint=None, authority=None):
    return KubeApi(Relay(Lambda(), "relay", endpoint or server.url, authority or server.authority), lambda: token)


def test_a_request_and_its_answer_pass_unchanged_and_no_secret_is_logged(server, capsys):
    server.answer = lambda _: (429, {"Content-Encoding": "gzip"}, gzip.compress('{"message": "büdget"}'.encode()))
    path = "/api/v1/namespaces/shop/pods/web-0/eviction?dryRun=All"
    reply = through_relay(server).call("POST", path, {"note": "privé"}, expect=[429])
    assert (reply.status, reply.message) == (429, "büdget")
    assert server.seen == [("POST", path, f"Bearer {TOKEN}", json.dumps({"note": "privé"}).encode())]
    assert json.loads(capsys.readouterr().out) == {"method": "POST", "path": path.partition("?")[0], "outcome": 429}


@pytest.mark.parametrize(
    "path",
    [
        "@other.invalid/api/v1/nodes",
        ".other.invalid/api/v1/nodes",
        "//other.invalid/api/v1/nodes",
        "https://other.invalid/api/v1/nodes",
        "/api/v1/nodes HTTP/1.1\r\nHost: other.invalid\r\n\r\n",
        "/api/v1/nodes\n",
        "/api/../logs",
        "/api/%2e%2e/logs",
        "/logs/kube-apiserver.log",
        "/api/v1/nodes/one/proxy/pods",
        "/api/v1/nodes/one/%70roxy",
        "/api/v1/nodes/one%2Fproxy",
        "/api/v1/nodes/one/%2570roxy",
        "/api/v1/namespaces/shop/services/web:80/proxy",
        "/api/v1/namespaces/shop/pods/web/exec?command=sh",
    ],
)
def test_a_path_that_could_lead_elsewhere_is_refused_before_any_connection(server, path):
    with pytest.raises(Unreachable, match="request's path"):
        through_relay(server).call("GET", path)
    assert server.seen == []


def test_another_endpoint_another_authority_and_a_malformed_token_get_nothing_sent(server, capsys):
    for changed, cause in [
        ({"endpoint": "https://other.invalid"}, "serves only"),
        ({"authority": base64.b64encode(Authority().pem).decode()}, "CERTIFICATE_VERIFY_FAILED"),
        ({"token": f"{TOKEN}\r\nImpersonate-User: admin"}, "token"),
    ]:
        with pytest.raises(Unreachable, match=cause) as refusal:
            through_relay(server, **changed).call("GET", "/version")
        assert TOKEN not in str(refusal.value) + capsys.readouterr().out
    assert server.seen == []


def test_a_redirect_is_not_followed(server):
    server.answer = lambda _: (307, {"Location": f"{server.url}/api/v1/secrets"}, b"{}")
    with pytest.raises(Unreachable, match="307"):
        through_relay(server).call("GET", "/api/v1/nodes")
    assert len(server.seen) == 1


def test_a_connection_that_went_stale_is_made_again_and_half_an_answer_is_none(server):
    server.keeps_alive, api = False, through_relay(server)
    assert [api.call("GET", "/version").status for _ in range(3)] == [200] * 3
    server.answer = lambda _: (200, {"Content-Length": 100}, b"{}")
    with pytest.raises(Unreachable, match="cut short"):
        api.call("GET", "/version")


def test_a_list_too_large_for_lambda_comes_in_smaller_pages(server):
    pods = [{"name": n, "noise": base64.b64encode(os.urandom(30_000)).decode()} for n in range(200)]

    def page(path):
        query = dict(parse_qsl(urlsplit(path).query))
        start = int(query.get("continue", 0))
        end = start + int(query["limit"])
        return (
            200,
            {},
            json.dumps({"items": pods[start:end], "metadata": {"continue": end < 200 and str(end)}}).encode(),
        )

    server.answer, api = page, through_relay(server)
    assert list(api.items("/api/v1/pods", labelSelector="pool in (a,b)")) == pods
    assert len(server.seen) == 3
    with pytest.raises(ReplyTooLarge):
        api.call("GET", "/api/v1/pods?limit=200")


@pytest.mark.parametrize("way", ["direct", "relay"])
def test_a_manifest_with_an_emoji_reaches_the_cluster_in_a_form_that_yaml_takes(server, way):
    api = through_relay(server) if way == "relay" else KubeApi(Direct(server.url, server.authority), lambda: TOKEN)
    manifest = {"data": {"motd": "🚀 é \x7f \x85 \u2028"}}
    api.call("POST", "/api/v1/namespaces/shop/configmaps", manifest)
    # The API server's parser is a port of libyaml, which refuses an escaped surrogate.
    assert yaml.load(server.seen[0][3], yaml.CSafeLoader) == manifest == json.loads(server.seen[0][3])
