"""What admission asks of a cluster's Karpenter."""

from poolkeeper.domain.cluster.records import Pool
from poolkeeper.domain.errors import Conflict, Finding, Invalid, Unavailable, Unreachable
from poolkeeper.domain.inventory.nodes import PoolInventory
from poolkeeper.domain.names import POOL_LABEL
from poolkeeper.kube.karpenter import ObjectKind
from poolkeeper.services.planning.planner import Planner

_CONTROLLER = "app.kubernetes.io/name=karpenter"


def require_karpenter(planner: Planner, name: str) -> None:
    cluster = planner.cluster
    kinds: tuple[ObjectKind, ...] = ("NodePool", "EC2NodeClass")
    try:
        karpenter = planner.context.karpenter(cluster)
        if not karpenter.installed():
            raise Invalid.of("kind", f"Karpenter 1 is not installed in cluster {cluster.name}", "KarpenterNotInstalled")
        if not karpenter.allows_us():
            message = (
                f"Poolkeeper's ClusterRole in {cluster.name} does not cover Karpenter. Register the cluster again."
            )
            raise Conflict("ClusterNotReady", message)
        for kind in kinds:
            if (found := karpenter.get(kind, name)) and found.owner != (cluster.name, name):
                raise Conflict("NodePoolExists", f"The cluster has a {kind} {name} that is not ours. Use another name.")
    except Unreachable as error:
        raise Unavailable("ClusterUnreachable", f"The Kubernetes API cannot be used: {error}") from error


def refuse_to_strand_karpenter(planner: Planner, pool: Pool, inventory: PoolInventory) -> list[Finding]:
    """Without its controller, no NodeClaim can launch or end. Returns a warning if that could not be checked."""
    ours = {node.name for node in inventory.live if node.kube}
    if not ours:
        return []
    try:
        kube = planner.context.kube(planner.cluster)
        controllers = [pod for pod in kube.pods_labelled(_CONTROLLER) if pod.node in ours and not pod.finished]
        if not controllers or not planner.context.karpenter(planner.cluster).has_claims():
            return []
        others = [node for node in kube.nodes(f"{POOL_LABEL}!={pool.name}") if node.ready and not node.cordoned]
    except Unreachable as error:
        return [Finding(code="NotPredicted", message=f"Could not check where Karpenter runs: {error}")]
    if not any(pod.needs.accepts(node.labels, node.taints) for pod in controllers for node in others):
        raise Conflict(
            "LastKarpenterHost",
            f"Pool {pool.name} has the only nodes that can run Karpenter ({controllers[0]}), and Karpenter has nodes "
            "to look after. Give it a node in another pool, or delete its pools first.",
        )
    return []
