"""What EC2's catalogue says about an instance type."""

from dataclasses import dataclass
from functools import cache

from moto.ec2.models.instance_types import INSTANCE_TYPE_OFFERINGS, INSTANCE_TYPES

from poolkeeper_sandbox.compute.calls import AwsError, Document


@dataclass(frozen=True)
class NetworkCard:
    interfaces: int
    interface_types: tuple[str, ...]


@dataclass(frozen=True)
class InstanceType:
    name: str
    architectures: tuple[str, ...]
    vcpus: int
    threads_per_core: int
    memory_mib: int
    gpus: int
    neuron_devices: int
    efa_interfaces: int
    placement_strategies: tuple[str, ...]
    max_pods: int
    network_cards: tuple[NetworkCard, ...]


@cache
def instance_type(name: str) -> InstanceType:
    facts = INSTANCE_TYPES.get(name)
    if facts is None:
        raise AwsError("InvalidParameterValue", f"Invalid value '{name}' for InstanceType.")
    network, gpus = facts["NetworkInfo"], facts.get("GpuInfo", {}).get("Gpus", [])
    return InstanceType(
        name=name,
        architectures=tuple(facts["ProcessorInfo"]["SupportedArchitectures"]),
        vcpus=facts["VCpuInfo"]["DefaultVCpus"],
        threads_per_core=facts["VCpuInfo"].get("DefaultThreadsPerCore", 1),
        memory_mib=facts["MemoryInfo"]["SizeInMiB"],
        gpus=sum(gpu.get("Count", 0) for gpu in gpus if gpu.get("Manufacturer") == "NVIDIA"),
        neuron_devices=sum(device["Count"] for device in facts.get("NeuronInfo", {}).get("NeuronDevices", [])),
        efa_interfaces=network.get("EfaInfo", {}).get("MaximumEfaInterfaces", 0),
        placement_strategies=tuple(facts.get("PlacementGroupInfo", {}).get("SupportedStrategies", ())),
        # The VPC CNI's formula: each interface keeps one address, and two pods use the host's.
        max_pods=network["NetworkCards"][0]["MaximumNetworkInterfaces"] * (network["Ipv4AddressesPerInterface"] - 1)
        + 2,
        network_cards=tuple(
            NetworkCard(card["MaximumNetworkInterfaces"], tuple(card["InterfaceTypes"]))
            for card in network["NetworkCards"]
        ),
    )


def check_network_cards(interfaces: list[Document], kind: InstanceType) -> None:
    for interface in interfaces:
        index, wanted = int(interface.get("NetworkCardIndex", 0)), interface.get("InterfaceType", "interface")
        if index >= len(kind.network_cards):
            raise AwsError("InvalidParameterValue", f"{kind.name} has no network card {index}.")
        card = kind.network_cards[index]
        if wanted not in card.interface_types:
            problem = f"Network card {index} of {kind.name} takes no interface of type {wanted}."
            raise AwsError("AttachmentLimitExceeded", problem)
        if card.interfaces == 1 and int(interface.get("DeviceIndex", 0)):
            raise AwsError("InvalidParameterValue", f"Network card {index} of {kind.name} has only device index 0.")


@cache
def zones_offering(region: str, name: str) -> tuple[str, ...]:
    offerings = INSTANCE_TYPE_OFFERINGS["availability-zone"].get(region, [])
    return tuple(sorted(offering["Location"] for offering in offerings if offering["InstanceType"] == name))
