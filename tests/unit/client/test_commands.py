"""What the command prints, and how it exits."""

import json

import pytest

from tests.unit.client.server import (
    AT,
    CLUSTER,
    ID,
    OPERATION,
    POOLS,
    WEB,
    Reply,
    accepted,
    cluster,
    operation,
    plan,
    pool,
    problem,
    stage,
)

PLAN = plan(
    changes=[
        {"nodePool": "web", "field": "image", "from": "ami-1", "to": "ami-2", "effect": "roll"},
        {"nodePool": "web", "field": "labels", "from": {"a": "1", "b": "2"}, "to": {"a": "1"}, "effect": "in-place"},
    ],
    steps=["Replace one node"],
    blockers=[{"code": "BudgetNeverOpens", "message": "ledger-pdb allows nothing."}],
    warnings=[{"code": "LocalData", "message": "A pod has an emptyDir."}],
)
HOSTILE = "[/bold][red]x :smile: \x1b]0;title\x07\x9b2J\u202e\nforged"


def test_a_dry_run_shows_the_whole_plan_and_changes_nothing(run, server):
    server.on(f"POST {WEB}/plan", {"plan": PLAN})
    ran = run("pool update demo web --image ami-2 --dry-run")
    assert (ran.code, server.routes) == (0, [f"POST {WEB}/plan"])
    assert [line.strip() for line in ran.out.splitlines()] == [
        "Plan plan-1",
        "Changes",
        "image: ami-1 -> ami-2 (replaces nodes)",
        "labels.b: 2 -> (none) (in place)",
        "Steps",
        "1. Replace one node",
        "Blockers",
        "ledger-pdb allows nothing. (BudgetNeverOpens)",
        "Warnings",
        "A pod has an emptyDir. (LocalData)",
    ]
    assert json.loads(run("pool update demo web --image ami-2 --dry-run -o json").out) == PLAN


def test_without_a_terminal_a_delete_is_refused_whatever_stdin_says(run, server):
    server.on(f"DELETE {WEB}", {"plan": PLAN})
    ran = run("pool delete demo web", "yes\n")
    assert (ran.code, [request.query for request in server.requests]) == (2, [{"dryRun": "true"}])
    assert "ledger-pdb" in ran.err and "Add --yes, or --plan plan-1" in ran.err


def test_an_approved_plan_is_carried_out_without_asking(run, server):
    server.on(f"PATCH {WEB}", accepted())
    assert run("pool update demo web --size 2 --plan plan-1").code == 0
    assert [request.query for request in server.requests] == [{"plan": "plan-1"}]


def test_with_yes_one_request_is_sent_so_that_a_replay_finds_its_operation(run, server):
    server.on(f"PATCH {WEB}", accepted("RUNNING", plan=PLAN))
    ran = run("pool update demo web --size 2 --yes --no-wait --idempotency-key build-7")
    assert (ran.code, [request.headers["Idempotency-Key"] for request in server.requests]) == (0, ["build-7"])
    assert "ledger-pdb" in ran.err and f"poolkeeper operation watch demo {ID}" in ran.err


@pytest.mark.parametrize("flags", ["", "--yes", "--dry-run"])
def test_deleting_what_is_not_there_succeeds_and_says_so(run, server, flags):
    server.on(f"DELETE {WEB}", Reply(204))
    ran = run(f"pool delete demo web {flags} -o json")
    assert (ran.code, json.loads(ran.out)) == (0, {}) and "has no pool web" in ran.err


def test_forgetting_a_cluster_needs_confirming(run, server):
    server.on(f"DELETE {CLUSTER}", Reply(204))
    assert (run("cluster forget demo").code, server.routes) == (2, [])
    assert (run("cluster forget demo --yes").code, server.routes) == (0, [f"DELETE {CLUSTER}"])


@pytest.mark.parametrize(
    ("verb", "status", "code"),
    [
        ("watch", "SUCCEEDED", 0),
        ("watch", "FAILED", 1),
        ("watch", "CANCELLED", 1),
        ("watch", "PAUSED", 3),
        ("get", "FAILED", 0),
        ("pause", "PAUSED", 0),
        ("resume", "PAUSED", 3),
        ("cancel", "CANCELLED", 0),
        ("cancel", "FAILED", 1),
    ],
)
def test_the_exit_code_tells_how_the_operation_ended(run, server, verb, status, code):
    server.on(f"GET {OPERATION}", operation(status))
    server.on(f"POST {OPERATION}/{verb}", accepted(status))
    ran = run(f"operation {verb} demo {ID} -o json")
    printed = json.loads(ran.out)
    assert (ran.code, printed["operation"] if code else printed) == (code, operation(status))


@pytest.mark.parametrize(("status", "code"), [(400, 2), (403, 1), (404, 1), (409, 1), (413, 2), (422, 2)])
def test_a_refusal_goes_to_stderr(run, server, status, code):
    server.on(f"GET {WEB}", problem(status, "Because"))
    ran = run("pool get demo web")
    assert (ran.code, ran.out, ran.err) == (code, "", "Error: It went wrong. (Because)\n")


def test_every_violation_gets_a_line(run, server):
    violations = [{"field": f"f{n}", "message": "is wrong"} for n in range(5)]
    server.on(f"POST {POOLS}", problem(422, "ValidationFailed", violations=violations))
    assert run("pool create demo web").err.splitlines()[1:] == [f"  f{n}: is wrong" for n in range(5)]


def test_progress_is_plain_lines_on_stderr_and_stdout_has_only_json(run, server):
    joining = stage("i-new", "ready")
    server.on(f"POST {POOLS}", accepted("RUNNING", nodes=[joining]))
    later = operation("RUNNING", nodes=[joining, stage("i-old", "draining")], progress={"done": 1, "total": 2})
    server.on(f"GET {OPERATION}", later, operation())
    ran = run("pool create demo web -o json")
    lines = [line.split(maxsplit=1)[1] for line in ran.err.splitlines() if line.startswith("  ")]
    assert lines == ["RUNNING", "i-new (us-east-1a): ready", "RUNNING  1/2", "i-old (us-east-1a): draining"]
    assert json.loads(ran.out) == operation()


def test_a_pause_names_the_blocker_and_the_ways_on(run, server):
    blocker = {"node": "n1", "pod": "shop/ledger-0", "budgets": ["shop/pdb"], "reason": "no room", "remedy": "Relax it"}
    server.on(f"GET {OPERATION}", operation("PAUSED", blockedBy=[blocker]))
    said = run(f"operation watch demo {ID}").err
    assert all(part in said for part in ("shop/ledger-0", "shop/pdb", "Relax it", f"operation resume demo {ID}"))
    assert f"poolkeeper operation resume demo {ID} --force-pod shop/ledger-0\n" in said


def test_losing_sight_of_an_operation_says_that_it_goes_on(run, server):
    server.on(f"POST {POOLS}", accepted("RUNNING"))
    server.on(f"GET {OPERATION}", problem(403, "Forbidden", "The credentials have expired"))
    ran = run("pool create demo web")
    assert ran.code == 1 and f"goes on. To follow it: poolkeeper operation watch demo {ID}" in ran.err


def test_a_table_has_one_uncut_line_for_each_row(run, server):
    long = "x" * 63
    server.on("GET /v1/nodepools", {"nodePools": [pool(long, size=0, instanceTypes=["a.b", "c.d"]), pool("web")]})
    heading, first, second = run("pool list").out.splitlines()
    assert first.split()[:7] == ["demo", long, "READY", "0", "-", "-", "a.b,c.d"]
    assert heading.index("STATUS") == first.index("READY") == second.index("READY")


def test_an_empty_list_is_still_a_list(run, server):
    server.on("GET /v1/clusters", {"clusters": []})
    assert run("cluster list").out == "" and json.loads(run("cluster list -o json").out) == {"clusters": []}


def test_a_list_of_operations_says_when_there_are_more(run, server):
    server.on(f"GET {CLUSTER}/operations", {"operations": [operation()] * 3})
    ran = run("operation list demo --status paused --pool web --limit 2")
    assert len(ran.out.splitlines()) == 3 and "--limit 0" in ran.err
    assert server.requests[0].query == {"status": "PAUSED", "nodePool": "web"}


@pytest.mark.parametrize(
    "line",
    [
        "cluster list",
        "cluster get demo",
        "cluster stacks demo",
        "pool list demo",
        "pool get demo web",
        "pool get demo other",
        "pool nodes demo web",
        "pool stack demo web",
        "pool events demo web",
        "pool update demo web --size 1 --dry-run",
        "operation list",
        f"operation get demo {ID}",
        f"operation watch demo {ID}",
        f"operation events demo {ID}",
    ],
)
def test_the_servers_text_is_neither_markup_nor_escapes(run, server, line):
    said = {"statusMessage": HOSTILE}
    stack = {"stackId": "s", "name": HOSTILE, "status": "X", "outputs": {HOSTILE: HOSTILE}}
    node = {"instanceId": "i", "providerId": "p", "zone": HOSTILE, "ready": True, "cordoned": False, "outdated": False}
    event = {"at": AT, "type": "T", "source": "s", "resource": "r", "status": "X", "message": HOSTILE}
    for route, reply in {
        "GET /v1/clusters": {"clusters": [cluster() | said]},
        f"GET {CLUSTER}": cluster() | said,
        f"GET {CLUSTER}/stacks": {"stacks": [stack]},
        f"GET {POOLS}": {"nodePools": [pool(**said)]},
        f"GET {WEB}": pool(tags={HOSTILE: HOSTILE}),
        f"GET {POOLS}/other": problem(404, "NotFound", HOSTILE),
        f"GET {WEB}/nodes": {"nodes": [node]},
        f"GET {WEB}/stack": stack,
        f"GET {WEB}/events": {"events": [event], "failure": HOSTILE},
        f"POST {WEB}/plan": {"plan": plan(steps=[HOSTILE])},
        "GET /v1/operations": {"operations": [operation(**said)]},
        f"GET {OPERATION}": operation(**said, nodes=[stage(HOSTILE, HOSTILE)]),
        f"GET {OPERATION}/events": {"events": [event | {"detail": HOSTILE}]},
    }.items():
        server.on(route, reply)
    ran = run(line)
    assert r"[/bold][red]x :smile: \x1b]0;title\x07\x9b2J\u202e\nforged" in ran.out + ran.err
    assert (ran.out + ran.err).replace("\n", "").isprintable()


@pytest.mark.parametrize(("size", "code"), [(1, 2), (5, 0)])
def test_a_scale_asks_only_if_it_takes_nodes_away(run, server, size, code):
    changes = [{"nodePool": "web", "field": "size", "from": 3, "to": size, "effect": "in-place"}]
    server.on(f"POST {WEB}/scale", {"plan": plan(changes=changes)}, accepted())
    assert run(f"pool scale demo web --size {size}").code == code
    assert [request.query for request in server.requests] == [{"dryRun": "true"}, {"plan": "plan-1"}][: 2 - bool(code)]


def test_a_list_does_not_show_an_image_that_was_not_rolled_as_if_nodes_ran_it(run, server):
    server.on(f"GET {POOLS}", {"nodePools": [pool(image="ami-2", lastRolledImage="ami-1", launchedNodes=2)]})
    assert "ami-2 (not rolled; older nodes run ami-1)" in run("pool list demo").out
