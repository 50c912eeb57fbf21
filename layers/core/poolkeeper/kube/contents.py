"""What Kubernetes would delete together with a Namespace or a CustomResourceDefinition."""

from collections.abc import Callable, Iterator
from typing import Any

from poolkeeper.domain.cluster.manifests import Address, Manifest
from poolkeeper.kube.api import KubeApi
from poolkeeper.kube.applier import kinds_in, root_of
from poolkeeper.kube.cluster import in_parallel

# Kubernetes and its controllers write these by themselves, and no one would miss them.
_BOOKKEEPING = ("Event", "Endpoints", "Lease")
_IN_EVERY_NAMESPACE = {("ServiceAccount", "default"), ("ConfigMap", "kube-root-ca.crt")}

Listing = tuple[str, str, str]  # A kind's API version and name, and the path that lists it.


def why_not_empty(api: KubeApi, holder: Manifest, is_ours: Callable[[Address], bool], deadline: float) -> str | None:
    """None only if all that it holds is ours, or belongs to another object that it holds."""
    is_namespace = holder["kind"] == "Namespace"
    listings = _in_namespace(api, holder["metadata"]["name"]) if is_namespace else list(_of_definition(holder["spec"]))
    judged = {(_group(api_version), kind) for api_version, kind, _ in listings if is_namespace}

    def has_judged_owner(meta: Any) -> bool:
        owners = meta.get("ownerReferences", [])
        return any((_group(one["apiVersion"]), one["kind"]) in judged or is_ours(_address(one)) for one in owners)

    def first_foreign(listing: Listing) -> Address | None:
        api_version, kind, path = listing
        for found in api.items(path, deadline):
            meta, address = found["metadata"], Address.of(found | {"apiVersion": api_version, "kind": kind})
            derived = is_namespace and (has_judged_owner(meta) or (kind, address.name) in _IN_EVERY_NAMESPACE)
            if not (derived or "deletionTimestamp" in meta or is_ours(address)):
                return address
        return None

    foreign = next(filter(None, in_parallel(first_foreign, listings)), None)
    return f"it holds {foreign}, which this prune does not remove" if foreign else None


def _in_namespace(api: KubeApi, name: str) -> list[Listing]:
    """A kind may be served only in a version that its group does not prefer."""
    groups = api.call("GET", "/apis").body["groups"]
    versions = ["v1", *(one["groupVersion"] for group in groups for one in group["versions"])]
    listings: dict[tuple[str, str], Listing] = {}
    for version, kinds in zip(versions, in_parallel(lambda one: kinds_in(api, one), versions), strict=True):
        for kind, served in kinds.items():
            if served.namespaced and served.deletable and kind not in _BOOKKEEPING:
                path = f"{root_of(version)}/namespaces/{name}/{served.plural}"
                listings.setdefault((_group(version), kind), (version, kind, path))
    return list(listings.values())


def _group(api_version: str) -> str:
    return api_version.rpartition("/")[0]


def _address(owner: Any) -> Address:
    return Address.of(owner | {"metadata": {"name": owner["name"]}})


def _of_definition(spec: Any) -> Iterator[Listing]:
    """Any served version lists every object."""
    if version := next((one["name"] for one in spec["versions"] if one["served"]), None):
        api_version = f"{spec['group']}/{version}"
        yield api_version, spec["names"]["kind"], f"{root_of(api_version)}/{spec['names']['plural']}"
