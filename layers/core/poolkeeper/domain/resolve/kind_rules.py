"""What EKS refuses in a managed node group, and what Karpenter's NodePool and EC2NodeClass cannot carry."""

import re

from poolkeeper.domain import limits
from poolkeeper.domain.errors import Complaints
from poolkeeper.domain.pool.families import System
from poolkeeper.domain.pool.karpenter_fields import is_karpenters
from poolkeeper.domain.pool.kinds import Kind, traits_of
from poolkeeper.domain.pool.kubelet import KNOWN_TO_KARPENTER
from poolkeeper.domain.pool.requests import PoolFields
from poolkeeper.domain.syntax import DNS_NAME

_EKS_TAG = re.compile(r"[\w .:/=+@-]*")
_NOT_WITH_KARPENTER = {
    "drainOnTermination": "Karpenter drains its nodes itself, and they are in no Auto Scaling group",
    "keyName": "an EC2NodeClass has no key pair; add the key with files or preBootstrapCommands",
    "targetGroupArns": "Karpenter's nodes are in no Auto Scaling group; use a TargetGroupBinding",
    "efa": "Karpenter adds EFA itself, to nodes for pods that request vpc.amazonaws.com/efa",
}


def check_kind(kind: Kind, system: System, name: str, fields: PoolFields, most_nodes: int) -> Complaints:
    """A pool's kind never changes, so what an earlier request set has passed already."""
    traits = traits_of(kind)
    if not traits.provisions_for_pods and fields.karpenter and fields.karpenter.wire():
        yield "karpenter", f"is for pools of kind karpenter, and this one is {kind}"
    if not traits.takes_spot_price and float(fields.spot_price or 0):
        yield "spotPrice", f"a {kind} pool pays up to the on-demand price; use capacityType: spot"
    if traits.in_node_group:
        yield from _managed(fields, most_nodes)
    if traits.provisions_for_pods:
        yield from _karpenter(name, fields)
        if system == "windows" and fields.kubelet:
            for setting in sorted(set(fields.kubelet.wire()) - KNOWN_TO_KARPENTER):
                yield f"kubelet.{setting}", "Karpenter starts a Windows kubelet itself, and does not pass this on"


def _managed(fields: PoolFields, most_nodes: int) -> Complaints:
    if most_nodes > limits.MANAGED_NODES:
        field = "size" if fields.size == most_nodes else "autoscaling.maxSize"
        yield field, f"EKS allows {limits.MANAGED_NODES} nodes in a managed group; use several, or kind self-managed"
    if len(set(fields.instance_types or [])) > limits.MANAGED_INSTANCE_TYPES:
        yield "instanceTypes", f"EKS allows {limits.MANAGED_INSTANCE_TYPES} in a managed group"
    if fields.target_group_arns:
        yield "targetGroupArns", "EKS owns a managed group's Auto Scaling group; use a TargetGroupBinding"
    if len(fields.labels or {}) >= limits.MANAGED_LABELS:
        yield "labels", f"EKS allows {limits.MANAGED_LABELS} on a managed group, and Poolkeeper adds one"
    for key, value in (fields.labels or {}).items():
        if len(key) > 63 or not value:
            yield f"labels.{key}", "EKS needs a key of at most 63 characters, prefix included, and a value"
        elif key.partition("/")[0] == "eks.amazonaws.com":
            yield f"labels.{key}", "is reserved for EKS"
    for index, taint in enumerate(fields.taints or []):
        if len(taint.key) > 63:
            yield f"taints[{index}]", "EKS needs a key of at most 63 characters, prefix included"
    for key, value in (fields.tags or {}).items():
        if key.startswith("eks:"):
            yield f"tags.{key}", "is reserved for EKS"
        elif not _EKS_TAG.fullmatch(key + value):
            yield f"tags.{key}", "EKS allows only letters, digits, spaces and _.:/=+-@ in a tag"


def _karpenter(name: str, fields: PoolFields) -> Complaints:
    if not DNS_NAME.fullmatch(name):
        yield "name", "names a NodePool, so it must be lower-case letters, digits, '-' and '.'"
    reason = "Karpenter launches what pending pods need; bound it with karpenter.limits"
    if fields.size:
        yield "size", reason
    if fields.autoscaling and any(fields.autoscaling.wire().values()):
        yield "autoscaling", reason
    given = fields.wire()
    yield from ((field, why) for field, why in _NOT_WITH_KARPENTER.items() if given.get(field))
    if fields.capacity_reservation and not fields.capacity_reservation.startswith("cr-"):
        yield "capacityReservation", "an EC2NodeClass takes only a reservation's id"
    if len(fields.labels or {}) >= limits.KARPENTER_LABELS:
        yield "labels", f"a NodePool has room for {limits.KARPENTER_LABELS - 1} beside its requirements"
    yield from ((f"labels.{key}", "is reserved for Karpenter") for key in fields.labels or {} if is_karpenters(key))
    for index, taint in enumerate(fields.taints or []):
        if is_karpenters(taint.key):
            yield f"taints[{index}]", "is reserved for Karpenter"
    for key in fields.tags or {}:
        if key in ("eks:eks-cluster-name", "karpenter.sh/nodepool", "karpenter.sh/nodeclaim") or (
            key.startswith(("karpenter.k8s.aws/", "kubernetes.io/cluster"))
        ):
            yield f"tags.{key}", "is reserved for Karpenter"
