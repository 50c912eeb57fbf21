"""The operating systems that nodes can run, and where their makers publish images."""

import re
from typing import Annotated, Literal

from pydantic import BeforeValidator

ImageFamily = Literal[
    "al2",  # only of a group that was adopted
    "al2023",
    "bottlerocket",
    "bottlerocket-fips",
    "ubuntu2204",
    "ubuntu2404",
    "ubuntu2604",
    "ubuntu2204-pro",
    "ubuntu2404-pro",
    "ubuntu2604-pro",
    "windows2019",
    "windows2022",
    "windows2025",
    "windows2019-full",
    "windows2022-full",
    "windows2025-full",
]
# The families of one system read the same user data.
System = Literal["al2023", "bottlerocket", "ubuntu", "windows"]

AL2_ENDED = (
    "Amazon Linux 2 has had no EKS images or fixes since 2025-11-26. Use imageFamily al2023: drop calls of "
    "/etc/eks/bootstrap.sh, move kubelet flags to kubelet, and set metadataHopLimit: 2 if pods use the node's role"
)
_SYSTEMS: tuple[System, ...] = ("al2023", "bottlerocket", "ubuntu", "windows")


def _not_al2(value: object) -> object:
    if isinstance(value, str) and value != "al2" and re.fullmatch(r"(al|amazon-?linux-?)2([-_].*)?", value.lower()):
        raise ValueError(AL2_ENDED)
    return value


FamilyChoice = Annotated[ImageFamily, BeforeValidator(_not_al2)]


def system_of(family: ImageFamily) -> System:
    return next((system for system in _SYSTEMS if family.startswith(system)), "al2023")


def image_parameter(family: ImageFamily, version: str, architecture: str, accelerator: str) -> str:
    """The public SSM parameter that holds the newest image."""
    system = system_of(family)
    release, _, edition = family.removeprefix(system).partition("-")
    if system == "al2023":
        path = f"eks/optimized-ami/{version}/amazon-linux-2023/{architecture}/{accelerator}/recommended/image_id"
    elif system == "bottlerocket":
        # The standard variant has the Neuron driver.
        variant = "-".join(filter(None, [version, "nvidia" if accelerator == "nvidia" else "", edition]))
        path = f"bottlerocket/aws-k8s-{variant}/{architecture}/latest/image_id"
    elif system == "ubuntu":
        product = f"{'eks-pro' if edition else 'eks'}/{release[:2]}.{release[2:]}"
        processor, volume = architecture.replace("x86_64", "amd64"), "gp2" if release == "2204" else "gp3"
        path = f"canonical/ubuntu/{product}/{version}/stable/current/{processor}/hvm/ebs-{volume}/ami-id"
    else:
        name = f"Windows_Server-{release}-English-{'Full' if edition else 'Core'}-EKS_Optimized-{version}"
        path = f"ami-windows-latest/{name}/image_id"
    return f"/aws/service/{path}"
