"""What a node will be like that has yet to be launched."""

from poolkeeper.domain.inventory.needs import GPU, HOST_LABEL, MIB, TYPE_LABEL, ZONE_LABEL, Resources
from poolkeeper.domain.inventory.reading import Reading
from poolkeeper.domain.inventory.workloads import KubeNode, Pod
from poolkeeper.domain.names import POOL_LABEL
from poolkeeper.domain.placement.filters import unsuited
from poolkeeper.domain.pool.facts import InstanceType
from poolkeeper.domain.pool.spec import PoolSpec

# What the images keep back for the system, rounded up: a new node must not seem larger than it will be.
_RESERVED_MILLICPU, _RESERVED_MILLICPU_PER_CORE = 70, 5
_MEMORY_THAT_THE_KERNEL_LEAVES = 0.925
_RESERVED_MIB, _RESERVED_MIB_PER_POD = 355, 11
_MOST_PODS_BY_DEFAULT = 110
_DISK, _DISK_THAT_PODS_GET = "ephemeral-storage", 0.8


def new_node(
    name: str, zone: str, spec: PoolSpec, before: PoolSpec | None, like: KubeNode | None, kind: InstanceType | None
) -> KubeNode:
    """Controllers will do to it what they did to the old node that it is `like`: add labels, and lift taints."""
    disk = {_DISK: int(spec.volume_size * 1024 * MIB * _DISK_THAT_PODS_GET)}
    like = like or KubeNode("", "", ready=True, taints=tuple(spec.taints), allocatable=disk)
    labels = {key: value for key, value in like.labels.items() if not before or key not in before.labels}
    labels |= spec.labels | {POOL_LABEL: spec.name, HOST_LABEL: name}
    labels |= {"kubernetes.io/arch": spec.kubernetes_architecture, "kubernetes.io/os": spec.kubernetes_os}
    labels |= {key: zone for key in (ZONE_LABEL, *like.labels) if key.endswith("/zone")}
    labels |= {TYPE_LABEL: kind.name} if kind else {}
    lifted = [taint for taint in before.taints if like.taint_value(taint.key) is None] if before else []
    taints = tuple(taint for taint in spec.taints if taint not in lifted)
    room = dict(_room(spec, before, like, kind))
    if before and _DISK in room and not spec.use_instance_store:
        room[_DISK] = min(room[_DISK] * spec.volume_size // before.volume_size, spec.volume_size * 1024 * MIB)
    return KubeNode(name, "", ready=True, labels=labels, taints=taints, allocatable=room)


def may_be_provided(pod: Pod, reading: Reading, spec: PoolSpec, before: PoolSpec | None) -> bool:
    """Whether a node that is launched for the pod would suit it, by the pool's zones, labels and taints."""
    like = reading.nodes.get(pod.node or "") if before else None
    nodes = (new_node("", zone, spec, before, like, None) for zone in spec.availability_zones)
    return any(not unsuited(pod, node, reading) for node in nodes)


def uncertain_resources(pod: Pod, old: KubeNode, new: KubeNode) -> list[str]:
    """What the pod asks for that another instance type may have less of, by figures that we do not know."""
    same_type = old.labels.get(TYPE_LABEL) == new.labels.get(TYPE_LABEL)
    return [] if same_type else sorted(pod.needs.resources.keys() - {"cpu", "memory", _DISK, GPU})


def _room(spec: PoolSpec, before: PoolSpec | None, like: KubeNode, kind: InstanceType | None) -> Resources:
    same_slots = before is not None and before.pod_limit == spec.pod_limit
    if not kind or kind.name == like.labels.get(TYPE_LABEL):
        return like.allocatable if same_slots or not spec.pod_limit else {**like.allocatable, "pods": spec.pod_limit}
    by_addresses = kind.interfaces * (kind.addresses_per_interface - 1) + 2 if kind.interfaces else None
    pods = spec.pod_limit or by_addresses or _MOST_PODS_BY_DEFAULT
    memory = int(kind.memory_mib * _MEMORY_THAT_THE_KERNEL_LEAVES) - _RESERVED_MIB - _RESERVED_MIB_PER_POD * pods
    cpu = kind.vcpus * (1000 - _RESERVED_MILLICPU_PER_CORE) - _RESERVED_MILLICPU
    return {**like.allocatable, "cpu": cpu, "memory": memory * MIB, "pods": pods, GPU: kind.gpus}
