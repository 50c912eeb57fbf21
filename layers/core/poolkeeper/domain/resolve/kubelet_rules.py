"""The kubelet settings that Poolkeeper adds to a pool's own, so that those work together with the image's."""

from collections.abc import Sequence
from typing import Any

from poolkeeper.domain.pool.facts import InstanceType
from poolkeeper.domain.pool.kubelet import Kubelet, seconds_of
from poolkeeper.domain.pool.spec import PoolSpec
from poolkeeper.domain.resolve.hardware import reserved_by_ubuntu

# From 1.34, nodeadm allows 150 seconds for a shutdown, and keeps the last 30 of them for critical pods.
_NODEADM_SHUTDOWN, _NODEADM_CRITICAL = 150, 30
_UBUNTU_EVICTION = {"memory.available": "100Mi", "nodefs.available": "10%", "nodefs.inodesFree": "5%"}


def implied_kubelet(spec: PoolSpec, types: Sequence[InstanceType]) -> dict[str, Any] | None:
    if spec.kubelet and spec.system == "al2023":
        return _shutdown(spec.kubelet) or None
    if spec.kubelet and spec.system == "ubuntu":
        return _rest_of_ubuntus_maps(spec.kubelet, spec.reserved or reserved_by_ubuntu(types)) or None
    return None


def _shutdown(kubelet: Kubelet) -> dict[str, Any]:
    """A kubelet does not start if the critical pods' share exceeds the period, or if it has either without the gate."""
    if kubelet.turns_off("GracefulNodeShutdown"):
        return {"shutdownGracePeriod": "0s", "shutdownGracePeriodCriticalPods": "0s"}
    if not kubelet.shutdown_grace_period or kubelet.shutdown_grace_period_critical_pods:
        return {}
    period = seconds_of(kubelet.shutdown_grace_period)
    share = period * _NODEADM_CRITICAL // _NODEADM_SHUTDOWN
    return {"shutdownGracePeriodCriticalPods": f"{share}s"} if period < _NODEADM_CRITICAL else {}


def _rest_of_ubuntus_maps(kubelet: Kubelet, reserved: dict[str, str]) -> dict[str, Any]:
    """A flag replaces the image's whole map. A threshold for memory alone would end the evictions for a full disk."""
    given, maps = kubelet.wire(), {"evictionHard": _UBUNTU_EVICTION, "kubeReserved": reserved}
    return {name: usual for name, usual in maps.items() if name in given and usual.keys() - given[name].keys()}
