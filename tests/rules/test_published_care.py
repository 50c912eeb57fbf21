"""What node repair, hooks and campaigns tell through the API and the bus."""

from datetime import timedelta

import pytest

from poolkeeper.domain.inventory.nodes import InstanceTrouble
from tests.fakes.served import ServedWorld
from tests.support.box import CLUSTER, POOLS
from tests.support.workloads import budget, deployment


@pytest.fixture
def world():
    return ServedWorld()


def test_a_node_that_fails_its_status_checks_is_replaced_and_the_pools_health_is_published(world):
    world.create("web", 1, nodeRepair={"enabled": True, "after": 1})
    world.deploy(deployment("shop", 2), budget("shop", minAvailable=1))
    [sick] = world.instances()
    world.groups.troubled[sick] = InstanceTrouble(impaired_since=world.clock.now())
    world.until(lambda: sick not in world.groups.machines, 900)
    world.assert_tidy("web", 1)
    [repair] = world.get(f"{CLUSTER}/operations?type=repair-nodes&node={sick}")["operations"]
    assert repair["status"] == "SUCCEEDED" and "fails EC2's status checks" in repair["reason"]
    assert world.get(f"{POOLS}/web")["health"] == "HEALTHY"
    assert "DEGRADED" in [event["health"] for event in world.published("Node Pool Health Change")]
    assert world.fewest_ready("shop") >= 1


def test_a_hooks_event_carries_all_that_its_answer_needs_and_a_hook_without_one_pauses(world):
    world.create("web", 1)
    hooks = [{"name": "switch", "at": "before-drain", "timeout": 1}]
    roll = world.do("update", "web", image="ami-2", options={"hooks": hooks}, expect="PAUSED")
    [event] = world.published("Node Hook")
    path = f"/v1/clusters/{event['cluster']}/operations/{event['operationId']}"
    assert [hook["id"] for hook in world.get(path)["pendingHooks"]] == [event["id"]]
    assert world.api("POST", f"{path}/hooks/{event['id']}", {"result": "continue"})[0] == 202
    assert world.api("POST", f"{path}/resume")[0] == 202
    world.finish(roll)
    assert event["instanceId"] not in world.instances()


def test_a_campaign_that_waits_for_a_freeze_says_why_and_then_leaves_its_pool_tidy(world):
    world.create("web", 1)
    world.publish_release()
    world.aws.alarm_states["errors"] = "OK"
    tomorrow = (world.clock.timestamp() + timedelta(days=1)).isoformat()
    assert world.api("POST", f"{CLUSTER}/freeze", {"until": tomorrow, "reason": "Winter sale"})[0] == 200
    body = {"image": "latest", "stages": [{"name": "all", "clusters": {}, "alarms": ["errors"], "soak": 1}]}
    path = f"/v1/campaigns/{world.api('POST', '/v1/campaigns', body)[1]['campaign']['id']}"
    world.wait(120)
    assert "Winter sale" in world.get(path)["stages"][0]["targets"][0]["reason"]
    assert world.api("DELETE", f"{CLUSTER}/freeze")[0] == 204
    world.until(lambda: "SUCCEEDED" in [event["status"] for event in world.published("Campaign Status Change")])
    world.assert_tidy("web", 1)
    assert world.images("web") == ["ami-new"]
