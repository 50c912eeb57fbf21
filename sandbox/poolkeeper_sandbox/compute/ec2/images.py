"""Serves the public node images through EC2 and SSM, and images made to misbehave."""

import secrets
from collections.abc import Callable
from datetime import UTC, datetime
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


class Images:
    def __init__(self) -> None:
        self._custom: dict[str, Image] = {}

    def install(self, patches: Patches) -> None:
        # moto's own 1,365 images cost half a second per region, and none of them is a node image.
        patches.wrap(AmiBackend, "_load_amis", lambda *_: None)
        patches.wrap(AmiBackend, "describe_images", self._describe_images)
        patches.wrap(SimpleSystemManagerBackend, "get_parameter", _get_parameter)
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

    def find(self, ec2: Any, image_id: str) -> Image | None:
        if image_id in ec2.deleted_amis:
            return None
        return self._custom.get(image_id) or public_images(ec2.region_name).get(image_id)

    def all(self, ec2: Any) -> list[Image]:
        images = {**public_images(ec2.region_name), **self._custom}
        return [image for image in images.values() if image.id not in ec2.deleted_amis]

    def _describe_images(self, moto: Callable[..., Any], ec2: Any, ami_ids: Any = None, *args: Any, **more: Any) -> Any:
        for image in self.all(ec2):
            if image.id not in ec2.amis and (not ami_ids or image.id in ami_ids):
                ec2.amis[image.id] = _ami(ec2, image, official=image.id not in self._custom)
        return moto(ec2, ami_ids, *args, **more)


def _description(image: Image) -> str:
    versions = f"k8s: {image.kubernetes_version}.1, containerd: 2.1.*"
    return {
        "al2023": f"EKS-optimized Kubernetes node based on Amazon Linux 2023, ({versions})",
        "al2": f"EKS Kubernetes Worker AMI with AmazonLinux2 image, ({versions})",
        "ubuntu": f"Canonical, Ubuntu EKS Node OS (k8s_{image.kubernetes_version})",
    }.get(image.family, image.name)


def _ami(ec2: Any, image: Image, official: bool) -> NodeAmi:
    family = FAMILIES[image.family]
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
        # AWS publishes images every month, so the newest is never old, whatever date its name keeps here.
        creation_date=datetime.now(UTC).replace(day=1, hour=0, minute=0, second=0, microsecond=0),
        root_device_type="ebs",
        root_device_name=family.root_device,
        region_name=f"{ec2.region_name}a",
    )
    ami.volumes = family.volumes
    return ami


def _get_parameter(moto: Callable[..., Any], ssm: Any, name: str) -> Any:
    if (value := public_parameters(ssm.region_name).get(name)) is None:
        return moto(ssm, name)
    return Parameter("", name, value, "String", None, None, None, RELEASED, 1, "text")


def _get_parameters(moto: Callable[..., Any], ssm: Any, names: list[str]) -> Any:
    public = public_parameters(ssm.region_name)
    return moto(ssm, names) | {name: ssm.get_parameter(name) for name in names if name in public}
