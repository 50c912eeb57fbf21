"""Reasons, revisions, protection, finding operations, and what happened to a node."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from tests.unit.client.server import AT, CLUSTER, ID, OPERATION, POOLS, WEB, accepted, cluster, operation, pool, problem

FLEET = {"paused": True, "operations": []}
STEERED = {
    "cluster register demo --region r": f"PUT {CLUSTER}",
    "cluster upgrade demo --version 1.34 -y": f"PATCH {CLUSTER}",
    "cluster decommission demo --confirm demo": f"POST {CLUSTER}/decommission",
    "apply -f - -y": f"POST {CLUSTER}/apply",
    "pool create demo web": f"POST {POOLS}",
    "pool update demo web --size 1 -y": f"PATCH {WEB}",
    "pool delete demo web -y": f"DELETE {WEB}",
    "pool scale demo web --size 1 -y": f"POST {WEB}/scale",
    "pool delete-nodes demo web i-1 -y": f"POST {WEB}/nodes/delete",
    **{f"pool {verb} demo web -y": f"POST {WEB}/{verb}" for verb in ("repair", "adopt", "release", "rollback")},
    **{f"operation {verb} demo {ID}": f"POST {OPERATION}/{verb}" for verb in ("pause", "resume", "cancel")},
    **{f"operation {verb} --all": f"POST /v1/fleet/{verb}" for verb in ("pause", "resume")},
}


def words(text):
    return " ".join(text.split())


@pytest.mark.parametrize(("line", "route"), STEERED.items())
def test_whatever_starts_or_steers_work_sends_its_reason(run, server, line, route):
    server.on(route, FLEET if "fleet" in route else accepted())
    assert run(f"{line} --reason 'Slow disk'", "name: demo\nreason: Older").code == 0
    [request] = server.requests
    assert (request.query if request.method == "DELETE" else request.body)["reason"] == "Slow disk"


@pytest.mark.parametrize("reason", ["", " ", "x" * 501])
def test_a_reason_is_neither_empty_nor_too_long(run, server, reason):
    assert (run(f"pool repair demo web --reason '{reason}'").code, server.requests) == (2, [])


def test_a_delete_takes_its_reason_from_a_file(run, server):
    server.on(f"DELETE {WEB}", accepted())
    run("pool delete demo web -y -f -", "reason: Unused")
    assert server.requests[0].query == {"reason": "Unused"}


def test_an_operation_shows_why_it_began_and_who_steered_it(run, server):
    control = {"at": AT, "action": "resume", "by": "bob", "reason": "Safe now", "detail": "forced shop/ledger-0"}
    server.on(f"GET {OPERATION}", operation(reason="Kernel patch", controls=[control]))
    said = words(run(f"operation get demo {ID}").out)
    assert "Reason Kernel patch" in said and "resume bob forced shop/ledger-0 Safe now" in said


def test_the_history_tells_who_changed_what_and_prints_the_way_back(run, server):
    image = {"field": "image", "from": "ami-1", "to": "ami-2", "toName": "v2", "effect": "roll"}
    newest = {"revision": 7, "createdAt": AT, "requestedBy": "ada", "reason": "Kernel patch", "changes": [image]}
    server.on(f"GET {WEB}/revisions", {"revisions": [newest, {"revision": 6, "createdAt": AT, "changes": []}]})
    server.on(f"POST {WEB}/rollback", accepted())
    ran = run("pool history demo web")
    assert "By ada Reason Kernel patch Changes image: ami-1 -> ami-2 [v2] (replaces nodes) Revision 6" in words(ran.out)
    assert run(ran.err.partition(": poolkeeper ")[2] + " --max-surge 2 -y").code == 0
    assert server.requests[-1].body == {"revision": 6, "options": {"maxSurge": 2}}


def test_protection_is_set_lifted_and_exported(run, server):
    server.on(f"PATCH {WEB}", accepted())
    server.on(f"PUT {CLUSTER}", accepted())
    run("pool update demo web --no-deletion-protection -y")
    run("cluster register demo --region r --deletion-protection")
    assert [request.body["deletionProtection"] for request in server.requests] == [False, True]
    server.on(f"GET {CLUSTER}", cluster() | {"deletionProtection": True})
    server.on(f"GET {POOLS}", {"nodePools": [pool(deletionProtection=True, image="ami-1", imageName="v1")]})
    server.on(f"GET {CLUSTER}/serviceaccounts", {"serviceAccounts": []})
    exported = json.loads(run("cluster export demo -o json").out)
    assert exported["deletionProtection"] is True
    assert exported["nodePools"] == {"web": {"deletionProtection": True, "image": "ami-1"}}
    assert "ami-1 [v1]" in run("pool list demo").out


def test_operations_are_filtered_by_the_server(run, server):
    caller = "arn:aws:sts::123456789012:assumed-role/deployer/ada"
    server.on("GET /v1/operations", {"operations": [operation(requestedBy=caller, reason="Slow disk")]})
    ran = run("operation list --requested-by ada --type update --status failed --pool web --node aws:///z/i-1")
    asked = {"requestedBy": "ada", "type": "update", "status": "FAILED", "nodePool": "web", "node": "i-1"}
    assert (server.requests[0].query, " deployer/ada - Slow disk" in words(ran.out)) == (asked, True)


def test_since_is_a_duration_a_local_date_or_a_time(run, server):
    server.on("GET /v1/operations", {"operations": []})
    expected = {
        "2h": datetime.now(UTC) - timedelta(hours=2),
        "7d": datetime.now(UTC) - timedelta(days=7),
        "2026-03-01": datetime(2026, 3, 1).astimezone(),
        "2026-03-01T14:30+02:00": datetime(2026, 3, 1, 12, 30, tzinfo=UTC),
    }
    for text, moment in expected.items():
        run(f"operation list --since {text}")
        assert abs(datetime.fromisoformat(server.requests[-1].query["since"]) - moment) < timedelta(minutes=1)


@pytest.mark.parametrize(
    "flag", ["--since 2", "--since 01/02/2026", "--since 2026-13-01", "--since 999999999w", "--node ''"]
)
def test_a_filter_that_could_mean_anything_is_refused(run, server, flag):
    assert (run(f"operation list {flag}").code, server.requests) == (2, [])


@pytest.mark.parametrize("verb", ["pause", "resume", "cancel"])
def test_a_prefix_is_enough_to_steer_an_operation(run, server, verb):
    server.on("GET /v1/operations/01jf3z", operation("PAUSED"))
    server.on(f"POST {OPERATION}/{verb}", accepted())
    assert (run(f"operation {verb} 01jf3z").code, server.routes[-1]) == (0, f"POST {OPERATION}/{verb}")


def test_with_a_cluster_a_prefix_is_looked_for_in_that_cluster_alone(run, server):
    server.on(f"GET {CLUSTER}/operations", {"operations": [operation(), operation(id="01JF3Z9" + ID[7:])]})
    server.on(f"GET {OPERATION}", operation())
    found = [
        json.loads(run(f"operation get demo {each} -o json").out) for each in ("01jf3z0", "01JF3Z", "01JF3Y", "01")
    ]
    assert [each.get("code") for each in found] == [None, "AmbiguousOperation", "OperationNotFound", "UsageError"]
    assert all(CLUSTER in route for route in server.routes)


def test_a_caller_with_one_cluster_is_told_to_name_it(run, server):
    server.on(f"GET /v1/operations/{ID}", problem(403, "Forbidden"))
    assert "give its name before the id" in run(f"operation get {ID}").err


def test_a_parent_s_events_and_its_children_s_are_sorted_by_time(run, server):
    def event(second, **more):
        return {"at": f"2026-01-02T03:04:0{second}Z", "type": "Step", "message": f"m{second}", **more}

    events = [event(1, reason="Why"), event(3), event(2, operationId="child", nodePool="web")]
    server.on(f"GET {OPERATION}", operation(children=[{"id": "child", "status": "RUNNING"}]))
    server.on(f"GET {OPERATION}/events", {"events": events})
    lines = run(f"operation events demo {ID}").out.splitlines()
    assert [line.rpartition("  ")[2] for line in lines] == ["m1", "Reason: Why", "web: m2", "m3"]
    assert server.requests[-1].query == {"children": "true"}


def test_a_node_that_is_gone_tells_what_happened_to_it(run, server):
    node = {"instanceId": "i-1", "providerId": "p", "zone": "z", "ready": False, "cordoned": False, "outdated": False}
    end = {"retiredAt": AT, "retiredBy": ID, "requestedBy": "ada", "reason": "Slow disk", "cause": "shrink"}
    server.on(f"GET {CLUSTER}/nodes/i-1", node | end | {"nodePool": "web", "gone": True, "movedPods": ["shop/a"]})
    ran = run("cluster node demo i-1")
    assert f"by operation {ID}: the pool shrank. Requested by: ada Reason: Slow disk 1 pod moved: shop/a" in words(
        ran.out
    )
    assert "Cordoned" not in ran.out and f"poolkeeper operation events demo {ID}" in ran.err


def test_printed_commands_work_when_pasted_without_the_variable(run, server, monkeypatch):
    monkeypatch.delenv("POOLKEEPER_API_URL")
    server.on(f"GET {OPERATION}", operation("PAUSED"))
    for verb in ("resume", "cancel"):
        server.on(f"POST {OPERATION}/{verb}", accepted())
    said = run(f"operation watch demo {ID} --api-url {server.url}").err
    assert [run(line.partition(" poolkeeper ")[2]).code for line in said.splitlines()] == [0, 0, 0]
