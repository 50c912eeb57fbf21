"""Drift, hooks, node repair and health at the command line."""

import json

import pytest

from tests.unit.client.server import CLUSTER, ID, OPERATION, POOLS, WEB, accepted, operation, plan, pool, problem

DRIFT = {"nodePool": "web", "resource": "group g", "field": "maxSize", "expected": 3, "actual": 9}
SAID = "web: group g: maxSize is 9, and should be 3"
HOOK = {"id": "h1", "name": "db", "at": "before-drain", "node": "ip-1", "instanceId": "i-1"}


@pytest.mark.parametrize(
    ("report", "code", "words"),
    [
        ({"drift": []}, 0, "No drift."),
        ({"drift": [DRIFT]}, 6, SAID),
        ({"drift": [DRIFT], "unchecked": {"db": "It is ERROR."}}, 6, "db: not compared. It is ERROR."),
        ({"drift": [], "unchecked": {"db": "It is ERROR."}}, 1, "db: not compared"),
    ],
)
def test_a_nightly_job_tells_drift_from_none_and_from_not_knowing(run, server, report, code, words):
    server.on(f"GET {CLUSTER}/drift", report)
    text, data = run("cluster drift demo"), run("cluster drift demo -o json")
    assert (text.code, data.code, words in text.out) == (code, code, True)
    assert report.items() <= json.loads(data.out).items()


def test_a_repair_is_offered_only_where_it_helps(run, server):
    server.on(f"GET {WEB}/drift", {"drift": [DRIFT]}, {"drift": [DRIFT | {"remedy": "Put it back"}]})
    assert "poolkeeper pool repair demo web" in run("pool drift demo web").err
    ran = run("pool drift demo web")
    assert ("Remedy: Put it back" in ran.out, ran.err) == (True, "")


@pytest.mark.parametrize("output", ["text", "markdown"])
def test_a_plan_shows_drift_even_if_it_cannot_mend_it(run, server, output):
    server.on(f"POST {CLUSTER}/plan", {"plan": plan(tasks=[], drift=[DRIFT | {"remedy": "Put it back"}])})
    said = run(f"plan -f - -o {output}", stdin="name: demo").out
    assert SAID in said and "as asked" not in said


@pytest.mark.parametrize("name", [f"demo {ID}", ID[:8]])
def test_a_hook_is_answered_with_or_without_the_cluster(run, server, name):
    server.on(f"GET /v1/operations/{ID[:8]}", operation("RUNNING"))
    server.on(f"POST {OPERATION}/hooks/h1", accepted("RUNNING"))
    assert run(f"operation hook {name} h1 --abort --reason Lagging").code == 0
    assert server.requests[-1].body == {"result": "abort", "reason": "Lagging"}


def test_a_parent_shows_its_childs_hook_and_passes_the_answer_on(run, server):
    server.on(f"GET {OPERATION}", operation("RUNNING", pendingHooks=[HOOK | {"operationId": "CHILD"}]))
    server.on(f"POST {OPERATION}/hooks/h1", problem(404, "HookNotFound"))
    server.on(f"POST {CLUSTER}/operations/CHILD/hooks/h1", accepted("RUNNING"))
    ran = run(f"operation get demo {ID}")
    assert "before-drain" in ran.out and "poolkeeper operation hook demo CHILD h1 --continue" in ran.err
    assert run(f"operation hook demo {ID} h1 --continue").code == 0


def test_a_watch_tells_once_how_to_answer(run, server):
    waiting = [operation("RUNNING", pendingHooks=[HOOK], statusMessage=message) for message in "ab"]
    server.on(f"GET {OPERATION}", *waiting, operation())
    assert run(f"operation watch demo {ID}").err.count(f"operation hook demo {ID} h1 --continue") == 1


def test_flags_ask_for_hooks_and_keep_the_other_settings_of_repair(run, server):
    server.on(f"GET {WEB}", pool(nodeRepair={"enabled": True, "conditions": []}))
    run("pool update demo web --repair-after 10m --hook db:before-drain:1h --hook warm:node-ready -y")
    hooks = [{"name": "db", "at": "before-drain", "timeout": 3600}, {"name": "warm", "at": "node-ready"}]
    repair = {"enabled": True, "conditions": [], "after": 600}
    assert server.requests[-1].body == {"nodeRepair": repair, "options": {"hooks": hooks}}


def test_a_pool_shows_its_health_and_why_repair_brakes(run, server):
    ailing = pool(health="DEGRADED", outdatedNodes=7, healthReason="ip-1 is NotReady", repair="Repair brakes")
    server.on(f"GET {POOLS}", {"nodePools": [ailing]})
    server.on(f"GET {WEB}", ailing)
    for line in ("pool list demo", "pool get demo web"):
        said = run(line).out
        assert all(words in said for words in ("DEGRADED", " 7", "ip-1 is NotReady", "Repair brakes"))


@pytest.mark.parametrize(
    "line",
    [
        f"operation hook demo {ID} h1",
        f"operation hook demo {ID} h1 --continue --abort",
        f"operation hook {ID} --continue",
        "pool update demo web --size 2 --hook db:sometime",
        "pool update demo web --no-node-repair --repair-after 1h",
        "pool delete demo web --hook db:before-drain -y",
    ],
)
def test_bad_usage_is_refused_unsent(run, server, line):
    assert (run(line).code, server.requests) == (2, [])
