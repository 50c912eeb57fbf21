"""What Poolkeeper reads from a cluster and does to it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import islice
from typing import Any, TypeVar

from poolkeeper.domain.errors import Unreachable
from poolkeeper.domain.inventory.reading import NODES_OF_A_SMALL_CLUSTER
from poolkeeper.domain.inventory.workloads import Budget, DaemonSet, Detachment, KubeNode, Marks, Pod
from poolkeeper.kube import objects
from poolkeeper.kube.api import CONNECTIONS, MERGE_PATCH, KubeApi, Reply
from poolkeeper.kube.detaching import DETACHED, HASH, STRATEGIC_MERGE, detach_patch, restore_patch
from poolkeeper.kube.marks import ending_patch, finalizer_patch, out_of_service_patch, patch_for, taint_patch

T = TypeVar("T")
R = TypeVar("R")
_PODS_REMEMBERED = 2000
# 404 and 409: the pod has gone. 429: a budget. 500: two budgets, or a webhook. 400, 403 and 422: admission control.
_REFUSALS = (400, 403, 404, 409, 422, 429, 500)


def in_parallel(call: Callable[[T], R], items: Iterable[T]) -> list[R]:
    if len(items := list(items)) < 2:
        return list(map(call, items))
    with ThreadPoolExecutor(CONNECTIONS) as threads:
        return list(threads.map(call, items))


class Kube:
    def __init__(self, api: KubeApi) -> None:
        self.api = api
        self._known_pods: dict[tuple[str, str], Pod] = {}
        self._is_large = False

    def nodes(self, selector: str = "", deadline: float | None = None) -> list[KubeNode]:
        return [objects.read_node(node) for node in self.api.items("/api/v1/nodes", deadline, labelSelector=selector)]

    def nodes_if_few(self, deadline: float) -> list[KubeNode] | None:
        """A cluster that was large is taken to stay so for the few minutes that this object lives."""
        if self._is_large:
            return None
        most = NODES_OF_A_SMALL_CLUSTER
        found = list(islice(self.api.items("/api/v1/nodes", deadline, page_size=most + 1), most + 1))
        self._is_large = len(found) > most
        return None if self._is_large else [objects.read_node(node) for node in found]

    def node(self, name: str) -> KubeNode | None:
        reply = self.api.call("GET", f"/api/v1/nodes/{name}", expect=[404])
        return None if reply.status == 404 else objects.read_node(reply.body)

    def attachments(self) -> dict[str, set[str]]:
        """The volumes by node. A node's own status drops a volume when its detach begins; this, when it has ended."""
        attached = defaultdict(set)
        for found in self.api.items("/apis/storage.k8s.io/v1/volumeattachments"):
            attached[found["spec"]["nodeName"]].add(found["spec"]["source"].get("persistentVolumeName", ""))
        return attached

    def pods_on(self, nodes: Iterable[str]) -> dict[str, list[Pod]]:
        def read(node: str) -> tuple[str, list[Pod]]:
            pods = self.api.items("/api/v1/pods", fieldSelector=f"spec.nodeName={node}")
            return node, [self._pod(pod) for pod in pods]

        return dict(in_parallel(read, nodes))

    def pods_in(self, namespace: str, selector: str) -> list[Pod]:
        pods = self.api.items(f"/api/v1/namespaces/{namespace}/pods", labelSelector=selector)
        return [self._pod(pod) for pod in pods]

    def pods_labelled(self, selector: str) -> list[Pod]:
        return [self._pod(pod) for pod in self.api.items("/api/v1/pods", labelSelector=selector)]

    def unscheduled_pods(self) -> list[Pod]:
        return [self._pod(pod) for pod in self.api.items("/api/v1/pods", fieldSelector="spec.nodeName=")]

    def all_pods(self, deadline: float) -> list[Pod]:
        return [self._as_of_now(objects.read_pod(pod)) for pod in self.api.items("/api/v1/pods", deadline)]

    def _pod(self, pod: Any) -> Pod:
        """A drain reads the same pods several times a second, and most have not changed."""
        version = pod["metadata"]["uid"], pod["metadata"]["resourceVersion"]
        if not (known := self._known_pods.get(version)):
            if len(self._known_pods) >= _PODS_REMEMBERED:
                self._known_pods = {}
            known = self._known_pods[version] = objects.read_pod(pod)
        return self._as_of_now(known)

    def _as_of_now(self, pod: Pod) -> Pod:
        lapsed = pod.protected_until is not None and pod.protected_until <= self.api.clock.now()
        return replace(pod, protected_until=None) if lapsed else pod

    def budgets(self, namespace: str | None = None) -> list[Budget]:
        path = f"/apis/policy/v1{f'/namespaces/{namespace}' if namespace else ''}/poddisruptionbudgets"
        return [objects.read_budget(budget) for budget in self.api.items(path)]

    def daemon_sets(self) -> list[DaemonSet]:
        return [objects.read_daemon_set(found) for found in self.api.items("/apis/apps/v1/daemonsets")]

    def mark(self, node: str, marks: Marks) -> None:
        self._patch(node, lambda found: patch_for(found, marks))

    def taint(self, node: str, key: str, value: str | None) -> None:
        self._patch(node, lambda found: taint_patch(found, key, value))

    def mark_ending(self, node: str, cause: str | None, cordon: bool) -> None:
        """Keeps pods and load balancers away from a node that is about to end. Without a cause, it lets them back."""
        self._patch(node, lambda found: ending_patch(found, cause, cordon))

    def keep_node(self, node: str, instance: str, kept: bool) -> None:
        self._patch(node, lambda found: finalizer_patch(found, kept) if _is_of(found, instance) else {})

    def put_out_of_service(self, node: str, instance: str) -> None:
        """Kubernetes then deletes its pods and detaches their volumes without waiting for its kubelet."""
        self._patch(node, lambda found: out_of_service_patch(found) if _is_of(found, instance) else {})

    def _patch(self, node: str, patch_of: Callable[[Any], dict[str, Any]]) -> None:
        path = f"/api/v1/nodes/{node}"
        for _ in range(5):
            found = self.api.call("GET", path, expect=[404])
            if found.status == 404:
                return
            if not (patch := patch_of(found.body)):
                return
            if self.api.call("PATCH", path, patch, content_type=MERGE_PATCH, expect=[404, 409]).status != 409:
                return
        raise Unreachable(f"node {node} keeps changing under our patch")

    def label(self, node: str, labels: Mapping[str, str | None]) -> None:
        patch = {"metadata": {"labels": labels}}
        self.api.call("PATCH", f"/api/v1/nodes/{node}", patch, content_type=MERGE_PATCH, expect=[404])

    def report_full(self, node: str) -> None:
        """Keeps even those pods off a node that tolerate its cordon, until its kubelet next reports its status."""
        patch = {"status": {"allocatable": {"pods": "0"}}}
        self.api.call("PATCH", f"/api/v1/nodes/{node}/status", patch, content_type=MERGE_PATCH, expect=[404])

    def detach(self, pod: Pod, detachment: Detachment) -> str | None:
        """Returns the refusal, if any."""
        return self._patch_pod(pod, detach_patch(pod, detachment))

    def restore(self, pod: Pod) -> str | None:
        return self._patch_pod(pod, restore_patch(pod, pod.detachment)) if pod.detachment else None

    def detached_pods(self) -> list[Pod]:
        return [pod for pod in self.pods_labelled(f"{HASH}={DETACHED}") if pod.detachment and pod.active]

    def _patch_pod(self, pod: Pod, patch: dict[str, Any]) -> str | None:
        reply = self.api.call("PATCH", _path(pod), patch, content_type=STRATEGIC_MERGE, expect=_REFUSALS)
        return _refusal(reply)

    def evict(self, pod: Pod, dry_run: bool = False) -> str | None:
        """Returns the refusal, if any. The uid keeps a StatefulSet's successor, which has the same name, out of it."""
        options = {"preconditions": {"uid": pod.uid}, "dryRun": ["All"] if dry_run else []}
        meta = {"name": pod.name, "namespace": pod.namespace}
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": meta, "deleteOptions": options}
        return _refusal(self.api.call("POST", f"{_path(pod)}/eviction", eviction, expect=_REFUSALS))

    def delete(self, pod: Pod) -> None:
        self.api.call("DELETE", _path(pod), {"preconditions": {"uid": pod.uid}}, expect=[404, 409])


def _is_of(node: Any, instance: str) -> bool:
    """A node is named for its address, which a new instance may have been given since."""
    return bool(node["spec"].get("providerID", "").endswith(f"/{instance}"))


def _path(pod: Pod) -> str:
    return f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}"


def _refusal(reply: Reply) -> str | None:
    return None if reply.status < 300 or reply.status in (404, 409) else reply.message or str(reply.status)
