"""Launches under the other answers that AWS's words allow, and with the faults that a real account has."""

import pytest

from tests.support import kinds
from tests.support.box import ELASTIC, POOLS, QUICK

WEB = {"name": "web", "size": 1, "instanceType": "m5.large"}


@pytest.mark.parametrize("answer", ["launches-not-counted", "no-launches-for-eks"])
def test_a_managed_pool_is_made_rolled_and_scaled_under_the_other_answer(box, answer):
    box.fault(answer)
    web = box.create("web", 1, kind="managed", autoscaling=ELASTIC)
    shop, nodes, image = box.kube.serve("shop", 2, 1, "web"), box.kube.watch_nodes("web"), box.image()
    box.do("PATCH", web, {"image": image, "options": QUICK})
    box.do("POST", f"{web}/scale", {"size": 2})
    assert (list(box.machines().values()), shop.fewest, len(nodes.seen)) == ([image] * 2, 1, 3)
    kinds.assert_tidy(box, web, 2)


def test_a_launch_that_is_throttled_and_then_times_out_gives_its_node_once(box):
    box.fault("launch-throttled", times=2)
    box.fault("launch-timeout")
    create = box.start("POST", POOLS, WEB | {"availabilityZones": ["us-east-1a"]})
    box.wait(create)
    assert (box.events(create, "LaunchFailed"), len(box.machines())) == ([], 1)


def test_instances_that_die_at_launch_fail_a_create_with_auto_scalings_reason(box):
    box.fault("dies-at-launch")
    failed = box.do("POST", POOLS, WEB, expect="FAILED")
    assert "ended before they had joined" in failed["statusMessage"] and "KMS" in failed["statusMessage"]
