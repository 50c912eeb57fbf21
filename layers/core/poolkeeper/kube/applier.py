"""Server-side apply, for objects of any kind."""

import re
import threading
from dataclasses import dataclass
from typing import Literal
from urllib.parse import quote

from poolkeeper.domain.cluster.manifests import Address, Manifest
from poolkeeper.kube.api import KubeApi, Reply

RefusalCause = Literal["invalid", "no-right", "unknown-kind", "passing", "other"]

_REFUSALS = (400, 403, 404, 405, 409, 413, 415, 422, 500)
_BY_RBAC = re.compile(r'User ".*" cannot \w+ resource|is attempting to grant RBAC')


class Refused(Exception):
    """The API server has answered, and said no."""

    def __init__(self, cause: RefusalCause, message: str) -> None:
        super().__init__(message[:1000])
        self.cause = cause


@dataclass(frozen=True)
class ServedKind:
    plural: str
    namespaced: bool
    deletable: bool
    scalable: bool


class Applier:
    def __init__(self, api: KubeApi, manager: str) -> None:
        self._api = api
        self._manager = manager
        self._kinds: dict[str, dict[str, ServedKind]] = {}
        self._discovering = threading.Lock()

    def get(self, address: Address) -> Manifest | None:
        if not self._kind(address):
            return None
        reply = self._api.call("GET", self._path(address), expect=_REFUSALS)
        return None if reply.status == 404 else _accepted(reply)

    def apply(self, manifest: Manifest, dry_run: bool = False) -> Manifest:
        """Takes over the fields that it sets, as the document is what they should be."""
        address = Address.of(manifest)
        query = f"?fieldManager={self._manager}&force=true&fieldValidation=Strict{'&dryRun=All' if dry_run else ''}"
        path, content_type = self._path(address) + query, "application/apply-patch+yaml"
        if not self.is_namespaced(address):  # Helm's output often has one there
            manifest = {**manifest, "metadata": {k: v for k, v in manifest["metadata"].items() if k != "namespace"}}
        return _accepted(self._api.call("PATCH", path, manifest, content_type=content_type, expect=_REFUSALS))

    def keeping_replicas(self, manifest: Manifest, live: Manifest | None) -> Manifest:
        """Kubernetes resets a field that its only manager drops, so we hold the live count until someone scales it."""
        kind, spec = self._kind(Address.of(manifest)), manifest.get("spec")
        if not (live and kind and kind.scalable and isinstance(spec, dict)) or spec.get("replicas") is not None:
            return manifest
        entries = (entry for entry in live["metadata"].get("managedFields", []) if entry["manager"] == self._manager)
        if any("f:replicas" in entry.get("fieldsV1", {}).get("f:spec", {}) for entry in entries):
            return manifest | {"spec": spec | {"replicas": live["spec"]["replicas"]}}
        return manifest

    def has_applied(self, live: Manifest, uid: str) -> bool:
        """An object that was applied with only its name, as namespaces are, has no manager. Its uid tells then."""
        managers = (entry.get("manager") for entry in live["metadata"].get("managedFields", []))
        return live["metadata"]["uid"] == uid or self._manager in managers

    def delete(self, address: Address, live: Manifest) -> None:
        options = {"propagationPolicy": "Background", "preconditions": {"uid": live["metadata"]["uid"]}}
        reply = self._api.call("DELETE", self._path(address), options, expect=_REFUSALS)
        if reply.status != 404:
            _accepted(reply)

    def make_namespace(self, name: str) -> None:
        if not self.get(Address(api_version="v1", kind="Namespace", namespace="default", name=name)):
            reply = self._api.call("POST", "/api/v1/namespaces", {"metadata": {"name": name}}, expect=_REFUSALS)
            if reply.status != 409:
                _accepted(reply)

    def is_namespaced(self, address: Address) -> bool:
        return bool((kind := self._kind(address)) and kind.namespaced)

    def _path(self, address: Address) -> str:
        if not (kind := self._kind(address)):
            raise Refused("unknown-kind", f"the cluster has no kind {address.kind} in {address.api_version}")
        scope = f"/namespaces/{address.namespace}" if kind.namespaced else ""
        return f"{root_of(address.api_version)}{scope}/{kind.plural}/{quote(address.name, safe='')}"

    def _kind(self, address: Address) -> ServedKind | None:
        with self._discovering:
            # A kind that is missing is looked for again, as its definition may just have been applied.
            if address.kind not in self._kinds.get(address.api_version, {}):
                self._kinds[address.api_version] = kinds_in(self._api, address.api_version)
            return self._kinds[address.api_version].get(address.kind)


def kinds_in(api: KubeApi, api_version: str) -> dict[str, ServedKind]:
    found = api.call("GET", root_of(api_version), expect=[404]).body.get("resources") or []
    names = {one["name"] for one in found}
    return {
        one["kind"]: ServedKind(
            one["name"], one["namespaced"], "delete" in one["verbs"], f"{one['name']}/scale" in names
        )
        for one in found
        if "/" not in one["name"]
    }


def has_pod_identity_agent(api: KubeApi) -> bool:
    path = "/apis/apps/v1/namespaces/kube-system/daemonsets"
    return any(api.items(path, fieldSelector="metadata.name=eks-pod-identity-agent"))


def root_of(api_version: str) -> str:
    return f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"


def _accepted(reply: Reply) -> Manifest:
    if reply.status < 300:
        found: Manifest = reply.body
        return found
    # An unknown field is answered with 500, and so is a webhook that is not up yet.
    if reply.status == 500 and "failed to create typed patch object" not in reply.message:
        raise Refused("passing", reply.message)
    if reply.status == 403 and _BY_RBAC.search(reply.message):
        raise Refused("no-right", reply.message)
    raise Refused("invalid" if reply.status in (400, 422, 500) else "other", reply.message)
