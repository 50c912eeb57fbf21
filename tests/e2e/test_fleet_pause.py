"""The wiring of the fleet-wide stop. Its rules are in tests/rules."""

import json
import subprocess
import sys

from tests.support.box import CLUSTER, POOLS
from tests.support.waiting import until


def cli(box, *words):
    command = [sys.executable, "-m", "poolkeeper_client", "operation", *words, "-o", "json"]
    return json.loads(subprocess.run(command, env=box.environment, capture_output=True, check=True).stdout)


def motions(fleet):
    return {operation["nodePool"]: operation["motion"] for operation in fleet["operations"]}


def test_a_paused_fleet_holds_running_and_later_operations_until_it_is_resumed(box):
    box.fault("slow-nodes", seconds=3600)
    web = {"name": "web", "size": 1, "instanceType": "m5.large", "options": {"joinTimeout": 600}}
    create = box.start("POST", POOLS, web)
    until(lambda: box.events(create, "Launched"))
    try:
        fleet = cli(box, "pause", "--all")
        assert (fleet["paused"], motions(fleet)) == (True, {"web": "held"})
        assert fleet["pausedBy"] in box.get(create)["statusMessage"]
        assert motions(box.get("/v1/fleet")) == {"web": "held"}
        assert box.api("POST", "/v1/fleet/resume", {"cluster": "demo"})[0] == 422

        small = {"size": 1, "instanceType": "m5.large"}
        later = box.start("POST", POOLS, {"name": "later", **small})
        apply = box.start("POST", f"{CLUSTER}/apply", {"name": "demo", "nodePools": {"applied": small}})
        for operation in (later, apply):
            assert "whole fleet" in box.wait(operation, "PAUSED")["statusMessage"]
            box.api("POST", f"{operation}/cancel")
            until(lambda path=operation: box.get(path)["status"] == "CANCELLED", "the cancel")
    finally:
        fleet = cli(box, "resume", "--all")
    assert (fleet["paused"], motions(fleet)) == (False, {"web": "running"})
    box.api("POST", f"{create}/cancel", {"rollback": True})
    box.wait(create, "CANCELLED")
