"""The Node that an EKS kubelet and the cloud controller make of an instance."""

from dataclasses import asdict

from poolkeeper_sandbox.clusters.plane.api import Object, timestamp
from poolkeeper_sandbox.clusters.workers.kubelet_settings import KubeletSettings
from poolkeeper_sandbox.compute.ec2.public_images import FAMILIES
from poolkeeper_sandbox.machine import Machine
from poolkeeper_sandbox.versions import KUBERNETES_VERSION

READY_REASONS = {
    "True": ("KubeletReady", "kubelet is posting ready status"),
    "False": ("KubeletNotReady", "container runtime network not ready: cni plugin not initialized"),
    "Unknown": ("NodeStatusUnknown", "Kubelet stopped posting node status."),
}
PRESSURES = {
    "MemoryPressure": ("KubeletHasSufficientMemory", "kubelet has sufficient memory available"),
    "DiskPressure": ("KubeletHasNoDiskPressure", "kubelet has no disk pressure"),
    "PIDPressure": ("KubeletHasSufficientPID", "kubelet has sufficient PID available"),
}


def provider_id(machine: Machine) -> str:
    return f"aws:///{machine.zone}/{machine.instance_id}"


def new_node(machine: Machine, settings: KubeletSettings, now: float) -> Object:
    architecture = "arm64" if machine.architecture == "arm64" else "amd64"
    capacity, allocatable = _resources(machine, settings.max_pods or machine.max_pods)
    system = "windows" if machine.image_family == "windows" else "linux"
    version = f"v{machine.image_kubernetes_version or KUBERNETES_VERSION}.0-eks-sandbox"
    return {
        "metadata": {
            "name": machine.private_dns_name,
            "labels": {**settings.labels, **_well_known_labels(machine, architecture, system)},
            "annotations": {"volumes.kubernetes.io/controller-managed-attach-detach": "true"},
        },
        "spec": {"providerID": provider_id(machine), "taints": [asdict(taint) for taint in settings.taints]},
        "status": {
            "capacity": capacity,
            "allocatable": allocatable,
            "conditions": node_conditions("False", now),
            "addresses": [
                {"type": "InternalIP", "address": machine.private_ip},
                {"type": "InternalDNS", "address": machine.private_dns_name},
                {"type": "Hostname", "address": machine.private_dns_name},
            ],
            "nodeInfo": {
                "architecture": architecture,
                "operatingSystem": system,
                "osImage": FAMILIES[machine.image_family].title,
                "containerRuntimeVersion": "containerd://2.1.4",
                "kubeletVersion": version,
            },
        },
    }


def node_conditions(ready: str, now: float) -> list[Object]:
    rows = [
        (kind, ready, *READY_REASONS[ready]) if ready == "Unknown" else (kind, "False", *healthy)
        for kind, healthy in PRESSURES.items()
    ]
    times = {"lastHeartbeatTime": timestamp(now), "lastTransitionTime": timestamp(now)}
    return [
        {"type": kind, "status": status, "reason": reason, "message": message, **times}
        for kind, status, reason, message in (*rows, ("Ready", ready, *READY_REASONS[ready]))
    ]


def _well_known_labels(machine: Machine, architecture: str, system: str) -> dict[str, str]:
    return {
        "kubernetes.io/hostname": machine.private_dns_name,
        "kubernetes.io/os": system,
        "kubernetes.io/arch": architecture,
        "node.kubernetes.io/instance-type": machine.instance_type,
        "topology.kubernetes.io/region": machine.region,
        "topology.kubernetes.io/zone": machine.zone,
        "topology.ebs.csi.aws.com/zone": machine.zone,
        "beta.kubernetes.io/os": system,
        "beta.kubernetes.io/arch": architecture,
        "beta.kubernetes.io/instance-type": machine.instance_type,
        "failure-domain.beta.kubernetes.io/region": machine.region,
        "failure-domain.beta.kubernetes.io/zone": machine.zone,
    }


def reserved(vcpus: int, max_pods: int) -> tuple[int, int]:
    """What the EKS images keep for the system: a falling share of each core in millicores, and MiB by pod slot."""
    return int(sum((60, 10, 5, 5)[:vcpus]) + 2.5 * max(vcpus - 4, 0)), 255 + 11 * max_pods + 100


def _resources(machine: Machine, max_pods: int) -> tuple[Object, Object]:
    capacity = {
        "cpu": str(machine.vcpus),
        "memory": f"{machine.memory_mib * 1024}Ki",
        "pods": str(max_pods),
        "ephemeral-storage": "50Gi",
    }
    if machine.gpus:
        capacity["nvidia.com/gpu"] = str(machine.gpus)
    if machine.neuron_devices:
        capacity["aws.amazon.com/neuron"] = str(machine.neuron_devices)
    reserved_millicores, reserved_mib = reserved(machine.vcpus, max_pods)
    allocatable = {
        **capacity,
        "cpu": f"{machine.vcpus * 1000 - reserved_millicores}m",
        "memory": f"{max(machine.memory_mib - reserved_mib, 0) * 1024}Ki",
    }
    return capacity, allocatable
