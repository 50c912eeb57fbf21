import email
import json
import re
import tomllib

import pytest

from poolkeeper.domain.plan.plan import changes_between
from poolkeeper.domain.resolve.karpenter_rules import node_requirements, required_labels
from poolkeeper.stacks.karpenter import node_class_spec
from poolkeeper.stacks.launch import launch_data
from tests.support.crds import crd_validator
from tests.support.samples import FOUNDATION, OWN_HOME, TARGETS, ZONES, refusals, resolved, spec

MANAGED, KARPENTER = {"kind": "managed"}, {"kind": "karpenter"}
ARCH, MARKET, AWS = "kubernetes.io/arch", "karpenter.sh/capacity-type", "karpenter.k8s.aws/"


def requiring(key, operator, *values, **more):
    return {"karpenter": {"requirements": [{"key": key, "operator": operator, "values": list(values), **more}]}}


def budget(**fields):
    return KARPENTER | {"karpenter": {"disruption": {"budgets": [fields]}}}


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        (MANAGED | {"spotPrice": "0.05"}, "spotPrice: a managed pool pays up to the on-demand price"),
        (MANAGED | {"size": 451}, "size: EKS allows 450"),
        (MANAGED | {"autoscaling": {"enabled": True, "maxSize": 451}}, "autoscaling.maxSize: EKS allows 450"),
        (MANAGED | {"labels": {"a": ""}}, "labels.a: EKS needs"),
        (MANAGED | {"labels": {f"l{n}": "a" for n in range(50)}}, "labels: EKS allows 50"),
        (MANAGED | {"labels": {"eks.amazonaws.com/nodegroup": "a"}}, ".* is reserved for EKS"),
        (MANAGED | {"taints": [{"key": f"example.com/{'a' * 52}", "effect": "NoExecute"}]}, "taints.0.: EKS needs"),
        (MANAGED | {"tags": {"a": "b,c"}}, "tags.a: EKS allows only"),
        (MANAGED | {"targetGroupArns": [f"{TARGETS}/web/1"]}, "targetGroupArns: EKS owns"),
        (MANAGED | {"karpenter": {"weight": 1}}, "karpenter: is for pools of kind karpenter"),
        (KARPENTER | {"size": 3}, "size: Karpenter launches"),
        (KARPENTER | {"autoscaling": {"maxSize": 3}}, "autoscaling: Karpenter launches"),
        (KARPENTER | {"spotPrice": "0.05"}, "spotPrice: a karpenter pool"),
        (KARPENTER | {"keyName": "ops"}, "keyName: an EC2NodeClass has no key pair"),
        (KARPENTER | {"capacityReservation": "open"}, "capacityReservation: .* only a reservation's id"),
        (KARPENTER | {"labels": {"karpenter.sh/nodepool": "a"}}, ".* is reserved for Karpenter"),
        (KARPENTER | {"tags": {"karpenter.sh/nodeclaim": "a"}}, ".* is reserved for Karpenter"),
        (
            KARPENTER | {"imageFamily": "windows2022", "kubelet": {"registryBurst": 9}},
            "kubelet.registryBurst: Karpenter",
        ),
        (KARPENTER | requiring(f"{AWS}colour", "Exists"), ".*key: is restricted"),
        (KARPENTER | requiring("a", "In"), ".*In needs at least one value"),
        (KARPENTER | requiring("a", "Exists", "b"), ".*Exists takes no values"),
        (KARPENTER | requiring(f"{AWS}instance-cpu", "Gt", "2", "4"), ".*Gt needs one value, a whole number"),
        (KARPENTER | requiring("a", "In", "b", minValues=2), ".*minValues is 2"),
        (KARPENTER | requiring(ARCH, "In", "amd64", "arm64"), "karpenter.requirements: a pool has one image"),
        (KARPENTER | requiring("kubernetes.io/os", "In", "windows"), ".* rules out linux"),
        (KARPENTER | requiring("topology.kubernetes.io/zone", "In", "mars-1a"), ".* rule out every zone"),
        (KARPENTER | requiring(MARKET, "In", "spot") | {"capacityType": "on-demand"}, "capacityType: differs"),
        (KARPENTER | {"karpenter": {"limits": {"cpu": "lots"}}}, "karpenter.limits.cpu: must look like a quantity"),
        (KARPENTER | {"karpenter": {"expireAfter": "30d"}}, "karpenter.expireAfter: must look like"),
        (budget(nodes="101%"), ".*nodes: must look like"),
        (budget(nodes=0, schedule="@daily"), ".*schedule and duration go together"),
        (budget(nodes="10%", reasons=["Drifted"]), ".*the budget for Drifted is always 0"),
    ],
)
def test_what_a_kind_cannot_do_is_refused_with_its_cause(body, complaint):
    [only] = refusals(body)
    assert re.match(complaint, only)


def test_a_kind_never_changes_and_a_karpenter_pools_name_suits_kubernetes():
    assert refusals(MANAGED, spec())[0].startswith("kind: cannot change from self-managed")
    assert refusals(KARPENTER, name="Web_1")[0].startswith("name: names a NodePool")


@pytest.mark.parametrize(
    ("kind", "change", "effect"),
    [
        (MANAGED, {"size": 5, "labels": {"a": "b"}, "tags": {"a": "b"}, "ingress": ["::/0:1"]}, "in-place"),
        (MANAGED, {"image": "ami-2", "capacityType": "spot", "maxPods": 9}, "replace"),
        (MANAGED, {"instanceTypes": ["c5.large", "m5.large"]}, "replace"),
        (
            KARPENTER,
            {"karpenter": {"limits": {"cpu": 9}, "weight": 5, "disruption": {"consolidateAfter": "1m"}}},
            "in-place",
        ),
        (KARPENTER, {"karpenter": {"expireAfter": "24h"}}, "new-nodes"),
        (KARPENTER, requiring(f"{AWS}instance-cpu", "Gt", 2), "roll"),
        (KARPENTER, {"capacityType": "spot"}, "roll"),
        (KARPENTER, {"availabilityZones": [ZONES[0]]}, "roll"),
        (KARPENTER, {"instanceTypes": []}, "roll"),
    ],
)
def test_a_changes_effect_depends_on_the_kind(kind, change, effect):
    before = spec(**kind, instanceTypes=["m5.large", "c5.large"], ingress=["::/0:2"])
    after = spec(before, **change)
    assert {found.effect for found in changes_between(before, after)} == {effect}
    if kind is KARPENTER:
        assert (after.config_hash != before.config_hash) == (effect == "roll")
        assert after.with_nodes_of(before).config_hash == before.config_hash


def test_a_managed_groups_launch_template_has_nothing_that_eks_refuses_and_no_label_that_can_change():
    data = launch_data(spec(**MANAGED, labels={"a": "b"}), FOUNDATION)
    assert not {"InstanceType", "IamInstanceProfile"} & set(data)
    assert data == launch_data(spec(**MANAGED), FOUNDATION)


def test_each_part_of_the_karpenter_block_is_kept_until_it_is_named():
    pool = spec(**KARPENTER, karpenter={"limits": {"cpu": 100}, "weight": 5})
    assert spec(pool, karpenter={"weight": 0}).karpenter.wire() == {"limits": {"cpu": "100"}}


def test_the_clusters_default_size_is_not_held_against_a_karpenter_pool():
    assert resolved(KARPENTER, defaults={"size": 3}).spec.size == 0


@pytest.mark.parametrize(
    ("body", "image", "expected"),
    [
        ({}, "ami-1", {ARCH: ["amd64"], MARKET: ["on-demand"], f"{AWS}instance-gpu-count": None}),
        (
            {"instanceTypes": ["m7g.large"]},
            "ami-a",
            {ARCH: ["arm64"], "node.kubernetes.io/instance-type": ["m7g.large"]},
        ),
        (requiring(ARCH, "In", "arm64"), "ami-a", {ARCH: ["arm64"]}),
        ({"image": "ami-a"}, "ami-a", {ARCH: ["arm64"]}),
        (requiring(f"{AWS}instance-family", "In", "g5", "g6"), "ami-9", {ARCH: ["amd64"]}),
        (requiring(MARKET, "In", "spot", "on-demand"), "ami-1", {MARKET: ["spot", "on-demand"]}),
        ({"capacityReservation": "cr-b"}, "ami-1", {MARKET: ["on-demand", "reserved"]}),
    ],
)
def test_karpenter_may_launch_only_what_the_pinned_image_runs_on(body, image, expected):
    pool = resolved(KARPENTER | body).spec
    rules = {rule.key: rule.values for rule in node_requirements(pool)}
    assert (pool.image, {key: rules[key] for key in expected}) == (image, expected)
    assert len(rules) == len(node_requirements(pool))


TUNED = KARPENTER | {"maxPods": 20, "kubelet": {"kubeReserved": {"cpu": "1"}, "podPidsLimit": 99}}


def test_karpenter_is_told_the_kubelet_settings_that_it_knows_and_user_data_has_the_rest():
    classes = {
        name: node_class_spec(spec(**TUNED, imageFamily=name), FOUNDATION)
        for name in ("al2023", "bottlerocket", "ubuntu2404")
    }
    assert [found["amiFamily"] for found in classes.values()] == ["AL2023", "Bottlerocket", "Custom"]
    assert [found["kubelet"] for found in classes.values()] == [
        {"maxPods": 20, "kubeReserved": {"cpu": "1"} | reserved}
        for reserved in ({"memory": "475Mi"}, {}, {"memory": "475Mi", "ephemeral-storage": "1Gi"})
    ]
    [part] = email.message_from_string(classes["al2023"]["userData"]).get_payload()
    assert json.loads(part.get_payload())["spec"] == {"kubelet": {"config": {"podPidsLimit": 99}}}
    assert tomllib.loads(classes["bottlerocket"]["userData"]) == {"settings": {"kubernetes": {"pod-pids-limit": 99}}}
    assert "--register-with-taints=karpenter.sh/unregistered=:NoExecute" in classes["ubuntu2404"]["userData"]


@pytest.mark.parametrize("family", ["al2023", "bottlerocket", "ubuntu2404", "windows2022-full"])
def test_the_node_class_follows_karpenters_own_schema(family):
    validator = crd_validator("karpenter-crds/karpenter.k8s.aws_ec2nodeclasses.yaml")
    fields = {"volumeIops": 4000, "placementGroup": "apart", "capacityReservation": "cr-1", "detailedMonitoring": True}
    node_class = node_class_spec(spec(**KARPENTER, **fields, imageFamily=family, maxPods=9), OWN_HOME)
    assert list(validator.iter_errors(node_class)) == []
    assert not validator.is_valid(node_class | {"keyName": "ops"})


@pytest.mark.parametrize(
    ("rule", "old", "label"),
    [
        (("example.com/team", "In", "shop", "mail"), [], "shop"),
        (("example.com/team", "In", "shop", "mail"), ["shop", "mail", "mail"], "mail"),
        (("example.com/team", "In", "shop"), ["mail"], "shop"),
        (("example.com/team", "Exists"), ["mail"], "mail"),
        (("example.com/team", "NotIn", "mail"), ["mail"], None),
        (("example.com/team", "DoesNotExist"), ["mail"], None),
        (("example.com/tier", "Gt", "4"), ["2"], "5"),
        (("node.kubernetes.io/lifecycle", "In", "normal"), [], "normal"),
        (("node.kubernetes.io/instance-type", "In", "m5.large"), ["m5.large"], None),
        ((f"{AWS}instance-cpu", "Gt", "1"), ["2"], None),
    ],
)
def test_a_claim_gets_a_label_for_each_requirement_on_a_custom_key(rule, old, label):
    labels = required_labels(spec(**KARPENTER | requiring(*rule)), [{rule[0]: value} for value in old])
    assert labels == ({rule[0]: label} if label else {})
