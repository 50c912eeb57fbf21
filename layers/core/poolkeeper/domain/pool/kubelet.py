"""The kubelet settings that a pool can have, under their names in a KubeletConfiguration."""

import ipaddress
import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from poolkeeper.domain.model import Duration, Input, Quantity, like


def _address(text: str) -> str:
    try:
        return str(ipaddress.ip_address(text.replace("%", " ")))  # a zone id may hold any text
    except ValueError:
        raise ValueError("must be an IP address") from None


_Resource = Literal["cpu", "memory", "ephemeral-storage", "pid"]
_Signal = Literal[
    "memory.available",
    "nodefs.available",
    "nodefs.inodesFree",
    "imagefs.available",
    "imagefs.inodesFree",
    "pid.available",
]
_Threshold = Annotated[str, like(r"(100|[0-9]{1,2}(\.[0-9]{1,3})?)%|[0-9]{1,18}([KMGT]i|[kMGT])?", "5% or 500Mi")]
_Sysctl = Annotated[str, like(r"[a-z][a-z0-9_.-]{0,100}\*?", "net.core.somaxconn or net.ipv4.*")]
_Gate = Annotated[str, like(r"[A-Z][A-Za-z0-9]{1,80}", "a feature gate's name")]
_Address = Annotated[str, AfterValidator(_address)]
_Count = Annotated[int, Field(ge=0, le=2**31 - 1)]
_Percent = Annotated[int, Field(ge=0, le=100)]


class Kubelet(Input):
    kube_reserved: dict[_Resource, Quantity] | None = None
    system_reserved: dict[_Resource, Quantity] | None = None
    eviction_hard: dict[_Signal, _Threshold] | None = None
    eviction_soft: dict[_Signal, _Threshold] | None = None
    eviction_soft_grace_period: dict[_Signal, Duration] | None = None
    eviction_max_pod_grace_period: _Count | None = None
    image_gc_high_threshold_percent: _Percent | None = Field(None, alias="imageGCHighThresholdPercent")
    image_gc_low_threshold_percent: _Percent | None = Field(None, alias="imageGCLowThresholdPercent")
    cpu_cfs_quota: bool | None = Field(None, alias="cpuCFSQuota")
    cluster_dns: Annotated[list[_Address], Field(min_length=1, max_length=3)] | None = Field(None, alias="clusterDNS")
    pod_pids_limit: Annotated[int, Field(ge=-1, le=2**31 - 1)] | None = None
    container_log_max_size: Quantity | None = None
    container_log_max_files: Annotated[int, Field(ge=2, le=1000)] | None = None
    cpu_manager_policy: Literal["none", "static"] | None = None
    topology_manager_policy: Literal["none", "best-effort", "restricted", "single-numa-node"] | None = None
    registry_pull_qps: _Count | None = Field(None, alias="registryPullQPS")
    registry_burst: _Count | None = None
    serialize_image_pulls: bool | None = None
    allowed_unsafe_sysctls: Annotated[list[_Sysctl], Field(max_length=50)] | None = None
    shutdown_grace_period: Duration | None = None
    shutdown_grace_period_critical_pods: Duration | None = None
    feature_gates: Annotated[dict[_Gate, bool], Field(max_length=50)] | None = None

    @model_validator(mode="after")
    def _a_kubelet_starts_with_it(self) -> Self:
        if set(self.eviction_soft or {}) != set(self.eviction_soft_grace_period or {}):
            raise ValueError("evictionSoft and evictionSoftGracePeriod must name the same signals")
        low = 80 if self.image_gc_low_threshold_percent is None else self.image_gc_low_threshold_percent
        high = 85 if self.image_gc_high_threshold_percent is None else self.image_gc_high_threshold_percent
        if low >= high:
            raise ValueError(f"imageGCLowThresholdPercent ({low}) must be below imageGCHighThresholdPercent ({high})")
        if seconds_of(self.shutdown_grace_period_critical_pods) > seconds_of(self.shutdown_grace_period):
            raise ValueError("shutdownGracePeriodCriticalPods is a part of shutdownGracePeriod, so it cannot be longer")
        return self

    def turns_off(self, gate: str) -> bool:
        return (self.feature_gates or {}).get(gate) is False


def seconds_of(duration: str | None) -> int:
    parts = re.findall(r"([0-9]+)([smh])", duration or "")
    return sum(int(count) * {"s": 1, "m": 60, "h": 3600}[unit] for count, unit in parts)


# An EC2NodeClass takes these, and Karpenter counts with them when it chooses an instance type.
KNOWN_TO_KARPENTER = {
    *("maxPods", "clusterDNS", "kubeReserved", "systemReserved", "evictionHard", "evictionSoft", "cpuCFSQuota"),
    *("evictionSoftGracePeriod", "evictionMaxPodGracePeriod"),
    *("imageGCHighThresholdPercent", "imageGCLowThresholdPercent"),
}
# Each setting's command-line flag, for Ubuntu and Windows, and its key under Bottlerocket's settings.kubernetes.
SPELLINGS: dict[str, tuple[str | None, str | None]] = {
    "kubeReserved": ("kube-reserved", "kube-reserved"),
    "systemReserved": ("system-reserved", "system-reserved"),
    "evictionHard": ("eviction-hard", "eviction-hard"),
    "evictionSoft": ("eviction-soft", "eviction-soft"),
    "evictionSoftGracePeriod": ("eviction-soft-grace-period", "eviction-soft-grace-period"),
    "evictionMaxPodGracePeriod": ("eviction-max-pod-grace-period", "eviction-max-pod-grace-period"),
    "imageGCHighThresholdPercent": ("image-gc-high-threshold", "image-gc-high-threshold-percent"),
    "imageGCLowThresholdPercent": ("image-gc-low-threshold", "image-gc-low-threshold-percent"),
    "cpuCFSQuota": ("cpu-cfs-quota", "cpu-cfs-quota-enforced"),
    "clusterDNS": ("cluster-dns", "cluster-dns-ip"),
    "podPidsLimit": ("pod-max-pids", "pod-pids-limit"),
    "containerLogMaxSize": ("container-log-max-size", "container-log-max-size"),
    "containerLogMaxFiles": ("container-log-max-files", "container-log-max-files"),
    "cpuManagerPolicy": ("cpu-manager-policy", "cpu-manager-policy"),
    "topologyManagerPolicy": ("topology-manager-policy", "topology-manager-policy"),
    "registryPullQPS": ("registry-qps", "registry-qps"),
    "registryBurst": ("registry-burst", "registry-burst"),
    "serializeImagePulls": ("serialize-image-pulls", None),
    "allowedUnsafeSysctls": ("allowed-unsafe-sysctls", "allowed-unsafe-sysctls"),
    "shutdownGracePeriod": (None, "shutdown-grace-period"),
    "shutdownGracePeriodCriticalPods": (None, "shutdown-grace-period-for-critical-pods"),
    "featureGates": ("feature-gates", None),
}
