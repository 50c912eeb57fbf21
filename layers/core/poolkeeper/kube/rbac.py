"""The narrow role that day-to-day work runs under."""

from typing import Any

from poolkeeper.domain.names import KUBERNETES_GROUP
from poolkeeper.kube.api import KubeApi

_RBAC = "rbac.authorization.k8s.io"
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


def manifests() -> list[dict[str, Any]]:
    head = {"apiVersion": f"{_RBAC}/v1", "metadata": {"name": "poolkeeper"}}
    rules = [{"apiGroups": [group], "resources": [resource], "verbs": verbs} for group, resource, verbs in _RULES]
    return [
        {**head, "kind": "ClusterRole", "rules": rules},
        {
            **head,
            "kind": "ClusterRoleBinding",
            "roleRef": {"apiGroup": _RBAC, "kind": "ClusterRole", "name": "poolkeeper"},
            "subjects": [{"apiGroup": _RBAC, "kind": "Group", "name": KUBERNETES_GROUP}],
        },
    ]


def missing_rights(api: KubeApi) -> list[str]:
    rights = ((group, resource, verb) for group, resource, verbs in _RULES for verb in verbs)
    return [f"{verb} {resource}" for group, resource, verb in rights if not _may(api, group, resource, verb)]


def may_patch_pods(api: KubeApi) -> bool:
    return _may(api, "", "pods", "patch")


def _may(api: KubeApi, group: str, resource: str, verb: str) -> bool:
    name, _, subresource = resource.partition("/")
    asked = {"group": group, "resource": name, "subresource": subresource, "verb": verb}
    path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
    return bool(api.call("POST", path, {"spec": {"resourceAttributes": asked}}).body["status"]["allowed"])


def install(api: KubeApi) -> None:
    for manifest in manifests():
        path = f"/apis/{_RBAC}/v1/{manifest['kind'].lower()}s/poolkeeper?fieldManager=poolkeeper&force=true"
        api.call("PATCH", path, manifest, content_type="application/apply-patch+yaml")
