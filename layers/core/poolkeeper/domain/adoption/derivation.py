"""From a live group and its user data to the request that would make one like it, and what that cannot say."""

import base64
import re
import tomllib
import zlib
from contextlib import suppress
from dataclasses import dataclass, field
from typing import cast

from poolkeeper.domain import syntax
from poolkeeper.domain.adoption.groups import Disk, EksNodeGroup, LaunchSettings
from poolkeeper.domain.inventory.nodes import Group
from poolkeeper.domain.parsing import Document
from poolkeeper.domain.pool.facts import Image
from poolkeeper.domain.pool.families import ImageFamily, system_of
from poolkeeper.domain.pool.spec import BOTTLEROCKET_DATA_DEVICE

_MOST_BYTES = 1024 * 1024
# A list ends at a space, a quote or an escape; shell variables stay in it, and are then no valid label.
_LIST = r"""[= ]["']?([^\s"'\\]+)"""
_TAINT = re.compile(r"([\w./-]+)(?:=([\w.-]*))?:(NoSchedule|PreferNoSchedule|NoExecute)")
_THEIR_TAGS = ("alpha.eksctl.io/", "eksctl.", "eks:", "k8s.io/cluster-autoscaler/", "KubernetesCluster")
# Of Bottlerocket's settings.kubernetes, those that a pool sets too.
_CARRIED_OVER = {
    *("cluster-name", "api-server", "cluster-certificate", "cluster-dns-ip"),
    *("node-labels", "node-taints", "max-pods"),
}
_THEIR_LABELS = ("eks.amazonaws.com/", "poolkeeper.io/")


@dataclass
class Boot:
    labels: dict[str, str] = field(default_factory=dict)
    taints: list[str] = field(default_factory=list)
    max_pods: int | None = None
    family: ImageFamily | None = None
    says_more: bool = False  # it has scripts or settings beyond these


def read_boot(user_data: bytes) -> Boot:
    """Returns what another tool's user data tells the kubelet, whichever format it is in."""
    text = _text(user_data)
    with suppress(tomllib.TOMLDecodeError, KeyError, TypeError, AttributeError):
        return _bottlerocket(text)
    pairs = (item.partition("=") for item in _items(text, "--node-labels|NODE_LABELS"))
    limits = re.findall(r"""(?:--max-pods|MAX_PODS|maxPods"?)[=: ]+["']?([0-9]{1,4})\b""", text)
    nodeadm = "node.eks.aws" in text
    return Boot(
        labels={key: value for key, _, value in pairs},
        taints=_items(text, "--register-with-taints|NODE_TAINTS"),
        max_pods=int(limits[-1]) if limits else None,
        family="al2023" if nodeadm else None,
        says_more=bool(re.search("x-shellscript|containerd:|Reserved|eviction", text) if nodeadm else text),
    )


def _bottlerocket(text: str) -> Boot:
    settings = tomllib.loads(text)["settings"]
    kubernetes = settings["kubernetes"]
    taints = kubernetes.get("node-taints", {}).items()
    return Boot(
        labels={key: str(value) for key, value in kubernetes.get("node-labels", {}).items()},
        taints=[f"{key}={one}" for key, some in taints for one in ([some] if isinstance(some, str) else some)],
        max_pods=kubernetes.get("max-pods"),
        family="bottlerocket",
        says_more=len(settings) > 1 or bool(set(kubernetes) - _CARRIED_OVER),
    )


def _items(text: str, names: str) -> list[str]:
    return [item for found in re.findall(f"(?:{names}){_LIST}", text) for item in found.split(",") if item]


def _text(user_data: bytes) -> str:
    """eksctl compresses cloud-init's documents, and some tools encode MIME parts."""
    if user_data.startswith(b"\x1f\x8b"):
        with suppress(zlib.error):
            user_data = zlib.decompressobj(31).decompress(user_data, _MOST_BYTES)
    text = user_data.decode(errors="replace")
    for part in re.findall(r"(?i:Transfer-Encoding: base64)\r?\n(?:[^\r\n]+\r?\n)*\r?\n([A-Za-z0-9+/=\r\n]+)", text):
        with suppress(ValueError):
            text += "\n" + base64.b64decode(part).decode(errors="replace")
    return text


@dataclass
class Derived:
    body: Document = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)


def derive(
    group: Group, managed: EksNodeGroup | None, launching: LaunchSettings, boot: Boot, image: Image, family: ImageFamily
) -> Derived:
    result = Derived()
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
        "maxPods": boot.max_pods,
        "metadataHopLimit": launching.hop_limit > 1 and launching.hop_limit,
        "detailedMonitoring": launching.monitoring,
        "keyName": launching.key_name,
        "placementGroup": launching.placement_group,
        "capacityReservation": launching.reservation,
        "efa": launching.efa,
        "targetGroupArns": list(launching.target_groups),
        **_volumes(launching, image, family),
    }
    result.body = {name: value for name, value in fields.items() if value} | {"size": group.desired}
    lost = {
        "the scripts and settings in its user data; use preBootstrapCommands, files and kubelet": boot.says_more,
        "its mix of spot and on-demand; all would be on-demand": 0 < launching.on_demand_percent < 100,
        f"its Classic Load Balancers, {', '.join(launching.classic_balancers)}": launching.classic_balancers,
        "IMDSv1, which it allows": not launching.tokens_required,
    }
    result.left_out += [what for what, applies in lost.items() if applies]
    return result


def family_of(image: Image) -> ImageFamily | None:
    """Tells the family from the name that the image's publisher gave it."""
    name = image.name
    if re.match(r"amazon-eks-(gpu-|arm64-)?node-1\.", name):
        return "al2"
    if name.startswith("amazon-eks-node-al2023-"):
        return "al2023"
    if name.startswith("bottlerocket-"):
        return "bottlerocket-fips" if "-fips-" in name else "bottlerocket"
    if found := re.match(r"ubuntu-eks(-pro)?/.*-(22|24)\.04-", name):
        return cast(ImageFamily, f"ubuntu{found[2]}04{found[1] or ''}")
    if found := re.match(r"Windows_Server-(2019|2022|2025)-English-(Core|Full)-", name):
        return cast(ImageFamily, f"windows{found[1]}{'-full' if found[2] == 'Full' else ''}")
    return None


def _labels(labels: dict[str, str], result: Derived) -> dict[str, str]:
    own = {key: value for key, value in labels.items() if not key.startswith(_THEIR_LABELS)}
    usable = {key: value for key, value in own.items() if not syntax.check_label(key, value)}
    result.left_out += [f"the label {key}" for key in own if key not in usable and not syntax.check_key(key)]
    if any(map(syntax.check_key, own)):
        result.left_out.append("labels that its user data works out at boot")
    return usable


def _taints(taints: list[str], result: Derived) -> list[dict[str, str]]:
    found = list(map(_TAINT.fullmatch, taints))
    if not all(found):
        result.left_out.append("taints that its user data works out at boot")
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
