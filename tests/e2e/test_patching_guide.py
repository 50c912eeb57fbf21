"""The wiring of the fleet's status, campaigns and freezes, mostly by the commands of docs/guides/patch.md."""

import csv
import json
import os
import re
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from samtranslator.yaml_helper import yaml_parse

from tests.support.box import QUICK, running_box
from tests.support.kube import Kube
from tests.support.waiting import until
from tests.unit.docs.pages import ROOT, blocks

GUIDE = ROOT / "docs/guides/patch.md"
LABEL, LOOK, START, STEER, FREEZE = (block.splitlines() for block in blocks(GUIDE, "sh"))
POOLS = [f"/v1/clusters/{name}/nodepools/web" for name in ("dev", "prod")]


def hurried(text):
    """A test waits neither for a day's soak, nor for Saturday."""
    return re.sub(r'(soak"?: "?)1d', r"\g<1>1s", text).replace("0 2 * * SAT", "* * * * *")


class Reader:
    def __init__(self, box, folder):
        self.box, self.folder, self.campaign, self.kubeconfigs = box, folder, "ID", {}
        (folder / "patch.yaml").write_text(hurried(*blocks(GUIDE, "yaml")))

    def types(self, line, code=0):
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        shell = ["sh", "-c", hurried(line).replace(" ID", f" {self.campaign}")]
        environment = self.box.environment | {"PATH": path}
        ran = subprocess.run(shell, cwd=self.folder, env=environment, capture_output=True, text=True, timeout=600)
        assert ran.returncode == code, ran.stdout + ran.stderr
        return ran.stdout + ran.stderr

    def starts(self):
        self.campaign = re.search(r"campaign watch (\w+)", self.types(START[1]))[1]

    def releases(self):
        return [self.box.get(pool)["imageName"].rpartition("-")[2] for pool in POOLS]


@pytest.fixture(scope="module")
def shared_box(tmp_path_factory):
    """A release and an upgrade cannot be taken back, so these tests have their own."""
    with running_box(tmp_path_factory.mktemp("sandbox"), ObserveSchedule="rate(1 minute)", ObserveSeconds=1) as box:
        yield box


@pytest.fixture(scope="module")
def reader(shared_box, tmp_path_factory):
    box, reader = shared_box, Reader(shared_box, tmp_path_factory.mktemp("patching"))
    for name, line in zip(("dev", "prod"), LABEL, strict=True):
        reader.kubeconfigs[name] = box.control("POST", "/clusters", {"name": name})["kubeconfig"]
        reader.types(line)
    pool = {"name": "web", "size": 1, "instanceType": "m5.large", "defaultOptions": QUICK}
    for creation in [box.start("POST", path.removesuffix("/web"), pool) for path in POOLS]:
        box.wait(creation)
    return reader


def observed(box, **expected):
    def rows():
        return [{key: row.get(key) for key in expected} for row in box.get("/v1/fleet/status?cluster=dev")["nodePools"]]

    until(lambda: rows() == [expected], f"the status of development to be {expected}", lasting=True)


def publish(box):
    return box.control("POST", "/releases", {"behaviour": "good"})["release"]


def test_a_release_reaches_development_and_after_an_approval_production(reader):
    [old, _], new = reader.releases(), publish(reader.box)
    until(lambda: len(reader.box.get("/v1/fleet/status?state=behind")["nodePools"]) == 2, lasting=True)
    observed(reader.box, state="behind", newestRelease=new, health="HEALTHY")
    assert reader.types(LOOK[0]).count(new) >= 2
    reader.types(LOOK[1])
    [row] = csv.DictReader((reader.folder / "prod.csv").read_text().splitlines())
    assert (row["cluster"], row["release"], row["newestRelease"]) == ("prod", old, new)

    assert "needs approval" in reader.types(START[0])
    assert reader.box.get("/v1/campaigns")["campaigns"] == []
    reader.starts()
    assert f"poolkeeper campaign approve {reader.campaign} --stage prod" in reader.types(START[2], code=3)
    assert reader.releases() == [new, old]
    assert "prod/web: SUCCEEDED" in reader.types(START[3])
    assert reader.releases() == [new, new]
    observed(reader.box, state="current", release=new, outdatedNodes=0)


def test_a_recalled_release_is_taken_off_again(reader):
    before, bad = reader.releases(), publish(reader.box)
    reader.starts()
    reader.types(START[2], code=3)
    reader.types(STEER[0])
    assert "Errors rose" in reader.types(STEER[1])
    reader.types(STEER[2])
    reader.types(START[2], code=3)
    reader.box.fault("recall", release=bad)
    assert "recalled" in reader.types(START[3], code=3)
    assert reader.releases() == [bad, before[1]]
    observed(reader.box, state="recalled")
    assert "CANCELLED" in reader.types(STEER[3])
    assert reader.releases() == before


def test_a_frozen_cluster_refuses_a_change_until_the_freeze_is_lifted(reader):
    change = "poolkeeper pool update prod web --label team=shop --yes"
    reader.types(FREEZE[0])
    refusal = reader.types(change, code=1)
    assert "Spring sale" in refusal and FREEZE[1] in refusal
    reader.types(FREEZE[1])
    assert "SUCCEEDED" in reader.types(change)


def test_the_schedules_event_patches_both_stages(reader):
    """The sandbox's Scheduler has no bus as a target, so the test puts the event as Scheduler would."""
    box, template = reader.box, yaml_parse((ROOT / "docs/examples/unattended-patching.yaml").read_text())
    target = template["Resources"]["Schedule"]["Properties"]["Target"]
    dry_run = box.api("POST", "/v1/campaigns?dryRun=true", json.loads(target["Input"])["body"])[1]["campaign"]
    new = publish(box)
    assert dry_run["releases"].get("al2023") != new

    entry = {"EventBusName": box.outputs["EventBusName"], **target["EventBridgeParameters"]}
    detail = hurried(target["Input"]).replace('"3d"', "0")
    box.aws("events").put_events(Entries=[entry | {"Detail": detail}])

    def started():
        return [each["id"] for each in box.get("/v1/campaigns")["campaigns"] if "Unattended" in each["reason"]]

    [reader.campaign] = until(started, lasting=True)
    reader.types(START[2])
    assert reader.releases() == [new, new]


def test_a_campaign_from_the_console_waits_for_a_freeze_and_brings_a_kubernetes_version(reader, published):
    box, dev = reader.box, "/v1/clusters/dev"
    metric = {"Namespace": "shop", "MetricName": "errors", "Statistic": "Sum", "Period": 60, "EvaluationPeriods": 1}
    box.aws("cloudwatch").put_metric_alarm(
        AlarmName="errors", Threshold=1, ComparisonOperator="GreaterThanThreshold", **metric
    )
    tomorrow = (datetime.now(UTC) + timedelta(days=1)).isoformat()
    assert box.api("POST", f"{dev}/freeze", {"until": tomorrow, "reason": "Winter sale"})[0] == 200
    stage = {"name": "dev", "clusters": {"env": "dev"}, "alarms": ["errors"], "soak": 1}
    body = {"version": "1.35", "stages": [stage], "options": QUICK, "reason": "Upgrade"}

    def started():
        return [each["id"] for each in box.get("/v1/campaigns")["campaigns"] if each.get("reason") == "Upgrade"]

    with closing(Kube(box.info["kubectl"], reader.kubeconfigs["dev"])) as kube:
        shop, machine = kube.serve("shop", 2, 1, "web"), box.outputs["CampaignStateMachineArn"]
        box.aws("stepfunctions").start_execution(stateMachineArn=machine, input=json.dumps(body))
        [reader.campaign] = until(started)
        path = f"/v1/campaigns/{reader.campaign}"
        until(lambda: "Winter sale" in box.get(path)["stages"][0]["targets"][0].get("reason", ""), "the target to wait")
        assert box.api("DELETE", f"{dev}/freeze")[0] == 204
        reader.types(START[2])
        assert [node["status"]["nodeInfo"]["kubeletVersion"][:5] for node in kube.nodes("web")] == ["v1.35"]
        assert (box.get(dev)["version"], shop.fewest >= 1) == ("1.35", True)
        kube.clear()
    until(lambda: "SUCCEEDED" in [event["status"] for event in published("Campaign Status Change")], "the event")
