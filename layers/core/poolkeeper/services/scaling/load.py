"""What the built-in autoscaler sees of a pool: its nodes, and the pods that run there or wait for it."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, partial

from poolkeeper.domain.errors import MissingRight, OutOfTime
from poolkeeper.domain.inventory.needs import GPU, HOST_LABEL, TYPE_LABEL, ZONE_LABEL, Needs
from poolkeeper.domain.inventory.nodes import Node, PoolInventory
from poolkeeper.domain.inventory.workloads import KubeNode
from poolkeeper.domain.names import POOL_LABEL
from poolkeeper.domain.operation.pool import PoolOperation
from poolkeeper.domain.pool.spec import PoolSpec
from poolkeeper.domain.rollout.keepers import protection_of
from poolkeeper.domain.scaling.load import RESOURCES, Demand, Host, PoolLoad
from poolkeeper.domain.scaling.room import Room
from poolkeeper.kube.cluster import Kube
from poolkeeper.kube.marks import FORCE_REMOVAL, IDLE
from poolkeeper.kube.reading import LazyReading
from poolkeeper.store.scaling import ScalingMemory

# Beyond this many nodes, one list of the cluster's pods is cheaper than a request for each.
_NODES_READ_SINGLY = 100
# Its function has a minute, and must still act and record what it has decided.
_LOOK_SECONDS = 30


def look(
    spec: PoolSpec,
    inventory: PoolInventory,
    kube: Kube,
    memory: ScalingMemory,
    now: float,
    holder: PoolOperation | None = None,
) -> PoolLoad:
    """Leaves in the memory what a node is like, for when there is none."""
    named = holder.work.retire if holder else []
    options = spec.options()
    young = {n.id for n in inventory.live if not n.instance or now < n.instance.launched_at + options.join_timeout}
    registered = [(node, node.kube) for node in inventory.live if node.kube]
    serving = [(node, found) for node, found in registered if node.id not in young or _is_up(found, spec)]
    absent = sum(not node.kube and node.id not in young for node in inventory.live)
    reading = LazyReading(kube, now, now + _LOOK_SECONDS)
    if len(registered) > _NODES_READ_SINGLY:
        reading.read_all_pods()
    reading.read_pods_on(found.name for _, found in registered)
    hosts = [_host(node, found, now, node.id in named) for node, found in serving]
    if hosts:
        memory.node_size = {name: min(host.allocatable[name] for host in hosts) for name in RESOURCES}
        # Labels such as EKS's capacity type, which pods select and no spec of ours names.
        first, *others = (found.labels for _, found in serving)
        memory.node_labels = {key: value for key, value in first.items() if all(o.get(key) == value for o in others)}

    kinds = _labels_of_new_nodes(spec, memory.node_labels) + [found.labels for _, found in serving]
    # Each answer may go through all nodes, and a burst of pods has few different questions.
    asks = cache(lambda selectors, bears: _asks_for(Needs(node_selectors=selectors, tolerations=bears), spec, kinds))
    waiting = [
        pod for pod in reading.pending if not pod.gated and asks(pod.needs.node_selectors, pod.needs.tolerations)
    ]
    running = [pod for _, found in registered for pod in reading.pods_on(found.name)]
    demands = [Demand(_amounts(p.needs), p.node) for p in running + waiting if p.is_workload and not p.gone_by]
    coming = _owed(holder) + max(0, sum(group.desired for group in inventory.groups.values()) - len(hosts) - absent)
    check_time = partial(kube.api.check_time, now + _LOOK_SECONDS, "judging where pods would go")
    room, like = cache(lambda: Room(reading, spec, check_time)), next((found for _, found in serving), None)
    seen = PoolLoad(hosts, demands, spec.bounds, now, coming, memory.node_size, memory.cools_until, absent)
    return replace(
        seen,
        readiness=[(node.instance.launched_at, node.ready) for node in inventory.live if node.instance],
        starves=lambda: bool(waiting) and _if_known(seen, lambda: room().starves(waiting, like)),
        can_go=lambda name: _if_known(seen, lambda: room().can_go(name)),
    )


def _if_known(seen: PoolLoad, answer: Callable[[], bool]) -> bool:
    """Without the time, or under a ClusterRole that is out of date, the pool still grows by its load."""
    try:
        return not seen.out_of_time and answer()
    except MissingRight:
        return False
    except OutOfTime as error:
        seen.out_of_time.append(str(error))
        return False


def _owed(holder: PoolOperation | None) -> int:
    """What the pool's operation has yet to launch. Pods must not wait for one that is paused."""
    return max(0, holder.journal.delta - holder.journal.net) if holder and not holder.paused else 0


def _is_up(node: KubeNode, spec: PoolSpec) -> bool:
    """GPUs show only once the device plugin runs. Until then the node would pass for one that is full."""
    return node.ready and (spec.accelerator != "nvidia" or bool(node.allocatable.get(GPU)))


def _amounts(needs: Needs) -> dict[str, int]:
    return dict(zip(RESOURCES, (needs.millicpu, needs.memory_mib, needs.gpus), strict=True))


def _host(node: Node, found: KubeNode, now: float, named: bool) -> Host:
    since = found.taint_value(IDLE)
    return Host(
        name=found.name,
        allocatable=_amounts(Needs(found.allocatable)),
        launched_at=node.instance.launched_at if node.instance else now,
        cordoned=found.cordoned or found.ending or (named and since is not None),
        tainted_at=None if since is None else float(since) if since.isdecimal() else 0,
        kept=protection_of(node, None) is not None,
        forced_out=any(taint.key in FORCE_REMOVAL for taint in found.taints),
    )


def _own_labels(spec: PoolSpec) -> dict[str, str]:
    return spec.labels | {POOL_LABEL: spec.name}


def _labels_of_new_nodes(spec: PoolSpec, last_seen: Mapping[str, str]) -> list[Mapping[str, str]]:
    platform = {"kubernetes.io/os": spec.kubernetes_os, "kubernetes.io/arch": spec.kubernetes_architecture}
    known = {key: value for key, value in last_seen.items() if key != HOST_LABEL}
    known |= platform | _own_labels(spec)
    return [
        known | {ZONE_LABEL: zone, TYPE_LABEL: kind} for zone in spec.availability_zones for kind in spec.instance_types
    ]


def _asks_for(needs: Needs, spec: PoolSpec, kinds: list[Mapping[str, str]]) -> bool:
    """It must name one of the pool's own labels, or every pool would grow for every pod."""
    own = _own_labels(spec)
    named = any(r.operator == "In" and own.get(r.key) in r.values for terms in needs.node_selectors for r in terms)
    return named and any(needs.accepts(labels, spec.taints) for labels in kinds)
