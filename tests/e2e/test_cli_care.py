"""Hooks, windows, drift and node repair from the command line, and the example function that answers a hook."""

import json
import re
import subprocess
import sys
from datetime import UTC, datetime, timedelta

from samtranslator.yaml_helper import yaml_parse

from tests.support.box import CLUSTER, POOLS
from tests.support.waiting import until
from tests.unit.docs.pages import ROOT

EXAMPLE = ROOT / "docs/examples/hook"
FUNCTION = yaml_parse((EXAMPLE / "template.yaml").read_text())["Resources"]["Function"]["Properties"]
PATTERN = FUNCTION["Events"]["Hook"]["Properties"]["Pattern"]


def invoke(box, detail):
    module, name = FUNCTION["Handler"].split(".")
    code = f"import json, sys, {module}; {module}.{name}(json.load(sys.stdin), None)"
    environment = box.environment | {"AWS_ENDPOINT_URL": box.info["awsEndpoint"]}
    event = json.dumps({"detail": detail})
    subprocess.run([sys.executable, "-B", "-c", code], cwd=EXAMPLE, env=environment, input=event, text=True, check=True)


def test_the_example_function_lets_a_sound_node_in_and_refuses_an_impaired_one(box, cli, published):
    def roll(image):
        flags = f"--image {image} --hook status-checks:node-ready --health-soak 0 -y --no-wait -o json"
        started = cli(f"pool update demo web {flags}")["id"]

        def delivered():
            wanted = PATTERN["detail"] | {"operationId": [started]}
            details = published(*PATTERN["detail-type"])
            return [each for each in details if all(each[name] in values for name, values in wanted.items())]

        return f"{CLUSTER}/operations/{started}", until(delivered)[0]

    pool, good = box.create("web", 1), box.image()
    operation, hook = roll(good)
    invoke(box, hook)
    box.wait(operation)
    invoke(box, hook)  # A late duplicate is no failure.

    operation, hook = roll(box.image())
    box.fault("impaired", instanceId=hook["instanceId"])
    invoke(box, hook)
    assert "EC2's status checks fail" in box.wait(operation, "FAILED")["statusMessage"]
    assert box.get(pool)["image"] == good


def test_the_commands_that_a_hooks_timeout_prints_work_when_pasted(box, cli):
    box.create("web", 1)
    paused = cli(f"pool update demo web --image {box.image()} --hook db:before-drain:1 --health-soak 0 -y", code=3)
    answer = re.search(r"first answer it with `poolkeeper (.*? --continue)`", paused)[1]
    assert f"poolkeeper {answer}" in cli(f"operation get {answer.split()[3]}")
    assert "SUCCEEDED" in cli(re.search("To go on: poolkeeper (.*)", cli(answer))[1])


def test_drift_is_found_shown_in_a_plan_and_mended_by_the_printed_command(box, cli):
    cli("pool create demo web --instance-type m5.large --size 1 --repair-after 1h")
    cli("pool update demo web --repair-max-unhealthy 2 -y")
    assert box.get(f"{POOLS}/web")["nodeRepair"] == {"enabled": True, "after": 3600, "maxUnhealthy": 2}
    document = json.dumps(cli("cluster export demo -o json"))
    assert "nothing to do" in cli("plan -f - -o markdown", stdin=document)
    assert cli("cluster drift demo") == "No drift.\n"

    group = box.group(f"{POOLS}/web")["AutoScalingGroupName"]
    box.aws("autoscaling").update_auto_scaling_group(AutoScalingGroupName=group, MaxSize=9)
    assert "maxSize is 9, and should be" in cli("plan -f - -o markdown", stdin=document)
    cli(re.search("or run: poolkeeper (.*)", cli("pool drift demo web", code=6))[1])
    assert cli("cluster drift demo -o json") == {"drift": []}
    cli("pool update demo web --no-node-repair -y")
    assert not box.get(f"{POOLS}/web").get("nodeRepair", {}).get("enabled")


def test_a_request_waits_for_a_window_until_a_resume_lets_it_leave(box, cli):
    box.create("web", 1)
    register = f"cluster register demo --region {box.info['region']}"
    cli(f"{register} --window '0 0 {(datetime.now(UTC) + timedelta(days=3)).day} * * for 1h'")
    try:
        started = cli(f"pool update demo web --image {box.image()} --in-window --health-soak 0 -y --no-wait -o json")[
            "id"
        ]
        until(lambda: "next maintenance window" in cli(f"operation get {started}"), lasting=True)
        cli(f"operation pause {started}")
        assert "SUCCEEDED" in cli(f"operation resume {started} --no-in-window")
    finally:
        cli(f"{register} --window ''")
