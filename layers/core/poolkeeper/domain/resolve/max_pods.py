"""How many pods the VPC CNI can give addresses to."""

from collections.abc import Sequence

from poolkeeper.domain.pool.facts import InstanceType, PodNetwork
from poolkeeper.domain.pool.spec import PoolSpec
from poolkeeper.domain.resolve.resolution import Resolving

_ON_THE_HOSTS_NETWORK = 2  # aws-node and kube-proxy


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
