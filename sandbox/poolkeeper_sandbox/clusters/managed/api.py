"""The node group actions of the EKS API, and its tags."""

from collections.abc import Sequence
from urllib.parse import unquote

from moto.eks import urls
from moto.eks.models import eks_backends
from moto.eks.responses import EKSResponse

from poolkeeper_sandbox.clusters.eks.access import ClusterId
from poolkeeper_sandbox.clusters.eks.paging import page
from poolkeeper_sandbox.clusters.eks.upgrade_api import record_of, updates_of
from poolkeeper_sandbox.clusters.managed.nodegroup import Nodegroup, Update
from poolkeeper_sandbox.clusters.managed.rules import check_group_tags
from poolkeeper_sandbox.clusters.managed.service import Nodegroups
from poolkeeper_sandbox.compute.calls import AwsError, Call, Document
from poolkeeper_sandbox.compute.ec2.tags import check_tag_count


def install_nodegroup_routes() -> None:
    """Must precede the first EKS request, when moto builds its routes."""
    for path in ("node-groups/(?P<nodegroupName>[^/]+)/update-version$", "updates$", "updates/(?P<updateId>[^/]+)$"):
        urls.url_paths["{0}/clusters/(?P<name>[^/]+)/" + path] = EKSResponse.dispatch


class NodegroupApi:
    def __init__(self, nodegroups: Nodegroups) -> None:
        self._nodegroups = nodegroups

    def create_nodegroup(self, call: Call) -> Document:
        return {"nodegroup": self._nodegroups.create(_cluster(call), call.params).describe()}

    def describe_nodegroup(self, call: Call) -> Document:
        return {"nodegroup": self._named(call).describe()}

    def list_nodegroups(self, call: Call) -> Document:
        return _page(call, "nodegroups", sorted(self._nodegroups.of(_cluster(call))))

    def update_nodegroup_config(self, call: Call) -> Document:
        return {"update": self._nodegroups.update_config(self._named(call), call.params).describe()}

    def update_nodegroup_version(self, call: Call) -> Document:
        return {"update": self._nodegroups.update_version(self._named(call), call.params).describe()}

    def delete_nodegroup(self, call: Call) -> Document:
        self._nodegroups.delete(nodegroup := self._named(call))
        return {"nodegroup": nodegroup.describe()}

    def describe_update(self, call: Call) -> Document:
        for update in self._updates(call):
            if update.id == call.params["updateId"]:
                return {"update": update.describe()}
        raise AwsError("ResourceNotFoundException", f"No update found for ID: {call.params['updateId']}")

    def list_updates(self, call: Call) -> Document:
        return _page(call, "updateIds", [update.id for update in self._updates(call)])

    def list_tags_for_resource(self, call: Call) -> Document:
        return {"tags": self._tags(call)}

    def tag_resource(self, call: Call) -> Document:
        tags, added = self._tags(call), call.params.get("tags", {})
        check_group_tags(added)
        check_tag_count(tags | added, "BadRequestException")
        tags.update(added)
        return {}

    def untag_resource(self, call: Call) -> Document:
        tags = self._tags(call)
        for key in call.params.get("tagKeys", []):
            tags.pop(key, None)
        return {}

    def _named(self, call: Call) -> Nodegroup:
        return self._nodegroups.get(_cluster(call), call.params["nodegroupName"])

    def _updates(self, call: Call) -> list[Update]:
        if call.params.get("nodegroupName"):
            return self._named(call).updates
        return updates_of(record_of(call), call.params.get("addonName") or None)

    def _tags(self, call: Call) -> dict[str, str]:
        arn = unquote(call.params["resourceArn"])
        found: list[dict[str, str]] = [
            cluster.tags
            for cluster in list(eks_backends[call.place.account][call.place.region].clusters.values())
            if cluster.arn == arn
        ]
        if (nodegroup := self._nodegroups.with_arn(arn)) and nodegroup.place == call.place:
            found.append(nodegroup.settings["tags"])
        if not found:
            raise AwsError("NotFoundException", "Resource was not found")
        return found[0]


def _cluster(call: Call) -> ClusterId:
    return ClusterId(call.place.account, call.place.region, call.params.get("clusterName") or call.params["name"])


def _page(call: Call, name: str, items: Sequence[str]) -> Document:
    return page(name, items, call.params.get("nextToken"), call.params.get("maxResults"))
