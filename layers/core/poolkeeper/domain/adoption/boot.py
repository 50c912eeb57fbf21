"""What another tool's user data does to a node, whichever format it is in.

Scripts are only noticed, and never copied: they may hold secrets, and a pool's fields are shown to all who may read it.
"""

import codecs
import email
import re
import shlex
import tomllib
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from poolkeeper.domain.pool.families import ImageFamily
from poolkeeper.domain.pool.kubelet import SPELLINGS

_MOST_BYTES = 1024 * 1024
_MIME_HEADER = re.compile(rb"\s*(MIME-Version|Content-Type):", re.IGNORECASE)
_JOINS = re.compile(r"(\S*/bootstrap\.sh|.*Start-EKSBootstrap\.ps1|\$EKSBootstrapScriptFile)")
# Lines that change nothing on a node by themselves, and the one that eksctl adds to every AL2023 group.
_BOILERPLATE = re.compile(
    r"""#.*|set( [-+]\w+| pipefail| errexit| nounset| xtrace)+|</?powershell>|touch /run/xtables\.lock"""
    r"""|\$LastError = if \(\$\?\) \{ 0 \} else \{ [\w$.\[\]]+ \}"""
    r"""|(\[string\])?\$?\w+ ?= ?("[^"`]*"|'[^']*'|[^\s`;&|]*)"""
)
# The options of the bootstrap scripts that say which cluster to join, or that a pool's own user data covers.
_JOIN_OPTIONS = {
    *("--b64-cluster-ca", "--apiserver-endpoint", "--use-max-pods", "--container-runtime", "--ip-family"),
    *("--service-ipv4-cidr", "--service-ipv6-cidr"),
    *("-EKSClusterName", "-APIServerEndpoint", "-Base64ClusterCA", "-ServiceCIDR"),
}
_EKSCTLS_SCRIPTS = "/var/lib/cloud/scripts/eksctl/"
_BOTTLEROCKETS_NAMES = {key: name for name, (_, key) in SPELLINGS.items() if key}


class Loss(NamedTuple):
    """Something that an adopted group's nodes have, and that a pool has only if a request names one of the fields."""

    what: str
    fields: tuple[str, ...] = ()


_SCRIPTS = Loss("the scripts and files in its user data", ("preBootstrapCommands", "files"))
_UNREADABLE = Loss("a part of its user data that could not be read", _SCRIPTS.fields)


@dataclass
class Boot:
    labels: dict[str, str] = field(default_factory=dict)
    taints: list[str] = field(default_factory=list)
    kubelet: dict[str, Any] = field(default_factory=dict)  # Under the names of a KubeletConfiguration.
    instance_store: bool = False
    family: ImageFamily | None = None
    lost: list[Loss] = field(default_factory=list)

    def lose(self, loss: Loss) -> None:
        if loss not in self.lost:
            self.lost.append(loss)


def read_boot(user_data: bytes) -> Boot:
    # Only an adoption needs it, and every function that plans would pay for it at a cold start.
    import yaml

    boot = Boot()
    for text in _parts(user_data, boot):
        try:
            if text.startswith("#cloud-config"):
                _cloud_config(yaml.safe_load(text) or {}, boot)
            elif "node.eks.aws/" in text and not text.startswith("#!"):
                for document in filter(None, yaml.safe_load_all(text)):
                    _node_config(document["spec"], boot)
            elif settings := _bottlerocket_settings(text):
                _bottlerocket(settings, boot)
            else:
                _script(text, boot)
        except (yaml.YAMLError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
            boot.lose(_UNREADABLE)
    return boot


def _parts(data: bytes, boot: Boot) -> Iterator[str]:
    """eksctl compresses cloud-init's documents, and some tools encode or compress MIME parts."""

    def unpacked(packed: bytes) -> bytes:
        try:
            return zlib.decompressobj(31).decompress(packed, _MOST_BYTES) if packed[:2] == b"\x1f\x8b" else packed
        except zlib.error:
            boot.lose(_UNREADABLE)
            return b""

    bodies = [whole := unpacked(data).removeprefix(codecs.BOM_UTF8)]
    if _MIME_HEADER.match(whole):
        leaves = (part for part in email.message_from_bytes(whole.lstrip()).walk() if not part.is_multipart())
        bodies = [unpacked(body) for part in leaves if isinstance(body := part.get_payload(decode=True), bytes)]
    return (body.decode("utf-8-sig", "replace").replace("\r\n", "\n").strip() for body in bodies)


def _node_config(spec: dict[str, Any], boot: Boot) -> None:
    boot.family, kubelet, instance = "al2023", spec.get("kubelet") or {}, dict(spec.get("instance") or {})
    _kubelet_flags(" ".join(kubelet.get("flags") or []), boot)
    _kubelet_config(kubelet.get("config") or {}, boot)
    if instance.get("localStorage") == {"strategy": "RAID0"}:
        boot.instance_store = bool(instance.pop("localStorage"))
    others = [name for name in spec if name not in ("cluster", "kubelet", "instance") and spec[name]]
    others += [f"kubelet.{name}" for name in kubelet if name not in ("flags", "config") and kubelet[name]]
    # eksctl writes the empty sections out.
    others += [f"instance.{name}" for name in instance if instance[name]]
    for name in others:
        boot.lose(Loss(f"nodeadm's setting {name}", _SCRIPTS.fields))


def _kubelet_config(config: dict[str, Any], boot: Boot) -> None:
    for name, value in config.items():
        if name == "registerWithTaints":
            boot.taints += [f"{taint['key']}={taint.get('value', '')}:{taint['effect']}" for taint in value or []]
        elif name not in ("apiVersion", "kind"):
            both = isinstance(value, dict) and isinstance(boot.kubelet.get(name), dict)
            boot.kubelet[name] = boot.kubelet[name] | value if both else value


def _kubelet_flags(text: str, boot: Boot) -> None:
    for name, value in _options(shlex.split(text)):
        items = list(filter(None, value.split(",")))
        if name == "--node-labels":
            boot.labels |= {key: value for key, _, value in (item.partition("=") for item in items)}
        elif name == "--register-with-taints":
            boot.taints += items
        elif name == "--max-pods":
            boot.kubelet["maxPods"] = value
        elif name:
            boot.lose(Loss(f"the kubelet's flag {name}", ("kubelet",)))
        else:
            boot.lose(Loss("the kubelet's flags that its user data works out at boot"))


def _options(words: list[str]) -> Iterator[tuple[str, str]]:
    """Each option with its value. A word that belongs to none has the empty name."""
    while words:
        word = words.pop(0)
        name, equals, value = word.partition("=")
        if not word.startswith("-"):
            yield "", word
        elif equals or not words or (words[0].startswith("-") and not name.lower().endswith("args")):
            yield name, value
        else:
            yield name, words.pop(0)


def _script(text: str, boot: Boot) -> None:
    for line in filter(None, map(str.strip, re.sub(r"[\\`]\n", " ", text).splitlines())):
        if _BOILERPLATE.fullmatch(line) and "$(" not in line:
            continue
        words: list[str] = []
        with suppress(ValueError):  # A quote that stays open is a line of a longer script.
            words = shlex.split(line.removeprefix("sudo ").removeprefix("& "), comments=True)
        if not (words and _JOINS.fullmatch(words[0])) or {"&&", "||", ";", "|"} & set(words):
            boot.lose(_SCRIPTS)
        if call := next((words[at + 1 :] for at, word in enumerate(words) if _JOINS.fullmatch(word)), None):
            _bootstrap_call(call, boot)


def _bootstrap_call(words: list[str], boot: Boot) -> None:
    for name, value in _options(words):
        if name in ("--kubelet-extra-args", "-KubeletExtraArgs"):
            _kubelet_flags(value, boot)
        elif name in ("--dns-cluster-ip", "-DNSClusterIP"):
            boot.kubelet |= {} if "$" in value else {"clusterDNS": [value]}
        elif (name, value) == ("--local-disks", "raid0"):
            boot.instance_store = True
        elif name and name not in _JOIN_OPTIONS:
            boot.lose(Loss(f"the bootstrap script's option {name}", _SCRIPTS.fields))


def _cloud_config(config: dict[str, Any], boot: Boot) -> None:
    """eksctl writes its settings to two files, and runs scripts of its own that pass them on."""
    import yaml

    for file in config.get("write_files") or []:
        if file["path"] == "/etc/eksctl/kubelet.env":
            values = {key: value for key, _, value in (line.partition("=") for line in file["content"].splitlines())}
            flags = {"NODE_LABELS": "node-labels", "NODE_TAINTS": "register-with-taints", "MAX_PODS": "max-pods"}
            _kubelet_flags(shlex.join(f"--{flags[key]}={values[key]}" for key in flags if values.get(key)), boot)
            boot.kubelet |= {"clusterDNS": [values["CLUSTER_DNS"]]} if values.get("CLUSTER_DNS") else {}
        elif file["path"] == "/etc/eksctl/kubelet-extra.json":
            _kubelet_config(yaml.safe_load(file["content"]) or {}, boot)
        elif not file["path"].startswith(_EKSCTLS_SCRIPTS):
            boot.lose(_SCRIPTS)
    for command in config.get("runcmd") or []:
        # A list is a program with its arguments, and eksctl wraps the user's commands in `bash -c`.
        text = command if isinstance(command, str) else command[-1] if "-c" in command else shlex.join(command)
        if not text.startswith(_EKSCTLS_SCRIPTS):
            _script(text, boot)
    if any(value for name, value in config.items() if name not in ("write_files", "runcmd")):
        boot.lose(_SCRIPTS)


def _bottlerocket_settings(text: str) -> dict[str, Any] | None:
    with suppress(tomllib.TOMLDecodeError):
        return tomllib.loads(text).get("settings")
    return None


def _bottlerocket(settings: dict[str, Any], boot: Boot) -> None:
    boot.family, others = "bottlerocket", [name for name in settings if name != "kubernetes"]
    for key, value in settings.get("kubernetes", {}).items():
        if key == "node-labels":
            boot.labels |= {name: str(text) for name, text in value.items()}
        elif key == "node-taints":
            listed = {name: [some] if isinstance(some, str) else some for name, some in value.items()}
            boot.taints += [f"{name}={one}" for name, some in listed.items() for one in some]
        elif key == "max-pods":
            boot.kubelet["maxPods"] = value
        elif key in _BOTTLEROCKETS_NAMES:
            one_address = key == "cluster-dns-ip" and isinstance(value, str)
            boot.kubelet[_BOTTLEROCKETS_NAMES[key]] = [value] if one_address else value
        elif key not in ("cluster-name", "api-server", "cluster-certificate"):
            others.append(f"kubernetes.{key}")
    for name in others:
        boot.lose(Loss(f"Bottlerocket's setting {name}", ("bottlerocketSettings",)))
