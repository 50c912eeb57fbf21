import base64
import email
import json

import pytest

from poolkeeper.stacks.limits import check_limits
from poolkeeper.stacks.managed import managed_template
from poolkeeper.stacks.pool import pool_template
from poolkeeper.stacks.template import body_of
from tests.support.samples import FOUNDATION, spec

ELASTIC = {"enabled": True, "minSize": 0, "maxSize": 5}
TAINT = {"key": "dedicated", "value": "shop", "effect": "NoSchedule"}


def parts(pool):
    resources = pool_template("name", pool, pool.bounds, FOUNDATION)["Resources"]
    return resources["Group"], resources["LaunchTemplate"]["Properties"]["LaunchTemplateData"]


def tags(entries):
    return {entry["Key"]: entry["Value"] for entry in entries}


def test_cloudformation_is_given_no_way_to_end_a_node_or_replay_a_size():
    group, _ = parts(spec())
    assert set(group) == {"Type", "Properties"}
    assert "DesiredCapacity" not in group["Properties"]


def test_nodes_are_secure_by_default():
    _, data = parts(spec())
    assert data["MetadataOptions"]["HttpTokens"] == "required"
    assert data["BlockDeviceMappings"][0]["Ebs"].items() >= {("Encrypted", True), ("VolumeType", "gp3")}
    assert not {"KeyName", "NetworkInterfaces"} & set(data)


def test_an_autoscaled_pool_can_be_found_and_woken_from_zero():
    group, _ = parts(spec(autoscaling=ELASTIC, labels={"team": "shop"}, taints=[TAINT]))
    found = {k.removeprefix("k8s.io/cluster-autoscaler/"): v for k, v in tags(group["Properties"]["Tags"]).items()}
    assert found.items() >= {
        ("enabled", "true"),
        ("demo", "owned"),
        ("node-template/label/team", "shop"),
        ("node-template/label/poolkeeper.io/pool", "web"),
        ("node-template/taint/dedicated", "shop:NoSchedule"),
        ("node-template/resources/ephemeral-storage", "50Gi"),
    }


def test_a_fixed_pool_is_hidden_from_the_autoscaler():
    assert "cluster-autoscaler" not in json.dumps(parts(spec()))


def test_users_text_stays_text():
    pool = spec(tags={"note": '${AWS::AccountId} $(id) "é"'})
    for target in parts(pool)[1]["TagSpecifications"]:
        assert tags(target["Tags"])["note"] == '${AWS::AccountId} $(id) "é"'
    assert "Fn::Sub" not in body_of(pool_template("name", pool, pool.bounds, FOUNDATION))


def test_spot_and_several_types_make_a_mixed_group():
    policy = parts(spec(instanceType="", instanceTypes=["m5.large", "c5.large"], spotPrice="0.05"))[0]["Properties"][
        "MixedInstancesPolicy"
    ]
    assert policy["LaunchTemplate"]["Overrides"] == [{"InstanceType": "m5.large"}, {"InstanceType": "c5.large"}]
    assert policy["InstancesDistribution"].items() >= {
        ("OnDemandPercentageAboveBaseCapacity", 0),
        ("SpotMaxPrice", "0.05"),
    }


def test_user_data_is_one_mime_part_for_nodeadm():
    pool = spec(labels={"team": "shop"}, taints=[TAINT])
    [part] = email.message_from_bytes(base64.b64decode(parts(pool)[1]["UserData"])).get_payload()
    assert part.get_content_type() == "application/node.eks.aws"
    assert json.loads(part.get_payload())["spec"]["kubelet"]["flags"] == [
        "--node-labels=poolkeeper.io/pool=web,team=shop",
        "--register-with-taints=dedicated=shop:NoSchedule",
    ]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"tags": {f"t{n}": "" for n in range(46)}}, "AWS allows 50 tags, and Poolkeeper adds 5"),
        ({"autoscaling": ELASTIC, "labels": {f"l{n}": "" for n in range(43)}}, "needs one for each label"),
        ({"autoscaling": ELASTIC, "labels": {f"{'a' * 60}.example/{'b' * 30}": ""}}, "ends at 128 characters"),
        ({"labels": {f"{'a' * 60}/{n:060}": "c" * 63 for n in range(100)}}, "user data"),
        ({"tags": {f"{n:0128}": "v" * 256 for n in range(45)}}, "CloudFormation allows 51200"),
    ],
)
def test_what_aws_would_refuse_late_is_refused_at_once(fields, cause):
    [violation] = check_limits(spec(**fields), FOUNDATION)
    assert cause in violation.message


def test_the_most_tags_that_fit_are_accepted():
    assert check_limits(spec(tags={f"t{n}": "" for n in range(45)}), FOUNDATION) == []


def test_a_managed_group_keeps_the_launch_template_that_an_earlier_release_gave_it():
    pool = spec(kind="managed")
    deployed = managed_template("name", pool, pool.bounds, FOUNDATION)
    options = deployed["Resources"]["LaunchTemplate"]["Properties"]["LaunchTemplateData"]["MetadataOptions"]
    assert options.pop("InstanceMetadataTags") == "disabled"
    assert "InstanceMetadataTags" not in body_of(managed_template("name", pool, pool.bounds, FOUNDATION, deployed))
