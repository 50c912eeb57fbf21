import base64
import json

import pytest

from tests.integration.sandbox.compute.rig import ACCOUNT, refused, tags_of, until

IDENTITY = """
Parameters:
  Policy: {Type: String, Default: AmazonEKSWorkerNodePolicy}
Conditions:
  Never: !Equals [a, b]
Resources:
  Role:
    Type: AWS::IAM::Role
    Properties:
      RoleName: !Sub ${AWS::StackName}-node
      Description: !If [Never, text, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: 2012-10-17
        Statement: [{Effect: Allow, Principal: {Service: ec2.amazonaws.com}, Action: sts:AssumeRole}]
      ManagedPolicyArns: [!Sub "arn:${AWS::Partition}:iam::aws:policy/${Policy}"]
  Profile:
    Type: AWS::IAM::InstanceProfile
    Properties: {Roles: [!Ref Role]}
Outputs:
  Profile: {Value: !GetAtt Profile.Arn}
"""
NAMED_IAM = {"Capabilities": ["CAPABILITY_NAMED_IAM"]}


def test_a_body_over_51200_bytes_is_refused(rig):
    with refused("ValidationError", "less than or equal to 51200"):
        rig.create_stack(rig.template() + " " * 51_200)


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ("AWS::EC2::LaunchTemplate", "AWS::EC2::Rocket", "Unrecognized resource types: [AWS::EC2::Rocket]"),
        ('{"Ref": "Template"}', '{"Ref": "Missing"}', "Unresolved resource dependencies [Missing]"),
        ("LatestVersionNumber", "Newest", "does not support attribute type Newest"),
        ('"m5.large"', '{"Ref": "Group"}', "Circular dependency"),
        ('"m5.large"', '{"Fn::Sub": "${HOME}"}', "Unresolved resource dependencies [HOME]"),
        ('"m5.large"', "null", "'null' values are not allowed"),
        ('"m5.large"', '"{{resolve:ssm:/missing}}"', "[ssm:/missing] cannot be found"),
        ('"m5.large"', '"{{resolve:secretsmanager:missing}}"', "can't find the specified secret"),
        ('"m5.large"', '"{{resolve:nonsense}}"', "Incorrect format"),
    ],
)
def test_a_faulty_template_is_refused_before_anything_exists(rig, old, new, problem):
    with refused("ValidationError", problem):
        rig.create_stack(rig.template().replace(old, new))
    assert rig.cfn.describe_stacks()["Stacks"] == []


def test_an_update_cannot_change_the_type_of_a_resource(rig):
    rig.create_stack()
    profile = {"Type": "AWS::IAM::InstanceProfile", "Properties": {"Roles": []}}
    with refused("ValidationError", "Update of resource type is not permitted"):
        rig.update_stack(json.dumps({"Resources": {"Group": profile}}), **NAMED_IAM)


def test_an_unknown_nested_property_fails_its_resource(rig):
    rig.create_stack(rig.template({"MetadataOptions": {"HttpToken": "required"}}), expect="ROLLBACK_COMPLETE")
    assert "extraneous key [HttpToken]" in dict(rig.failures())["Template"]


def test_cloudformation_does_not_take_latest_as_a_version(rig):
    latest = {"LaunchTemplateId": {"Ref": "Template"}, "Version": "$Latest"}
    rig.create_stack(rig.template(LaunchTemplate=latest), expect="ROLLBACK_COMPLETE")
    assert "$Latest" in dict(rig.failures())["Group"]


def test_dynamic_references_are_expanded_in_tags_and_user_data(rig):
    rig.client("ssm").put_parameter(Name=f"/{rig.name}/x", Value="leaked", Type="String")
    text = f"a {{{{resolve:ssm:/{rig.name}/x}}}}"
    tags = [{"Key": "note", "Value": text, "PropagateAtLaunch": "true"}]
    rig.create_stack(rig.template({"UserData": {"Fn::Base64": text}}, Tags=tags))
    assert tags_of(rig.group())["note"] == "a leaked"
    assert until(lambda: rig.running)[0].user_data == b"a leaked"


def test_user_data_over_16_kb_fails_the_launch_template(rig):
    user_data = base64.b64encode(b"x" * 16_385).decode()
    rig.create_stack(rig.template({"UserData": user_data}), expect="ROLLBACK_COMPLETE")
    assert "limited to 16384 bytes" in dict(rig.failures())["Template"]


def test_a_named_role_needs_the_named_iam_capability(rig):
    with refused("InsufficientCapabilitiesException", "CAPABILITY_NAMED_IAM"):
        rig.create_stack(IDENTITY, Capabilities=["CAPABILITY_IAM"])


def test_an_instance_gets_the_role_of_its_profile_and_the_role_goes_with_its_stack(rig):
    stack_id = rig.create_stack(IDENTITY, **NAMED_IAM)
    rig.run(IamInstanceProfile={"Arn": rig.stack()["Outputs"][0]["OutputValue"]})
    assert until(lambda: rig.running)[0].role_arn == f"arn:aws:iam::{ACCOUNT}:role/{rig.name}-node"
    rig.cfn.delete_stack(StackName=rig.name)
    rig.expect("DELETE_COMPLETE", stack_id)
    with refused("NoSuchEntity"):
        rig.client("iam").get_role(RoleName=f"{rig.name}-node")


def test_a_managed_policy_that_aws_does_not_have_fails_the_role(rig):
    rig.create_stack(IDENTITY, **NAMED_IAM)
    misspelt = [{"ParameterKey": "Policy", "ParameterValue": "AmazonEKSWorkerPolicy"}]
    rig.update_stack(IDENTITY, expect="UPDATE_ROLLBACK_COMPLETE", Parameters=misspelt, **NAMED_IAM)
    attached = rig.client("iam").list_attached_role_policies(RoleName=f"{rig.name}-node")["AttachedPolicies"]
    assert [policy["PolicyName"] for policy in attached] == ["AmazonEKSWorkerNodePolicy"]


def test_a_service_role_must_trust_cloudformation(rig):
    with refused("ValidationError", "invalid or cannot be assumed"):
        rig.create_stack(RoleARN=f"arn:aws:iam::{ACCOUNT}:role/{rig.name}")
    statement = {
        "Effect": "Allow",
        "Principal": {"Service": "cloudformation.amazonaws.com"},
        "Action": "sts:AssumeRole",
    }
    trust = json.dumps({"Version": "2012-10-17", "Statement": [statement]})
    arn = rig.client("iam").create_role(RoleName=rig.name, AssumeRolePolicyDocument=trust)["Role"]["Arn"]
    rig.create_stack(RoleARN=arn)
    assert rig.stack()["RoleARN"] == arn
