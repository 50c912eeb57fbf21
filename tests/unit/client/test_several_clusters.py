"""A folder of documents, or a file of several, planned and applied in order."""

import json

import pytest

from tests.unit.client.server import ID, accepted, plan, problem

NAMES = ("dev", "staging", "prod")
TASKS = [{"key": "a", "type": "create", "summary": "Make a"}]
RISKY = plan(tasks=TASKS, blockers=[{"code": "DataLoss", "message": "It loses data.", "refuses": True}])


@pytest.fixture
def folder(tmp_path, server):
    (made := tmp_path / "clusters").mkdir()
    for file, name in zip(("1-dev.yaml", "2-staging.YML", "10-prod.json"), NAMES, strict=True):
        (made / file).write_text(json.dumps({"name": name}))
        server.on(f"POST /v1/clusters/{name}/plan", {"plan": plan(id=f"plan-{name}", tasks=TASKS)})
        server.on(f"POST /v1/clusters/{name}/apply", accepted(cluster=name))
    return made


def sent(server, verb):
    return [request for request in server.requests if request.route.endswith(verb)]


def clusters(server, verb):
    return tuple(request.body["name"] for request in sent(server, verb))


def results(ran):
    return [each["result"] for each in json.loads(ran.out)["clusters"]]


def test_a_folder_is_read_in_the_order_of_its_numbers_and_without_what_is_no_document(run, server, folder):
    for name in ("README.md", ".hidden.yaml", "cluster.schema.json", "values.yaml"):
        (folder / name).write_text("size: 1")
    (folder / "old").mkdir()
    (folder / "1-dev.yaml").write_text("name: dev\nparallelRolls: ${values.size}")
    ran = run(f"plan -f {folder} --values {folder}/values.yaml --detailed-exitcode -o json")
    assert (ran.code, clusters(server, "plan"), "old is a folder" in ran.err) == (4, NAMES, True)
    assert [each["plan"]["id"] for each in json.loads(ran.out)["clusters"]] == [f"plan-{name}" for name in NAMES]


def test_every_cluster_of_a_file_is_applied_unless_some_are_chosen(run, server, folder):
    text = "name: prod\n---\nname: dev\n---\nname: staging\n"
    assert results(run("apply -f - -y -o json", text)) == ["applied"] * 3
    assert run("apply -f - -y --cluster staging --cluster prod", text).code == 0
    assert clusters(server, "apply") == ("prod", "dev", "staging", "prod", "staging")


def test_a_folder_of_one_keeps_the_json_of_several(run, folder):
    for file in ("1-dev.yaml", "2-staging.YML"):
        (folder / file).unlink()
    assert list(json.loads(run(f"plan -f {folder} -o json").out)) == ["clusters"]
    assert json.loads(run(f"plan -f {folder} --cluster prod -o json").out)["id"] == "plan-prod"


def test_nothing_is_sent_for_what_cannot_be_meant(run, server, folder, tmp_path):
    (tmp_path / "empty").mkdir()
    for line, words in {
        f"plan -f {tmp_path}/empty": "has no cluster document",
        f"plan -f {folder} --out {folder}/plan.json": "among the documents",
        f"plan -f {folder} --set size=1": "neither defines nor uses",
        f"apply -f {folder} -y --no-wait": "--no-wait cannot",
    }.items():
        ran = run(line)
        assert (ran.code, words in ran.err) == (2, True)
    (folder / "3-copy.yaml").write_text("name: dev")
    said = run(f"apply -f {folder} -y").err
    assert ("3-copy.yaml: line 1" in said, "1-dev.yaml: line 1" in said, server.requests) == (True, True, [])


def test_one_refusal_does_not_hide_the_other_plans_and_nothing_is_saved(run, server, folder, tmp_path):
    server.on("POST /v1/clusters/dev/plan", problem(422, "ValidationFailed"))
    ran = run(f"plan -f {folder} --out {tmp_path}/plan -o json")
    found = json.loads(ran.out)
    assert (ran.code, found["code"], found["cluster"]) == (2, "ValidationFailed", "dev")
    assert ["plan" in each for each in found["clusters"]] == [False, True, True]
    assert not (tmp_path / "plan").exists()
    headline = run(f"plan -f {folder} -o markdown").out.splitlines()[0]
    assert headline == "**Plan for 3 clusters:** 2 to change, 1 could not be planned."


def test_a_risk_in_any_cluster_outranks_the_detailed_exit_code(run, server, folder, tmp_path):
    server.on("POST /v1/clusters/prod/plan", {"plan": RISKY})
    ran = run(f"plan -f {folder} --fail-on-risk --detailed-exitcode --out {tmp_path}/plan")
    assert (ran.code, "Cluster prod: 1 step, 1 blocker" in ran.out, (tmp_path / "plan").exists()) == (1, True, False)


@pytest.mark.parametrize(("reply", "code"), [(problem(422, "ValidationFailed"), 2), ({"plan": RISKY}, 1)])
def test_a_fault_in_the_last_document_is_found_before_the_first_is_applied(run, server, folder, reply, code):
    server.on("POST /v1/clusters/prod/plan", reply)
    ran = run(f"apply -f {folder} -y -o json")
    assert (ran.code, results(ran), sent(server, "apply")) == (code, ["skipped", "skipped", "stopped"], [])


@pytest.mark.parametrize(
    ("reply", "code"), [(accepted("FAILED"), 1), (accepted("PAUSED"), 3), (problem(409, "OperationInProgress"), 5)]
)
def test_applying_stops_at_the_first_cluster_that_does_not_succeed(run, server, folder, reply, code):
    server.on("POST /v1/clusters/staging/apply", reply)
    ran = run(f"apply -f {folder} -y -o json")
    assert (ran.code, results(ran), clusters(server, "apply")) == (code, ["applied", "stopped", "skipped"], NAMES[:2])
    assert f"dev applied {ID} staging stopped" in " ".join(run(f"apply -f {folder} -y").out.split())


def test_without_yes_nothing_is_applied(run, server, folder):
    assert (run(f"apply -f {folder}").code, sent(server, "apply")) == (2, [])


def test_an_empty_plan_is_skipped_unless_it_counts_on_running_work(run, server, folder):
    server.on("POST /v1/clusters/dev/plan", {"plan": plan(tasks=[])})
    server.on("POST /v1/clusters/prod/plan", {"plan": plan(tasks=[], assumes=[ID])})
    server.on("POST /v1/clusters/prod/apply", accepted("PAUSED"))
    assert results(run(f"apply -f {folder} -y -o json")) == ["unchanged", "applied", "stopped"]
    assert run(f"apply -f {folder} --cluster prod").code == 3


def test_one_saved_file_holds_every_plan_with_a_key_of_its_own(run, server, folder, tmp_path):
    planned = run(f"plan -f {folder} --out {tmp_path}/plan --reason 'Kernel patch'")
    assert run(f"plan show {tmp_path}/plan").out == planned.out
    pasted = planned.err.partition(": poolkeeper ")[2]
    assert [run(pasted).code for _ in range(2)] == [0, 0]
    applied = sent(server, "apply")
    assert [request.query["plan"] for request in applied] == [f"plan-{name}" for name in NAMES] * 2
    assert len({request.headers["Idempotency-Key"] for request in applied}) == 3
    assert {request.body["reason"] for request in applied} == {"Kernel patch"}


def test_offline_checks_every_document(run, folder):
    assert run(f"plan --offline -f {folder}").out == "name: dev\n---\nname: staging\n---\nname: prod\n"
