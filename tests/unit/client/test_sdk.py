import pickle
from itertools import islice

import boto3
import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from poolkeeper_client import Client, errors
from poolkeeper_client.transport import signing_region
from tests.unit.client.server import AT, HANG_UP, OPERATION, POOLS, WEB, Reply, accepted, operation, pool, problem


def test_the_signature_covers_the_request_as_it_arrives(client, server):
    server.on(f"DELETE {WEB}", accepted())
    client.delete_pool("demo", "web", {"maxSurge": "10%", "drain": {"podSelector": "app in (a, b)"}})
    [sent] = server.requests
    signed = sent.headers["Authorization"].partition("SignedHeaders=")[2].partition(",")[0].split(";")
    headers = {name: value for name, value in sent.headers.items() if name.lower() in signed}
    again = AWSRequest(sent.method, server.url.removesuffix("/prod") + sent.target, headers, sent.data)
    again.context["timestamp"] = sent.headers["X-Amz-Date"]
    auth = SigV4Auth(Credentials("key", "secret"), "execute-api", "eu-west-1")
    signature = auth.signature(auth.string_to_sign(again, auth.canonical_request(again)), again)
    assert sent.headers["Authorization"].endswith(signature)
    assert "+" not in sent.target


@pytest.mark.parametrize(
    ("host", "region"),
    [
        ("abc.execute-api.ap-south-1.amazonaws.com", "ap-south-1"),
        ("abc.execute-api.cn-north-1.amazonaws.com.cn", "cn-north-1"),
        ("vpce-1-x.execute-api.us-west-2.vpce.amazonaws.com", "us-west-2"),
        ("pools.example.com", "eu-west-1"),
    ],
)
def test_the_region_comes_from_the_host_before_the_session(server, host, region):
    assert signing_region(host, boto3.Session()) == region


def test_aws_region_serves_when_the_session_has_none(server, monkeypatch):
    monkeypatch.delenv("AWS_DEFAULT_REGION")
    with pytest.raises(errors.UsageError, match="AWS_DEFAULT_REGION"):
        Client()
    monkeypatch.setenv("AWS_REGION", "sa-east-1")
    assert signing_region("pools.example.com", boto3.Session()) == "sa-east-1"


@pytest.mark.parametrize("url", ["127.0.0.1/prod", "ftp://127.0.0.1", "http://127.0.0.1:port", "http://127.0.0.1/?a"])
def test_a_malformed_url_is_refused(server, url):
    with pytest.raises(errors.UsageError, match="not an API URL"):
        Client(url)


def test_a_loopback_api_is_never_sent_through_a_proxy(server, monkeypatch):
    monkeypatch.setenv("http_proxy", server.url.removesuffix("/prod"))
    monkeypatch.setenv("no_proxy", "")
    server.on(f"GET {WEB}", pool())
    Client().get_pool("demo", "web")
    assert server.requests[0].target == f"/prod{WEB}"


def test_passing_failures_are_retried_under_one_idempotency_key(client, server):
    server.on(f"PATCH {WEB}", HANG_UP, Reply(429), Reply(502, b"Bad Gateway"), accepted())
    assert client.update_pool("demo", "web", {"size": 2}).status == "SUCCEEDED"
    client.update_pool("demo", "web", {"size": 2})
    *retried, separate = [request.headers["Idempotency-Key"] for request in server.requests]
    assert len(retried) == 4 and len(set(retried)) == 1 and separate not in retried


def test_pauses_are_jittered_and_honour_retry_after(client, server, pauses):
    server.on(f"GET {WEB}", Reply(500), Reply(500), Reply(503, headers={"Retry-After": 5}), pool())
    client.get_pool("demo", "web")
    assert 0 < pauses[0] < 0.25 and 0 < pauses[1] < 0.5 and 5 < pauses[2] < 6


@pytest.mark.parametrize(
    ("status", "kind", "attempts"),
    [
        (400, errors.Invalid, 1),
        (403, errors.Forbidden, 1),
        (404, errors.NotFound, 1),
        (409, errors.Conflict, 1),
        (413, errors.Invalid, 1),
        (422, errors.Invalid, 1),
        (429, errors.Unavailable, 4),
        (500, errors.Unavailable, 4),
    ],
)
def test_a_refusal_is_a_typed_error_that_carries_the_problem(client, server, status, kind, attempts):
    server.on(f"GET {WEB}", problem(status, "Because", violations=[{"field": "size", "message": "is odd"}]))
    with pytest.raises(kind) as raised:
        client.get_pool("demo", "web")
    found = pickle.loads(pickle.dumps(raised.value)).problem
    assert (found.code, found.violations[0].field, len(server.requests)) == ("Because", "size", attempts)


def test_a_refusal_by_the_gateway_becomes_a_problem_too(client, server):
    server.on(f"GET {WEB}", Reply(403, {"Message": "User is not authorized"}))
    with pytest.raises(errors.Forbidden, match="User is not authorized"):
        client.get_pool("demo", "web")


def test_a_server_that_never_answers_is_unreachable(client, server):
    server.on(f"GET {WEB}", HANG_UP)
    with pytest.raises(errors.Unreachable, match=server.url):
        client.get_pool("demo", "web")


def test_a_redirect_is_not_followed(client, server):
    server.on(f"GET {WEB}", Reply(302, headers={"Location": f"{server.url}/elsewhere"}))
    with pytest.raises(errors.ApiError, match="302"):
        client.get_pool("demo", "web")
    assert len(server.requests) == 1


@pytest.mark.parametrize("body", [b"<html>Sign in</html>", {"hello": "world"}, {"nodePools": [{}]}])
def test_a_reply_from_something_else_is_never_taken_for_an_empty_list(client, server, body):
    server.on(f"GET {POOLS}", Reply(200, body))
    with pytest.raises(errors.UnreadableReply):
        list(client.list_pools("demo"))


@pytest.mark.parametrize("name", ["", ".", "..", "web/.."])
def test_a_name_cannot_change_the_route(client, server, name):
    with pytest.raises(errors.UsageError):
        client.delete_pool("demo", name)
    assert not server.requests


def test_a_list_goes_on_past_an_empty_page_and_reads_no_further_than_asked(client, server):
    pages = [[pool("a")], [], [pool("b")], [pool("c")]]
    server.on(f"GET {POOLS}", *({"nodePools": page, "nextToken": f"t{n}"} for n, page in enumerate(pages)))
    assert [found.name for found in islice(client.list_pools("demo"), 2)] == ["a", "b"]
    assert [request.query for request in server.requests] == [{}, {"nextToken": "t0"}, {"nextToken": "t1"}]


@pytest.mark.parametrize(("limit", "count", "pages"), [(None, 4, 2), (3, 3, 2), (1, 1, 1)])
def test_a_pools_history_keeps_the_failure_across_pages(client, server, limit, count, pages):
    events = [{"at": AT, "source": "stack", "resource": "Group", "status": "CREATE_FAILED"}] * 2
    server.on(f"GET {WEB}/events", {"events": events, "failure": "No room", "nextToken": "t"}, {"events": events})
    history = client.get_pool_history("demo", "web", cloudtrail=True, limit=limit)
    assert (len(history.events), history.failure) == (count, "No room")
    assert [request.query["cloudtrail"] for request in server.requests] == ["true"] * pages


def test_a_delete_refuses_an_option_that_it_cannot_send(client, server):
    with pytest.raises(errors.UsageError, match="does not take roll"):
        client.delete_pool("demo", "web", {"roll": False})
    assert not server.requests


def test_deleting_a_pool_that_is_not_there_gives_none(client, server):
    server.on(f"DELETE {WEB}", Reply(204))
    assert client.delete_pool("demo", "web") is None and client.plan_delete("demo", "web") is None


def test_a_watch_yields_each_change_once_and_stops_at_a_pause(client, server):
    server.on(f"GET {OPERATION}", *map(operation, ["PENDING", "RUNNING", "RUNNING", "PAUSED", "SUCCEEDED"]))
    states = client.watch(client.get_operation("demo", operation()["id"]), interval=0)
    assert [state.status for state in states] == ["PENDING", "RUNNING", "PAUSED"]


def test_a_status_that_a_later_server_adds_is_waited_through_until_the_end(client, server):
    server.on(f"PATCH {WEB}", accepted("QUEUED"))
    server.on(f"GET {OPERATION}", operation("VERIFYING"), operation("EXPIRED", finishedAt=AT))
    assert client.wait(client.update_pool("demo", "web", {"size": 2}), interval=0).status == "EXPIRED"


def test_a_wait_that_runs_out_carries_the_operation(client, server):
    server.on(f"PATCH {WEB}", accepted("RUNNING"))
    with pytest.raises(errors.WaitTimeout) as raised:
        client.wait(client.update_pool("demo", "web", {"size": 2}), timeout=0)
    assert raised.value.operation.status == "RUNNING"


def test_fields_and_values_that_a_later_server_adds_are_kept(client, server):
    later = pool(kind="karpenter", status="HIBERNATING", warmPool={"size": 2})
    server.on(f"GET {WEB}", later)
    assert client.get_pool("demo", "web").wire() == later
