"""What eksctl does for a node group without being asked. A pool gets the same, or a note says that it does not."""

import re

from poolkeeper_client.eksctl.section import Document, Section

_NVIDIA = re.compile(r"(p[0-9]|gr?[0-9](?!ad))\w*(-\w+)?\..*")
_NEURON = re.compile(r"(inf|trn)[0-9]\w*\..*")


def add_unasked(group: Section, pool: Document, zones: list[str]) -> None:
    """`zones` are the cluster's, as far as its file names them."""
    types, family = pool.get("instanceTypes") or [pool["instanceType"]], pool["imageFamily"]
    # Bottlerocket's NVIDIA images run the plugin themselves.
    if any(map(_NVIDIA.fullmatch, types)) and not family.startswith("bottlerocket"):
        group.note("", _plugin("NVIDIA's"))
    if any(map(_NEURON.fullmatch, types)):
        group.note("", _plugin("Neuron's"))
    if family.startswith("windows"):
        group.note("amiFamily", "eksctl turns on Windows addresses; set enableWindowsIpam in vpc-cni's configuration")
    if pool.get("efa"):
        group.note("efaEnabled", _plugin("EFA's"))
        _one_zone(group, pool, zones)
        if "placementGroup" not in pool:
            group.note("efaEnabled", "eksctl makes a cluster placement group; make one, and name it in placementGroup")


def _plugin(whose: str) -> str:
    return (
        f"eksctl installs {whose} device plugin, without which pods get no device; install it, or add it to manifests"
    )


def _one_zone(group: Section, pool: Document, zones: list[str]) -> None:
    field = "subnetIds" if "subnetIds" in pool else "availabilityZones"
    if len(choices := pool.get(field) or zones) == 1 and field in pool:
        return
    if choices:
        pool[field] = choices[:1]
        group.note("efaEnabled", f"EFA works within one zone, so the pool has only {choices[0]}")
    else:
        group.note("efaEnabled", "EFA works within one zone; name one in the pool's availabilityZones")
