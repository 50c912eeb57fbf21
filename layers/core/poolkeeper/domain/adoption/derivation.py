"""From a live group and its user data to the request that would make one like it, and what that cannot say."""

import re
from dataclasses import dataclass, field
from typing import Any, cast

from pydantic import ValidationError

from poolkeeper.domain import syntax
from poolkeeper.domain.adoption.boot import Boot, Loss
from poolkeeper.domain.adoption.groups import Disk, EksNodeGroup, LaunchSettings
from poolkeeper.domain.inventory.nodes import Group
from poolkeeper.domain.parsing import Document
from poolkeeper.domain.pool.facts import Image
from poolkeeper.domain.pool.families import ImageFamily, system_of
from poolkeeper.domain.pool.kubelet import Kubelet
from poolkeeper.domain.pool.spec import BOTTLEROCKET_DATA_DEVICE

_TAINT = re.compile(r"([\w./-]+)(?:=([\w.-]*))?:(NoSchedule|PreferNoSchedule|NoExecute)")
_THEIR_TAGS = ("alpha.eksctl.io/", "eksctl.", "eks:", "k8s.io/cluster-autoscaler/", "KubernetesCluster")
_THEIR_LABELS = ("eks.amazonaws.com/", "poolkeeper.io/")


@dataclass
class Derived:
    body: Document = field(default_factory=dict)
    left_out: list[Loss] = field(default_factory=list)


def derive(
    group: Group,
    managed: EksNodeGroup | None,
    launching: LaunchSettings,
    boot: Boot,
    image: Image,
    family: ImageFamily,
    usual_dns: str,
) -> Derived:
    result, pods = Derived(left_out=list(boot.lost)), str(boot.kubelet.get("maxPods"))
    elastic = group.min_size != group.max_size or not group.desired
    spot = launching.on_demand_percent == 0
    fields = {
        "kind": "managed" if managed else "self-managed",
        "instanceTypes": list(launching.instance_types),
        "autoscaling": elastic and {"enabled": True, "minSize": group.min_size, "maxSize": max(group.max_size, 1)},
        "image": image.id,
        "imageFamily": family,
        "capacityType": "spot" if spot else "on-demand",
        "spotPrice": spot and launching.spot_price,
        "subnetIds": sorted(group.subnet_ids),
        "securityGroups": list(launching.security_groups),
        "labels": _labels({**boot.labels, **(managed.labels if managed else {})}, result),
        "taints": _taints([*boot.taints, *(managed.taints if managed else ())], result),
        "tags": _tags({**group.tags, **launching.tags, **(managed.tags if managed else {})}),
        "maxPods": pods.isdecimal() and int(pods),
        "kubelet": _kubelet(boot.kubelet, usual_dns, result),
        "useInstanceStore": boot.instance_store,
        "nodeRoleArn": launching.role,
        "metadataHopLimit": launching.hop_limit > 1 and launching.hop_limit,
        "detailedMonitoring": launching.monitoring,
        "keyName": launching.key_name,
        "placementGroup": launching.placement_group,
        "capacityReservation": launching.reservation,
        "efa": launching.efa,
        "targetGroupArns": not managed and sorted(group.target_groups),
        **_volumes(launching, image, family),
    }
    result.body = {name: value for name, value in fields.items() if value} | {"size": group.desired}
    if 0 < launching.on_demand_percent < 100:
        result.left_out.append(Loss("its mix of spot and on-demand; a pool is all one or all the other"))
    if "maxPods" in boot.kubelet and not pods.isdecimal():
        result.left_out.append(Loss("the pod limit that its user data works out at boot", ("maxPods",)))
    if not launching.tokens_required:
        result.left_out.append(Loss("IMDSv1, which it allows"))
    return result


def _kubelet(settings: dict[str, Any], usual_dns: str, result: Derived) -> Document:
    own = {name: value for name, value in settings.items() if name != "maxPods" and value != [usual_dns]}
    carried = dict(own)
    while True:
        try:
            valid = Kubelet.model_validate(carried).wire()
            break
        except ValidationError as error:
            # A fault that names no field is one between several, and then none of them is carried over.
            faulty = {detail["loc"][0] for detail in error.errors() if detail["loc"]} or set(carried)
            carried = {name: value for name, value in carried.items() if name not in faulty}
    result.left_out += [Loss(f"the kubelet's setting {name}", ("kubelet",)) for name in own if name not in valid]
    return valid


def family_of(image: Image) -> ImageFamily | None:
    """Tells the family from the name that the image's publisher gave it."""
    name = image.name
    if re.match(r"amazon-eks-(gpu-|arm64-)?node-1\.", name):
        return "al2"
    if name.startswith("amazon-eks-node-al2023-"):
        return "al2023"
    if name.startswith("bottlerocket-"):
        return "bottlerocket-fips" if "-fips-" in name else "bottlerocket"
    if found := re.match(r"ubuntu-eks(-pro)?/.*-(22|24|26)\.04-", name):
        return cast(ImageFamily, f"ubuntu{found[2]}04{found[1] or ''}")
    if found := re.match(r"Windows_Server-(2019|2022|2025)-English-(Core|Full)-", name):
        return cast(ImageFamily, f"windows{found[1]}{'-full' if found[2] == 'Full' else ''}")
    return None


def _labels(labels: dict[str, str], result: Derived) -> dict[str, str]:
    own = {key: value for key, value in labels.items() if not key.startswith(_THEIR_LABELS)}
    usable = {key: value for key, value in own.items() if not syntax.check_label(key, value)}
    result.left_out += [Loss(f"the label {key}") for key in own if key not in usable and not syntax.check_key(key)]
    if any(map(syntax.check_key, own)):
        result.left_out.append(Loss("labels that its user data works out at boot", ("labels",)))
    return usable


def _taints(taints: list[str], result: Derived) -> list[dict[str, str]]:
    found = list(map(_TAINT.fullmatch, taints))
    if not all(found):
        result.left_out.append(Loss("taints that its user data works out at boot", ("taints",)))
    values = {(taint[1], taint[3]): taint[2] or "" for taint in found if taint}
    return [{"key": key, "value": value, "effect": effect} for (key, effect), value in values.items()]


def _tags(tags: dict[str, str]) -> dict[str, str]:
    if tags.get("Name", "").endswith("-Node"):  # eksctl's own
        del tags["Name"]
    return {k: v for k, v in tags.items() if not k.startswith(_THEIR_TAGS) and not syntax.check_tag(k, v)}


def _volumes(launching: LaunchSettings, image: Image, family: ImageFamily) -> Document:
    device = BOTTLEROCKET_DATA_DEVICE if system_of(family) == "bottlerocket" else image.root_device
    main = launching.disks.get(device, Disk())
    others = {name: disk for name, disk in launching.disks.items() if name not in (device, image.root_device)}
    return {
        "volumeSize": main.size or image.other_volumes.get(device, image.size_gib),
        "volumeType": main.type,
        "volumeEncryption": {"enabled": main.encrypted, "encryptionKeyARN": main.key if main.encrypted else None},
        **{f"volume{name.title()}": value for name, value in _speeds(main).items()},
        "additionalVolumes": [
            {"deviceName": name, "size": disk.size, "type": disk.type or "gp3", **_speeds(disk)}
            for name, disk in others.items()
        ],
    }


def _speeds(disk: Disk) -> dict[str, int]:
    """Returns a disk's IOPS and throughput, leaving out gp3's baseline, which eksctl spells out."""
    baseline = {"iops": 3000, "throughput": 125} if disk.type == "gp3" else {}
    given = {"iops": disk.iops if disk.type in ("gp3", "io1", "io2") else None, "throughput": disk.throughput}
    return {name: value for name, value in given.items() if value and value != baseline.get(name)}
