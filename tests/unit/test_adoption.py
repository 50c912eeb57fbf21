import base64
import gzip
from dataclasses import replace

import pytest

from poolkeeper.domain.adoption.boot import Boot, read_boot
from poolkeeper.domain.adoption.derivation import derive, family_of
from poolkeeper.domain.adoption.first_roll import not_carried_over
from poolkeeper.domain.adoption.groups import Disk, LaunchSettings
from poolkeeper.domain.inventory.nodes import Group
from poolkeeper.domain.plan.plan import changes_between
from poolkeeper.stacks.launch import user_data
from tests.support.samples import FOUNDATION, IAM, PLANE, FakeCatalog, refusals, resolved, spec

CLOUD_CONFIG = b"""#cloud-config
write_files:
- content: |-
    NODE_LABELS=team=shop
    MAX_PODS=20
    NODE_TAINTS=a=b:NoSchedule
  path: /etc/eksctl/kubelet.env
"""
FLAGS = b"--node-labels=team=shop --register-with-taints=a=b:NoSchedule --max-pods=20"
SCRIPT = b"/etc/eks/bootstrap.sh demo --kubelet-extra-args '%s'" % FLAGS
TOML = b'[settings.kubernetes]\nmax-pods = 20\nnode-labels = {team = "shop"}\nnode-taints = {a = "b:NoSchedule"}'
NODE_CONFIG = b"""apiVersion: node.eks.aws/v1alpha1
kind: NodeConfig
spec:
  kubelet:
    config:
      maxPods: 20
      registerWithTaints: [{key: a, value: b, effect: NoSchedule}]
    flags:
      - >-
        --node-labels=team=shop
"""
TAINT = {"key": "a", "value": "b", "effect": "NoSchedule"}
GROUP = Group("old", 1, 5, 3, subnet_ids=frozenset({"subnet-a1"}), tags={"eks:cluster-name": "demo", "a": "b"})
LAUNCHING = LaunchSettings("ami-a12", ("m5.large",), tokens_required=True)


def mime(*parts):
    head = b"Content-Type: multipart/mixed; boundary=x\r\n\r\n"
    part = b"--x\r\nContent-Transfer-Encoding: base64\r\nContent-Type: text/plain\r\n\r\n%s\r\n"
    return head + b"".join(part % base64.encodebytes(body) for body in parts) + b"--x--"


def derived_from(text, launching=LAUNCHING, family="al2023"):
    return derive(GROUP, None, launching, read_boot(text), FakeCatalog().image("ami-1"), family, PLANE.dns_address)


FORMATS = [gzip.compress(CLOUD_CONFIG), SCRIPT, TOML, NODE_CONFIG, mime(SCRIPT), mime(gzip.compress(NODE_CONFIG))]
SAVED = [
    b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n")
    for text in (CLOUD_CONFIG, TOML, NODE_CONFIG, mime(SCRIPT).replace(b"\r", b""))
]


@pytest.mark.parametrize("text", FORMATS + SAVED, ids=range(10))
def test_labels_taints_and_max_pods_are_found_in_other_tools_user_data(text):
    derived = derived_from(text)
    assert [derived.body[name] for name in ("labels", "taints", "maxPods")] == [{"team": "shop"}, [TAINT], 20]
    assert derived.left_out == []


@pytest.mark.parametrize(
    ("text", "word"),
    [
        (b"#!/bin/bash\nyum install -y agent\n" + SCRIPT, "scripts"),
        (SCRIPT + b" && touch /ready", "scripts"),
        (mime(NODE_CONFIG, b"#!/bin/sh\nsysctl -w a=1"), "scripts"),
        (CLOUD_CONFIG + b"packages: [nfs-utils]", "scripts"),
        (NODE_CONFIG + b"  containerd: {config: x}", "containerd"),
        (NODE_CONFIG + b"      - --v=4", "--v"),
        (NODE_CONFIG.replace(b"maxPods: 20", b"memorySwap: {}"), "memorySwap"),
        (NODE_CONFIG.replace(b"maxPods: 20", b"imageGCLowThresholdPercent: 90"), "imageGCLow"),
        (TOML + b"\n[settings.kernel]\nlockdown = 'none'", "kernel"),
        (NODE_CONFIG + b"\t: {", "could not be read"),
    ],
    ids=range(10),
)
def test_whatever_else_user_data_does_is_named_and_never_copied(text, word):
    derived = derived_from(text)
    [loss] = derived.left_out
    assert word in loss.what and "preBootstrapCommands" not in derived.body


def test_the_kubelets_settings_are_carried_over():
    text = NODE_CONFIG.replace(b"maxPods: 20", b"podPidsLimit: 99\n      clusterDNS: [10.100.0.10]")
    assert derived_from(text).body["kubelet"] == {"podPidsLimit": 99}


def test_a_first_roll_must_keep_replace_or_give_up_all_that_the_group_has():
    role = f"{IAM}:role/team/mine"
    launching = replace(LAUNCHING, role=role, security_groups=("sg-1",))
    derived = derived_from(mime(NODE_CONFIG, b"#!/bin/sh\nsysctl -w a=1"), launching)
    pool = resolved(derived.body, adopted=True).spec

    def lost(before, **asked):
        after = spec(before, image="ami-2", **asked)
        return [loss.what for loss in not_carried_over(derived, before, after, asked)]

    assert (pool.node_role_arn, pool.security_groups) == (role, ["sg-1"])
    assert lost(pool) == lost(pool, preBootstrapCommands=[]) == ["the scripts and files in its user data"]
    assert lost(pool, preBootstrapCommands=["sysctl -w a=1"], securityGroups=[]) == []
    # An earlier release read less of the group.
    earlier = pool.model_copy(update={"node_role_arn": None, "security_groups": [], "taints": []})
    expected = [f"its role ({role})", "its securityGroups (sg-1)", "its taints (a=b:NoSchedule)"]
    assert lost(earlier, preBootstrapCommands=["true"]) == expected


@pytest.mark.parametrize("family", ["al2023", "bottlerocket", "ubuntu2404", "windows2022"])
def test_a_released_pool_would_be_adopted_as_what_it_was(family):
    pool = spec(imageFamily=family, labels={"team": "shop"}, taints=[TAINT], maxPods=20)
    image = FakeCatalog().image(pool.image)
    body = derive(
        GROUP, None, LAUNCHING, read_boot(user_data(pool, FOUNDATION)), image, family_of(image), PLANE.dns_address
    ).body
    assert [body[name] for name in ("imageFamily", "labels", "taints", "maxPods")] == [family, pool.labels, [TAINT], 20]


def test_what_a_pool_cannot_say_is_named():
    flags = b"--node-labels=node-role.kubernetes.io/web=,${EXTRA},ok=1 --register-with-taints=$TAINTS"
    launching = replace(LAUNCHING, on_demand_percent=50, tokens_required=False)
    derived = derived_from(SCRIPT.replace(FLAGS, flags), launching)
    assert [derived.body[name] for name in ("labels", "tags", "capacityType")] == [{"ok": "1"}, {"a": "b"}, "on-demand"]
    words = ("node-role", "labels that", "taints that", "mix of spot", "IMDSv1")
    assert [word in loss.what for word, loss in zip(words, derived.left_out, strict=True)] == [True] * 5


def test_an_adopted_group_is_resized_where_it_is_and_left_for_any_other_change():
    launching = replace(LAUNCHING, disks={"/dev/xvda": Disk(80, "gp3", 3000, 125)})
    image = FakeCatalog().image("ami-a12")
    body = derive(GROUP, None, launching, Boot(), image, family_of(image), PLANE.dns_address).body
    pool = resolved(body, adopted=True).spec
    assert (pool.image_family, pool.bounds, pool.volume_size, pool.volume_iops) == ("al2", (1, 5), 80, None)
    assert "Use imageFamily al2023" in refusals(body)[0]

    def effects(**change):
        return {found.field: found.effect for found in changes_between(pool, spec(pool, **change))}

    assert effects(**body) == {}
    assert effects(size=4, labels={"a": "b"}) == {"size": "in-place", "labels": "replace"}
    assert effects(**body | {"imageFamily": "al2023"}) == {"image": "replace", "imageFamily": "replace"}


LINUX = b"""#!/bin/bash
set -e
B64_CLUSTER_CA=Y2E=
API_SERVER_URL=https://example.invalid
/etc/eks/bootstrap.sh demo --b64-cluster-ca $B64_CLUSTER_CA --apiserver-endpoint $API_SERVER_URL \\
  --ip-family ipv4 --service-ipv4-cidr 10.100.0.0/16
"""
WINDOWS = rb"""<powershell>
[string]$EKSBootstrapScriptFile = "$env:ProgramFiles\Amazon\EKS\Start-EKSBootstrap.ps1"
& $EKSBootstrapScriptFile -EKSClusterName demo -Base64ClusterCA Y2E= 3>&1 4>&1 5>&1 6>&1
$LastError = if ($?) { 0 } else { $Error[0].Exception.HResult }
</powershell>
"""


def lost(derived, **asked):
    before = resolved(derived.body, adopted=True).spec
    return [loss.what for loss in not_carried_over(derived, before, spec(before, image="ami-2", **asked), asked)]


@pytest.mark.parametrize("text", [LINUX, WINDOWS], ids=["linux", "windows"])
def test_user_data_that_only_joins_as_the_terraform_module_does_loses_nothing(text):
    assert derived_from(text).left_out == []


def test_a_new_label_does_not_stand_for_taints_that_could_not_be_read():
    text = b'#!/bin/bash\nARGS="--register-with-taints=gpu=1:NoSchedule"\n'
    derived = derived_from(text + b'/etc/eks/bootstrap.sh demo --kubelet-extra-args "$ARGS"')
    assert lost(derived)
    assert lost(derived, labels={"team": "shop"})


def test_a_mix_of_spot_and_on_demand_can_only_be_given_up():
    [loss] = derived_from(b"", replace(LAUNCHING, on_demand_percent=50)).left_out
    assert loss.fields == ()


def test_a_pod_limit_that_is_worked_out_at_boot_is_named():
    text = b'#!/bin/bash\nMAX=20\n/etc/eks/bootstrap.sh demo --kubelet-extra-args "--max-pods=$MAX"'
    derived = derived_from(text)
    assert (lost(derived), lost(derived, maxPods=20)) == (["the pod limit that its user data works out at boot"], [])
