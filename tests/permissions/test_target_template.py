"""The target account's template is generated from template.yaml."""

import pytest
from samtranslator.yaml_helper import yaml_parse

from scripts.target_template import HOME, OUTPUT, Intrinsic, TemplateError, generate, load

# The most that CloudFormation takes without a bucket, which is how docs/guides/accounts.md deploys the template.
MOST_BYTES = 51_200

GRANT = {"Sid": "ReadQueues", "Effect": "Allow", "Action": "sqs:GetQueueAttributes", "Resource": "*"}
TAG = "aws:PrincipalTag/poolkeeper-access"


def home_with(statement, *functions):
    home = load(HOME)
    for function in functions:
        home["Resources"][function]["Properties"]["Policies"].append({"Statement": [statement]})
    return home


def copies_of_the_grant(home):
    resources = yaml_parse(generate(home))["Resources"]
    return {
        name: statement
        for name, resource in resources.items()
        for statement in resource["Properties"].get("PolicyDocument", {}).get("Statement", [])
        if statement.get("Sid") == GRANT["Sid"]
    }


def for_sessions(tag):
    return GRANT | {"Condition": {"StringEqualsIgnoreCase": {TAG: tag}}}


def test_the_committed_template_is_current():
    is_current = OUTPUT.read_text(encoding="utf-8") == generate(load(HOME))
    assert is_current, "Run `make target-template`."


def test_it_can_be_deployed_without_a_bucket():
    assert len(OUTPUT.read_bytes()) <= MOST_BYTES


@pytest.mark.parametrize(
    ("functions", "copies"),
    [
        (["ApiReadFunction", "NodesFunction"], {"ReadPolicy": GRANT}),
        (["NodesFunction", "ClusterFunction"], {"WriteNodesPolicy": for_sessions("write")}),
        (
            ["ApiWriteFunction", "StackFunction"],
            {"ChecksAndLaunchesPolicy": for_sessions("plan"), "WriteStacksPolicy": for_sessions("write")},
        ),
    ],
)
def test_a_new_statement_is_granted_once_to_each_kind_of_session_that_has_it_at_home(functions, copies):
    assert copies_of_the_grant(home_with(GRANT, *functions)) == copies


def test_a_policy_that_planners_and_steps_share_is_copied_once_for_both():
    home = load(HOME)
    home["Resources"]["SteerGroupsPolicy"]["Properties"]["PolicyDocument"]["Statement"].append(GRANT)
    home["Resources"]["AdmitFunction"]["Properties"]["Policies"].append(Intrinsic("Ref", "SteerGroupsPolicy"))
    assert copies_of_the_grant(home) == {"WriteNodesPolicy": for_sessions(["plan", "write"])}


def test_a_statement_brings_its_condition_and_that_conditions_parameter():
    home = home_with(GRANT | {"Effect": Intrinsic("If", ["HasKey", "Allow", "Deny"])}, "NodesFunction")
    generated = yaml_parse(generate(home))
    assert "HasKey" in generated["Conditions"] and "KmsKeyArn" in generated["Parameters"]


@pytest.mark.parametrize(
    ("statement", "function", "message"),
    [
        (GRANT | {"Sid": "ReadStacks"}, "NodesFunction", "Two different statements have the Sid ReadStacks"),
        (GRANT | {"Resource": Intrinsic("GetAtt", "Table.Arn")}, "NodesFunction", "refers to Table"),
        (Intrinsic("If", ["HasKey", GRANT, Intrinsic("Ref", "AWS::NoValue")]), "NodesFunction", "inside an !If"),
        (GRANT, "SweepFunction", "No policy takes the statements of SweepFunction"),
    ],
)
def test_a_statement_that_cannot_be_copied_is_refused_with_the_cause(statement, function, message):
    with pytest.raises(TemplateError, match=message):
        generate(home_with(statement, function))
