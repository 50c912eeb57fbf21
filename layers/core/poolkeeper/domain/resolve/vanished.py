"""Things that a pool was given, and that have gone from the account since. Its running nodes do not need them."""

from pydantic.alias_generators import to_camel

from poolkeeper.domain.errors import Violation
from poolkeeper.domain.pool.facts import Image
from poolkeeper.domain.pool.spec import PoolSpec
from poolkeeper.domain.resolve.resolution import Resolving

_GONE = "does not exist in this"
_FIELDS = ("image", "key_name", "placement_group", "security_groups", "target_group_arns")


def stand_in_image(current: PoolSpec) -> Image:
    """All that the rest of the pool was resolved by."""
    windows = current.system == "windows"
    return Image(
        current.image, "", "gone", current.architecture, windows, current.root_device, current.os_volume_size or 0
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
        pool.result.warn(
            "NoNodeCanLaunch", f"{violation.field}: {violation.message}. Name another before the pool grows."
        )
