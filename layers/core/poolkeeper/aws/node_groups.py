"""EKS managed node groups."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from poolkeeper.aws.clients import Adapter, Clients, client_of
from poolkeeper.aws.errors import tolerating
from poolkeeper.domain.cluster.records import HealthIssue, NodeGroupStatus

if TYPE_CHECKING:
    from types_boto3_eks import EKSClient


@dataclass(frozen=True)
class NodeGroup:
    health: NodeGroupStatus
    group: str | None  # its Auto Scaling group, once EKS has made it
    desired: int  # as EKS last saw it
    bounds: tuple[int, int] = (0, 0)

    @property
    def busy(self) -> bool:
        return self.health.status in ("CREATING", "UPDATING")


class NodeGroups(Adapter):
    _api: "EKSClient" = client_of("eks")

    def __init__(self, clients: Clients, cluster: str) -> None:
        super().__init__(clients)
        self._cluster = cluster

    def describe(self, name: str) -> NodeGroup | None:
        with tolerating("ResourceNotFoundException"):
            found = self._api.describe_nodegroup(clusterName=self._cluster, nodegroupName=name)["nodegroup"]
            issues = [
                HealthIssue(code=issue.get("code", "Unknown"), message=issue.get("message", "")[:500])
                for issue in found.get("health", {}).get("issues", [])[:10]
            ]
            sizes = found.get("scalingConfig", {})
            return NodeGroup(
                health=NodeGroupStatus(name=name, status=found["status"], issues=issues),
                group=next((group["name"] for group in found.get("resources", {}).get("autoScalingGroups", [])), None),
                desired=sizes.get("desiredSize", 0),
                bounds=(sizes.get("minSize", 0), sizes.get("maxSize", 0)),
            )
        return None

    def set_sizes(self, name: str, low: int, desired: int, high: int) -> None:
        # EKS refuses while another update is running, which the next read will show.
        with tolerating("ResourceInUseException"):
            self._api.update_nodegroup_config(
                clusterName=self._cluster,
                nodegroupName=name,
                scalingConfig={"minSize": low, "desiredSize": desired, "maxSize": high},
            )
