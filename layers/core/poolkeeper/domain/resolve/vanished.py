"""Things that a pool was given, and that have gone from the account since. Its running nodes do not need them."""

from typing import Any

from pydantic.alias_generators import to_camel

from poolkeeper.domain.errors import Violation
from poolkeeper.domain.pool.facts import Image
from poolkeeper.domain.pool.spec import PoolSpec
from poolkeeper.domain.resolve.resolution import Resolving

_GONE = "does not exist in this"
_FIELDS = ("image", "key_name", "placement_group", "security_groups", "target_group_arns")
# AWS makes its Windows images private after four months. This leaves a month for the roll.
_WINDOWS_WARNING_DAYS = 90
# The warnings that matter even to a pool that nobody changes.
LASTING_WARNINGS = ("ImageExpiring", "ImageRecalled", "NoNodeCanLaunch")


def stand_in_image(current: PoolSpec) -> Image:
    """All that the rest of the pool was resolved by."""
    windows = current.system == "windows"
    return Image(
        current.image, "", "gone", current.architecture, windows, current.root_device, current.os_volume_size or 0
    )


def image_record(image: Image, current: PoolSpec | None) -> dict[str, Any]:
    """The fields of a spec that outlast its image."""
    if current and image.state == "gone":
        version, created_at, name = current.image_kubernetes_version, current.image_created_at, current.image_name
    else:
        version, created_at, name = image.kubernetes_version, image.created_at, image.name
    return {"image_kubernetes_version": version, "image_created_at": created_at, "image_name": name or None}


def warn_of_expiry(pool: Resolving, image: Image) -> None:
    """A private image is the account's own copy, which stays."""
    if not (image.windows and image.public and image.created_at and pool.context.now):
        return
    if (days := (pool.context.now - image.created_at).days) >= _WINDOWS_WARNING_DAYS:
        cause = f"Image {image.id} is {days} days old, and AWS withdraws its Windows images after four months"
        pool.result.warn(
            "ImageExpiring", f"{cause}. No node can launch after that. Send image: latest to roll the pool."
        )


def set_aside_vanished(pool: Resolving) -> list[Violation]:
    """Takes the complaints about such things off the result, until it is known whether the change needs new nodes."""
    had = {to_camel(name): getattr(pool.current, name, None) or [] for name in _FIELDS}

    def is_about_one(violation: Violation) -> bool:
        values = had.get(violation.field, [])
        return any(
            f"{value} {_GONE}" in violation.message for value in ([values] if isinstance(values, str) else values)
        )

    vanished = list(filter(is_about_one, pool.result.violations))
    pool.result.violations = [violation for violation in pool.result.violations if violation not in vanished]
    return vanished


def judge_vanished(pool: Resolving, spec: PoolSpec, vanished: list[Violation]) -> None:
    if not (vanished and (current := pool.current)):
        return
    group = ("config_hash", "subnet_ids", "capacity_type", "spot_price")
    if any(getattr(spec, name) != getattr(current, name) for name in group):
        pool.result.violations += vanished
        return
    spec.launch_labels, spec.launch_tags = current.as_launched.labels, current.as_launched.tags
    for violation in vanished:
        effect = "No node can launch until it is replaced."
        pool.result.warn("NoNodeCanLaunch", f"{violation.field}: {violation.message}. {effect}")
