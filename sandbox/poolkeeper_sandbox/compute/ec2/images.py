"""Serves the public node images through EC2 and SSM, and images made to misbehave."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from fnmatch import fnmatchcase
from typing import Any

from moto.ec2.models.amis import Ami, AmiBackend
from moto.ssm.models import Parameter, SimpleSystemManagerBackend

from poolkeeper_sandbox.compute.calls import Document
from poolkeeper_sandbox.compute.ec2.public_images import (
    ARCHITECTURES,
    FAMILIES,
    RELEASED,
    Image,
    public_images,
    public_parameters,
    release_date,
)
from poolkeeper_sandbox.compute.patches import Patches
from poolkeeper_sandbox.versions import KUBERNETES_VERSION

BEHAVIOURS = ("good", "never-joins", "crashes-pods")


class NodeAmi(Ami):  # type: ignore[misc]
    volumes: dict[str, int]

    @property
    def block_device_mappings(self) -> list[Document]:
        ebs = {"SnapshotId": self.ebs_snapshot.id, "VolumeType": "gp3", "DeleteOnTermination": True, "Encrypted": False}
        return [{"DeviceName": device, "Ebs": ebs | {"VolumeSize": size}} for device, size in self.volumes.items()]


@dataclass
class _Release:
    week: int
    behaviour: str
    published_at: datetime
    recalled_at: datetime | None = None

    @property
    def name(self) -> str:
        return f"v{release_date(self.week):%Y%m%d}"


def _this_month() -> datetime:
    """AWS publishes images every month, so the first release is never old, whatever date its name keeps here."""
    return datetime.now(UTC).replace(day=1, hour=0, minute=0, second=0, microsecond=0)


class Images:
    def __init__(self) -> None:
        self._releases = [_Release(0, "good", _this_month())]
        self._custom: dict[str, Image] = {}

    def install(self, patches: Patches) -> None:
        # moto's own 1,365 images cost half a second per region, and none of them is a node image.
        patches.wrap(AmiBackend, "_load_amis", lambda *_: None)
        patches.wrap(AmiBackend, "describe_images", self._describe_images)
        patches.wrap(SimpleSystemManagerBackend, "get_parameter", self._get_parameter)
        patches.wrap(SimpleSystemManagerBackend, "get_parameters", _get_parameters)

    def add(self, behaviour: str, architecture: str) -> str:
        if behaviour not in BEHAVIOURS:
            raise ValueError(f"behaviour must be one of {', '.join(BEHAVIOURS)}")
        if architecture not in ARCHITECTURES:
            raise ValueError(f"architecture must be one of {', '.join(ARCHITECTURES)}")
        name = f"amazon-eks-node-al2023-{architecture}-standard-{KUBERNETES_VERSION}-v{RELEASED:%Y%m%d}"
        image_id = f"ami-0{secrets.token_hex(8)}"
        name += f"-{len(self._custom) + 1}"
        self._custom[image_id] = Image(image_id, name, architecture, KUBERNETES_VERSION, behaviour)
        return image_id

    def publish(self, behaviour: str) -> str:
        """Returns the name of the new release of Amazon Linux."""
        if behaviour not in BEHAVIOURS:
            raise ValueError(f"behaviour must be one of {', '.join(BEHAVIOURS)}")
        self._releases.append(_Release(len(self._releases), behaviour, datetime.now(UTC)))
        return self._releases[-1].name

    def recall(self, name: object) -> None:
        if not (release := next((one for one in self._releases if one.name == name), None)):
            raise ValueError(f"recall needs one of the releases {', '.join(one.name for one in self._releases)}")
        release.recalled_at = datetime.now(UTC)

    def clear_recalls(self) -> None:
        for release in self._releases:
            release.recalled_at = None

    def find(self, ec2: Any, image_id: str) -> Image | None:
        if image_id in ec2.deleted_amis:
            return None
        found = ((one, public_images(ec2.region_name, one.week).get(image_id)) for one in self._releases)
        published = (replace(image, behaviour=release.behaviour) for release, image in found if image)
        return self._custom.get(image_id) or next(published, None)

    def all(self, ec2: Any) -> list[Image]:
        return [image for image, _ in self._with_releases(ec2)]

    def _with_releases(self, ec2: Any) -> list[tuple[Image, _Release | None]]:
        found: list[tuple[Image, _Release | None]] = [
            (image, one) for one in self._releases for image in public_images(ec2.region_name, one.week).values()
        ]
        found += [(image, None) for image in self._custom.values()]
        return [(image, release) for image, release in found if image.id not in ec2.deleted_amis]

    def _describe_images(self, moto: Callable[..., Any], ec2: Any, ami_ids: Any = None, *args: Any, **more: Any) -> Any:
        names = (more.get("filters") or next(iter(args), None) or {}).get("name", ["*"])
        for image, release in self._with_releases(ec2):
            if image.id in ami_ids if ami_ids else any(fnmatchcase(image.name, name) for name in names):
                if image.id not in ec2.amis:
                    ec2.amis[image.id] = _ami(ec2, image, release)
                if release:
                    deprecated_at = release.recalled_at or release.published_at + timedelta(days=730)
                    ec2.amis[image.id].deprecation_time = deprecated_at.strftime("%Y-%m-%dT%H:%M:%S.000Z")
        return moto(ec2, ami_ids, *args, **more)

    def _parameters(self, region: str) -> dict[str, str]:
        """After a recall, AWS recommends the release before."""
        week = max((release.week for release in self._releases if not release.recalled_at), default=0)
        return public_parameters(region) | public_parameters(region, week) if week else public_parameters(region)

    def _get_parameter(self, moto: Callable[..., Any], ssm: Any, name: str) -> Any:
        if (value := self._parameters(ssm.region_name).get(name)) is None:
            return moto(ssm, name)
        return Parameter("", name, value, "String", None, None, None, RELEASED, 1, "text")


def _description(image: Image) -> str:
    versions = f"k8s: {image.kubernetes_version}.1, containerd: 2.1.*"
    return {
        "al2023": f"EKS-optimized Kubernetes node based on Amazon Linux 2023, ({versions})",
        "al2": f"EKS Kubernetes Worker AMI with AmazonLinux2 image, ({versions})",
        "ubuntu": f"Canonical, Ubuntu EKS Node OS (k8s_{image.kubernetes_version})",
    }.get(image.family, image.name)


def _ami(ec2: Any, image: Image, release: _Release | None) -> NodeAmi:
    family, official = FAMILIES[image.family], release is not None
    ami = NodeAmi(
        ec2,
        image.id,
        name=image.name,
        description=_description(image),
        owner_id=family.owner if official else None,
        owner_alias="amazon" if official else None,
        public=official,
        virtualization_type="hvm",
        architecture=image.architecture,
        platform="windows" if image.family == "windows" else None,
        creation_date=release.published_at if release else _this_month(),
        root_device_type="ebs",
        root_device_name=family.root_device,
        region_name=f"{ec2.region_name}a",
    )
    ami.volumes = family.volumes
    return ami


def _get_parameters(moto: Callable[..., Any], ssm: Any, names: list[str]) -> Any:
    public = public_parameters(ssm.region_name)
    return moto(ssm, names) | {name: ssm.get_parameter(name) for name in names if name in public}
