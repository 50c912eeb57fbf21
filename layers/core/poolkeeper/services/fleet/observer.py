"""The one background pass that looks at every pool. Fleet status, health and repair all rest on what it sees."""

import logging
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

from poolkeeper.aws.errors import AWS_FAILURES
from poolkeeper.domain.cluster.records import Cluster, Pool, StackRef
from poolkeeper.domain.errors import Unreachable
from poolkeeper.domain.fleet.observation import Observation, as_shown, judge_images, measures_of_fleet
from poolkeeper.domain.inventory.nodes import PoolInventory
from poolkeeper.domain.paging import all_pages
from poolkeeper.domain.pool.facts import Catalog, ControlPlane
from poolkeeper.domain.pool.families import image_parameter
from poolkeeper.domain.pool.releases import release_of
from poolkeeper.domain.pool.spec import PoolSpec
from poolkeeper.domain.resolve.hardware import image_by_rule
from poolkeeper.domain.versions import minor
from poolkeeper.services.context import Context
from poolkeeper.services.fleet.health import judge_health, unreachable_words
from poolkeeper.services.kinds.drivers import read_inventory
from poolkeeper.services.queries.fleet import stale_before
from poolkeeper.store import observations

# Few enough that the pass stays far below the request rates of an account that holds every cluster.
_CLUSTERS_AT_ONCE = 4
# What is not done by then goes first in the next pass.
_PASS_SECONDS = 200

log = logging.getLogger(__name__)


@dataclass
class Lookups:
    """What all the clusters of an account and region have in common, kept for one pass."""

    catalogs: dict[tuple[str, str], Catalog] = field(default_factory=dict)
    support_ends: dict[str, dict[str, datetime]] = field(default_factory=dict)


def observe_fleet(context: Context) -> dict[str, float]:
    """Observes the pools that are due, the longest unseen first. Returns what to count."""
    store, began, lookups = context.store, context.clock.now(), Lookups()
    stored = all_pages(lambda after: observations.read_observations(store.table, None, after, 1000))
    seen = {(one.cluster, one.node_pool): one for one in stored}
    pools = {(pool.cluster, pool.name): pool for pool in all_pages(lambda after: store.pools(None, after, 1000))}
    for key in seen.keys() - pools.keys():
        if not store.pool(*key):
            store.table.write([observations.forgetting(*key)])
    last_seen = {key: one.observed_at.timestamp() for key, one in seen.items() if one.observed_at}
    due: dict[str, list[Pool]] = {}
    for key in sorted(pools, key=lambda key: last_seen.get(key, 0)):
        # A pass that comes a moment early must not put a pool off until the next.
        if last_seen.get(key, 0) <= max(
            pools[key].updated_at.timestamp(), began - 0.9 * context.settings.observe_seconds
        ):
            due.setdefault(key[0], []).append(pools[key])

    def observe_cluster(name: str) -> None:
        if context.clock.now() < began + _PASS_SECONDS and (cluster := store.cluster(name)):
            observer = Observer(context, cluster, lookups)
            for pool in due[name]:
                if context.clock.now() < began + _PASS_SECONDS:
                    seen[name, pool.name] = observer.observe(pool, seen.get((name, pool.name)))

    with ThreadPoolExecutor(_CLUSTERS_AT_ONCE) as threads:
        list(threads.map(observe_cluster, due))
    return measures_of_fleet([as_shown(seen.get(key), *key, stale_before(context)) for key in pools])


@dataclass
class Observer:
    context: Context
    cluster: Cluster
    lookups: Lookups = field(default_factory=Lookups)
    _unreachable: Unreachable | None = None  # One timeout is enough for all of a cluster's pools.

    def observe(self, pool: Pool, earlier: Observation | None) -> Observation:
        """Stores what it sees."""
        seen = Observation(cluster=pool.cluster, node_pool=pool.name, observed_at=self.context.clock.timestamp())
        try:
            if inventory := self._look(pool, seen):
                judge_health(self.context, self.cluster, pool, inventory, seen)
            else:
                seen.health_reason = seen.reason if not self._unreachable else unreachable_words(self._unreachable)
        except AWS_FAILURES as error:
            log.warning("Pool %s of %s could not be observed: %s", pool.name, pool.cluster, error)
            seen.state = "unknown"
            seen.reason = seen.health_reason = f"AWS could not be read: {error}"[:300]
        if earlier and pool.spec.node_repair and seen.health != "HEALTHY":
            seen.repair = earlier.repair
        observations.write_observation(self.context.store.table, seen, earlier)
        return seen

    def _look(self, pool: Pool, seen: Observation) -> PoolInventory | None:
        """Returns the inventory, if Kubernetes has answered too."""
        if not self._plane:
            seen.reason = f"EKS has no cluster {self.cluster.eks_name}."
            return None
        holder = self.context.store.holder(pool)
        spec, stack = (holder.work.goal, holder.work.goal_stack) if holder else (pool.spec, pool.stack)
        inventory = self._inventory(pool, holder.work.stacks if holder else pool.stacks)
        spec, live, now = spec or pool.spec, inventory.live, self.context.clock.now()
        instances = [node.instance for node in live if node.instance]
        self._judge_images(seen, spec, {instance.image for instance in instances} or {spec.image})
        # A Karpenter pool's nodes are known only to Kubernetes.
        if spec.traits.has_stack or not self._unreachable:
            seen.nodes = len(live)
            seen.outdated_nodes = sum(node.outdated(stack.name if stack else None, spec.config_hash) for node in live)
            seen.oldest_node_age = int(now - min(one.launched_at for one in instances)) if instances else None
        if self._unreachable:
            if seen.state == "current" or seen.nodes is None:
                seen.state, seen.reason = "unknown", unreachable_words(self._unreachable)
            return None
        seen.kubelet_versions = sorted({node.kube.kubelet_version for node in live if node.kube} - {""})
        oldest = min(map(minor, [self._plane.version, *seen.kubelet_versions]))
        seen.support_ends_at = self._support_ends().get("{}.{}".format(*oldest))
        return inventory

    def _inventory(self, pool: Pool, stacks: list[StackRef]) -> PoolInventory:
        if not self._unreachable:
            try:
                return read_inventory(self.context, self.cluster, pool.name, stacks, self.context.kube(self.cluster))
            except Unreachable as error:
                self._unreachable = error
        return read_inventory(self.context, self.cluster, pool.name, stacks, None)

    def _judge_images(self, seen: Observation, spec: PoolSpec, running: set[str]) -> None:
        assert self._plane
        cluster, hardware, version = self.cluster, (spec.architecture, spec.accelerator), self._plane.version
        catalog = self.lookups.catalogs.setdefault(
            (cluster.account, cluster.region), self.context.aws(cluster).catalog()
        )
        family = "al2023" if spec.image_family == "al2" else spec.image_family
        by_rule = image_by_rule(cluster.defaults, family, hardware, cluster.region, version)
        newest_id = by_rule or catalog.recommended_image(image_parameter(family, version, *hardware))
        newest, images = catalog.image(newest_id) if newest_id else None, {one: catalog.image(one) for one in running}
        verdict = judge_images(images, newest, bool(by_rule), self.context.clock.timestamp())
        seen.state, seen.reason, seen.release, seen.days_behind = verdict
        seen.newest_release = (release_of(newest.name) or newest.name) if newest else None
        if verdict.state == "behind" and (pinned := cluster.applied.pinned_images.get(spec.name)):
            seen.reason += f" Its document pins {pinned}, so campaigns skip it."

    def _support_ends(self) -> dict[str, datetime]:
        known, cluster = self.lookups.support_ends, self.cluster
        if cluster.region not in known:
            known[cluster.region] = self.context.aws(cluster).upgrades(cluster.eks_name).support_ends()
        return known[cluster.region]

    @cached_property
    def _plane(self) -> ControlPlane | None:
        return self.context.aws(self.cluster).eks.describe(self.cluster.eks_name)
