"""What operations have done to a node, kept for as long as they are, so that it can be told when the node is gone."""

from datetime import UTC, datetime
from typing import Literal

from pydantic import Field

from poolkeeper.domain.inventory.nodes import Node
from poolkeeper.domain.model import Model

Happening = Literal["joined", "draining", "retired"]
MOST_PODS = 250


class NodeEntry(Model):
    what: Happening
    at: datetime
    cluster: str
    node_pool: str
    operation_id: str
    requested_by: str
    reason: str | None = None
    cause: str
    instance_id: str
    name: str | None = None
    zone: str
    image: str | None = None
    instance_type: str | None = None
    launched_at: datetime | None = None
    pods: list[str] = Field(default_factory=list)


def facts_of(node: Node) -> dict[str, object]:
    facts: dict[str, object] = {"instance_id": node.id, "name": node.kube and node.kube.name, "zone": node.member.zone}
    if instance := node.instance:
        launched_at = datetime.fromtimestamp(instance.launched_at, UTC)
        facts |= {"image": instance.image, "instance_type": instance.instance_type, "launched_at": launched_at}
    return facts
