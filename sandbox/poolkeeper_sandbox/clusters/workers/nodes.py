"""What kubelets and the cloud controller do to Node objects."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime

from poolkeeper_sandbox.clusters.plane.api import EXISTS, OVERTAKEN, KubeApi, KubeError, Object
from poolkeeper_sandbox.clusters.workers.ebs import volumes_of
from poolkeeper_sandbox.clusters.workers.kubelet_settings import KubeletSettings
from poolkeeper_sandbox.clusters.workers.mirror import Mirrors
from poolkeeper_sandbox.clusters.workers.node_object import new_node, node_conditions, provider_id
from poolkeeper_sandbox.clusters.workers.pod_status import has_ended
from poolkeeper_sandbox.clusters.workers.work_queue import WorkQueue
from poolkeeper_sandbox.machine import Machine

READY_SECONDS = 0.3
LOST_SECONDS = 10.0
STATUS_SECONDS = 10.0
# Slower than a real kubelet's 10 s, which would keep a core busy at a few hundred nodes.
LEASE_SECONDS = 30.0
NODES = "/api/v1/nodes"
LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"


@dataclass
class Kubelet:
    machine: Machine
    settings: KubeletSettings
    node_uid: str | None = None
    ready_at: float = 0
    lease_due: float = 0
    allocatable: Object = field(default_factory=dict)
    status_due: float | None = None  # It is set only while the Node has something to correct.
    silent_since: float | None = None
    is_lost: bool = False
    is_terminated: bool = False

    @property
    def name(self) -> str:
        return self.machine.private_dns_name


class Nodes:
    def __init__(self, api: KubeApi, mirrors: Mirrors) -> None:
        self._api = api
        self._mirrors = mirrors
        self._by_instance: dict[str, Kubelet] = {}
        # Terminated kubelets stay here, so that a pod which is bound to one late is still removed.
        self._by_name: dict[str, Kubelet] = {}
        self._subscribers: list[Callable[[str], None]] = []
        self._queue = WorkQueue("kubelet-nodes", self._sync, threads=2)
        mirrors.nodes.subscribe(lambda node: self._look_at(node["metadata"]["name"]))
        mirrors.pods.subscribe(self._on_pod)

    def subscribe(self, subscriber: Callable[[str], None]) -> None:
        """Names each node whose kubelet is lost, comes back or is terminated."""
        self._subscribers.append(subscriber)

    def named(self, node_name: str) -> Kubelet | None:
        return self._by_name.get(node_name)

    def of_instance(self, instance_id: str) -> Kubelet | None:
        return self._by_instance.get(instance_id)

    def node_of(self, instance_id: str) -> Object | None:
        kubelet = self.of_instance(instance_id)
        node = self._mirrors.nodes.get(kubelet.name) if kubelet else None
        return node if kubelet and node and node["metadata"]["uid"] == kubelet.node_uid else None

    def is_ready(self, instance_id: str) -> bool:
        conditions = (self.node_of(instance_id) or {}).get("status", {}).get("conditions", [])
        return any((each["type"], each["status"]) == ("Ready", "True") for each in conditions)

    def join(self, machine: Machine, settings: KubeletSettings) -> None:
        self._by_instance[machine.instance_id] = Kubelet(machine, settings)
        self._queue.add(machine.instance_id)

    def terminate(self, kubelet: Kubelet) -> None:
        kubelet.is_terminated = True
        self._queue.add(kubelet.machine.instance_id)

    def silence(self, kubelet: Kubelet) -> None:
        kubelet.silent_since = kubelet.silent_since or time.monotonic()
        self._queue.add(kubelet.machine.instance_id)

    def revive_all(self) -> None:
        for kubelet in list(self._by_instance.values()):
            if kubelet.silent_since is not None:
                kubelet.silent_since = None
                self._queue.add(kubelet.machine.instance_id)
                self._announce(kubelet)

    def stop(self) -> None:
        self._queue.stop()

    def _on_pod(self, pod: Object) -> None:
        if pod["spec"].get("volumes"):
            self._look_at(pod["spec"].get("nodeName", ""))

    def _look_at(self, node_name: str) -> None:
        if kubelet := self.named(node_name):
            self._queue.add(kubelet.machine.instance_id)

    def _announce(self, kubelet: Kubelet) -> None:
        for subscriber in self._subscribers:
            subscriber(kubelet.name)

    def _sync(self, instance_id: str) -> float | None:
        if (kubelet := self.of_instance(instance_id)) is None:
            return None
        if kubelet.is_terminated:
            self._remove(kubelet)
            return None
        if kubelet.node_uid is None:
            self._register(kubelet)
        # A kubelet registers once, so a Node that someone deleted stays away.
        if (node := self._mirrors.nodes.get(kubelet.name)) is None or node["metadata"]["uid"] != kubelet.node_uid:
            return None
        if kubelet.silent_since is not None:
            return self._lose(kubelet, node, kubelet.silent_since + LOST_SECONDS - time.monotonic())
        if (starting := kubelet.ready_at - time.monotonic()) > 0:
            return starting
        self._report_ready(node, "True")
        self._report_volumes(kubelet, node)
        if kubelet.is_lost:
            kubelet.is_lost = False
            self._announce(kubelet)
        if kubelet.lease_due <= time.monotonic():
            self._renew_lease(kubelet)
        self._report_allocatable(kubelet, node)
        return min(kubelet.lease_due, kubelet.status_due or kubelet.lease_due) - time.monotonic()

    def _register(self, kubelet: Kubelet) -> None:
        wanted = new_node(kubelet.machine, kubelet.settings, time.time())
        self._by_name[kubelet.name] = kubelet
        node = self._api.create(NODES, wanted, EXISTS) or self._api.get(f"{NODES}/{kubelet.name}")
        if node["spec"].get("providerID") != provider_id(kubelet.machine):
            raise KubeError(f"node {kubelet.name} still belongs to another instance")
        kubelet.node_uid = node["metadata"]["uid"]
        kubelet.allocatable = node["status"]["allocatable"]
        kubelet.ready_at = time.monotonic() + READY_SECONDS

    def _remove(self, kubelet: Kubelet) -> None:
        if kubelet.node_uid is not None:
            self._api.delete(f"{NODES}/{kubelet.name}", {"preconditions": {"uid": kubelet.node_uid}})
        del self._by_instance[kubelet.machine.instance_id]
        self._announce(kubelet)

    def _lose(self, kubelet: Kubelet, node: Object, remaining: float) -> float | None:
        """Stands in for the node controller's timer; the controller then taints the node and evicts its pods."""
        if remaining > 0:
            return remaining
        self._report_ready(node, "Unknown")
        if not kubelet.is_lost:
            kubelet.is_lost = True
            self._announce(kubelet)
        return None

    def _report_ready(self, node: Object, ready: str) -> None:
        current = {condition["type"]: condition for condition in node["status"].get("conditions", [])}
        if current.get("Ready", {}).get("status") == ready:
            return
        for condition in node_conditions(ready, time.time()):
            if current.get(condition["type"], {}).get("status") != condition["status"]:
                current[condition["type"]] = condition
        self._patch_status(node, {"conditions": list(current.values())})

    def _report_volumes(self, kubelet: Kubelet, node: Object) -> None:
        pods = [pod for pod in self._mirrors.pods.on_node(kubelet.name) if not has_ended(pod)]
        in_use = sorted({volume for pod in pods for volume in volumes_of(pod, self._mirrors) or ()})
        if in_use != node["status"].get("volumesInUse", []):
            self._patch_status(node, {"volumesInUse": in_use or None})

    def _report_allocatable(self, kubelet: Kubelet, node: Object) -> None:
        """A kubelet does not watch its figures. It writes its own again at its next periodic status update."""
        now = time.monotonic()
        if kubelet.allocatable.items() <= node["status"].get("allocatable", {}).items():
            kubelet.status_due = None
            return
        is_due = kubelet.status_due is not None and kubelet.status_due <= now
        if is_due:
            self._api.patch(f"{NODES}/{kubelet.name}/status", {"status": {"allocatable": kubelet.allocatable}})
        if is_due or kubelet.status_due is None:
            kubelet.status_due = now + STATUS_SECONDS - (now - kubelet.ready_at) % STATUS_SECONDS

    def _patch_status(self, node: Object, status: Object) -> None:
        patch = {"metadata": {"resourceVersion": node["metadata"]["resourceVersion"]}, "status": status}
        self._api.patch(f"{NODES}/{node['metadata']['name']}/status", patch, OVERTAKEN)

    def _renew_lease(self, kubelet: Kubelet) -> None:
        spec = {
            "holderIdentity": kubelet.name,
            "leaseDurationSeconds": int(4 * LEASE_SECONDS),
            "renewTime": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
        }
        owner = {"apiVersion": "v1", "kind": "Node", "name": kubelet.name, "uid": kubelet.node_uid}
        lease = {"metadata": {"name": kubelet.name, "ownerReferences": [owner]}, "spec": spec}
        if not kubelet.lease_due or self._api.patch(f"{LEASES}/{kubelet.name}", lease) is None:
            self._api.create(LEASES, lease, EXISTS)
        kubelet.lease_due = time.monotonic() + LEASE_SECONDS
