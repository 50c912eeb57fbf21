"""Karpenter's NodePools, EC2NodeClasses and NodeClaims."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from poolkeeper.domain.errors import OperationFailed, Unreachable
from poolkeeper.domain.inventory.nodes import Claim
from poolkeeper.domain.names import CLUSTER_TAG, CONFIG_TAG, NODE_POOL_LABEL, POOL_LABEL
from poolkeeper.kube.api import KubeApi, Reply

ObjectKind = Literal["NodePool", "EC2NodeClass", "NodeClaim"]

POOL_OBJECTS: tuple[ObjectKind, ...] = ("NodePool", "EC2NodeClass")
_PATHS = {
    "NodePool": "/apis/karpenter.sh/v1/nodepools",
    "NodeClaim": "/apis/karpenter.sh/v1/nodeclaims",
    "EC2NodeClass": "/apis/karpenter.k8s.aws/v1/ec2nodeclasses",
}


@dataclass(frozen=True)
class KarpenterObject:
    uid: str
    owner: tuple[str | None, str | None]  # the cluster and the pool, if it is ours
    deleting: bool
    ready: bool  # by Karpenter's verdict on this very generation
    failing: bool
    trouble: str
    images: frozenset[str]
    spec: Mapping[str, Any]


class KarpenterApi:
    def __init__(self, api: KubeApi) -> None:
        self._api = api

    def installed(self) -> bool:
        groups = {path.rpartition("/")[0] for path in _PATHS.values()}
        return all(self._api.call("GET", group, expect=[404]).status != 404 for group in sorted(groups))

    def allows_us(self) -> bool:
        return self._api.call("GET", f"{_PATHS['NodeClaim']}?limit=1", expect=[403]).status != 403

    def repairs_nodes(self) -> bool:
        """It is a feature gate of the controller, for all NodePools at once."""
        pods = self._api.items("/api/v1/pods", labelSelector="app.kubernetes.io/name=karpenter")
        containers = [container for pod in pods for container in pod["spec"]["containers"]]
        given = [
            *(one.get("value", "") for c in containers for one in c.get("env", [])),
            *(one for c in containers for one in c.get("args", [])),
        ]
        return any("noderepair=true" in text.lower() for text in given)

    def has_claims(self) -> bool:
        return bool(self._api.call("GET", f"{_PATHS['NodeClaim']}?limit=1", expect=[403, 404]).body.get("items"))

    def get(self, kind: ObjectKind, name: str) -> KarpenterObject | None:
        reply = self._api.call("GET", f"{_PATHS[kind]}/{name}", expect=[404])
        return None if reply.status == 404 else _resource(reply.body)

    def apply(self, manifest: dict[str, Any]) -> KarpenterObject:
        path = f"{_PATHS[manifest['kind']]}/{manifest['metadata']['name']}?fieldManager=poolkeeper&force=true"
        expect = [400, 404, 422, 500]
        reply = self._api.call("PATCH", path, manifest, content_type="application/apply-patch+yaml", expect=expect)
        return _resource(_accepted(manifest, reply))

    def create(self, manifest: dict[str, Any]) -> None:
        reply = self._api.call("POST", _PATHS[manifest["kind"]], manifest, expect=[400, 404, 409, 422])
        if reply.status != 409:
            _accepted(manifest, reply)

    def delete(self, kind: ObjectKind, name: str) -> None:
        self._api.call("DELETE", f"{_PATHS[kind]}/{name}", expect=[404])

    def claims(self, node_pool: str) -> list[Claim]:
        try:
            found = self._api.items(_PATHS["NodeClaim"], labelSelector=f"{NODE_POOL_LABEL}={node_pool}")
            return list(map(_claim, found))
        except Unreachable:
            if self.installed():
                raise
            return []


def _accepted(manifest: dict[str, Any], reply: Reply) -> Any:
    # An apply that names a field which this version of Karpenter lacks is answered with 500.
    if reply.status == 500 and "failed to create typed patch object" not in reply.message:
        raise Unreachable(f"applying {manifest['kind']} got 500: {reply.message}")
    if reply.status >= 300:
        cause = "Karpenter is not installed" if reply.status == 404 else reply.message
        raise OperationFailed(f"Kubernetes refused {manifest['kind']} {manifest['metadata']['name']}: {cause}")
    return reply.body


def _resource(found: Any) -> KarpenterObject:
    meta, status = found["metadata"], found.get("status", {})
    conditions = {condition["type"]: condition for condition in status.get("conditions", [])}
    ready, labels = conditions.get("Ready", {}), meta.get("labels", {})
    # Early releases of Karpenter 1 do not say which generation they judged.
    current = ready.get("observedGeneration", meta["generation"]) >= meta["generation"]
    return KarpenterObject(
        uid=meta["uid"],
        owner=(labels.get(CLUSTER_TAG), labels.get(POOL_LABEL)),
        deleting="deletionTimestamp" in meta,
        ready=current and ready.get("status") == "True",
        failing=current and ready.get("status") == "False",
        trouble=_trouble(conditions.values()),
        images=frozenset(image["id"] for image in status.get("amis", [])),
        spec=found.get("spec", {}),
    )


def _claim(found: Any) -> Claim:
    meta, status = found["metadata"], found.get("status", {})
    zone, _, instance = status.get("providerID", "").removeprefix("aws:///").partition("/")
    return Claim(
        name=meta["name"],
        instance_id=instance or None,
        zone=zone,
        config_hash=meta.get("annotations", {}).get(CONFIG_TAG),
        deleting="deletionTimestamp" in meta,
        trouble=_trouble(c for c in status.get("conditions", []) if c["type"] == "Launched"),
    )


def _trouble(conditions: Any) -> str:
    unmet = (c for c in conditions if c.get("status") != "True" and c["type"] != "Ready")
    return "; ".join(f"{c['type']}: {c.get('message') or c.get('reason', 'unknown')}" for c in unmet)[:1000]
