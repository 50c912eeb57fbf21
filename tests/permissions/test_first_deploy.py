"""What a first deployment and a first launch meet in an account that has never had either."""

import json

import pytest

from poolkeeper_sandbox.compute.stacks.template import references
from poolkeeper_sandbox.serverless.account import STACK_NAME
from tests.permissions.evaluator import Need, Question, allowed
from tests.permissions.handlers import Stack
from tests.permissions.place import SOME
from tests.permissions.templates import ELSEWHERE, HERE, home, target, translated
from tests.stored.generated import generate

ENCRYPTED = {"BlockDeviceMappings": [{"Ebs": {"Encrypted": True}}]}
KEY = HERE.arn("kms", f"key/{SOME}")
FIXED_NAMES = ("Name", "StatementId", "StateMachineName", "DashboardName", "RoleName", "ManagedPolicyName", "AlarmName")


def launching(needs):
    roles = {"home": home().roles["NodesFunctionRole"], "target": target().roles["TargetRole"]}
    session = {"poolkeeper-access": "write"}
    return {(where, repr(need)): Question(role, need, session) for where, role in roles.items() for need in needs}


@pytest.mark.parametrize("service", ["kms", "iam"])
def test_the_role_that_launches_may_use_a_customers_key_and_create_spots_role(service):
    questions = launching([need for need in HERE.launch_as_caller(ENCRYPTED) if need.action.startswith(service)])
    assert questions and allowed(questions) == questions.keys()


def test_the_role_that_launches_uses_a_key_only_through_ec2_and_creates_no_other_linked_role():
    other = HERE.arn("iam", "role/aws-service-role/rds.amazonaws.com/AWSServiceRoleForRDS")
    needs = [
        Need("kms:Decrypt", KEY),
        Need("kms:CreateGrant", KEY, {"kms:GrantIsForAWSResource": "false"}),
        Need("iam:CreateServiceLinkedRole", other, {"iam:AWSServiceName": "rds.amazonaws.com"}),
    ]
    assert allowed(launching(needs)) == set()


@pytest.mark.parametrize(
    ("stack_name", "golden"),
    [
        ("poolkeeper-cluster-demo-1", "cluster/ipv4.json"),
        ("poolkeeper-documents-demo-1", "cluster/document-access.json"),
        ("poolkeeper-workload-demo-1", "service-account/irsa.json"),
    ],
)
def test_a_role_that_was_never_made_can_be_deleted_and_another_without_a_path_cannot(stack_name, golden):
    stack, role = Stack(stack_name, json.loads(generate()[golden]), {}, HERE, {}), home().roles["StackRole"]
    needs = [need for name in stack.template["Resources"] for need in stack.needs_if_never_made(name)]
    questions = {repr(need): Question(role, need) for need in needs}
    others = {
        name: Question(role, Need("iam:DeleteRole", HERE.arn("iam", f"role/{name}")))
        for name in ("admin", "poolkeeper-target-poolkeeper", "poolkeeper/poolkeeper-StackRole")
    }
    assert questions and allowed(questions | others) == questions.keys()


def test_no_schedule_has_a_dead_letter_queue_because_its_first_tick_comes_before_its_permission():
    schedules = [rule for rule in home().of_type("AWS::Events::Rule").values() if "ScheduleExpression" in rule]
    assert [one.get("DeadLetterConfig") for rule in schedules for one in rule["Targets"]] == [None, None]


def test_the_accounts_role_for_api_gateway_is_set_after_an_api_exists_and_before_its_stage():
    resources = translated().template.resources
    assert resources["ApiAccount"].get("DependsOn") == "Api"
    assert ("ApiAccount", None) in references(resources["ApiapiStage"]["Properties"])


def test_every_fixed_name_has_the_stacks_so_that_two_deployments_can_share_a_region():
    filled = home(AllowedAccounts=ELSEWHERE.account, OrganizationId="o-0123456789")
    made = [resource.get("Properties", {}) for resource in filled.evaluator.wanted().values()]
    names = [filled.evaluator.evaluate(given[key]) for given in made for key in FIXED_NAMES if key in given]
    assert names and [name for name in names if STACK_NAME not in name] == []
