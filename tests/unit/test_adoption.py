import base64
import gzip
from dataclasses import replace

import pytest

from poolkeeper.domain.adoption.derivation import Boot, derive, family_of, read_boot
from poolkeeper.domain.adoption.groups import Disk, LaunchSettings
from poolkeeper.domain.inventory.nodes import Group
from poolkeeper.domain.plan.plan import changes_between
from poolkeeper.stacks.launch import user_data
from tests.support.samples import FOUNDATION, FakeCatalog, refusals, resolved, spec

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
ENCODED = (
    b"--x\r\nContent-Transfer-Encoding: base64\r\nContent-Type: text/x-shellscript\r\n\r\n"
    + base64.encodebytes(SCRIPT)
    + b"\r\n--x--"
)
TAINT = {"key": "a", "value": "b", "effect": "NoSchedule"}
GROUP = Group("old", 1, 5, 3, subnet_ids=frozenset({"subnet-a1"}), tags={"eks:cluster-name": "demo", "a": "b"})
LAUNCHING = LaunchSettings("ami-a12", ("m5.large",), tokens_required=True)


@pytest.mark.parametrize("text", [gzip.compress(CLOUD_CONFIG), SCRIPT, TOML, ENCODED], ids=range(4))
def test_labels_taints_and_max_pods_are_found_in_other_tools_user_data(text):
    boot = read_boot(text)
    assert (boot.labels, boot.taints, boot.max_pods) == ({"team": "shop"}, ["a=b:NoSchedule"], 20)


@pytest.mark.parametrize("family", ["al2023", "bottlerocket", "ubuntu2404", "windows2022"])
def test_a_released_pool_would_be_adopted_as_what_it_was(family):
    pool = spec(imageFamily=family, labels={"team": "shop"}, taints=[TAINT], maxPods=20)
    image = FakeCatalog().image(pool.image)
    body = derive(GROUP, None, LAUNCHING, read_boot(user_data(pool, FOUNDATION)), image, family_of(image)).body
    assert [body[name] for name in ("imageFamily", "labels", "taints", "maxPods")] == [family, pool.labels, [TAINT], 20]


def test_what_a_pool_cannot_say_is_named():
    boot = Boot(
        labels={"node-role.kubernetes.io/web": "", "${EXTRA}": "", "ok": "1"}, taints=["$TAINTS"], says_more=True
    )
    launching = replace(LAUNCHING, on_demand_percent=50, classic_balancers=("front",), tokens_required=False)
    derived = derive(GROUP, None, launching, boot, FakeCatalog().image("ami-1"), "al2023")
    assert (derived.body["labels"], derived.body["tags"], derived.body["capacityType"]) == (
        {"ok": "1"},
        {"a": "b"},
        "on-demand",
    )
    words = ("node-role", "labels that", "taints that", "scripts", "mix of spot", "front", "IMDSv1")
    assert [word in what for word, what in zip(words, derived.left_out, strict=True)] == [True] * 7


def test_an_adopted_group_is_resized_where_it_is_and_left_for_any_other_change():
    launching = replace(LAUNCHING, disks={"/dev/xvda": Disk(80, "gp3", 3000, 125)})
    image = FakeCatalog().image("ami-a12")
    body = derive(GROUP, None, launching, Boot(), image, family_of(image)).body
    pool = resolved(body, adopted=True).spec
    assert (pool.image_family, pool.bounds, pool.volume_size, pool.volume_iops) == ("al2", (1, 5), 80, None)
    assert "Use imageFamily al2023" in refusals(body)[0]

    def effects(**change):
        return {found.field: found.effect for found in changes_between(pool, spec(pool, **change))}

    assert effects(**body) == {}
    assert effects(size=4, labels={"a": "b"}) == {"size": "in-place", "labels": "replace"}
    assert effects(**body | {"imageFamily": "al2023"}) == {"image": "replace", "imageFamily": "replace"}
