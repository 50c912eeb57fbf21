import math
from dataclasses import replace
from types import SimpleNamespace

import pytest

from poolkeeper.domain.inventory.needs import Needs, Toleration
from poolkeeper.domain.inventory.workloads import Budget, Marks, Owner, Pod
from poolkeeper.domain.pool.options import Drain
from poolkeeper.domain.rollout.drain import DrainState, PodAction, action_for, blocker_for, will_block
from poolkeeper.domain.rollout.health import Judge
from poolkeeper.domain.rollout.journal import MovedWorkload
from poolkeeper.kube.marks import NO_SCALE_DOWN, RECORD, marks_of, patch_for
from poolkeeper.kube.objects import read_pod

POD = Pod("shop", "ledger-0", node="old", owner=Owner("StatefulSet", "ledger", "1"), ready_since=1, labels={"app": "a"})
TOLERANT = Needs(tolerations=(Toleration(),))
SHUT = Budget("shop", "ledger-pdb", (), allowed=0, healthy=1, required=1, expected=1)


@pytest.mark.parametrize(
    ("pod", "drain", "expected"),
    [
        ({}, {}, PodAction.EVICT),
        ({"has_empty_dir": True}, {}, PodAction.EVICT),
        ({"owner": Owner("DaemonSet", "agent", "2")}, {}, PodAction.STAYS),
        ({"mirror": True}, {}, PodAction.STAYS),
        ({"finished": True}, {}, PodAction.STAYS),
        ({}, {"options": Drain(pod_selector="app=b")}, PodAction.STAYS),
        ({"owner": None}, {}, PodAction.HELD),
        ({"protected_until": math.inf}, {}, PodAction.HELD),
        ({"owner": Owner("Job", "report", "3")}, {}, PodAction.EVICT),
        ({"owner": Owner("Job", "report", "3")}, {"options": Drain(wait_for_jobs=True)}, PodAction.HELD),
        ({"needs": TOLERANT}, {}, PodAction.EVICT),
        ({"needs": TOLERANT, "created_at": 150}, {}, PodAction.RETURNED),
        ({"created_at": 102}, {}, PodAction.EVICT),
        ({"created_at": 150}, {}, PodAction.RETURNED),
        ({"gone_by": 230}, {}, PodAction.LEAVING),
        ({"gone_by": 230}, {"node_ready": False}, PodAction.LEAVING),
        ({"gone_by": 190}, {"node_ready": False}, PodAction.STAYS),
        ({"gone_by": 120}, {}, PodAction.HELD),
        ({}, {"overdue": True}, PodAction.EVICT),
        ({"protected_until": math.inf}, {"overdue": True}, PodAction.HELD),
        ({}, {"options": Drain(force=True)}, PodAction.EVICT),
        ({}, {"options": Drain(force=True), "overdue": True}, PodAction.DELETE),
        ({}, {"forced": ["shop/ledger-0"]}, PodAction.DELETE),
        ({}, {"undoing": True}, PodAction.EVICT),
        ({"ready_since": None}, {"undoing": True}, PodAction.DELETE),
        ({"ready_since": None, "protected_until": math.inf}, {"undoing": True}, PodAction.HELD),
        ({"ready_since": None, "protected_until": math.inf, "has_crashed": True}, {"undoing": True}, PodAction.DELETE),
    ],
)
def test_each_kind_of_pod_gets_its_due(pod, drain, expected):
    assert action_for(replace(POD, **pod), replace(DrainState(Drain(), now=200, cordoned_at=100), **drain)) is expected


def test_a_blocker_names_the_pod_its_owner_its_budget_and_the_remedy():
    blocker = blocker_for(POD, "old", [SHUT], Drain())
    assert str(blocker) == (
        "pod shop/ledger-0 (StatefulSet ledger) cannot leave old: "
        "budget shop/ledger-pdb needs 1 of 1 replicas Ready, and has 1"
    )
    assert blocker.remedy == "Add a replica or relax the budget"


def test_a_lasting_block_is_told_from_a_passing_one():
    def blocks(*budgets):
        return (
            will_block(
                POD, SimpleNamespace(budgets_covering=lambda pod: [one for one in budgets if one.covers(pod)]), Drain()
            )
            is not None
        )

    passing = replace(SHUT, expected=2)
    assert blocks(SHUT)
    assert not blocks(passing)
    assert not blocks(replace(SHUT, namespace="other"), replace(SHUT, selector=None))
    assert blocks(passing, replace(passing, name="second"))


def recovery(now, *pods, watch=None, replicas=1, ours=("new",)):
    judge = Judge(now, began=0, timeout=60, leaving={"old"}, ours=ours, soaking=watch is None)
    return judge.recovery(watch or moved(replicas or 1), "1", replicas, pods)


def moved(replicas):
    return MovedWorkload(
        namespace="shop", owner="StatefulSet ledger", since=100, last_seen_leaving=100, replicas=replicas
    )


def test_a_workload_has_recovered_when_it_has_as_many_ready_pods_as_it_had():
    successor = replace(POD, node="new", created_at=101, ready_since=110)
    assert recovery(120, successor).healthy_since == 110
    assert recovery(120, successor, replicas=2).healthy_since is None
    assert recovery(105).healthy_since is None
    assert recovery(105, replicas=0, watch=moved(1)).healthy_since is not None  # it was scaled to zero meanwhile


def test_a_workload_without_a_replica_count_may_want_no_successor():
    assert recovery(105, replicas=None).healthy_since is None
    assert recovery(200, replicas=None).healthy_since is not None


def test_a_pod_that_fails_on_another_pools_node_is_not_held_against_the_roll():
    found = recovery(500, replace(POD, node="theirs", created_at=101, ready_since=None))
    assert (found.failure, found.excused) == (None, True)


def test_the_health_timeout_runs_from_each_eviction():
    crashing = replace(POD, node="new", created_at=150, ready_since=None, trouble="CrashLoopBackOff")
    assert recovery(200, crashing).failure is None
    assert (
        "shop/ledger-0 (StatefulSet ledger, on new) was not healthy within 60 s: CrashLoop"
        in recovery(215, crashing).failure
    )


def test_a_pod_that_crashes_between_our_looks_is_still_caught():
    assert recovery(300, replace(POD, node="new", created_at=101, ready_since=299)).failure


def test_after_the_canary_a_pod_that_has_been_ready_may_blip():
    watch, successor = moved(2), replace(POD, node="new", created_at=101, ready_since=110)
    assert recovery(120, successor, watch=watch, replicas=2).healthy_since is None
    assert recovery(2000, replace(successor, ready_since=None), watch=watch, replicas=2).failure is None


def merged(node, patch):
    if not isinstance(patch, dict):
        return patch
    both = {**node, **{key: merged(node.get(key, {}), value) for key, value in patch.items()}}
    return {key: value for key, value in both.items() if value is not None}


@pytest.mark.parametrize("theirs", [False, True])
def test_undoing_marks_leaves_a_node_as_it_was(theirs):
    node = {
        "metadata": {"resourceVersion": "1", "labels": {}, "annotations": {NO_SCALE_DOWN: "true"} if theirs else {}},
        "spec": {"taints": [{"key": "theirs", "effect": "NoSchedule"}], **({"unschedulable": True} if theirs else {})},
    }
    everything = Marks(True, True, True, True)
    marked = merged(node, patch_for(node, everything))
    again = merged(marked, patch_for(marked, everything))
    assert (marks_of(again), again["spec"]["unschedulable"]) == (everything, True)
    assert RECORD in again["metadata"]["annotations"]
    assert merged(again, patch_for(again, Marks())) == node


@pytest.mark.parametrize(
    ("cpu", "memory", "needs"), [("1.5", "1Gi", (1500, 1024)), ("250m", "129e6", (250, 124)), ("1", "1G", (1000, 954))]
)
def test_quantities_are_read_in_every_notation(cpu, memory, needs):
    meta = {"namespace": "a", "name": "b", "uid": "c", "creationTimestamp": "2026-01-01T00:00:00Z"}
    pod = read_pod(
        {"metadata": meta, "spec": {"containers": [{"resources": {"requests": {"cpu": cpu, "memory": memory}}}]}}
    )
    assert (pod.needs.millicpu, pod.needs.memory_mib) == needs


def test_a_pod_needs_what_the_scheduler_counts():
    def asking(cpu, **fields):
        return {"resources": {"requests": {"cpu": cpu}}, **fields}

    meta = {"namespace": "shop", "name": "web", "uid": "1", "creationTimestamp": "2026-01-01T00:00:00Z"}
    starting = [asking("50m", restartPolicy="Always"), asking("200m")]
    spec = {"containers": [asking("100m")], "initContainers": starting, "overhead": {"cpu": "10m"}}
    assert read_pod({"metadata": meta, "spec": spec}).needs.millicpu == 260
