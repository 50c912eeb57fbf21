"""Choosing a campaign's targets, pinning one release for each image family, and finding its image everywhere."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple, TypeVar

from poolkeeper.aws.errors import AWS_FAILURES
from poolkeeper.domain import limits
from poolkeeper.domain.cluster.control_plane import check_version
from poolkeeper.domain.cluster.records import Cluster, Pool
from poolkeeper.domain.errors import Finding, Invalid, Unavailable, some_of
from poolkeeper.domain.fleet.campaign import Stage, Target
from poolkeeper.domain.fleet.campaign_requests import CampaignRequest, StageRequest
from poolkeeper.domain.paging import all_pages
from poolkeeper.domain.pool.facts import Catalog, Image
from poolkeeper.domain.pool.families import ImageFamily, image_parameter
from poolkeeper.domain.pool.releases import PARAMETER, RELEASE, is_recalled, order_of, release_of
from poolkeeper.domain.resolve.hardware import check_image, image_by_rule
from poolkeeper.domain.versions import minor
from poolkeeper.services.context import Context

K = TypeVar("K")
T = TypeVar("T")
U = TypeVar("U")
_THREADS = 8
_Member = tuple[Cluster, Pool]


class _Series(NamedTuple):
    """Public images are the same in every account."""

    family: ImageFamily
    region: str
    version: str
    architecture: str
    accelerator: str

    def __str__(self) -> str:
        return f"{self.family} {self.architecture} {self.accelerator} for Kubernetes {self.version} in {self.region}"


class _Offer(NamedTuple):
    releases: dict[str, Image]
    recommended: str | None


@dataclass
class CampaignPlanner:
    context: Context
    asked: CampaignRequest
    now: datetime
    releases: dict[ImageFamily, str] = field(default_factory=dict)
    warnings: list[Finding] = field(default_factory=list)
    _catalogs: dict[tuple[str, str], Catalog] = field(default_factory=dict)
    _running: dict[tuple[str, str, str], Image | None] = field(default_factory=dict)
    _offers: dict[_Series, _Offer] = field(default_factory=dict)

    def plan(self) -> list[Stage]:
        chosen = self._choose_clusters()
        pools: dict[str, list[Pool]] = {}
        for pool in all_pages(lambda after: self.context.store.pools(None, after, 1000)):
            pools.setdefault(pool.cluster, []).append(pool)
        members = [self._members(n, stage, chosen[n], pools) for n, stage in enumerate(self.asked.stages)]
        everyone = [member for of_stage in members for member in of_stage]
        if len(everyone) > limits.CAMPAIGN_TARGETS:
            raise Invalid.of("stages", f"choose {len(everyone)} pools, and a campaign takes {limits.CAMPAIGN_TARGETS}")
        self._check_alarms()
        if self.asked.version:
            self._check_versions([cluster for of_stage in chosen for cluster in of_stage], self.asked.version)
        self._look_up_images(everyone)
        stages = []
        for stage, clusters, of_stage in zip(self.asked.stages, chosen, members, strict=True):
            if self.asked.version:
                targets = [self._upgrade_of(cluster, pools.get(cluster.name, [])) for cluster in clusters]
            else:
                targets = [self._roll_of(cluster, pool) for cluster, pool in of_stage]
            stages.append(Stage(**stage.model_dump(exclude={"clusters", "node_pools"}), targets=targets))
        self._warn_of_untried(members)
        return stages

    def _choose_clusters(self) -> list[list[Cluster]]:
        clusters = all_pages(lambda after: self.context.store.clusters(after, 1000))
        chosen, stage_of, complaints = [], dict[str, str](), []
        for number, stage in enumerate(self.asked.stages):
            found = [one for one in clusters if one.identity and stage.clusters.items() <= one.labels.items()]
            if not found:
                labels = ", ".join(f"{key}={value}" for key, value in stage.clusters.items())
                complaints.append(
                    (f"stages[{number}].clusters", f"no registered cluster has the labels {labels or '{}'}")
                )
            if twice := [one.name for one in found if stage_of.setdefault(one.name, stage.name) != stage.name]:
                message = f"also chooses {some_of(twice)}, and {twice[0]} is in stage {stage_of[twice[0]]} already"
                complaints.append((f"stages[{number}].clusters", message))
            chosen.append(found)
        Invalid.raise_for(complaints)
        return chosen

    def _members(
        self, number: int, stage: StageRequest, clusters: list[Cluster], pools: dict[str, list[Pool]]
    ) -> list[_Member]:
        found = [(cluster, pool) for cluster in clusters for pool in pools.get(cluster.name, []) if pool.exists]
        if unknown := sorted(set(stage.node_pools or []) - {pool.name for _, pool in found}):
            raise Invalid.of(f"stages[{number}].nodePools", f"no cluster of the stage has a pool {some_of(unknown)}")
        if not found and self.asked.image:
            raise Invalid.of(f"stages[{number}].clusters", "the clusters with these labels have no pool")
        return [(cluster, pool) for cluster, pool in found if not stage.node_pools or pool.name in stage.node_pools]

    def _check_alarms(self) -> None:
        alarms = self.context.aws_in(self.context.settings.aws_region).alarms
        Invalid.raise_for(
            (f"stages[{number}].alarms", f"CloudWatch has no alarm {name} in Poolkeeper's own account and region")
            for number, stage in enumerate(self.asked.stages)
            if stage.alarms
            for name in sorted(set(stage.alarms) - alarms.states(stage.alarms).keys())
        )

    def _check_versions(self, clusters: list[Cluster], version: str) -> None:
        if not self.context.settings.manage_clusters:
            raise Invalid.of(
                "version", "this deployment may not change clusters themselves; deploy it with ManageClusters=true"
            )
        by_region = {cluster.region: cluster for cluster in clusters}
        offered = _for_each(by_region, lambda cluster: self.context.aws(cluster).upgrades(cluster.eks_name).versions())
        Invalid.raise_for(
            ("version", f"for cluster {cluster.name}, it {complaint}")
            for cluster in clusters
            if minor(cluster.kubernetes_version) < minor(version)
            and (complaint := check_version(cluster.kubernetes_version, version, offered[cluster.region]))
        )

    def _look_up_images(self, members: list[_Member]) -> None:
        for cluster, _ in members:
            if (cluster.account, cluster.region) not in self._catalogs:
                self._catalogs[cluster.account, cluster.region] = self.context.aws(cluster).catalog()
        in_use = {(cluster.account, cluster.region, pool.spec.image): (cluster, pool) for cluster, pool in members}
        self._running = _for_each(in_use, lambda member: self._catalog(member[0]).image(member[1].spec.image))
        if (self.asked.image or "").startswith(PARAMETER):
            asking = {(cluster.account, cluster.region): cluster for cluster, _ in members}
            _for_each(asking, self._image_in_parameter)
            return
        needed = {self._series(*member): member for member in members if not self._why_left_alone(*member)}
        self._offers = _for_each(needed, self._offer)
        for family in sorted({series.family for series in needed}):
            if release := self._pin(
                {series: offer for series, offer in self._offers.items() if series.family == family}
            ):
                self.releases[family] = release
        if needed and not self.releases and (self.asked.image or "").startswith(RELEASE):
            newest = some_of(sorted({offer.recommended for offer in self._offers.values() if offer.recommended}))
            raise Invalid.of(
                "image", f"no image family of these pools has {self.asked.image}; the newest is {newest or 'none'}"
            )

    def _offer(self, member: _Member) -> _Offer:
        series, catalog = self._series(*member), self._catalog(member[0])
        parameter = image_parameter(series.family, series.version, series.architecture, series.accelerator)
        newest = catalog.image(newest_id) if (newest_id := catalog.recommended_image(parameter)) else None
        return _Offer(catalog.releases_like(newest), release_of(newest.name)) if newest else _Offer({}, None)

    def _pin(self, offers: dict[_Series, _Offer]) -> str | None:
        """None if the release that is named is another family's, or if none is old enough."""
        field = "image" if self.asked.image else "version"
        if (named := (self.asked.image or "").removeprefix(RELEASE)) not in ("", "latest"):
            if not any(named in offer.releases for offer in offers.values()):
                return None
            if lacking := [str(series) for series, offer in offers.items() if named not in offer.releases]:
                raise Invalid.of(field, f"release {named} has no image of {some_of(lacking)}")
            if any(is_recalled(offer.releases[named], self.now) for offer in offers.values()):
                raise Invalid.of(field, f"release {named} has been recalled by its publisher")
            return named
        if lacking := [str(series) for series, offer in offers.items() if not offer.recommended]:
            raise Invalid.of(field, f"no image is published of {some_of(lacking)}")
        # Regions get a release hours apart, so it is the newest that all of them have.
        everywhere = set.intersection(*map(self._fit_releases, offers.values()))
        if not everywhere and self.asked.min_release_age is None:
            raise Invalid.of(field, f"no one release has all of {some_of(sorted(map(str, offers)))}")
        return max(everywhere, key=order_of, default=None)

    def _fit_releases(self, offer: _Offer) -> set[str]:
        old_enough = self.now - timedelta(seconds=self.asked.min_release_age or 0)
        return {
            name
            for name, image in offer.releases.items()
            if order_of(name) <= order_of(offer.recommended or "")
            and not is_recalled(image, self.now)
            and (not self.asked.min_release_age or (image.created_at and image.created_at <= old_enough))
        }

    def _why_left_alone(self, cluster: Cluster, pool: Pool) -> str | None:
        spec, running = pool.spec, self._running[cluster.account, cluster.region, pool.spec.image]
        if self.asked.image and (pinned := cluster.applied.pinned_images.get(pool.name)):
            return pinned_reason(pinned)
        if spec.image_family == "al2":
            return "It runs Amazon Linux 2, which has no releases any more. Roll it to al2023."
        if (self.asked.image or "").startswith(PARAMETER):
            return None
        series = self._series(cluster, pool)
        if image_by_rule(
            cluster.defaults, series.family, (spec.architecture, spec.accelerator), series.region, series.version
        ):
            return "The cluster's defaults.images choose its image."
        # AWS withdraws old Windows images, whose names the pools remember.
        if not (running.public if running else release_of(spec.image_name)):
            return f"It runs the custom image {spec.image}."
        return None

    def _roll_of(self, cluster: Cluster, pool: Pool) -> Target:
        spec = pool.spec
        target = Target(cluster=cluster.name, node_pool=pool.name, previous_image=spec.image)
        if why := self._why_left_alone(cluster, pool):
            target.show("SKIPPED", why)
            return target
        if (self.asked.image or "").startswith(PARAMETER):
            image: Image | None = self._image_in_parameter(cluster)
            why = (
                check_image(image, spec.image_family, spec.architecture, cluster.kubernetes_version) if image else None
            )
        else:
            target.release = self.releases.get(spec.image_family)
            image = self._offers[self._series(cluster, pool)].releases.get(target.release or "")
            why = None if image else f"The campaign has no release of {spec.image_family}."
        target.image = image.id if image else None
        running = self._running[cluster.account, cluster.region, spec.image]
        if why := why or why_no_roll(pool, running, target, self.asked.image == "latest", self.now):
            target.show("SKIPPED", why)
        return target

    def _upgrade_of(self, cluster: Cluster, pools: list[Pool]) -> Target:
        target, has, wanted = (
            Target(cluster=cluster.name),
            minor(cluster.kubernetes_version),
            minor(str(self.asked.version)),
        )
        images = (self._running[cluster.account, cluster.region, pool.spec.image] for pool in pools if pool.exists)
        behind = any(
            image and image.kubernetes_version and minor(image.kubernetes_version) < wanted for image in images
        )
        if has > wanted or (has == wanted and not behind and not cluster.applied.addons_owed):
            target.show("SKIPPED", f"It has {cluster.kubernetes_version} already.")
        return target

    def _image_in_parameter(self, cluster: Cluster) -> Image:
        catalog, choice = self._catalog(cluster), str(self.asked.image)
        value = catalog.recommended_image(choice.removeprefix(PARAMETER)) or ""
        if not (image := catalog.image(value) if value.startswith("ami-") else None):
            raise Invalid.of("image", f"{choice} names no image in {cluster.region} of account {cluster.account}")
        return image

    def _warn_of_untried(self, members: list[list[_Member]]) -> None:
        tried: set[ImageFamily] = set()
        for number, (stage, of_stage) in enumerate(zip(self.asked.stages, members, strict=True)):
            rolling = [member[1].spec for member in of_stage if not self._why_left_alone(*member)]
            if number and (untried := sorted({spec.image_family for spec in rolling} - tried)):
                message = (
                    f"No earlier stage runs the release of {', '.join(untried)}, so stage {stage.name} is the first to."
                )
                self.warnings.append(Finding(code="UntriedRelease", message=message))
            tried |= {spec.image_family for spec in rolling}

    def _series(self, cluster: Cluster, pool: Pool) -> _Series:
        spec, version = pool.spec, self.asked.version or cluster.kubernetes_version
        return _Series(spec.image_family, cluster.region, version, spec.architecture, spec.accelerator)

    def _catalog(self, cluster: Cluster) -> Catalog:
        return self._catalogs[cluster.account, cluster.region]


def pinned_reason(pinned: str) -> str:
    return f"Its document pins image {pinned}, and its next apply would undo the campaign."


def why_no_roll(pool: Pool, running: Image | None, target: Target, only_forward: bool, now: datetime) -> str | None:
    """Only a release that is named takes a pool back, unless the pool's own has been recalled."""
    if pool.spec.image == target.image:
        return None if pool.last_rolled else "It runs this image already."
    has = release_of(running.name) if running and not is_recalled(running, now) else None
    if only_forward and has and target.release and order_of(has) > order_of(target.release):
        return f"It runs the newer release {has}."
    return None


def _for_each(subjects: dict[K, T], look_up: Callable[[T], U]) -> dict[K, U]:
    try:
        with ThreadPoolExecutor(_THREADS) as threads:
            return dict(zip(subjects, threads.map(look_up, subjects.values()), strict=True))
    except AWS_FAILURES as error:
        raise Unavailable(
            "TryAgain", f"A release is resolved everywhere before a campaign starts, and AWS could not be read: {error}"
        ) from error
