"""The sandbox's clusters, and the faults that can befall them."""

import re
import threading
import time
from pathlib import Path
from typing import Any

from poolkeeper_sandbox.clusters.boot import BOOT_SECONDS, Boot
from poolkeeper_sandbox.clusters.cluster import Cluster
from poolkeeper_sandbox.clusters.eks.access import ClusterId
from poolkeeper_sandbox.clusters.eks.access_api import install_access_api
from poolkeeper_sandbox.clusters.eks.access_entry_resource import AccessEntryProvider
from poolkeeper_sandbox.clusters.eks.addon_api import AddonApi
from poolkeeper_sandbox.clusters.eks.cluster_api import check_vacant, install_cluster_api, publish_cluster
from poolkeeper_sandbox.clusters.eks.cluster_resource import ClusterProvider
from poolkeeper_sandbox.clusters.eks.upgrade_api import UpgradeApi, install_upgrade_routes
from poolkeeper_sandbox.clusters.eks.workload_identity import (
    AssociationApi,
    AssociationProvider,
    OidcProvider,
    install_association_routes,
)
from poolkeeper_sandbox.clusters.karpenter.controller import Karpenter
from poolkeeper_sandbox.clusters.managed.api import NodegroupApi, install_nodegroup_routes
from poolkeeper_sandbox.clusters.managed.resource import NodegroupProvider
from poolkeeper_sandbox.clusters.managed.service import Nodegroups
from poolkeeper_sandbox.clusters.plane.api import KubeApi
from poolkeeper_sandbox.clusters.plane.binaries import ensure_binaries
from poolkeeper_sandbox.clusters.workers.attachments import DETACH_SECONDS
from poolkeeper_sandbox.clusters.workers.nodes import READY_SECONDS
from poolkeeper_sandbox.clusters.workers.system_workloads import install_typical
from poolkeeper_sandbox.compute import Compute
from poolkeeper_sandbox.compute.calls import Place
from poolkeeper_sandbox.compute.ec2.network import backend
from poolkeeper_sandbox.errors import SandboxError
from poolkeeper_sandbox.fault_fields import check_fault_fields, fault_number

CLUSTER_NAME = re.compile(r"[0-9A-Za-z][\w-]{0,99}", re.ASCII)
FAULT_FIELDS = {
    "slow-detach": {"seconds"},
    "slow-nodes": {"seconds"},
    "silent-node": {"instanceId"},
    "kube-unreachable": set(),
    "karpenter": {"cluster"},
    "karpenter-down": set(),
    "typical-workloads": {"cluster"},
    "upgrade-insight": set(),
}
# Any other cluster gets Karpenter on request.
HAS_KARPENTER = "demo"
INSTALL_SECONDS = 60


class Clusters:
    kubectl: Path

    def __init__(self, compute: Compute, work_dir: Path) -> None:
        self._compute = compute
        self._work_dir = work_dir.absolute()
        self._clusters: list[Cluster] = []
        self._karpenters: dict[ClusterId, Karpenter] = {}
        self._upgrades = UpgradeApi(compute.services.timeline)
        self._boot: Boot | None = None
        self._nodegroups = Nodegroups(compute.services, self._clusters)
        # Held while a cluster starts, so that `stop` cannot miss one.
        self._lock = threading.Lock()
        self._is_stopped = False
        # At once, because moto builds its routes at the first EKS request and never again.
        install_cluster_api()
        install_access_api()
        install_nodegroup_routes()
        install_association_routes()
        install_upgrade_routes()

    def start(self) -> None:
        self.kubectl = ensure_binaries() / "kubectl"
        self._compute.register_resource_type("AWS::EKS::AccessEntry", AccessEntryProvider())
        self._compute.register_resource_type("AWS::IAM::OIDCProvider", OidcProvider())
        self._compute.register_resource_type("AWS::EKS::PodIdentityAssociation", AssociationProvider())
        self._compute.services.actions.serve("eks", AssociationApi())
        self._compute.register_resource_type("AWS::EKS::Nodegroup", NodegroupProvider(self._nodegroups))
        self._compute.services.actions.serve("eks", NodegroupApi(self._nodegroups))
        timeline = self._compute.services.timeline
        self._compute.services.actions.serve("eks", self._upgrades, AddonApi(timeline, self._api_of))
        provider = ClusterProvider(timeline, self._compute.services.fleet.faults, self._start, self._remove)
        self._compute.register_resource_type("AWS::EKS::Cluster", provider)
        self._boot = Boot(self._clusters, self._compute.write_console)
        self._compute.watch_instances(self._boot.power_on, self._boot.power_off)

    def add_cluster(self, name: str, account: str, region: str) -> Path:
        """Starts a cluster in a network of its own, and answers its administrator's kubeconfig."""
        if not CLUSTER_NAME.fullmatch(name):
            raise ValueError(f"{name!r} is not a cluster name: use up to 100 letters, digits, hyphens and underscores")
        check_vacant(cluster_id := ClusterId(account, region, name))
        network = self._compute.add_network(account, region)
        tags = {"aws:eks:cluster-name": name, f"kubernetes.io/cluster/{name}": "owned"}
        backend(Place(account, region)).create_tags([network.security_group_id], tags)
        vpc_config = {
            "vpcId": network.vpc_id,
            "subnetIds": [*network.private_subnet_ids, *network.public_subnet_ids],
            "securityGroupIds": [],
            "clusterSecurityGroupId": network.security_group_id,
        }
        return self._start(cluster_id, vpc_config)

    def add_fault(self, fault: dict[str, Any]) -> bool:
        """Answers False if the kind is not one of the clusters', and raises ValueError for bad input."""
        kind = fault.get("kind")
        if not isinstance(kind, str) or kind not in FAULT_FIELDS:
            return False
        check_fault_fields(fault, FAULT_FIELDS[kind])
        if kind == "slow-detach":
            seconds = fault_number(fault, "seconds")
            for cluster in self._clusters:
                cluster.attachments.set_detach_seconds(seconds)
        elif kind == "slow-nodes":
            self._set_boot_seconds(max(0, fault_number(fault, "seconds") - READY_SECONDS))
        elif kind == "silent-node":
            self._silence(fault.get("instanceId"))
        elif kind == "upgrade-insight":
            self._upgrades.insight_status = "ERROR"
        elif kind == "karpenter":
            self._install_karpenter(fault.get("cluster"))
        elif kind == "typical-workloads":
            for cluster in self._named(kind, fault.get("cluster")):
                install_typical(cluster.plane.api)
        elif kind == "karpenter-down":
            for karpenter in self._karpenters.values():
                karpenter.is_down = True
        else:
            for cluster in self._clusters:
                cluster.endpoint.cut()
        return True

    def clear_faults(self) -> None:
        self._upgrades.insight_status = "PASSING"
        self._set_boot_seconds(BOOT_SECONDS)
        for karpenter in self._karpenters.values():
            karpenter.is_down = False
        for cluster in self._clusters:
            cluster.endpoint.mend()
            cluster.nodes.revive_all()
            cluster.attachments.set_detach_seconds(DETACH_SECONDS)

    def stop(self) -> None:
        self._nodegroups.stop()
        if self._boot is not None:
            self._boot.stop()
        with self._lock:
            self._is_stopped = True
            for karpenter in self._karpenters.values():
                karpenter.stop()
            while self._clusters:
                self._clusters.pop().stop()

    def await_nodes(self, cluster_id: ClusterId, count: int) -> None:
        [cluster], deadline = (
            [each for each in self._clusters if each.id == cluster_id],
            time.monotonic() + INSTALL_SECONDS,
        )
        while len(cluster.mirrors.nodes.all()) < count:
            if time.monotonic() > deadline:
                raise SandboxError(f"The nodes of cluster {cluster_id.name} did not join; see their console output.")
            time.sleep(0.1)

    def _api_of(self, cluster_id: ClusterId) -> KubeApi | None:
        return next((cluster.plane.api for cluster in self._clusters if cluster.id == cluster_id), None)

    def _remove(self, cluster_id: ClusterId) -> None:
        with self._lock:
            if karpenter := self._karpenters.pop(cluster_id, None):
                karpenter.stop()
            for cluster in [cluster for cluster in self._clusters if cluster.id == cluster_id]:
                self._clusters.remove(cluster)
                cluster.stop()

    def _start(self, cluster_id: ClusterId, vpc_config: dict[str, Any]) -> Path:
        with self._lock:
            if self._is_stopped:
                raise SandboxError("The sandbox is stopping.")
            check_vacant(cluster_id)
            return self._start_cluster(cluster_id, vpc_config)

    def _start_cluster(self, cluster_id: ClusterId, vpc_config: dict[str, Any]) -> Path:
        directory = self._work_dir / f"{cluster_id.name}-{cluster_id.account}-{cluster_id.region}"
        cluster = Cluster(cluster_id, self.kubectl.parent, directory, vpc_config["clusterSecurityGroupId"])
        self._clusters.append(cluster)
        publish_cluster(cluster_id, cluster.endpoint.url, cluster.plane.certificate_authority, vpc_config)
        if cluster_id.name == HAS_KARPENTER:
            self._karpenters[cluster_id] = Karpenter(cluster, self._compute.services)
        return cluster.plane.kubeconfig

    def _named(self, kind: str, name: object) -> list[Cluster]:
        if not (named := [cluster for cluster in self._clusters if cluster.id.name == name]):
            raise ValueError(f"{kind} needs the name of a cluster, and {name!r} is not one")
        return named

    def _install_karpenter(self, name: object) -> None:
        for cluster in self._named("karpenter", name):
            if cluster.id not in self._karpenters:
                self._karpenters[cluster.id] = Karpenter(cluster, self._compute.services)
            if not self._karpenters[cluster.id].installed.wait(INSTALL_SECONDS):
                raise SandboxError(f"Karpenter's definitions were not accepted by cluster {name}; see sandbox.log.")

    def _set_boot_seconds(self, seconds: float) -> None:
        if self._boot is not None:
            self._boot.seconds = seconds

    def _silence(self, instance_id: object) -> None:
        for cluster in self._clusters:
            if kubelet := cluster.nodes.of_instance(str(instance_id)):
                cluster.nodes.silence(kubelet)
                return
        raise ValueError(f"silent-node needs the instanceId of a node that has joined, and {instance_id!r} is not one")
