"""The fleet's status, and a cluster's labels, windows and freeze."""

import csv
import json
from datetime import UTC, datetime, timedelta

import pytest

from tests.unit.client.server import AT, CLUSTER, POOLS, Reply, accepted, cluster, pool, problem

STATUS = "GET /v1/fleet/status"
BEHIND = {"cluster": "demo", "nodePool": "web", "state": "behind", "daysBehind": 14, "oldestNodeAge": 200_000}
WINDOW = {"cron": "0 2 * * SAT,SUN", "duration": 14400, "timeZone": "Europe/Berlin"}


def test_the_status_is_filtered_and_read_to_its_last_page(run, server):
    server.on(STATUS, {"nodePools": [], "nextToken": "2"}, {"nodePools": [BEHIND]})
    ran = run("fleet status demo --label env=prod --label team=shop --state behind")
    assert server.requests[0].query == {"cluster": "demo", "label": "env=prod,team=shop", "state": "behind"}
    row = dict(zip(*(line.split() for line in ran.out.splitlines()), strict=True))
    assert (row["STATE"], row["BEHIND"], row["OLDEST"]) == ("behind", "14d", "2d")


@pytest.mark.parametrize(
    ("text", "cell"),
    [
        ("=1+1", "'=1+1"),
        (" @SUM(A1)", "' @SUM(A1)"),
        ("-2", "'-2"),
        ("old;+1", "old;'+1"),
        ("\t=1\r\n", r"\t=1\r\n"),
        ('a, "b" = c', 'a, "b" = c'),
    ],
)
def test_text_stays_text_in_a_spreadsheet(run, server, text, cell):
    server.on(STATUS, {"nodePools": [BEHIND | {"release": text, "kubeletVersions": ["v1.33.1", "v1.34.0"]}]})
    [row] = csv.DictReader(run("fleet status -o csv").out.splitlines())
    assert (row["release"], row["daysBehind"], row["nodes"]) == (cell, "14", "")
    assert row["kubeletVersions"] == "v1.33.1 v1.34.0"


def test_an_empty_fleet_still_has_its_header(run, server):
    server.on(STATUS, {"nodePools": []})
    assert run("fleet status -o csv").out.startswith("cluster,nodePool,state,")


def test_a_label_keeps_the_clusters_others_and_a_window_reads_back_as_typed(run, server):
    server.on(f"GET {CLUSTER}", cluster() | {"labels": {"team": "shop", "old": "x"}, "maintenanceWindows": [WINDOW]})
    server.on(f"PUT {CLUSTER}", accepted())
    typed = "0 2 * * SAT,SUN for 4h in Europe/Berlin"
    run(f"cluster register demo --region us-east-1 --label env=prod --remove-label old --window '{typed}'")
    sent = server.requests[-1].body
    assert (sent["labels"], sent["maintenanceWindows"]) == ({"team": "shop", "env": "prod"}, [WINDOW])
    assert typed in run("cluster get demo").out


def test_a_new_cluster_gets_its_first_label_and_an_empty_window_means_none(run, server):
    server.on(f"GET {CLUSTER}", problem(404, "ClusterNotFound"))
    server.on(f"PUT {CLUSTER}", accepted())
    run("cluster register demo --region us-east-1 --label env=dev --window ''")
    assert server.requests[-1].body == {"region": "us-east-1", "labels": {"env": "dev"}, "maintenanceWindows": []}


def test_an_export_has_labels_and_windows_and_no_health(run, server):
    own = {"labels": {"env": "prod"}, "maintenanceWindows": [WINDOW], "defaults": {"nodeRepair": {"enabled": True}}}
    server.on(f"GET {CLUSTER}", cluster() | own)
    server.on(f"GET {POOLS}", {"nodePools": [pool(health="HEALTHY", outdatedNodes=1)]})
    server.on(f"GET {CLUSTER}/serviceaccounts", {"serviceAccounts": []})
    document = json.loads(run("cluster export demo -o json").out)
    assert own.items() <= document.items()
    assert document["nodePools"] == {"web": {"nodeRepair": {"enabled": False}}}


def test_a_freeze_for_a_duration_ends_that_long_from_now(run, server):
    server.on(f"POST {CLUSTER}/freeze", {"until": AT, "reason": "Sale", "by": "ada", "at": AT})
    server.on(f"DELETE {CLUSTER}/freeze", Reply(204))
    before = datetime.now(UTC)
    assert "by ada: Sale" in run("cluster freeze demo --until 3d --reason Sale").out
    assert before <= datetime.fromisoformat(server.requests[0].body["until"]) - timedelta(days=3) <= datetime.now(UTC)
    assert (run("cluster unfreeze demo --reason Over").code, server.requests[1].query) == (0, {"reason": "Over"})


def test_an_upgrade_names_its_releases_and_a_document_can_wait_for_a_window(run, server):
    run("cluster upgrade demo --version 1.35 --release al2023=v20261201 --in-window -y")
    run("plan -f - --in-window", stdin="name: demo")
    assert [request.body for request in server.requests] == [
        {"version": "1.35", "releases": {"al2023": "v20261201"}, "options": {"inWindow": True}},
        {"name": "demo", "options": {"inWindow": True}},
    ]


@pytest.mark.parametrize(
    "line",
    [
        "fleet status ''",
        "fleet status --label ''",
        "fleet status --label env",
        "cluster freeze demo --until 3 --reason x",
        "cluster freeze demo --until 3d",
        "cluster register demo --region us-east-1 --window '0 2 * * SAT'",
        "cluster register demo --region us-east-1 --window '0 2 * * SAT for ever'",
    ],
)
def test_bad_usage_is_refused_unsent(run, server, line):
    ran = run(f"{line} -o json")
    assert (ran.code, json.loads(ran.out)["code"], server.requests) == (2, "UsageError", [])
