"""What every system tells its kubelet, as a configuration and as flags."""

from typing import Any

from poolkeeper.domain.names import POOL_LABEL
from poolkeeper.domain.pool.facts import ControlPlane
from poolkeeper.domain.pool.kubelet import SPELLINGS
from poolkeeper.domain.pool.spec import PoolSpec, Taint


def boot_labels(spec: PoolSpec) -> dict[str, str]:
    # EKS and Karpenter label their nodes themselves, and a copy here would bring back labels that were removed.
    labels = {} if spec.traits.labelled_by_owner else spec.labels
    return dict(sorted({**labels, POOL_LABEL: spec.name}.items()))


def boot_taints(spec: PoolSpec) -> list[Taint]:
    key = spec.traits.boot_taint
    return [*spec.taints, Taint(key=key, effect="NoExecute")] if key else spec.taints


def kubelet_config(spec: PoolSpec) -> dict[str, Any]:
    config = spec.kubelet.wire() if spec.kubelet else {}
    for name, implied in (spec.implied_kubelet or {}).items():
        config[name] = implied | config.get(name, {}) if isinstance(implied, dict) else config.get(name, implied)
    if spec.reserved:
        config["kubeReserved"] = spec.reserved | config.get("kubeReserved", {})
    return config | {"maxPods": spec.pod_limit} if spec.pod_limit else config


def cluster_dns(spec: PoolSpec, cluster: ControlPlane) -> str:
    if spec.kubelet and spec.kubelet.cluster_dns:
        return spec.kubelet.cluster_dns[0]
    return cluster.dns_address


def registration_flags(spec: PoolSpec) -> list[str]:
    flags = ["--node-labels=" + ",".join(f"{key}={value}" for key, value in boot_labels(spec).items())]
    if taints := boot_taints(spec):
        flags.append("--register-with-taints=" + ",".join(map(str, taints)))
    return flags


def config_flags(config: dict[str, Any]) -> list[str]:
    """Flags win over the file that a bootstrap script writes."""
    return [
        f"--{'max-pods' if name == 'maxPods' else SPELLINGS[name][0]}={_flag_value(name, value)}"
        for name, value in sorted(config.items())
    ]


def _flag_value(name: str, value: Any) -> str:
    if isinstance(value, dict):
        sign = "<" if name in ("evictionHard", "evictionSoft") else "="
        value = [f"{key}{sign}{_flag_value(key, inner)}" for key, inner in sorted(value.items())]
    text = ",".join(value) if isinstance(value, list) else str(value).lower() if isinstance(value, bool) else str(value)
    return f'"{text}"' if "<" in text or "*" in text else text  # the image passes the flags through a shell
