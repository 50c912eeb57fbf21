"""The `poolkeeper` command against the sandbox."""

import json
import re
import subprocess
import sys
from pathlib import Path
from uuid import uuid4

PAGE = Path(__file__).parents[2] / "docs/reference/cli.md"
BATCH = """\
nodePools:
  blue: &pool
    instanceType: m5.large
    size: 1
    labels: {version: 1.30, country: no}
  green:
    <<: *pool
"""


def test_a_pool_is_created_read_changed_and_deleted(cli, box):
    create = f"pool create demo web --instance-type m5.large --size 2 --label a=1 --idempotency-key {uuid4()} -o json"
    created = cli(create)
    assert created["status"] == "SUCCEEDED" and cli(create)["id"] == created["id"]
    assert box.kube.nodes("web")[0]["metadata"]["name"] in cli("pool nodes demo web")
    assert "AWS::AutoScaling::AutoScalingGroup" in cli("pool stack demo web")
    assert "CREATE_COMPLETE" in cli("pool events demo web --cloudtrail")
    assert "web" in cli("pool list") and "web" in cli("cluster stacks demo")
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
    for pool in pools:
        cli(f"pool delete demo {pool['name']} --yes")


def test_bad_input_is_answered_with_every_violation(cli):
    said = cli("pool create demo web -f - --instance-type m5.nonesuch", code=2, stdin="size: 1\nlables: {}")
    assert "the nearest is labels" in said and "m5.nonesuch" in said


def test_a_blocked_roll_exits_3_and_can_be_resumed_paused_and_cancelled(cli, box):
    box.create("web", 1)
    box.kube.serve("ledger", 1, min_available=1, pool="web")
    paused = cli(f"pool update demo web --image {box.image()} --drain-timeout 1 --health-soak 0 -y -o json", code=3)
    operation = f"demo {paused['operation']['id']}"
    assert "ledger" in cli(f"operation get {operation}")
    assert paused["operation"]["id"] in cli("operation list --status paused")

    cli(f"operation resume {operation} --drain-timeout 10m --no-wait")
    assert cli(f"operation pause {operation} -o json")["status"] == "PAUSED"
    assert cli(f"operation cancel {operation} --rollback -o json")["status"] == "CANCELLED"
    cli(f"operation watch {operation}", code=1)
    cli("pool delete demo web --yes --force --drain-timeout 0")


def test_a_cluster_is_registered_and_forgotten(cli, box):
    box.control("POST", "/clusters", {"name": "cli-eks"})
    cli(f"cluster register second --region {box.info['region']} --eks-name cli-eks -f -", stdin="defaults: {size: 2}")
    assert cli("cluster get second -o json")["defaults"] == {"size": 2}
    cli("cluster forget second --yes")
    assert "second" not in cli("cluster list")


def example(language):
    return re.search(f"```{language}\n(.*?)```", PAGE.read_text(), re.DOTALL)[1]


def test_the_examples_in_the_docs_run(cli, box):
    assert {
        change["nodePool"]
        for change in cli("pool create demo -f - --dry-run -o json", stdin=example("yaml"))["changes"]
    } == {"web", "batch"}
    ran = subprocess.run([sys.executable, "-c", example("python")], env=box.environment, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    assert "SUCCEEDED" in ran.stdout and ran.stdout.count(" True\n") == 3
    cli("pool delete demo web --yes")


DOCUMENT = """\
name: demo
values: {size: 1}
nodePools:
  web:
    instanceType: m5.large
    size: ${values.size}
    labels: {version: 1.30}
    files: [{path: /etc/key, content: hunter2, encrypted: true, permissions: 0400}, {path: /etc/a, content: "a\\n"}]
  idle:
    kind: managed
    instanceTypes: [m5.large, m5a.large]
    capacityType: spot
    autoscaling: {enabled: true, minSize: 0, maxSize: 3}
"""


def test_a_pipeline_plans_applies_twice_and_exports_a_document_that_plans_nothing(cli, box, tmp_path):
    said = cli("plan -f -", code=2, stdin=DOCUMENT.replace("m5a.large", "m5a.nonesuch"))
    assert "stdin: line 11: nodePools.idle.instanceTypes" in said
    saved = tmp_path / "plan.json"
    said = cli(f"plan -f - --out {saved} --detailed-exitcode", code=4, stdin=DOCUMENT)
    assert ("In parallel" in said, "hunter2" in said) == (True, False)

    # The fleet's pause holds the operation, so that the second job is sure to find it under way.
    cli("operation pause --all")
    try:
        first = cli(f"apply --plan {saved} -o json", code=3)["operation"]
        assert cli("apply -f - --yes -o json", code=3, stdin=DOCUMENT)["operation"]["id"] == first["id"]
        assert {task["status"] for task in first["tasks"]} == {"WAITING"}
        assert box.api("PUT", "/v1/clusters/demo", {"region": "us-east-1"})[1]["code"] == "OperationInProgress"
        cli(f"operation pause demo {first['id']}")
    finally:
        fleet = cli("operation resume --all -o json")
    assert [operation["motion"] for operation in fleet["operations"]] == ["paused"]
    cli(f"operation resume demo {first['id']} --no-wait")
    done = cli(f"apply --plan {saved} -o json")
    assert (done["id"], [task["status"] for task in done["tasks"]]) == (first["id"], ["SUCCEEDED"] * 2)

    exported = json.dumps(cli("cluster export demo -o json"))
    assert "hunter2" not in exported
    for document in (DOCUMENT, exported):
        assert "Nothing to do" in cli("plan -f - --detailed-exitcode", stdin=document)
    assert "web: size: 1 -> 2" in cli("plan -f - --set size=2", stdin=DOCUMENT)


def test_the_options_for_moving_workloads_reach_a_delete(cli, box):
    box.create("web", 1)
    options = cli("pool delete demo web --successor-first never --job-timeout 2h --accept DataLoss -y -o json")[
        "options"
    ]
    drain = options["drain"]
    assert (drain["successorFirst"], drain["jobTimeout"], options["accept"]) == ("never", 7200, ["DataLoss"])
