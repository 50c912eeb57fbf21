"""`plan`, `apply`, and the commands about a whole cluster."""

import json

import pytest

from tests.unit.client.server import CLUSTER, ID, OPERATION, POOLS, accepted, cluster, operation, plan, pool, problem

DOCUMENT = "name: demo\nnodePools:\n  web:\n    size: ${values.size}\nvalues: {size: 2}\n"
SENT = {"name": "demo", "nodePools": {"web": {"size": 2}}}


def task(key, *after, **fields):
    return {"key": key, "type": "create", "summary": f"Make {key}", "after": list(after), **fields}


CHANGE = {"nodePool": "web", "field": "size", "from": 1, "to": 2, "effect": "in-place"}
WORK = plan(changes=[CHANGE], tasks=[task("a"), task("b", "a"), task("c", "a"), task("d", "b", "c")])


@pytest.mark.parametrize(("found", "code"), [(WORK, 4), (plan(tasks=[task("a")]), 4), (plan(tasks=[]), 0)])
def test_the_detailed_exit_code_tells_whether_there_is_work(run, server, found, code):
    server.on(f"POST {CLUSTER}/plan", {"plan": found})
    assert [run(f"plan -f - {flag}", DOCUMENT).code for flag in ("", "--detailed-exitcode")] == [0, code]
    assert server.requests[0].body == SENT


def test_a_plan_shows_each_change_and_what_runs_together(run, server):
    server.on(f"POST {CLUSTER}/plan", {"plan": WORK})
    lines = [line.strip() for line in run("plan -f -", DOCUMENT).out.splitlines()]
    assert lines[2:] == [
        "web: size: 1 -> 2 (in place)",
        "Steps",
        *("1. Make a", "2. In parallel", "|- Make b", "`- Make c", "3. Make d"),
    ]


def test_a_saved_plan_is_private_and_is_applied_under_one_key_however_often_the_job_runs(run, server, tmp_path):
    server.on(f"POST {CLUSTER}/plan", {"plan": WORK})
    server.on(f"POST {CLUSTER}/apply/prune", accepted())
    saved = tmp_path / "plan.json"
    assert run(f"plan -f - --out {saved} --set size=3", DOCUMENT + "prune: true").code == 0
    assert saved.stat().st_mode & 0o077 == 0
    assert [run(f"apply --plan {saved}").code for _ in range(2)] == [0, 0]
    first, second = server.requests[1:]
    assert (first.query, first.body["nodePools"]) == ({"plan": "plan-1"}, {"web": {"size": 3}})
    assert first.headers["Idempotency-Key"] == second.headers["Idempotency-Key"]
    assert run(f"apply --plan {saved} --set size=4").code == 2
    saved.write_text(DOCUMENT)
    assert "is not a plan" in run(f"apply --plan {saved}").err


def test_apply_asks_unless_told_not_to_or_there_is_nothing_to_do(run, server):
    server.on(f"POST {CLUSTER}/plan", {"plan": WORK}, {"plan": plan(tasks=[])})
    asked, idle = run("apply -f -", DOCUMENT), run("apply -f -", DOCUMENT)
    assert (asked.code, "Add --yes" in asked.err, idle.code, "Nothing to do" in idle.out) == (2, True, 0, True)
    assert set(server.routes) == {f"POST {CLUSTER}/plan"}


def test_apply_follows_its_tasks_and_reports_each_one_s_result(run, server):
    running = [task("a", status="RUNNING", operationId="child"), task("b"), task("c")]
    ended = [
        task("a", status="FAILED", message="No capacity."),
        task("b", status="SUCCEEDED"),
        task("c", status="SKIPPED"),
    ]
    server.on(f"POST {CLUSTER}/apply", accepted("PENDING", tasks=[task("a")]))
    server.on(f"GET {OPERATION}", operation("RUNNING", tasks=running), operation("FAILED", tasks=ended))
    child = operation("RUNNING", statusMessage="Launching nodes", progress={"done": 1, "total": 3})
    server.on(f"GET {CLUSTER}/operations/child", child)
    ran = run("apply -f - --yes -o json", DOCUMENT)
    assert (ran.code, json.loads(ran.out)["operation"]["id"]) == (1, ID)
    said = " ".join(ran.err.split())
    assert "Make a: RUNNING: 1/3 Launching nodes" in said
    assert "FAILED Make a: No capacity. SUCCEEDED Make b SKIPPED Make c" in said


@pytest.mark.parametrize("line", ["plan -f -", "apply -f - --yes"])
def test_the_api_s_violations_get_their_lines(run, server, line):
    refusal = problem(
        422, "ValidationFailed", violations=[{"field": "nodePools.web.instanceType", "message": "is required"}]
    )
    for route in ("plan", "apply"):
        server.on(f"POST {CLUSTER}/{route}", refusal)
    ran = run(line, DOCUMENT)
    assert (ran.code, "stdin: line 3: nodePools.web.instanceType: is required" in ran.err) == (2, True)


def test_an_upgrade_sends_the_version_as_text_with_its_options(run, server):
    server.on(f"PATCH {CLUSTER}", accepted())
    assert run("cluster upgrade demo --version 1.30 --max-surge 2 --yes").code == 0
    assert server.requests[0].body == {"version": "1.30", "options": {"maxSurge": 2}}
    assert run("cluster upgrade demo --version 1.30 --addon coredns=v1.2 --ignore-insights --yes").code == 0
    assert server.requests[1].body == {"version": "1.30", "addons": {"coredns": "v1.2"}, "force": True}


def test_a_decommission_needs_the_name_again(run, server):
    server.on(f"POST {CLUSTER}/decommission", {"plan": WORK})
    assert [
        run(f"cluster decommission demo {flags}").code for flags in ("", "--confirm prod", "--yes", "--dry-run")
    ] == [2, 2, 2, 0]
    assert [request.query for request in server.requests] == [{"dryRun": "true"}] * 2
    server.on(f"POST {CLUSTER}/decommission", accepted())
    assert run("cluster decommission demo --confirm demo --remove-volumes").code == 0
    assert (server.requests[-1].body, server.requests[-1].query) == ({"confirm": "demo", "removeVolumes": True}, {})


def test_an_export_says_each_thing_once_and_what_the_defaults_would_otherwise_fill_in(run, server):
    defaults = {"labels": {"team": "shop"}, "maxPods": 50}
    made = {"controlPlane": {"publicAccess": True}, "addons": {"coredns": "default"}}
    server.on(f"GET {CLUSTER}", cluster() | {"defaults": defaults} | made)
    common = {
        "instanceType": "a.b",
        "instanceTypes": ["a.b"],
        "subnetIds": ["s"],
        "availabilityZones": ["z"],
        "labels": {},
    }
    secret = {"path": "/k", "encrypted": True, "digest": "d"}
    plain = {"path": "/p", "encrypted": False, "digest": "e", "content": ""}
    fixed = pool(
        "fixed", **common, size=2, autoscaling={"enabled": False, "minSize": 2, "maxSize": 2}, tags={}, image="i"
    )
    bounds = {"enabled": True, "minSize": 0, "maxSize": 9}
    elastic = pool("elastic", **common, size=7, autoscaling=bounds, maxPods=9, files=[secret, plain])
    server.on(f"GET {POOLS}", {"nodePools": [fixed, elastic, pool("gone", status="DELETED")]})
    account = {"name": "app", "namespace": "shop", "type": "irsa", "policyArns": ["p"]}
    server.on(f"GET {CLUSTER}/serviceaccounts", {"serviceAccounts": [account | {"status": "READY", "stackId": "s"}]})
    ran = run("cluster export demo -o json")
    kept = {"instanceTypes": ["a.b"], "subnetIds": ["s"], "labels": {}}
    assert json.loads(ran.out) == {
        "name": "demo",
        "region": "us-east-1",
        "defaults": defaults,
        "version": "1.34",
        **made,
        "serviceAccounts": [account],
        "nodePools": {
            "fixed": kept | {"size": 2, "image": "i", "maxPods": 0},
            "elastic": kept | {"autoscaling": bounds, "maxPods": 9, "files": [secret, {"path": "/p", "content": ""}]},
        },
    }
    assert "gone is DELETED" in ran.err


@pytest.mark.parametrize(
    ("line", "route", "body"),
    [
        ("scale demo web --delta -2 --unfulfilled-only", "scale", {"delta": -2, "unfulfilledOnly": True}),
        ("scale demo web --size 0 --drain-timeout 1m -y", "scale", {"size": 0, "options": {"drain": {"timeout": 60}}}),
        ("delete-nodes demo web i-1 i-2 --replace -y", "nodes/delete", {"nodes": ["i-1", "i-2"], "replace": True}),
        ("adopt demo web --group ng-1", "adopt", {"group": "ng-1"}),
        ("release demo web -y", "release", None),
    ],
)
def test_a_pool_s_further_verbs_send_what_they_are_told(run, server, line, route, body):
    server.on(f"POST {POOLS}/web/{route}", accepted())
    assert (run(f"pool {line}").code, server.requests[0].body) == (0, body)


def test_groups_decisions_accounts_and_a_node_are_shown(run, server):
    at = {"at": "2026-01-02T03:04:05Z", "requested": {}, "allocatable": {}, "taintedNodes": 0, "pods": 4}
    node = {"instanceId": "i-1", "providerId": "p", "zone": "z", "ready": True, "cordoned": False, "outdated": False}
    group = {"name": "ng", "origin": "eksctl", "kind": "managed", "minSize": 0, "maxSize": 3}
    account = {"name": "app", "namespace": "shop", "type": "irsa", "status": "READY"}
    server.on(f"GET {CLUSTER}/adoptable", {"groups": [group]})
    server.on(f"GET {CLUSTER}/serviceaccounts", {"serviceAccounts": [account]})
    server.on(f"GET {CLUSTER}/nodes/i-1", node | {"nodePool": "web"})
    server.on(
        f"GET {POOLS}/web/decisions",
        {"decisions": [at | {"reason": "full", "delta": 1, "nodes": 2, "utilisation": 91.4}]},
    )
    for line, words in {
        "cluster adoptable demo": "ng eksctl managed - 0-3",
        "cluster service-accounts demo": "shop app irsa READY",
        "cluster node demo aws:///z/i-1": "Node pool web",
        "pool decisions demo web": "2 91% 0 0 0 0 no full",
    }.items():
        assert words in " ".join(run(line).out.split())
