"""Drains that block, and the people who steer them."""

import pytest

from tests.support.workloads import TIMING, bare_pod, budget, daemon_set, deployment

LEDGER = deployment("ledger", 1), budget("ledger", minAvailable=1)


def test_a_blocked_drain_carries_on_then_pauses_and_a_named_pod_can_be_forced(world):
    world.create("web", 2)
    world.deploy(*LEDGER)
    roll = world.do("update", "web", image="ami-2", expect="PAUSED")
    [blocker], [pod] = roll.blocked_by, world.kube.pods
    assert (blocker.pod, blocker.budgets) == (f"default/{pod}", ["default/ledger-pdb"])
    for words in ("ReplicaSet ledger", "Add a replica", "poolkeeper operation resume demo"):
        assert words in roll.status_message
    assert (roll.progress.done, roll.progress.total, world.fewest_ready("ledger")) == (1, 2, 1)

    world.finish(world.resume(roll, forcePods=[blocker.pod]))
    [resumed], [deleted] = world.events(roll, "Resumed"), world.events(roll, "PodDeleted")
    assert (resumed.by, blocker.pod in resumed.detail, blocker.pod in deleted.message) == ("test", True, True)
    assert world.images("web") == ["ami-2"] * 2
    world.assert_tidy("web", 2)


def test_fail_on_error_ends_the_operation_and_removes_the_surge(world):
    world.create("web", 1)
    world.deploy(*LEDGER)
    roll = world.do("update", "web", image="ami-2", options={"drain": {"failOnError": True}}, expect="FAILED")
    assert ("ledger-pdb" in roll.status_message, world.fewest_ready("ledger")) == (True, 1)
    world.assert_tidy("web", 1)


@pytest.mark.parametrize(("rollback", "image"), [(False, "ami-2"), (True, "ami-1")])
def test_a_cancel_in_the_middle_of_a_drain_undoes_ours_and_keeps_their_cordon(world, rollback, image):
    world.create("web", 2)
    world.deploy(*LEDGER)
    theirs = world.node_of("ledger")
    world.kube.api.patch("nodes", theirs, {"spec": {"unschedulable": True}})
    roll = world.start("update", "web", image="ami-2")
    world.until(lambda: "ledger-pdb" in world.read(roll).status_message)

    world.finish(world.cancel(roll, rollback), "CANCELLED")
    assert (world.images("web"), world.pool().image, world.fewest_ready("ledger")) == (["ami-1", image], image, 1)
    assert [node.name for node in world.nodes() if node.cordoned] == [theirs]
    world.kube.api.patch("nodes", theirs, {"spec": {"unschedulable": None}})
    world.assert_tidy("web", 2)


def test_pods_that_must_not_be_evicted_are_predicted_named_and_only_forced_on_request(world):
    world.create("web", 1)
    world.deploy(
        bare_pod("bare"),
        deployment("precious", 1, annotations={"karpenter.sh/do-not-disrupt": "true"}),
        deployment("twice", 2),
        budget("twice", minAvailable=1),
        budget("twice", "second-pdb", minAvailable=1),
        deployment("cache", 1, volumes=[{"name": "scratch", "emptyDir": {}}]),
    )
    plan = world.plan("update", "web", image="ami-2")
    for words in (
        "no controller would start it again",
        "annotated not to be disrupted",
        "default/second-pdb and default/twice-pdb",
    ):
        assert any(words in blocker.message for blocker in plan.blockers)
    assert [warning.code for warning in plan.warnings] == ["EmptyDirLost"]

    roll = world.do("update", "web", image="ami-2", expect="PAUSED")
    assert (world.events(roll, "PodDeleted"), world.kube.ready("bare")) == ([], 1)
    world.finish(world.resume(roll, options={"drain": {"force": True}}))
    assert len(world.events(roll, "PodDeleted")) == 4


def test_a_node_that_stops_answering_is_retired(world):
    world.create("web", 1)
    world.deploy(deployment("shop", 1))
    world.kube.set_ready(world.node_of("shop"), False)
    world.do("update", "web", image="ami-2")
    world.assert_tidy("web", 1)
    assert (world.images("web"), world.kube.ready("shop")) == (["ami-2"], 1)


def test_a_node_without_the_pools_label_is_still_drained(world):
    world.create("web", 1)
    world.deploy(*LEDGER)
    world.kube.api.patch("nodes", world.node_of("ledger"), {"metadata": {"labels": {"poolkeeper.io/pool": None}}})
    assert "ledger-pdb" in world.do("delete", "web", expect="PAUSED").status_message


def test_a_new_node_counts_only_once_its_daemon_sets_run(world):
    world.create("web", 1)
    world.deploy(daemon_set("agent"))
    slow = {"metadata": {"annotations": {f"{TIMING}/ready-after": "3600"}}}
    world.kube.api.patch("daemonsets", "agent", {"spec": {"template": slow}})
    before, roll = world.names(), world.do("update", "web", image="ami-2", expect="FAILED")
    assert "is Ready, but its DaemonSet default/agent is not" in roll.status_message
    assert world.names() == before
