"""The mode of the VPC CNI, which decides how many pods a node has addresses for."""

from poolkeeper.domain.pool.facts import PodNetwork
from poolkeeper.kube.api import KubeApi


def pod_network(api: KubeApi, deadline: float) -> PodNetwork | None:
    """None if the cluster has another CNI."""
    path = "/apis/apps/v1/namespaces/kube-system/daemonsets"
    for found in api.items(path, deadline, fieldSelector="metadata.name=aws-node"):
        containers = found["spec"]["template"]["spec"]["containers"]
        on = {v["name"] for c in containers for v in c.get("env") or [] if v.get("value", "").lower() == "true"}
        return PodNetwork("ENABLE_PREFIX_DELEGATION" in on, "AWS_VPC_K8S_CNI_CUSTOM_NETWORK_CFG" in on)
    return None
