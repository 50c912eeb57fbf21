"""The `poolkeeper` command against the real API on the fakes."""

import json
import re
from datetime import timedelta

import pytest

from poolkeeper.domain.parsing import parse
from poolkeeper.domain.pool.windows import Window
from tests.fakes.served import ServedWorld
from tests.support.box import CLUSTER, POOLS
from tests.support.workloads import budget, deployment

LEDGER = deployment("ledger", 1), budget("ledger", minAvailable=1)
BATCH = """\
nodePools:
  blue: &pool
    instanceType: m5.large
    size: 1
    labels: {version: 1.30, country: no}
  green:
    <<: *pool
"""
DOCUMENT = """\
name: demo
values: {size: 1}
nodePools:
  web:
    instanceType: m5.large
    size: ${values.size}
  idle:
    instanceTypes: [m5.large, c5.large]
    capacityType: spot
    autoscaling: {enabled: true, minSize: 0, maxSize: 3}
"""
PROTECTED = """\
name: demo
options: {drain: {timeout: 30}}
nodePools:
  web: {instanceType: m5.large, size: 1, deletionProtection: true, image: "${values.image}"}
"""


@pytest.fixture
def world():
    return ServedWorld()


@pytest.fixture
def cli(world):
    return world.cli


def printed(said, purpose):
    return re.search(f"^{purpose}.*: poolkeeper (.*)", said, re.MULTILINE)[1]


def test_a_pool_is_created_read_changed_and_deleted(cli, world):
    create = "pool create demo web --instance-type m5.large --size 2 --label a=1 --idempotency-key once -o json"
    created = cli(create)
    assert created["status"] == "SUCCEEDED" and cli(create)["id"] == created["id"]
    assert world.names()[0] in cli("pool nodes demo web")
    assert "web" in cli("pool list")
    assert "Accepted" in cli(f"operation events demo {created['id']}")

    assert "labels.b: (none) -> 2" in cli("pool update demo web --label b=2", code=2)
    plan = cli("pool update demo web --label b=2 --dry-run -o json")
    assert "PlanStale" in cli(f"pool update demo web --label b=3 --plan {plan['id']}", code=1)
    cli(f"pool update demo web --label b=2 --plan {plan['id']}")
    assert cli("pool get demo web -o json")["labels"] == {"a": "1", "b": "2"}

    cli("pool repair demo web")
    cli("pool delete demo web --yes --pod-selector 'app in (a, b)' --max-surge 10% --drain-timeout 1m")
    assert cli("pool list demo -o json") == {"nodePools": []}


def test_a_file_creates_a_batch_with_its_text_as_typed(cli):
    assert len(cli("pool create demo -f - -o json", stdin=BATCH)["children"]) == 2
    pools = cli("pool list demo -o json")["nodePools"]
    assert [pool["labels"] for pool in pools] == [{"version": "1.30", "country": "no"}] * 2


def test_bad_input_is_answered_with_every_violation(cli):
    said = cli("pool create demo web -f - --instance-type m5.nonesuch", code=2, stdin="size: 1\nlables: {}")
    assert "the nearest is labels" in said and "m5.nonesuch" in said


def test_a_blocked_roll_exits_3_and_can_be_resumed_paused_and_cancelled(cli, world):
    world.create("web", 1)
    world.deploy(*LEDGER)
    paused = cli("pool update demo web --image ami-2 --drain-timeout 1 --health-soak 0 -y -o json", code=3)
    operation = f"demo {paused['operation']['id']}"
    assert "ledger" in cli(f"operation get {operation}")
    assert paused["operation"]["id"] in cli("operation list --status paused")

    cli(f"operation resume {operation} --drain-timeout 10m --no-wait")
    assert cli(f"operation pause {operation} -o json")["status"] == "PAUSED"
    assert cli(f"operation cancel {operation} --rollback -o json")["status"] == "CANCELLED"
    cli(f"operation watch {operation}", code=1)
    cli("pool delete demo web --yes --force --drain-timeout 0")


def test_the_options_for_moving_workloads_reach_a_delete(cli, world):
    world.create("web", 1)
    deleted = cli("pool delete demo web --successor-first never --job-timeout 2h --accept DataLoss -y -o json")
    drain, accept = deleted["options"]["drain"], deleted["options"]["accept"]
    assert (drain["successorFirst"], drain["jobTimeout"], accept) == ("never", 7200, ["DataLoss"])


def test_a_violation_in_a_document_names_its_line(cli):
    said = cli("plan -f -", code=2, stdin=DOCUMENT.replace("c5.large", "c5.nonesuch"))
    assert "stdin: line 8: nodePools.idle.instanceTypes" in said


def test_a_pipeline_that_applies_twice_follows_one_operation(cli, world, tmp_path):
    saved = tmp_path / "plan.json"
    cli(f"plan -f - --out {saved} --detailed-exitcode", code=4, stdin=DOCUMENT)

    # The fleet's pause holds the operation, so that the second job is sure to find it under way.
    cli("operation pause --all")
    first = cli(f"apply --plan {saved} -o json", code=3)["operation"]
    assert cli("apply -f - --yes -o json", code=3, stdin=DOCUMENT)["operation"]["id"] == first["id"]
    assert {task["status"] for task in first["tasks"]} == {"WAITING"}
    assert world.api("PUT", CLUSTER, {"region": "eu-west-1"})[1]["code"] == "OperationInProgress"
    cli(f"operation pause demo {first['id']}")
    assert [operation["motion"] for operation in cli("operation resume --all -o json")["operations"]] == ["paused"]
    cli(f"operation resume demo {first['id']} --no-wait")
    done = cli(f"apply --plan {saved} -o json")
    assert (done["id"], [task["status"] for task in done["tasks"]]) == (first["id"], ["SUCCEEDED"] * 2)
    assert "web: size: 1 -> 2" in cli("plan -f - --set size=2", stdin=DOCUMENT)


def test_the_commands_that_a_hooks_timeout_prints_work_when_pasted(cli, world):
    world.create("web", 1)
    paused = cli("pool update demo web --image ami-2 --hook db:before-drain:1 --health-soak 0 -y", code=3)
    answer = re.search(r"first answer it with `poolkeeper (.*? --continue)`", paused)[1]
    assert f"poolkeeper {answer}" in cli(f"operation get {answer.split()[3]}")
    assert "SUCCEEDED" in cli(re.search("To go on: poolkeeper (.*)", cli(answer))[1])


def test_flags_set_change_and_turn_off_node_repair(cli, world):
    cli("pool create demo web --instance-type m5.large --size 1 --repair-after 1h")
    cli("pool update demo web --repair-max-unhealthy 2 -y")
    assert world.get(f"{POOLS}/web")["nodeRepair"] == {"enabled": True, "after": 3600, "maxUnhealthy": 2}
    cli("pool update demo web --no-node-repair -y")
    assert not world.get(f"{POOLS}/web").get("nodeRepair", {}).get("enabled")


def test_drift_is_found_shown_in_a_plan_and_mended_by_the_printed_command(cli, world):
    world.create("web", 1, nodeRepair={"enabled": True, "after": 3600, "maxUnhealthy": 2})
    document = json.dumps(cli("cluster export demo -o json"))
    assert "nothing to do" in cli("plan -f - -o markdown", stdin=document)
    assert cli("cluster drift demo") == "No drift.\n"

    world.group("web").max_size = 9
    assert "maxSize is 9, and should be" in cli("plan -f - -o markdown", stdin=document)
    cli(re.search("or run: poolkeeper (.*)", cli("pool drift demo web", code=6))[1])
    assert cli("cluster drift demo -o json") == {"drift": []}


def test_a_request_waits_for_a_window_until_a_resume_lets_it_leave(cli, world):
    world.create("web", 1)
    cluster, day = world.store.cluster("demo"), (world.clock.timestamp() + timedelta(days=3)).day
    cluster.maintenance_windows = [parse(Window, {"cron": f"0 0 {day} * *", "duration": 3600})]
    world.store.commit(cluster)
    started = cli("pool update demo web --image ami-2 --in-window --health-soak 0 -y --no-wait -o json")["id"]
    world.wait(120)
    assert "next maintenance window" in cli(f"operation get {started}")
    cli(f"operation pause {started}")
    assert "SUCCEEDED" in cli(f"operation resume {started} --no-in-window")
    changes = cli("cluster register demo --region eu-west-1 --window '' --dry-run -o json")["changes"]
    assert [(one["field"], one.get("to") or []) for one in changes] == [("maintenanceWindows", [])]


def test_a_stuck_apply_is_understood_forced_and_undone_with_the_printed_commands(cli, world):
    cli("apply -f - -y --set image=ami-1", stdin=PROTECTED)
    [node] = cli("pool nodes demo web -o json")["nodes"]
    world.deploy(*LEDGER)
    stuck = cli("apply -f - -y --set image=ami-2 --reason 'Kernel patch'", code=3, stdin=PROTECTED)

    [parent] = cli("operation list --status paused --type apply --since 1h -o json")["operations"]
    prefix = parent["id"][:16].lower()
    assert all(words in cli(f"operation get {prefix}") for words in ("Kernel patch", "ledger-pdb"))
    assert cli("pool update demo web --tag a=b -y --wait-for-lock 1 -o json", code=5)["status"] == 409
    assert "once the work under way has ended" in cli("plan -f - --set image=ami-2 -o markdown", stdin=PROTECTED)
    # The plan is empty, and yet the cluster is not as its document says.
    again = cli("apply -f - --set image=ami-2 -o json", code=3, stdin=PROTECTED)
    assert again["operation"]["id"] == parent["id"]

    cli(printed(stuck, "To delete that pod") + " --reason 'The ledger is idle'")
    assert "The ledger is idle" in cli(f"operation get demo {prefix}")
    assert "  web: " in cli(f"operation events {prefix}")
    story = cli(f"cluster node demo {node['name']}")
    assert all(words in story for words in ("Retired at", "Kernel patch", "default/ledger-"))
    assert node["name"] in cli(printed(story, "For every step"))

    cli(printed(cli("pool history demo web"), "To return") + " -y --force --drain-timeout 0 --health-soak 0")
    assert cli("pool get demo web -o json")["image"] == "ami-1"
    assert cli("pool delete demo web -y -o json", code=1)["code"] == "DeletionProtected"
    assert cli("cluster export demo -o json")["nodePools"]["web"]["deletionProtection"] is True
    cli("pool update demo web --no-deletion-protection -y")


def test_the_plan_of_a_registration_shows_what_changes(world):
    body = {"region": "eu-west-1", "labels": {"env": "dev"}, "deletionProtection": True}
    changes = world.api("PUT", f"{CLUSTER}?dryRun=true", body)[1]["plan"]["changes"]
    assert {one["field"]: one["to"] for one in changes} == {"deletionProtection": True, "labels": {"env": "dev"}}
