"""The `poolkeeper` command where it needs an adapter that the fakes lack. The rest is tested on them."""

import json
import re
import subprocess
import sys
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs/reference/cli.md"


def example(language):
    return re.search(f"```{language}\n(.*?)```", PAGE.read_text(), re.DOTALL)[1]


def test_the_examples_in_the_docs_run_and_the_stack_of_their_pool_is_shown(cli, box):
    assert {
        change["nodePool"]
        for change in cli("pool create demo -f - --dry-run -o json", stdin=example("yaml"))["changes"]
    } == {"web", "batch"}
    ran = subprocess.run([sys.executable, "-c", example("python")], env=box.environment, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    assert "SUCCEEDED" in ran.stdout and ran.stdout.count(" True\n") == 3
    assert "AWS::AutoScaling::AutoScalingGroup" in cli("pool stack demo web")
    assert "CREATE_COMPLETE" in cli("pool events demo web --cloudtrail")
    assert "web" in cli("cluster stacks demo")
    cli("pool delete demo web --yes")


DOCUMENT = """\
name: demo
nodePools:
  web:
    instanceType: m5.large
    size: 1
    labels: {version: 1.30}
    files: [{path: /etc/key, content: hunter2, encrypted: true, permissions: 0400}, {path: /etc/a, content: "a\\n"}]
  idle:
    kind: managed
    instanceTypes: [m5.large, m5a.large]
    capacityType: spot
    autoscaling: {enabled: true, minSize: 0, maxSize: 3}
"""


def test_a_document_with_a_secret_and_a_managed_pool_is_applied_and_its_export_plans_nothing(cli, tmp_path):
    saved = tmp_path / "plan.json"
    said = cli(f"plan -f - --out {saved} --detailed-exitcode", code=4, stdin=DOCUMENT)
    assert ("In parallel" in said, "hunter2" in said) == (True, False)
    assert [task["status"] for task in cli(f"apply --plan {saved} -o json")["tasks"]] == ["SUCCEEDED"] * 2

    exported = json.dumps(cli("cluster export demo -o json"))
    assert "hunter2" not in exported
    for document in (DOCUMENT, exported):
        assert "Nothing to do" in cli("plan -f - --detailed-exitcode", stdin=document)
