"""The EBS CSI driver's attacher, which carries out the VolumeAttachments that Kubernetes asks for."""

import time
from dataclasses import dataclass

from poolkeeper_sandbox.clusters.plane.api import EXISTS, OVERTAKEN, KubeApi, Object, timestamp
from poolkeeper_sandbox.clusters.workers.ebs import DRIVER, volume_name
from poolkeeper_sandbox.clusters.workers.mirror import Mirrors, key_of
from poolkeeper_sandbox.clusters.workers.nodes import Kubelet, Nodes
from poolkeeper_sandbox.clusters.workers.work_queue import WorkQueue

DETACH_SECONDS = 1.0
# As long as Kubernetes waits for a kubelet that will never report the unmount.
STUCK_SECONDS = 360.0
FINALIZER = "external-attacher/ebs-csi-aws-com"
ATTACHMENTS = "/apis/storage.k8s.io/v1/volumeattachments"


@dataclass
class _Disk:
    """A volume that is plugged into an instance."""

    uid: str
    volume: str
    host: Kubelet
    detaching_since: float | None = None
    stuck_since: float | None = None


class Attachments:
    def __init__(self, api: KubeApi, mirrors: Mirrors, nodes: Nodes) -> None:
        self._api = api
        self._mirrors = mirrors
        self._nodes = nodes
        self._disks: dict[str, _Disk] = {}
        self._detach_seconds = DETACH_SECONDS
        self._queue = WorkQueue("ebs-attach", self._sync)
        mirrors.attachments.subscribe(lambda attachment: self._queue.add(key_of(attachment)))
        mirrors.nodes.subscribe(lambda node: self._look_at(mirrors.attachments.on_node(node["metadata"]["name"])))
        nodes.subscribe(lambda node_name: self._look_at(mirrors.attachments.on_node(node_name)))

    def set_detach_seconds(self, seconds: float) -> None:
        self._detach_seconds = seconds
        self._look_at(self._mirrors.attachments.all())

    def stop(self) -> None:
        self._queue.stop()

    def _look_at(self, attachments: list[Object]) -> None:
        for attachment in attachments:
            self._queue.add(key_of(attachment))

    def _sync(self, name: str) -> float | None:
        attachment = self._mirrors.attachments.get(name)
        if name in self._disks and (attachment is None or self._disks[name].uid != attachment["metadata"]["uid"]):
            self._unplug(name)
        if attachment is None or attachment["spec"]["attacher"] != DRIVER:
            return None
        disk, now = self._disks.get(name), time.monotonic()
        if disk and disk.host.is_terminated and self._is_out_of_service(attachment["spec"]["nodeName"]):
            disk.stuck_since = None
        elif disk and disk.host.is_terminated:
            disk.stuck_since = disk.stuck_since or now
            self._report_stuck(attachment, disk)
        if "deletionTimestamp" not in attachment["metadata"]:
            self._attach(attachment)
            return None
        if disk:
            disk.detaching_since = disk.detaching_since or now
            done_at = (
                disk.stuck_since + STUCK_SECONDS if disk.stuck_since else disk.detaching_since + self._detach_seconds
            )
            if now < done_at:
                return done_at - now
            self._unplug(name)
        others = [each for each in attachment["metadata"].get("finalizers", []) if each != FINALIZER]
        self._set_finalizers(attachment, others)
        return None

    def _is_out_of_service(self, node_name: str) -> bool:
        """Kubernetes then waits for no kubelet."""
        taints = (self._mirrors.nodes.get(node_name) or {}).get("spec", {}).get("taints", [])
        return any(taint["key"] == "node.kubernetes.io/out-of-service" for taint in taints)

    def _attach(self, attachment: Object) -> None:
        name, finalizers = key_of(attachment), attachment["metadata"].get("finalizers", [])
        host = self._nodes.named(attachment["spec"]["nodeName"])
        if attachment["status"]["attached"] or host is None or host.is_terminated:
            return
        if FINALIZER not in finalizers:
            self._set_finalizers(attachment, [*finalizers, FINALIZER])
            return
        # Kubernetes tries the next node once a detach has reported an error, but EBS does not let go so easily.
        volume = volume_name(attachment)
        if any(disk.volume == volume for other, disk in self._disks.items() if other != name):
            return
        self._disks[name] = _Disk(attachment["metadata"]["uid"], volume, host)
        status = {"attached": True, "attachmentMetadata": {"devicePath": "/dev/xvdaa"}}
        self._api.patch(f"{ATTACHMENTS}/{name}/status", {"status": status})

    def _unplug(self, name: str) -> None:
        volume = self._disks.pop(name).volume
        self._look_at([waiting for waiting in self._mirrors.attachments.all() if volume_name(waiting) == volume])

    def _set_finalizers(self, attachment: Object, finalizers: list[str]) -> None:
        metadata = {"resourceVersion": attachment["metadata"]["resourceVersion"], "finalizers": finalizers}
        self._api.patch(f"{ATTACHMENTS}/{key_of(attachment)}", {"metadata": metadata}, OVERTAKEN)

    def _report_stuck(self, attachment: Object, disk: _Disk) -> None:
        if "detachError" in attachment["status"]:
            return
        volume, now = volume_name(attachment), timestamp(time.time())
        message = f"instance {disk.host.machine.instance_id} ended while volume {volume} was attached"
        event = {
            "metadata": {"name": f"stuck.{disk.uid}"},
            "involvedObject": {"apiVersion": "v1", "kind": "PersistentVolume", "name": volume},
            "type": "Warning",
            "reason": "VolumeStuck",
            "message": message,
            "source": {"component": "poolkeeper-sandbox"},
            "firstTimestamp": now,
            "lastTimestamp": now,
        }
        self._api.create("/api/v1/namespaces/default/events", event, EXISTS)
        status = {"detachError": {"message": message, "time": now}}
        self._api.patch(f"{ATTACHMENTS}/{key_of(attachment)}/status", {"status": status})
