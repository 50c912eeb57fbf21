"""Releases of the published node images. An image's id is regional; its release's name is the same everywhere."""

import re
from datetime import datetime, timedelta

from poolkeeper.domain.pool.facts import Image

RELEASE, PARAMETER = "release:", "ssm:"
# How the names of Amazon Linux, Bottlerocket, Ubuntu and Windows images end. Bottlerocket adds its commit.
_ENDING = re.compile(
    r"(?P<series>.+-)(?P<release>v[0-9]{8}|v[0-9]+\.[0-9]+\.[0-9]+|[0-9]{8}(\.[0-9]+)?|[0-9]{4}\.[0-9]{2}\.[0-9]{2})"
    r"(?P<commit>-[0-9a-f]{8})?"
)
# AWS deprecates every public image after two years, which is no recall.
_USUAL_LIFE = timedelta(days=700)


def release_of(name: str | None) -> str | None:
    found = _ENDING.fullmatch(name or "")
    return found["release"] if found else None


def series_of(name: str) -> str | None:
    """What the names of all releases for one Kubernetes version and one kind of hardware begin with."""
    found = _ENDING.fullmatch(name)
    return found["series"] if found else None


def order_of(release: str) -> tuple[int, ...]:
    """It sorts the releases of one family, the oldest first."""
    return tuple(map(int, re.findall("[0-9]+", release)))


def is_recalled(image: Image, now: datetime) -> bool:
    if not (image.deprecated_at and image.created_at):
        return False
    return image.deprecated_at <= now and image.deprecated_at < image.created_at + _USUAL_LIFE


def is_image_id(choice: str | None) -> bool:
    """The other choices are resolved once, when a request is admitted."""
    return bool(choice and choice.startswith("ami-"))
