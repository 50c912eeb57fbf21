import pytest

from poolkeeper.domain.errors import Invalid
from tests.support.samples import ZONES, FakeCatalog, resolved, spec

WEB = {"size": 2, "instanceType": "m5.large"}
ELASTIC = {"enabled": True, "minSize": 1, "maxSize": 4}


def complaints(body, current=None):
    try:
        violations = resolved(body if current else WEB | body, current).violations
    except Invalid as refusal:
        violations = refusal.violations
    return [f"{violation.field}: {violation.message}" for violation in violations]


def test_a_pool_is_private_encrypted_and_in_every_zone_by_default():
    pool = spec()
    assert pool.subnet_ids == ["subnet-a1", "subnet-b1", "subnet-c1"]
    assert (pool.volume_size, pool.volume_type, pool.volume_encryption.enabled) == (50, "gp3", True)
    assert (pool.image, pool.capacity_type, pool.bounds) == ("ami-1", "on-demand", (3, 3))


def test_the_zero_values_of_a_go_client_mean_unset():
    zeros = {
        "autoscaling": {"minSize": 0, "maxSize": 0},
        **dict.fromkeys(["image", "volumeType", "spotPrice", "subnetId"], ""),
        **dict.fromkeys(["labels", "securityGroups", "volumeEncryption", "useInstanceStore"]),
        "volumeSize": 0,
    }
    assert spec(**zeros) == spec()
    elastic = spec(autoscaling=ELASTIC, volumeSize=80, spotPrice="0.05", securityGroups=["sg-1"])
    assert spec(elastic, instanceType="", **zeros) == elastic


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ({"size": 0}, "size: must be at least 1"),
        ({"size": 5001}, "size: must be less than or equal to 5000"),
        ({"size": "2"}, "size: must be a valid integer"),
        ({"size": True}, "size: must be a valid integer"),
        ({"size": 5, "autoscaling": ELASTIC}, "size: 5 is outside the autoscaling bounds, 1 to 4"),
        ({"autoscaling": ELASTIC | {"minSize": 5}}, "autoscaling.maxSize: must be at least 5"),
        ({"autoscaling": ELASTIC | {"minSize": -1}}, "autoscaling.minSize: must be greater than or equal to 0"),
        ({"instanceType": "m5.enormous"}, "instanceType: EC2 has no instance type m5.enormous"),
        ({"instanceType": "", "instanceTypes": ["m5.large", "m7g.large"]}, "instanceTypes: must all boot from one"),
        (
            {"instanceType": "g5.xlarge", "subnetId": "subnet-c1"},
            "instanceType: EC2 does not offer g5.xlarge in eu-west-1c",
        ),
        ({"instanceType": "g5g.xlarge"}, "image: AWS publishes no al2023 arm64 nvidia image"),
        ({"image": "ami-404"}, "image: ami-404 does not exist"),
        ({"image": "ami-a"}, "image: ami-a is for arm64"),
        ({"image": "ami-135"}, "image: ami-135 is for Kubernetes 1.35, which is newer"),
        ({"image": "ami-130"}, "image: ami-130 is for Kubernetes 1.30, over 3 versions behind"),
        ({"image": "ami-dead"}, "image: ami-dead is failed"),
        ({"image": "ami-60", "volumeSize": 59}, "volumeSize: 59 GiB is smaller than the image's 60 GiB"),
        ({"volumeType": "standard", "volumeSize": 1025}, "volumeSize: a standard volume has at most 1024 GiB"),
        ({"subnetId": "subnet-e"}, "subnetId: subnet-e is in vpc-2"),
        ({"subnetIds": ["subnet-404"]}, "subnetIds: subnet-404 does not exist"),
        ({"subnetId": "subnet-af", "privateNetworking": True}, "privateNetworking: subnet-af is public"),
        (
            {"availabilityZones": ["eu-west-1d"]},
            "availabilityZones: the cluster has no private subnet for nodes in eu-west-1d",
        ),
        ({"securityGroups": ["sg-e"]}, "securityGroups: sg-e is in vpc-2"),
        ({"useInstanceStore": True}, "useInstanceStore: m5.large has no instance store"),
        ({"spotPrice": "cheap"}, "spotPrice: must be a price"),
        ({"spotPrice": "-1"}, "spotPrice: must be a price"),
        ({"spotPrice": "0.1", "capacityType": "on-demand"}, "spotPrice: implies spot"),
        (
            {"labels": {"node-role.kubernetes.io/worker": ""}},
            "labels.node-role.kubernetes.io/worker: a kubelet refuses",
        ),
        ({"labels": {"poolkeeper.io/pool": "x"}}, "labels.poolkeeper.io/pool: is reserved"),
        ({"labels": {"a": "b,c=d"}}, "labels.a: the value must be"),
        ({"labels": {"a": "b\n"}}, "labels.a: the value must be"),
        ({"labels": {"$(reboot)": ""}}, "labels.$(reboot): the key must be"),
        ({"taints": [{"key": "a", "effect": "Never"}]}, "taints[0].effect: must be 'NoSchedule'"),
        ({"taints": [{"key": "a", "effect": "NoSchedule"}] * 2}, "taints[1]: a has the effect NoSchedule twice"),
        ({"tags": {"AWS:x": ""}}, "tags.AWS:x: is reserved"),
        ({"tags": {"a": "{{resolve:ssm:/secret}}"}}, "tags.a: CloudFormation would expand"),
        ({"kind": "fargate"}, "kind: must be 'self-managed'"),
        ({"files": [{"path": "/etc/a"}]}, "files[0]: needs content"),
        ({"volumSize": 9}, "volumSize: is not a known field; the nearest is volumeSize"),
        ({"options": {"drain": {"timeot": 1}}}, "options.drain.timeot: is not a known field; the nearest is timeout"),
        ({"options": {"maxSurge": "lots"}}, "options.maxSurge: must be a number from 0 to 5000, or a percentage"),
        ({"options": {"drain": {"podSelector": "a b"}}}, "options.drain.podSelector: 'a b' is not a label requirement"),
    ],
)
def test_bad_input_is_refused_with_its_cause(body, complaint):
    [only] = complaints(body)
    assert only.startswith(complaint)


def test_every_violation_is_named_at_once():
    body = {"size": 0, "image": "ami-a", "subnetId": "subnet-e", "labels": {"kubernetes.io/team": "a"}}
    assert len(complaints(body)) == 4


@pytest.mark.parametrize(
    ("price", "market"),
    [("0.0", ("on-demand", None)), ("", ("on-demand", None)), ("0.050", ("spot", "0.05")), (10, ("spot", "10"))],
)
def test_a_positive_price_means_spot(price, market):
    pool = spec(spotPrice=price)
    assert (pool.capacity_type, pool.spot_price) == market


def test_the_volume_is_never_smaller_than_the_image():
    assert spec(image="ami-60").volume_size == 60


def test_default_zones_leave_out_those_without_the_instance_type():
    assert spec(instanceType="g5.xlarge").availability_zones == list(ZONES[:2])


def test_an_image_is_pinned_until_latest_is_asked_for():
    pool, newer = spec(), FakeCatalog(recommended={"x86_64/standard": "ami-2"})
    assert resolved({"volumeSize": 70}, pool, catalog=newer).spec.image == "ami-1"
    assert resolved({"image": "latest"}, pool, catalog=newer).spec.image == "ami-2"


def test_other_hardware_gets_its_own_image():
    assert spec(spec(), instanceType="m7g.large").image == "ami-a"
    assert spec(instanceType="g5.xlarge").image == "ami-9"


@pytest.mark.parametrize(
    ("rule", "chosen"),
    [
        ({"kubernetesVersion": "~1.34"}, "ami-2"),
        ({"kubernetesVersion": ">=1.30, <1.35", "region": "eu-west-1"}, "ami-2"),
        ({"kubernetesVersion": "1.33"}, "ami-1"),
        ({"region": "us-east-1"}, "ami-1"),
        ({"architecture": "arm64"}, "ami-1"),
    ],
)
def test_the_clusters_image_rules_come_before_awss_recommendation(rule, chosen):
    assert resolved(WEB, defaults={"images": [{"image": "ami-2", **rule}]}).spec.image == chosen


def test_a_lookup_that_fails_is_not_taken_for_not_found():
    class Throttled(FakeCatalog):
        def recommended_image(self, *_):
            raise ConnectionError

    with pytest.raises(ConnectionError):
        resolved(WEB, catalog=Throttled())


def test_the_request_overrides_the_clusters_defaults_and_their_alternatives():
    defaults = {"volumeSize": 80, "instanceTypes": ["c5.large"], "availabilityZones": [ZONES[1]], "tags": {"a": "b"}}
    pool = resolved(WEB | {"subnetId": "subnet-a2"}, defaults=defaults).spec
    assert (pool.volume_size, pool.tags, pool.instance_types) == (80, {"a": "b"}, ["m5.large"])
    assert pool.subnet_ids == ["subnet-a2"]


def test_new_bounds_move_the_size_and_other_changes_do_not():
    live = spec(autoscaling=ELASTIC | {"maxSize": 50}, size=40)
    assert spec(live, autoscaling={"maxSize": 60}).size == 40
    assert spec(live, autoscaling={"minSize": 45}).size == 45
    assert spec(live, autoscaling={"maxSize": 30}).size == 30
    assert spec(live, autoscaling={"enabled": False}).bounds == (40, 40)


def test_an_empty_list_clears_and_null_keeps():
    pool = spec(securityGroups=["sg-1"], taints=[{"key": "a", "effect": "NoSchedule"}])
    assert spec(pool, securityGroups=None, taints=None) == pool
    assert spec(pool, securityGroups=[], taints=[]) == spec()


def test_bounds_without_enabled_are_not_ignored_silently():
    [warning] = resolved(WEB | {"autoscaling": {"minSize": 1, "maxSize": 5}}).warnings
    assert warning.code == "BoundsUnused"
