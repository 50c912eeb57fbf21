"""What runs in a cluster, reduced to what Poolkeeper decides by."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from poolkeeper.domain.inventory.needs import HOST_LABEL, NODE_NAME, Needs, Resources
from poolkeeper.domain.pool.spec import Taint
from poolkeeper.domain.selectors import Selector, matches

TEMPLATE_HASH = "pod-template-hash"
SUCCESSOR_FIRST = "poolkeeper.io/successor-first"


@dataclass(frozen=True)
class Owner:
    kind: str
    name: str
    uid: str

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"


@dataclass(frozen=True)
class Detachment:
    """What is recorded on a pod that has left its ReplicaSet, and serves until its successor is Ready."""

    template_hash: str
    operation: str
    replica_set: Owner
    deployment: Owner
    ready_before: int  # How many of the Deployment's pods were Ready, with this one.


@dataclass(frozen=True)
class Pod:
    namespace: str
    name: str
    uid: str = ""
    node: str | None = None
    labels: Mapping[str, str] = field(default_factory=dict)  # For a detached pod, with the hash that it had.
    owner: Owner | None = None  # For a detached pod, the ReplicaSet that it has left.
    needs: Needs = field(default_factory=Needs)
    created_at: float = 0
    bound_at: float = 0
    ready_since: float | None = None
    unready_since: float = 0
    trouble: str = ""  # why it is not Ready
    unschedulable: bool = False  # The scheduler has tried, and found no node.
    has_crashed: bool = False
    finished: bool = False
    gone_by: float | None = None  # it is being deleted, and its grace period ends then
    grace_seconds: int = 30
    mirror: bool = False
    protected_until: float | None = None  # Its annotations ask that it is not disrupted before then.
    unsafe_to_evict: bool = False  # It has asked autoscalers not to remove its node.
    successor_first: bool | None = None  # What its annotation says.
    detachment: Detachment | None = None
    index_failures: int = 0  # How often its index of an indexed Job has failed before.
    has_empty_dir: bool = False
    has_host_path: bool = False
    claims: tuple[str, ...] = ()  # As namespace/name. Its successor mounts the same volumes.
    scratch_claims: tuple[str, ...] = ()  # Those of generic ephemeral volumes, which end with the pod.
    gated: bool = False  # it does not ask for a node yet

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def ready(self) -> bool:
        return self.ready_since is not None

    @property
    def active(self) -> bool:
        return not self.finished and self.gone_by is None

    @property
    def is_workload(self) -> bool:
        """Whether it has to leave a node before the node ends."""
        return not (self.mirror or self.finished or (self.owner and self.owner.kind == "DaemonSet"))


@dataclass(frozen=True)
class JobLimits:
    retries_left: int | None  # None: evictions are not counted against the Job as a whole.
    retries_per_index: int | None = None
    fails_on_eviction: str = ""  # Why it would, however many retries it has.


@dataclass(frozen=True)
class Workload:
    """What keeps a set of pods running, with the terms on which its own releases replace them."""

    namespace: str
    controller: Owner  # For a Deployment's pod, the Deployment.
    top_owner: Owner  # Such as the CronJob of a Job.
    selector: Selector | None = None  # None: its pods are known by their owner alone.
    replicas: int | None = None
    max_unavailable: int = 1
    max_surge: int = 0  # More than none only for a Deployment whose releases run an extra copy.
    min_ready_seconds: int = 0
    starts_in_order: bool = False
    cannot_create_pods: bool = False
    pods_are_refused: bool = False  # And not only for want of quota, which an evicted pod would free.
    names_its_node: bool = False  # Its template has a nodeName.
    job: JobLimits | None = None
    understood: bool = True  # False for a controller whose ways we do not know.

    def __str__(self) -> str:
        return f"{self.namespace}/{self.top_owner.kind}/{self.top_owner.name}"

    @property
    def uid(self) -> str:
        return self.controller.uid


def workload_by_owner(pod: Pod) -> Workload:
    """As much as the pod itself tells."""
    owner = pod.detachment.deployment if pod.detachment else pod.owner or Owner("Pod", pod.name, pod.uid)
    suffix = f"-{pod.labels.get(TEMPLATE_HASH)}"
    is_revision = owner.kind == "ReplicaSet" and owner.name.endswith(suffix)
    top = Owner("Deployment", owner.name.removesuffix(suffix), "") if is_revision else owner
    return Workload(pod.namespace, owner, top, understood=False)


@dataclass(frozen=True)
class Quota:
    name: str
    left: Resources  # By the quota's own names, such as `requests.cpu` and `pods`.

    def lacks(self, needs: Needs) -> str | None:
        """What one more such pod would exceed."""
        use = {**needs.resources, "pods": 1, "count/pods": 1}
        use |= {f"requests.{name}": amount for name, amount in needs.resources.items()}
        use |= {f"limits.{name}": amount for name, amount in needs.limits.items()}
        return next((name for name, left in self.left.items() if use.get(name, 0) > max(left, 0)), None)


@dataclass(frozen=True)
class Budget:
    namespace: str
    name: str
    selector: Selector | None  # None selects nothing
    allowed: int = 0
    healthy: int = 0
    required: int = 0
    expected: int = 0

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def never_opens(self) -> bool:
        return not self.allowed and self.required >= self.expected > 0

    def covers(self, pod: Pod) -> bool:
        return pod.namespace == self.namespace and self.selector is not None and matches(self.selector, pod.labels)


@dataclass(frozen=True)
class DaemonSet:
    name: str
    uid: str
    needs: Needs
    placed: int = 0  # On how many nodes it has a pod.
    ready: int = 0


@dataclass(frozen=True)
class Marks:
    """What an operation has put on a node."""

    cordon: bool = False
    steer_away: bool = False
    no_scale_down: bool = False
    no_load_balancer: bool = False


class Condition(NamedTuple):
    status: str
    since: float
    reason: str = ""


@dataclass(frozen=True)
class KubeNode:
    name: str
    provider_id: str
    ready: bool
    cordoned: bool = False
    labels: Mapping[str, str] = field(default_factory=dict)
    taints: tuple[Taint, ...] = ()
    allocatable: Resources = field(default_factory=dict)
    created_at: float = 0
    marks: Marks = Marks()
    ending: bool = False  # AWS is about to end it
    kept_by: str | None = None  # The annotation by which someone keeps it from being chosen for removal.
    kubelet_version: str = ""
    conditions: Mapping[str, Condition] = field(default_factory=dict, compare=False)
    finalizers: tuple[str, ...] = ()

    def taint_value(self, key: str) -> str | None:
        return next((taint.value for taint in self.taints if taint.key == key), None)

    @property
    def instance_id(self) -> str:
        return self.provider_id.rpartition("/")[2]

    @property
    def takes_pods(self) -> bool:
        return self.ready and not (self.cordoned or self.ending)

    @cached_property
    def selectable(self) -> Mapping[str, str]:
        """All that a node affinity can match."""
        return {**self.labels, NODE_NAME: self.name}


@dataclass(frozen=True)
class BoundVolume:
    """A PersistentVolume that is bound to a claim."""

    name: str
    claim: str  # namespace/name
    node_selectors: tuple[Selector, ...] = ((),)  # any one of them
    driver: str = ""
    on_disk: bool = False  # Its source is a path on a node.
    single_writer: bool = True

    def reaches(self, node: KubeNode) -> bool:
        return any(matches(selector, node.selectable) for selector in self.node_selectors)

    @property
    def named_places(self) -> set[str]:
        return {value for terms in self.node_selectors for r in terms if r.operator == "In" for value in r.values}

    def lives_on(self, node: KubeNode) -> bool:
        """Drivers for local disks each have a label of their own, whose value is the node's name or instance."""
        named = not self.named_places.isdisjoint((node.name, node.labels.get(HOST_LABEL), node.instance_id))
        return (named or (self.on_disk and all(self.node_selectors))) and self.reaches(node)
