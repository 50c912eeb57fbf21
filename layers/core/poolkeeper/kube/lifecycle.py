"""What an upgrade and a decommission need of Kubernetes."""

from urllib.parse import quote

from poolkeeper.kube.api import KubeApi

_PATHS = {
    "Service": "/api/v1/namespaces/{}/services/{}",
    "Ingress": "/apis/networking.k8s.io/v1/namespaces/{}/ingresses/{}",
}


def kubelet_versions(api: KubeApi, deadline: float | None = None) -> dict[str, str]:
    nodes = api.items("/api/v1/nodes", deadline)
    infos = {node["metadata"]["name"]: node["status"].get("nodeInfo", {}) for node in nodes}
    return {name: info["kubeletVersion"] for name, info in infos.items() if info.get("kubeletVersion")}


def delete_source(api: KubeApi, source: str) -> bool:
    """Of a load balancer, as Kind/namespace/name. Answers whether it was there, and so a controller may now act."""
    kind, *names = source.split("/", 2)
    if any(not name.strip(".") for name in names):
        return False
    path = _PATHS[kind].format(*(quote(name, safe="") for name in names))
    return api.call("DELETE", path, expect=[403, 404]).status < 300


def deletes_its_volume(api: KubeApi, deadline: float) -> dict[str, bool]:
    """By EBS volume, whether its PersistentVolume's reclaim policy is Delete."""
    found = {}
    for volume in api.items("/api/v1/persistentvolumes", deadline):
        spec = volume["spec"]
        # The in-tree driver writes aws://ZONE/ID.
        handle = spec.get("csi", {}).get("volumeHandle") or spec.get("awsElasticBlockStore", {}).get("volumeID", "")
        found[handle.rpartition("/")[2]] = spec.get("persistentVolumeReclaimPolicy") == "Delete"
    return found
