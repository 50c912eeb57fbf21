"""Matching pods and selectors by their labels, without trying every one against every other."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Generic, TypeVar

from poolkeeper.domain.inventory.needs import PodTerm
from poolkeeper.domain.inventory.workloads import Pod
from poolkeeper.domain.selectors import Selector, matches

T = TypeVar("T")
Namespaces = frozenset[str] | None  # None stands for all.
# A namespace and a label. None stands for any, in both places.
_Key = tuple[str | None, tuple[str, str] | None]


def _keys_of_pod(pod: Pod) -> list[_Key]:
    return [(namespace, label) for namespace in (pod.namespace, None) for label in (*pod.labels.items(), None)]


def _ways_to_look_up(namespaces: Namespaces, selector: Selector) -> list[list[_Key]]:
    """Each pod that the selector matches has exactly one of the keys of each way."""
    places: Iterable[str | None] = [None] if namespaces is None else namespaces
    wanted = (requirement for requirement in selector if requirement.operator == "In")
    ways: list[list[_Key]] = [
        [(place, (one.key, value)) for place in places for value in set(one.values)] for one in wanted
    ]
    return ways or [[(place, None) for place in places]]


class PodIndex:
    def __init__(self, pods: Iterable[Pod] = ()) -> None:
        self._pods = defaultdict[_Key, list[Pod]](list)
        for pod in pods:
            self.add(pod)

    def add(self, pod: Pod) -> None:
        for key in _keys_of_pod(pod):
            self._pods[key].append(pod)

    def remove_newest(self, pod: Pod) -> None:
        for key in _keys_of_pod(pod):
            self._pods[key].pop()

    def matching(self, namespaces: Namespaces, selector: Selector) -> list[Pod]:
        ways = ([self._pods.get(key, []) for key in keys] for keys in _ways_to_look_up(namespaces, selector))
        fewest = min(ways, key=lambda lists: sum(map(len, lists)))
        return [pod for pods in fewest for pod in pods if matches(selector, pod.labels)]


class SelectorIndex(Generic[T]):
    """Things that select pods, such as budgets and anti-affinities."""

    def __init__(self) -> None:
        self._entries = defaultdict[_Key, list[tuple[Selector, T]]](list)

    def add(self, namespaces: Namespaces, selector: Selector, thing: T) -> None:
        ways = _ways_to_look_up(namespaces, selector)
        for key in min(ways, key=lambda keys: sum(len(self._entries.get(key, ())) for key in keys)):
            self._entries[key].append((selector, thing))

    def selecting(self, pod: Pod) -> Iterator[T]:
        entries = (entry for key in _keys_of_pod(pod) for entry in self._entries.get(key, ())) if self._entries else ()
        return (thing for selector, thing in entries if matches(selector, pod.labels))

    def selecting_node(self, labels: Mapping[str, str]) -> Iterator[T]:
        """A node has no namespace, so it is selected only by what was added for all namespaces."""
        entries = (entry for label in (*labels.items(), None) for entry in self._entries.get((None, label), ()))
        return (thing for selector, thing in entries if matches(selector, labels))


class Repellers:
    """The pods that have an anti-affinity, by the pods that it keeps away."""

    def __init__(self, pods: Iterable[Pod] = ()) -> None:
        self._terms = SelectorIndex[PodTerm]()
        self._pods: dict[PodTerm, list[Pod]] = {}
        for pod in pods:
            self.add(pod)

    def add(self, pod: Pod) -> None:
        for term in pod.needs.anti_affinity:
            if term not in self._pods:
                self._terms.add(term.namespaces, term.selector, term)
            self._pods.setdefault(term, []).append(pod)

    def remove_newest(self, pod: Pod) -> None:
        for term in pod.needs.anti_affinity:
            self._pods[term].pop()

    def against(self, pod: Pod) -> Iterator[tuple[PodTerm, list[Pod]]]:
        return ((term, self._pods[term]) for term in self._terms.selecting(pod))
