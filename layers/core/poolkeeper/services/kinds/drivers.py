"""The driver for each kind of pool, and what is observed through them."""

from collections.abc import Collection, Sequence

from poolkeeper.aws.errors import AwsError, is_retryable
from poolkeeper.domain.cluster.records import Cluster, ObservedStatus, StackRef
from poolkeeper.domain.errors import Unreachable
from poolkeeper.domain.inventory.nodes import Group, Instance, Node, PoolInventory
from poolkeeper.domain.names import POOL_LABEL
from poolkeeper.domain.pool.kinds import Kind
from poolkeeper.kube.cluster import Kube
from poolkeeper.services.context import Context
from poolkeeper.services.kinds.adopted import Adopted
from poolkeeper.services.kinds.auto_scaling import GroupDriver, SelfManaged
from poolkeeper.services.kinds.driver import Driver
from poolkeeper.services.kinds.karpenter import Karpenter
from poolkeeper.services.kinds.managed import Managed

_DRIVERS: dict[Kind, type[Driver]] = {"self-managed": SelfManaged, "managed": Managed, "karpenter": Karpenter}


def driver_for(context: Context, cluster: Cluster, ref: StackRef) -> Driver:
    driver = _DRIVERS[ref.kind](context, cluster, ref)
    return Adopted(driver, ref.adopted) if ref.adopted and isinstance(driver, GroupDriver) else driver


def read_inventory(
    context: Context,
    cluster: Cluster,
    pool: str,
    stacks: Sequence[StackRef],
    kube: Kube | None,
    booting: Collection[str] = (),
) -> PoolInventory:
    groups, instances = {}, dict[str, Instance]()
    for ref in stacks:
        group, running = driver_for(context, cluster, ref).observe(pool, with_kubernetes=kube is not None)
        if group:
            groups[ref.name] = group
            instances |= running
    members = [(name, member) for name, group in groups.items() for member in group.members]
    if not members:
        return PoolInventory(groups, {})
    # An adopted group's nodes join without the label.
    selector = "" if any(ref.adopted for ref in stacks) else f"{POOL_LABEL}={pool}"
    registered = {node.instance_id: node for node in kube.nodes(selector)} if kube else {}
    if kube and selector and any(m.id not in registered and m.id not in booting and not m.ending for _, m in members):
        # A node whose label was removed must not pass for one that never joined, and be ended undrained.
        registered = {node.instance_id: node for node in kube.nodes()}
    nodes = {m.id: Node(stack, m, instances.get(m.id), registered.get(m.id)) for stack, m in members}
    return PoolInventory(groups, nodes)


def read_groups(context: Context, cluster: Cluster, stacks: Sequence[StackRef]) -> dict[str, Group]:
    """The Auto Scaling groups, by the names of their stacks."""
    return {ref.name: group for ref in stacks if (group := driver_for(context, cluster, ref).group())}


def read_status(context: Context, cluster: Cluster, ref: StackRef) -> ObservedStatus:
    try:
        return driver_for(context, cluster, ref).status()
    except Unreachable as error:
        return ObservedStatus("UNKNOWN", f"Its NodePool cannot be read: {error}")
    except AwsError as error:
        if is_retryable(error):
            raise
        return ObservedStatus("UNKNOWN", f"Its stack cannot be read: {error}")
