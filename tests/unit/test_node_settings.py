import re
from dataclasses import replace
from pathlib import Path

import pytest

from poolkeeper.domain.plan.plan import EFFECTS, changes_between
from poolkeeper.domain.pool.facts import PodNetwork
from poolkeeper.domain.pool.families import image_parameter
from poolkeeper.domain.pool.kubelet import SPELLINGS
from poolkeeper.domain.pool.node_fields import NodeFields
from poolkeeper.domain.pool.requests import PoolRequest
from poolkeeper.domain.pool.spec import PoolSpec
from poolkeeper.stacks.identity import identity_template
from poolkeeper.stacks.launch import launch_data
from poolkeeper.stacks.pool import pool_template
from tests.support.samples import FOUNDATION, IAM, OWN, OWN_HOME, PLANE, TARGETS, ZONES, refusals, resolved, spec

POLICY = "arn:aws:iam::aws:policy/CloudWatchAgentServerPolicy"
ROLE = f"{IAM}:role/team/mine"
HPC = {"instanceType": "hpc7a.96xlarge", "availabilityZones": [ZONES[0]]}
# For each field: a value, the effect of first setting it, and what the pool needs for that.
SETTINGS = {
    "kubelet": ({"podPidsLimit": 4096}, "roll", {}),
    "maxPods": (20, "roll", {}),
    "preBootstrapCommands": (["true"], "roll", {}),
    "bottlerocketSettings": ({"motd": "hello"}, "roll", {"imageFamily": "bottlerocket"}),
    "volumeIops": (4000, "roll", {}),
    "volumeThroughput": (250, "roll", {}),
    "additionalVolumes": ([{"deviceName": "/dev/xvdf", "size": 10}], "roll", {}),
    "metadataHopLimit": (2, "roll", {}),
    "detailedMonitoring": (True, "roll", {}),
    "placementGroup": ("apart", "roll", {}),
    "capacityReservation": ("none", "roll", {}),
    "efa": (True, "roll", HPC),
    "targetGroupArns": ([f"{TARGETS}/web/1"], "in-place", {}),
    "keyName": ("ops", "roll", {}),
    "nodeRoleArn": (ROLE, "roll", {}),
    "nodePolicyArns": ([POLICY], "roll", {}),
    "ingress": (["10.0.0.0/8:80"], "roll", {}),
    "files": ([{"path": "/etc/a", "content": "a"}], "roll", {}),
}


def effects(before, **change):
    return {found.field: found.effect for found in changes_between(before, spec(before, **change))}


def without_tags(pool):
    return re.sub("v1-[0-9a-f]{16}", "", str(pool_template("name", pool, pool.bounds, OWN_HOME)))


OF_SCALING = ("schedules", "drainOnTermination")


@pytest.mark.parametrize("name", [f.alias for f in NodeFields.model_fields.values() if f.alias not in OF_SCALING])
def test_a_setting_is_applied_kept_read_back_and_removed(name):
    value, effect, needs = SETTINGS[name]
    before = spec(**needs)
    after = spec(before, **{name: value})
    assert effects(before, **{name: value}) == {name: effect} | ({"reserved": "roll"} if name == "maxPods" else {})
    assert (before.config_hash != after.config_hash) == (effect == "roll")
    assert without_tags(before) != without_tags(after)
    assert after.with_nodes_of(before) == (before if effect == "roll" else after)
    assert spec(after, **{name: None}) == after == PoolSpec.model_validate(after.wire())
    as_read = {
        key: value for key, value in after.wire().items() if key in {f.alias for f in PoolRequest.model_fields.values()}
    }
    assert spec(after, **as_read) == after
    assert name not in spec(after, **{name: type(value)()}).wire()


def test_the_manual_has_every_setting():
    manual = (Path(__file__).parents[2] / "docs/reference/pools.md").read_text()
    karpenters = [name.partition(".")[2] for name in EFFECTS if "." in name]
    assert [name for name in (*SETTINGS, *SPELLINGS, *karpenters) if f"`{name}`" not in manual] == []


@pytest.mark.parametrize(
    ("wanted", "path"),
    [
        ("al2023 arm64 nvidia", "eks/optimized-ami/1.34/amazon-linux-2023/arm64/nvidia/recommended/image_id"),
        ("bottlerocket x86_64 neuron", "bottlerocket/aws-k8s-1.34/x86_64/latest/image_id"),
        ("bottlerocket-fips arm64 nvidia", "bottlerocket/aws-k8s-1.34-nvidia-fips/arm64/latest/image_id"),
        ("ubuntu2604 x86_64 standard", "canonical/ubuntu/eks/26.04/1.34/stable/current/amd64/hvm/ebs-gp3/ami-id"),
        ("ubuntu2404 arm64 nvidia", "canonical/ubuntu/eks/24.04/1.34/stable/current/arm64/hvm/ebs-gp3/ami-id"),
        (
            "ubuntu2204-pro x86_64 standard",
            "canonical/ubuntu/eks-pro/22.04/1.34/stable/current/amd64/hvm/ebs-gp2/ami-id",
        ),
        (
            "windows2022 x86_64 standard",
            "ami-windows-latest/Windows_Server-2022-English-Core-EKS_Optimized-1.34/image_id",
        ),
        (
            "windows2019-full x86_64 standard",
            "ami-windows-latest/Windows_Server-2019-English-Full-EKS_Optimized-1.34/image_id",
        ),
    ],
)
def test_each_familys_image_is_looked_up_where_its_maker_publishes_it(wanted, path):
    family, *hardware = wanted.split()
    assert image_parameter(family, "1.34", *hardware) == f"/aws/service/{path}"


def test_another_family_gets_its_own_image_and_a_custom_image_is_taken_at_its_word():
    assert effects(spec(), imageFamily="ubuntu2404") == {"image": "roll", "imageFamily": "roll"}
    custom = spec(image="ami-e")
    assert spec(custom, image="ami-e", imageFamily="bottlerocket").config_hash != custom.config_hash
    defaults = {"image": "ami-2", "images": [{"image": "ami-2"}]}
    assert (
        resolved({"size": 1, "instanceType": "m5.large", "imageFamily": "bottlerocket"}, defaults=defaults).spec.image
        == "ami-b"
    )


BOTTLEROCKET, UBUNTU, WINDOWS = ({"imageFamily": name} for name in ("bottlerocket", "ubuntu2404", "windows2022"))


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ({"imageFamily": "AmazonLinux2"}, "imageFamily: Amazon Linux 2 has had no EKS images"),
        ({"image": "ami-a12"}, "image: .* Use imageFamily al2023"),
        ({"image": "ami-b"}, "image: .* is bottlerocket, so it would not read the user data of al2023"),
        (WINDOWS | {"image": "ami-e"}, "image: .* is Linux"),
        (WINDOWS | {"instanceType": "inf2.xlarge", "image": "ami-d"}, "imageFamily: Windows runs on neither"),
        (WINDOWS | {"kubelet": {"cpuCFSQuota": False}}, "kubelet.cpuCFSQuota: windows images have no way"),
        (UBUNTU | {"instanceType": "m5d.large", "useInstanceStore": True}, "useInstanceStore: .* builds no RAID"),
        (
            UBUNTU | {"preBootstrapCommands": ["a && /etc/eks/bootstrap.sh x"]},
            "preBootstrapCommands.0.: Poolkeeper calls",
        ),
        ({"preBootstrapCommands": ["/etc/eks/bootstrap.sh x"]}, "preBootstrapCommands.0.: AL2023 has no"),
        ({"preBootstrapCommands": ["x" * 9000] * 2}, "preBootstrapCommands: .* bytes of user data; EC2 allows 16 KiB"),
        (BOTTLEROCKET | {"preBootstrapCommands": ["true"]}, "preBootstrapCommands: Bottlerocket has no shell"),
        (BOTTLEROCKET | {"files": [{"path": "/a", "content": ""}]}, "files: .* read-only"),
        (BOTTLEROCKET | {"kubelet": {"featureGates": {"Ab": True}}}, "kubelet.featureGates: bottlerocket images"),
        (BOTTLEROCKET | {"bottlerocketSettings": {"kubernetes": {"max-pods": 9}}}, ".*max-pods: is set from maxPods"),
        (BOTTLEROCKET | {"bottlerocketSettings": {"kubernetes": 1}}, ".*kubernetes: must be an object"),
        (BOTTLEROCKET | {"bottlerocketSettings": {"motd": None}}, "bottlerocketSettings: TOML has no null"),
        (BOTTLEROCKET | {"volumeSize": 10}, "volumeSize: 10 GiB is smaller than the image's 20 GiB"),
        (
            BOTTLEROCKET | {"additionalVolumes": [{"deviceName": "/dev/sdb", "size": 1}]},
            "additionalVolumes: .* is taken",
        ),
        ({"bottlerocketSettings": {"motd": "a"}}, "bottlerocketSettings: only Bottlerocket"),
        ({"kubelet": {"evictionSoft": {"memory.available": "5%"}}}, "kubelet: .* must name the same signals"),
        ({"kubelet": {"imageGCHighThresholdPercent": 70}}, r"kubelet: imageGCLowThresholdPercent \(80\) must be below"),
        ({"kubelet": {"shutdownGracePeriod": "1m", "shutdownGracePeriodCriticalPods": "61s"}}, "kubelet: .* longer"),
        ({"kubelet": {"clusterDNS": ["fe80::1%$(id)"]}}, "kubelet.clusterDNS.0.: must be an IP address"),
        ({"kubelet": {"kubeReserved": {"cpu": "1 --x"}}}, "kubelet.kubeReserved.cpu: must look like"),
        ({"kubelet": {"kubeReserve": {}}}, "kubelet.kubeReserve: .* the nearest is kubeReserved"),
        ({"volumeType": "gp2", "volumeIops": 3000}, "volumeIops: a gp2 volume takes no IOPS"),
        ({"volumeIops": 25001}, "volumeIops: a gp3 volume of 50 GiB takes 3000 to 25000"),
        ({"volumeThroughput": 751}, "volumeThroughput: a gp3 volume with 3000 IOPS takes 125 to 750"),
        ({"additionalVolumes": [{"deviceName": "/dev/xvdf", "size": 9, "type": "st1"}]}, ".* at least 125 GiB"),
        ({"keyName": "lost"}, "keyName: the key pair lost does not exist"),
        ({"keyName": "{{resolve:ssm:a}}"}, "keyName: must look like"),
        ({"placementGroup": "near"}, "placementGroup: .* one zone"),
        ({"placementGroup": "lost"}, "placementGroup: lost does not exist"),
        ({"capacityReservation": "cr-1"}, "capacityReservation: cr-1 is for m5.large in eu-west-1a"),
        ({"capacityReservation": "cr-e"}, "capacityReservation: cr-e is expired"),
        ({"capacityReservation": "cr-b"}, "capacityReservation: cr-b is a Capacity Block"),
        ({"capacityReservation": "open", "capacityType": "spot"}, "capacityReservation: holds on-demand"),
        ({"efa": True, "subnetId": "subnet-a1"}, "efa: m5.large has no EFA"),
        ({"efa": True, "instanceType": "hpc7a.96xlarge"}, "efa: EFA needs all nodes in one zone"),
        (HPC | {"efa": True, "privateNetworking": False}, "efa: EC2 gives no public address"),
        ({"targetGroupArns": [f"{TARGETS}/pods/1"]}, "targetGroupArns: .* of type ip"),
        ({"targetGroupArns": [f"{TARGETS}/far/1"]}, "targetGroupArns: .* is in vpc-2"),
        ({"nodeRoleArn": f"{IAM}:role/mine"}, "nodeRoleArn: .* not in the deployment's AllowedNodeRoles"),
        ({"nodeRoleArn": f"{IAM}:role/team/lost"}, "nodeRoleArn: .* does not exist"),
        ({"nodeRoleArn": f"{IAM}:role/team/unmapped"}, "nodeRoleArn: .* create-access-entry .* --type EC2_LINUX"),
        ({"nodeRoleArn": f"{IAM}:role/team/bare"}, "nodeRoleArn: is in no instance profile of its own"),
        (WINDOWS | {"nodeRoleArn": ROLE}, "nodeRoleArn: .* these nodes need EC2_WINDOWS"),
        ({"nodeRoleArn": ROLE, "nodePolicyArns": [POLICY]}, "nodePolicyArns: Poolkeeper does not change"),
        ({"nodePolicyArns": ["arn:aws:iam::aws:policy/AdministratorAccess"]}, ".* AllowedNodePolicies"),
        ({"ingress": ["icmp:10.0.0.0/8:1"]}, "ingress.0.: .* must look like"),
        ({"ingress": ["10.0.0.0/8:80,"]}, "ingress.0.: '' must look like"),
        ({"ingress": ["10.0.0.0/33:80"]}, "ingress.0.: 10.0.0.0/33 is not an IPv4 or IPv6 range"),
        ({"ingress": ["10.0.0.0/8:90-80"]}, "ingress.0.: .* must rise"),
        ({"ingress": ["10.0.0.0/8:65536"]}, "ingress.0.: .* end at 65535"),
        ({"ingress": [",".join(f"10.0.0.0/8:{port}" for port in range(51))]}, "ingress: has 51 rules"),
    ],
)
def test_what_cannot_work_is_refused_with_its_cause(body, complaint):
    [only] = refusals(body)
    assert re.match(complaint, only)


def test_windows_is_neither_for_ipv6_clusters_nor_for_a_linux_pools_pods():
    assert "IPv6" in refusals(WINDOWS, control_plane=replace(PLANE, ipv6=True))[0]
    assert "cannot move between Linux and Windows" in refusals(WINDOWS, spec())[0]


def test_no_allow_list_opens_another_pools_role():
    [only] = refusals({"nodeRoleArn": f"{IAM}:role/poolkeeper-clusters/poolkeeper-demo-pay"}, allowed_roles=("*",))
    assert "belongs to one of Poolkeeper's stacks" in only


def test_the_launch_template_says_it_all_in_ec2s_words():
    volume = {"deviceName": "/dev/xvdf", "size": 10, "type": "io2"}
    pool = spec(
        **BOTTLEROCKET,
        volumeIops=4000,
        additionalVolumes=[volume],
        subnetId="subnet-a1",
        capacityReservation="cr-1",
        nodeRoleArn=ROLE,
    )
    data, common = launch_data(pool, FOUNDATION), {"DeleteOnTermination": True, "Encrypted": True}
    assert {device["DeviceName"]: device["Ebs"] for device in data["BlockDeviceMappings"]} == {
        "/dev/xvda": {"VolumeSize": 4, "VolumeType": "gp3", **common},
        "/dev/xvdb": {"VolumeSize": 50, "VolumeType": "gp3", "Iops": 4000, **common},
        "/dev/xvdf": {"VolumeSize": 10, "VolumeType": "io2", "Iops": 500, **common},
    }
    assert data["CapacityReservationSpecification"] == {"CapacityReservationTarget": {"CapacityReservationId": "cr-1"}}
    assert data["IamInstanceProfile"] == {"Arn": f"{IAM}:instance-profile/mine"}
    assert identity_template(pool, FOUNDATION) is None


def test_efa_uses_every_card_and_a_group_that_is_open_to_itself():
    pool = spec(**HPC, efa=True)
    data, groups = launch_data(pool, OWN_HOME), [PLANE.security_group_id, OWN["SecurityGroupId"]]
    assert "SecurityGroupIds" not in data
    cards = [(card["NetworkCardIndex"], card["DeviceIndex"], card["Groups"]) for card in data["NetworkInterfaces"]]
    assert cards == [(0, 0, groups), (1, 1, groups)]
    assert set(identity_template(pool, FOUNDATION)["Resources"]) == {"SecurityGroup", "EfaIngress", "EfaEgress"}


def test_ingress_rules_get_one_spelling_and_change_in_place():
    pool = spec(ingress=["udp:2001:DB8::1/32:53-53, 10.1.2.3/8:80-90", "tcp:10.0.0.0/8:80-90"])
    assert pool.ingress == ["tcp:10.0.0.0/8:80-90", "udp:2001:db8::/32:53"]
    assert identity_template(pool, FOUNDATION)["Resources"]["SecurityGroup"]["Properties"]["SecurityGroupIngress"] == [
        {"IpProtocol": "tcp", "FromPort": 80, "ToPort": 90, "CidrIp": "10.0.0.0/8"},
        {"IpProtocol": "udp", "FromPort": 53, "ToPort": 53, "CidrIpv6": "2001:db8::/32"},
    ]
    for rules in (["::/0:443"], []):
        assert effects(pool, ingress=rules) == {"ingress": "in-place"}
        assert launch_data(spec(pool, ingress=rules), OWN_HOME) == launch_data(pool, OWN_HOME)


def test_a_pools_own_role_changes_in_place_and_outlives_a_rollback():
    pool = spec(nodePolicyArns=[POLICY])
    assert POLICY in identity_template(pool, FOUNDATION)["Resources"]["NodeRole"]["Properties"]["ManagedPolicyArns"]
    assert effects(pool, nodePolicyArns=[]) == {"nodePolicyArns": "in-place"}
    assert identity_template(spec(), FOUNDATION) is None
    assert set(identity_template(spec(), OWN_HOME)["Outputs"]) == set(OWN)
    assert (
        identity_template(spec(**WINDOWS), FOUNDATION)["Resources"]["NodeEntry"]["Properties"]["Type"] == "EC2_WINDOWS"
    )


def test_old_nodes_keep_their_rights_and_efa_rules_while_the_pool_moves_on():
    before = spec(**HPC, efa=True, nodePolicyArns=[POLICY])
    deployed = identity_template(before, FOUNDATION)
    assert (
        identity_template(spec(before, efa=False, nodeRoleArn=ROLE, nodePolicyArns=[]), OWN_HOME, deployed) == deployed
    )
    assert POLICY not in str(identity_template(spec(before, nodePolicyArns=[]), OWN_HOME, deployed))


def test_a_managed_pool_is_warned_against_sharing_its_users_role():
    [warning] = created(None, kind="managed", instanceType="m5.large", nodeRoleArn=ROLE).warnings
    assert warning.code == "RoleMayBeUnmapped"


def created(network, **body):
    return resolved({"size": 1, **body}, pod_network=lambda: network)


@pytest.mark.parametrize(
    ("network", "types", "limit"),
    [
        (None, ["t3.medium"], None),
        (PodNetwork(), ["t3.medium"], None),
        (PodNetwork(custom_networking=True), ["t3.medium"], 12),
        (PodNetwork(custom_networking=True), ["c5.9xlarge", "t3.medium"], 12),
        (PodNetwork(prefix_delegation=True), ["t3.medium"], 110),
        (PodNetwork(prefix_delegation=True), ["c5.9xlarge"], 250),
        (PodNetwork(prefix_delegation=True), ["t3.medium", "m4.large"], 20),
    ],
)
def test_max_pods_is_what_the_cni_can_address_on_every_type(network, types, limit):
    assert created(network, instanceTypes=types).spec.pod_limit == limit


def test_max_pods_beyond_the_addresses_is_applied_with_a_warning():
    result = created(PodNetwork(), instanceType="t3.medium", maxPods=18)
    [warning] = result.warnings
    assert (result.spec.pod_limit, "17 pods on t3.medium" in warning.message) == (18, True)
    assert created(PodNetwork(), instanceType="t3.medium", maxPods=17).warnings == []


def test_a_change_of_the_cnis_mode_rolls_nothing_until_max_pods_is_named():
    pool, custom = spec(instanceType="t3.medium"), {"pod_network": lambda: PodNetwork(custom_networking=True)}
    assert resolved({"tags": {"a": "b"}}, pool, **custom).spec.config_hash == pool.config_hash
    [change] = changes_between(pool, resolved({"maxPods": 0}, pool, **custom).spec)
    assert (change.field, change.after, change.effect) == ("maxPods", 12, "roll")


def test_only_a_self_managed_pool_has_the_hook_unasked_and_a_refusal_is_kept():
    assert [spec(kind=kind).has_termination_hook for kind in ("self-managed", "managed")] == [True, False]
    assert spec(kind="managed", drainOnTermination=True).has_termination_hook
    assert not spec().model_copy(update={"adopted": True}).has_termination_hook
    without = spec(drainOnTermination=False)
    assert not without.has_termination_hook and not spec(without, tags={"team": "shop"}).has_termination_hook
    assert effects(spec(), drainOnTermination=False) == {"drainOnTermination": "in-place"}
