"""Takes an instance from power-on to the cluster that its user data names, or says why it gets no further."""

import base64
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from ipaddress import ip_address, ip_network

from moto.eks.models import eks_backends

from poolkeeper_sandbox.clusters.cluster import Cluster
from poolkeeper_sandbox.clusters.eks.access import ClusterId
from poolkeeper_sandbox.clusters.plane.control_plane import SERVICE_CIDR
from poolkeeper_sandbox.clusters.user_data.families import read_user_data
from poolkeeper_sandbox.clusters.workers.kubelet_settings import read_kubelet_settings
from poolkeeper_sandbox.clusters.workers.node_config import BootFailure, NodeConfig
from poolkeeper_sandbox.clusters.workers.work_queue import WorkQueue
from poolkeeper_sandbox.compute.calls import Place
from poolkeeper_sandbox.compute.ec2.network import backend
from poolkeeper_sandbox.machine import Machine

BOOT_SECONDS = 0.7
SIGN_IN_RETRY_SECONDS = 2.0
CANNOT_REGISTER = 'kubelet: "Unable to register node with API server"'


class _ShutOut(BootFailure):
    """A failure that can end without a new instance: a kubelet keeps trying until it is let in."""


@dataclass
class _Booting:
    machine: Machine
    powered_on_at: float
    last_line: str = ""


class Boot:
    def __init__(self, clusters: Sequence[Cluster], write_console: Callable[[str, str], None]) -> None:
        self._clusters = clusters
        self._write_console = write_console
        self._lock = threading.Lock()
        self._booting: dict[str, _Booting] = {}
        self._queue = WorkQueue("boot", self._boot)
        self.seconds = BOOT_SECONDS

    def power_on(self, machine: Machine) -> None:
        self._booting[machine.instance_id] = _Booting(machine, time.monotonic())
        self._queue.add(machine.instance_id, self.seconds)

    def power_off(self, instance_id: str) -> None:
        with self._lock:
            self._booting.pop(instance_id, None)
            for cluster in self._clusters:
                if kubelet := cluster.nodes.of_instance(instance_id):
                    cluster.nodes.terminate(kubelet)

    def stop(self) -> None:
        self._queue.stop()

    def _boot(self, instance_id: str) -> float | None:
        if (booting := self._booting.get(instance_id)) is None:
            return None
        machine = booting.machine
        try:
            _check_image(machine)
            config = read_user_data(machine.image_family, machine.user_data)
            settings = read_kubelet_settings(config)
            cluster = self._connect(machine, config)
            _check_firewall(machine, cluster)
            _sign_in(machine, config, cluster)
        except BootFailure as failure:
            self._log(booting, str(failure))
            return SIGN_IN_RETRY_SECONDS if isinstance(failure, _ShutOut) else None
        with self._lock:
            if self._booting.pop(instance_id, None) is None:
                return None
            cluster.nodes.join(machine, settings)
        self._log(booting, f'kubelet: "Successfully registered node" node="{machine.private_dns_name}"')
        return None

    def _connect(self, machine: Machine, config: NodeConfig) -> Cluster:
        if config.endpoint is None or config.authority_pem is None:
            wanted = ClusterId(machine.account, machine.region, config.cluster_name)
            if found := next((each for each in self._clusters if each.id == wanted), None):
                return found
            raise BootFailure(f"bootstrap: DescribeCluster: No cluster found for name: {config.cluster_name}")
        cluster = next((each for each in self._clusters if each.endpoint.url == config.endpoint.rstrip("/")), None)
        if cluster is None:
            raise BootFailure(f'{CANNOT_REGISTER} err="Post {config.endpoint}/api/v1/nodes: dial tcp: i/o timeout"')
        if config.authority_pem.strip() != base64.b64decode(cluster.plane.certificate_authority).strip():
            raise BootFailure(f'{CANNOT_REGISTER} err="x509: certificate signed by unknown authority"')
        if config.service_cidr not in (None, SERVICE_CIDR):
            raise BootFailure(f"nodeadm: fatal: cidr {config.service_cidr} is not the service CIDR {SERVICE_CIDR}")
        return cluster

    def _log(self, booting: _Booting, line: str) -> None:
        if line != booting.last_line:
            booting.last_line = line
            uptime = time.monotonic() - booting.powered_on_at
            self._write_console(booting.machine.instance_id, f"[{uptime:12.6f}] {line}")


def _check_image(machine: Machine) -> None:
    if machine.image_architecture != machine.architecture:
        raise BootFailure(
            f"Failed to load the kernel: {machine.image_id} is built for {machine.image_architecture}, "
            f"and {machine.instance_type} is {machine.architecture}"
        )
    if machine.image_behaviour == "never-joins":
        raise BootFailure("systemd[1]: Failed to start kubelet.service: Main process exited, status=203/EXEC")


def _check_firewall(machine: Machine, cluster: Cluster) -> None:
    """Inside the VPC the endpoint's name leads to the control plane's interfaces, which have the cluster's groups."""
    own, place = set(machine.security_group_ids), Place(cluster.id.account, cluster.id.region)
    if not own or cluster.security_group_id in own:
        return
    record = eks_backends[place.account][place.region].describe_cluster(cluster.id.name)
    guards = [cluster.security_group_id, *(record.resources_vpc_config.get("securityGroupIds") or [])]
    for rule in (
        rule for guard in guards for rule in list(backend(place).get_security_group_from_id(guard).ingress_rules)
    ):
        covers_https = rule.ip_protocol == "-1" or int(rule.from_port) <= 443 <= int(rule.to_port)
        network = ip_network(rule.ip_range.get("CidrIp", "0.0.0.0/32"), strict=False)
        if covers_https and (rule.source_group.get("GroupId") in own or ip_address(machine.private_ip) in network):
            return
    raise _ShutOut(f'{CANNOT_REGISTER} err="dial tcp: i/o timeout" ({guards[0]} admits none of its security groups)')


def _sign_in(machine: Machine, config: NodeConfig, cluster: Cluster) -> None:
    if machine.role_arn is None:
        raise BootFailure(f'{CANNOT_REGISTER} err="getting credentials: no EC2 IMDS role found"')
    if config.cluster_name != cluster.id.name:
        raise BootFailure(f'{CANNOT_REGISTER} err="Unauthorized" (its token is for cluster {config.cluster_name})')
    entry = cluster.id.entry_for(machine.role_arn)
    needed = "EC2_WINDOWS" if machine.image_family == "windows" else "EC2_LINUX"
    # A Windows entry grants all that a Linux one does.
    if entry is None or entry.type not in (needed, "EC2_WINDOWS"):
        raise _ShutOut(f'{CANNOT_REGISTER} err="Unauthorized" ({machine.role_arn} has no {needed} access entry)')
