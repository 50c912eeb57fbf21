"""Which Kubernetes version may come next, and which version of an add-on goes with it."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from poolkeeper.domain.versions import MAX_SKEW, minor


@dataclass(frozen=True)
class Addon:
    version: str
    status: str
    issues: str = ""
    role_arn: str | None = None


@dataclass(frozen=True)
class AddonOffer:
    """For one Kubernetes version."""

    versions: tuple[str, ...]
    default: str


def check_version(current: str | None, wanted: str, supported: Collection[str]) -> str | None:
    if current and minor(wanted) < minor(current):
        return f"is older than the cluster's {current}, and a cluster is never downgraded"
    if current and minor(wanted)[1] > minor(current)[1] + 1:
        return f"skips a version: EKS moves one minor at a time, so ask for 1.{minor(current)[1] + 1} first"
    if wanted not in supported:
        return f"is not a version that EKS offers here: {', '.join(sorted(supported, key=minor))}"
    return None


def too_old(kubelets: Mapping[str, str], wanted: str) -> list[str]:
    return sorted(name for name, version in kubelets.items() if minor(wanted)[1] - minor(version)[1] > MAX_SKEW)


def addon_version(installed: str | None, offer: AddonOffer, upgrading: bool) -> str:
    """Picks an unpinned add-on's version. EKS's default keeps moving, so only an upgrade follows it, and only up."""
    if installed is None:
        return offer.default
    if not upgrading or (installed in offer.versions and _numbers(installed) >= _numbers(offer.default)):
        return installed
    return offer.default


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall("[0-9]+", version)]
