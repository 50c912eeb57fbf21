"""The options for moving workloads, and what is printed about them."""

import json

import pytest

from poolkeeper_client import models
from poolkeeper_client.export import document_of
from tests.unit.client.server import AT, CLUSTER, ID, OPERATION, WEB, accepted, cluster, operation, plan

FLAGS = "--successor-first never --job-timeout 90m --accept DataLoss"
LEDGER = {"workload": "shop/StatefulSet/ledger", "outcome": "downtime", "reason": "It is alone.", "remedy": "Add one."}
WORKLOADS = {"safe": 4, "atRisk": [LEDGER], "unlisted": 2}
PRINTED = """\
  Workloads: 4 safe, 3 at risk
    shop/StatefulSet/ledger (downtime): It is alone.
      Remedy: Add one.
    and 2 more
"""


@pytest.mark.parametrize(
    ("line", "route"),
    [
        ("pool update demo web -y --size 1", f"PATCH {WEB}"),
        ("pool repair demo web", f"POST {WEB}/repair"),
        ("pool scale demo web -y --size 1", f"POST {WEB}/scale"),
        ("pool delete-nodes demo web i-1 -y", f"POST {WEB}/nodes/delete"),
        (f"operation resume demo {ID}", f"POST {OPERATION}/resume"),
        ("cluster upgrade demo --version 1.35 -y", f"PATCH {CLUSTER}"),
        ("cluster decommission demo --confirm demo", f"POST {CLUSTER}/decommission"),
    ],
)
def test_every_command_that_drains_sends_the_options(run, server, line, route):
    server.on(route, accepted())
    ran = run(f"{line} {FLAGS}")
    assert ran.code == 0, ran.err
    options = server.requests[-1].body["options"]
    assert options == {"drain": {"successorFirst": "never", "jobTimeout": 5400}, "accept": ["DataLoss"]}


def test_a_delete_sends_them_in_its_query(run, server):
    server.on(f"DELETE {WEB}", accepted())
    assert run(f"pool delete demo web -y {FLAGS} --accept Other").code == 0
    assert server.requests[-1].query == {"successorFirst": "never", "jobTimeout": "5400", "accept": "DataLoss,Other"}


def test_an_empty_accept_takes_back_what_the_file_accepts(run, server):
    server.on(f"DELETE {WEB}", accepted())
    for flags, query in (("", {"accept": "DataLoss"}), ("--accept ''", {})):
        assert run(f"pool delete demo web -y -f - {flags}", "options: {accept: [DataLoss]}").code == 0
        assert server.requests[-1].query == query


@pytest.mark.parametrize(
    "line",
    [
        "pool delete demo web -y --successor-first sometimes",
        "pool delete demo web -y --job-timeout soon",
        "pool create demo web --accept DataLoss",
        "operation resume --all --accept DataLoss",
    ],
)
def test_an_option_that_cannot_be_honoured_is_refused(run, server, line):
    assert (run(line).code, server.requests) == (2, [])


@pytest.mark.parametrize(("flag", "sent"), [("--successor-first", True), ("--no-successor-first", False), ("", None)])
def test_register_sends_the_choice_only_if_one_is_made(run, server, flag, sent):
    server.on(f"PUT {CLUSTER}", accepted())
    assert run(f"cluster register demo --region eu-west-1 {flag}").code == 0
    assert server.requests[0].body.get("successorFirst") is sent


def test_a_check_takes_the_file_of_a_registration_that_declines(run, server):
    server.on(f"POST {CLUSTER}/check", {"ok": True, "checks": []})
    assert run("cluster check demo -f -", "{region: eu-west-1, successorFirst: false}").code == 0
    assert server.requests[0].body == {"region": "eu-west-1"}


@pytest.mark.parametrize(("wanted", "exported"), [(True, None), (False, False)])
def test_an_export_says_that_a_cluster_has_declined(wanted, exported):
    found = models.Cluster.model_validate(cluster() | {"successorFirst": wanted})
    assert document_of(found, [], []).get("successorFirst") is exported


@pytest.mark.parametrize(
    ("workloads", "printed"), [(WORKLOADS, PRINTED), ({"safe": 2}, "  Workloads: 2 safe, none at risk\n"), (None, "")]
)
def test_a_plan_counts_the_safe_workloads_and_explains_the_others(run, server, workloads, printed):
    server.on(f"DELETE {WEB}", {"plan": plan(workloads=workloads)})
    assert run("pool delete demo web --dry-run").out == f"Plan plan-1\n{printed}"


@pytest.mark.parametrize("verb", ["get", "watch"])
def test_a_finished_operation_tells_what_its_workloads_went_through(run, server, verb):
    server.on(f"GET {OPERATION}", operation(workloads=WORKLOADS))
    assert run(f"operation {verb} demo {ID}").out.endswith(PRINTED)
    assert json.loads(run(f"operation {verb} demo {ID} -o json").out)["workloads"] == WORKLOADS


@pytest.mark.parametrize("said", ["Draining 1 node", "Waiting for Job shop/report"])
@pytest.mark.parametrize("verb", ["watch", "list"])
def test_a_running_operation_says_once_what_it_waits_for(run, server, verb, said):
    waiting = operation("RUNNING", statusMessage=said, waitingFor={"reason": "Job shop/report", "until": AT})
    server.on(f"GET {OPERATION}", waiting, operation())
    server.on(f"GET {CLUSTER}/operations", {"operations": [waiting]})
    ran = run(f"operation {verb} demo {ID if verb == 'watch' else ''}")
    printed = ran.out + ran.err
    assert (printed.count("Job shop/report"), said in printed, "until 2026-01-0" in printed) == (1, True, True)


def test_one_operation_is_shown_with_its_wait(run, server):
    server.on(f"GET {OPERATION}", operation("RUNNING", waitingFor={"reason": "Job shop/report", "until": AT}))
    assert "Job shop/report (until 2026-01-0" in run(f"operation get demo {ID}").out
