"""A pool's instance types, the image that boots on them, and how many pods each can hold."""

import re
from collections.abc import Callable, Sequence

from poolkeeper.domain.pool.facts import Catalog, Image, InstanceType, PodNetwork
from poolkeeper.domain.pool.families import AL2_ENDED, ImageFamily, System, image_parameter, system_of
from poolkeeper.domain.pool.karpenter_fields import Requirement
from poolkeeper.domain.pool.releases import PARAMETER, RELEASE, is_image_id, is_recalled, order_of
from poolkeeper.domain.pool.requests import Accelerator, Architecture, ClusterDefaults, PoolFields
from poolkeeper.domain.pool.spec import PoolSpec
from poolkeeper.domain.resolve.karpenter_rules import required_accelerator, required_architecture
from poolkeeper.domain.resolve.resolution import Resolution, Resolving
from poolkeeper.domain.resolve.vanished import stand_in_image
from poolkeeper.domain.versions import MAX_SKEW, minor, satisfies

Hardware = tuple[Architecture, Accelerator]

_AL2 = re.compile(r"amazon-eks-(gpu-|arm64-)?node-1\.")
_NAMES: dict[System, str] = {
    "al2023": "amazon-eks-node-al2023-",
    "bottlerocket": "bottlerocket-",
    "ubuntu": "ubuntu-eks",
}
_RESERVED_MIB, _RESERVED_MIB_PER_POD = 255, 11
_ON_THE_HOSTS_NETWORK = 2  # aws-node and kube-proxy


def instance_types(
    fields: PoolFields, current: PoolSpec | None, optional: bool, catalog: Catalog, result: Resolution
) -> list[InstanceType]:
    name = "instanceTypes" if fields.instance_types else "instanceType"
    asked = fields.instance_types or ([fields.instance_type] if fields.instance_type else [])
    kept = current.instance_types if current and not (optional and fields.instance_types == []) else []
    if not (names := list(dict.fromkeys(asked or kept))):
        if not optional:
            result.complain(name, "is required")
        return []
    found = catalog.instance_types(names)
    for type_name in names:
        if type_name not in found:
            result.complain(name, f"EC2 has no instance type {type_name} in this region")
        elif not found[type_name].architecture:
            result.complain(name, f"EKS has no images for the processor of {type_name}")
    types = [found[type_name] for type_name in names if type_name in found and found[type_name].architecture]
    if len({(kind.architecture, kind.accelerator) for kind in types}) > 1:
        kinds = ", ".join(f"{kind.name} is {kind.architecture} {kind.accelerator}" for kind in types)
        result.complain(name, f"must all boot from one image, but {kinds}")
    return types


def hardware_of(pool: Resolving, types: Sequence[InstanceType], requirements: Sequence[Requirement]) -> Hardware:
    fields, current, catalog = pool.fields, pool.current, pool.context.catalog
    if types and types[0].architecture:
        return types[0].architecture, types[0].accelerator
    architecture = required_architecture(requirements)
    if not architecture and is_image_id(fields.image) and (image := catalog.image(str(fields.image))):
        architecture = "arm64" if image.architecture == "arm64" else "x86_64"
    return architecture or (current.architecture if current else "x86_64"), required_accelerator(requirements)


def image_for(pool: Resolving, hardware: Hardware, family: ImageFamily) -> Image | None:
    fields, current, context, result = pool.fields, pool.current, pool.context, pool.result
    version, (architecture, accelerator) = context.control_plane.version, hardware
    image_id = fields.image if is_image_id(fields.image) else None
    published = image_parameter(family, version, *hardware)
    if not image_id and fields.image not in (None, "latest") and not (image_id := _looked_up(pool, published)):
        return None
    suits = current and (current.image_family, current.architecture, current.accelerator) == (family, *hardware)
    if current and suits and not fields.image:
        image_id = current.image
    if family == "al2" and not (context.adopted and image_id):
        result.complain("imageFamily", AL2_ENDED)
        return None
    # The cluster's own rules come first, then AWS's recommendation. Neither falls back to other hardware.
    image_id = image_id or image_by_rule(context.defaults, family, hardware, context.region, version)
    image_id = image_id or context.catalog.recommended_image(published)
    if not image_id:
        wanted = f"{family} {architecture} {accelerator}"
        result.complain("image", f"AWS publishes no {wanted} image for Kubernetes {version}; name one")
        return None
    if not (image := context.catalog.image(image_id)):
        cause = f"{image_id} does not exist in this region, or is not shared with this account"
        result.complain("image", f"{cause}; send image: latest, or name another")
        image = stand_in_image(current) if current and suits and image_id == current.image else None
    elif not context.adopted and (complaint := check_image(image, family, architecture, version)):
        result.complain("image", complaint)
    elif context.now and is_recalled(image, context.now) and image.public:
        cause = f"{image.id} ({image.name}) has been recalled by its publisher"
        if current and current.image == image.id:
            result.warn("ImageRecalled", f"{cause}. Send image: latest to roll the pool.")
        elif not context.adopted:
            result.complain("image", f"{cause}; name another release")
    return image


def _looked_up(pool: Resolving, published: str) -> str | None:
    choice, catalog = str(pool.fields.image), pool.context.catalog
    if choice.startswith(PARAMETER):
        # A parameter's value is never shown, because it may be meant for a file.
        if not re.fullmatch(
            "ami-[0-9a-f]{1,17}", value := catalog.recommended_image(choice.removeprefix(PARAMETER)) or ""
        ):
            pool.result.complain("image", f"{choice} does not exist in this account and region, or holds no image id")
            return None
        return value
    newest = catalog.image(newest_id) if (newest_id := catalog.recommended_image(published)) else None
    releases = catalog.releases_like(newest) if newest else {}
    if found := releases.get(choice.removeprefix(RELEASE)):
        return found.id
    known = ", ".join(sorted(releases, key=order_of, reverse=True)[:3]) or "none"
    wanted = f"this pool's family and hardware on Kubernetes {pool.context.control_plane.version}"
    pool.result.complain("image", f"there is no {choice} for {wanted}; the newest releases are: {known}")
    return None


def image_by_rule(
    defaults: ClusterDefaults, family: ImageFamily, hardware: Hardware, region: str, version: str
) -> str | None:
    """Returns the image of the first rule in the cluster's defaults.images that fits."""
    for rule in defaults.images or []:
        fits = (rule.image_family or "al2023", rule.architecture, rule.accelerator) == (family, *hardware)
        if fits and rule.region in (None, region) and satisfies(version, rule.kubernetes_version):
            return rule.image
    return None


def check_image(image: Image, family: ImageFamily, architecture: str, cluster_version: str) -> str | None:
    if image.state != "available":
        return f"{image.id} is {image.state}, not available"
    if image.architecture != architecture:
        return f"{image.id} is for {image.architecture}, but the instance type is {architecture}"
    if _AL2.match(image.name):
        return f"{image.id} is {image.name}. {AL2_ENDED}"
    # A custom image's name tells nothing, so there imageFamily is taken at its word.
    named = next((system for system, start in _NAMES.items() if image.name.startswith(start)), None)
    found, wanted = "windows" if image.windows else named, system_of(family)
    if found != wanted and (found or wanted == "windows"):
        cause = f"{image.id} ({image.name}) is {found or 'Linux'}, so it would not read the user data of {family}"
        return f"{cause}; set imageFamily to match, or image to 'latest'"
    if version := image.kubernetes_version:
        behind = minor(cluster_version)[1] - minor(version)[1]
        if behind < 0:
            return f"{image.id} is for Kubernetes {version}, which is newer than the cluster's {cluster_version}"
        if behind > MAX_SKEW:
            return f"{image.id} is for Kubernetes {version}, over {MAX_SKEW} versions behind {cluster_version}"
    return None


def addressable(kind: InstanceType, network: PodNetwork) -> int:
    """Returns how many pods the VPC CNI can give addresses to on one instance."""
    interfaces = kind.interfaces - network.custom_networking
    per_slot = 16 if network.prefix_delegation and kind.nitro else 1
    return interfaces * (kind.addresses_per_interface - 1) * per_slot + _ON_THE_HOSTS_NETWORK


def pod_limit(pool: Resolving, spec: PoolSpec, types: Sequence[InstanceType]) -> int | None:
    """None leaves the limit to the image, which knows each type's figure for the CNI's default mode."""
    asked, current, result = spec.max_pods, pool.current, pool.result
    # It is pinned like an image: a change of the CNI's mode rolls nothing until the types change or maxPods is named.
    if current and pool.fields.max_pods is None and sorted(current.instance_types) == sorted(spec.instance_types):
        return current.pod_limit
    # Windows nodes get their pods' addresses from the control plane, not from the VPC CNI.
    network = None if spec.system == "windows" else pool.context.pod_network()
    known = [kind for kind in types if kind.interfaces]
    if not network or not known:
        if network and network.custom_networking and not asked:
            message = "The VPC CNI uses custom networking: set maxPods, instanceTypes or Karpenter's RESERVED_ENIS."
            result.warn("MaxPodsUnknown", message)
        return asked
    tightest = min(known, key=lambda kind: addressable(kind, network))
    most = addressable(tightest, network)
    if asked and asked > most:
        cause = f"maxPods is {asked}, but the VPC CNI has addresses for {most} pods on {tightest.name}"
        result.warn("MaxPodsTooHigh", f"{cause}. The others would be stuck in ContainerCreating.")
    if asked or not (network.custom_networking or network.prefix_delegation):
        return asked
    # These are AWS's recommended ceilings, which keep the kubelet from being overloaded.
    return min(most, *(250 if kind.vcpus > 30 else 110 for kind in known))


def reserved(spec: PoolSpec, types: Sequence[InstanceType]) -> dict[str, str] | None:
    """AL2023 and Ubuntu reserve memory by the type's usual pod limit, whatever they are given. Bottlerocket follows."""
    usual = min((addressable(kind, PodNetwork()) for kind in types if kind.interfaces), default=0)
    if spec.system not in ("al2023", "ubuntu") or (spec.pod_limit or 0) <= usual:
        return None
    memory = {"memory": f"{_RESERVED_MIB + _RESERVED_MIB_PER_POD * (spec.pod_limit or 0)}Mi"}
    # Ubuntu takes it as a flag, which replaces the image's whole map.
    return memory if spec.system == "al2023" else reserved_by_ubuntu(types) | memory


def reserved_by_ubuntu(types: Sequence[InstanceType]) -> dict[str, str]:
    """What the image's bootstrap script would reserve on the largest of the types."""
    pods = max((addressable(kind, PodNetwork()) for kind in types if kind.interfaces), default=0)
    memory = {"memory": f"{_RESERVED_MIB + _RESERVED_MIB_PER_POD * pods}Mi"} if pods else {}
    cores = max((kind.vcpus for kind in types), default=4)
    millicores = 60 + 10 * (cores > 1) + 5 * min(max(cores - 2, 0), 2) + int(2.5 * max(cores - 4, 0))
    return memory | {"cpu": f"{millicores}m", "ephemeral-storage": "1Gi"}


def devices(spec: PoolSpec, types: Sequence[InstanceType]) -> dict[str, int] | None:
    """What every one of the types offers, beside the processors, memory and GPUs that Cluster Autoscaler knows of."""

    def least(count: Callable[[InstanceType], int]) -> int:
        return min(map(count, types), default=0)

    # Each Windows pod asks for one address of the node's first interface.
    addresses = least(lambda kind: kind.addresses_per_interface - 1) if spec.system == "windows" else 0
    counts = {
        "vpc.amazonaws.com/PrivateIPv4Address": addresses,
        "vpc.amazonaws.com/efa": sum(interface.is_efa for interface in spec.interfaces),
        "aws.amazon.com/neuron": least(lambda kind: kind.neuron_devices),
        "aws.amazon.com/neuroncore": least(lambda kind: kind.neuron_cores),
    }
    return {name: count for name, count in counts.items() if count > 0} or None
