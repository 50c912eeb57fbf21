"""A check that cannot fail proves nothing, so each is shown a planted fault."""

import pytest

from tests.chaos import checks
from tests.chaos.apps import Showing
from tests.chaos.world import World

CART = "default/Deployment/cart"
BLIND = {"warnings": [{"code": "NotPredicted"}]}


def operation(name, began, ended):
    return {
        "id": name,
        "type": "update",
        "nodePool": "web",
        "status": "SUCCEEDED",
        "statusMessage": "Done",
        "createdAt": f"2026-01-01T00:00:{began}Z",
        "finishedAt": f"2026-01-01T00:00:{ended}Z",
    }


def sound_world():
    scaling = {"enabled": False, "minSize": 1, "maxSize": 1}
    spec = {"size": 1, "autoscaling": scaling, "image": "ami-1", "subnetIds": ["subnet-1"], "tags": {"team": "shop"}}
    pool = {"spec": spec, "status": "READY", "statusMessage": "", "stack": {"name": "s", "id": "arn"}, "leftovers": []}
    tags = [{"Key": "team", "Value": "shop"}, {"Key": "poolkeeper.io/pool", "Value": "web"}]
    group = {
        "AutoScalingGroupName": "s",
        "MinSize": 1,
        "MaxSize": 1,
        "DesiredCapacity": 1,
        "VPCZoneIdentifier": "subnet-1",
        "Tags": tags,
        "SuspendedProcesses": [{"ProcessName": "AZRebalance"}],
        "Instances": [{"InstanceId": "i-1", "LifecycleState": "InService", "ProtectedFromScaleIn": False}],
    }
    node = {
        "metadata": {"labels": {"poolkeeper.io/pool": "web"}},
        "spec": {},
        "status": {"conditions": [{"type": "Ready", "status": "True"}]},
    }
    return World(
        pools={"web": pool},
        operations={"A": operation("A", "01", "05"), "B": operation("B", "05.5", "09")},
        stacks={"s": {"StackId": "arn", "StackStatus": "UPDATE_COMPLETE"}},
        groups={"s": group},
        templates={"s": {"ImageId": "ami-1"}},
        instances={"i-1": {"ImageId": "ami-1", "Tags": tags}},
        nodes={"i-1": node},
        accepted={"A", "B"},
        announced={("A", "SUCCEEDED"), ("B", "SUCCEEDED")},
        budgets={"shop": (1, 1)},
        showings=[Showing(CART, fewest=1, floor=1, operations=frozenset("B"))],
        pods={"cart-1": {"metadata": {"labels": {"pod-template-hash": "5d8f"}}}},
        jobs={"report": {"spec": {"backoffLimit": 1}, "status": {"failed": 1}}},
        promises={"web": {"size": 1, "nodeImage": "ami-1", "nodeTags": {"team": "shop"}}, "old": None},
    )


def stop_the_cart(world, listed_by=None):
    world.showings.append(Showing(CART, fewest=0, floor=1, operations=frozenset("B")))
    if listed_by:
        world.operations[listed_by]["plan"] = {"workloads": {"atRisk": [{"workload": CART, "outcome": "downtime"}]}}


PLANTED = {
    checks.every_accepted_operation_ends: {
        "still running": lambda w: w.operations["B"].update(status="RUNNING"),
        "lost": lambda w: w.accepted.add("C"),
    },
    checks.no_request_runs_twice: {"a twin": lambda w: w.operations.update(C=operation("C", "10", "11"))},
    checks.never_two_on_one_pool: {
        "an overlap": lambda w: w.operations.update(B=operation("B", "04.9", "09")),
        "the first never ended": lambda w: w.operations["A"].pop("finishedAt"),
    },
    checks.no_budget_is_broken: {"a dip": lambda w: w.budgets.update(shop=(0, 1))},
    checks.what_a_plan_called_safe_is_safe: {
        "a dip": stop_the_cart,
        "only the plan of another round listed it": lambda w: stop_the_cart(w, listed_by="A"),
        "a blind plan, and no word afterwards": lambda w: (stop_the_cart(w), w.operations["B"].update(plan=BLIND)),
    },
    checks.no_job_fails_for_good: {
        "no retry left": lambda w: w.jobs["report"]["status"].update(failed=2),
        "given up": lambda w: w.jobs["report"]["status"].update(conditions=[{"type": "Failed", "status": "True"}]),
    },
    checks.no_pod_is_left_detached: {
        "a pod": lambda w: w.pods["cart-1"]["metadata"]["labels"].update({"pod-template-hash": "poolkeeper-detached"}),
    },
    checks.no_instance_is_orphaned: {
        "a stray": lambda w: w.instances.update({"i-2": {}}),
        "its pool is gone": lambda w: w.pools.clear(),
        "still terminating": lambda w: w.groups["s"]["Instances"][0].update(LifecycleState="Terminating:Wait"),
    },
    checks.no_stack_is_orphaned: {
        "a stack": lambda w: w.stacks.update(t={}),
        "a group": lambda w: w.groups.update(t={}),
        "a launch template": lambda w: w.templates.update(t={}),
        "a leftover": lambda w: w.pools["web"]["leftovers"].append({"name": "t"}),
    },
    checks.no_cordon_is_orphaned: {"a cordon": lambda w: w.nodes["i-1"]["spec"].update(unschedulable=True)},
    checks.no_mark_is_orphaned: {
        "a taint": lambda w: w.nodes["i-1"]["spec"].update(taints=[{"key": "poolkeeper.io/outdated"}]),
        "an annotation": lambda w: w.nodes["i-1"]["metadata"].update(
            annotations={"cluster-autoscaler.kubernetes.io/scale-down-disabled": "true"}
        ),
        "a label": lambda w: w.nodes["i-1"]["metadata"]["labels"].update(
            {"node.kubernetes.io/exclude-from-external-load-balancers": "true"}
        ),
    },
    checks.no_protection_is_orphaned: {
        "an instance": lambda w: w.groups["s"]["Instances"][0].update(ProtectedFromScaleIn=True),
        "a process": lambda w: w.groups["s"]["SuspendedProcesses"].append({"ProcessName": "Launch"}),
    },
    checks.no_lock_is_orphaned: {
        "a pool": lambda w: w.pools["web"].update(operationId="B"),
        "a stack slot": lambda w: w.slots.add("B"),
    },
    checks.the_table_agrees_with_aws: {
        "a stale status": lambda w: w.pools["web"].update(status="UPDATING"),
        "an error without a cause": lambda w: w.pools["web"].update(status="ERROR"),
        "no stack": lambda w: w.stacks.clear(),
        "a failed stack": lambda w: w.stacks["s"].update(StackStatus="UPDATE_ROLLBACK_FAILED"),
        "wide bounds": lambda w: w.groups["s"].update(MaxSize=2),
        "a surge": lambda w: w.groups["s"].update(DesiredCapacity=2),
        "other subnets": lambda w: w.groups["s"].update(VPCZoneIdentifier="subnet-2"),
        "another image": lambda w: w.templates["s"].update(ImageId="ami-2"),
        "lost tags": lambda w: w.groups["s"].update(Tags=[]),
        "an autoscaler's tag": lambda w: w.groups["s"]["Tags"].append({"Key": checks.AUTOSCALER_TAG, "Value": "true"}),
    },
    checks.pools_are_as_their_operations_said: {
        "not deleted": lambda w: w.promises.update(web=None),
        "not created": lambda w: w.promises.update(new={}),
        "not rolled": lambda w: w.instances["i-1"].update(ImageId="ami-0"),
        "not retagged": lambda w: w.instances["i-1"].update(Tags=[]),
        "not grown": lambda w: w.promises["web"].update(size=2),
    },
    checks.every_machine_is_a_ready_node: {
        "never joined": lambda w: w.nodes.clear(),
        "never launched": lambda w: w.groups["s"].update(DesiredCapacity=2),
    },
    checks.no_execution_outlives_its_operation: {"a child": lambda w: w.executions.append("arn")},
    checks.every_ending_is_announced: {"silence": lambda w: w.announced.remove(("B", "SUCCEEDED"))},
}


def test_a_sound_world_has_no_findings():
    assert checks.findings(sound_world()) == []


def test_a_dip_that_the_plan_foretold_is_no_finding():
    world = sound_world()
    stop_the_cart(world, listed_by="B")
    assert checks.findings(world) == []


def test_every_check_is_shown_a_fault():
    assert set(PLANTED) == {*checks.AT_ONCE, *checks.SOON}


@pytest.mark.parametrize(
    ("check", "plant"),
    [
        pytest.param(check, plant, id=f"{check.__name__}: {fault}")
        for check, faults in PLANTED.items()
        for fault, plant in faults.items()
    ],
)
def test_a_planted_fault_is_found(check, plant):
    world = sound_world()
    plant(world)
    assert list(check(world))
