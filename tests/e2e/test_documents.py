"""The wiring of applying a document. Its rules are in tests/rules."""

import json

from tests.support.box import CLUSTER, POOLS, QUICK
from tests.support.waiting import until

APPLY, PLAN = f"{CLUSTER}/apply", f"{CLUSTER}/plan"
SMALL = {"instanceType": "m5.large", "size": 1}


def document(prune=False, **pools):
    return {"name": "demo", "nodePools": pools, "options": QUICK, "prune": prune}


def plan_of(box, body):
    status, reply = box.api("POST", PLAN, body)
    assert status == 200, reply
    return reply["plan"]


def outcomes(operation):
    return {task["key"]: task["status"] for task in operation["tasks"]}


def test_a_document_is_applied_from_the_console_changed_as_planned_cancelled_and_pruned(box):
    machine = box.outputs["ApplyClusterStateMachineArn"]
    by_console = {"cluster": "demo", "body": document(web=SMALL)}
    states = box.aws("stepfunctions")
    execution = states.start_execution(stateMachineArn=machine, input=json.dumps(by_console))["executionArn"]
    until(lambda: states.describe_execution(executionArn=execution)["status"] == "SUCCEEDED", "the apply", 240)
    box.kube.serve("ledger", 1, 1, "web")

    before, changed = box.machines(), document(web=SMALL | {"image": box.image(), "options": {"drain": {"timeout": 1}}})
    assert box.api("POST", f"{APPLY}?plan={plan_of(box, document())['id']}", changed)[1]["code"] == "PlanStale"
    operation = box.start("POST", f"{APPLY}?plan={plan_of(box, changed)['id']}", changed)
    paused = box.wait(operation, "PAUSED")
    assert (outcomes(paused), "ledger-pdb" in paused["statusMessage"]) == ({"update/web": "PAUSED"}, True)
    box.api("POST", f"{operation}/cancel", {"rollback": True})
    until(lambda: box.get(operation)["status"] == "CANCELLED", "the cancel", 240, lasting=True)
    assert (outcomes(box.get(operation)), box.machines()) == ({"update/web": "CANCELLED"}, before)
    assert "operationId" not in box.get(CLUSTER)

    box.kube.clear()
    emptied = document(prune=True)
    assert [task["key"] for task in plan_of(box, emptied)["tasks"]] == ["delete/web"]
    assert box.api("POST", APPLY, emptied)[1]["violations"][0]["field"] == "prune"
    assert outcomes(box.do("POST", f"{APPLY}/prune", emptied)) == {"delete/web": "SUCCEEDED"}
    assert box.get(POOLS)["nodePools"] == []


def test_every_violation_of_a_document_comes_at_once_with_its_path(shared_box):
    pools = {"a": {"instanceType": "m5.enormous", "size": 1}, "b": SMALL | {"subnetId": "subnet-0"}}
    status, problem = shared_box.api("POST", APPLY, document(**pools))
    fields = [violation["field"] for violation in problem["violations"]]
    assert (status, fields) == (422, ["nodePools.a.instanceType", "nodePools.b.subnetId"])


def test_a_document_cannot_change_the_way_to_a_registered_cluster(shared_box):
    relay = "arn:aws:lambda:us-east-1:123456789012:function:poolkeeper-relay-mine"
    status, problem = shared_box.api("POST", APPLY, document() | {"relayFunctionArn": relay})
    assert (status, "cluster register" in problem["detail"]) == (422, True)
