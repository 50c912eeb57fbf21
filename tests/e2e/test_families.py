"""Nodes of every image family: how they join, and their logs, from the API to the archive that the command writes."""

import json
import subprocess
import sys
import tarfile

import pytest

from tests.support.box import POOLS
from tests.support.waiting import until

TAINT = {"key": "dedicated", "value": "shop", "effect": "NoSchedule"}
SMALL = {"size": 1, "instanceType": "m5.large"}
COMMON = SMALL | {
    "labels": {"example.com/team": "shop"},
    "taints": [TAINT],
    "kubelet": {"kubeReserved": {"cpu": "500m"}, "evictionHard": {"memory.available": "5%"}},
    "maxPods": 9,
}
COMMANDS = {"preBootstrapCommands": ["echo 'ready'"]}
FAMILIES = {
    "web": COMMANDS | {"imageFamily": "al2023", "instanceType": "g5.xlarge", "size": 2},
    "br": {
        "imageFamily": "bottlerocket",
        "instanceType": "m6gd.large",
        "useInstanceStore": True,
        "bottlerocketSettings": {"motd": "hi"},
    },
    "ubuntu": COMMANDS | {"imageFamily": "ubuntu2404"},
    "win": COMMANDS | {"imageFamily": "windows2022"},
}


@pytest.fixture(scope="module")
def box(shared_box):
    """It has a pool of each family."""
    try:
        shared_box.do("POST", POOLS, {"nodePools": {name: COMMON | own for name, own in FAMILIES.items()}})
        yield shared_box
    finally:
        shared_box.reset()


def download(box, path, *words):
    command = [sys.executable, "-m", "poolkeeper_client", *words, "--out", str(path), "-o", "json"]
    ran = subprocess.run(command, env=box.environment, capture_output=True, text=True, timeout=300)
    assert path.exists(), ran.stderr
    with tarfile.open(path) as archive:
        files = {member.name: archive.extractfile(member).read().decode() for member in archive}
    return ran.returncode, json.loads(ran.stdout)["nodes"], files


def test_nodes_of_every_family_join_with_their_labels_taints_and_settings(box):
    nodes = {name: box.kube.nodes(name)[0] for name in FAMILIES}
    for node in nodes.values():
        assert node["metadata"]["labels"]["example.com/team"] == "shop"
        assert TAINT in node["spec"]["taints"]
        assert node["status"]["capacity"]["pods"] == "9"
    assert nodes["web"]["status"]["capacity"]["nvidia.com/gpu"] == "1"
    assert nodes["br"]["metadata"]["labels"]["kubernetes.io/arch"] == "arm64"
    assert nodes["win"]["metadata"]["labels"]["kubernetes.io/os"] == "windows"


def test_every_node_gets_a_folder_though_one_fails_and_one_never_joined(box, tmp_path, request):
    stuck = box.start("POST", POOLS, SMALL | {"name": "stuck", "image": box.image("never-joins")})
    request.addfinalizer(lambda: box.api("POST", f"{stuck}/cancel"))
    [absent] = until(lambda: box.api("GET", f"{POOLS}/stuck/nodes")[1].get("nodes"), "the instance")
    until(
        lambda: box.aws("ec2").get_console_output(InstanceId=absent["instanceId"]).get("Output", "").count("\n") > 1,
        "its boot",
    )
    good, bad = box.get(f"{POOLS}/web/nodes")["nodes"]
    [br], [win] = (box.get(f"{POOLS}/{name}/nodes")["nodes"] for name in ("br", "win"))
    box.fault("command-failure", instanceId=bad["instanceId"])

    code, report, files = download(box, tmp_path / "all.tar.gz", "cluster", "logs", "demo")

    failed = [each for each in report if each["status"] == "FAILED"]
    assert (code, [each.get("instanceId") for each in failed]) == (1, [bad["instanceId"]]), failed
    for name in ("kubelet", "containerd", "cni-ipamd", "kernel", "bootstrap"):
        assert good["instanceId"] in files[f"web/{good['name']}/{name}.log"]
    assert "No space left" in files[f"web/{bad['name']}/error.txt"]
    assert "Successfully registered" in files[f"web/{bad['name']}/console.log"]
    assert "Failed to start kubelet" in files[f"stuck/{absent['instanceId']}/console.log"]
    assert br["instanceId"] in files[f"br/{br['name']}/bottlerocket-logs/journalctl.log"]
    assert win["instanceId"] in files[f"win/{win['name']}/kubelet.log"]
    assert (tmp_path / "all.tar.gz").stat().st_mode & 0o077 == 0

    code, _, files = download(box, tmp_path / "one.tar.gz", "pool", "logs", "demo", "web", "--node", good["name"])
    assert (code, {name.rpartition("/")[0] for name in files}) == (0, {f"web/{good['name']}"})
    status, problem = box.api("POST", f"{POOLS}/web/logs", {"nodes": [good["providerId"], br["instanceId"]]})
    assert (status, len(problem["violations"])) == (422, 1)
    status, started = box.api("POST", f"{POOLS}/web/logs", {})
    assert (status, started["status"], started["total"]) == (202, "RUNNING", 2)
    assert box.api("GET", f"{POOLS}/br/logs/{started['id']}")[0] == 404
