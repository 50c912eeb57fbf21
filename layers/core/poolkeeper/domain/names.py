"""The names, tags and labels that we put on things. Users' stacks and nodes hold them, so they never change."""

import json
import re

from poolkeeper.domain.ids import digest

POOL_LABEL = "poolkeeper.io/pool"
NODE_POOL_LABEL = "karpenter.sh/nodepool"
CLUSTER_TAG = "poolkeeper.io/cluster"
POOL_TAG = "poolkeeper.io/pool"
CONFIG_TAG = "poolkeeper.io/config"
AUTOSCALER_TAG = "k8s.io/cluster-autoscaler/enabled"
WRITER_TAG = "poolkeeper.io/access"
KUBERNETES_GROUP = "poolkeeper"
READERS_GROUP = "poolkeeper-readers"


def cluster_stack_name(deployment: str, cluster: str, eks_name: str) -> str:
    return f"poolkeeper-cluster-{_readable(cluster)}-{digest(json.dumps([deployment, cluster, eks_name]), 10)}"


def group_name(cluster: str, pool: str, operation_id: str) -> str:
    """Names a stack and its Auto Scaling group. The operation is part of it, so two incarnations never mix."""
    unique = digest(json.dumps([cluster, pool, operation_id]), 12)
    return f"poolkeeper-{_readable(cluster)}-{_readable(pool)}-{unique}"


def identity_stack_name(cluster: str, pool: str, operation_id: str) -> str:
    """IAM names its roles by the start of their stack's name, which the service role's rights go by."""
    unique = digest(json.dumps([cluster, pool, operation_id]), 12)
    return f"poolkeeper-cluster-{_readable(cluster)}-{_readable(pool)}-{unique}"


def node_group_name(stack: str) -> str:
    return stack if len(stack) <= 63 else stack[:50] + stack[-13:]


def _readable(name: str) -> str:
    return re.sub("[^A-Za-z0-9]+", "-", name)[:40].strip("-")
