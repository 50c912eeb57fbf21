"""Failures as programs see them: one JSON problem, an exit code, and waiting for a lock."""

import json
import time

import pytest

from poolkeeper_client import Client, errors
from poolkeeper_client.models import Problem
from tests.unit.client.server import (
    CLUSTER,
    HANG_UP,
    ID,
    OPERATION,
    WEB,
    Reply,
    accepted,
    operation,
    plan,
    pool,
    problem,
)

BUSY = problem(409, "OperationInProgress", "Pool web is held by operation 01X.")
RISKY = plan(blockers=[{"code": "BudgetNeverOpens", "message": "It allows nothing."}])


@pytest.fixture
def slept(monkeypatch):
    """The pauses so far. They move the clock and take no time."""
    pauses, clock = [], time.monotonic
    monkeypatch.setattr(time, "sleep", pauses.append)
    monkeypatch.setattr(time, "monotonic", lambda: clock() + sum(pauses))
    return pauses


def problem_in(ran):
    found = json.loads(ran.out)
    assert (Problem.model_validate(found).detail != "", found["exitCode"]) == (True, ran.code)
    return found


@pytest.mark.parametrize("flag", ["-o json", "-ojson", "--output json", "--output=json", "-o text -o json"])
@pytest.mark.parametrize(
    "line",
    ["pool get demo", "pool get demo web --nonesuch", "pool nonesuch", "plan -f missing.yaml", "pool get 'a\rb' web"],
)
def test_bad_usage_is_a_problem_too(run, line, flag):
    ran = run(f"{line} {flag}")
    assert (ran.code, problem_in(ran)["code"], "Error" in ran.err) == (2, "UsageError", True)


@pytest.mark.parametrize(
    ("reply", "code", "exit_code"),
    [
        (problem(404, "PoolNotFound"), "PoolNotFound", 1),
        (problem(422, "ValidationFailed", violations=[{"field": "a", "message": "b"}]), "ValidationFailed", 2),
        (problem(409, "DeletionProtected"), "DeletionProtected", 1),
        (BUSY, "OperationInProgress", 5),
        (Reply(403, {"message": "Forbidden"}), "Http403", 1),
        (Reply(200, b"<html>"), "UnreadableReply", 1),
        (HANG_UP, "Unreachable", 1),
        (accepted("FAILED"), "OperationFailed", 1),
        (accepted("CANCELLED"), "OperationCancelled", 1),
        (accepted("PAUSED"), "OperationPaused", 3),
    ],
)
def test_whatever_goes_wrong_with_a_request_is_one_problem(run, server, slept, reply, code, exit_code):
    server.on(f"PATCH {WEB}", reply)
    ran = run("pool update demo web --size 1 -yo json")
    assert (problem_in(ran)["code"], ran.code) == (code, exit_code)


@pytest.mark.parametrize(("call", "members"), [("get_operation", set()), ("watch", {"operation", "hints"})])
def test_an_interrupt_is_a_problem(run, server, monkeypatch, call, members):
    def interrupt(*_):
        raise KeyboardInterrupt

    server.on(f"GET {OPERATION}", operation("RUNNING"))
    monkeypatch.setattr(Client, call, interrupt)
    ran = run(f"operation watch demo {ID} -o json")
    assert (ran.code, problem_in(ran)["code"], members <= problem_in(ran).keys()) == (130, "Interrupted", True)


def test_a_bug_leaves_a_problem_beside_its_traceback(run, monkeypatch, capsys):
    monkeypatch.setattr(Client, "get_pool", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        run("pool get demo web -o json")
    assert json.loads(capsys.readouterr().out)["code"] == "InternalError"


def test_a_failed_check_keeps_its_report(run, server):
    report = {"ok": False, "checks": [{"name": "role", "status": "failed", "message": "No."}]}
    server.on(f"POST {CLUSTER}/check", report)
    found = problem_in(run("cluster check demo -o json"))
    assert found.items() >= {"code": "CheckFailed", "exitCode": 1, **report}.items()


def test_busy_is_a_conflict_of_its_own_in_the_sdk(client, server):
    server.on(f"PATCH {WEB}", BUSY)
    with pytest.raises(errors.Conflict) as raised:
        client.update_pool("demo", "web", {})
    assert type(raised.value) is errors.Busy


def test_a_request_waits_for_the_lock_and_says_so_once(run, server, slept):
    server.on(f"PATCH {WEB}", BUSY, BUSY, accepted())
    ran = run("pool update demo web --size 1 -y --wait-for-lock 60")
    assert (ran.code, ran.err.count("Waiting for the lock"), slept) == (0, 1, [1, 2])
    assert len({request.headers["Idempotency-Key"] for request in server.requests}) == 1


def test_the_wait_ends_on_time_with_exit_code_5(run, server, slept):
    server.on(f"PATCH {WEB}", BUSY)
    ran = run("pool update demo web --size 1 -y --wait-for-lock 10m -o json")
    assert (ran.code, problem_in(ran)["hints"]) == (5, ["The lock was still held after 600 s."])
    assert 570 < sum(slept) <= 600


def test_no_other_conflict_is_waited_for(run, server, slept):
    server.on(f"PATCH {WEB}", problem(409, "PlanStale"))
    assert (run("pool update demo web --size 1 --plan p --wait-for-lock 60").code, slept) == (1, [])


def test_a_label_that_the_other_operation_set_survives_the_wait(run, server, slept):
    held = pool(labels={"a": "1"}, operationId="01X")
    server.on(f"GET {WEB}", held, held, pool(labels={"a": "1", "theirs": "2"}))
    server.on(f"PATCH {WEB}", BUSY, accepted())
    assert run("pool update demo web --label ours=3 -y --wait-for-lock 60").code == 0
    assert server.requests[-1].body == {"labels": {"a": "1", "theirs": "2", "ours": "3"}}


@pytest.mark.parametrize("flags", ["--dry-run", "--yes", "--plan plan-1", ""])
def test_with_fail_on_risk_nothing_is_started(run, server, flags):
    server.on(f"POST {WEB}/plan", {"plan": RISKY})
    ran = run(f"pool update demo web --size 1 --fail-on-risk -o json {flags}")
    assert (ran.code, problem_in(ran)["code"], problem_in(ran)["plan"]) == (1, "PlanHasRisks", RISKY)
    assert server.routes == [f"POST {WEB}/plan"]


def test_risks_are_judged_again_after_a_wait_and_a_warning_is_none(run, server, slept):
    server.on(f"POST {WEB}/plan", {"plan": plan(warnings=[{"code": "W", "message": "m"}])}, {"plan": RISKY})
    server.on(f"PATCH {WEB}", BUSY, accepted())
    assert run("pool update demo web --size 1 -y --fail-on-risk --wait-for-lock 60").code == 1
    assert server.routes == [f"POST {WEB}/plan", f"PATCH {WEB}", f"POST {WEB}/plan"]
