"""What `cluster check` says of an account's EBS key, service-linked roles, quotas and subnets."""

from types import SimpleNamespace

import pytest
from botocore.exceptions import ClientError

from poolkeeper.aws.ebs_keys import CustomerKey
from poolkeeper.aws.instances import VcpuQuota
from poolkeeper.aws.key_policy import LAUNCH_OPERATIONS, KeyPolicy
from poolkeeper.aws.permissions import Denial
from poolkeeper.aws.routes import RouteTable
from poolkeeper.domain.cluster.address import ClusterAddress
from poolkeeper.domain.pool.facts import Subnet
from poolkeeper.services.clusters.checks.ebs_key import check_ebs_key
from poolkeeper.services.clusters.checks.linked_roles import check_linked_roles
from poolkeeper.services.clusters.checks.quotas import check_quotas
from poolkeeper.services.clusters.checks.subnets import check_subnets
from tests.support.samples import IAM, PLANE

AT = ClusterAddress(eks_name="demo", region="eu-west-1", account="111122223333", role_arn=None, relay_arn=None)
KEY = "arn:aws:kms:eu-west-1:111122223333:key/1"
OURS, STACKS = f"{IAM}:role/launcher", f"{IAM}:role/stacks"
SCALING = f"{IAM}:role/aws-service-role/autoscaling.amazonaws.com/AWSServiceRoleForAutoScaling"
THROUGH_EC2 = {"StringEquals": {"kms:ViaService": "ec2.eu-west-1.amazonaws.com", "kms:CallerAccount": AT.account}}


def account(**adapters):
    aws = SimpleNamespace(**{name: SimpleNamespace(**calls) for name, calls in adapters.items()})
    return SimpleNamespace(
        aws_in=lambda *_: aws,
        launch_role=lambda _: OURS,
        stack_role=lambda _: STACKS,
        settings=SimpleNamespace(partition="aws"),
    )


def allow(principal, action="kms:*", **more):
    return {"Effect": "Allow", "Principal": {"AWS": principal}, "Action": action, "Resource": "*", **more}


ROOT = allow(f"{IAM}:root")
USE = ["kms:Encrypt", "kms:Decrypt", "kms:ReEncrypt*", "kms:GenerateDataKey*", "kms:DescribeKey"]
FOR_VOLUMES = allow(SCALING, "kms:CreateGrant", Condition={"Bool": {"kms:GrantIsForAWSResource": True}})


def key_verdict(statements=(), granted=None, state="Enabled", error=None, has_role=True):
    def describe(key_id):
        if error:
            raise ClientError({"Error": {"Code": error}}, "DescribeKey")
        return CustomerKey(key_id, state)

    policy = KeyPolicy({"Statement": list(statements)}, granted or {}, AT.region)
    keys = {"default_key_id": lambda: KEY, "customer_key": describe, "policy": lambda _: policy}
    return check_ebs_key(account(ebs_keys=keys, permissions={"role_exists": lambda _: has_role}), AT)


@pytest.mark.parametrize(
    ("statements", "status", "named"),
    [
        ([ROOT], "failed", [SCALING]),
        ([ROOT, allow(SCALING, USE)], "failed", [SCALING]),
        ([ROOT, allow(SCALING, USE), FOR_VOLUMES], "passed", []),
        ([allow(SCALING)], "failed", [OURS]),
        ([allow("*", Condition=THROUGH_EC2)], "passed", []),
        ([allow("*", Condition={"StringLike": {"kms:ViaService": "rds.*"}})], "failed", [OURS, SCALING]),
        ([ROOT, allow("*", Condition={"StringEquals": {"aws:PrincipalOrgID": "o-1"}})], "warning", [SCALING]),
        ([allow("*"), allow(OURS, "kms:Decrypt", Effect="Deny")], "failed", [OURS]),
        (
            [allow("*"), allow("*", Effect="Deny", Condition={"ArnNotLike": {"aws:PrincipalArn": f"{IAM}:*"}})],
            "passed",
            [],
        ),
    ],
)
def test_a_customers_key_must_admit_our_role_and_name_auto_scalings(statements, status, named):
    verdict = key_verdict(statements)
    assert (verdict.status, [role for role in (OURS, SCALING) if role in verdict.message]) == (status, named)


def test_a_grant_admits_a_role_as_the_policy_does():
    assert key_verdict([ROOT], {SCALING: set(LAUNCH_OPERATIONS)}).status == "passed"


@pytest.mark.parametrize(
    ("given", "status", "command"),
    [
        ({"state": "Disabled"}, "failed", "aws kms enable-key"),
        ({"state": "PendingDeletion"}, "failed", "aws kms cancel-key-deletion"),
        ({"error": "NotFoundException"}, "failed", "aws ec2 reset-ebs-default-kms-key-id"),
        ({"error": "AccessDeniedException"}, "warning", f"--grantee-principal {OURS}"),
        ({"statements": [ROOT], "has_role": False}, "failed", "--aws-service-name autoscaling.amazonaws.com` and"),
        ({"statements": [allow("*", Effect="Deny")]}, "failed", "aws kms put-key-policy"),
    ],
)
def test_each_fault_of_the_key_has_its_command(given, status, command):
    verdict = key_verdict(**given)
    assert (verdict.status, command in verdict.remedy) == (status, True)


@pytest.mark.parametrize(
    ("denied", "status", "service"),
    [(None, "passed", "spot"), (OURS, "warning", "spot"), (STACKS, "failed", "autoscaling")],
)
def test_a_missing_linked_role_matters_only_if_its_first_use_may_not_create_it(denied, status, service):
    def simulate(role, *_):
        return [Denial("iam:CreateServiceLinkedRole", certain=True)] if role == denied else []

    verdict = check_linked_roles(
        account(permissions={"role_exists": lambda _: False, "simulated_denials": simulate}), AT
    )
    assert (verdict.status, f"--aws-service-name {service}." in (verdict.remedy or verdict.message)) == (status, True)


@pytest.mark.parametrize(
    ("on_demand", "spot", "status"), [(8, 8, "passed"), (5, 8, "warning"), (8, 0, "warning"), (1, 8, "failed")]
)
def test_a_quota_fails_only_if_no_node_fits_on_demand(on_demand, spot, status):
    quotas = {"vcpu_quota": lambda _, is_spot: VcpuQuota("Standard", "L-1", 32, spot if is_spot else on_demand)}
    assert check_quotas(account(quotas=quotas), AT).status == status


def subnet(name, private=True, **more):
    return Subnet(name, PLANE.vpc_id, "eu-west-1a", private, 100, **more)


@pytest.mark.parametrize(
    ("own", "tagged", "endpoint", "command"),
    [
        ([subnet("a"), subnet("b", private=False, assigns_public_addresses=False)], [], False, None),
        ([subnet("a", isolated=True)], [], True, None),
        ([subnet("a", isolated=True)], [subnet("nodes")], False, None),
        ([subnet("a", isolated=True), subnet("b")], [], False, "aws ec2 replace-route"),
        ([subnet("a", private=False, assigns_public_addresses=False)], [], False, "--map-public-ip-on-launch"),
    ],
)
def test_only_the_subnets_that_a_pool_would_get_need_a_way_out(own, tagged, endpoint, command):
    context = account(routes={"nat_gateway": lambda _: None, "tables_of": lambda *_: [RouteTable("rtb-1", True)]})
    context.aws_in().catalog = lambda: SimpleNamespace(
        subnets=lambda _: {each.id: each for each in own},
        subnets_for_nodes=lambda _: tagged,
        has_registry_endpoint=lambda _: endpoint,
    )
    verdict = check_subnets(context, AT, PLANE)
    assert verdict.status == ("warning" if command else "passed")
    assert not command or command in verdict.remedy
