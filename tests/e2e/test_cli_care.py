"""The example function that answers a hook."""

import json
import subprocess
import sys

from samtranslator.yaml_helper import yaml_parse

from tests.support.box import CLUSTER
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
