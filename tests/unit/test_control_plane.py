import json
from ipaddress import IPv4Network
from itertools import combinations

import pytest
from cfnlint import api as cfn_lint

from poolkeeper.domain.cluster.addons import AddonOffer, addon_version
from poolkeeper.domain.cluster.control_plane import (
    ControlPlaneInput,
    check_control_plane,
    too_old,
)
from poolkeeper.domain.cluster.records import Cluster, StackRef
from poolkeeper.stacks.control_plane import applied_settings, control_plane_template, next_step
from poolkeeper.stacks.iam import RoleRules

CLUSTER = Cluster.model_construct(name="shop", eks_name="shop", stack=StackRef(name="poolkeeper-cluster-shop-1"))
SUBNETS = {"subnetIds": ["subnet-0000000a", "subnet-0000000b"]}
ZONES = ["us-east-1a", "us-east-1b", "us-east-1c", "us-east-1d"]
KEY = "arn:aws:kms:us-east-1:123456789012:key/1"


def settings(**fields):
    return ControlPlaneInput.model_validate(fields).normalised()


def template(**fields):
    return control_plane_template(CLUSTER, settings(**fields), "1.34", "aws", RoleRules())


def test_the_template_passes_cfn_lint_and_remembers_its_settings():
    vpc = {"cidr": "10.0.0.0/22", "availabilityZones": ZONES, "natGateways": "per-zone"}
    fields = {"vpc": vpc, "logging": ["api"], "serviceCidr": "172.20.0.0/16", "secretsKeyArn": KEY}

    findings = [str(each) for asked in (fields, SUBNETS) for each in cfn_lint.lint(json.dumps(template(**asked)))]

    # These two only advise against naming zones and ARNs, which a template for one cluster must.
    assert [each for each in findings if not each.startswith(("[W3010", "[I3042"))] == []
    assert applied_settings(template(**fields)) == settings(**fields)


@pytest.mark.parametrize("count", [2, 4, 5, 6])
def test_the_subnets_of_the_smallest_vpc_are_ones_that_ec2_takes(count):
    zones = [f"us-east-1{letter}" for letter in "abcdef"[:count]]
    resources = template(vpc={"cidr": "10.0.0.0/22", "availabilityZones": zones})["Resources"].values()
    blocks = [IPv4Network(each["Properties"]["CidrBlock"]) for each in resources if each["Type"].endswith("::Subnet")]

    assert (len(blocks), max(block.prefixlen for block in blocks) <= 28) == (2 * count, True)
    assert not any(one.overlaps(other) for one, other in combinations(blocks, 2))


def test_several_kinds_of_change_reach_eks_one_at_a_time_and_count_as_applied_only_at_the_end():
    deployed, steps = template(**SUBNETS), 0
    goal = template(**SUBNETS, logging=["api"], publicAccess=False, securityGroupIds=["sg-0000000a"])

    while deployed != goal:
        assert applied_settings(deployed) == settings(**SUBNETS)
        deployed, steps = next_step(deployed, goal), steps + 1

    assert steps == 3


@pytest.mark.parametrize(
    ("asked", "before", "field"),
    [
        (SUBNETS | {"vpc": {}}, None, "vpc"),
        (SUBNETS, {}, "vpc"),
        ({"publicAccess": False}, None, "publicAccess"),
        ({"publicAccessCidrs": ["192.0.2.0/24"]}, None, "publicAccessCidrs"),
        ({"serviceCidr": "10.0.0.0/20"}, None, "serviceCidr"),
        ({"secretsKeyArn": KEY}, {}, "secretsKeyArn"),
        ({"tags": {"aws:x": "1"}}, None, "tags"),
    ],
)
def test_what_would_replace_the_cluster_or_lock_us_out_is_refused(asked, before, field):
    found = check_control_plane(settings(**asked), None if before is None else settings(**before), has_relay=False)

    assert [violation.field for violation in found] == [f"controlPlane.{field}"]


def test_an_add_on_follows_the_default_only_in_an_upgrade_and_only_upwards():
    offer = AddonOffer(("v1.10.0", "v1.9.0", "v1.8.0"), default="v1.9.0")

    assert [addon_version(was, offer, True) for was in (None, "v1.8.0", "v1.10.0")] == ["v1.9.0", "v1.9.0", "v1.10.0"]
    assert addon_version("v1.8.0", offer, False) == "v1.8.0"


def test_a_kubelet_may_be_three_minors_behind_and_no_more():
    assert too_old({"a": "v1.32.9-eks-1", "b": "v1.31.2-eks-1"}, "1.35") == ["b"]
