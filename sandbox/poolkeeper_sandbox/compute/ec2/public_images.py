"""The node images that AWS and Canonical publish, under their real names and SSM parameters."""

import hashlib
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cache, partial

from poolkeeper_sandbox.versions import VERSIONS

ARCHITECTURES = ("x86_64", "arm64")
RELEASED = datetime(2026, 12, 1, tzinfo=UTC)


@dataclass(frozen=True)
class Family:
    title: str
    owner: str
    # The image's own volumes in GiB, the root first.
    volumes: dict[str, int]

    @property
    def root_device(self) -> str:
        return next(iter(self.volumes))


FAMILIES = {
    "al2023": Family("Amazon Linux 2023", "602401143452", {"/dev/xvda": 20}),
    "al2": Family("Amazon Linux 2", "602401143452", {"/dev/xvda": 20}),
    "bottlerocket": Family("Bottlerocket OS", "092701018921", {"/dev/xvda": 2, "/dev/xvdb": 20}),
    "ubuntu": Family("Ubuntu", "099720109477", {"/dev/sda1": 20}),
    "windows": Family("Windows Server", "957547624766", {"/dev/sda1": 50}),
}


@dataclass(frozen=True)
class Image:
    id: str
    name: str
    architecture: str
    kubernetes_version: str
    behaviour: str = "good"
    family: str = "al2023"
    drivers: tuple[str, ...] = ()
    release: str = ""
    # The managed node groups' AMI type that stands for it.
    ami_type: str | None = None
    # Its public parameters, the one that holds its id first; None stands for the id.
    parameters: dict[str, str | None] = field(default_factory=dict, compare=False)


def release_date(week: int) -> datetime:
    """The date in the names of a release. The first is that of week 0."""
    return RELEASED + timedelta(weeks=week)


@cache
def public_images(region: str, week: int = 0) -> dict[str, Image]:
    """By id. An image has one id per region, the same in every account."""
    makers = (_al2023, _bottlerocket, _ubuntu, _windows)
    images = [image for version in VERSIONS for make in makers for image in make(region, version, week)]
    images += [] if week else [image for version in VERSIONS for image in _al2(region, version)]
    return {image.id: image for image in images}


@cache
def public_parameters(region: str, week: int = 0) -> dict[str, str]:
    return {
        f"/aws/service/{path}": value or image.id
        for image in public_images(region, week).values()
        for path, value in image.parameters.items()
    }


def _id(region: str, name: str) -> str:
    return "ami-0" + hashlib.sha256(f"{region}/{name}".encode()).hexdigest()[:16]


def _type_architecture(architecture: str) -> str:
    return "ARM_64" if architecture == "arm64" else architecture


def _eks_parameters(version: str, variant: str, name: str, release: str) -> dict[str, str | None]:
    path = f"eks/optimized-ami/{version}/{variant}/recommended"
    return {f"{path}/image_id": None, f"{path}/image_name": name, f"{path}/release_version": release}


def _al2023(region: str, version: str, week: int) -> Iterator[Image]:
    release = f"{version}.1-{release_date(week):%Y%m%d}"
    for architecture, variant in itertools.product(ARCHITECTURES, ("standard", "nvidia", "neuron")):
        if (architecture, variant) != ("arm64", "neuron"):
            name = f"amazon-eks-node-al2023-{architecture}-{variant}-{version}-v{release_date(week):%Y%m%d}"
            yield Image(
                *(_id(region, name), name, architecture, version),
                drivers=() if variant == "standard" else (variant,),
                release=release,
                ami_type=f"AL2023_{_type_architecture(architecture)}_{variant.upper()}",
                parameters=_eks_parameters(version, f"amazon-linux-2023/{architecture}/{variant}", name, release),
            )


def _al2(region: str, version: str) -> Iterator[Image]:
    variants = {"": ("x86_64", "AL2_x86_64"), "-gpu": ("x86_64", "AL2_x86_64_GPU"), "-arm64": ("arm64", "AL2_ARM_64")}
    for suffix, (architecture, ami_type) in variants.items() if version <= "1.32" else ():
        name, release = f"amazon-eks{suffix}-node-{version}-v20251120", f"{version}.9-20251120"
        yield Image(
            *(_id(region, name), name, architecture, version),
            family="al2",
            drivers=("nvidia", "neuron") if suffix == "-gpu" else (),
            release=release,
            ami_type=ami_type,
            parameters=_eks_parameters(version, f"amazon-linux-2{suffix}", name, release),
        )


def _bottlerocket(region: str, version: str, week: int) -> Iterator[Image]:
    release = f"1.{62 + week}.0-4f1a7c20"
    for architecture, variant in itertools.product(ARCHITECTURES, ("", "-nvidia", "-fips", "-nvidia-fips")):
        machine = "aarch64" if architecture == "arm64" else architecture
        name = f"bottlerocket-aws-k8s-{version}{variant}-{machine}-v{release}"
        path = f"bottlerocket/aws-k8s-{version}{variant}/{architecture}/latest"
        yield Image(
            *(_id(region, name), name, architecture, version),
            family="bottlerocket",
            # Neuron's driver is in the plain variant.
            drivers=("nvidia",) if "nvidia" in variant else ("neuron",),
            release=release,
            ami_type=f"BOTTLEROCKET_{_type_architecture(architecture)}{variant.upper().replace('-', '_')}",
            parameters={f"{path}/image_id": None, f"{path}/image_version": release},
        )


def _ubuntu(region: str, version: str, week: int) -> Iterator[Image]:
    # 22.04 ends at 1.32, but for Ubuntu Pro.
    releases = [("eks", "noble", "24.04", "gp3"), ("eks-pro", "noble", "24.04", "gp3")]
    releases += [("eks", "jammy", "22.04", "gp2")] if version <= "1.32" else []
    releases += [("eks-pro", "jammy", "22.04", "gp2")] if version <= "1.34" else []
    releases += [(product, "resolute", "26.04", "gp3") for product in ("eks", "eks-pro") if version >= "1.36"]
    for architecture, (product, code, number, disk) in itertools.product(ARCHITECTURES, releases):
        machine, store = architecture.replace("x86_64", "amd64"), "hvm-ssd-gp3" if disk == "gp3" else "hvm-ssd"
        name = f"ubuntu-{product}/k8s_{version}/images/{store}/ubuntu-{code}-{number}-{machine}-server-{release_date(week):%Y%m%d}"
        path = partial("canonical/ubuntu/{}/{}/{}/stable/current/{}/hvm/ebs-{}/ami-id".format, product)
        yield Image(
            *(_id(region, name), name, architecture, version),
            family="ubuntu",
            parameters={path(release, version, machine, disk): None for release in (number, code)},
        )


def _windows(region: str, version: str, week: int) -> Iterator[Image]:
    years = ("2019", "2022", "2025") if version >= "1.35" else ("2019", "2022")
    for year, edition in itertools.product(years, ("Core", "Full")):
        series = f"Windows_Server-{year}-English-{edition}-EKS_Optimized-{version}"
        name = f"{series}-{release_date(week):%Y.%m.%d}"
        yield Image(
            *(_id(region, name), name, "x86_64", version),
            family="windows",
            release=f"{version}-{release_date(week):%Y.%m.%d}",
            ami_type=f"WINDOWS_{edition.upper()}_{year}_x86_64",
            parameters={f"ami-windows-latest/{series}/image_id": None},
        )
