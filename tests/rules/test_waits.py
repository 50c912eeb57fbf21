"""Every wait ends, and time in which we could not act counts against no one."""

import base64

import pytest

from poolkeeper.domain.errors import Invalid
from poolkeeper.services.operations.admit import admit
from poolkeeper.services.planning.request import Request
from poolkeeper.services.scaling.unattended import unattended
from tests.support.workloads import (
    apart,
    budget,
    daemon_set,
    deployment,
    job,
    local_volume,
    mounts,
    outcomes,
    stateful_set,
)

NEW_RIGHTS = {"list persistentvolumes", "get replicasets", "get deployments", "patch nodes/status", "patch pods"}
ELASTIC = {"enabled": True, "minSize": 0, "maxSize": 10}


@pytest.mark.parametrize(("force", "ending", "nodes"), [(False, "PAUSED", 1), (True, "SUCCEEDED", 0)])
def test_the_drain_timeout_bounds_a_pod_that_takes_a_day_to_stop(world, force, ending, nodes):
    world.create("web", 1)
    world.deploy(deployment("worker", 1, stops_in=86400, terminationGracePeriodSeconds=86400))
    world.create("other", 1)
    ended = world.finish(world.start("delete", "web", options={"drain": {"force": force}}), ending, seconds=1200)
    assert len(world.machines("web")) == nodes
    assert force or "it is still stopping, and may take 86400 s" in ended.status_message


def test_force_ends_the_pods_of_a_dead_node(world):
    world.create("web", 1)
    world.deploy(stateful_set("db", 1, terminationGracePeriodSeconds=86400))
    world.kube.set_ready(world.node_of("db"), False)
    delete = world.start("delete", "web", options={"drain": {"force": True, "timeout": 60}})
    assert world.finish(delete, seconds=200).status == "SUCCEEDED"


def test_an_outage_does_not_count_towards_force(world):
    world.create("web", 1)
    world.deploy(deployment("shop", 6, starts_in=20), budget("shop", minAvailable=5))
    roll = world.start("update", "web", image="ami-2", options={"drain": {"timeout": 300, "force": True}})
    world.until(lambda: world.kube.api.evicted)
    world.kube.api.reachable = False
    world.wait(600)
    assert "Waiting for the Kubernetes API" in world.read(roll).waiting_for.reason
    world.kube.api.reachable = True
    world.finish(roll)
    assert (world.fewest_ready("shop"), world.kube.api.deleted) == (5, [])


def by_schedule(world, size):
    body = {"size": size, **unattended()}
    return admit(world.context, Request("scale", "demo", "schedule night", "web", body, initiator="schedule"))


def test_a_schedule_shrinks_past_the_last_node_of_a_zone(world):
    world.create("web", 3)
    world.deploy(stateful_set("db", 2, zonal_volume=True, affinity=apart("db")))
    assert outcomes(world.finish(by_schedule(world, 1))) == {"StatefulSet/db": "downtime"}
    assert world.fewest_ready("db") == 1


def test_a_schedule_outwaits_an_outage_and_fails_where_a_person_would_be_asked(world):
    world.create("web", 1)
    world.deploy(job("train", 10**6))
    night = by_schedule(world, 0)
    world.kube.api.reachable = False
    world.wait(3000)
    assert world.read(night).status == "RUNNING"
    world.kube.api.reachable = True
    world.finish(night, "FAILED", seconds=1200)
    world.assert_tidy("web", 1)


def test_a_daemon_sets_claim_does_not_switch_off_the_wait_for_other_volumes(world):
    world.create("web", 1)
    share = local_volume("share", "")
    del share["spec"]["local"]
    share["spec"] |= {"csi": {"driver": "efs.csi.aws.com"}, "nodeAffinity": {"required": {}}}
    world.deploy(share, daemon_set("shipper", volumes=mounts("share")), stateful_set("db", 1, zonal_volume=True))
    old, attached = world.node_of("db"), world.kube.api.of("volumeattachments")
    roll = world.start("update", "web", image="ami-2")
    world.until(lambda: world.events(roll, "Drained"), seconds=300)
    assert [name for name in attached if name.endswith(old)] == [f"share@{old}"]


def test_under_the_released_role_a_roll_pauses_before_any_launch_and_names_the_command(world):
    world.create("web", 1)
    world.deploy(deployment("shop", 1))
    world.kube.api.denied |= NEW_RIGHTS
    roll = world.do("update", "web", image="ami-2", expect="PAUSED")
    command = "poolkeeper cluster register demo --region eu-west-1"
    assert command in roll.status_message and command in roll.plan.blockers[0].message
    assert world.images("web") == ["ami-1"]
    world.kube.api.denied.clear()
    world.finish(world.resume(roll))
    assert world.fewest_ready("shop") == 1


def test_under_the_released_role_growth_and_evacuation_go_on(world):
    world.create("web", 1, autoscaling=ELASTIC)
    world.deploy(deployment("shop", 2))
    world.kube.api.denied |= NEW_RIGHTS
    assert world.do("scale", "web", size=2).plan.blockers == []
    world.do("evacuate", "web", job="interruption", instance=world.machines("web")[0].member.id)
    assert len(world.kube.api.evicted) == 2


def test_an_edit_goes_ahead_after_the_image_has_vanished_and_leaves_the_launch_template_alone(world):
    world.create("web", 1, labels={"team": "old"})
    launch_data, catalog = world.group("web").launch_data, world.aws.catalog()
    catalog.images = tuple(image for image in catalog.images if image.id != "ami-1")
    edit = world.do("update", "web", labels={"team": "new"})
    assert [warning.code for warning in edit.plan.warnings] == ["NoNodeCanLaunch"]
    assert [node["metadata"]["labels"]["team"] for node in world.kube.nodes.values()] == ["new"]
    assert world.group("web").launch_data == launch_data
    with pytest.raises(Invalid, match="ami-1 does not exist"):
        world.start("update", "web", volumeSize=99)
    world.do("update", "web", image="ami-2")
    assert b"team=new" in base64.b64decode(world.group("web").launch_data["UserData"])


@pytest.mark.parametrize("order", [1, -1])
def test_two_taints_with_one_key_both_hold(world, order):
    effects = ["NoSchedule", "PreferNoSchedule"][::order]
    world.create("web", 1, autoscaling=ELASTIC, taints=[{"key": "k", "value": "v", "effect": e} for e in effects])
    [node] = world.kube.nodes.values()
    assert [taint["effect"] for taint in node["spec"]["taints"]] == effects
    assert world.group("web").tags["k8s.io/cluster-autoscaler/node-template/taint/k"] == "v:NoSchedule"


def test_a_blocked_drain_tells_the_same_wait_in_everything_that_it_stores(world):
    world.create("web", 1)
    world.deploy(deployment("ledger", 2), budget("ledger", minAvailable=2))
    roll = world.start("update", "web", image="ami-2")
    world.until(lambda: "cannot leave" in world.read(roll).status_message)
    told = set()
    world.crashes = lambda: told.add((world.read(roll).status_message, str(world.read(roll).waiting_for)))
    world.wait(100)
    assert len(told) == 1


def test_a_new_node_is_seen_as_soon_after_its_launch_as_the_pools_last_one_was_ready(world):
    world.groups.boot_seconds = lambda: 47
    world.create("web", 1)
    growth = world.do("scale", "web", size=2)
    [launched], [ready] = world.events(growth, "Launched"), world.events(growth, "NodeReady")
    assert 48 <= (ready.at - launched.at).total_seconds() <= 50
