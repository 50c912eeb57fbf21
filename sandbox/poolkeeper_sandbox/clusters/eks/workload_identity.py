"""IAM's OIDC providers and EKS's Pod Identity associations, as stacks make them. No pod gets credentials."""

import json
import secrets

from moto.eks import urls
from moto.eks.models import eks_backends
from moto.eks.responses import EKSResponse
from moto.iam.models import iam_backends

from poolkeeper_sandbox.compute.calls import AwsError, Call, Document, Place, tag_list, tag_map
from poolkeeper_sandbox.compute.providers import (
    Properties,
    Provisioned,
    ResourceError,
    ResourceProvider,
    ResourceRequest,
)
from poolkeeper_sandbox.compute.resources.properties import place_of


def install_association_routes() -> None:
    """Must precede the first EKS request, when moto builds its routes."""
    for path in ("pod-identity-associations$", "pod-identity-associations/(?P<associationId>[^/]+)$"):
        urls.url_paths["{0}/clusters/(?P<name>[^/]+)/" + path] = EKSResponse.dispatch


def _tags(request: ResourceRequest) -> dict[str, str]:
    return {**request.stack_tags, **tag_map(request.properties.get("Tags"))}


class OidcProvider(ResourceProvider):
    create_only = required = frozenset({"Url"})
    properties = create_only | {"ClientIdList", "Tags", "ThumbprintList"}
    attributes = frozenset({"Arn"})

    def create(self, request: ResourceRequest) -> Provisioned:
        iam, given = iam_backends[request.account][place_of(request).partition], request.properties
        if not given["Url"].startswith("https://"):
            raise ResourceError("Invalid Open ID Connect Provider URL. The URL must begin with https://.")
        if any(f"https://{other.url}" == given["Url"] for other in list(iam.open_id_providers.values())):
            raise ResourceError(f"Provider with url {given['Url']} already exists. (Error Code: EntityAlreadyExists)")
        lists = given.get("ThumbprintList", []), given.get("ClientIdList", [])
        arn = iam.create_open_id_connect_provider(given["Url"], *lists, tag_list(_tags(request))).arn
        return Provisioned(arn, {"Arn": arn})

    def update(self, request: ResourceRequest, current: Provisioned, previous: Properties) -> Provisioned:
        iam = iam_backends[request.account][place_of(request).partition]
        provider = iam.get_open_id_connect_provider(current.physical_id)
        provider.client_id_list = request.properties.get("ClientIdList", [])
        provider.thumbprint_list = request.properties.get("ThumbprintList", [])
        iam.tag_open_id_connect_provider(current.physical_id, tag_list(_tags(request)))
        return current

    def delete(self, request: ResourceRequest, current: Provisioned) -> None:
        iam_backends[request.account][place_of(request).partition].delete_open_id_connect_provider(current.physical_id)


def associations_of(account: str, region: str, cluster: str) -> dict[str, Document] | None:
    """By id. They are kept on the cluster, and so go with it."""
    found = eks_backends[account][region].clusters.get(cluster)
    return None if found is None else vars(found).setdefault("pod_identities", {})


class AssociationProvider(ResourceProvider):
    create_only = frozenset({"ClusterName", "Namespace", "ServiceAccount"})
    required = create_only | {"RoleArn"}
    properties = required | {"Tags"}
    attributes = frozenset({"AssociationArn", "AssociationId"})

    def create(self, request: ResourceRequest) -> Provisioned:
        given, known = request.properties, self._of(request)
        subject = {"namespace": given["Namespace"], "serviceAccount": given["ServiceAccount"]}
        if any(subject.items() <= other.items() for other in list(known.values())):
            raise ResourceError("Association already exists (Service: Eks, Error Code: ResourceInUseException)")
        made = new_association(place_of(request), given["ClusterName"]) | subject | self._settings(request)
        arn, name = made["associationArn"], made["associationId"]
        known[name] = made
        return Provisioned(arn, {"AssociationArn": arn, "AssociationId": name})

    def update(self, request: ResourceRequest, current: Provisioned, previous: Properties) -> Provisioned:
        self._of(request)[current.attributes["AssociationId"]].update(self._settings(request))
        return current

    def delete(self, request: ResourceRequest, current: Provisioned) -> None:
        _, cluster, name = current.physical_id.split("/")
        (associations_of(request.account, request.region, cluster) or {}).pop(name, None)

    def _of(self, request: ResourceRequest) -> dict[str, Document]:
        if (known := associations_of(request.account, request.region, request.properties["ClusterName"])) is None:
            raise ResourceError(f"No cluster found for name: {request.properties['ClusterName']}.")
        return known

    def _settings(self, request: ResourceRequest) -> Document:
        if objection := objection_to_role(place_of(request), arn := request.properties["RoleArn"]):
            raise ResourceError(objection)
        return {"roleArn": arn, "tags": _tags(request)}


def new_association(place: Place, cluster: str) -> Document:
    name = f"a-{secrets.token_hex(9)[:17]}"
    arn = place.arn("eks", f"podidentityassociation/{cluster}/{name}")
    return {"clusterName": cluster, "associationArn": arn, "associationId": name}


def objection_to_role(place: Place, arn: str) -> str | None:
    roles = list(iam_backends[place.account][place.partition].roles.values())
    if not (role := next((role for role in roles if role.arn == arn), None)):
        return "Role provided in the request does not exist, or is in another account."
    trusts_pods = "pods.eks.amazonaws.com" in json.dumps(role.assume_role_policy_document)
    return None if trusts_pods else "Trust policy of the role provided is invalid."


class AssociationApi:
    def list_pod_identity_associations(self, call: Call) -> Document:
        wanted = {name: call.params[name] for name in ("namespace", "serviceAccount") if name in call.params}
        return {"associations": [one for one in _known(call).values() if wanted.items() <= one.items()]}

    def describe_pod_identity_association(self, call: Call) -> Document:
        if not (found := _known(call).get(call.params["associationId"])):
            raise AwsError("ResourceNotFoundException", "The specified association could not be found.")
        return {"association": found}


def _known(call: Call) -> dict[str, Document]:
    name = call.params.get("clusterName") or call.params["name"]
    if (known := associations_of(call.place.account, call.place.region, name)) is None:
        raise AwsError("ResourceNotFoundException", f"No cluster found for name: {name}.")
    return dict(known)
