"""Bottlerocket's user data: its settings, as TOML."""

import json
import re
from collections.abc import Iterator
from typing import Any

from poolkeeper.domain.pool.kubelet import SPELLINGS
from poolkeeper.domain.pool.spec import PoolSpec
from poolkeeper.stacks.boot.kubelet import boot_labels, boot_taints, cluster_dns, kubelet_config
from poolkeeper.stacks.foundation import ClusterFoundation

_ON_INSTANCE_STORE = ("/var/lib/containerd", "/var/lib/kubelet", "/var/log/pods")
_RAID = {
    "commands": [
        ["apiclient", "ephemeral-storage", "init"],
        ["apiclient", "ephemeral-storage", "bind", "--dirs", *_ON_INSTANCE_STORE],
    ],
    "essential": True,
    "mode": "always",
}


def user_data(spec: PoolSpec, foundation: ClusterFoundation) -> str:
    cluster = foundation.control_plane
    taints: dict[str, list[str]] = {}
    for taint in boot_taints(spec):
        taints.setdefault(taint.key, []).append(f"{taint.value}:{taint.effect}")
    ours: dict[str, Any] = {
        "kubernetes": {
            "cluster-name": cluster.name,
            "api-server": cluster.endpoint,
            "cluster-certificate": cluster.certificate_authority,
            "cluster-dns-ip": cluster_dns(spec, cluster),
            "node-labels": boot_labels(spec),
            "node-taints": taints,
        }
    }
    if spec.use_instance_store:
        ours["bootstrap-commands"] = {"000-instance-store": _RAID}
    if spec.key_name:
        ours["host-containers"] = {"admin": {"enabled": True}}  # the only place that has an SSH server
    return settings_text(spec, kubelet_config(spec), ours)


def settings_text(spec: PoolSpec, kubelet: dict[str, Any], ours: dict[str, Any]) -> str:
    translated = {"max-pods" if name == "maxPods" else SPELLINGS[name][1]: value for name, value in kubelet.items()}
    # Karpenter's reader of these settings takes percentages only as text.
    translated |= {key: str(value) for key, value in translated.items() if key and key.endswith("-percent")}
    settings = _merged(_merged(ours, {"kubernetes": translated}), spec.bottlerocket_settings or {})
    return "".join(f"{line}\n" for line in _table(["settings"], settings))


def _merged(base: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    both = {key for key in over if isinstance(over[key], dict) and isinstance(base.get(key), dict)}
    return base | over | {key: _merged(base[key], over[key]) for key in both}


def _table(path: list[str], table: dict[str, Any]) -> Iterator[str]:
    entries = sorted(table.items())
    if values := [f"{_key(key)} = {_value(value)}" for key, value in entries if not isinstance(value, dict)]:
        yield from (f"[{'.'.join(map(_key, path))}]", *values)
    for key, value in entries:
        if isinstance(value, dict):
            yield from _table([*path, key], value)


def _key(key: str) -> str:
    return key if re.fullmatch("[A-Za-z0-9_-]+", key) else _value(key)


def _value(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_key(key)} = {_value(inner)}" for key, inner in sorted(value.items())) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_value, value)) + "]"
    # TOML's scalars are JSON's, except that it forbids a bare DEL and escaped surrogates.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")
