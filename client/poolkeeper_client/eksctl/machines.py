"""What an eksctl node group's machines are: image, boot settings, volumes and placement."""

import re
from typing import get_type_hints

from poolkeeper_client.eksctl.section import Document, Malformed, Section, present
from poolkeeper_client.node_bodies import Kubelet

_FAMILIES = {
    "amazonlinux2023": "al2023",
    "bottlerocket": "bottlerocket",
    "bottlerocketfips": "bottlerocket-fips",
    **{f"ubuntu{release}": f"ubuntu{release}" for release in ("2204", "2404", "2604")},
    **{f"ubuntupro{release}": f"ubuntu{release}-pro" for release in ("2204", "2404", "2604")},
    **{f"windowsserver{year}corecontainer": f"windows{year}" for year in (2019, 2022, 2025)},
    **{f"windowsserver{year}fullcontainer": f"windows{year}-full" for year in (2019, 2022, 2025)},
}
_SUCCESSORS = {"amazonlinux2": "al2023", "ubuntu": "ubuntu2404", "windowsserver": "windows2022"}
_KEY = r"arn:aws[a-z-]*:kms:[a-z0-9-]+:[0-9]{12}:(key|alias)/[\w/-]+"
_IMAGE = "ami-[0-9a-f]{8,17}"
_ROOT_TYPES = "gp2|gp3|io1|io2|standard"


def image(group: Section) -> Document:
    asked = group.text("amiFamily")
    override = group.peek("overrideBootstrapCommand")
    if not asked and re.fullmatch(_IMAGE, str(group.peek("ami"))):
        if "bootstrap.sh" in str(override):
            group.drop(
                "ami", "its bootstrap.sh shows that it is not AL2023. If it is Ubuntu, set image and imageFamily"
            )
        else:
            group.note("ami", "is taken for AL2023, because amiFamily is missing. If it is not, change imageFamily")
    asked = asked or "AmazonLinux2023"
    if not (family := _FAMILIES.get(asked.lower())):
        if not (family := next((new for old, new in _SUCCESSORS.items() if asked.lower().startswith(old)), None)):
            raise Malformed(group.at("amiFamily"), f"{asked} is not a family that eksctl has")
        group.note("amiFamily", f"{asked} gets no more EKS images, so the pool has {family}; check its commands")
        group.drop("ami", f"it is an image of {asked}")
    ami = group.text("ami")
    named = group.matching("ami", [None if ami in ("auto", "auto-ssm", "static") else ami], _IMAGE, "an image's id")
    group.drop("releaseVersion", "name that release's image in image")
    return {"imageFamily": family, "image": next(iter(named), None)}


def boot(group: Section, family: str) -> Document:
    if family.startswith("bottlerocket"):
        group.drop("preBootstrapCommands", "Bottlerocket has no shell")
    commands = group.texts("preBootstrapCommands")
    if family == "al2023" and any("/etc/eks/bootstrap.sh" in command for command in commands):
        group.note("preBootstrapCommands", "left out: those that use /etc/eks/bootstrap.sh, which AL2023 lacks")
        commands = [command for command in commands if "/etc/eks/bootstrap.sh" not in command]
    group.drop("overrideBootstrapCommand", "Poolkeeper joins the node; use kubelet, maxPods and preBootstrapCommands")
    if (runtime := group.text("containerRuntime")) not in (None, "containerd"):
        group.note("containerRuntime", f"left out: every image runs containerd, not {runtime}")
    extra = group.section("kubeletExtraConfig")
    kubelet = {name: _setting(extra, name) for name in get_type_hints(Kubelet) if name in extra}
    if address := group.text("clusterDNS"):
        kubelet["clusterDNS"] = [address]
    bottlerocket = group.section("bottlerocket")
    settings = bottlerocket.raw("settings") or {}
    if not isinstance(settings, dict) or not all(
        isinstance(settings.get(k, {}), dict) for k in ("kubernetes", "host-containers")
    ):
        raise Malformed(bottlerocket.at("settings"), "must be a map of Bottlerocket's settings")
    if bottlerocket.flag("enableAdminContainer"):
        admin = settings.setdefault("host-containers", {}).setdefault("admin", {})
        if isinstance(admin, dict):
            admin["enabled"] = True
    limits = (
        group.number("maxPodsPerNode"),
        extra.number("maxPods"),
        settings.get("kubernetes", {}).pop("max-pods", None),
    )
    return {
        "preBootstrapCommands": [command for command in commands if command],
        "kubelet": present(kubelet),
        "maxPods": next(filter(None, limits), None),
        "bottlerocketSettings": present(settings),
    }


def volumes(group: Section) -> Document:
    key = group.one_matching("volumeKmsKeyID", _KEY, "a key's ARN")
    encrypted = bool(group.flag("volumeEncrypted") or key)
    main = _volume(group, _ROOT_TYPES)
    extra = []
    for entry in group.sections("additionalVolumes"):
        if bool(entry.flag("volumeEncrypted")) != encrypted:
            entry.note("volumeEncrypted", "all of a pool's volumes are encrypted as volumeEncryption says")
        if device := entry.text("volumeName"):
            extra.append({"deviceName": device, **_volume(entry, f"{_ROOT_TYPES}|st1|sc1")})
        else:
            entry.note("", "left out: it has no volumeName")
    return {
        **{f"volume{name.title()}": value for name, value in main.items()},
        "volumeEncryption": present({"enabled": encrypted, "encryptionKeyARN": key}),
        "additionalVolumes": extra,
    }


def launch(group: Section) -> Document:
    if group.flag("disableIMDSv1") is False:
        group.note("disableIMDSv1", "left out: Poolkeeper's nodes always require IMDSv2")
    reservation = group.section("capacityReservation")
    target = reservation.section("capacityReservationTarget")
    choices = (
        target.one_matching("capacityReservationID", "cr-[0-9a-f]+", "a reservation's id"),
        target.text("capacityReservationResourceGroupARN"),
        reservation.one_matching("capacityReservationPreference", "open|none", "open or none"),
    )
    return {
        "metadataHopLimit": None if group.flag("disablePodIMDS") else 2,
        "detailedMonitoring": group.flag("enableDetailedMonitoring") or None,
        "efa": group.flag("efaEnabled") or None,
        "placementGroup": group.section("placement").text("groupName"),
        "capacityReservation": next(filter(None, choices), None),
    }


def _volume(fields: Section, types: str) -> Document:
    kind = fields.one_matching("volumeType", types, "a type that this volume can have") or "gp3"
    speeds = {"iops": fields.number("volumeIOPS"), "throughput": fields.number("volumeThroughput")}
    if kind == "io1":
        speeds["iops"] = speeds["iops"] or 100
    for name, key, kinds in (
        ("iops", "volumeIOPS", ("gp3", "io1", "io2")),
        ("throughput", "volumeThroughput", ("gp3",)),
    ):
        if kind not in kinds and speeds.pop(name):
            fields.note(key, f"left out: a volume of type {kind} takes none")
    baseline = {"iops": 3000, "throughput": 125} if kind == "gp3" else {}
    faster = {name: value for name, value in speeds.items() if value and value != baseline.get(name)}
    return {"size": fields.number("volumeSize") or 80, "type": kind, **faster}


def _setting(extra: Section, name: str) -> object:
    """Quantities and thresholds are text, also when they look like numbers."""
    return extra.pairs(name) if re.fullmatch(r"\w+Reserved|eviction(Hard|Soft\w*)", name) else extra.raw(name)
