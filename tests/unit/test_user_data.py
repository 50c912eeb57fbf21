import base64
import email
import json
import re
import shlex
import subprocess
import tomllib
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from poolkeeper.domain.pool.kubelet import SPELLINGS, Kubelet
from poolkeeper.stacks.boot.al2023 import node_config
from poolkeeper.stacks.boot.shell import HEAD, preparation
from poolkeeper.stacks.launch import user_data
from tests.support.crds import crd_validator
from tests.support.samples import FOUNDATION, PLANE, resolved, spec

COMMON = {
    "labels": {"example.com/team": "shop"},
    "taints": [{"key": "a", "value": "b", "effect": "NoSchedule"}, {"key": "a", "effect": "NoExecute"}],
    "maxPods": 20,
    "kubelet": {"kubeReserved": {"cpu": "250m", "memory": "1Gi"}, "evictionHard": {"memory.available": "5%"}},
}
FLAGS = [
    "--node-labels=example.com/team=shop,poolkeeper.io/pool=web",
    "--register-with-taints=a=b:NoSchedule,a=:NoExecute",
]
SETTINGS = ["--eviction-hard=memory.available<5%", "--kube-reserved=cpu=250m,memory=1Gi", "--max-pods=20"]
AWKWARD = "echo 'it''s' \"$FOUNDATION\" `id` \\n é\n--poolkeeper\n</powershell>"


def text(pool, home=FOUNDATION):
    return user_data(pool, home).decode()


def test_a_pool_that_sets_nothing_new_keeps_the_hash_and_user_data_of_the_first_release():
    pool = spec()
    assert pool.config_hash == "v1-ddd8e42a49f0130c"
    assert text(pool) == (
        'MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary="poolkeeper"\n\n--poolkeeper\n'
        'Content-Type: application/node.eks.aws\n\n{"apiVersion": "node.eks.aws/v1alpha1", "kind": "NodeConfig", '
        '"spec": {"cluster": {"name": "demo", "apiServerEndpoint": "https://demo.example.invalid", '
        '"certificateAuthority": "Y2VydGlmaWNhdGU=", "cidr": "10.100.0.0/16"}, '
        '"kubelet": {"flags": ["--node-labels=poolkeeper.io/pool=web"]}}}\n\n--poolkeeper--\n'
    )


def test_al2023_prepares_the_node_and_holds_the_kubelet_until_that_succeeded():
    script, config = email.message_from_string(text(spec(**COMMON, preBootstrapCommands=[AWKWARD]))).get_payload()
    assert [part.get_content_type() for part in (script, config)] == ["text/x-shellscript", "application/node.eks.aws"]
    assert json.loads(config.get_payload())["spec"]["kubelet"] == {
        "flags": FLAGS,
        "config": COMMON["kubelet"] | {"maxPods": 20},
    }
    guard = r"set -euo pipefail\n.*AssertPathExists=([\w/-]+).*daemon-reload\nbash -c [^\n]*\ntouch \1\n$"
    assert re.search(guard, script.get_payload(), re.DOTALL)


def test_the_node_config_follows_nodeadms_own_schema():
    validator = crd_validator("nodeadm/node.eks.aws_nodeconfigs.yaml")
    config = node_config(spec(**COMMON, instanceType="m5d.large", useInstanceStore=True), PLANE)["spec"]
    assert config["instance"] == {"localStorage": {"strategy": "RAID0"}}
    assert list(validator.iter_errors(config)) == []
    assert not validator.is_valid({"clustre": {}})


def test_bottlerocket_gets_its_settings_as_toml():
    own = {"motd": AWKWARD, "kubernetes": {"log-level": 3}, "kernel": {"sysctl": {"vm.max_map_count": "262144"}}}
    fields = {"instanceType": "m5d.large", "useInstanceStore": True, "keyName": "ops", "bottlerocketSettings": own}
    settings = tomllib.loads(text(spec(**COMMON, **fields, imageFamily="bottlerocket")))["settings"]
    assert settings["kubernetes"] == {
        "cluster-name": "demo",
        "api-server": PLANE.endpoint,
        "cluster-certificate": PLANE.certificate_authority,
        "cluster-dns-ip": "10.100.0.10",
        "node-labels": {"example.com/team": "shop", "poolkeeper.io/pool": "web"},
        "node-taints": {"a": ["b:NoSchedule", ":NoExecute"]},
        "max-pods": 20,
        "kube-reserved": {"cpu": "250m", "memory": "1Gi"},
        "eviction-hard": {"memory.available": "5%"},
        "log-level": 3,
    }
    assert (settings["motd"], settings["kernel"]) == (AWKWARD, own["kernel"])
    assert settings["host-containers"] == {"admin": {"enabled": True}}
    [raid] = settings["bootstrap-commands"].values()
    assert [command[2] for command in raid["commands"]] == ["init", "bind"]


SCALARS = st.text() | st.booleans() | st.integers(-(2**62), 2**62) | st.floats(-1e18, 1e18)


@given(
    st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner, min_size=1), max_leaves=8)
)
def test_any_bottlerocket_setting_is_read_back_as_it_was_given(value):
    pool = spec(imageFamily="bottlerocket", bottlerocketSettings={"any": value})
    assert tomllib.loads(text(pool))["settings"]["any"] == value


def test_ubuntu_calls_its_bootstrap_script_last():
    pool = spec(**COMMON, imageFamily="ubuntu2404", preBootstrapCommands=[AWKWARD])
    home = replace(FOUNDATION, control_plane=replace(PLANE, ipv6=True, service_cidr="fd30:1c53:5f8a::/108"))
    *before, last = text(pool, home).splitlines()
    script, name, *rest = shlex.split(last)
    options = dict(zip(rest[::2], rest[1::2], strict=True))
    assert (before[:2], len(before), script, name) == (HEAD, 3, "/etc/eks/bootstrap.sh", "demo")
    # A flag replaces the image's whole map, so what the pool does not name is filled in.
    settings = [flag.replace("250m,", "250m,ephemeral-storage=1Gi,") for flag in SETTINGS]
    settings = [flag.replace("<5%", "<5%,nodefs.available<10%,nodefs.inodesFree<5%") for flag in settings]
    assert shlex.split(options.pop("--kubelet-extra-args")) == FLAGS + settings
    assert options == {
        "--apiserver-endpoint": PLANE.endpoint,
        "--b64-cluster-ca": PLANE.certificate_authority,
        "--dns-cluster-ip": "fd30:1c53:5f8a::a",
        "--ip-family": "ipv6",
        "--service-ipv6-cidr": "fd30:1c53:5f8a::/108",
        "--use-max-pods": "false",
    }


def test_windows_calls_its_bootstrap_script_last():
    file = {"path": r"C:\ProgramData\app\key", "content": "hunter2", "encrypted": True}
    pool = spec(**COMMON, imageFamily="windows2022", preBootstrapCommands=[AWKWARD], files=[file])
    [body] = re.findall(r"<powershell>\n(.*?)\n</powershell>", text(pool), re.DOTALL)
    *_, fetch, command, _, call = body.splitlines()
    assert fetch == f"Get-PoolFile 's3://files/encrypted/web/{pool.files[0].digest}' 65 '{file['path']}'"
    assert base64.b64decode(command.split()[-1]).decode("utf-16-le") == AWKWARD
    arguments = dict(re.findall(r"-(\w+) '([^']*)'", call))
    assert shlex.split(arguments.pop("KubeletExtraArgs")) == FLAGS + SETTINGS
    assert arguments == {
        "EKSClusterName": "demo",
        "APIServerEndpoint": PLANE.endpoint,
        "Base64ClusterCA": PLANE.certificate_authority,
        "ServiceCIDR": "10.100.0.0/16",
        "DNSClusterIP": "10.100.0.10",
    }


def test_every_kubelet_setting_has_its_spellings():
    assert {field.alias for field in Kubelet.model_fields.values()} == set(SPELLINGS)


def prepare(folder, objects, **fields):
    """Runs a pool's preparation in bash, with `aws` reading from a folder."""
    result = resolved({"size": 1, "instanceType": "m5.large", **fields})
    for upload in result.uploads:
        (folder / upload.key.rpartition("/")[2]).write_bytes(objects(upload.body))
    stand_ins = ['aws() { cat "${6##*/}"; }', "mktemp() { command mktemp -p .; }"]
    script = "\n".join([*HEAD, *stand_ins, *preparation(result.spec, FOUNDATION)])
    return subprocess.run(["bash", "-c", script], cwd=folder, capture_output=True, text=True)


def test_files_arrive_as_they_were_sent_before_the_commands_run(tmp_path):
    binary, plain, secret = bytes(range(256)) * 400, tmp_path / "a dir/app.conf", tmp_path / "key"
    files = [
        {"path": str(plain), "content": AWKWARD, "permissions": "755"},
        {"path": str(secret), "contentBase64": base64.b64encode(binary).decode(), "encrypted": True},
    ]
    commands = ["cat 'a dir/app.conf'", f"cat <<'END'\n{AWKWARD}\nEND"]
    done = prepare(tmp_path, bytes, files=files, preBootstrapCommands=commands)
    assert (done.returncode, done.stdout) == (0, f"{AWKWARD}{AWKWARD}\n")
    assert secret.read_bytes() == binary
    assert [path.stat().st_mode & 0o777 for path in (plain, secret)] == [0o755, 0o600]
    assert not list(tmp_path.glob("tmp.*"))


@pytest.mark.parametrize(("objects", "command"), [(bytes.upper, "true"), (bytes, "exit 3")])
def test_an_altered_file_or_a_failed_command_stops_the_preparation(tmp_path, objects, command):
    files = [{"path": str(tmp_path / "file"), "content": "text"}]
    done = prepare(tmp_path, objects, files=files, preBootstrapCommands=[command, "echo went on"])
    assert (bool(done.returncode), done.stdout) == (True, "")
    assert (tmp_path / "file").exists() == (objects is bytes)
