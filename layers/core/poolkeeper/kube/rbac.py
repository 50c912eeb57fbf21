"""The narrow role that day-to-day work runs under, and the optional right to patch pods."""

from collections.abc import Callable
from typing import Any

from poolkeeper.domain.clock import Clock
from poolkeeper.domain.names import KUBERNETES_GROUP, READERS_GROUP
from poolkeeper.kube import pod_policy
from poolkeeper.kube.api import KubeApi

_RBAC = "rbac.authorization.k8s.io"
# The API server loads changed policies once a second, and changed roles sooner.
_LOADING_SECONDS = 20
_RULES = (
    ("", "nodes", ["get", "list", "patch"]),
    # Only to tell the scheduler that a leaving node is full, for pods that tolerate its cordon.
    ("", "nodes/status", ["patch"]),
    ("", "pods", ["list", "delete"]),
    ("", "pods/eviction", ["create"]),
    ("", "persistentvolumes", ["list"]),
    ("", "resourcequotas", ["list"]),
    # Deleting is only for a decommission: a controller would remake a load balancer whose Service or Ingress stays.
    ("", "services", ["list", "delete"]),
    ("networking.k8s.io", "ingresses", ["delete"]),
    ("apps", "daemonsets", ["list"]),
    ("apps", "deployments", ["get"]),
    ("apps", "replicasets", ["get"]),
    ("apps", "statefulsets", ["get"]),
    ("batch", "jobs", ["get"]),
    ("policy", "poddisruptionbudgets", ["list"]),
    ("storage.k8s.io", "csinodes", ["list"]),
    ("storage.k8s.io", "volumeattachments", ["list"]),
    ("karpenter.sh", "nodepools", ["get", "create", "patch", "delete"]),
    ("karpenter.sh", "nodeclaims", ["list", "create", "delete"]),
    ("karpenter.k8s.aws", "ec2nodeclasses", ["get", "create", "patch", "delete"]),
)


# For reads of pools and nodes, and for the sweeper's look at statuses and at detached pods.
_READERS_RULES = (
    ("", "nodes", ["get", "list"]),
    ("", "pods", ["list"]),
    ("karpenter.sh", "nodepools", ["get"]),
    ("karpenter.sh", "nodeclaims", ["list"]),
    ("karpenter.k8s.aws", "ec2nodeclasses", ["get"]),
)


def manifests() -> list[dict[str, Any]]:
    """The policy comes before the right that it confines."""
    return [*pod_policy.manifests(), *_required_role(), *_patching_role()]


def _required_role() -> list[dict[str, Any]]:
    readers = _bound_role({"name": READERS_GROUP}, READERS_GROUP, *_READERS_RULES)
    return [*_bound_role({"name": "poolkeeper"}, KUBERNETES_GROUP, *_RULES), *readers]


def _patching_role() -> list[dict[str, Any]]:
    return _bound_role(pod_policy.METADATA, KUBERNETES_GROUP, ("", "pods", ["patch"]))


def _bound_role(metadata: dict[str, Any], holders: str, *rights: tuple[str, str, list[str]]) -> list[dict[str, Any]]:
    head = {"apiVersion": f"{_RBAC}/v1"}
    rules = [{"apiGroups": [group], "resources": [resource], "verbs": verbs} for group, resource, verbs in rights]
    return [
        {**head, "kind": "ClusterRole", "metadata": metadata, "rules": rules},
        {
            **head,
            "kind": "ClusterRoleBinding",
            "metadata": metadata,
            "roleRef": {"apiGroup": _RBAC, "kind": "ClusterRole", "name": metadata["name"]},
            "subjects": [{"apiGroup": _RBAC, "kind": "Group", "name": holders}],
        },
    ]


def missing_rights(api: KubeApi, as_reader: bool = False) -> list[str]:
    rules = _READERS_RULES if as_reader else _RULES
    rights = ((group, resource, verb) for group, resource, verbs in rules for verb in verbs)
    return [f"{verb} {resource}" for group, resource, verb in rights if not _may(api, group, resource, verb)]


def may_patch_pods(api: KubeApi) -> bool:
    return _may(api, "", "pods", "patch")


def _may(api: KubeApi, group: str, resource: str, verb: str) -> bool:
    name, _, subresource = resource.partition("/")
    asked = {"group": group, "resource": name, "subresource": subresource, "verb": verb}
    path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
    return bool(api.call("POST", path, {"spec": {"resourceAttributes": asked}}).body["status"]["allowed"])


def install(api: KubeApi) -> None:
    _apply(api, _required_role())


def grant_pod_patching(api: KubeApi, clock: Clock) -> bool:
    """Answers False, and leaves us without the right, if the API server does not come to enforce the policy."""
    _apply(api, pod_policy.manifests())
    if not _soon(clock, lambda: pod_policy.state(api) == "enforced"):
        _delete(api, _patching_role())
        return False
    _apply(api, _patching_role())
    return True


def revoke_pod_patching(api: KubeApi, clock: Clock) -> bool:
    """Answers False, and leaves the policy in place, if someone else's binding still gives our group the right."""
    _delete(api, _patching_role())
    if not _soon(clock, lambda: not _group_may_patch_pods(api)):
        return False
    _delete(api, pod_policy.manifests())
    return True


def _group_may_patch_pods(api: KubeApi) -> bool:
    """We cannot ask about ourselves here, because the borrowed admin may do everything."""
    review = {"groups": [KUBERNETES_GROUP], "resourceAttributes": {"resource": "pods", "verb": "patch"}}
    path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
    return bool(api.call("POST", path, {"spec": review}).body["status"]["allowed"])


def _soon(clock: Clock, holds: Callable[[], bool]) -> bool:
    deadline = clock.now() + _LOADING_SECONDS
    while not holds():
        if clock.now() > deadline:
            return False
        clock.sleep(0.5)
    return True


def _apply(api: KubeApi, objects: list[dict[str, Any]]) -> None:
    for manifest in objects:
        path = f"{_path(manifest)}?fieldManager=poolkeeper&force=true"
        api.call("PATCH", path, manifest, content_type="application/apply-patch+yaml")


def _delete(api: KubeApi, objects: list[dict[str, Any]]) -> None:
    for manifest in reversed(objects):
        api.call("DELETE", _path(manifest), expect=[404])


def _path(manifest: dict[str, Any]) -> str:
    kind = manifest["kind"].lower()
    plural = f"{kind[:-1]}ies" if kind.endswith("y") else f"{kind}s"
    return f"/apis/{manifest['apiVersion']}/{plural}/{manifest['metadata']['name']}"
