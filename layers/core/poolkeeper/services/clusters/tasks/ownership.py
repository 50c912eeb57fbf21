"""Telling what goes with a cluster's pools from what a decommission would leave stranded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from poolkeeper.aws.cloudformation import Stack
from poolkeeper.domain.cluster.records import Cluster, Pool
from poolkeeper.domain.names import CLUSTER_TAG, POOL_TAG
from poolkeeper.services.context import Context

_GROUP_TAG = "aws:autoscaling:groupName"


@dataclass(frozen=True)
class LeavingPools:
    """The pools that are still to be deleted. By the time of a later step there are none."""

    pools: Sequence[Pool] = ()

    @property
    def groups(self) -> set[str | None]:
        return {ref.group_name for pool in self.pools for ref in pool.stacks} - {None}

    @property
    def node_groups(self) -> set[str]:
        refs = (ref for pool in self.pools for ref in pool.stacks)
        return {ref.node_group_name for ref in refs if ref.traits.in_node_group and not ref.adopted}

    def others(self, instances: Mapping[str, Mapping[str, str]]) -> list[str]:
        """Of instances with their tags. Karpenter's are in no group."""
        groups, names = self.groups, {(pool.cluster, pool.name) for pool in self.pools}
        return sorted(
            instance
            for instance, tags in instances.items()
            if tags.get(_GROUP_TAG) not in groups and (tags.get(CLUSTER_TAG), tags.get(POOL_TAG)) not in names
        )


def users_of_identity(context: Context, cluster: Cluster, stack: Stack, leaving: LeavingPools) -> list[str]:
    """A pool that was released still runs on the cluster's node roles, and would be cut off without them."""
    aws = context.aws(cluster)
    outputs = {name: arn for name, arn in stack.outputs.items() if name.endswith("Arn")}
    profiles = [arn for name, arn in outputs.items() if "InstanceProfile" in name]
    instances = leaving.others(aws.leftovers(cluster.eks_name).instances_with(profiles))
    groups = {
        name for name, (_, role) in aws.upgrades(cluster.eks_name).node_groups().items() if role in outputs.values()
    }
    return instances + sorted(groups - leaving.node_groups)
