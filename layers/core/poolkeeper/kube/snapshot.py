"""One reading of a cluster, shared by the plans of all its pools."""

import threading
from collections.abc import Callable
from typing import TypeVar

from poolkeeper.domain.errors import Unreachable
from poolkeeper.domain.inventory.workloads import Budget, KubeNode, Pod
from poolkeeper.kube.cluster import Kube

T = TypeVar("T")


def once(read: Callable[[], T]) -> Callable[[], T]:
    """A failure is kept too: a hundred pools must not each wait for a cluster that does not answer."""
    lock, answers = threading.Lock(), list[T | Unreachable]()

    def answer() -> T:
        with lock:
            if not answers:
                try:
                    answers.append(read())
                except Unreachable as error:
                    answers.append(error)
        if isinstance(found := answers[0], Unreachable):
            raise found
        return found

    return answer


class Snapshot(Kube):
    def __init__(self, kube: Kube, deadline: float) -> None:
        super().__init__(kube.api)
        self._nodes = kube.nodes(deadline=deadline)
        self._pods, self._budgets = once(lambda: kube.all_pods(deadline)), once(kube.budgets)

    def nodes(self, selector: str = "", deadline: float | None = None) -> list[KubeNode]:
        key, _, value = selector.partition("=")
        return [node for node in self._nodes if not selector or node.labels.get(key) == value]

    def nodes_if_few(self, deadline: float) -> list[KubeNode]:
        """They have been read already, however many they are."""
        return self._nodes

    def all_pods(self, deadline: float) -> list[Pod]:
        return self._pods()

    def budgets(self, namespace: str | None = None) -> list[Budget]:
        return [budget for budget in self._budgets() if namespace in (None, budget.namespace)]
