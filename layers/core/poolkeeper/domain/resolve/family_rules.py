"""What each operating system cannot do."""

import re
from collections.abc import Sequence
from typing import Any

from poolkeeper.domain.errors import Complaints
from poolkeeper.domain.pool.facts import InstanceType
from poolkeeper.domain.pool.families import System
from poolkeeper.domain.pool.kubelet import SPELLINGS, Kubelet, seconds_of
from poolkeeper.domain.pool.node_fields import NodeSettings

_LINUX_ONLY = ("cpuCFSQuota", "podPidsLimit", "allowedUnsafeSysctls", "cpuManagerPolicy", "topologyManagerPolicy")
_BOTTLEROCKET_OURS = {
    **dict.fromkeys(("cluster-name", "api-server", "cluster-certificate"), "the cluster"),
    "node-labels": "labels",
    "node-taints": "taints",
    "max-pods": "maxPods",
    **{key: f"kubelet.{name}" for name, (_, key) in SPELLINGS.items() if key},
}
_BOOTSTRAP = r"/etc/eks/bootstrap\.sh"


def check_system(
    system: System, node: NodeSettings, instance_store: bool, types: Sequence[InstanceType], ipv6: bool
) -> Complaints:
    for name in node.kubelet.wire() if node.kubelet else ():
        flag, key = SPELLINGS[name]
        spelled = {"al2023": name, "bottlerocket": key, "ubuntu": flag, "windows": flag}[system]
        if not spelled or (system == "windows" and name in _LINUX_ONLY):
            yield f"kubelet.{name}", f"{system} images have no way to set it; al2023 has"
    if node.kubelet:
        yield from _check_feature_gates(node.kubelet, system)
    if node.bottlerocket_settings and system != "bottlerocket":
        yield "bottlerocketSettings", f"only Bottlerocket reads them, not {system}; send {{}} to remove them"
    for index, command in enumerate(node.pre_bootstrap_commands or []):
        if complaint := _check_command(command, system):
            yield f"preBootstrapCommands[{index}]", complaint
    if system == "bottlerocket":
        yield from _bottlerocket(node)
    if system in ("ubuntu", "windows") and instance_store:
        remedy = "use preBootstrapCommands, or al2023"
        yield "useInstanceStore", f"the bootstrap script of {system} builds no RAID; {remedy}"
    if system == "windows":
        if ipv6:
            yield "imageFamily", "EKS runs no Windows nodes in an IPv6 cluster"
        if node.efa:
            yield "efa", "EKS has no EFA on Windows"
        if unfit := [kind.name for kind in types if kind.architecture != "x86_64" or kind.accelerator == "neuron"]:
            yield "imageFamily", f"Windows runs on neither Arm nor Neuron, so not on {', '.join(unfit)}"


def _check_feature_gates(kubelet: Kubelet, system: System) -> Complaints:
    field = "kubelet.featureGates"
    if system in ("al2023", "windows") and kubelet.turns_off("RotateKubeletServerCertificate"):
        yield (
            field,
            f"the kubelet of {system} images does not start without RotateKubeletServerCertificate; leave it on",
        )
    if kubelet.turns_off("GracefulNodeShutdown") and seconds_of(kubelet.shutdown_grace_period):
        yield field, "a kubelet does not start with a shutdownGracePeriod but without GracefulNodeShutdown; drop one"


def _check_command(command: str, system: System) -> str | None:
    if "\0" in command:
        return "must not hold a NUL character"
    if system == "al2023" and re.search(_BOOTSTRAP, command):
        return "AL2023 has no /etc/eks/bootstrap.sh. Poolkeeper joins the node; put flags in kubelet, labels or taints"
    if system == "ubuntu" and re.search(rf"(^|[;&|])[ \t]*(sudo )?{_BOOTSTRAP}", command, re.MULTILINE):
        return "Poolkeeper calls /etc/eks/bootstrap.sh afterwards; put its flags in kubelet, labels or taints"
    return None


def _bottlerocket(node: NodeSettings) -> Complaints:
    remedy = "use bootstrap-containers in bottlerocketSettings, or another imageFamily"
    if node.pre_bootstrap_commands:
        yield "preBootstrapCommands", f"Bottlerocket has no shell; {remedy}"
    if node.files:
        yield "files", f"Bottlerocket's root file system is read-only; {remedy}"
    settings = node.bottlerocket_settings or {}
    if "settings" in settings:
        yield "bottlerocketSettings.settings", "give what is below settings, without that level"
    for name in ("kubernetes", "host-containers", "bootstrap-commands"):
        if not isinstance(settings.get(name, {}), dict):
            yield f"bottlerocketSettings.{name}", "must be an object"
            return
    for key in settings.get("kubernetes", {}):
        if key in _BOTTLEROCKET_OURS:
            yield f"bottlerocketSettings.kubernetes.{key}", f"is set from {_BOTTLEROCKET_OURS[key]}"
    if not _fits_toml(settings):
        yield "bottlerocketSettings", "TOML has no null, and no number beyond 64 bits"


def _fits_toml(value: Any) -> bool:
    if isinstance(value, dict | list):
        return all(map(_fits_toml, value.values() if isinstance(value, dict) else value))
    return value is not None and (not isinstance(value, int | float) or abs(value) < 2**63)
