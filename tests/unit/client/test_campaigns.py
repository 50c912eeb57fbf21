"""`poolkeeper campaign`."""

import json
import re
import sys

import pytest

from poolkeeper_client import fleet_calls
from poolkeeper_client.errors import CampaignTimeout
from tests.unit.client.server import AT, ID, Reply, problem

START, ONE = "POST /v1/campaigns", f"/v1/campaigns/{ID}"
FILE = "version: 1.30\nstages:\n  - {name: dev, clusters: {canary: yes}, soak: 1d, approval: yes}\n"


def stage(name, status, target="WAITING", **fields):
    its = {"cluster": name, "nodePool": "web", "image": "ami-2", "previousImage": "ami-1", "status": target, **fields}
    return {"name": name, "status": status, "counts": {target: 1}, "targets": [its]}


def campaign(status="RUNNING", *stages, **fields):
    head = {"id": ID, "planId": "plan-1", "status": status, "releases": {"al2023": "v20261201"}}
    return head | {"requestedBy": "ada", "createdAt": AT, "stages": list(stages) or [stage("dev", "WAITING")], **fields}


def answer(*given, **fields):
    return Reply(202, {"campaign": campaign(*given, **fields)})


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(fleet_calls.time, "sleep", lambda _: None)


def test_a_dry_run_reads_text_as_it_was_typed_and_shows_each_target(run, server):
    server.on(START, answer("PENDING", stage("dev", "WAITING"), stage("prod", "WAITING", "SKIPPED", reason="Pinned.")))
    ran = run("campaign start -f - --dry-run", stdin=FILE)
    [request] = server.requests
    assert request.query == {"dryRun": "true"}
    stages = [{"name": "dev", "clusters": {"canary": "yes"}, "soak": "1d", "approval": True}]
    assert request.body == {"version": "1.30", "stages": stages}
    assert "dev/web: ami-1 -> ami-2" in ran.out and "prod/web: skipped. Pinned." in ran.out


def test_flags_take_the_place_of_the_files_goal(run, server):
    server.on(START, Reply(204))
    ran = run("campaign start -f - --image latest --min-release-age 3d --no-in-window -y -o json", stdin=FILE)
    sent = {name: value for name, value in server.requests[0].body.items() if name != "stages"}
    assert sent == {"image": "latest", "minReleaseAge": 259200, "options": {"inWindow": False}}
    assert (ran.code, json.loads(ran.out)) == (0, {})


def test_nothing_starts_unconfirmed(run, server):
    server.on(START, answer("PENDING"))
    ran = run("campaign start -f -", stdin=FILE)
    assert (ran.code, [request.query for request in server.requests]) == (2, [{"dryRun": "true"}])
    assert "--plan plan-1" in ran.err


def test_a_violation_names_its_line(run, server):
    server.on(START, problem(422, "Invalid", violations=[{"field": "stages[0].clusters", "message": "chooses none"}]))
    assert "line 3: stages[0].clusters: chooses none" in run("campaign start -f - -y", stdin=FILE).err


def test_a_pipe_gets_each_change_once_and_an_approval_ends_the_watch(run, server):
    rolling = [stage("dev", "RUNNING", "RUNNING"), stage("prod", "WAITING")]
    awaiting = campaign("RUNNING", stage("dev", "SUCCEEDED", "SUCCEEDED"), stage("prod", "AWAITING_APPROVAL"))
    server.on(f"GET {ONE}", campaign("RUNNING", *rolling), campaign("RUNNING", *rolling, statusMessage="x"), awaiting)
    ran = run(f"campaign watch {ID} -o json")
    assert re.findall(r"^ +\d+:\d\d +(.*)", ran.err, re.MULTILINE) == [
        "Stage dev: RUNNING",
        "dev/web: RUNNING",
        "dev/web: SUCCEEDED",
        "Stage dev: SUCCEEDED",
        "Stage prod: AWAITING_APPROVAL",
    ]
    assert f"poolkeeper campaign approve {ID} --stage prod" in ran.err and "\x1b" not in ran.err
    assert (ran.code, json.loads(ran.out)["code"], json.loads(ran.out)["campaign"]) == (3, "AwaitingApproval", awaiting)


def test_a_terminal_also_sees_the_stages_to_come(run, server, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    rolling = campaign("RUNNING", stage("dev", "RUNNING", "RUNNING"), stage("prod", "WAITING"))
    server.on(f"GET {ONE}", rolling, campaign("SUCCEEDED"))
    ran = run(f"campaign watch {ID}")
    assert ran.code == 0 and re.search("prod .*0/1 +WAITING", ran.err)


def test_a_cancel_is_followed_past_the_approval_that_it_overtakes(run, server):
    cancelled = [{"at": AT, "action": "cancel", "by": "ada"}]
    server.on(f"POST {ONE}/cancel", answer("RUNNING", stage("prod", "AWAITING_APPROVAL"), controls=cancelled))
    server.on(f"GET {ONE}", campaign("CANCELLED"))
    ran = run(f"campaign cancel {ID} --rollback --reason Errors")
    assert (ran.code, server.requests[0].body) == (0, {"rollback": True, "reason": "Errors"})
    assert "CANCELLED" in ran.out


@pytest.mark.parametrize(
    ("flags", "body"), [("", {}), ("--skip-failed", {"skip": True}), ("--skip a,b/web", {"skip": ["a", "b/web"]})]
)
def test_a_resume_says_what_to_skip(run, server, flags, body):
    server.on(f"POST {ONE}/resume", answer("RUNNING", stage("prod", "AWAITING_APPROVAL")))
    assert (run(f"campaign resume {ID} {flags} --no-wait").code, server.requests[0].body) == (0, body)


@pytest.mark.parametrize(("status", "code"), [("SUCCEEDED", 0), ("FAILED", 1), ("CANCELLED", 1), ("PAUSED", 3)])
def test_the_exit_code_tells_how_it_rests(run, server, status, code):
    server.on(f"GET {ONE}", campaign(status))
    assert run(f"campaign watch {ID}").code == code


def test_a_paused_upgrade_is_offered_no_rollback(run, server):
    failed = stage("dev", "PAUSED", "FAILED", operationId="01OP")
    server.on(f"GET {ONE}", campaign("PAUSED", failed, version="1.35"))
    said = run(f"campaign get {ID}").err
    assert "operation get dev 01OP" in said and "--skip-failed" in said and "--rollback" not in said


def test_the_list_counts_the_targets_that_have_ended(run, server):
    found = campaign("RUNNING", stage("dev", "SUCCEEDED", "SKIPPED"), stage("prod", "WAITING"))
    server.on("GET /v1/campaigns", {"campaigns": [found]})
    assert run("campaign list").out.splitlines()[1].split()[:5] == [ID, "al2023", "v20261201", "RUNNING", "1/2"]


def test_the_sdk_gives_up_watching_at_its_timeout(client, server):
    server.on(f"GET {ONE}", campaign())
    with pytest.raises(CampaignTimeout, match="still RUNNING"):
        list(client.watch_campaign(client.get_campaign(ID), timeout=0))


@pytest.mark.parametrize(
    "line",
    [
        "start -f - --image latest --version 1.35",
        "start -f - --image ''",
        "start -f - --dry-run --plan x",
        f"resume {ID} --skip ''",
        f"resume {ID} --skip a --skip-failed",
    ],
)
def test_flags_that_cannot_be_meant_are_refused_unsent(run, server, line):
    assert (run(f"campaign {line}", stdin=FILE).code, server.requests) == (2, [])
