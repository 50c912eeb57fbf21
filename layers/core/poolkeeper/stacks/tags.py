"""The tags on a pool's group, instances and volumes."""

from poolkeeper.domain.names import AUTOSCALER_TAG, CLUSTER_TAG, CONFIG_TAG, POOL_LABEL, POOL_TAG
from poolkeeper.domain.pool.spec import PoolSpec

_NODE_TEMPLATE = "k8s.io/cluster-autoscaler/node-template"
_WINDOWS_BUILDS = {"windows2019": "10.0.17763", "windows2022": "10.0.20348", "windows2025": "10.0.26100"}


def shared_tags(spec: PoolSpec, cluster: str, eks_name: str) -> dict[str, str]:
    ours = {CLUSTER_TAG: cluster, POOL_TAG: spec.name, f"kubernetes.io/cluster/{eks_name}": "owned"}
    return {"Name": f"{cluster}-{spec.name}", **spec.tags, **ours}


def instance_tags(spec: PoolSpec, cluster: str, eks_name: str) -> dict[str, str]:
    return {**shared_tags(spec, cluster, eks_name), CONFIG_TAG: spec.config_hash}


def group_tags(spec: PoolSpec, cluster: str, eks_name: str) -> dict[str, str]:
    tags = shared_tags(spec, cluster, eks_name)
    if not spec.autoscaling.enabled or spec.autoscaling.built_in:  # two autoscalers would fight
        return tags
    # With no node to look at, Cluster Autoscaler learns from these what one would be like.
    labels = {**spec.labels, POOL_LABEL: spec.name}
    # A tag holds one taint for each key, so of two with one key it gets the one that keeps most pods away.
    taints = sorted(spec.taints, key=lambda taint: ("PreferNoSchedule", "NoSchedule", "NoExecute").index(taint.effect))
    return {
        f"{_NODE_TEMPLATE}/resources/ephemeral-storage": f"{spec.volume_size}Gi",
        **{f"{_NODE_TEMPLATE}/resources/{name}": str(count) for name, count in (spec.devices or {}).items()},
        **{f"{_NODE_TEMPLATE}/label/{key}": value for key, value in _labels_of_system(spec).items()},
        **tags,
        AUTOSCALER_TAG: "true",
        f"k8s.io/cluster-autoscaler/{eks_name}": "owned",
        **{f"{_NODE_TEMPLATE}/label/{key}": value for key, value in labels.items()},
        **{f"{_NODE_TEMPLATE}/taint/{taint.key}": f"{taint.value}:{taint.effect}" for taint in taints},
    }


def _labels_of_system(spec: PoolSpec) -> dict[str, str]:
    build = _WINDOWS_BUILDS.get(spec.image_family.removesuffix("-full"))
    return {"kubernetes.io/os": "windows", "node.kubernetes.io/windows-build": build} if build else {}
