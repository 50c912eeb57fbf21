"""The wiring of the fleet's status, of campaigns and of freezes. Their rules are tested on the fakes."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.box import CLUSTER, QUICK, running_box
from tests.support.waiting import until

STAGE = {"name": "all", "clusters": {}}


@pytest.fixture(scope="module")
def shared_box(tmp_path_factory):
    """A release and an upgrade cannot be taken back, so these tests have their own."""
    with running_box(tmp_path_factory.mktemp("sandbox"), ObserveSchedule="rate(1 minute)") as box:
        yield box


def reach(box, campaign, status):
    def at_rest():
        found = box.get(f"/v1/campaigns/{campaign}")
        return found["status"] not in ("PENDING", "RUNNING") and found

    found = until(at_rest, f"campaign {campaign} to come to rest", seconds=300, lasting=True)
    assert found["status"] == status, found
    return found


def launch(box, **body):
    status, reply = box.api("POST", "/v1/campaigns", {"stages": [STAGE], "options": QUICK} | body)
    assert status == 202, reply
    return reply["campaign"]["id"]


def observed(box, **expected):
    def rows():
        return [{key: row.get(key) for key in expected} for row in box.get("/v1/fleet/status")["nodePools"]]

    until(lambda: rows() == [expected], f"the fleet's status to be {expected}")


def test_a_campaign_from_the_console_waits_for_a_freeze_and_brings_the_release_that_the_status_asks_for(box, published):
    web = box.create("web", 1)
    release = box.control("POST", "/releases", {"behaviour": "good"})["release"]
    observed(box, state="behind", newestRelease=release, health="HEALTHY")
    tomorrow = (datetime.now(UTC) + timedelta(days=1)).isoformat()
    assert box.api("POST", f"{CLUSTER}/freeze", {"until": tomorrow, "reason": "Winter sale"})[0] == 200
    body = {"image": "latest", "stages": [STAGE | {"alarms": ["errors"], "soak": 1}], "options": QUICK}
    box.aws("cloudwatch").put_metric_alarm(
        AlarmName="errors",
        Namespace="shop",
        MetricName="errors",
        Statistic="Sum",
        Period=60,
        EvaluationPeriods=1,
        Threshold=1,
        ComparisonOperator="GreaterThanThreshold",
    )
    box.aws("stepfunctions").start_execution(
        stateMachineArn=box.outputs["CampaignStateMachineArn"], input=json.dumps(body)
    )
    path = f"/v1/campaigns/{until(lambda: box.get('/v1/campaigns')['campaigns'])[0]['id']}"
    until(lambda: "Winter sale" in box.get(path)["stages"][0]["targets"][0].get("reason", ""), "the target to wait")
    assert box.api("DELETE", f"{CLUSTER}/freeze")[0] == 204
    reach(box, box.get(path)["id"], "SUCCEEDED")
    observed(box, state="current", release=release, outdatedNodes=0)
    until(lambda: "SUCCEEDED" in [event["status"] for event in published("Campaign Status Change")], "the event")
    box.assert_tidy(web, 1)
    box.fault("recall", release=release)
    observed(box, state="recalled")


def test_the_plan_of_a_registration_shows_what_changes(box):
    body = {"region": box.info["region"], "labels": {"env": "dev"}, "deletionProtection": True}
    changes = box.api("PUT", f"{CLUSTER}?dryRun=true", body)[1]["plan"]["changes"]
    assert {one["field"]: one["to"] for one in changes} == {"deletionProtection": True, "labels": {"env": "dev"}}


def test_a_campaign_brings_a_kubernetes_version(box):
    box.create("web", 1)
    shop = box.kube.serve("shop", 2, 1, "web")
    reach(box, launch(box, version="1.35"), "SUCCEEDED")
    assert [node["status"]["nodeInfo"]["kubeletVersion"][:5] for node in box.kube.nodes("web")] == ["v1.35"]
    assert (box.get(CLUSTER)["version"], shop.fewest >= 1) == ("1.35", True)
