"""What runs in a cluster, reduced to what Poolkeeper decides by."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from poolkeeper.domain.pool.spec import Taint
from poolkeeper.domain.selectors import Selector, matches

CORDON = Taint(key="node.kubernetes.io/unschedulable", effect="NoSchedule")


@dataclass(frozen=True)
class Toleration:
    key: str = ""
    value: str | None = None  # None: any
    effect: str = ""

    def covers(self, taint: Taint) -> bool:
        return self.key in ("", taint.key) and self.value in (None, taint.value) and self.effect in ("", taint.effect)


@dataclass(frozen=True)
class Needs:
    """What a pod asks of a node."""

    millicpu: int = 0
    memory_mib: int = 0
    gpus: int = 0
    node_selectors: tuple[Selector, ...] = ((),)  # any one of them
    tolerations: tuple[Toleration, ...] = ()

    def tolerates(self, taint: Taint) -> bool:
        return any(toleration.covers(taint) for toleration in self.tolerations)

    def accepts(self, labels: Mapping[str, str], taints: Sequence[Taint]) -> bool:
        barred = any(taint.effect != "PreferNoSchedule" and not self.tolerates(taint) for taint in taints)
        return not barred and any(matches(selector, labels) for selector in self.node_selectors)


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
    labels: Mapping[str, str] = field(default_factory=dict)
    owner: Owner | None = None
    needs: Needs = Needs()
    created_at: float = 0
    ready_since: float | None = None
    trouble: str = ""  # why it is not Ready
    has_crashed: bool = False
    finished: bool = False
    gone_by: float | None = None  # it is being deleted, and its grace period ends then
    mirror: bool = False
    do_not_disrupt: bool = False
    has_empty_dir: bool = False
    has_claims: bool = False
    gated: bool = False  # it does not ask for a node yet

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def ready(self) -> bool:
        return self.ready_since is not None

    @property
    def is_workload(self) -> bool:
        """Whether it has to leave a node before the node ends."""
        return not (self.mirror or self.finished or (self.owner and self.owner.kind == "DaemonSet"))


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
    broken_everywhere: bool


@dataclass(frozen=True)
class Marks:
    """What an operation has put on a node."""

    cordon: bool = False
    steer_away: bool = False
    no_scale_down: bool = False
    no_load_balancer: bool = False


@dataclass(frozen=True)
class KubeNode:
    name: str
    provider_id: str
    ready: bool
    cordoned: bool = False
    labels: Mapping[str, str] = field(default_factory=dict)
    taints: tuple[Taint, ...] = ()
    allocatable: Needs = Needs()
    has_volumes: bool = False
    marks: Marks = Marks()
    ending: bool = False  # AWS is about to end it
    kept: bool = False  # the built-in autoscaler must not remove it

    def taint_value(self, key: str) -> str | None:
        return next((taint.value for taint in self.taints if taint.key == key), None)

    @property
    def instance_id(self) -> str:
        return self.provider_id.rpartition("/")[2]
