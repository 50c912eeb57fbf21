"""One look at a cluster, for the rules that decide where pods can go."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Protocol

from poolkeeper.domain.inventory.label_index import Repellers
from poolkeeper.domain.inventory.workloads import BoundVolume, Budget, DaemonSet, KubeNode, Pod, Quota, Workload
from poolkeeper.domain.selectors import Selector

# Up to this many nodes, reading all of a cluster costs little more than reading a part.
NODES_OF_A_SMALL_CLUSTER = 50


class Reading(Protocol):
    """Each part is read when it is first asked for, and then stays as it was read."""

    @property
    def nodes(self) -> Mapping[str, KubeNode]: ...

    def nodes_to_start_from(self, pool: str) -> tuple[Mapping[str, KubeNode], bool]:
        """The pool's nodes, or all of a small cluster's. Also returns whether they are all."""

    @property
    def volumes(self) -> Mapping[str, BoundVolume]:
        """By claim."""

    @property
    def attach_limits(self) -> Mapping[str, Mapping[str, int | None]]:
        """By node, the storage drivers that have registered there, and how many volumes each can attach."""

    def budgets_covering(self, pod: Pod) -> Sequence[Budget]: ...

    @property
    def daemon_sets(self) -> Sequence[DaemonSet]: ...

    @property
    def pending(self) -> Sequence[Pod]:
        """The pods that have no node."""

    @property
    def repellers(self) -> Repellers:
        """The pods that keep others away, among those that have been read."""

    def read_all_pods(self) -> None: ...

    def read_pods_on(self, nodes: Iterable[str]) -> None: ...

    def pods_on(self, node: str) -> Sequence[Pod]: ...

    def pods_matching(self, namespaces: frozenset[str] | None, selector: Selector) -> Sequence[Pod]: ...

    def read_workloads(self, pods: Iterable[Pod]) -> None: ...

    def workload(self, pod: Pod) -> Workload: ...

    def pods_of(self, workload: Workload) -> Sequence[Pod]: ...

    def quotas(self, namespace: str) -> Sequence[Quota]: ...

    def services_selecting(self, namespace: str, label: str) -> Mapping[str, Selector]:
        """By name, the Services whose selector has this label."""

    @property
    def may_detach(self) -> bool:
        """Whether the cluster has granted us the right to take a pod from its ReplicaSet."""
