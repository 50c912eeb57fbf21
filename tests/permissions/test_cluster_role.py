"""What EKS can do as the role of a control plane that we make, through its boundary."""

import json

import pytest
from moto.iam.aws_managed_policies import aws_managed_policies_data

from poolkeeper.domain.cluster.control_plane import ControlPlaneInput
from poolkeeper.domain.cluster.records import Cluster, StackRef
from poolkeeper.stacks.control_plane import control_plane_template
from tests.fakes.world import default_settings
from tests.permissions import catalog
from tests.permissions.evaluator import Need, Question, allowed, tagged
from tests.permissions.place import SOME
from tests.permissions.recording import Role
from tests.permissions.templates import HERE, home, target

AWS_POLICIES = {name: each["Document"] for name, each in json.loads(aws_managed_policies_data).items()}
NEEDED = ("AmazonEKSClusterPolicy", "AmazonEKSVPCResourceController")
KEY = HERE.arn("kms", "key/11111111-2222-3333-4444-555555555555")
ROLE = HERE.arn("iam", "role/poolkeeper-clusters/poolkeeper-cluster-shop-eks-ClusterRole")
FOR_SECRETS = tagged({"poolkeeper.io/secrets": "true"})


def awss(name):
    return f"arn:aws:iam::aws:policy/{name}"


@pytest.fixture(scope="module")
def properties():
    """Of the role, as it is made in a target account."""
    cluster = Cluster.model_construct(name="shop", eks_name="shop", stack=StackRef(name="poolkeeper-cluster-shop-1"))
    asked = ControlPlaneInput.model_validate({"secretsKeyArn": KEY}).normalised()
    rules = default_settings().model_copy(update={"deployment": "poolkeeper"}).control_plane_rules(HERE.account)
    return control_plane_template(cluster, asked, "1.34", "aws", rules)["Resources"]["ClusterRole"]["Properties"]


@pytest.fixture(scope="module")
def role(properties):
    known = {awss(name): document for name, document in AWS_POLICIES.items()} | target().managed
    policies = {arn: known[arn] for arn in properties["ManagedPolicyArns"]}
    policies |= {one["PolicyName"]: one["PolicyDocument"] for one in properties.get("Policies", [])}
    return Role(ROLE, policies, boundary=known[properties["PermissionsBoundary"]])


@pytest.mark.parametrize("name", NEEDED)
def test_it_has_the_policy_and_its_boundary_takes_nothing_from_it(role, name):
    wanted = {action for one in AWS_POLICIES[name]["Statement"] for action in catalog.listed(one["Action"])}
    within = [action for one in role.boundary["Statement"] for action in catalog.listed(one["Action"])]
    assert awss(name) in role.policies
    assert {action for action in wanted if not catalog.matches(action, within)} == set()


def test_it_gives_windows_pods_addresses_and_uses_its_own_key_and_no_other(role):
    may = [Need("ec2:AssignPrivateIpAddresses", HERE.arn("ec2", f"network-interface/{SOME}"))]
    may += [Need(f"kms:{name}", KEY, FOR_SECRETS) for name in ("Encrypt", "Decrypt", "ListGrants", "DescribeKey")]
    may_not = [Need("kms:Decrypt", HERE.arn("kms", f"key/{SOME}"), FOR_SECRETS), Need("kms:Decrypt", KEY)]
    assert allowed({repr(need): Question(role, need) for need in may + may_not}) == set(map(repr, may))


def test_the_service_role_moves_an_earlier_releases_role_to_this_boundary_and_back(properties):
    """CloudFormation may attach the policy before or after it changes the boundary, and a rollback undoes both."""
    may = []
    for boundary in (awss(NEEDED[0]), properties["PermissionsBoundary"], home().arn("ControlPlaneBoundary")):
        bounded = {"iam:PermissionsBoundary": boundary}
        may += [Need(f"iam:{name}", ROLE, bounded) for name in ("PutRolePermissionsBoundary", "PutRolePolicy")]
        may += [Need("iam:AttachRolePolicy", ROLE, bounded | {"iam:PolicyARN": awss(name)}) for name in NEEDED]
    admin = Need("iam:AttachRolePolicy", ROLE, bounded | {"iam:PolicyARN": awss("AdministratorAccess")})
    questions = {repr(need): Question(home().roles["StackRole"], need) for need in [*may, admin]}
    assert allowed(questions) == set(map(repr, may))
