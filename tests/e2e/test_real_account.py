"""The switch to a real account, with a sandbox standing in for the account."""

import subprocess
import sys

import pytest

from tests.support.account.guard import DISPOSABLE
from tests.support.box import POOLS, running_box

ACCOUNT = "123456789012"
ROLLS = "tests/e2e/test_drains.py::test_a_blocked_node_can_be_skipped"
LISTENS = "tests/e2e/test_doors.py::test_a_bad_command_is_answered_with_an_event"
NEEDS_A_FAULT = "tests/e2e/test_recovery.py::test_a_failed_create_keeps_its_reason"
MAKES_A_BALANCER = "tests/e2e/test_rollouts.py::test_a_node_leaves_a_classic_load_balancer_too"


@pytest.fixture(scope="module")
def stand_in(tmp_path_factory):
    with running_box(tmp_path_factory.mktemp("stand-in")) as box:
        eks, caller = box.aws("eks"), box.aws("sts").get_caller_identity()["Arn"]
        admin = "arn:aws:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy"
        entry = {"clusterName": "demo", "principalArn": caller}
        if caller not in eks.list_access_entries(clusterName="demo")["accessEntries"]:
            eks.create_access_entry(**entry)
        eks.associate_access_policy(**entry, policyArn=admin, accessScope={"type": "cluster"})
        yield box


def run(box, *arguments):
    environment = box.environment | {"AWS_ENDPOINT_URL": box.info["awsEndpoint"]}
    ran = subprocess.run([sys.executable, "-m", *arguments], env=environment, capture_output=True, text=True)
    return ran.returncode, ran.stdout + ran.stderr


def suite(box, *arguments, account=ACCOUNT):
    return run(box, "pytest", "-q", "-rs", "-p", "no:cacheprovider", *arguments, f"--real-account={account}")


def assert_refused(outcome, words):
    code, said = outcome
    assert code != 0 and words in said and " passed" not in said, said


def test_the_guard_refuses_until_the_account_is_fit_and_the_run_leaves_nothing_behind(stand_in):
    box, eks = stand_in, stand_in.aws("eks")
    theirs = box.create("theirs", 1)
    box.kube.deploy("shop", 1, "theirs")
    assert_refused(suite(box, LISTENS, account="yes"), "twelve digits")
    assert_refused(suite(box, LISTENS, "-n", "1"), "leave out -n")
    assert_refused(suite(box, LISTENS, account="999999999999"), f"are for account {ACCOUNT}")
    assert_refused(suite(box, LISTENS), f"tag the cluster {DISPOSABLE}=true")
    assert_refused(run(box, "tests.support.account", ACCOUNT), f"tag the cluster {DISPOSABLE}=true")

    eks.tag_resource(resourceArn=eks.describe_cluster(name="demo")["cluster"]["arn"], tags={DISPOSABLE: "true"})
    box.control("POST", "/clusters", {"name": "prod"})
    box.do("PUT", "/v1/clusters/prod", {"region": box.info["region"]})
    assert_refused(run(box, "tests.support.account", ACCOUNT), "This one has: demo, prod")
    box.api("DELETE", "/v1/clusters/prod")
    assert_refused(suite(box, LISTENS), "would delete pool theirs, pods/shop")
    box.assert_tidy(theirs, 1)
    box.kube.await_ready("shop", 1)

    code, said = run(box, "tests.support.account", ACCOUNT)
    assert (code, box.machines(), box.kube.pods("shop")) == (0, {}, []), said

    image = box.image()
    code, said = suite(box, ROLLS, LISTENS, NEEDS_A_FAULT, MAKES_A_BALANCER, "tests/e2e/test_replay.py")
    assert code == 0 and "2 passed" in said and "for CreateLoadBalancer" in said, said
    plans = [operation.get("plan", {}) for operation in box.get("/v1/operations")["operations"]]
    assert image in [change.get("to") for plan in plans for change in plan.get("changes", [])]
    assert (box.get(POOLS)["nodePools"], box.machines(), box.pool_stacks()) == ([], {}, [])
    assert box.aws("sqs").list_queues(QueueNamePrefix="tap-").get("QueueUrls", []) == []
    assert box.aws("events").list_rules(EventBusName=box.outputs["EventBusName"], NamePrefix="tap-")["Rules"] == []
