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


def why_not_empty(api: KubeApi, holder: Manifest, is_ours: Callable[[Address], bool], deadline: float) -> str | None:
    """None only if all that it holds is ours, or belongs to another object."""
    is_namespace = holder["kind"] == "Namespace"

    def first_foreign(listing: tuple[str, str, str]) -> Address | None:
        api_version, kind, path = listing
        for found in api.items(path, deadline):
            meta, address = found["metadata"], Address.of(found | {"apiVersion": api_version, "kind": kind})
            # Within a namespace, an object's owner is judged in its place.
            derived = is_namespace and (meta.get("ownerReferences") or (kind, address.name) in _IN_EVERY_NAMESPACE)
            if not (derived or "deletionTimestamp" in meta or is_ours(address)):
                return address
        return None

    listings = _in_namespace(api, holder["metadata"]["name"]) if is_namespace else _of_definition(holder["spec"])
    foreign = next(filter(None, in_parallel(first_foreign, listings)), None)
    return f"it holds {foreign}, which this prune does not remove" if foreign else None


def _in_namespace(api: KubeApi, name: str) -> Iterator[tuple[str, str, str]]:
    groups = api.call("GET", "/apis").body["groups"]
    versions = ["v1", *(group["preferredVersion"]["groupVersion"] for group in groups)]
    for version, kinds in zip(versions, in_parallel(lambda one: kinds_in(api, one), versions), strict=True):
        for kind, served in kinds.items():
            if served.namespaced and served.deletable and kind not in _BOOKKEEPING:
                yield version, kind, f"{root_of(version)}/namespaces/{name}/{served.plural}"


def _of_definition(spec: Any) -> Iterator[tuple[str, str, str]]:
    """Any served version lists every object."""
    if version := next((one["name"] for one in spec["versions"] if one["served"]), None):
        api_version = f"{spec['group']}/{version}"
        yield api_version, spec["names"]["kind"], f"{root_of(api_version)}/{spec['names']['plural']}"
