"""Where a pool's resources and nodes differ from its spec. What other controllers add to them is no drift."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pydantic import Field

from poolkeeper.domain.inventory.nodes import Group, Node
from poolkeeper.domain.model import Model
from poolkeeper.domain.names import POOL_LABEL
from poolkeeper.domain.pool.spec import PoolSpec
from poolkeeper.domain.sizes import clipped, wire_bytes

# A controller lifts such a taint once it has set the node up.
_FOR_STARTUP = re.compile("not-?ready|uninitiali[sz]ed|unregistered|start-?up|readiness", re.IGNORECASE)
# EKS labels a managed node, and controllers lift taints, some time after a node has joined.
_SETTLING_SECONDS = 120
# While any of these is suspended, a group does not keep its size.
NEEDED_PROCESSES = frozenset({"Launch", "Terminate", "HealthCheck", "ReplaceUnhealthy", "AddToLoadBalancer"})


class Drift(Model):
    node_pool: str
    resource: str
    field: str
    expected: Any = None
    actual: Any = None
    remedy: str | None = Field(None, description="Given where applying the document, or a repair, cannot mend it")
    replaces: str | None = Field(None, description="The instance that is replaced to mend it")

    @property
    def is_of_size(self) -> bool:
        return self.field in ("size", "minSize", "maxSize")

    @property
    def may_spoil_launches(self) -> bool:
        """Whether a node that is launched before it is mended may not come, or be another than the spec asks for."""
        return not (self.is_of_size or self.remedy or self.replaces or self.field.startswith(("tags.", "labels.")))

    def shortened(self, most_bytes: int) -> "Drift":
        """A value that is longer becomes the start of its text."""
        values = {"expected": self.expected, "actual": self.actual}
        long = {
            name: clipped(str(value), most_bytes) for name, value in values.items() if wire_bytes(value) > most_bytes
        }
        return self.model_copy(update=long)


class DriftList(Model):
    drift: list[Drift]
    unchecked: dict[str, str] | None = Field(None, description="By pool, why it was not compared")


def differences(
    spec: PoolSpec, resource: str, expected: Mapping[str, Any], actual: Mapping[str, Any], prefix: str = "", **more: Any
) -> Iterator[Drift]:
    for name, value in expected.items():
        if (found := actual.get(name)) != value:
            yield Drift(
                node_pool=spec.name, resource=resource, field=prefix + name, expected=value, actual=found, **more
            )


def unmet(said: Any, has: Any, path: str = "") -> Iterator[tuple[str, Any, Any]]:
    """Where an object lacks what was said of it. It may have more in a map, but not in a list."""
    if isinstance(said, dict) and isinstance(has, dict | None):
        for name, value in said.items():
            yield from unmet(value, (has or {}).get(name), f"{path}.{name}".lstrip("."))
    elif isinstance(said, list) and isinstance(has, list | None):
        if len(said) != len(has or []) or any(
            any(unmet(one, other)) for one, other in zip(said, has or [], strict=True)
        ):
            yield path, said, has
    elif str(said) != str(has):
        yield path, said, has


def drift_of_group(spec: PoolSpec, group: Group, tags: Mapping[str, str]) -> Iterator[Drift]:
    """An autoscaled size is the autoscaler's, and a schedule changes the spec itself."""
    resource, (low, high) = f"group {group.name}", spec.bounds
    sizes = {"minSize": low, "maxSize": high} | ({} if spec.autoscaling.enabled else {"size": spec.size})
    # EKS takes no maximum below one.
    maximum = high if spec.traits.in_node_group and (high, group.max_size) == (0, 1) else group.max_size
    yield from differences(
        spec, resource, sizes, {"minSize": group.min_size, "maxSize": maximum, "size": group.desired}
    )
    yield from differences(spec, resource, tags, group.tags, "tags.")
    remedy = "Put the group's subnets back by hand, or change subnetIds, which moves the pool to a new group"
    subnets = {"subnetIds": sorted(spec.subnet_ids)}, {"subnetIds": sorted(group.subnet_ids)}
    yield from differences(spec, resource, *subnets, remedy=remedy)
    if not spec.adopted:
        suspended = {"suspendedProcesses": sorted(group.suspended & NEEDED_PROCESSES)}
        yield from differences(spec, resource, {"suspendedProcesses": []}, suspended)
        attached = {arn: arn in group.traffic_sources for arn in spec.target_group_arns or []}
        yield from differences(spec, resource, dict.fromkeys(attached, True), attached, "targetGroupArns.")


def drift_of_nodes(spec: PoolSpec, nodes: Sequence[Node], stack: str, now: float) -> Iterator[Drift]:
    ready = [(node, node.kube) for node in nodes if node.kube and node.ready]
    current = [(node, kube) for node, kube in ready if not (spec.adopted or node.outdated(stack, spec.config_hash))]
    labels = spec.labels | ({} if spec.adopted else {POOL_LABEL: spec.name})
    for _, kube in ready:
        if not (spec.traits.in_node_group and now < kube.created_at + _SETTLING_SECONDS):
            yield from differences(spec, f"node {kube.name}", labels, kube.labels, "labels.")
    # A taint that no node as old keeps cannot be told from one that a controller lifts.
    kept_since = [
        (taint, min((kube.created_at for _, kube in current if taint in kube.taints), default=math.inf))
        for taint in spec.taints
        if not _FOR_STARTUP.search(taint.key)
    ]
    for node, kube in current:
        # On a live node a taint could evict pods past their budgets, so these are mended by a new node.
        as_old = kube.created_at + _SETTLING_SECONDS / 2
        lost = [taint for taint, since in kept_since if since <= as_old and taint not in kube.taints]
        wanted = {f"taints.{taint.key}": str(taint) for taint in lost} | (
            {"image": spec.image} if node.instance else {}
        )
        has = {f"taints.{taint.key}": str(taint) for taint in kube.taints} | {
            "image": node.instance and node.instance.image
        }
        yield from differences(spec, f"node {kube.name}", wanted, has, replaces=node.id)
