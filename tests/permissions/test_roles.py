"""What holds for the templates' roles whatever the tests happen to call."""

import json
import re

import pytest
import yaml

from poolkeeper.domain.names import WRITER_TAG
from poolkeeper.kube.rbac import manifests
from poolkeeper_sandbox.compute.calls import AwsError
from tests.permissions import catalog
from tests.permissions.evaluator import Need, Question, allowed, requested, tagged
from tests.permissions.place import SOME, passing
from tests.permissions.recording import ROOT
from tests.permissions.templates import HERE, OPTIONS, home, plain, statements, target

KEY = HERE.arn("kms", f"key/{SOME}")
DOCUMENTS = HERE.arn("iam", "role/poolkeeper-clusters/poolkeeper-documents-demo-Role")
PLANNERS = ("ApiWrite", "OnCommand", "OnSchedule", "OnInstanceEvent", "Admit", "Apply", "Cluster", "Campaign")
OURS = {"poolkeeper.io/cluster": "demo", "poolkeeper.io/pool": "web"}


def everything(**parameters):
    return [
        home(KmsKeyArn=KEY, ApiLogsRole="create", **OPTIONS, **parameters),
        target(**OPTIONS, **parameters),
        plain("relay.yaml", OwnRolePath=OPTIONS["OwnRolePath"], **parameters),
    ]


def test_no_policy_has_a_misspelt_action_or_key_or_a_whole_service():
    documents = [one for filled in everything() for role in filled.roles.values() for one in role.policies.values()]
    documents += [one for filled in everything() for one in filled.managed.values()]
    documents += [json.loads(path.read_text()) for path in (ROOT / "templates/callers").glob("*.json")]
    assert {mistake for document in documents for mistake in catalog.mistakes(document)} == set()


def test_every_role_takes_the_boundary_and_the_path():
    for filled in everything(PermissionsBoundary="corporate/limit"):
        for name, role in filled.of_type("AWS::IAM::Role").items():
            assert role.get("PermissionsBoundary") == HERE.arn("iam", "policy/corporate/limit"), name
    for filled in everything():
        assert {role["Path"][:21] for role in filled.of_type("AWS::IAM::Role").values()} == {"/platform/poolkeeper/"}


def test_policies_fit_iams_quotas_with_room_to_grow():
    def size(document):
        return len(re.sub(r"\s", "", json.dumps(document).replace("arn:aws:", "arn:aws-us-gov:")))

    for filled in everything():
        # A thousand characters of each policy stay free for users' own lists of roles, policies and groups.
        assert max(map(size, filled.managed.values()), default=0) <= 6144 - 1000
        for name, role in filled.of_type("AWS::IAM::Role").items():
            # Three of a role's ten slots stay free, because an update may attach policies before it detaches others.
            assert len(role.get("ManagedPolicyArns", [])) <= 10 - 3, name
            assert size(role["AssumeRolePolicyDocument"]) <= 2048, name
            assert sum(size(one["PolicyDocument"]) for one in role.get("Policies", [])) <= 10_240 - 1000, name


def test_each_function_has_a_role_of_its_own_and_only_logs_and_traces_by_awss_policies():
    roles = [function["Role"] for function in home().of_type("AWS::Lambda::Function").values()]
    assert len(set(roles)) == len(roles)
    attached = {arn for role in home().of_type("AWS::IAM::Role").values() for arn in role.get("ManagedPolicyArns", [])}
    assert {arn.rpartition("/")[2] for arn in attached - home().managed.keys()} == {
        "AWSLambdaBasicExecutionRole",
        "AWSXrayWriteOnlyAccess",
        "AWSXRayDaemonWriteAccess",
    }


def test_the_accounts_role_for_api_gateway_is_replaced_only_on_request():
    assert [len(home(**asked).of_type("AWS::ApiGateway::Account")) for asked in ({}, {"ApiLogsRole": "create"})] == [
        0,
        1,
    ]
    stages = [home(ApiLogsRole=role).of_type("AWS::ApiGateway::Stage") for role in ("none", "existing")]
    assert [["AccessLogSetting" in stage for stage in found.values()] for found in stages] == [[False], [True]]


def test_no_role_may_delete_what_is_not_ours_until_decommissioning_is_turned_on():
    deletes = [
        Need("elasticloadbalancing:DeleteLoadBalancer", HERE.arn("elasticloadbalancing", f"loadbalancer/net/a/{SOME}")),
        Need("ec2:DeleteSecurityGroup", HERE.arn("ec2", f"security-group/{SOME}")),
        Need("ec2:DeleteVolume", HERE.arn("ec2", f"volume/{SOME}")),
        Need("iam:DeleteRole", HERE.arn("iam", "role/eksctl-demo-NodeInstanceRole")),
    ]

    def possible(filled):
        roles = filled.roles.items()
        return {
            action for action, _ in allowed({(n.action, name): Question(r, n) for n in deletes for name, r in roles})
        }

    assert possible(home()) == set()
    assert possible(home(DecommissionClusters="true")) == {need.action for need in deletes}


def test_the_functions_that_only_read_cannot_sign_in_with_the_role_that_evicts():
    arn = HERE.arn("iam", "role/poolkeeper-clusters/poolkeeper-cluster-demo-Role")
    roles = {name.removesuffix("FunctionRole"): role for name, role in home().roles.items()}

    def holders(tags):
        return allowed(
            {name: Question(role, Need("sts:AssumeRole", arn, tagged(tags))) for name, role in roles.items()}
        )

    assert holders(OURS) - holders(OURS | {WRITER_TAG: "write"}) == {"ApiRead", "Observe", "Sweep"}


def test_every_grant_to_pass_a_role_names_the_roles_and_the_service():
    roles = [role for filled in everything() for role in filled.roles.values()]
    grants = [one for role in roles for one in statements(role) if catalog.matches("iam:PassRole", one["Action"])]
    assert grants
    for grant in grants:
        assert all(re.search(r":role/[^*]", arn) for arn in catalog.listed(grant["Resource"]))
        assert grant["Condition"]["StringEquals"]["iam:PassedToService"]


def test_no_template_assumes_a_partition():
    paths = [ROOT / "template.yaml", *(path for path in (ROOT / "templates").rglob("*") if path.is_file())]
    assert [path.name for path in paths if "arn:aws:" in path.read_text()] == []


def test_what_aws_does_in_a_functions_name_is_allowed_under_a_customer_key():
    filled = home(KmsKeyArn=KEY, ApiLogsRole="create", **OPTIONS)
    functions, wanted = filled.of_type("AWS::Lambda::Function"), []

    def through(service, *actions):
        return [
            Need(f"kms:{one}", KEY, {"kms:ViaService": f"{service}.{HERE.region}.amazonaws.com"}) for one in actions
        ]

    for kind in ("EventSourceMapping", "EventInvokeConfig"):
        for source in filled.of_type(f"AWS::Lambda::{kind}").values():
            if not (on_failure := source.get("DestinationConfig", {}).get("OnFailure")):
                continue  # The next background pass makes up for one that failed.
            queue = on_failure["Destination"]
            needs = [Need("sqs:SendMessage", queue), *through("sqs", "GenerateDataKey", "Decrypt")]
            if stream := source.get("EventSourceArn"):
                needs += [
                    Need(f"dynamodb:{one}", stream) for one in ("DescribeStream", "GetRecords", "GetShardIterator")
                ]
                needs += [Need("dynamodb:ListStreams"), *through("sns", "GenerateDataKey", "Decrypt")]
            wanted += [(source["FunctionName"].removeprefix("poolkeeper-"), need) for need in needs]
    wanted += [(name, *through("dynamodb", "Decrypt")) for name in functions]
    logging = through("logs", "GenerateDataKey", "Decrypt", "DescribeKey")
    wanted += [(name, need) for name in functions for need in logging]
    questions = {f"{name} {need}": Question(filled.role_at(functions[name]["Role"]), need) for name, need in wanted}
    questions |= {f"access log {need}": Question(filled.roles["ApiAccountRole"], need) for need in logging}
    directly = Question(filled.roles["ApiReadFunctionRole"], Need("kms:Decrypt", KEY))
    assert allowed(questions | {"directly": directly}) == questions.keys()


def test_only_the_functions_that_need_it_can_make_a_change_and_only_to_what_is_ours():
    stack_role, stack = home().arn("StackRole"), HERE.arn("cloudformation", f"stack/poolkeeper-prod/{SOME}")
    instance = HERE.arn("ec2", f"instance/{SOME}")
    changes = {
        "delete our stack": Need("cloudformation:DeleteStack", stack, tagged(OURS)),
        "delete a stack that is only named like ours": Need("cloudformation:DeleteStack", stack),
        "create a stack without the service role": Need("cloudformation:CreateStack", stack, requested(OURS)),
        "pass the service role": passing(stack_role, "cloudformation"),
        "pass the service role to EC2": passing(stack_role, "ec2"),
        "pass another role": passing(HERE.arn("iam", "role/admin"), "ec2"),
        "end our node": Need("autoscaling:TerminateInstanceInAutoScalingGroup", HERE.group("poolkeeper-demo-web")),
        "end another's node": Need("autoscaling:TerminateInstanceInAutoScalingGroup", HERE.group("shop")),
        "launch a node": Need("ec2:RunInstances", instance, requested(OURS)),
        "launch an untagged instance": Need("ec2:RunInstances", instance),
        "tag another's instance as ours": Need("ec2:CreateTags", instance, requested(OURS)),
        "borrow admin": Need("eks:AssociateAccessPolicy", HERE.access_entry("demo", "poolkeeper-cluster-demo-Access")),
        "apply documents while that is off": Need("sts:AssumeRole", DOCUMENTS),
        "lend admin to another": Need("eks:AssociateAccessPolicy", HERE.access_entry("demo", "intern")),
    }
    roles = {name: role for name, role in home().roles.items() if name != "StackRole"}
    questions = {(what, name): Question(role, need) for what, need in changes.items() for name, role in roles.items()}
    forbidden = home(BorrowClusterAdmin="false").roles["AccessFunctionRole"]
    questions["borrow admin", "when it is turned off"] = Question(forbidden, changes["borrow admin"])
    assert allowed(questions) == {
        *(
            (what, f"{name}FunctionRole")
            for what in ("delete our stack", "pass the service role")
            for name in ("Stack", "Cluster")
        ),
        ("end our node", "NodesFunctionRole"),
        ("launch a node", "NodesFunctionRole"),
        ("borrow admin", "AccessFunctionRole"),
    }


def test_a_documents_rights_in_kubernetes_are_kept_from_the_functions_that_read_or_drain():
    roles = home(DocumentRights="cluster-admin").roles
    holders = allowed({name: Question(role, Need("sts:AssumeRole", DOCUMENTS)) for name, role in roles.items()})
    assert holders == {f"{name}FunctionRole" for name in PLANNERS}


@pytest.mark.parametrize("make", [home, target])
def test_added_node_policies_that_our_boundary_would_cancel_are_refused_at_deployment(make):
    make(**OPTIONS).evaluator.check_rules()
    with pytest.raises(AwsError) as refusal:
        make(AllowedNodePolicies=OPTIONS["AllowedNodePolicies"]).evaluator.check_rules()
    assert "ExtraNodeActions" in refusal.value.message


def test_the_shipped_cluster_role_is_the_one_that_registration_installs():
    assert list(yaml.safe_load_all((ROOT / "templates/cluster-role.yaml").read_text())) == manifests()
