"""What the background pass has seen of a pool, judged by the nodes that run and not by what the pool asks for."""

from collections.abc import Collection, Mapping
from datetime import datetime
from typing import Literal, NamedTuple

from pydantic import Field

from poolkeeper.domain.model import Model
from poolkeeper.domain.pool.facts import Image
from poolkeeper.domain.pool.releases import is_recalled, order_of, release_of
from poolkeeper.domain.versions import minor

State = Literal["current", "behind", "recalled", "unknown"]
Health = Literal["HEALTHY", "DEGRADED", "UNKNOWN"]
BRAKED = "Repair brakes, because "
_WORST_FIRST: tuple[State, ...] = ("recalled", "behind", "unknown", "current")


class Observation(Model):
    cluster: str
    node_pool: str
    state: State = "unknown"
    reason: str = ""
    release: str | None = Field(None, description="Of the nodes that are worst off")
    newest_release: str | None = None
    days_behind: int | None = Field(None, description="Between the publication of those two")
    nodes: int | None = None
    outdated_nodes: int | None = Field(None, description="Those that the pool's last change has not replaced")
    oldest_node_age: int | None = Field(None, description="In seconds")
    kubelet_versions: list[str] | None = None
    support_ends_at: datetime | None = Field(None, description="Standard support, for the oldest of those versions")
    health: Health = "UNKNOWN"
    health_reason: str | None = None
    repair: str | None = Field(None, description="What node repair is doing about it, or why it brakes")
    observed_at: datetime | None = None

    @property
    def is_braked(self) -> bool:
        return bool(self.repair and self.repair.startswith(BRAKED))


class FleetStatus(Model):
    node_pools: list[Observation]
    next_token: str | None = None


class Verdict(NamedTuple):
    state: State
    reason: str = ""
    release: str | None = None
    days_behind: int | None = None


def judge_images(running: Mapping[str, Image | None], newest: Image | None, is_by_rule: bool, now: datetime) -> Verdict:
    """`newest` is what `image: latest` would give the pool. An image that EC2 no longer describes is None."""
    verdicts = (_judge(image_id, image, newest, is_by_rule, now) for image_id, image in running.items())
    return min(verdicts, key=lambda verdict: (_WORST_FIRST.index(verdict.state), -(verdict.days_behind or 0)))


def _judge(image_id: str, image: Image | None, newest: Image | None, is_by_rule: bool, now: datetime) -> Verdict:
    if not image:
        return Verdict("unknown", f"Image {image_id} no longer exists, or is no longer shared.")
    release = release_of(image.name) or image.name
    days = (
        max(0, (newest.created_at - image.created_at).days)
        if newest and newest.created_at and image.created_at
        else None
    )
    if is_recalled(image, now):
        return Verdict("recalled", f"Its publisher has recalled {image.name}.", release, days)
    if not newest:
        return Verdict("unknown", "No image is published for its family and Kubernetes version.", release)
    if image.id == newest.id:
        return Verdict("current", "", release, 0)
    if is_by_rule:
        return Verdict("behind", f"The cluster's defaults.images name {newest.id}.", release, days)
    if not image.public or not release_of(image.name):
        return Verdict(
            "unknown", f"{image.id} is a custom image, and no rule in defaults.images names the newest.", release
        )
    made_for, wanted = image.kubernetes_version, newest.kubernetes_version
    if made_for and wanted and minor(made_for) < minor(wanted):
        return Verdict(
            "behind", f"Its image is for Kubernetes {made_for}, and the cluster has {wanted}.", release, days
        )
    # AWS's recommendation can move back after a recall.
    if order_of(release) >= order_of(release_of(newest.name) or ""):
        return Verdict("current", "", release, 0)
    return Verdict("behind", f"Release {release_of(newest.name)} is out.", release, days)


def as_shown(found: Observation | None, cluster: str, pool: str, stale_before: datetime) -> Observation:
    """What was seen long ago says nothing about today."""
    if not found:
        return Observation(cluster=cluster, node_pool=pool, reason="It has not been observed yet.")
    if found.observed_at and found.observed_at < stale_before:
        return found.model_copy(
            update={"state": "unknown", "health": "UNKNOWN", "reason": "Its last observation is too old."}
        )
    return found


def measures_of_fleet(seen: Collection[Observation]) -> dict[str, float]:
    """A metric costs only in the hours in which it is published, so one that is zero is left out."""
    counts = {f"Pools{state.capitalize()}": sum(one.state == state for one in seen) for state in _WORST_FIRST[:-1]}
    counts["PoolsDegraded"] = sum(one.health == "DEGRADED" for one in seen)
    return {name: count for name, count in counts.items() if count}
